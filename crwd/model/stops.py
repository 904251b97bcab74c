"""How a workflow stops early: the failure that it reports, and the hold or escalation that follows."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from crwd.errors import CrwdError
from crwd.model.agent_outputs import Finding
from crwd.model.base import Model
from crwd.model.call_results import AgentSession
from crwd.model.stop_reasons import StopReason

ClearingCommand = Literal["resume", "answer", "recover"]


class FixPacket(Model):
    """What is needed to fix a range of commits that a review rejected."""

    findings: tuple[Finding, ...]
    diff: str
    criteria: tuple[str, ...]
    fix_round: int | None = None
    # The command that lands the fix.
    land: str | None = None


@dataclass(frozen=True)
class Failure:
    """What a workflow observed. `policy.recovery` decides what follows from it."""

    reason: StopReason
    detail: str
    _: KW_ONLY
    # The role or part of the run that failed, where `reason` does not say.
    source: str | None = None
    # False if an immediate retry would fail in the same way, as after a timeout.
    is_transient: bool = True
    # True if the steps that led here are recorded, so that a replay could only fail again.
    is_recorded: bool = False
    # The earliest Unix time at which a retry can succeed, if the other side said.
    retry_at: float | None = None
    # What the owner can do. It is shown only when no retry is scheduled.
    advice: str = ""
    # The thread of an interrupted call, and whether the call may have left work in a node's checkout.
    thread: AgentSession | None = None
    has_pending_work: bool = False
    findings: tuple[Finding, ...] = ()
    # The end of a failed command's output.
    output: str | None = None
    fix: FixPacket | None = None
    sub_tasks_done: int = 0


PAUSE = Failure(StopReason.PAUSED, "The run was paused.")


class StatusReason(Model):
    """Why a run or a node is not progressing."""

    reason: StopReason
    detail: str


class Hold(StatusReason):
    """A stop from which the workflow can continue."""

    source: str | None = None
    # With "answer", the hold comes with a configuration ask.
    lifted_by: ClearingCommand = "resume"
    # The Unix time at which it clears by itself.
    until: float | None = None
    thread: AgentSession | None = None

    @property
    def needs_owner(self) -> bool:
        """A pause needs nobody: if it is journaled after its run was resumed, it clears at once."""
        return self.until is None and self.reason is not StopReason.PAUSED


class Escalation(StatusReason):
    """A final stop."""

    source: str | None = None
    findings: tuple[Finding, ...] = ()
    output: str | None = None
    # The kind of ask that it leaves for the owner.
    ask: str | None = None
    fix: FixPacket | None = None
    sub_tasks_done: int = 0


class WorkflowInterrupt(CrwdError):
    """Unwinds a workflow."""


class StopError(WorkflowInterrupt):
    """Reports a failure. The enclosing step or path turns it into one of the next two."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.detail)
        self.failure = failure


class WorkflowSuspended(WorkflowInterrupt):
    """`hold` is journaled. The workflow is replayed when it clears."""

    def __init__(self, hold: Hold) -> None:
        super().__init__(hold.detail)
        self.hold = hold


class WorkflowFailed(WorkflowInterrupt):
    def __init__(self, escalation: Escalation) -> None:
        super().__init__(escalation.detail)
        self.escalation = escalation


class RunFenced(WorkflowInterrupt):
    """The run has ended, through a cancel or a take-over, and the journal rejects its rows."""
