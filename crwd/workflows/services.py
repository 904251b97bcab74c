"""What a workflow needs from the other actors."""

from collections.abc import Sequence
from typing import Protocol

from crwd.dag.resources import SlotType
from crwd.journal.rows import PendingRow
from crwd.model.base import Model
from crwd.model.call_results import CallResult
from crwd.model.merges import MergeOutcome, RefMove, Submission
from crwd.model.roles import Limits, Role, RoleName
from crwd.model.stop_reasons import StopReason


class CallAuthorization(Model):
    """The relay's answer before a call. It is stored with the call's process, so its fields must stay."""

    limits: Limits
    # Whether the run is paused or has ended.
    halted: bool = False
    # The role as it is configured now, and the Unix time at which its quota resets, if that is exhausted.
    role: Role | None = None
    quota_until: float | None = None
    has_fallback: bool = False


class SlotClaim(Model):
    slot_type: SlotType
    # The attempt that holds the slot, and its path; or the name of a background job, with no path.
    step: str
    path: str | None = None
    node: str | None = None
    # For the type "move".
    move: RefMove | None = None


class ReviewJob(Model):
    name: str
    node: str | None
    role: RoleName
    prompt: str
    # The lease of the checkout, and the HEAD and tree that it must have before and after every call.
    holder: str
    head: str
    tree: str
    # The start of a committed range. Without it, the uncommitted changes are reviewed.
    base: str | None


class ReviewOutcome(Model):
    calls: tuple[CallResult, ...]
    # Set if the checkout changed during a call.
    disturbance: StopReason | None = None

    @property
    def final_call(self) -> CallResult:
        """The last call. If every reviewer's quota is exhausted, it has the earliest reset time."""
        reset_times = (call.retry_at for call in self.calls if call.retry_at)
        return self.calls[-1].model_copy(update={"retry_at": min(reset_times, default=None)})


class Services(Protocol):
    def write_rows(self, rows: Sequence[PendingRow]) -> None:
        """Return once `rows` are durable. Raise `RunFenced` if the run may no longer write them."""

    def sync_with_relay(self) -> None:
        """Return once the relay has read every row so far, and journaled its earlier decisions."""

    def authorize_call(self, role: RoleName | None) -> CallAuthorization:
        """Without `role`, only `limits` and `halted` are set."""

    def acquire_slot(self, claim: SlotClaim) -> Limits | None:
        """Block until the slot is granted. Return None if the run halts, or no speculative slot is free."""

    def enqueue_merge(self, submission: Submission) -> MergeOutcome:
        """Block in the landing queue. Raise `StopError` if the queue cannot judge `submission`."""

    def report_usage(self, call: str, tokens: int) -> None:
        """Count the `tokens` of a running call against the budget."""

    def request_review(self, job: ReviewJob) -> ReviewOutcome: ...

    def run_lanes(self) -> None:
        """Return once no lane is left to run."""
