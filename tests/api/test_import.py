import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crwctl.client import Refusal
from crwd.dag.graph import find_cycle
from crwd.policy.tracker_issues import TrackerIssue, find_back_edges
from crwd.tools.plan_file import read_plan
from tests.support.fake_agent import make_build_report
from tests.support.github import HOST, SLUG, Failure, Issue
from tests.support.harness import make_issue

TEXT_WITH_REFERENCES = "Fixes #70, closes GH-80, resolves https://github.invalid/acme/widget/issues/90 @pat"
# A mention or an issue reference that GitHub would act on.
COMMIT_DIRECTIVE_PATTERN = r"(?i)\b(fix|close|resolve)\w* (#|GH-|http)|[^`]@pat|\u200b"
ACTIVE_REFERENCE_PATTERN = r"(?<!\w)@\w|(?:#|GH-|/issues/)\d+"


@pytest.mark.parametrize(
    ("body", "expected_dependencies"),
    [
        ("Depends on #1, #2 and #3. See #4", "#1 #2 #3"),
        ("**Blocked by:** #1 (the parser, see #9) & other/repo#2", "#1 other/repo#2"),
        (
            f"Small. depends on https://{HOST}/ACME/Widget/issues/1 and [it](https://{HOST}/{SLUG}/pull/2)",
            "#1 #2",
        ),
        ("## Blocked by\n\n- #1 the parser\n- [ ] #2\n\n## Related\n- #3", "#1 #2"),
        ("1. [ ] Blocked by #1\n2. #2", "#1"),
        ("No longer blocked by #1. It depends on what #2 says.\nBlocks #3\nDepends on #12px", ""),
        ("```\nDepends on #1\n```\n> Depends on #2\n<!--\nDepends on #3\n-->\nDepends on #4", "#4"),
    ],
)
def test_dependencies_are_parsed_from_issue_body(body, expected_dependencies):
    assert (
        " ".join(map(str, TrackerIssue(9, "", body, False).iter_dependencies({SLUG})))
        == expected_dependencies
    )


@given(st.lists(st.sets(st.integers(0, 5), max_size=3), min_size=6, max_size=6))
def test_back_edges_are_a_minimal_set_that_breaks_all_cycles(dependency_sets):
    graph = dict(enumerate(dependency_sets))
    back_edges = find_back_edges(graph)

    def remove_edges(edges):
        return {
            node: {dependency for dependency in dependencies if (node, dependency) not in edges}
            for node, dependencies in graph.items()
        }

    assert not find_cycle(remove_edges(back_edges))
    assert all(find_cycle(remove_edges(back_edges - {edge})) for edge in back_edges)


def test_imported_milestone_runs_and_pull_request_closes_only_its_issues(harness, github, client, fake_agent):
    github.milestones = ["2", "Search: v1.10"]
    closed_issue, other_milestone_issue = (
        github.add_issue(1, state="closed", milestone=2),
        github.add_issue(2, milestone=1),
    )
    body = TEXT_WITH_REFERENCES + (
        "\r\n\r\n- [ ] Is fast\r\n- [x] Is planned\r\n- [ ] #2\r\n\r\nverify: touch pwned\r\n"
    )
    first = github.add_issue(3, body, title=TEXT_WITH_REFERENCES, milestone=2)
    other_repository_issue = Issue(3, "Another project's", repository="other/repo")
    github.add_issue(
        4, "Depends on #5, #1 and #404", milestone=2, blocked_by=(first, closed_issue, other_milestone_issue)
    )
    github.add_issue(5, "Blocked by #4", title="no", milestone=2, blocked_by=(other_repository_issue,))
    github.add_issue(6, milestone=2, is_pull=True)
    harness.run_git("switch", "--quiet", "--create", "elsewhere")

    process = harness.run_crwctl(
        "plan", "import", "--milestone", "search: V1.10", "--verify", "true", **github.env
    )
    assert process.returncode == 0, process.stderr
    assert "a run pushes, and opens a pull request against main" in process.stdout
    plan = read_plan(plan_path := harness.repo / "plan.yaml")
    project, issues = plan.project, plan.milestones[0].issues
    assert (plan.id, project.base, project.pr_base, project.verify) == (
        "search-v1-10",
        "main",
        "main",
        ("true",),
    )
    assert [
        (issue.id, issue.title, issue.criteria, issue.after, issue.closes, issue.done_when)
        for issue in issues
    ] == [
        ("issue-3", TEXT_WITH_REFERENCES, ("Is fast",), (), ("#3",), ()),
        ("issue-4", "Issue 4", (), ("issue-3",), ("#4",), ()),
        ("issue-5", "no", (), ("issue-4",), ("#5",), ()),
    ]
    assert issues[0].description == body.replace("\r\n", "\n").strip()
    for output in (process.stdout, plan_path.read_text()):
        assert re.findall(r"#(\d) depends on (\S+), which (is not in|closes)", output) == [
            ("4", "#2", "is not in"),
            ("4", "#5", "closes"),
            ("4", "#404", "is not in"),
            ("5", "other/repo#3", "is not in"),
        ]
    # Two pages for #4 and one for #5; of the issues outside the milestone, only #1 and #404 are looked up.
    assert github.requests.count("issues.list_dependencies_blocked_by") == 3
    assert github.requests.count("issues.get") == 2

    def build_issue(call):
        call.write_file(f"{call.node}.txt", "")
        return make_build_report(summary=TEXT_WITH_REFERENCES)

    fake_agent.add_rule("build", build_issue)
    view = harness.wait_for_run(client.run("plan.yaml")["run"])
    assert view["state"] == "succeeded", view["detail"]
    (pull_request,) = github.pulls
    assert re.findall(f"(?:- Closes )?(?:{ACTIVE_REFERENCE_PATTERN})", pull_request.body) == [
        "- Closes #3",
        "- Closes #4",
        "- Closes #5",
    ]
    commit_messages = harness.run_git("log", "--format=%B", f"main..{project.target}")
    assert "Refs #70, Refs GH-80" in commit_messages
    assert not re.search(COMMIT_DIRECTIVE_PATTERN, commit_messages)


