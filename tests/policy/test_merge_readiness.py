import pytest

from crwd.policy.final_gate import CloseReport
from crwd.policy.merge_readiness import (
    MAX_LISTED_FILES,
    CiResult,
    PullRequestState,
    find_checks_blocker,
    find_close_blocker,
    find_pull_request_blocker,
    has_file_overlap,
    has_merge_priority,
)
from tests.policy.close_results import make_close_result

PULL = PullRequestState(
    number=2,
    url="",
    node_id="",
    state="open",
    draft=False,
    body="",
    base="main",
    branch="b",
    head="h",
    source="",
)


@pytest.mark.parametrize(
    ("close", "reported_tip", "tip", "expected_reason"),
    [
        (make_close_result(), "h", "h", None),
        (None, None, "h", "milestone_not_closed"),
        (make_close_result(), None, "h", "milestone_not_closed"),
        (make_close_result(), "older", "h", "milestone_not_closed"),
        (make_close_result(ok=False), "h", "h", "final_gate_not_accepted"),
        (make_close_result(gate_head="older"), "h", "h", "final_gate_not_accepted"),
        (make_close_result(crosscheck_head="older"), "h", "h", "final_gate_not_accepted"),
        (make_close_result(verdict="needs_changes"), "h", "h", "final_gate_not_accepted"),
        (make_close_result(), "h", "newer", "head_moved"),
    ],
)
def test_merge_requires_passing_reported_close_at_current_tip(close, reported_tip, tip, expected_reason):
    report = reported_tip and CloseReport(tip=reported_tip, reflection=None, audited=1)
    blocker = find_close_blocker(close, report, tip)
    assert (blocker and blocker.reason) == expected_reason


def test_possibly_truncated_file_list_overlaps_any_other_list():
    assert not has_file_overlap({"a"}, {"b"})
    assert has_file_overlap({"a"}, set(map(str, range(MAX_LISTED_FILES))))


def test_file_lists_overlap_if_they_share_a_path():
    assert has_file_overlap({"a", "b"}, {"b", "c"})


@pytest.mark.parametrize(
    ("fields", "expected_reason"),
    [({}, None), ({"state": "closed"}, "pr_not_open"), ({"head": "newer"}, "head_moved")],
)
def test_merge_requires_open_pull_request_at_closed_head(fields, expected_reason):
    blocker = find_pull_request_blocker(PULL.model_copy(update=fields), "h")
    assert (blocker and blocker.reason) == expected_reason


@pytest.mark.parametrize(
    ("states", "expected_reason"),
    [
        (["passed"], None),
        ([], "checks_none"),
        (["passed", "pending"], "checks_pending"),
        (["passed", "pending", "failed"], "checks_failed"),
    ],
)
def test_merge_requires_every_check_to_pass(states, expected_reason):
    blocker = find_checks_blocker(PULL, [CiResult(name="ci", state=state) for state in states])
    assert (blocker and blocker.reason) == expected_reason


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, True), ({"number": 2}, False), ({"base": "release"}, False), ({"draft": True}, False)],
)
def test_only_older_ready_pull_request_of_same_base_has_priority(fields, expected):
    assert has_merge_priority(PULL.model_copy(update={"number": 1} | fields), PULL) == expected
