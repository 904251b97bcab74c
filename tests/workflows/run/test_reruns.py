"""What a later run makes of the owner's merges, rewrites and reverts."""

import pytest

from tests.support.fake_agent import BlockingHandler, build_node, make_approval, make_rejection
from tests.support.handlers import make_file_writer
from tests.support.harness import make_issue
from tests.support.runs import get_node_statuses, get_refusal_reason, get_status, resume_run

SUCCEEDED, LANDED = ("succeeded", None), ("landed", None)
DELETE = "git branch -qD bundle/plan"
SQUASH = f"git merge -q --squash bundle/plan; git commit -qm squash; {DELETE}"
REBASE = f"git cherry-pick main..bundle/plan; {DELETE}"
RECLONE = "cd ..; git clone -q --no-local repo clone; rm -rf repo"


def list_built_nodes(fake_agent):
    return [call.node for call in fake_agent.list_calls("build") if call.node]


@pytest.mark.parametrize("script", [SQUASH, REBASE, f"{SQUASH}; {RECLONE}", "mv ../repo ../clone"])
def test_delivered_milestone_is_not_rebuilt(harness, fake_agent, run_shell, script):
    milestones = [
        {"id": "first", "issues": [make_issue("a"), make_issue("b")]},
        {"id": "second", "issues": [make_issue("c", after="a")]},
    ]
    assert get_status(harness.run_plan(milestones=milestones)) == SUCCEEDED
    harness.commit_files({"other.txt": "other"})
    run_shell(script)
    harness.repo = harness.repo if harness.repo.exists() else harness.root / "clone"
    harness.client = harness.create_client()

    run = harness.run_plan(milestones=milestones, repo=harness.repo.name)
    assert (get_status(run), run["milestone"]) == (SUCCEEDED, "second")
    assert sorted(list_built_nodes(fake_agent)) == ["a", "b", "c"]
    crosscheck = fake_agent.list_calls("crosscheck")[-1]
    assert harness.run_git("diff", "--name-only", crosscheck.base, crosscheck.head) == "c.txt"


def test_crosscheck_covers_rejected_work_that_plan_no_longer_lists(harness, fake_agent):
    fake_agent.add_rule("crosscheck", make_rejection())
    fake_agent.add_rule("build", make_file_writer({"a.txt": "a"}))
    assert get_status(harness.run_plan("a")) == ("escalated", "crosscheck_pending")
    fake_agent.add_rule("crosscheck", make_approval())
    fake_agent.add_rule("build", make_file_writer({"fix.txt": "fix"}))
    assert get_status(harness.run_plan("fix")) == SUCCEEDED
    assert fake_agent.list_calls("crosscheck")[-1].base == harness.run_git("rev-parse", "main")


def test_squash_proves_issue_whose_lines_correction_replaced(harness, fake_agent, run_shell):
    fake_agent.add_rule("crosscheck", make_rejection(), make_approval())
    fake_agent.add_rule("build", make_file_writer({"a.txt": "corrected"}))
    fake_agent.add_rule("build", make_file_writer({"a.txt": "first"}), node="a")
    assert get_status(harness.run_plan("a")) == SUCCEEDED
    run_shell(SQUASH)
    assert harness.run_plan("a")["nodes"]["a"]["reused"]


def test_reverted_issue_is_not_rebuilt_and_blocks_only_its_new_successors(harness, fake_agent, run_shell):
    head = harness.run_plan("a", "b")["nodes"]["a"]["head"]
    run_shell(f"git switch -q bundle/plan; git revert {head}; git switch -q main")

    run = harness.run_plan("a", "b", make_issue("c", after="a"), "d")
    assert get_status(run) == ("escalated", "predecessor_not_landed")
    assert [node["state"] for node in run["nodes"].values()] == ["reverted", "landed", "blocked", "landed"]
    run = harness.run_plan(make_issue("a", done_when="test -e a.txt"), "b", "d")
    assert (get_status(run), run["landed"], run["warnings"]) == (SUCCEEDED, 2, ["issue_reverted"])
    assert harness.list_files() == {"b.txt", "d.txt"}


@pytest.mark.parametrize(
    ("script", "expected_state"),
    [("git revert HEAD", "reverted"), ("git commit -q --amend -m reworded", "landed")],
)
def test_owners_commit_during_close_is_judged_by_content(
    harness, fake_agent, run_shell, script, expected_state
):
    fake_agent.add_rule("crosscheck", blocked_review := BlockingHandler(), make_approval())
    run = harness.start_run("a")
    blocked_review.wait_for_call()
    run_shell(f"git switch -q bundle/plan; {script}; git switch -q main")
    blocked_review.unblock_call()
    run = harness.wait_for_run(run)
    assert (get_status(run), run["nodes"]["a"]["state"]) == (SUCCEEDED, expected_state)


