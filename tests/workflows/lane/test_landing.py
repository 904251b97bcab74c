"""Landing on a concurrently updated target, and isolation from the user's working tree."""

from tests.support.fake_agent import (
    BlockingHandler,
    build_node,
    make_approval,
    make_build_report,
    make_rejection,
)
from tests.support.handlers import get_prompt_section, get_thread, make_file_recorder, make_file_writer
from tests.support.harness import make_issue
from tests.support.runs import (
    get_explanation,
    get_refusal_reason,
    get_status,
    is_ancestor,
    list_landed_trees,
    resume_run,
)

TARGET = "bundle/plan"


def make_target_updater(harness, files, next_handler):
    """Return a handler that commits `files` to the target, then delegates to `next_handler`."""

    def update_target(call):
        harness.commit_files({path: text.format(step=call.step) for path, text in files.items()}, TARGET)
        return next_handler

    return update_target


def test_merge_conflict_returns_to_executor_and_resolution_is_reviewed(harness, fake_agent):
    snapshots = []
    conflicting_build = make_target_updater(
        harness, {"a.txt": "theirs\n"}, make_file_writer({"a.txt": "ours\n"})
    )
    fake_agent.add_rule(
        "build",
        conflicting_build,
        make_file_recorder(snapshots, make_build_report()),
        make_file_writer({"a.txt": "theirs\nours\n"}),
    )
    run = harness.run_plan("a")
    assert get_status(run) == ("succeeded", None)
    first_build, conflict_call, markers_call = fake_agent.list_calls("build")
    assert {conflict_call.thread, markers_call.thread} == {get_thread(first_build)}
    assert "conflicts in these files" in conflict_call.prompt
    assert "<<<<<<<" in snapshots[0]["a.txt"]
    assert "Conflict markers are left in a.txt" in markers_call.prompt
    assert [call.kind for call in fake_agent.list_calls(node="a")] == [
        "build",
        "review",
        "build",
        "build",
        "review",
    ]
    assert harness.run_git("show", f"{TARGET}:a.txt") == "theirs\nours"
    assert "<<<<<<<" not in harness.run_git("log", "--patch", TARGET)


def test_new_thread_prompt_describes_inherited_conflict(harness, fake_agent):
    conflicting_build = make_target_updater(
        harness, {"a.txt": "theirs\n"}, make_file_writer({"a.txt": "ours\n"})
    )
    fake_agent.add_rule("build", conflicting_build, build_node)
    fake_agent.add_rule("review", make_approval(), make_rejection(), make_rejection(), make_approval())
    assert get_status(harness.run_plan("a")) == ("succeeded", None)
    [next_tier_call] = fake_agent.list_calls(role="executor-t1")
    assert "conflicts in these files" in next_tier_call.prompt


def test_third_conflict_escalates_and_commit_stays_reachable(harness, fake_agent):
    fake_agent.add_rule("build", make_target_updater(harness, {"a.txt": "theirs at {step}\n"}, build_node))
    run = harness.run_plan("a")
    assert get_status(run) == ("escalated", "land_conflict")
    *_, last_build = builds = fake_agent.list_calls("build")
    assert len(builds) == 3
    assert harness.run_git("show", f"{TARGET}:a.txt") == f"theirs at {last_build.step}"
    harness.run_git("gc", "--quiet", "--prune=now")
    [commit] = run["nodes"]["a"]["saved"]
    assert harness.run_git("show", f"{commit}:a.txt") == last_build.step


def test_landing_does_not_restore_commit_dropped_from_target(harness, fake_agent):
    def reset_target_and_build(_):
        harness.run_git("branch", "--force", TARGET, "main")
        return build_node

    dropped_commit = harness.commit_files({"regretted.txt": ""}, TARGET)
    fake_agent.add_rule("build", reset_target_and_build, make_build_report())
    assert get_status(harness.run_plan("a")) == ("succeeded", None)
    assert harness.list_files() == {"a.txt"}
    assert not is_ancestor(harness, dropped_commit)


def test_nodes_that_fail_verification_only_when_merged_do_not_both_land_unfixed(harness, fake_agent):
    fake_agent.add_rule("build", make_file_writer({"a.txt": "port 80\n"}), node="a")
    fake_agent.add_rule(
        "build",
        blocked_build := BlockingHandler(make_file_writer({"b.txt": "port 80\n"})),
        make_file_writer({"b.txt": "port 81\n"}),
        node="b",
    )
    fake_agent.add_rule("review", lambda _: blocked_build.wait_for_call() and make_approval(), node="a")
    run = harness.start_run("a", "b", verify="! cat *.txt | sort | uniq -d | grep port")
    harness.wait_for_row(run, "node", "landed", "a")
    blocked_build.unblock_call()
    assert get_status(harness.wait_for_run(run)) == ("succeeded", None)
    assert "port 80" in get_prompt_section(fake_agent.list_calls("build", "b")[1], "VERIFICATION FAILED")
    assert [call.kind for call in fake_agent.list_calls(node="b")] == ["build", "review"] * 2
    assert [harness.run_git("grep", "-h", "port", tree) for tree in list_landed_trees(harness)] == [
        "port 80",
        "port 80\nport 81",
    ]


