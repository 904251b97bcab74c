"""The rules for promoting a node to the next executor tier.

Only results that crwd observed count as evidence. An executor's own report and a held call never count.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from crwd.model.agent_outputs import Review
from crwd.model.base import Model
from crwd.model.roles import RoleName

TIER_ROLES: tuple[RoleName, ...] = ("executor", "executor-t1")
MAX_FIX_ROUNDS = 2
MAX_RESEARCH_TURNS = 2
REJECTION_THRESHOLD = 4

EvidenceCode = Literal["a", "b", "c", "d"]
EVIDENCE_DESCRIPTIONS: frozendict[EvidenceCode, str] = frozendict(
    {
        "a": "two consecutive reviews reported the same finding",
        "b": "verification failed on two consecutive commits",
        "c": "two consecutive calls returned no valid output",
        "d": "four consecutive reviews rejected the change",
    }
)


class Evidence(Model):
    letter: EvidenceCode
    steps: tuple[str, ...]


class TierPromotion(Model):
    """The record of a promotion. The next tier starts from the commit `head`."""

    evidence: Evidence
    head: str
    tree: str


class _Rejection(NamedTuple):
    step: str
    finding_ids: set[str]


@dataclass
class TierState:
    """A node's history under one executor role. `evidence` is set once it justifies a promotion."""

    level: int = 0
    fix_rounds: int = 0
    research_turns: int = 0
    evidence: Evidence | None = None
    # Each list holds consecutive failures, and is cleared by a success.
    _rejections: list[_Rejection] = field(default_factory=list)
    _failed_verification_steps: list[str] = field(default_factory=list)
    _invalid_output_steps: list[str] = field(default_factory=list)
    _is_fix_pending: bool = False

    @property
    def role(self) -> RoleName:
        return TIER_ROLES[self.level]

    @property
    def is_last(self) -> bool:
        return self.level == len(TIER_ROLES) - 1

    @property
    def is_final_review(self) -> bool:
        return self.fix_rounds >= MAX_FIX_ROUNDS

    def record_valid_output(self) -> None:
        self._invalid_output_steps.clear()

    def record_invalid_output(self, step: str) -> None:
        self._invalid_output_steps.append(step)
        if len(self._invalid_output_steps) > 1:
            self.evidence = Evidence(letter="c", steps=tuple(self._invalid_output_steps))
        if self._is_fix_pending:  # The executor returned no fix, so the round does not count.
            self._is_fix_pending = False
            self.fix_rounds -= 1

    def record_review(self, step: str, review: Review) -> None:
        self._is_fix_pending = False
        if review.passes:
            self._rejections.clear()
            return
        finding_ids = {finding.id for finding in review.findings}
        if self._rejections and finding_ids & self._rejections[-1].finding_ids:
            self.evidence = Evidence(letter="a", steps=(self._rejections[-1].step, step))
        self._rejections.append(_Rejection(step, finding_ids))
        if len(self._rejections) >= REJECTION_THRESHOLD and not self.evidence:
            steps = tuple(rejection.step for rejection in self._rejections)
            self.evidence = Evidence(letter="d", steps=steps)

    def record_fix_round(self, review: Review) -> None:
        self.fix_rounds += 1
        self._is_fix_pending = not review.passes

    def record_verification(self, step: str, *, ok: bool) -> None:
        self._failed_verification_steps = [] if ok else [*self._failed_verification_steps, step]
        if len(self._failed_verification_steps) > 1:
            self.evidence = Evidence(letter="b", steps=tuple(self._failed_verification_steps))
