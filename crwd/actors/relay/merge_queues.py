"""The landing queue of each target: it feeds them events, and carries out their decisions."""

import logging
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from crwd.actors.bus import ActorUnavailableError, Envelope
from crwd.actors.messages import BatchMerged, BatchResult, EnqueueMerge, MergeReply
from crwd.actors.relay.batch_jobs import BatchJob
from crwd.actors.runtime import ActorRuntime
from crwd.dag.landing_queue import (
    MAX_LOST_RACES,
    Batch,
    CancelBatch,
    DequeueReason,
    DequeueResult,
    LandingQueue,
    QueueDecision,
    QueueEntry,
    SlotRequest,
    UpdateRef,
)
from crwd.journal.events import NodeLanded, RefMoveStarted, SlotReleased
from crwd.journal.state import RunState
from crwd.model.base import EMPTY
from crwd.model.merges import (
    BatchMerge,
    Landed,
    MergeCandidate,
    MergeFailedVerification,
    RefMove,
    Submission,
    to_rejection,
)
from crwd.model.run_spec import Target
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import PAUSE, Failure, RunFenced

JOURNAL_RETRY_SECONDS = 1

log = logging.getLogger(__name__)


@dataclass
class _ActiveBatch:
    batch: Batch
    queue: LandingQueue
    job: BatchJob
    merge: BatchMerge | None = None
    result: BatchResult | None = None

    @property
    def has_ended(self) -> bool:
        return self.result is not None and self.batch not in self.queue.batches


