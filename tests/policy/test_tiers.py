"""The evidence that promotes a node to the next executor tier."""

import pytest

from crwd.policy.tiers import TierState
from tests.policy.evidence import MINOR_FINDING, make_finding, make_review


def make_rejection(text):
    return make_review(make_finding(text), verdict="needs_changes")


def record_results(results):
    """Return the state after `results`, whose steps are named by their indices."""
    state = TierState()
    for index, result in enumerate(results):
        step = str(index)
        match result.split(":"):
            case ["valid"]:
                state.record_valid_output()
            case ["invalid"]:
                state.record_invalid_output(step)
            case ["verify", outcome]:
                state.record_verification(step, ok=outcome == "pass")
            case ["approve"]:
                state.record_review(step, make_review())
            case ["reject", text]:
                state.record_review(step, make_rejection(text))
    return state


@pytest.mark.parametrize(
    ("results", "expected_evidence"),
    [
        ("reject:x reject:y reject:z reject:z", ("a", "23")),
        ("reject:x reject:y reject:x", None),
        ("reject:x approve reject:x", None),
        ("verify:fail verify:fail", ("b", "01")),
        ("verify:fail verify:pass verify:fail", None),
        ("invalid invalid", ("c", "01")),
        ("invalid valid invalid", None),
        ("reject:x reject:y reject:x reject:y", ("d", "0123")),
    ],
)
def test_only_consecutive_failures_are_evidence(results, expected_evidence):
    evidence = record_results(results.split()).evidence
    assert (evidence and (evidence.letter, "".join(evidence.steps))) == expected_evidence


def test_review_after_second_fix_round_is_final():
    state = TierState()
    for expected in (False, True):
        state.record_fix_round(make_rejection("x"))
        assert state.is_final_review == expected


def test_fix_round_is_refunded_once_if_executor_returns_no_fix_for_rejection():
    state = TierState(fix_rounds=2)
    state.record_fix_round(make_rejection("x"))
    for step in "ab":
        state.record_invalid_output(step)
        assert state.fix_rounds == 2


def test_fix_round_is_not_refunded_after_its_review_or_for_minor_findings():
    state = TierState()
    state.record_fix_round(make_rejection("x"))
    state.record_review("check", make_rejection("y"))
    state.record_invalid_output("a")
    state.record_fix_round(make_review(MINOR_FINDING))
    state.record_invalid_output("b")
    assert state.fix_rounds == 2


def test_second_tier_is_last():
    tiers = TierState(), TierState(level=1)
    assert [(tier.role, tier.is_last) for tier in tiers] == [("executor", False), ("executor-t1", True)]
