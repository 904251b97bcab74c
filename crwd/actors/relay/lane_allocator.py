"""The queue of nodes that wait for a lane and for their regions. A waiting node has no thread or socket."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from crwd.actors.lane import LaneActor
from crwd.actors.messages import AcquireLane, LaneEnded, RegionsAvailable, get_dag_address
from crwd.actors.runtime import ActorRuntime
from crwd.dag.regions import compute_lock_keys
from crwd.dag.resources import RegionClaim, allocate_regions
from crwd.journal.events import NodeAssigned, NodeResumed, NodeWaiting
from crwd.journal.state import RunState
from crwd.model.base import EMPTY
from crwd.model.design_revisions import NodeAssignment
from crwd.model.roles import Limits
from crwd.model.run_spec import SyncSpec
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import StatusReason


@dataclass
class _Waiter:
    request: AcquireLane
    # Its run has been told that it has no lane, but it keeps its position until it asks again.
    is_deferred: bool = False
    # The run and node that it was last journaled as waiting for.
    reported_holder: tuple[str, str] | None = None
    is_recalled: bool = False


class LaneAllocator:
    def __init__(self, runtime: ActorRuntime, runs: Mapping[str, RunState]) -> None:
        self._runtime, self._runs = runtime, runs
        self._waiters: dict[tuple[str, str], _Waiter] = {}  # By run and node, oldest first.
        self._lane_numbers = itertools.count()

    def enqueue_request(self, request: AcquireLane) -> None:
        self._waiters[request.run, request.assignment.issue.id] = _Waiter(request)

    def grant_lanes(self, limits: Limits) -> None:
        if not self._waiters:
            return
        states = self._runs.values()
        claims = [claim for key in list(self._waiters) if (claim := self._resolve_waiter(*key))]
        holders = [
            _build_claim(state, held) for state in states for held in state.nodes.region_holders.values()
        ]
        free_lanes = limits.lanes - sum(len(state.nodes.running) for state in states if not state.pause)
        for claim, holder in list(allocate_regions(holders, claims, free_lanes)):
            waiter = self._waiters[claim.run, claim.node]
            if holder:
                self._defer_waiter(waiter, claim, holder)
            elif not waiter.is_deferred:
                self._grant_lane(self._runs[claim.run], waiter.request.assignment)
            elif not waiter.is_recalled:
                waiter.is_recalled = True
                self._recall_node(claim.run, claim.node)

    def _resolve_waiter(self, run: str, name: str) -> RegionClaim | None:
        """Return the waiter's claim, if it competes now. A waiter that has no need to is answered here."""
        waiter, state = self._waiters[run, name], self._runs.get(run)
        node = state.nodes.get(name) if state and state.is_active else None
        if not (
            state
            and node
            and (node.assignment or waiter.request.schedule_version == state.design.schedule_version)
        ):
            self._remove_waiter(run, name, None)
        elif node.status != "pending":
            self._remove_waiter(run, name, node.assignment if node.status == "running" else None)
        elif node.assignment or not state.design.has_pending_trigger:
            claim = _build_claim(state, node.assignment or waiter.request.assignment)
            return claim._replace(is_deferred=waiter.is_deferred)
        return None

    def _grant_lane(self, state: RunState, assignment: NodeAssignment) -> None:
        name = assignment.issue.id
        if state.nodes[name].assignment:
            self._runtime.append_rows([NodeResumed.create_row(state.id, EMPTY, node=name)])
        else:
            self._runtime.append_rows([NodeAssigned.create_row(state.id, assignment, node=name)])
        self._remove_waiter(state.id, name, state.load_new_events().nodes[name].assignment)

    def _defer_waiter(self, waiter: _Waiter, claim: RegionClaim, holder: RegionClaim) -> None:
        if holder.run != claim.run and (holder.run, holder.node) != waiter.reported_holder:
            waiter.reported_holder = holder.run, holder.node
            detail = f"The node's regions overlap {holder.node} of run {holder.run}."
            cause = StatusReason(reason=StopReason.EDIT_OVERLAP, detail=detail)
            self._runtime.append_rows([NodeWaiting.create_row(claim.run, cause, node=claim.node)])
        if not waiter.is_deferred:
            waiter.is_deferred = True
            self._deny_lane(claim.run, claim.node, is_deferred=True)

    def _remove_waiter(self, run: str, node: str, assignment: NodeAssignment | None) -> None:
        """Start the lane of `assignment`. Without one, the node has to be admitted again."""
        if self._waiters[run, node].is_deferred:
            self._recall_node(run, node)
        elif assignment:
            LaneActor.start(self._runtime, f"lane/{run}/{next(self._lane_numbers)}", run, assignment)
        else:
            self._deny_lane(run, node, is_deferred=False)
        del self._waiters[run, node]

    def _deny_lane(self, run: str, node: str, *, is_deferred: bool) -> None:
        ended = LaneEnded(run=run, node=node, is_deferred=is_deferred)
        self._runtime.bus.send_message(get_dag_address(run), ended)

    def _recall_node(self, run: str, node: str) -> None:
        self._runtime.bus.send_message(get_dag_address(run), RegionsAvailable(run=run, node=node))


def _build_claim(state: RunState, assignment: NodeAssignment) -> RegionClaim:
    spec = state.delivery
    # A sync edits nothing, so it locks regions on no branch.
    target = (spec.git_dir, "") if isinstance(spec, SyncSpec) else spec.target
    return RegionClaim(
        state.id, assignment.issue.id, target, compute_lock_keys(assignment.regions, spec.project.shared)
    )
