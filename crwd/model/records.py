"""The payloads of journal events that are not values of another module."""

from typing import Literal

from pydantic import Field

from crwd.model.agent_outputs import BuildOutcome
from crwd.model.base import Model
from crwd.model.plan import Milestone
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Escalation

ClearedBy = Literal["resume", "timer", "answer", "adopt", "absent"]


class PlanRevision(Model):
    milestone: Milestone


class Budget(Model):
    tokens: int


class Stall(Model):
    # The run's `last_wake_seq` when the stall was observed. A later wake makes the observation obsolete.
    as_of: int


class HoldClearance(Model):
    # The seq of the row that raised the hold.
    hold: int
    by: ClearedBy


class Ask(Model):
    kind: str
    text: str
    # For a design ask: each question by its digest.
    questions: dict[str, str] = Field(default_factory=dict)


class Answer(Model):
    ask: str
    text: str = ""
    # Answers to single questions, by digest.
    parts: dict[str, str] = Field(default_factory=dict)


class ReportedOutcome(Model):
    outcome: BuildOutcome


class SavedWork(Model):
    """Work that did not land. Whatever could not be saved under `ref` was left in `checkout`."""

    why: str
    ref: str | None = None
    commit: str | None = None
    checkout: str | None = None

    @property
    def location(self) -> str:
        return self.ref or self.checkout or ""

    @property
    def locations(self) -> list[str]:
        return [location for location in (self.ref, self.checkout) if location]

    @property
    def is_side_work(self) -> bool:
        """Whether this is a stash, an agent's own commit or ignored files, and not the node's change."""
        return self.why in ("stashed", "committed", "ignored")


class Signal(Model):
    """The decision on every re-plan trigger up to the row `upto`."""

    upto: int
    # The seq of the plan revision that it read.
    plan: int
    reasons: tuple[str, ...] = ()
    halt: Escalation | None = None


class RunTotals(Model):
    """A run's summary. Its last row stores it, so that listing an ended run needs no replay."""

    state: str
    reason: StopReason | None
    landed: int
    nodes: int
    tokens: int
