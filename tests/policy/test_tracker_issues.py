"""Criteria and dependencies in the body of a tracker's issue."""

import pytest

from crwd.policy.tracker_issues import TrackerIssue, find_back_edges


def make_issue(body):
    return TrackerIssue(number=1, title="", body=body, is_blocked=False)


@pytest.mark.parametrize(
    ("body", "expected_references"),
    [
        ("Depends on #2, Own/Repo#3 and other/repo#4", ["#2", "#3", "other/repo#4"]),
        ("Blocked by https://example.com/other/repo/issues/2", ["other/repo#2"]),
        ("Blocked by:\n\n- #2\n- a note\n#3\nSee also\n- #4", ["#2", "#3"]),
        ("Depends on:\n- Blocked by #2", ["#2"]),
        ("- #2\nIt is no longer blocked by #3", []),
        (" > Depends on #2\n<!--\nDepends on #3\n-->Depends on #4", ["#4"]),
        ("````\n```\nDepends on #2\n````\nDepends on #3", ["#3"]),
    ],
)
def test_dependencies_are_read_from_prose_only(body, expected_references):
    assert list(map(str, make_issue(body).iter_dependencies({"own/repo"}))) == expected_references


def test_criteria_are_unchecked_tasks_other_than_references():
    body = "Text\n- [ ] Open \n- [x] Done\n- [ ] #2\n- [ ] Depends on #3"
    assert make_issue(body).unchecked_tasks == ["Open"]


@pytest.mark.parametrize(
    ("dependencies", "expected_edges"),
    [
        ({1: [], 2: [1], 3: [1, 2]}, set()),
        ({1: [2], 2: [1]}, {(1, 2)}),
        ({1: [1], 2: [4], 3: [2], 4: [3]}, {(1, 1), (2, 4)}),
    ],
)
def test_cycle_is_broken_at_older_issue(dependencies, expected_edges):
    assert find_back_edges(dependencies) == expected_edges
