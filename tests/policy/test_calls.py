"""Classifying the result of a call."""

import pytest

from crwd.model.call_results import AgentSession
from crwd.policy.calls import classify_call_failure, classify_turn
from tests.support.fake_agent import make_build_report
from tests.support.rows import CALL_RESULT

THREAD = AgentSession(backend="command", id="thread")


def classify_result(role_name, status, cause=None, is_for_node=True, **fields):
    fields |= {"role_name": role_name, "status": status, "cause": cause, "thread": THREAD}
    return classify_call_failure(CALL_RESULT.model_copy(update=fields), is_for_node=is_for_node)


@pytest.mark.parametrize(
    ("status", "cause", "expected_reasons"),
    [
        ("completed", None, [None, None, None]),
        ("held", "paused", ["paused", "paused", "paused"]),
        ("held", "quota", ["quota", "quota", "unit_check_quota"]),
        ("held", "unavailable", ["unavailable", "unavailable", "unit_check_no_answer"]),
        ("held", "time_limit", ["time_limit", "time_limit", "unit_check_no_answer"]),
        ("refused", None, ["refused", "crosscheck_refused", "unit_check_tool_failed"]),
        ("unknown", None, ["dispatch_unknown", "dispatch_unknown", "unit_check_no_answer"]),
        ("null_model", "invalid", [None, None, "unit_check_invalid"]),
        ("null_model", "overflow", [None, None, "unit_check_invalid"]),
    ],
)
def test_stop_reason_depends_on_role(status, cause, expected_reasons):
    roles = ("executor", "crosscheck", "unit-check", "unit-check-fallback")
    failures = [classify_result(role, status, cause) for role in roles]
    assert [failure and failure.reason for failure in failures] == [*expected_reasons, expected_reasons[-1]]
    for failure, source in zip(failures, ("executor", "crosscheck", "unit_check", "unit_check"), strict=True):
        if failure:
            assert failure.source == source
            assert failure.is_transient == (cause in ("quota", "unavailable"))
            assert failure.thread == (THREAD if status == "held" else None)


@pytest.mark.parametrize(
    ("cause", "expected_retry_at"), [("quota", 7), ("time_limit", 7), ("unavailable", None)]
)
def test_failed_fallback_waits_for_quota_reset_unless_it_was_unavailable(cause, expected_retry_at):
    failure = classify_result("unit-check-fallback", "held", cause, retry_at=7)
    assert (failure.is_transient, failure.retry_at) == (True, expected_retry_at)


@pytest.mark.parametrize(
    ("role_name", "is_for_node", "expected"),
    [
        ("executor", True, True),
        ("executor-t1", True, True),
        ("executor", False, False),
        ("explorer", True, False),
    ],
)
def test_only_executor_of_node_can_leave_pending_work(role_name, is_for_node, expected):
    assert classify_result(role_name, "unknown", is_for_node=is_for_node).has_pending_work == expected


@pytest.mark.parametrize(
    ("status", "outcome", "expected"),
    [
        ("completed", "ready_for_review", "ready"),
        ("completed", "budget_exhausted", "self_failed"),
        ("null_model", "ready_for_review", "null_model"),
    ],
)
def test_turn_has_reported_outcome_only_if_its_call_completed(status, outcome, expected):
    output = make_build_report() | {"outcome": outcome}
    assert classify_turn(CALL_RESULT.model_copy(update={"status": status, "output": output})) == expected
