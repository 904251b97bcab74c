import string

import pytest

from crwd.dag.admission import MAX_HELD_NODES
from crwd.journal import events, step_types
from crwd.model.base import EMPTY
from crwd.model.records import RunTotals, Stall
from crwd.model.stops import Hold
from tests.journal.state.payloads import ESCALATION, LANDING, OWNER_HOLD, PAUSE_CAUSE, TIMED_HOLD


def get_lifecycle(state):
    return state.status, state.cause, state.is_active, state.is_idle


def test_run_is_inactive_while_paused(journal, state):
    journal.add_event(events.RunPaused, PAUSE_CAUSE)
    assert get_lifecycle(state) == ("paused", PAUSE_CAUSE, False, True)
    seq = journal.add_event(events.RunResumed)
    assert (get_lifecycle(state), state.last_resume_seq) == (("running", None, True, False), seq)


@pytest.mark.parametrize(
    ("end_type", "payload", "expected_status", "expected_cause"),
    [
        (events.RunSucceeded, EMPTY, "succeeded", None),
        (events.RunEscalated, ESCALATION, "escalated", ESCALATION),
    ],
)
def test_ended_run_is_idle_only_after_cleanup(
    journal, state, end_type, payload, expected_status, expected_cause
):
    journal.revise_plan("abc")
    journal.add_event(events.NodeLanded, LANDING, node="a")
    journal.add_event(end_type, payload)
    assert get_lifecycle(state) == (expected_status, expected_cause, False, False)
    reason = expected_cause and expected_cause.reason
    assert state.totals == RunTotals(state=expected_status, reason=reason, landed=1, nodes=3, tokens=0)
    journal.add_event(events.CleanupCompleted, state.totals)
    assert state.is_idle


def test_hold_of_node_is_cause_only_of_stalled_run(journal, state):
    journal.add_event(events.HoldRaised, OWNER_HOLD, node="a")
    assert get_lifecycle(state) == ("running", None, True, False)
    journal.add_event(events.RunStalled, Stall(as_of=state.seq))
    assert get_lifecycle(state) == ("held", OWNER_HOLD, True, True)


def test_hold_of_run_is_cause_before_that_of_node(journal, state):
    journal.add_event(events.HoldRaised, OWNER_HOLD, node="a")
    journal.add_event(events.HoldRaised, TIMED_HOLD)
    assert (state.status, state.cause) == ("running", TIMED_HOLD)


def test_failed_actor_holds_run_once_no_node_is_running(journal, state):
    journal.assign_node("a")
    journal.add_event(events.HoldRaised, Hold(reason="actor_failed", detail=""))
    assert state.status == "running"
    journal.add_event(events.NodeLanded, LANDING, node="a")
    assert state.status == "held"


def test_held_limit_counts_only_held_nodes(journal, state):
    nodes = string.ascii_letters[:MAX_HELD_NODES]
    journal.revise_plan(nodes)
    for node in nodes:
        journal.assign_node(node)
        assert not state.has_too_many_held
        journal.add_event(events.HoldRaised, OWNER_HOLD, node=node)
    assert state.has_too_many_held


def test_run_and_node_each_have_their_own_current_step(journal, state):
    for step_type, node in [(step_types.ApproveStep, None), (step_types.BuildStep, "a")]:
        columns = {"node": node, "path": "path", "step": "step", "digest": None}
        journal.add_row(step_types.StepStarted.create_step_row("run", step_type, **columns))
    assert (state.current_step, state.nodes["a"].current_step) == (
        step_types.ApproveStep,
        step_types.BuildStep,
    )
    journal.add_event(step_types.ApproveStep)
    assert state.current_step is None
