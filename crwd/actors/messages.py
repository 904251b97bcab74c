"""What the actors send each other, by receiver."""

from typing import ClassVar

from pydantic import Field

from crwd.actors.bus import Message
from crwd.journal.rows import PendingRow
from crwd.journal.state import RunState
from crwd.journal.state.design import ScheduleVersion
from crwd.model.base import Model
from crwd.model.design_revisions import NodeAssignment
from crwd.model.evidence import Verification
from crwd.model.merges import BatchMerge, Landing, MergeOutcome, Submission
from crwd.model.plan import Milestone
from crwd.model.roles import Limits, RoleName, Settings
from crwd.model.run_spec import RunSpec
from crwd.model.stops import Failure
from crwd.workflows.services import ReviewJob, ReviewOutcome, SlotClaim

JOURNAL, RELAY, REVIEW = "journal", "relay", "review"


def get_run_address(run: str) -> str:
    return f"run/{run}"


def get_dag_address(run: str) -> str:
    return f"dag/{run}"


def get_signal_address(run: str) -> str:
    return f"signal/{run}"


# Any actor


class TimerFired(Message):
    """The actor's `wake_at` has come."""


class StopActor(Message):
    pass


class RunMessage(Message):
    run: str


class RunUpdated(RunMessage):
    """The run has new events that the receiver may have to act on."""


# JournalActor


class AppendRows(Message):
    rows: tuple[PendingRow, ...]


class AppendResult(Model):
    """If either is set, nothing was written."""

    is_fenced: bool = False
    is_disk_full: bool = False


class WaitForRows(Message):
    """Answered when one of the runs has a row after its seq in `since`, or after `timeout` seconds."""

    since: dict[str, int]
    timeout: float


class CloseJournal(Message):
    pass


# RelayActor


class StartRun(RunMessage):
    spec: RunSpec
    # None for a draft.
    milestone: Milestone | None
    settings: Settings
    # What a retry inherits from the earlier run.
    rows: tuple[PendingRow, ...]
    take_over: bool


class StartResult(Model):
    run: str
    # Whether `run` is a live run of the same plan, and no new one was started.
    is_attached: bool


class RunCommand(RunMessage):
    """A change to a run, which the relay applies in order with the others. Answered once it is durable."""

    waits_for_ref_move: ClassVar[bool] = False
    needs_disk_reserve: ClassVar[bool] = False

    def build_rows(self, state: RunState) -> list[PendingRow]:
        """Return the rows to write, or raise a `Refusal`."""
        raise NotImplementedError


class DiskFull(Message):
    """The journal has started to use its reserve."""


class AcquireLane(RunMessage):
    """The relay starts the node's lane. DagActor gets `LaneEnded` when it ends, or if none is granted."""

    assignment: NodeAssignment
    schedule_version: ScheduleVersion


class AuthorizeCall(RunMessage):
    role: RoleName | None


class AcquireSlot(RunMessage):
    claim: SlotClaim


class SlotGrant(Model):
    # None if the slot is not granted.
    limits: Limits | None = None


class EnqueueMerge(RunMessage):
    submission: Submission


class MergeReply(Model):
    """Has the queue's outcome, or the failure that kept it from reaching one."""

    outcome: MergeOutcome | None = None
    failure: Failure | None = None


class BatchMerged(RunMessage):
    """From a batch's thread, before it verifies."""

    job: str
    merge: BatchMerge


class BatchResult(RunMessage):
    """From a batch's thread, when its verification or its ref move has ended."""

    job: str
    verification: Verification | None = None
    landings: dict[str, Landing] = Field(default_factory=dict)
    failure: Failure | None = None


class UsageReported(RunMessage):
    call: str
    tokens: int


# ReviewActor


class RequestReview(RunMessage):
    job: ReviewJob


class ReviewReply(Model):
    # A `Failure` is one of git or the file system, or a halt that interrupted git.
    result: ReviewOutcome | Failure


class ReviewEnded(RunMessage):
    name: str
    reply: ReviewReply | None = None
    error: str = ""


# DagActor


class RunLanes(RunMessage):
    """Answered when no lane is left to run."""


class LaneEnded(RunMessage):
    node: str
    # The node got no lane, and is admitted again only after `RegionsAvailable`.
    is_deferred: bool = False
    # The lane failed, and may not have been able to journal that.
    has_failed: bool = False


class RegionsAvailable(RunMessage):
    node: str


# SignalActor


class DrainSignals(RunMessage):
    """Answered once the signal in flight, if any, has stopped. Sent only for a run that has ended."""
