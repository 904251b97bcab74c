"""Named steps with replay.

A workflow runs from its top whenever it continues: after a restart, a hold or a crash of its actor. A
completed step returns its recorded result. A step that started and did not end is entered again under the
same name, and so finds its processes. Only a hold, or a change of its inputs, gives it a new attempt.
"""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NoReturn, Unpack

from crwd.journal.events import AnyEvent, AskOpened, HoldCleared, HoldRaised, WarningRaised
from crwd.journal.rows import Columns, Event, PendingRow
from crwd.journal.step_types import Step, StepHeld, StepStarted, StepSuperseded, StepTransition, StepType
from crwd.model.base import EMPTY, EmptyResult, compute_digest
from crwd.model.records import Ask, HoldClearance
from crwd.model.stops import (
    Escalation,
    Failure,
    Hold,
    RunFenced,
    StopError,
    WorkflowFailed,
    WorkflowSuspended,
)
from crwd.model.warnings import RunWarning, WarningReason

type RowWriter = Callable[[Sequence[PendingRow]], None]
# Takes a failure, and the earlier holds of the step or path that it stopped.
type RecoveryChooser = Callable[[Failure, Sequence[Hold]], Hold | Escalation]


@dataclass
class StepRecord:
    input_digest: str | None
    is_started: bool = False
    result_json: str | None = None
    holds: list[Hold] = field(default_factory=list)
    last_clearance: HoldClearance | None = None


class StepHistory:
    """The reducer of one path's events: its steps, in the order in which they started, and its holds."""

    def __init__(self, events: Iterable[AnyEvent]) -> None:
        self.steps: dict[str, StepRecord] = {}
        self.holds: list[Hold] = []
        self.open_holds: dict[int, Hold] = {}
        self._ended_attempts: Counter[str] = Counter()
        for event in events:
            self.apply_event(event)

    def get_attempt_name(self, step: str) -> str:
        """Return the name of the current attempt at `step`: `step` itself, then `step@2`, and so on."""
        ended_count = self._ended_attempts[step]
        return f"{step}@{ended_count + 1}" if ended_count else step

    def apply_event(self, event: AnyEvent) -> None:
        match event:
            case Step() | StepTransition() if event.step:
                self._apply_step_event(event.step, event)
            case HoldRaised(hold):
                self.open_holds[event.seq] = hold
                self.holds.append(hold)
                if event.step in self.steps:
                    self.steps[event.step].holds.append(hold)
            case HoldCleared(clearance):
                del self.open_holds[clearance.hold]
                if event.step in self.steps:
                    self.steps[event.step].last_clearance = clearance

    def _apply_step_event(self, step: str, event: AnyEvent) -> None:
        record = self.steps.setdefault(step, StepRecord(event.digest))
        match event:
            case Step():
                record.result_json = event.data
            case StepStarted():
                record.is_started = True
            case StepHeld():
                record.is_started = False
                self._ended_attempts[step] += 1
            case StepSuperseded():
                names = list(self.steps)
                for name in names[names.index(step) :]:
                    del self.steps[name]
                    self._ended_attempts[name] += 1


@dataclass
class StepLog:
    """Writes the rows of one path, and keeps its history current. One thread uses it."""

    run: str
    path: str
    node: str | None
    history: StepHistory
    write_rows: RowWriter
    choose_recovery: RecoveryChooser

    def create_row[Payload](
        self, event_type: type[Event[Payload]], payload: Payload, **columns: Unpack[Columns]
    ) -> PendingRow:
        """Make a row of this log's run. Its node is the log's, unless `columns` gives another."""
        return event_type.create_row(self.run, payload, **Columns(node=self.node) | columns)

    def create_transition_row(
        self, transition: type[StepTransition], step_type: StepType, step: str, digest: str | None = None
    ) -> PendingRow:
        return transition.create_step_row(
            self.run, step_type, node=self.node, path=self.path, step=step, digest=digest
        )

    def append_rows(self, *rows: PendingRow) -> None:
        self.write_rows(rows)
        for row in rows:
            if row.path == self.path:
                self.history.apply_event(row.event_type(seq=0, at=0, **vars(row)))

    def stop_workflow(
        self,
        failure: Failure,
        previous_holds: Sequence[Hold],
        step: str | None = None,
        closing_rows: Sequence[PendingRow] = (),
    ) -> NoReturn:
        """Apply the recovery policy to a `failure` in `step`. A hold is journaled after `closing_rows`."""
        recovery = self.choose_recovery(failure, previous_holds)
        if isinstance(recovery, Escalation):
            raise WorkflowFailed(recovery)
        rows = [*closing_rows, self.create_row(HoldRaised, recovery, path=self.path, step=step)]
        if recovery.lifted_by == "answer":
            rows.append(self.create_row(AskOpened, Ask(kind="configuration", text=recovery.detail)))
        self.append_rows(*rows)
        raise WorkflowSuspended(recovery)


