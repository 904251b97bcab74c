"""The triggers of a re-plan. Each letter is a node."""

import pytest

from crwd.policy.replanning import Mismatch, find_changed_nodes, list_replan_reasons
from tests.policy.designs import make_milestone, make_revision

REVISION = make_revision(make_milestone("abcd"), number=2)


@pytest.mark.parametrize(
    ("mismatch_revisions", "edited", "started", "expected_reasons"),
    [
        ([2, 2], "", "a", ["plan_mismatch"]),
        ([1, 1, 2], "", "a", []),
        ([], "d", "a", ["slice_change"]),
        ([], "a", "a", []),
        ([], "ab", "ab", ["slice_change"]),
        ([2, 2], "abcd", "abcd", []),
    ],
)
def test_replan_needs_unstarted_node_and_trigger(mismatch_revisions, edited, started, expected_reasons):
    mismatches = [Mismatch(node="a", revision=number, text="") for number in mismatch_revisions]
    milestone = make_milestone("abcd", edited)
    assert list_replan_reasons(REVISION, milestone, mismatches, set(started)) == expected_reasons


def test_changed_nodes_are_classified():
    changes = find_changed_nodes(REVISION, make_milestone("bcde", edited="b"))
    assert changes == {"a": "dropped", "b": "changed", "e": "added"}
