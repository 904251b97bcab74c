"""The evidence on which a head may land."""

import pytest

from crwd.policy.acceptance import build_acceptance_record
from tests.policy.evidence import BLOCKING_FINDING, MINOR_FINDING, make_review_result, make_verification

PASSED_REVIEW = make_review_result()


@pytest.mark.parametrize(
    ("ok", "reviews", "expected_refusal"),
    [
        (True, [PASSED_REVIEW], None),
        (True, [make_review_result(MINOR_FINDING)], None),
        (True, [make_review_result(tree="earlier"), PASSED_REVIEW], None),
        (False, [PASSED_REVIEW], "verification_missing"),
        (True, [PASSED_REVIEW, PASSED_REVIEW, make_review_result(tree="other")], "judgment_missing"),
        (True, [make_review_result(MINOR_FINDING, verdict="needs_changes")], "judgment_missing"),
        (True, [make_review_result(BLOCKING_FINDING), PASSED_REVIEW], "premerge_blocked"),
    ],
)
def test_head_needs_passed_verification_and_review_of_same_tree(ok, reviews, expected_refusal):
    assert build_acceptance_record(make_verification(ok), reviews, (), ()).refusal == expected_refusal


def test_record_names_its_evidence_and_lists_repeated_finding_once():
    reviews = [make_review_result(MINOR_FINDING, step=step) for step in ("first", "last")]
    record = build_acceptance_record(make_verification(), reviews, ["b.txt"], ())
    assert (record.head, record.tree, record.verification, record.check) == ("head", "tree", "verify", "last")
    assert [(defect.check, defect.finding) for defect in record.defects] == [("last", MINOR_FINDING)]
    assert record.out_of_scope == ("b.txt",)