class StepAttempt:
    """One attempt at a step. Its buffered events are written with the row that ends it, so exactly once."""

    def __init__(self, log: StepLog, step_type: StepType, step: str) -> None:
        self.log, self._step_type, self._step = log, step_type, step
        self._record = log.history.steps[step]
        self._buffered_rows: list[PendingRow] = []
        self.name = log.history.get_attempt_name(step)
        self.node = log.node
        self.input_digest = self._record.input_digest
        self.holds = self._record.holds
        self.last_clearance = self._record.last_clearance
        self.steps = StepScope(log, self.name)

    @property
    def is_started(self) -> bool:
        return self._record.is_started

    def record_start(self) -> None:
        """Journal the intent. Call this before an effect that takes time or cannot be repeated."""
        if not self.is_started:
            self.log.append_rows(self._create_transition_row(StepStarted))

    def buffer_event[Payload](
        self, event_type: type[Event[Payload]], payload: Payload, **columns: Unpack[Columns]
    ) -> None:
        self._buffered_rows.append(self.log.create_row(event_type, payload, **columns))

    def buffer_warning(self, reason: WarningReason, detail: str) -> None:
        self.buffer_event(WarningRaised, RunWarning(reason=reason, detail=detail))

    def run_effect[Result](self, effect: Callable[[StepAttempt], Result]) -> Result:
        try:
            return self._complete_or_stop(effect)
        except RunFenced:
            if self.is_started:
                allowed_rows = (row for row in self._buffered_rows if row.event_type.is_allowed_after_end)
                self.log.append_rows(self._create_transition_row(StepSuperseded), *allowed_rows)
            raise

    def _complete_or_stop[Result](self, effect: Callable[[StepAttempt], Result]) -> Result:
        try:
            result = effect(self)
        except StopError as error:
            closing_rows = [self._create_transition_row(StepHeld), *self._buffered_rows]
            self.log.stop_workflow(error.failure, self.holds, self._step, closing_rows)
        completion = self.log.create_row(
            self._step_type, result, path=self.log.path, step=self._step, digest=self.input_digest
        )
        self.log.append_rows(completion, *self._buffered_rows)
        return result

    def _create_transition_row(self, transition: type[StepTransition]) -> PendingRow:
        return self.log.create_transition_row(transition, self._step_type, self._step, self.input_digest)


@dataclass(frozen=True)
class StepScope:
    """Runs steps whose names start with `prefix`."""

    log: StepLog
    prefix: str

    def create_scope(self, name: str) -> StepScope:
        return StepScope(self.log, f"{self.prefix}/{name}")

    def run_step[Result](
        self, step_type: type[Step[Result]], inputs: object, effect: Callable[[StepAttempt], Result]
    ) -> Result:
        """Run `effect`, or return its recorded result.

        If `inputs` differ from the recorded ones, it runs again and supersedes the later steps of its path.
        """
        step, input_digest = f"{self.prefix}/{step_type.stored_op}", compute_digest(inputs)
        records = self.log.history.steps
        if record := records.get(step):
            if record.input_digest != input_digest:
                self.log.append_rows(self.log.create_transition_row(StepSuperseded, step_type, step))
            elif record.result_json is not None:
                return step_type.decode_payload(record.result_json)
        records.setdefault(step, StepRecord(input_digest))
        return StepAttempt(self.log, step_type, step).run_effect(effect)

    def run_step_once(
        self, step_type: type[Step[EmptyResult]], effect: Callable[[StepAttempt], object]
    ) -> None:
        """Run a step that has no inputs and no result."""

        def discard_result(attempt: StepAttempt) -> EmptyResult:
            effect(attempt)
            return EMPTY

        self.run_step(step_type, (), discard_result)

    def record_result[Result](self, step_type: type[Step[Result]], result: Result) -> Result:
        """Journal `result` as a step that has no effect."""
        return self.run_step(step_type, result, lambda _: result)

    @contextlib.contextmanager
    def apply_recovery(self) -> Iterator[None]:
        """Turn a `StopError` that is raised outside any step into a hold or an escalation."""
        try:
            yield
        except StopError as error:
            self.log.stop_workflow(error.failure, self.log.history.holds)
