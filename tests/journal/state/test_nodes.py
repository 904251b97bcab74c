import pytest

from crwd.journal import events, step_types
from crwd.journal.step_results import PinnedCommit
from crwd.model.base import EMPTY
from crwd.model.merges import Landed, MergeCandidate, MergeConflict
from crwd.model.records import HoldClearance, SavedWork
from crwd.policy.acceptance import build_acceptance_record
from tests.journal.state.payloads import COMMIT, ESCALATION, LANDING, OWNER_HOLD, PAUSE_CAUSE
from tests.policy.evidence import MINOR_FINDING, make_review_result, make_verification


@pytest.mark.parametrize(
    ("event_type", "payload", "expected_status", "holds_regions", "can_be_retried"),
    [
        (events.NodeResumed, EMPTY, "running", True, False),
        (events.HoldRaised, OWNER_HOLD, "held", True, False),
        (events.NodeLanded, LANDING, "landed", False, False),
        (events.NodeEscalated, ESCALATION, "escalated", False, True),
    ],
)
def test_node_holds_regions_until_it_ends(
    journal, state, event_type, payload, expected_status, holds_regions, can_be_retried
):
    journal.assign_node("a")
    journal.add_event(event_type, payload, node="a")
    node = state.nodes["a"]
    assert (node.status, node.can_be_retried) == (expected_status, can_be_retried)
    assert node.cause == (payload if expected_status in ("held", "escalated") else None)
    assert state.nodes.region_holders == ({"a": node.assignment} if holds_regions else {})
    assert state.nodes.running == ({"a"} if expected_status == "running" else set())


def test_node_keeps_regions_between_clearance_and_resume(journal, state):
    journal.assign_node("a")
    seq = journal.add_event(events.HoldRaised, OWNER_HOLD, node="a")
    journal.add_event(events.HoldCleared, HoldClearance(hold=seq, by="resume"), node="a")
    assert (state.nodes["a"].status, list(state.nodes.region_holders)) == ("pending", ["a"])
    journal.add_event(events.NodeResumed, node="a")
    assert state.nodes.running == {"a"}


def test_landed_node_stays_landed(journal, state):
    journal.add_event(events.NodeLanded, LANDING, node="a")
    seq = journal.add_event(events.HoldRaised, OWNER_HOLD, node="a")
    journal.add_event(events.HoldCleared, HoldClearance(hold=seq, by="resume"), node="a")
    assert (state.nodes.landings, state.nodes.are_all_landed) == ({"a": LANDING}, False)
    journal.revise_plan("a")
    journal.add_event(events.RunCancelled, ESCALATION)
    assert state.nodes.are_all_landed
    assert state.nodes["a"].has_started


@pytest.mark.parametrize(
    ("end_type", "unassigned_status"),
    [
        (events.RunEscalated, "pending"),
        (events.RunCancelled, "cancelled"),
        (events.RunTakenOver, "cancelled"),
    ],
)
def test_end_of_run_cancels_assigned_nodes(journal, state, end_type, unassigned_status):
    journal.revise_plan("abc")
    journal.assign_node("a")
    journal.assign_node("b")
    journal.add_event(events.HoldRaised, OWNER_HOLD, node="b")
    journal.add_event(end_type, ESCALATION)
    assert [node.status for node in state.nodes.values()] == ["cancelled", "cancelled", unassigned_status]
    assert [node.can_be_retried for node in state.nodes.values()] == [True, True, False]
    assert not state.nodes.region_holders


@pytest.mark.parametrize("event_type", [events.NodeWaiting, events.NodeBlocked])
def test_node_that_cannot_start_has_cause(journal, state, event_type):
    journal.add_event(event_type, PAUSE_CAUSE, node="a")
    assert (state.nodes["a"].cause, state.nodes["a"].has_started) == (PAUSE_CAUSE, False)


def test_base_follows_merges_until_landing(journal, state):
    for step_type, result, expected_base in [
        (step_types.BaseStep, PinnedCommit(commit="first"), "first"),
        (step_types.MergeStep, MergeCandidate(tip="second", tree=""), "second"),
        (step_types.LandStep, MergeConflict(candidate=MergeCandidate(tip="third", tree="")), "third"),
        (step_types.LandStep, Landed(), "third"),
    ]:
        journal.add_event(step_type, result, node="a")
        assert state.nodes["a"].base == expected_base


def test_commit_is_unlanded_work_until_it_lands(journal, state):
    journal.add_event(step_types.CommitStep, COMMIT, node="a")
    journal.add_event(events.WorkSaved, SavedWork(why="cancelled", checkout="/checkout"), node="a")
    assert state.nodes["a"].unlanded_work == [COMMIT.ref, "/checkout"]
    journal.add_event(events.NodeLanded, LANDING, node="a")
    assert state.nodes["a"].unlanded_work == ["/checkout"]


def test_acceptance_defers_findings(journal, state):
    record = build_acceptance_record(make_verification(), [make_review_result(MINOR_FINDING)], (), ())
    journal.add_event(step_types.AcceptStep, record, node="a")
    assert state.nodes["a"].deferred_findings == record.defects


def test_node_that_escalates_without_assignment_has_started(journal, state):
    journal.add_event(events.NodeEscalated, ESCALATION, node="a")
    assert state.nodes["a"].has_started


def test_event_of_node_that_plan_dropped_is_ignored(journal, state):
    journal.revise_plan("a")
    journal.add_event(events.NodeBlocked, PAUSE_CAUSE, node="b")
    assert list(state.nodes) == ["a"]
