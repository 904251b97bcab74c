"""The evidence on which a milestone closes."""

import pytest

from crwd.policy.final_gate import FinalGateResult, QaResult, merge_reviews, select_worst_state
from tests.policy.evidence import (
    BLOCKING_FINDING,
    MINOR_FINDING,
    make_finding,
    make_review,
    make_verification,
)


@pytest.mark.parametrize(
    ("ok", "qa_state", "expected"),
    [(True, None, True), (True, "PASS", True), (True, "INCONCLUSIVE", False), (False, "PASS", False)],
)
def test_gate_needs_verification_and_any_qa_to_pass(ok, qa_state, expected):
    qa = qa_state and QaResult(state=qa_state, summary="")
    assert FinalGateResult(head="head", verification=make_verification(ok), qa=qa).ok == expected


def test_qa_states_are_ordered_by_severity():
    assert select_worst_state(["PASS", "FAIL", "INCONCLUSIVE"]) == "FAIL"
    assert select_worst_state(["REVISE", "INCONCLUSIVE", "PASS"]) == "INCONCLUSIVE"


@pytest.mark.parametrize(
    ("second_review", "expected_verdict"),
    [
        (make_review(MINOR_FINDING), "verified"),
        (make_review(BLOCKING_FINDING), "needs_changes"),
        (make_review(MINOR_FINDING, verdict="needs_changes"), "needs_changes"),
    ],
)
def test_crosscheck_passes_only_if_every_review_does(second_review, expected_verdict):
    result = merge_reviews("base", "head", [make_review(), second_review])
    assert (result.base, result.head, result.verdict) == ("base", "head", expected_verdict)


@pytest.mark.parametrize("severity", ["P2", "P3"])
def test_finding_of_both_reviews_keeps_its_worst_rating(severity):
    worse = make_finding(MINOR_FINDING.text, severity, "safety_or_data")
    reviews = [make_review(MINOR_FINDING), make_review(worse, BLOCKING_FINDING)]
    assert set(merge_reviews("base", "head", reviews).findings) == {worse, BLOCKING_FINDING}
