"""Verification of nodes and of the base, and plan keys such as `setup`, `teardown`, `copy` and `pass_env`."""

import re
from pathlib import Path

import pytest

from tests.support.fake_agent import RawReply, build_node, make_build_report
from tests.support.handlers import block_executors, get_prompt_section, make_file_writer
from tests.support.harness import make_issue
from tests.support.processes import get_peak_memory_bytes
from tests.support.runs import get_explanation, get_node_statuses, get_status, resume_run

SECRET = 'hunter2-"quoted"-ünïcode'


def read_lines(path):
    return path.read_text().splitlines()


def test_verify_timeout_counts_as_failure(harness, fake_agent):
    # Set the short `verify_timeout` only on resume, so that verification of the base cannot exceed it.
    fake_agent.add_rule("build", RawReply(status="quota"), build_node, make_build_report("blocked_scope"))
    run = harness.run_plan("a", verify="test ! -e a.txt || sleep 600")
    harness.write_config(verify_timeout=0.2)
    assert get_status(resume_run(harness, run)) == ("escalated", "blocked_scope")
    assert "time limit" in get_prompt_section(fake_agent.list_calls("build")[-1], "VERIFICATION FAILED")
    assert harness.list_files() == set()
    assert not harness.list_processes()


def test_failed_killed_or_missing_verify_command_leaves_target_unchanged(harness, fake_agent):
    fake_agent.add_rule("build", make_file_writer({"fails.txt": "exit 1"}), node="fails")
    fake_agent.add_rule("build", make_file_writer({"killed.txt": "kill -KILL $$"}), node="killed")
    fake_agent.add_rule("build", make_file_writer({"missing.txt": "no-such-verifier"}), node="missing")
    verify = 'for file in $(ls | grep txt); do . "./$file"; done'
    run = harness.run_plan("fails", "killed", "missing", verify=verify)
    assert get_node_statuses(run) == {
        "fails": ("escalated", "tiers_exhausted"),
        "killed": ("held", "verify_unavailable"),
        "missing": ("held", "verify_unavailable"),
    }
    assert [len(fake_agent.list_calls("build", node)) for node in ("killed", "missing")] == [1, 1]
    assert "no-such-verifier" in get_explanation(harness, run, "missing")
    assert harness.run_git("rev-parse", "bundle/plan") == harness.run_git("rev-parse", "main")
    assert not harness.list_processes()
    [commit] = run["nodes"]["fails"]["saved"]
    assert harness.run_git("show", f"{commit}:fails.txt") == "exit 1"


def test_missing_verify_command_holds_run_before_any_agent_call(harness, fake_agent):
    verifier = harness.root / "verifier"
    run = harness.run_plan("a", verify=str(verifier))
    assert (*get_status(run), fake_agent.calls) == ("held", "verify_unavailable", [])
    verifier.symlink_to("/bin/true")
    assert get_status(resume_run(harness, run)) == ("succeeded", None)


def test_failing_base_holds_once_and_executor_fixes_missing_script(harness, fake_agent):
    def make_script_executable(call):
        (call.cwd / "check.sh").chmod(0o755)
        return make_build_report()

    fake_agent.add_rule("build", make_file_writer({"check.sh": "#!/bin/sh\n"}), make_script_executable)
    run = harness.run_plan(make_issue("a", regions=["check.sh"]), verify="./check.sh --all")
    assert (*get_status(run), fake_agent.calls) == ("held", "base_red", [])
    assert all(
        expected in get_explanation(harness, run, "a")
        for expected in ("base_red", "./check.sh", "crwctl resume")
    )
    assert get_status(resume_run(harness, run)) == ("succeeded", None)
    assert "Permission denied" in get_prompt_section(fake_agent.list_calls("build")[1], "VERIFICATION FAILED")