def test_heads_from_three_bases_land_and_every_target_tree_is_verified(harness, fake_agent):
    log_path, blocked_builds, runs = harness.root / "log", [], []
    for name in "abc":
        fake_agent.add_rule("build", handler := BlockingHandler(), node=name)
        harness.commit_files({f"before-{name}": ""}, TARGET)
        runs.append(
            harness.start_run(
                name, name=name, target=TARGET, verify=f"git rev-parse HEAD^{{tree}} >> {log_path}"
            )
        )
        handler.wait_for_call()
        blocked_builds.append(handler)
    for handler in blocked_builds:
        handler.unblock_call()
    assert [get_status(harness.wait_for_run(run)) for run in runs] == [("succeeded", None)] * 3
    assert harness.list_files() >= {"a.txt", "b.txt", "c.txt"}
    assert set(list_landed_trees(harness)[-3:]) <= set(log_path.read_text().split())


def test_concurrent_target_commits_are_kept_and_each_new_merge_is_verified(harness, fake_agent):
    contention_flag, log_path = harness.root / "busy", harness.root / "log"
    contention_flag.touch()
    git = f"git -C {harness.repo}"
    commit_to_target = (
        f"{git} branch -f {TARGET} $({git} commit-tree -p {TARGET} -m Theirs {TARGET}^{{tree}})"
    )
    # Every merge has the same tree, so change a `copy` file each time to invalidate the verification cache.
    (harness.repo / "stamp").touch()
    on_contention = f"{commit_to_target} && echo >> {harness.repo}/stamp"
    verify = (
        f"git rev-parse HEAD >> {log_path}; "
        f"if test -e a.txt -a -e {contention_flag}; then {on_contention}; fi"
    )
    run = harness.run_plan("a", verify=verify, verify_node="true", copy=["stamp"])
    assert (*get_status(run), harness.list_files()) == ("held", "target_moving", set())
    concurrent_commit = harness.run_git("rev-parse", TARGET)
    contention_flag.unlink()
    assert get_status(resume_run(harness, run)) == ("succeeded", None)
    assert is_ancestor(harness, concurrent_commit)
    assert harness.run_git("rev-parse", TARGET) in log_path.read_text().split()
    assert len(fake_agent.list_calls("build")) == 1


def test_run_preserves_staged_unstaged_and_untracked_user_changes(harness):
    (harness.repo / "README.md").write_text("staged\n")
    harness.run_git("add", "README.md")
    (harness.repo / "README.md").write_text("unstaged\n")
    (harness.repo / "a.txt").write_text("untracked\n")

    def snapshot_worktree():
        files = [*harness.repo.glob("[!.]*"), harness.repo / ".git/index", harness.repo / ".git/HEAD"]
        return {file: file.read_bytes() for file in files}, harness.run_git("rev-parse", "HEAD")

    initial_snapshot = snapshot_worktree()
    assert get_status(harness.run_plan("a", "b")) == ("succeeded", None)
    assert snapshot_worktree() == initial_snapshot
    assert harness.run_git("show", f"{TARGET}:README.md") == "A project."


def test_landing_holds_while_target_is_checked_out_rebasing_or_deleted(harness, fake_agent):
    fake_agent.add_rule("build", blocked_build := BlockingHandler())
    tip = harness.commit_files({"earlier": ""}, TARGET)
    run_id = harness.start_run("a")
    blocked_build.wait_for_call()
    harness.run_git("switch", TARGET)
    blocked_build.unblock_call()
    run = harness.wait_for_run(run_id)
    assert get_status(run) == ("held", "target_checked_out")
    assert f"checked out in {harness.repo}" in get_explanation(harness, run, "a")
    assert (
        get_refusal_reason(harness.client.run, harness.write_plan("b", name="other", target=TARGET))
        == "target_checked_out"
    )

    harness.run_git("-c", "sequence.editor=sed -i.old s/^pick/edit/", "rebase", "--interactive", "main")
    assert "being rebased" in resume_run(harness, run)["detail"]
    harness.run_git("rebase", "--abort")
    assert harness.run_git("rev-parse", TARGET) == tip

    harness.run_git("switch", "main")
    harness.run_git("branch", "--delete", "--force", TARGET)
    assert get_status(resume_run(harness, run)) == ("held", "target_missing")
    harness.run_git("branch", TARGET, tip)
    assert get_status(resume_run(harness, run)) == ("succeeded", None)
    assert [call.kind for call in fake_agent.list_calls(node="a")] == ["build", "review"]


def test_failed_ref_update_is_retried_then_holds_and_keeps_commit(harness, fake_agent):
    harness.write_config(retry_delays=[0])
    lock_path = harness.repo / f".git/refs/heads/{TARGET}.lock"
    fake_agent.add_rule("review", lambda _: lock_path.touch() or make_approval())
    run = harness.run_plan("a")
    assert get_status(run) == ("held", "host_error")
    assert len(harness.list_rows(run["run"], "hold", "raised")) == 2
    lock_path.unlink()
    harness.run_git("gc", "--quiet", "--prune=now")
    assert get_status(resume_run(harness, run)) == ("succeeded", None)
    assert harness.run_git("rev-parse", TARGET) == run["nodes"]["a"]["head"]


def test_issue_id_with_option_path_and_shell_syntax_is_treated_as_literal(harness, fake_agent):
    issue_id = "--x/../$(touch pwned); 'ü'"
    fake_agent.add_rule("build", make_file_writer({"a.txt": "a"}))
    run = harness.run_plan(make_issue(issue_id, regions=["a.txt"]))
    assert get_status(run) == ("succeeded", None)
    assert harness.run_git("log", "-1", "--format=%(trailers:key=Crwd-Issue,valueonly)", TARGET) == issue_id
    assert not list(harness.root.rglob("pwned"))
