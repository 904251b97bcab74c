"""`crwctl gc` deletes the refs and files of ended runs, but preserves unlanded work."""

import json
from pathlib import Path

import pytest

from crwctl.client import Refusal
from tests.support.fake_agent import BlockingHandler, build_node, make_build_report


def list_refs(harness, run):
    return set(harness.run_git("for-each-ref", "--format=%(refname)", f"refs/crwd/{run}/").split())


def cancel_during_build(harness, fake_agent, node, edit_checkout, *preceding_nodes):
    build_handler = BlockingHandler()
    fake_agent.add_rule("build", lambda call: edit_checkout(call) or build_handler, node=node)
    run = harness.start_run(*preceding_nodes, node, cap=1)
    build_handler.wait_for_call()
    harness.client.cancel(run)
    fake_agent.add_rule("build", build_node)
    return run, harness.wait_for_run(run)["nodes"][node]["saved"]


def rename_draft(call):
    (call.cwd / "draft").rename(call.cwd / "b.txt")
    return make_build_report()


def test_cancelled_work_survives_crwctl_gc_and_git_gc_and_can_be_retried(harness, fake_agent):
    run, [saved_ref] = cancel_during_build(
        harness, fake_agent, "b", lambda call: call.write_file("draft", "mine"), "a"
    )
    initial_refs, run_directory = list_refs(harness, run), harness.paths.get_run_directory(run)

    [dry_run_report] = json.loads(harness.run_crwctl("gc", "--dry-run", "--json").stdout)["runs"]
    assert (list_refs(harness, run), run_directory.exists()) == (initial_refs, True)
    assert dry_run_report["freed_bytes"] > 0

    output = harness.run_crwctl("gc").stdout
    harness.run_git("gc", "--quiet", "--prune=now")
    assert list_refs(harness, run) == set(dry_run_report["kept"]) == {saved_ref}
    assert set(dry_run_report["freed"]) == {str(run_directory), *initial_refs} - {saved_ref}
    assert not run_directory.exists()
    assert f"{len(initial_refs) - 1} refs\n  kept {saved_ref}\n" in output
    assert harness.client.show(run)["nodes"]["b"]["saved"] == [saved_ref]
    assert harness.run_git("show", f"{saved_ref}:draft") == "mine"

    # gc skips an active run, and the saved work that the run resumes from.
    fake_agent.add_rule("build", build_handler := BlockingHandler(rename_draft))
    retry_run = harness.client.retry(run, ["b"])["run"]
    call, retry_refs = build_handler.wait_for_call(), list_refs(harness, retry_run)
    with pytest.raises(Refusal, match="has not ended"):
        harness.client.gc([retry_run])
    [report] = harness.client.gc(unlanded=True)["runs"]
    assert (report["run"], report["freed"], report["kept"]) == (run, [], [saved_ref])
    assert (list_refs(harness, retry_run), call.read_file("draft")) == (retry_refs, "mine")
    build_handler.unblock_call()
    assert harness.wait_for_run(retry_run)["state"] == "succeeded"

    harness.client.gc(unlanded=True)
    harness.run_git("gc", "--quiet", "--prune=now")
    assert (harness.run_git("for-each-ref", "refs/crwd"), list(run_directory.parent.iterdir())) == ("", [])
    assert harness.run_git("show", "bundle/plan:b.txt") == "mine"
    assert harness.client.gc()["runs"] == []


def test_checkout_with_unsaved_work_is_deleted_only_with_unlanded_option(harness, fake_agent):
    def create_nested_repository(call):
        harness.run_git("init", "--quiet", "inner", cwd=call.cwd)
        call.write_file("inner/draft", "mine")

    run, [ref, checkout] = cancel_during_build(harness, fake_agent, "a", create_nested_repository)
    run_directory = harness.paths.get_run_directory(run)

    [report] = harness.client.gc()["runs"]
    assert report["kept"] == [str(Path(checkout).parent), ref]
    assert Path(checkout, "inner/draft").read_text() == "mine"
    assert [path.name for path in run_directory.iterdir()] == ["checkouts"]

    harness.repo.rename(harness.root / "moved")
    [report] = harness.client.gc([run], unlanded=True)["runs"]
    assert (report["freed"], report["problem"], run_directory.exists()) == ([str(run_directory)], None, False)


def test_commit_unreachable_from_any_branch_counts_as_unlanded(harness):
    view = harness.run_plan("a")
    harness.run_git("branch", "--delete", "--force", "bundle/plan")
    harness.client.gc()
    harness.run_git("gc", "--quiet", "--prune=now")
    head = view["nodes"]["a"]["head"]
    assert harness.list_files(head) == {"a.txt"}

    harness.run_git("branch", "rescued", head)
    harness.client.gc()
    assert list_refs(harness, view["run"]) == set()