@pytest.mark.parametrize(
    ("fields", "expected_warning"),
    [
        ({"description": "Write one short file for the first letter."}, "landed_issue_changed"),
        ({"title": "Write something else"}, "id_reused"),
        ({"description": "Cover billing."}, "id_reused"),
        ({"criteria": ["Unicode"]}, "id_reused"),
    ],
)
def test_issue_under_landed_id_is_built_unless_only_reworded(harness, fake_agent, fields, expected_warning):
    issue = make_issue("a", description="Write one small file for the first letter.")
    fake_agent.add_rule("build", make_file_writer({"a.txt": "1"}), make_file_writer({"a.txt": "2"}))
    harness.run_plan(issue)
    run = harness.run_plan(issue | fields)
    assert (get_status(run), run["warnings"]) == (SUCCEEDED, [expected_warning])
    assert harness.run_git("show", "bundle/plan:a.txt") == ("2" if expected_warning == "id_reused" else "1")


def test_commit_dropped_from_base_holds_close_until_target_is_rebased(harness, fake_agent, run_shell):
    harness.commit_files({"secret.txt": "x"})
    fake_agent.add_rule("review", lambda _: (run_shell("git reset -q --hard HEAD~"), make_approval())[1])
    run = harness.run_plan("a")
    assert get_status(run) == ("held", "base_rewound")
    run_shell(f"{run['detail'].rpartition(': ')[2]}; git switch -q main")
    assert get_status(resume_run(harness, run)) == SUCCEEDED
    assert harness.list_files() == {"a.txt"}


def test_reworded_base_commit_holds_nothing(harness, fake_agent, run_shell):
    harness.commit_files({"feature.txt": "x"})
    fake_agent.add_rule("review", lambda _: (run_shell("git commit -q --amend -m new"), make_approval())[1])
    assert get_status(harness.run_plan("a")) == SUCCEEDED


def test_run_and_sync_report_base_behind_upstream(harness, run_shell):
    harness.commit_files({"upstream.txt": "x"})
    run_shell("git clone -q --bare . ../origin; git remote add origin ../origin; git push -qu origin main")
    run_shell("git reset -q --hard HEAD~")
    run = harness.run_plan("a")
    assert "main lacks commits of origin/main" in run["warning_details"][0]["detail"]
    sync = harness.wait_for_run(harness.client.sync(harness.write_plan("a"))["run"])
    assert sync["warnings"] == ["base_behind_upstream", "sync_unchanged"]


def test_retry_keeps_commits_that_landed_meanwhile_and_lands_no_marker(harness, fake_agent):
    def commit_conflict(_):
        index = len(fake_agent.list_calls("review"))
        harness.commit_files({"a.txt": f"mine {index}\n", f"mine{index}.txt": ""}, "bundle/plan")
        return make_approval()

    write_file = make_file_writer({"a.txt": "a\n"})
    fake_agent.add_rule("build", write_file)
    fake_agent.add_rule("review", commit_conflict, commit_conflict, commit_conflict, make_approval())
    run = harness.run_plan("a")
    assert get_status(run) == ("escalated", "land_conflict")

    fake_agent.add_rule("build", make_file_writer({}))
    for expected_status in [("escalated", "tiers_exhausted")] * 2 + [SUCCEEDED]:
        if expected_status == SUCCEEDED:
            fake_agent.add_rule("build", write_file)
        run = harness.wait_for_run(harness.client.retry(run["run"], ["a"])["run"])
        assert get_status(run) == expected_status
    assert harness.list_files() == {"a.txt", "mine1.txt", "mine2.txt", "mine3.txt"}


def test_retry_uses_plan_as_it_is_now(harness, fake_agent):
    fake_agent.add_rule("build", make_file_writer({"a.txt": "a"}, "blocked_scope"), make_file_writer({}))
    run = harness.run_plan("a")["run"]
    harness.write_plan("b")
    assert get_refusal_reason(harness.client.retry, run, ["a"]) == "unknown_node"
    harness.write_plan("a", plan="other")
    assert get_refusal_reason(harness.client.retry, run, ["a"]) == "plan_changed"

    harness.write_plan(make_issue("a", criteria=["It is new."]), verify="test ! -e a.txt")
    retried = harness.wait_for_run(harness.client.retry(run, ["a"])["run"])
    assert get_node_statuses(retried) == {"a": ("escalated", "tiers_exhausted")}
    assert "It is new." in fake_agent.list_calls("build")[1].prompt