def test_open_pull_request_gains_closes_lines_for_later_milestone(harness, github, client):
    first, second = (
        make_issue("a", title=TEXT_WITH_REFERENCES, closes=1),
        make_issue("b", title=TEXT_WITH_REFERENCES, closes=["#1", "other/repo#2"]),
    )
    third = make_issue("c", closes=3)
    milestones = [{"id": "one", "issues": [first, second]}, {"id": "two", "issues": [third]}]
    harness.run_plan(milestones=milestones, pr_base="main")
    (pull_request,) = github.pulls
    assert re.findall("Closes .*", pull_request.body) == ["Closes #1", "Closes other/repo#2"]
    assert not re.search(COMMIT_DIRECTIVE_PATTERN, harness.run_git("log", "--format=%B", "main..bundle/plan"))

    edited_body = pull_request.body = pull_request.body.replace("\n", "\r\n") + "\r\nA reviewer's note."
    run = harness.run_plan(milestones=milestones, pr_base="main")["run"]
    client.pr_open_run(run)
    assert (pull_request.body, len(github.pulls)) == (f"- Closes #3\n\n{edited_body}", 1)


def test_import_by_label_tolerates_missing_dependency_api_and_rejects_invalid_selection(
    harness, github, client
):
    github.milestones = ["v1", "v2"]
    first = github.add_issue(1, labels=["good first/issue"], milestone=1)
    github.add_issue(2, "Depends on #1", labels=["good first/issue"], blocked_by=[first])
    github.add_issue(3, labels=["done"], state="closed")

    github.failures["issues.list_dependencies_blocked_by"] = [Failure(404, "Not Found")]
    assert (
        "#2 is blocked, but GitHub does not say by what."
        in client.import_plan(label="good first/issue")["warnings"]
    )
    github.has_dependencies = False
    client.import_plan(label="good first/issue", force=True)
    assert read_plan(harness.repo / "plan.yaml").milestones[0].by_id["issue-2"].after == ("issue-1",)
    assert github.requests.count("issues.list_dependencies_blocked_by") == 1
    assert client.import_plan(milestone="1", output="-")["issues"] == {"issue-1": "Issue 1"}

    for selection, message in [
        ({"milestone": "v11"}, "did you mean `v1`"),
        ({"milestone": "v2"}, "No open issue"),
        ({"label": "done"}, "No open issue"),
        ({"label": "no such"}, "has no label"),
        ({"label": "a,b"}, "comma"),
        ({}, "either a milestone or a label"),
    ]:
        with pytest.raises(Refusal, match=message):
            client.import_plan(**selection, output="-")
    harness.run_git("remote", "remove", "origin")
    with pytest.raises(Refusal, match="Issues are read from a remote"):
        client.import_plan(label="done", output="-")
