"""Named steps. Each `load_steps` reads the journal again, as a workflow does whenever it continues."""

import itertools

import pytest

from crwd.journal.events import AskOpened, CallEnded, HoldCleared, HoldRaised
from crwd.journal.replay import StepHistory, StepLog, StepScope
from crwd.journal.step_results import PinnedCommit
from crwd.journal.step_types import ApproveStep, BaseStep, PinTipStep, PushStep, RangeStep
from crwd.model.base import compute_digest
from crwd.model.records import Ask, HoldClearance
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, Hold, RunFenced, StopError, WorkflowFailed, WorkflowSuspended
from crwd.policy.recovery import choose_recovery
from tests.support.rows import CALL_RESULT, make_cancel_row, make_start_row

RUN = "run"
# Their names are base, head and push.
STEP_TYPES = (BaseStep, PinTipStep, PushStep)


class CrashError(Exception):
    pass


class RecordingEffect:
    """An effect that records the name of each attempt, and buffers one call."""

    def __init__(self):
        self.attempts = []

    def __call__(self, attempt):
        attempt.record_start()
        self.attempts.append(attempt.name)
        attempt.buffer_event(CallEnded, CALL_RESULT, step=attempt.name)
        return PinnedCommit(commit=attempt.name)


@pytest.fixture
def effect():
    return RecordingEffect()


@pytest.fixture
def write_rows(writer):
    def commit_rows(rows):
        if writer.commit_batches([rows]) == [None]:
            raise RunFenced

    return commit_rows


@pytest.fixture
def load_steps(reader, write_rows):
    def load_scope(path="a", write_rows=write_rows):
        history = StepHistory(reader.list_path_events(RUN, path))
        log = StepLog(RUN, path, "node", history, write_rows, lambda *facts: choose_recovery(*facts, [1], 0))
        return StepScope(log, path)

    return load_scope


def run_workflow(steps, effect, **inputs):
    return [
        steps.run_step(step_type, inputs.get(step_type.stored_op), effect).commit for step_type in STEP_TYPES
    ]


def list_called_steps(reader):
    return [event.step for event in reader.list_events(RUN, CallEnded)]


def make_failing_effect(reason):
    def raise_failure(_):
        raise StopError(Failure(reason, "The detail."))

    return raise_failure


def test_completed_step_is_found_by_name_not_position(load_steps, effect):
    results = run_workflow(load_steps(), effect)
    upgraded = load_steps()
    upgraded.run_step_once(ApproveStep, effect)
    assert run_workflow(upgraded, effect) == results
    assert effect.attempts == [*results, "a/approve"]


def test_changed_inputs_supersede_later_steps_of_same_path_only(load_steps, effect):
    for step_type, steps in itertools.product(STEP_TYPES, (load_steps("a"), load_steps("b"))):
        steps.run_step(step_type, None, effect)
    effect.attempts.clear()
    for _ in range(2):
        assert run_workflow(load_steps("a"), effect, head="changed") == ["a/base", "a/head@2", "a/push@2"]
        assert run_workflow(load_steps("b"), effect) == ["b/base", "b/head", "b/push"]
    assert effect.attempts == ["a/head@2", "a/push@2"]
    assert run_workflow(load_steps("a"), effect) == ["a/base", "a/head@3", "a/push@3"]


@pytest.mark.parametrize("is_durable", [False, True])
@pytest.mark.parametrize("crash_index", range(6))
def test_crash_at_any_write_causes_no_new_attempt_or_duplicate_event(
    load_steps, effect, reader, write_rows, crash_index, is_durable
):
    write_indices = itertools.count()

    def write_or_crash(rows):
        crashes = next(write_indices) == crash_index
        if is_durable or not crashes:
            write_rows(rows)
        if crashes:
            raise CrashError

    with pytest.raises(CrashError):
        run_workflow(load_steps(write_rows=write_or_crash), effect)
    results = run_workflow(load_steps(), effect)
    assert results == list(dict.fromkeys(effect.attempts)) == ["a/base", "a/head", "a/push"]
    assert list_called_steps(reader) == results
    assert [event.status for event in reader.list_path_events(RUN, "a")] == ["started", "completed"] * 3