class MergeQueues:
    def __init__(self, runtime: ActorRuntime, runs: Mapping[str, RunState]) -> None:
        self._runtime, self._runs = runtime, runs
        self._queues: defaultdict[Target, LandingQueue] = defaultdict(LandingQueue)
        self._requesters: dict[QueueEntry, tuple[Envelope, Submission]] = {}
        self._batches: dict[str, _ActiveBatch] = {}  # By the name of their job.
        self._unjournaled_results: deque[BatchResult] = deque()
        # When a result that the journal could not store is tried again.
        self.retry_at: float | None = None

    def enqueue_submission(self, envelope: Envelope, request: EnqueueMerge) -> None:
        entry = QueueEntry(request.run, request.submission.node)
        # A restarted lane asks again for a head that is already queued.
        if request.run in self._runs and entry not in self._requesters:
            self._queues[self._runs[request.run].delivery.target].enqueue_entry(entry)
        self._requesters[entry] = envelope, request.submission

    def recover_jobs(self, state: RunState) -> None:
        """Finish a ref move that an earlier daemon started, and cancel its other background jobs."""
        for (_, name), slot in state.slots.items():
            if slot.path:  # A step holds it, and its replay continues.
                continue
            if isinstance(slot, RefMoveStarted):
                self._create_job(state, name).start_ref_move(slot.payload)
            else:
                self._create_job(state, name).start_cancellation()

    def collect_slot_requests(self) -> dict[Target, SlotRequest]:
        """Drop the entries whose lanes have stopped, and return the queues' requests for a verify slot."""
        requests = {}
        for target, queue in list(self._queues.items()):
            self._apply_decisions(queue.drop_entries(self._is_abandoned))
            # A recovered ref move, or that of a close, belongs to no batch.
            is_moving = any(
                state.slots.is_moving_ref and state.delivery.target == target for state in self._runs.values()
            )
            if (request := queue.slot_request) and (request.speculative or not is_moving):
                requests[target] = request
            if not queue.waiting and not queue.batches:
                del self._queues[target]
        self._batches = {name: active for name, active in self._batches.items() if not active.has_ended}
        batched = {
            entry for queue in self._queues.values() for batch in queue.batches for entry in batch.entries
        }
        for entry in [
            entry for entry in self._requesters if entry not in batched and self._is_abandoned(entry)
        ]:
            has_landed = entry.run in self._runs and self._runs[entry.run].nodes[entry.node].landing
            self._send_reply(entry, MergeReply(outcome=Landed()) if has_landed else MergeReply(failure=PAUSE))
        return requests

    def start_batch(self, target: Target, job_name: str) -> None:
        """Form and verify the next batch of `target`, which has been granted a slot as `job_name`."""
        queue = self._queues[target]
        batch = queue.create_batch()
        job = self._create_job(self._runs[batch.run], job_name)
        self._batches[job_name] = _ActiveBatch(batch, queue, job)
        job.start_verification(self._list_submissions(batch), batch.base_commit)

    def is_behind_front(self, job_name: str) -> bool:
        """Return whether `job_name` is that of a batch which is not the first of its queue."""
        active = self._batches.get(job_name)
        return active is not None and active.batch not in active.queue.batches[:1]

    def preempt_batch(self, job_name: str) -> None:
        active = self._batches[job_name]
        self._apply_decisions(active.queue.preempt_batch(active.batch))

    def handle_batch_merge(self, message: BatchMerged) -> None:
        active, merge = self._batches[message.job], message.merge
        active.merge = merge
        conflicts = [QueueEntry(message.run, node) for node in merge.conflicts]
        clashes = [QueueEntry(message.run, node) for node in merge.clashes]
        self._apply_decisions(active.queue.on_merged(active.batch, merge.commit, conflicts, clashes))

    def enqueue_result(self, result: BatchResult) -> None:
        self._unjournaled_results.append(result)

    def process_results(self) -> None:
        """Journal and apply the jobs' results. Each is sent once, so it is kept until it is journaled."""
        if self.retry_at and time.monotonic() < self.retry_at:
            return
        self.retry_at = None
        while self._unjournaled_results:
            try:
                self._record_result(self._unjournaled_results[0])
            except ActorUnavailableError as error:
                log.warning("A landing's result is not journaled yet: %s", error)
                self.retry_at = time.monotonic() + JOURNAL_RETRY_SECONDS
                return
            result = self._unjournaled_results.popleft()
            if active := self._batches.get(result.job):
                self._apply_result(active, result)

    def _record_result(self, result: BatchResult) -> None:
        """Journal the landings with the release of the slot, for which a cancel waits."""
        if (state := self._runs.get(result.run)) and not state.end:
            rows = [
                NodeLanded.create_row(state.id, landing, node=node)
                for node, landing in result.landings.items()
            ]
            self._runtime.append_rows([*rows, SlotReleased.create_row(state.id, EMPTY, step=result.job)])
            state.load_new_events()

    def _apply_result(self, active: _ActiveBatch, result: BatchResult) -> None:
        active.result, batch, queue = result, active.batch, active.queue
        if batch.state == "moving":
            decisions = queue.on_ref_updated(
                batch, "landed" if result.landings else "held" if result.failure else "outrun"
            )
        else:
            decisions = queue.on_verified(batch, ok=bool(result.verification and result.verification.ok))
        self._apply_decisions(decisions)

    def _apply_decisions(self, decisions: Iterable[QueueDecision]) -> None:
        for decision in list(decisions):
            active = next(active for active in self._batches.values() if active.batch is decision.batch)
            match decision:
                case CancelBatch():
                    active.job.halt_job()
                case UpdateRef():
                    self._start_ref_move(active)
                case DequeueResult():
                    for entry in decision.entries:
                        self._send_reply(entry, _build_reply(entry, active, decision.reason))

    def _start_ref_move(self, active: _ActiveBatch) -> None:
        assert active.merge
        state = self._runs[active.batch.run]
        move = RefMove(tip=active.merge.tip, commit=active.merge.commit, landings=active.merge.landings)
        try:
            self._runtime.append_rows([RefMoveStarted.create_row(state.id, move, step=active.job.name)])
        except (ActorUnavailableError, RunFenced) as error:
            self._apply_result(active, active.job.build_failed_result(error))
        else:
            state.load_new_events()
            active.job.start_ref_move(move)

    def _is_abandoned(self, entry: QueueEntry) -> bool:
        state = self._runs.get(entry.run)
        return not state or bool(state.pause) or entry.node not in state.nodes.running

    def _list_submissions(self, batch: Batch) -> list[Submission]:
        return [self._requesters[entry][1] for entry in batch.entries]

    def _create_job(self, state: RunState, name: str) -> BatchJob:
        return BatchJob(self._runtime.bus, self._runtime.get_context(state.id), name, state.settings.limits)

    def _send_reply(self, entry: QueueEntry, reply: MergeReply) -> None:
        self._requesters.pop(entry)[0].send_reply(reply)


def _build_reply(entry: QueueEntry, active: _ActiveBatch, reason: DequeueReason) -> MergeReply:
    if reason == "landed":
        return MergeReply(outcome=Landed())
    if reason == "outrun":
        detail = f"Another process moved the target during each of {MAX_LOST_RACES} consecutive landings."
        return MergeReply(failure=Failure(StopReason.TARGET_MOVING, detail))
    if active.merge and reason == "conflict":
        return MergeReply(outcome=to_rejection(active.merge.conflicts[entry.node]))
    assert active.result
    if active.merge and (failed := active.result.verification):
        candidate = MergeCandidate(tip=active.merge.tip, tree=failed.tree, commit=failed.commit)
        return MergeReply(outcome=MergeFailedVerification(candidate=candidate, verification=failed))
    return MergeReply(failure=active.result.failure)
