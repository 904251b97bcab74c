"""What every actor is given, and the services through which a workflow reaches the other actors."""

import threading
from collections.abc import Sequence
from functools import partial

from crwd.actors import messages
from crwd.actors.bus import ActorUnavailableError, Bus
from crwd.actors.messages import JOURNAL, RELAY, REVIEW
from crwd.journal import events, step_types
from crwd.journal.reserve import DiskReserve
from crwd.journal.rows import PendingRow
from crwd.journal.store import JournalReader
from crwd.model.merges import MergeOutcome, Submission
from crwd.model.roles import Limits, RoleName
from crwd.model.stops import PAUSE, RunFenced, StopError
from crwd.protocol.paths import Paths
from crwd.tools.execution.named_process import get_run_processes
from crwd.workflows.context import WorkflowContext
from crwd.workflows.services import CallAuthorization, ReviewJob, ReviewOutcome, SlotClaim

# The events of a workflow after which something that runs share may be free, or a notice or a signal due.
_RELAY_TRIGGERS = (
    events.AskOpened,
    events.BuildReported,
    events.CallEnded,
    events.CleanupEnded,
    events.DesignRevised,
    events.HoldRaised,
    events.MismatchReported,
    events.NodeEscalated,
    events.NodeLanded,
    events.RunPrepared,
    events.SignalDecided,
    events.SlotReleased,
    step_types.CommitStep,
)


class ActorRuntime:
    def __init__(self, paths: Paths, bus: Bus, journal: JournalReader) -> None:
        self.paths, self.bus, self.journal = paths, bus, journal
        self.disk_reserve = DiskReserve(paths.state)
        self._contexts: dict[str, WorkflowContext] = {}
        self._lock = threading.Lock()

    def get_context(self, run: str) -> WorkflowContext:
        """Return the context that all the threads of `run` share, until `drop_context`."""
        with self._lock:
            if run not in self._contexts:
                spec = self.journal.get_start_event(run).payload
                processes = get_run_processes(self.paths, run)
                self._contexts[run] = WorkflowContext(
                    run, spec, self.paths, self.journal, BusServices(self, run), processes
                )
            return self._contexts[run]

    def drop_context(self, run: str) -> None:
        with self._lock:
            self._contexts.pop(run, None)

    def append_rows(self, rows: Sequence[PendingRow]) -> None:
        """Return once `rows` are durable."""
        if not rows:
            return
        append = partial(
            self.bus.send_request, JOURNAL, messages.AppendRows(rows=tuple(rows)), messages.AppendResult
        )
        if (result := append()).is_disk_full:
            if self.disk_reserve.release_space():
                self.bus.send_message(RELAY, messages.DiskFull())
            result = append()
        if result.is_disk_full:
            raise ActorUnavailableError("The journal could not be written: the disk is full")
        if result.is_fenced:
            raise RunFenced(f"Run {rows[0].run} has ended.")


class BusServices:
    """The `Services` of one run."""

    def __init__(self, runtime: ActorRuntime, run: str) -> None:
        self._runtime, self._bus, self._run = runtime, runtime.bus, run

    def write_rows(self, rows: Sequence[PendingRow]) -> None:
        self._runtime.append_rows(rows)
        if any(issubclass(row.event_type, _RELAY_TRIGGERS) for row in rows):
            self._bus.send_message(RELAY, messages.RunUpdated(run=self._run))

    def sync_with_relay(self) -> None:
        self._bus.send_command(RELAY, messages.RunUpdated(run=self._run))

    def authorize_call(self, role: RoleName | None) -> CallAuthorization:
        return self._bus.send_request(
            RELAY, messages.AuthorizeCall(run=self._run, role=role), CallAuthorization
        )

    def acquire_slot(self, claim: SlotClaim) -> Limits | None:
        return self._bus.send_request(
            RELAY, messages.AcquireSlot(run=self._run, claim=claim), messages.SlotGrant
        ).limits

    def enqueue_merge(self, submission: Submission) -> MergeOutcome:
        request = messages.EnqueueMerge(run=self._run, submission=submission)
        reply = self._bus.send_request(RELAY, request, messages.MergeReply)
        if not reply.outcome:
            raise StopError(reply.failure or PAUSE)
        return reply.outcome

    def report_usage(self, call: str, tokens: int) -> None:
        self._bus.send_message(RELAY, messages.UsageReported(run=self._run, call=call, tokens=tokens))

    def request_review(self, job: ReviewJob) -> ReviewOutcome:
        return self._bus.send_request(REVIEW, messages.RequestReview(run=self._run, job=job), ReviewOutcome)

    def run_lanes(self) -> None:
        self._bus.send_command(messages.get_dag_address(self._run), messages.RunLanes(run=self._run))