def test_hold_gives_new_attempt_to_inner_step_only(load_steps, effect, reader, write_rows):
    hold = Hold(reason="quota", detail="The detail.")

    def run_inner(attempt):
        result = effect(attempt)
        if not attempt.last_clearance:
            raise StopError(Failure(hold.reason, hold.detail))
        assert (attempt.holds, attempt.last_clearance.by) == ([hold], "timer")
        return result

    def run_outer(attempt):
        attempt.record_start()
        return attempt.steps.run_step(BaseStep, (), run_inner)

    with pytest.raises(WorkflowSuspended):
        load_steps().run_step(RangeStep, (), run_outer)
    [raised] = reader.list_events(RUN, HoldRaised)
    assert load_steps().log.history.open_holds == {raised.seq: hold}

    clearance = HoldClearance(hold=raised.seq, by="timer")
    write_rows([HoldCleared.create_row(RUN, clearance, path="a", step=raised.step)])
    assert load_steps().log.history.open_holds == {}
    load_steps().run_step(RangeStep, (), run_outer)
    assert effect.attempts == list_called_steps(reader) == ["a/range/base", "a/range/base@2"]


@pytest.mark.parametrize(
    ("reason", "expected_error", "expected_rows"),
    [
        (StopReason.QUOTA, WorkflowSuspended, ["base held", "hold raised"]),
        (StopReason.REFUSED, WorkflowSuspended, ["base held", "hold raised", "ask opened"]),
        (StopReason.SIZE_SPLIT, WorkflowFailed, []),
    ],
)
def test_failure_is_journaled_according_to_its_policy(
    load_steps, reader, reason, expected_error, expected_rows
):
    with pytest.raises(expected_error, match="The detail"):
        load_steps().run_step(BaseStep, (), make_failing_effect(reason))
    assert [f"{event.op} {event.status}" for event in reader.iter_events(RUN)] == expected_rows
    assert all(event.payload.kind == "configuration" for event in reader.list_events(RUN, AskOpened))


def test_step_that_outlives_run_records_its_call_but_no_result(load_steps, effect, reader, write_rows):
    def cancel_during_effect(attempt):
        result = effect(attempt)
        attempt.buffer_event(AskOpened, Ask(kind="test", text=""))
        write_rows([make_cancel_row(RUN)])
        return result

    write_rows([make_start_row(RUN)])
    for step_type, step_effect in [(BaseStep, cancel_during_effect), (PinTipStep, effect)]:
        with pytest.raises(RunFenced):
            load_steps().run_step(step_type, (), step_effect)
    assert effect.attempts == ["a/base"]
    rows_after_end = [(event.op, event.status) for event in reader.iter_events(RUN)][3:]
    assert rows_after_end == [("base", "superseded"), ("call", "completed")]


@pytest.mark.parametrize("is_in_step", [True, False])
def test_retry_limit_counts_holds_before_replay(load_steps, reader, is_in_step):
    fail = make_failing_effect(StopReason.UNAVAILABLE)
    for _ in range(2):
        steps = load_steps()
        with pytest.raises(WorkflowSuspended), steps.apply_recovery():
            steps.run_step(BaseStep, (), fail) if is_in_step else fail(None)
    assert [event.payload.until for event in reader.list_events(RUN, HoldRaised)] == [1, None]


def test_recorded_result_is_journaled_once_per_value(load_steps, reader):
    for commit in ("first", "first", "second"):
        result = PinnedCommit(commit=commit)
        assert load_steps().create_scope("t0").record_result(BaseStep, result) == result
    recorded = [(event.step, event.payload.commit) for event in reader.list_events(RUN, BaseStep)]
    assert recorded == [("a/t0/base", "first"), ("a/t0/base", "second")]


def test_step_without_inputs_keeps_digest_of_earlier_releases(load_steps, effect, reader):
    load_steps().run_step_once(ApproveStep, effect)
    assert [event.digest for event in reader.list_events(RUN, ApproveStep)] == [compute_digest(())]


def test_every_attempt_after_hold_has_new_name_and_journals_its_own_intent(load_steps, effect, reader):
    def start_and_fail(attempt):
        effect(attempt)
        raise StopError(Failure(StopReason.QUOTA, ""))

    for _ in range(3):
        with pytest.raises(WorkflowSuspended):
            load_steps().run_step(BaseStep, (), start_and_fail)
    assert effect.attempts == ["a/base", "a/base@2", "a/base@3"]
    assert [event.status for event in reader.list_path_events(RUN, "a")] == ["started", "held", "raised"] * 3
    assert {event.node for event in reader.iter_events(RUN)} == {"node"}
