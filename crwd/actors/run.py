"""RunActor: the design, then the lanes, then the close; and the cleanup, however the run ends."""

import contextlib
import gc
from typing import override

from crwd.actors.base import RunWorker
from crwd.actors.bus import Envelope
from crwd.actors.commands import FinishRun
from crwd.actors.dag import DagActor
from crwd.actors.messages import (
    RELAY,
    DrainSignals,
    StopActor,
    get_dag_address,
    get_run_address,
    get_signal_address,
)
from crwd.actors.runtime import ActorRuntime
from crwd.actors.signal import SignalActor
from crwd.journal.events import RunStalled
from crwd.journal.state import RunState
from crwd.model.records import Stall
from crwd.model.run_spec import DraftSpec
from crwd.model.stops import RunFenced, WorkflowFailed, WorkflowSuspended
from crwd.tools.forges.github.session import import_libraries
from crwd.workflows.run.cleanup import abandon_cleanup, clean_run
from crwd.workflows.run.delivery import deliver_run
from crwd.workflows.steps.paths import RUN_PATH


class RunActor(RunWorker):
    def __init__(self, runtime: ActorRuntime, run: str) -> None:
        super().__init__(runtime, get_run_address(run), run)
        self._state = RunState(runtime.journal, run)
        self._has_lanes = not isinstance(self._state.spec, DraftSpec)
        if self._has_lanes:
            DagActor.start(runtime, run)
            if self._state.delivery.project.pr_base:
                runtime.get_context(run).background.submit_task(import_libraries)
        if self._state.spec.design:
            SignalActor.start(runtime, run)

    @override
    def handle_envelope(self, envelope: Envelope) -> None:
        state = self._state.load_new_events()
        if state.is_active:
            with contextlib.suppress(RunFenced):  # The run has ended, and is cleaned up below.
                self._continue_run()
        if state.load_new_events().end and not state.is_cleaned_up:
            self._clean_run()

    @override
    def reset_state(self) -> None:
        self._state = RunState(self.runtime.journal, self.run)
        super().reset_state()

    @override
    def hold_failing_run(self, run: str | None, description: str) -> None:
        if not self._state.load_new_events().end:
            self.hold_path(RUN_PATH, description)
            return
        abandon_cleanup(self.runtime.get_context(self.run), self._state, description)
        self._stop_actors()

    def _continue_run(self) -> None:
        stall, escalation = Stall(as_of=self._state.holds.last_wake_seq), None
        try:
            deliver_run(self.runtime.get_context(self.run), self._state)
        except WorkflowFailed as failed:
            escalation = failed.escalation
        except WorkflowSuspended:
            # Journaled only now, when the calls that ran concurrently have ended or are held too.
            holds = self._state.load_new_events().holds
            if holds.needs_owner and not holds.is_stalled:
                self.runtime.append_rows([RunStalled.create_row(self.run, stall)])
            return
        self.bus.send_command(RELAY, FinishRun(run=self.run, escalation=escalation))

    def _clean_run(self) -> None:
        context = self.runtime.get_context(self.run)
        context.halt_commands()
        # No lane or re-plan may still be using a checkout.
        if self._has_lanes:
            context.services.run_lanes()
        if context.spec.design:
            self.bus.send_command(get_signal_address(self.run), DrainSignals(run=self.run))
        clean_run(context, self._state.load_new_events())
        self._stop_actors()

    def _stop_actors(self) -> None:
        for address in (get_dag_address(self.run), get_signal_address(self.run)):
            self.bus.send_message(address, StopActor())
        self.runtime.drop_context(self.run)
        self.stop()
        gc.collect()  # The daemon collects rarely, and may now be idle for days.
