"""SignalActor: decides on a run's re-plan triggers, one signal at a time."""

import contextlib
from typing import override

from crwd.actors.base import RunWorker
from crwd.actors.bus import Envelope
from crwd.actors.messages import DrainSignals, get_signal_address
from crwd.actors.runtime import ActorRuntime
from crwd.journal.state import RunState
from crwd.model.stops import RunFenced, WorkflowSuspended
from crwd.workflows.design.replan import decide_signal, get_signal_path


class SignalActor(RunWorker):
    def __init__(self, runtime: ActorRuntime, run: str) -> None:
        super().__init__(runtime, get_signal_address(run), run)
        self._state = RunState(runtime.journal, run)

    @override
    def handle_envelope(self, envelope: Envelope) -> None:
        if isinstance(envelope.message, DrainSignals):
            envelope.send_reply()
            return
        state = self._state
        with contextlib.suppress(WorkflowSuspended, RunFenced):  # The journal has the hold, or the end.
            while (
                state.load_new_events().design.has_pending_trigger and state.is_prepared and state.is_active
            ):
                decide_signal(self.runtime.get_context(self.run), state)

    @override
    def reset_state(self) -> None:
        self._state = RunState(self.runtime.journal, self.run)
        super().reset_state()

    @override
    def hold_failing_run(self, run: str | None, description: str) -> None:
        self.hold_path(get_signal_path(self._state), description)