def test_suggested_commands_recover_from_failing_base(harness, fake_agent):
    run = harness.run_plan("a", verify="test -e fixed")
    harness.commit_files({"fixed": ""})
    for action in run["next"][1:]:
        assert harness.run_crwctl(*action["command"].split()[1:]).returncode == 0
    assert get_status(harness.wait_for_run(run["run"])) == ("succeeded", None)
    assert len(fake_agent.list_calls("build")) == 1


def test_verify_does_not_see_ignored_files_from_executor_checkout(harness, fake_agent):
    harness.commit_files({".gitignore": "cache/\n"})
    fake_agent.add_rule(
        "build", make_file_writer({"a.txt": "a", "cache/built": "yes"}), make_build_report("blocked_scope")
    )
    run = harness.run_plan("a", verify="test ! -e a.txt || test -e cache/built", keep=["cache"])
    assert get_status(run) == ("escalated", "blocked_scope")
    assert "VERIFICATION FAILED" in fake_agent.list_calls("build")[1].prompt
    assert harness.list_files() == {".gitignore"}


def test_verify_environment_excludes_active_virtualenv(harness, fake_agent):
    venv = harness.repo / ".venv"
    (venv / "bin").mkdir(parents=True)
    (venv / "bin/grep").symlink_to("/bin/true")
    virtualenv_variables = {
        "PATH": f"{venv}/bin:/usr/bin:/bin",
        "VIRTUAL_ENV": str(venv),
        "PYTHONPATH": str(harness.repo),
    }
    fake_agent.add_rule("build", make_file_writer({"a.txt": "bad"}), make_file_writer({"a.txt": "good"}))
    plan = harness.write_plan(
        "a", verify=['test -z "$VIRTUAL_ENV$PYTHONPATH"', "test ! -e a.txt || grep good a.txt"]
    )
    assert get_status(
        harness.wait_for_run(harness.create_client(**virtualenv_variables).run(plan)["run"])
    ) == (
        "succeeded",
        None,
    )
    assert harness.run_git("show", "bundle/plan:a.txt") == "good"


def test_node_runs_verify_node_and_done_when_and_landing_runs_verify(harness, fake_agent):
    log_path = harness.root / "log"
    fake_agent.add_rule("build", make_file_writer({"a.txt": "begun"}), make_file_writer({"a.txt": "done"}))
    run = harness.run_plan(
        make_issue("a", done_when="grep done a.txt"),
        verify=f'echo "full $(cat a.txt)" >> {log_path}',
        verify_node=f'echo "cheap $(cat a.txt)" >> {log_path}',
    )
    assert get_status(run) == ("succeeded", None)
    # The final gate runs `verify` again, because `done_when` may need what it builds.
    assert read_lines(log_path) == ["full ", "cheap begun", "cheap done", "full done", "full done"]
    assert "grep done a.txt" in get_prompt_section(fake_agent.list_calls("build")[1], "VERIFICATION FAILED")


def test_pass_on_retry_warns_flaky_without_fix_round(harness, fake_agent):
    marker_directory = harness.root / "marker"
    run = harness.run_plan(
        "a", verify=f"test ! -e a.txt || ! mkdir {marker_directory}", verify_retries=1, teardown="exit 9"
    )
    assert get_status(run) == ("succeeded", None)
    assert set(run["warnings"]) == {"flaky", "teardown_failed"}
    assert len(fake_agent.list_calls("build")) == 1


def test_concurrent_checkouts_get_distinct_slots_and_each_setup_is_torn_down(harness, fake_agent):
    log_path, lock_directory = harness.root / "log", harness.root / "lock"
    blocked_builds = block_executors(fake_agent, *"abc")
    run = harness.start_run(
        *blocked_builds,
        setup=f"mkdir {harness.root}/slot-$CRW_SLOT && echo up >> {log_path}",
        teardown=f"rmdir {harness.root}/slot-$CRW_SLOT && echo down >> {log_path}",
        verify=(
            f"test -d {harness.root}/slot-$CRW_SLOT && "
            f"mkdir {lock_directory} && sleep 0.1 && rmdir {lock_directory}"
        ),
        verify_jobs=1,
    )
    slots = {f"slot-{handler.wait_for_call().env['CRW_SLOT']}" for handler in blocked_builds.values()}
    assert len(slots) == 3
    assert slots == {path.name for path in harness.root.glob("slot-*")}
    for handler in blocked_builds.values():
        handler.unblock_call()
    assert get_status(harness.wait_for_run(run)) == ("succeeded", None)
    assert len(fake_agent.list_calls("build")) == 3
    assert read_lines(log_path).count("up") == read_lines(log_path).count("down")


