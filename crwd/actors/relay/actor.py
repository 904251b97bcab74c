"""RelayActor: owns what runs share. Epochs, lanes, regions, slots, landing queues, quotas and budgets.

It keeps the state of each active run, and after every message does whatever those states allow.
"""

import time
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import partial
from typing import override

from crwd.actors import messages
from crwd.actors.base import Actor
from crwd.actors.bus import Envelope
from crwd.actors.commands import PauseForDiskSpace
from crwd.actors.relay.due_events import build_due_rows
from crwd.actors.relay.lane_allocator import LaneAllocator
from crwd.actors.relay.merge_queues import MergeQueues
from crwd.actors.relay.run_start import build_start_rows, require_same_request
from crwd.actors.relay.slot_allocator import SlotAllocator
from crwd.actors.relay.timers import Timers
from crwd.actors.run import RunActor
from crwd.actors.runtime import ActorRuntime
from crwd.errors import Refusal
from crwd.journal.events import HoldRaised
from crwd.journal.rows import PendingRow
from crwd.journal.state import RunState
from crwd.model.call_results import get_quota_key
from crwd.model.roles import Limits, RoleName
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Hold
from crwd.workflows.run.notify import send_notices
from crwd.workflows.services import CallAuthorization
from crwd.workflows.steps.paths import RUN_PATH

RESTART_DELAY_SECONDS = 1
# After repeated failures that concern no particular run.
BACKOFF_SECONDS = 30


