"""LaneActor: one running node. It may wait on a process, so no actor ever waits on it."""

import contextlib
from typing import override

from crwd.actors.base import RunWorker
from crwd.actors.bus import Envelope
from crwd.actors.messages import LaneEnded, get_dag_address
from crwd.actors.runtime import ActorRuntime
from crwd.journal.state import RunState
from crwd.model.design_revisions import NodeAssignment
from crwd.model.stops import RunFenced, WorkflowSuspended
from crwd.workflows.lane import deliver_node
from crwd.workflows.steps.paths import get_lane_path


class LaneActor(RunWorker):
    def __init__(self, runtime: ActorRuntime, address: str, run: str, assignment: NodeAssignment) -> None:
        super().__init__(runtime, address, run)
        self._assignment, self._node = assignment, assignment.issue.id

    @override
    def handle_envelope(self, envelope: Envelope) -> None:
        with contextlib.suppress(WorkflowSuspended, RunFenced):  # The journal has the hold, or the end.
            deliver_node(self.runtime.get_context(self.run), self._assignment)
        self._end_lane(LaneEnded(run=self.run, node=self._node))

    @override
    def reset_state(self) -> None:
        state = RunState(self.runtime.journal, self.run)
        if state.is_active and self._node in state.nodes.running:
            super().reset_state()
        else:
            self._end_lane(LaneEnded(run=self.run, node=self._node))

    @override
    def hold_failing_run(self, run: str | None, description: str) -> None:
        try:
            self.hold_path(get_lane_path(self._node), description, self._node)
        finally:
            self._end_lane(LaneEnded(run=self.run, node=self._node, has_failed=True))

    def _end_lane(self, ended: LaneEnded) -> None:
        self.bus.send_message(get_dag_address(self.run), ended)
        self.stop()
