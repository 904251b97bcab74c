"""What follows from a failure: a timed retry, a hold for the owner, or an escalation."""

import pytest

from crwd.model.agent_outputs import Finding
from crwd.model.call_results import AgentSession
from crwd.model.stop_policy import AutomaticAction
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Escalation, Failure, FixPacket, Hold
from crwd.policy.recovery import choose_recovery

NOW, RETRY_DELAYS = 1000, (1, 4, 12)


def choose_for_failure(reason, previous_holds=(), **facts):
    return choose_recovery(Failure(reason, "Detail.", **facts), previous_holds, RETRY_DELAYS, NOW)


def list_retry_delays(reason, previous_holds=(), **facts):
    """Fail repeatedly, and return the delay of each timed hold before the first that needs the owner."""
    holds = list(previous_holds)
    while (hold := choose_for_failure(reason, holds, **facts)).until is not None:
        holds.append(hold)
    return [hold.until - NOW for hold in holds[len(previous_holds) :]]


@pytest.mark.parametrize(
    ("reason", "facts", "expected_delays"),
    [
        (StopReason.UNAVAILABLE, {}, [1, 4, 12]),
        (StopReason.UNAVAILABLE, {"is_transient": False}, []),
        (StopReason.UNAVAILABLE, {"retry_at": NOW + 5}, [5, 5, 12]),
        (StopReason.CHECKS_NONE, {}, [5, 10, 20, 40, 60]),
        (StopReason.QUOTA, {}, []),
        (StopReason.QUOTA, {"retry_at": NOW + 600}, [600] * 24),
        (StopReason.TIME_LIMIT, {}, []),
    ],
)
def test_retries_follow_policy_of_reason(reason, facts, expected_delays):
    assert list_retry_delays(reason, **facts) == expected_delays


def test_retry_count_ignores_other_reasons_and_restarts_after_owner_clears_hold():
    timed, other = (Hold(reason=reason, detail="", until=NOW) for reason in ("unavailable", "host_error"))
    cleared_by_owner = Hold(reason="unavailable", detail="")
    assert list_retry_delays(StopReason.UNAVAILABLE, [timed, other]) == [4, 12]
    assert list_retry_delays(StopReason.UNAVAILABLE, [timed, timed, cleared_by_owner, timed]) == [4, 12]


@pytest.mark.parametrize("reason", StopReason)
def test_only_escalating_reasons_escalate(reason):
    is_escalation = isinstance(choose_for_failure(reason, is_transient=False), Escalation)
    assert is_escalation == (reason.policy.action is AutomaticAction.ESCALATE)


def test_recorded_failure_escalates_only_without_retry():
    assert isinstance(choose_for_failure(StopReason.NULL_MODEL, is_recorded=True), Escalation)
    assert isinstance(choose_for_failure(StopReason.UNAVAILABLE, is_recorded=True), Hold)


@pytest.mark.parametrize(
    ("reason", "has_pending_work", "expected_command"),
    [
        (StopReason.REFUSED, False, "answer"),
        (StopReason.DISPATCH_UNKNOWN, True, "recover"),
        (StopReason.DISPATCH_UNKNOWN, False, "resume"),
        (StopReason.TIME_LIMIT, True, "resume"),
    ],
)
def test_hold_names_command_that_clears_it(reason, has_pending_work, expected_command):
    assert choose_for_failure(reason, has_pending_work=has_pending_work).lifted_by == expected_command


def test_hold_has_advice_only_when_no_retry_is_scheduled():
    facts = {"advice": "Advice.", "source": "critic", "thread": AgentSession(backend="codex", id="thread")}
    timed = choose_for_failure(StopReason.UNAVAILABLE, **facts)
    assert (timed.detail, timed.source, timed.thread) == ("Detail.", "critic", facts["thread"])
    assert choose_for_failure(StopReason.TIME_LIMIT, **facts).detail == "Detail. Advice."
    assert choose_for_failure(StopReason.TIME_LIMIT).detail == "Detail."


def test_escalation_keeps_facts_of_failure_and_has_ask_of_policy():
    findings = (Finding(severity="P1", impact="core_function", file="a", line=1, text="Wrong."),)
    fix = FixPacket(findings=findings, diff="a..b", criteria=())
    facts = {
        "source": "unit_check",
        "findings": findings,
        "output": "Output.",
        "fix": fix,
        "sub_tasks_done": 2,
    }
    expected = Escalation(reason="unit_check_carried", detail="Detail.", ask="land", **facts)
    assert choose_for_failure(StopReason.UNIT_CHECK_CARRIED, **facts) == expected
