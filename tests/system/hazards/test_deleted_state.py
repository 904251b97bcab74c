"""Files of the state directory are deleted or replaced while a run is live."""

import json
import shutil

import psutil
import pytest
import tomlkit

from tests.support.fake_agent import TIMEOUT_SECONDS, BlockingHandler
from tests.support.processes import wait_for_exit
from tests.support.runs import get_refusal_reason, get_status


def configure_notify(harness):
    """Return a function that waits for the notify commands, and returns the kinds of their notices."""
    log, config = harness.root / "notices", tomlkit.parse(harness.paths.config.read_text())
    command = ["sh", "-c", f"cat >> {log}"]
    harness.paths.config.write_text(tomlkit.dumps({"notify": command, **config.unwrap()}))

    def list_notice_kinds():
        for process in harness.list_processes():
            wait_for_exit(process.pid)
        return [json.loads(line)["kind"] for line in log.read_text().splitlines()]

    return list_notice_kinds


@pytest.mark.parametrize("restarts", [False, True], ids=["live", "restarted"])
@pytest.mark.parametrize("deleted", ["directory", "environment"])
def test_cancel_ends_agent_and_saves_work_after_run_files_are_deleted(harness, fake_agent, deleted, restarts):
    list_notice_kinds = configure_notify(harness)
    fake_agent.add_rule("review", review := BlockingHandler())
    run_id = harness.start_run("a")
    agent_pid = review.wait_for_call().pid
    if restarts:
        harness.kill_daemon()
    if deleted == "directory":
        shutil.rmtree(harness.paths.get_run_directory(run_id), ignore_errors=True)
    else:
        harness.paths.get_environment_file(run_id).unlink()

    run = harness.client.cancel(run_id)

    assert get_status(run) == ("cancelled", "cancelled")
    wait_for_exit(agent_pid)
    saved_ref = run["nodes"]["a"]["saved"][-1]
    assert "/a/cancelled-" in saved_ref
    assert harness.list_files(saved_ref) == {"a.txt"}
    assert harness.run_git("rev-parse", f"{saved_ref}^") == harness.run_git("rev-parse", "main")
    assert list_notice_kinds()[-1] == "ending"


def test_live_run_is_held_after_its_directory_is_deleted(harness, fake_agent):
    fake_agent.add_rule("review", review := BlockingHandler())
    run_id = harness.start_run("a")
    review.wait_for_call()
    shutil.rmtree(harness.paths.get_run_directory(run_id), ignore_errors=True)
    review.unblock_call()

    run = harness.wait_for_run(run_id)

    assert get_status(run) == ("held", "run_files_missing")
    assert f"crwctl cancel {run_id}" in run["detail"]
    assert "--take-over" in run["next"][0]["command"]
    assert get_refusal_reason(harness.client.resume, run_id) == "run_files_missing"
    assert len(fake_agent.calls) == 2


def test_cleanup_that_keeps_failing_notifies_and_deletes_environment_file(harness, fake_agent):
    list_notice_kinds = configure_notify(harness)
    fake_agent.add_rule("build", build := BlockingHandler())
    run_id = harness.start_run("a")
    build.wait_for_call()
    directory = harness.paths.get_run_directory(run_id)
    (directory / "checkouts/agent-99").mkdir()
    (directory / "checkouts/agent-99/holder").write_text("not JSON")

    run = harness.client.cancel(run_id)

    assert (run["state"], run["saved"]) == ("cancelled", [str(directory)])
    assert list_notice_kinds() == ["ending"]
    assert not harness.paths.get_environment_file(run_id).exists()
    harness.paths.log.write_text("")  # It has the expected tracebacks.


@pytest.mark.parametrize("names", [["crwd.sock"], ["crwd.sock", "crwd.lock"]], ids=" ".join)
def test_daemon_is_reachable_and_exclusive_after_its_files_are_deleted(harness, spawn_daemon, names):
    pid = harness.client.start()["pid"]

    def delete_files():
        for name in names:
            (harness.paths.state / name).unlink(missing_ok=True)

    delete_files()
    assert spawn_daemon().wait(TIMEOUT_SECONDS) == 3
    assert harness.create_client().start()["pid"] == pid
    delete_files()
    assert harness.create_client().stop() == {"pid": pid}
    wait_for_exit(pid)


def replace_state_directory(harness):
    state = harness.paths.state
    original = state.rename(state.with_name("original"))
    state.mkdir(mode=0o700)
    for path in (*original.glob("journal.sqlite*"), *original.glob("runs"), *original.glob("slots")):
        path.rename(state / path.name)


def test_new_daemon_ends_the_daemon_of_a_replaced_state_directory(harness, fake_agent, spawn_daemon):
    fake_agent.add_rule("build", build := BlockingHandler())
    run_id = harness.start_run("a")
    build.wait_for_call()
    old_daemon = psutil.Process(harness.client.status()["pid"])
    replace_state_directory(harness)

    spawn_daemon()
    wait_for_exit(old_daemon.pid)
    build.unblock_call()

    assert harness.create_client().wait([run_id])["runs"][0]["state"] == "succeeded"
    assert len(fake_agent.list_calls("build")) == 1


def test_daemon_exits_instead_of_writing_to_a_replaced_state_directory(harness, fake_agent):
    fake_agent.add_rule("build", build := BlockingHandler())
    harness.start_run("a")
    build.wait_for_call()
    pid = harness.client.status()["pid"]
    replace_state_directory(harness)

    build.unblock_call()

    wait_for_exit(pid)
    assert not fake_agent.list_calls("review")
