"""The queue for verify slots and ref moves. Steps wait in it, and so do the landing queues."""

from collections.abc import Mapping

from crwd.actors.bus import Envelope
from crwd.actors.messages import AcquireSlot, SlotGrant
from crwd.actors.relay.merge_queues import MergeQueues
from crwd.actors.runtime import ActorRuntime
from crwd.dag.resources import (
    SlotLease,
    SlotType,
    get_slot_requirements,
    grant_slots,
    select_preemption_victims,
)
from crwd.journal.events import RefMoveStarted, SpeculativeSlotAcquired, VerifySlotAcquired
from crwd.journal.rows import Columns, PendingRow
from crwd.journal.state import RunState
from crwd.journal.step_types import ReviewStep
from crwd.model.base import EMPTY
from crwd.model.roles import Limits
from crwd.model.run_spec import Target
from crwd.workflows.services import SlotClaim
from crwd.workflows.steps.speculation import BackgroundJob, create_job_name

# A step's request, or the landing queue of a target.
type Requester = Envelope | Target


class SlotAllocator:
    def __init__(
        self, runtime: ActorRuntime, runs: Mapping[str, RunState], merge_queues: MergeQueues
    ) -> None:
        self._runtime, self._runs, self._merge_queues = runtime, runs, merge_queues
        self._waiting: dict[Requester, AcquireSlot] = {}  # Oldest first.

    def enqueue_request(self, envelope: Envelope, request: AcquireSlot) -> None:
        self._waiting[envelope] = request

    def grant_slots(self, limits: Limits) -> None:
        self._sync_queue_requests()
        for envelope, request in self._list_step_requests():
            state = self._runs.get(request.run)
            if state and (request.claim.slot_type, request.claim.step) in state.slots:
                # It was granted before a restart.
                self._send_grant(envelope, state.settings.limits)
            elif not state or not state.is_active:
                self._send_grant(envelope, None)
        if not self._waiting:
            return
        requesters = self._map_requesters(limits)
        try:
            for lease in list(grant_slots(self._list_holders(limits), requesters)):
                self._grant_slot(requesters[lease])
        finally:  # A speculative request never waits: nothing would release a slot that it got later.
            for envelope, request in self._list_step_requests():
                if request.claim.slot_type == "spare":
                    self._send_grant(envelope, None)
        self._preempt_speculation(limits)

    def _sync_queue_requests(self) -> None:
        """Queue the landing queues' requests. A bisection goes first, since it had a slot already."""
        requests = self._merge_queues.collect_slot_requests()
        for requester, waiting in list(self._waiting.items()):
            # Waiting for a speculative slot earns no position in the queue.
            if not isinstance(requester, Envelope) and (
                requester not in requests or waiting.claim.slot_type == "spare"
            ):
                del self._waiting[requester]
        for target, request in requests.items():
            claim = SlotClaim(slot_type="spare" if request.speculative else "verify", step=create_job_name())
            self._waiting[target] = AcquireSlot(run=request.run, claim=claim)
            if request.bisecting:
                self._waiting = {target: self._waiting[target]} | self._waiting

    def _preempt_speculation(self, limits: Limits) -> None:
        """Halt the speculative work that keeps the front of a landing queue from a slot."""
        requesters = self._map_requesters(limits)
        fronts = [
            lease
            for lease, requester in requesters.items()
            if not isinstance(requester, Envelope) and self._waiting[requester].claim.slot_type == "verify"
        ]
        if not fronts:
            return
        holders = self._list_holders(limits)
        for lease in select_preemption_victims(
            holders, list(filter(self._is_speculative, holders)), requesters, fronts
        ):
            if self._merge_queues.is_behind_front(lease.step):
                self._merge_queues.preempt_batch(lease.step)
            else:
                BackgroundJob(self._runtime.get_context(lease.run), lease.step, limits).halt_job()

    def _is_speculative(self, lease: SlotLease) -> bool:
        """Return whether its result may be discarded. A node's is speculative only during its review."""
        state = self._runs[lease.run]
        if (slot := state.slots.get(("spare", lease.step))) and slot.node:
            return state.nodes[slot.node].current_step is ReviewStep
        return self._merge_queues.is_behind_front(lease.step)

    def _grant_slot(self, requester: Requester) -> None:
        request = self._waiting[requester]
        self._runtime.append_rows([_build_grant_row(request.run, request.claim)])
        state = self._runs[request.run].load_new_events()
        if isinstance(requester, Envelope):
            self._send_grant(requester, state.settings.limits)
        else:
            del self._waiting[requester]
            self._merge_queues.start_batch(requester, request.claim.step)

    def _send_grant(self, envelope: Envelope, limits: Limits | None) -> None:
        del self._waiting[envelope]
        envelope.send_reply(SlotGrant(limits=limits))

    def _list_step_requests(self) -> list[tuple[Envelope, AcquireSlot]]:
        return [
            (requester, request)
            for requester, request in self._waiting.items()
            if isinstance(requester, Envelope)
        ]

    def _list_holders(self, limits: Limits) -> list[SlotLease]:
        return [
            self._build_lease(run, *key, limits) for run, state in self._runs.items() for key in state.slots
        ]

    def _map_requesters(self, limits: Limits) -> dict[SlotLease, Requester]:
        return {
            self._build_lease(request.run, request.claim.slot_type, request.claim.step, limits): requester
            for requester, request in self._waiting.items()
        }

    def _build_lease(self, run: str, slot_type: SlotType, step: str, limits: Limits) -> SlotLease:
        spec = self._runs[run].delivery
        return SlotLease(
            run,
            step,
            get_slot_requirements(slot_type, spec.git_dir, limits.verify_jobs, spec.project.verify_jobs),
        )


def _build_grant_row(run: str, claim: SlotClaim) -> PendingRow:
    columns = Columns(node=claim.node, path=claim.path, step=claim.step)
    if claim.move:
        return RefMoveStarted.create_row(run, claim.move, **columns)
    event_type = SpeculativeSlotAcquired if claim.slot_type == "spare" else VerifySlotAcquired
    return event_type.create_row(run, EMPTY, **columns)
