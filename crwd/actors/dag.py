"""DagActor: requests a lane for each node that admission lets run."""

import contextlib
from typing import override

from crwd.actors.base import RunWorker
from crwd.actors.bus import Envelope
from crwd.actors.messages import RELAY, AcquireLane, LaneEnded, RegionsAvailable, RunLanes, get_dag_address
from crwd.actors.runtime import ActorRuntime
from crwd.dag.admission import Admission
from crwd.dag.dependencies import build_graph
from crwd.dag.regions import compute_lock_keys
from crwd.journal.events import NodeBlocked, RunStalled
from crwd.journal.state import RunState
from crwd.model.design_revisions import NodeAssignment, build_assignment
from crwd.model.records import Stall
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import RunFenced, StatusReason

PATH = "dag"


class DagActor(RunWorker):
    def __init__(self, runtime: ActorRuntime, run: str) -> None:
        super().__init__(runtime, get_dag_address(run), run)
        self._state = RunState(runtime.journal, run)
        self._admission: Admission | None = None
        self._schedule_version = self._state.design.schedule_version
        self._requester: Envelope | None = None
        self._lanes: set[str] = set()
        # Nodes without a lane, which admission has to be told to resume.
        self._suspended: set[str] = set()
        # Those of them that wait for another run's regions, and those whose regions have become available.
        self._deferred: set[str] = set()
        self._available: set[str] = set()
        # For a node whose lane failed: the run's `last_wake_seq` at the time. It waits for a later wake.
        self._failed_at: dict[str, int] = {}

    @override
    def handle_envelope(self, envelope: Envelope) -> None:
        self._state.load_new_events()
        with contextlib.suppress(RunFenced):
            match envelope.message:
                case RunLanes():
                    self._requester = envelope
                case RegionsAvailable(node=node):
                    self._available.add(node)
                case LaneEnded() as ended:
                    self._handle_lane_end(ended)
            if self._requester and not self._state.end:
                self._start_lanes()
        if self._requester and not self._lanes and (self._state.load_new_events().end or self._is_finished):
            self._requester.send_reply()
            self._requester = None

    @override
    def reset_state(self) -> None:
        self._state, self._admission = RunState(self.runtime.journal, self.run), None
        super().reset_state()

    @override
    def hold_failing_run(self, run: str | None, description: str) -> None:
        self._admission = None
        self.hold_path(PATH, description)

    @property
    def _current_admission(self) -> Admission | None:
        """None if the plan or the design has a new revision, or this actor has just started."""
        return self._admission if self._schedule_version == self._state.design.schedule_version else None

    @property
    def _is_finished(self) -> bool:
        state, admission = self._state, self._current_admission
        if not admission or state.design.has_pending_trigger:
            return False
        return not state.nodes.region_holders if state.design.halt else not admission.unfinished

    def _handle_lane_end(self, ended: LaneEnded) -> None:
        self._lanes.discard(ended.node)
        if ended.has_failed:
            self._failed_at[ended.node] = self._state.holds.last_wake_seq
        if ended.is_deferred:
            self._deferred.add(ended.node)
        if (admission := self._current_admission) and not self._state.end:
            self._sync_node(admission, ended.node)

    def _sync_node(self, admission: Admission, name: str) -> None:
        """Give `admission` the journaled status of a node that has no lane."""
        node = self._state.nodes.get(name)
        if node and node.status == "landed":
            admission.mark_landed(name)
        elif node and node.status in ("escalated", "reverted"):
            self._block_nodes(admission.mark_failed(name))
        else:
            (admission.mark_held if node and node.assignment else admission.withdraw_node)(name)
            self._suspended.add(name)

    def _block_nodes(self, failed_predecessors: dict[str, str]) -> None:
        rows = []
        for name, predecessor in failed_predecessors.items():
            if (node := self._state.nodes.get(name)) and node.status == "pending":
                outcome = "was reverted" if self._state.nodes[predecessor].has_landed else "did not land"
                detail = f"{name} comes after {predecessor}, which {outcome}."
                cause = StatusReason(reason=StopReason.PREDECESSOR_NOT_LANDED, detail=detail)
                rows.append(NodeBlocked.create_row(self.run, cause, node=name))
        self.runtime.append_rows(rows)

    def _start_lanes(self) -> None:
        state, holds = self._state, self._state.holds
        if any(raised.path == PATH for raised in holds.open.values()):
            return
        admission = self._current_admission or self._rebuild_admission()
        self._deferred -= (available := self._deferred & self._available)
        self._available -= available
        # The nodes that have a call in flight resume first.
        for name in sorted(
            filter(self._can_resume, self._suspended), key=lambda name: name not in state.nodes.running
        ):
            self._suspended.remove(name)
            admission.resume_node(name)
        include_new = not (state.design.halt or state.has_too_many_held)
        for name in admission.admit_nodes(include_new=include_new) if not state.pause else ():
            request = AcquireLane(
                run=self.run, assignment=self._get_assignment(name), schedule_version=self._schedule_version
            )
            self.bus.send_message(RELAY, request)
            self._lanes.add(name)
        has_timed_hold = not all(raised.payload.needs_owner for raised in holds.open.values())
        # A deferred node is no progress: the run that it waits for may itself be waiting for this one.
        is_progressing = self._lanes or has_timed_hold or self._is_finished
        if holds.open and not (is_progressing or state.pause or holds.is_stalled):
            self.runtime.append_rows([RunStalled.create_row(self.run, Stall(as_of=holds.last_wake_seq))])

    def _can_resume(self, name: str) -> bool:
        node = self._state.nodes.get(name)
        is_waiting = name in self._deferred or self._failed_at.get(name) == self._state.holds.last_wake_seq
        return node is not None and node.status != "held" and not is_waiting

    def _rebuild_admission(self) -> Admission:
        state, spec = self._state, self._state.delivery
        graph = build_graph(state.design.scheduled_milestone, state.design.revision)
        keys = {
            name: compute_lock_keys(self._get_assignment(name).regions, spec.project.shared)
            for name in graph.order
        }
        admission = Admission(graph, keys, spec.cap)
        admission.restore_nodes(state.nodes.region_holders, self._lanes & keys.keys())
        self._suspended, self._deferred, self._schedule_version = set(), set(), state.design.schedule_version
        idle = [name for name, node in state.nodes.items() if node.has_started and name not in self._lanes]
        # Landings first: a node that is on the target is not blocked by a predecessor that is not.
        for name in sorted(idle, key=lambda name: state.nodes[name].status != "landed"):
            self._sync_node(admission, name)
        self._admission = admission
        return admission

    def _get_assignment(self, name: str) -> NodeAssignment:
        state = self._state
        if assignment := state.nodes.region_holders.get(name):
            return assignment
        retry, issue = state.delivery.retries.get(name), state.design.scheduled_milestone.by_id[name]
        return build_assignment(issue, state.design.revision, retry.allow if retry else ())