class RelayActor(Actor):
    def __init__(self, runtime: ActorRuntime) -> None:
        super().__init__(runtime.bus, messages.RELAY)
        self._runtime = runtime
        self._runs = {run.id: RunState(runtime.journal, run.id) for run in runtime.journal.list_active_runs()}
        self._merge_queues = MergeQueues(runtime, self._runs)
        self._lanes = LaneAllocator(runtime, self._runs)
        self._slots = SlotAllocator(runtime, self._runs, self._merge_queues)
        self._pending_commands: deque[Envelope] = deque()  # They wait for a ref move in flight.
        # By run: the tokens of each running call, what its actors were last woken for, and its notices.
        self._running_tokens: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._wake_versions: dict[str, tuple[object, ...]] = {}
        self._notice_counts: dict[str, int] = {}
        self._timers = Timers()
        self._quota_resets: dict[str, float] = {}  # The Unix time at which each exhausted quota resets.

    @override
    def on_start(self) -> None:
        self.bus.send_message(self.address, messages.TimerFired())
        super().on_start()

    @override
    def reset_state(self) -> None:
        self._runs.update({run: RunState(self._runtime.journal, run) for run in self._runs})
        self.wake_at = time.monotonic() + RESTART_DELAY_SECONDS

    @override
    def hold_failing_run(self, run: str | None, description: str) -> None:
        if run:
            hold = Hold(reason=StopReason.ACTOR_FAILED, detail=description)
            self._runtime.append_rows([HoldRaised.create_row(run, hold, path=RUN_PATH)])
        else:  # The requesters in the queues send nothing more, so only a timer can try again.
            self.wake_at = time.monotonic() + BACKOFF_SECONDS

    @override
    def handle_envelope(self, envelope: Envelope) -> None:
        message = envelope.message
        if isinstance(message, messages.AcquireLane):  # First, since nobody would repeat it after a failure.
            self._lanes.enqueue_request(message)
        if isinstance(message, messages.RunMessage) and message.run in self._runs:
            self._runs[message.run].load_new_events()
        match message:
            case messages.StartRun() | messages.RunCommand():
                self._pending_commands.append(envelope)
            case messages.AcquireSlot():
                self._slots.enqueue_request(envelope, message)
            case messages.EnqueueMerge():
                self._merge_queues.enqueue_submission(envelope, message)
            case messages.BatchMerged():
                self._merge_queues.handle_batch_merge(message)
            case messages.BatchResult():
                self._merge_queues.enqueue_result(message)
            case messages.DiskFull():
                self._pending_commands.extend(Envelope(PauseForDiskSpace(run=run)) for run in self._runs)
            case messages.UsageReported():
                self._running_tokens[message.run][message.call] = message.tokens
        self._merge_queues.process_results()  # First, since commands may wait for the end of a ref move.
        for _ in range(len(self._pending_commands)):
            self._dispatch_command(self._pending_commands.popleft())
        self._reconcile_runs()
        if isinstance(message, messages.AuthorizeCall):
            envelope.send_reply(self._authorize_call(self._get_state(message.run), message.role))
        elif isinstance(message, messages.RunUpdated):
            envelope.send_reply()

    def _get_state(self, run: str) -> RunState:
        return self._runs.get(run) or RunState(self._runtime.journal, run)

    def _dispatch_command(self, envelope: Envelope) -> None:
        try:
            if isinstance(envelope.message, messages.StartRun):
                self._start_run(envelope, envelope.message)
            elif isinstance(envelope.message, messages.RunCommand):
                self._apply_command(envelope, envelope.message)
        except Exception as error:
            if isinstance(error, Refusal) and envelope.expects_reply:
                envelope.send_refusal(error)
            else:
                envelope.send_failure(str(error))
                raise

    def _start_run(self, envelope: Envelope, request: messages.StartRun) -> None:
        if self._runtime.journal.get_last_seq(request.run):  # The client has sent it again.
            return envelope.send_reply(messages.StartResult(run=request.run, is_attached=False))
        plan = request.spec.git_dir, request.spec.plan
        same_plan = (state for state in self._runs.values() if (state.spec.git_dir, state.spec.plan) == plan)
        live = next((state.load_new_events() for state in same_plan if not state.end), None)
        if live and not request.take_over:
            require_same_request(live, request)
            return envelope.send_reply(messages.StartResult(run=live.id, is_attached=True))
        if live and live.slots.is_moving_ref:
            return self._pending_commands.append(envelope)
        self._runtime.disk_reserve.allocate_space()
        self._runtime.append_rows(build_start_rows(request, live, self._runs.values()))
        if live:
            self._sync_processes(live.load_new_events())
        self._runs[request.run] = RunState(self._runtime.journal, request.run)
        return envelope.send_reply(messages.StartResult(run=request.run, is_attached=False))

    def _apply_command(self, envelope: Envelope, command: messages.RunCommand) -> None:
        state = self._get_state(command.run).load_new_events()
        if command.waits_for_ref_move and state.slots.is_moving_ref:
            return self._pending_commands.append(envelope)
        if command.needs_disk_reserve:
            self._runtime.disk_reserve.allocate_space()
        self._write_rows(state, command.build_rows(state))
        return envelope.send_reply()

    def _write_rows(self, state: RunState, rows: list[PendingRow]) -> None:
        if rows:
            self._runtime.append_rows(rows)
            self._sync_processes(state.load_new_events())

    def _sync_processes(self, state: RunState) -> None:
        context = self._runtime.get_context(state.id)
        if state.is_active:
            context.clear_halt()
        else:
            context.halt_commands()
            if not state.end:  # After an ending, the cleanup runs teardown first.
                context.processes.interrupt_services("workspace")

    def _reconcile_runs(self) -> None:
        self.wake_at = None
        for state in list(self._runs.values()):
            if state.is_cleaned_up:
                for table in (self._runs, self._running_tokens, self._wake_versions, self._notice_counts):
                    table.pop(state.id, None)
                continue
            try:
                self._reconcile_run(state)
            except Exception as error:  # One run's failure must not stop the queues of all.
                self.supervise_error(state.id, error)
        self._update_quota_resets()
        limits = self._get_host_limits()
        self._slots.grant_slots(limits)
        self._lanes.grant_lanes(limits)
        deadlines = (*self._iter_hold_deadlines(), self.wake_at, self._merge_queues.retry_at)
        self.wake_at = min(filter(None, deadlines), default=None)

    def _iter_hold_deadlines(self) -> Iterator[float]:
        """Yield the `time.monotonic` value at which each timed hold of a run that is not paused expires."""
        for state in self._runs.values():
            for raised in state.holds.open.values():
                if raised.payload.until:
                    remaining_seconds = self._timers.get_remaining_seconds(raised, raised.payload.until)
                    if not state.pause:
                        yield time.monotonic() + remaining_seconds

    def _update_quota_resets(self) -> None:
        self._quota_resets = {}
        for state in self._runs.values():
            for key, event in state.usage.quota_calls.items():
                reset_time = event.payload.retry_at or 0
                if not state.end and (remaining := self._timers.get_remaining_seconds(event, reset_time)):
                    clock_change = round(time.time() + remaining - reset_time)
                    self._quota_resets[key] = max(reset_time + clock_change, self._quota_resets.get(key, 0))

    def _get_host_limits(self) -> Limits:
        """Return the limits that any run read from the configuration most recently."""
        newest = max(self._runs.values(), key=lambda state: state.settings_event.seq, default=None)
        return newest.settings.limits if newest else Limits()

    def _reconcile_run(self, state: RunState) -> None:
        running_tokens = self._running_tokens[state.id]
        for call in state.usage.ended_calls.intersection(running_tokens):
            del running_tokens[call]
        due_rows = build_due_rows(self._runtime.paths, state, sum(running_tokens.values()), self._timers)
        self._write_rows(state, due_rows)
        self._wake_actors(state)
        # The notice of the end is left to the cleanup, which first saves the run's work.
        if len(state.notices) > self._notice_counts.get(state.id, 0) and not state.end:
            self._notice_counts[state.id] = len(state.notices)
            context = self._runtime.get_context(state.id)
            context.background.submit_task(partial(send_notices, context))

    def _wake_actors(self, state: RunState) -> None:
        """Start the run's actors, or wake them if something that they may be waiting for has changed."""
        run_version = state.holds.last_wake_seq, state.end is not None
        version = run_version, state.design.last_trigger_seq, len(state.design.signals), state.is_prepared
        if not (previous := self._wake_versions.get(state.id)):
            self._sync_processes(state)
            self._merge_queues.recover_jobs(state)
            RunActor.start(self._runtime, state.id)
        self._wake_versions[state.id] = version
        if previous and version != previous:
            update = messages.RunUpdated(run=state.id)
            self.bus.send_message(messages.get_dag_address(state.id), update)
            self.bus.send_message(messages.get_signal_address(state.id), update)
            if run_version != previous[0]:
                self.bus.send_message(messages.get_run_address(state.id), update)

    def _authorize_call(self, state: RunState, role_name: RoleName | None) -> CallAuthorization:
        limits, roles = state.settings.limits, state.settings.roster.roles
        if not role_name:
            return CallAuthorization(limits=limits, halted=not state.is_active)
        return CallAuthorization(
            limits=limits,
            halted=not state.is_active,
            role=roles[role_name],
            quota_until=self._quota_resets.get(get_quota_key(role_name, roles[role_name])),
            has_fallback="unit-check-fallback" in roles,
        )
