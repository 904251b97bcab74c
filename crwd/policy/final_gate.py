"""The evidence on which a milestone closes. It is valid only for the head at which it was made."""

from collections.abc import Sequence
from typing import Literal

from crwd.model.agent_outputs import Finding, Review
from crwd.model.base import Model
from crwd.model.evidence import Verification

QaState = Literal["PASS", "REVISE", "FAIL", "INCONCLUSIVE"]
QA_STATES_FROM_BEST: tuple[QaState, ...] = ("PASS", "REVISE", "INCONCLUSIVE", "FAIL")
QA_SURFACES = {"web", "tui", "desktop"}
SELF_JUDGED_GRADES = {"C1", "C2"}


class QaResult(Model):
    state: QaState
    summary: str
    # The paths of the stored captures.
    captures: tuple[str, ...] = ()


class FinalGateResult(Model):
    head: str
    verification: Verification
    qa: QaResult | None = None

    @property
    def ok(self) -> bool:
        return self.verification.ok and (self.qa is None or self.qa.state == "PASS")


class CrosscheckResult(Model):
    base: str
    head: str
    verdict: Literal["verified", "needs_changes"]
    findings: tuple[Finding, ...]
    summaries: tuple[str, ...]


class Correction(Model):
    commit: str
    # The files that it changes and that the final gate runs.
    verify_edits: tuple[str, ...]


class CloseResult(Model):
    tip: str
    gate: FinalGateResult
    crosscheck: CrosscheckResult
    corrected: bool = False

    @property
    def verified(self) -> bool:
        is_at_tip = self.gate.head == self.crosscheck.head == self.tip
        return is_at_tip and self.gate.ok and self.crosscheck.verdict == "verified"


class CloseReport(Model):
    """The last result of a close that passed."""

    tip: str
    reflection: Literal["ALIGNED", "MISALIGNED"] | None
    # The number of landings whose evidence was found in the journal.
    audited: int


def select_worst_state(states: Sequence[QaState]) -> QaState:
    return max(states, key=QA_STATES_FROM_BEST.index)


def merge_reviews(base: str, head: str, reviews: Sequence[Review]) -> CrosscheckResult:
    """Combine `reviews`, all of which must pass. A finding that several report keeps its worst severity."""
    findings: dict[str, Finding] = {}
    reported = (finding for review in reviews for finding in review.findings)
    for finding in sorted(reported, key=lambda finding: (finding.severity, not finding.blocks)):
        findings.setdefault(finding.id, finding)
    return CrosscheckResult(
        base=base,
        head=head,
        verdict="verified" if all(review.passes for review in reviews) else "needs_changes",
        findings=tuple(findings.values()),
        summaries=tuple(review.summary for review in reviews),
    )