def test_land_restores_no_commit_that_was_dropped_from_target(harness, fake_agent):
    harness.commit_files({"secret.txt": "x"}, "bundle/plan")
    head = harness.commit_files({"a.txt": "a"}, "mine", start="bundle/plan")
    fake_agent.add_rule(
        "review", lambda _: (harness.run_git("branch", "-f", "bundle/plan", "main"), make_approval())[1]
    )
    run = harness.wait_for_run(harness.client.land(harness.write_plan("a"), issue="a", head=head)["run"])
    assert (get_status(run), harness.list_files()) == (("escalated", "land_conflict"), set())


REVERT_A = "git switch -q bundle/plan; git rm -q a.txt; git commit -qm remove; git switch -q main"


@pytest.mark.parametrize(
    "scripts",
    [
        [REVERT_A, SQUASH],
        [f"{REVERT_A}; {SQUASH}"],
        [f"{REVERT_A}; git merge -q --no-ff bundle/plan -m merge; {DELETE}"],
        [f"git merge -q --no-ff --no-commit bundle/plan; git rm -qf a.txt; git commit -qm merge; {DELETE}"],
        ["git rebase -q --onto main bundle/plan~ bundle/plan; git switch -q main"],
    ],
)
def test_removed_issue_stays_removed_however_target_is_merged(harness, fake_agent, run_shell, scripts):
    issues = "a", make_issue("b", after="a")
    harness.run_plan(*issues)
    for script in scripts:
        run_shell(script)
        run = harness.run_plan(make_issue("a", title="Write a."), issues[1])
        assert get_node_statuses(run) == {"a": ("reverted", None), "b": LANDED}
    assert (harness.list_files(), list_built_nodes(fake_agent)) == ({"b.txt"}, ["a", "b"])


def test_issue_removed_from_base_after_squash_holds_close(harness, run_shell):
    harness.run_plan("a", "b")
    run_shell(
        "git merge -q --squash bundle/plan; git commit -qm squash; git rm -q a.txt; git commit -qm remove"
    )
    harness.wait_for_run(harness.client.sync(harness.write_plan("a", "b"))["run"])
    run = harness.run_plan("a", "b")
    assert get_status(run) == ("held", "base_rewound")
    run_shell(REVERT_A)
    run = resume_run(harness, run)
    assert (get_status(run), run["nodes"]["a"]["state"]) == (SUCCEEDED, "reverted")


def test_retry_needs_predecessors_and_drops_work_of_other_issue(harness, fake_agent):
    def write_plan(**fields):
        second = {"id": "second", "issues": [make_issue("b", after="a", **fields)]}
        return harness.write_plan(milestones=[{"id": "first", "issues": [make_issue("a")]}, second])

    fake_agent.add_rule("build", make_file_writer({"old.txt": ""}, "blocked_scope"), build_node, node="b")
    _, run = (harness.wait_for_run(harness.client.run(write_plan())["run"])["run"] for _ in range(2))
    tip = harness.run_git("rev-parse", "bundle/plan")
    harness.run_git("branch", "--force", "bundle/plan", "main")
    assert get_refusal_reason(harness.client.retry, run, ["b"]) == "predecessor_not_landed"

    harness.run_git("branch", "--force", "bundle/plan", tip)
    write_plan(title="Other work")
    assert get_status(harness.wait_for_run(harness.client.retry(run, ["b"])["run"])) == SUCCEEDED
    assert harness.list_files() == {"a.txt", "b.txt"}


def test_retry_restores_no_commit_that_was_dropped_at_last_merge(harness, fake_agent):
    def rewrite_target(_):
        harness.run_git("branch", "--force", "bundle/plan", "main")
        harness.commit_files({f"mine{len(fake_agent.list_calls('review'))}.txt": ""}, "bundle/plan")
        return make_approval()

    harness.commit_files({"mine0.txt": ""}, "bundle/plan")
    fake_agent.add_rule("review", rewrite_target, rewrite_target, rewrite_target, make_approval())
    run = harness.run_plan("a")
    assert get_status(run) == ("escalated", "land_conflict")
    assert get_status(harness.wait_for_run(harness.client.retry(run["run"], ["a"])["run"])) == SUCCEEDED
    assert harness.list_files() == {"a.txt", "mine3.txt"}
