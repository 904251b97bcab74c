"""`crwctl sync`: merging the base into the target, and its effect on the crosscheck range."""

from tests.support.fake_agent import (
    BlockingHandler,
)
from tests.support.harness import make_issue
from tests.workflows.close.helpers import list_reviewed_paths


def test_sync_during_live_run_is_excluded_from_crosscheck_range(harness, fake_agent):
    fake_agent.add_rule("build", blocked_build := BlockingHandler(), node="b")
    plan = harness.write_plan("a", make_issue("b", after="a"))
    run = harness.client.run(plan)["run"]
    blocked_build.wait_for_call()
    harness.commit_files({"upstream.txt": "new\n"})
    harness.run_git("switch", "--quiet", "--create", "unrelated", "main~")
    assert harness.run_crwctl("sync", plan).returncode == 0
    assert harness.list_files() == {"a.txt", "upstream.txt"}
    harness.commit_files({"later.txt": "new\n"}, branch="main")
    blocked_build.unblock_call()
    assert (harness.wait_for_run(run)["state"], harness.wait_for_run(run)["warnings"]) == (
        "succeeded",
        ["base_moved"],
    )
    assert list_reviewed_paths(harness, fake_agent.list_calls("crosscheck")[0]) == {"a.txt", "b.txt"}


def test_sync_leaves_target_unchanged_on_conflict_or_failed_verification(harness, fake_agent):
    plan = harness.write_plan("a", verify="! test -e a.txt -a -e bad.txt")
    tip = harness.wait_for_run(harness.client.run(plan)["run"])["nodes"]["a"]["head"]
    assert harness.wait_for_run(harness.client.sync(plan)["run"])["state"] == "succeeded"
    for file_name, reason in (("bad.txt", "sync_verification_failed"), ("a.txt", "sync_conflict")):
        harness.commit_files({file_name: "theirs\n"})
        assert harness.wait_for_run(harness.client.sync(plan)["run"])["reason"] == reason
    assert harness.run_git("rev-parse", "bundle/plan") == tip
    assert "base_moved" in harness.client.run(plan)["warnings"] + harness.wait_for_run("plan")["warnings"]

    merge_commit = harness.run_git("commit-tree", "main^{tree}", "-p", tip, "-p", "main", "-m", "By hand")
    harness.run_git("update-ref", "refs/heads/bundle/plan", merge_commit)
    harness.commit_files({"a.txt": "ours\n"}, branch="bundle/plan")
    plan = harness.write_plan("a")
    assert harness.wait_for_run(harness.client.sync(plan)["run"])["state"] == "succeeded"
    assert harness.run_plan("a")["state"] == "succeeded"
    assert list_reviewed_paths(harness, fake_agent.list_calls("crosscheck")[-1]) == {"a.txt"}