def test_failed_setup_is_retried_once_then_holds_node_before_agent_call(harness, fake_agent):
    failure_flag, attempt_marker = harness.root / "fails", harness.root / "tried"
    failure_flag.touch()
    agent_only = "case $PWD in */agent-*) ;; *) exit 0;; esac"
    run = harness.run_plan("a", setup=f"{agent_only}; test ! -e {failure_flag} && ! mkdir {attempt_marker}")
    assert (*get_status(run), fake_agent.calls) == ("held", "setup_failed", [])
    failure_flag.unlink()
    assert get_status(resume_run(harness, run)) == ("succeeded", None)
    assert attempt_marker.exists()


def test_files_from_copy_and_setup_are_never_committed(harness, fake_agent):
    def assert_files_and_build(call):
        assert (call.read_file(".env"), call.read_file("generated")) == ("KEY=1\n", "made\n")
        return build_node

    (harness.repo / ".env").write_text("KEY=1\n")
    fake_agent.add_rule("build", assert_files_and_build)
    setup = "echo made > generated; echo more >> README.md"
    run = harness.run_plan("a", copy=[".env"], setup=setup, verify="test -e .env -a -e generated")
    assert get_status(run) == ("succeeded", None)
    assert harness.run_git("diff", "--name-only", "main", "bundle/plan") == "a.txt"
    assert not re.search(r"\.env|generated", harness.run_git("rev-list", "--all", "--objects"))


def test_commands_receive_only_pass_env_credentials_and_secrets_are_redacted(harness, fake_agent):
    client = harness.create_client(OPENAI_API_KEY=SECRET, GH_TOKEN="passed-on-purpose")
    fake_agent.add_rule(
        "build",
        make_file_writer({"a.txt": "bad"}),
        make_file_writer({"a.txt": "good"}, summary=f"The key is {SECRET}."),
    )
    verify = 'echo "model=$OPENAI_API_KEY github=$GH_TOKEN."; ! grep -s bad a.txt'
    run = harness.wait_for_run(
        client.run(harness.write_plan("a", verify=verify, pass_env=["GH_TOKEN"]))["run"]
    )
    assert get_status(run) == ("succeeded", None)
    first_build, fix_call = fake_agent.list_calls("build")
    assert first_build.env["OPENAI_API_KEY"] == SECRET
    assert "model= github=[redacted]." in fix_call.prompt
    recorded_texts = [
        str(harness.list_rows(run["run"])),
        harness.run_git("log", "--all"),
        harness.paths.log.read_text(),
    ]
    assert not re.search("hunter2|passed-on-purpose", "".join(recorded_texts))


@pytest.mark.skipif(not Path("/proc").exists(), reason="reads peak memory usage from /proc")
def test_gigabyte_of_output_keeps_memory_bounded_and_prompt_contains_tail(harness, fake_agent):
    fake_agent.add_rule("build", make_file_writer({"a.txt": "bad"}), build_node)
    large_output_command = "head -c 1G /dev/zero; seq 5000; echo the cause; exit 1"
    assert get_status(
        harness.run_plan("a", verify=f"if grep -qs bad a.txt; then {large_output_command}; fi")
    ) == (
        "succeeded",
        None,
    )
    fix_call = fake_agent.list_calls("build")[1]
    assert "5000\nthe cause" in fix_call.prompt
    assert "earlier bytes left out" in fix_call.prompt
    assert len(fix_call.prompt) < 10_000
    assert get_peak_memory_bytes(harness.client.status()["pid"]) < 300 * 2**20
