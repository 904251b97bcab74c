"""No process outlives the run that started it, and no call is started twice."""

import os
import signal

import pytest

from tests.support.fake_agent import TIMEOUT_SECONDS, BlockingHandler, build_node, make_build_report
from tests.support.handlers import make_scripted_command
from tests.support.runs import get_status

# Kills the daemon at the audit event `event` of a build call, if the event's arguments contain `substring`.
CRASH_SCRIPT_TEMPLATE = """
import os, subprocess, sys

def kill_on_event(event, arguments):
    if event == {event!r} and "build" in (text := str(arguments)) and {substring!r} in text:
        os.kill(os.getpid(), 9)

sys.addaudithook(kill_on_event)
original_init = subprocess.Popen.__init__

def init_and_audit(process, command, *args, **kwargs):
    original_init(process, command, *args, **kwargs)
    sys.audit("spawned", command)

subprocess.Popen.__init__ = init_and_audit
"""
CALL_START_EVENTS = [
    ("os.mkdir", "/calls/"),
    ("os.rename", "/permit"),
    ("open", "/control"),
    ("subprocess.Popen", "wrapper.py"),
    ("spawned", "wrapper.py"),
]


def test_call_runs_once_despite_crash_at_every_step_of_its_start(harness, fake_agent, start_daemon):
    run = None
    for event, substring in CALL_START_EVENTS:
        daemon = start_daemon(CRASH_SCRIPT_TEMPLATE.format(event=event, substring=substring))
        run = run or harness.start_run("a")
        assert daemon.wait(TIMEOUT_SECONDS) == -signal.SIGKILL
    start_daemon()
    assert get_status(harness.wait_for_run(run)) == ("succeeded", None)
    [call] = fake_agent.list_calls("build")
    assert harness.run_git("show", "bundle/plan:a.txt") == call.step
    assert not harness.list_processes()


@pytest.fixture
def orphan(harness, find_processes):
    """Yield a FIFO's path and a shell command that starts an orphan process, which blocks on that FIFO.

    The orphan has its own session and an empty environment, and ignores SIGINT, SIGTERM and SIGHUP.
    """
    os.mkfifo(fifo := harness.root / "never-written")
    read_command = f"env -i setsid sh -c 'echo; read line < $0' {fifo}"
    yield fifo, f"(trap '' INT TERM HUP; {read_command} &) | read has_started"
    for process in find_processes(fifo):
        process.kill()


def test_cancel_after_restart_kills_orphans_of_build_review_and_verify(
    harness, fake_agent, orphan, find_processes
):
    fifo, spawn_orphan = orphan
    agent = {"command": ["sh", "-c", f'{spawn_orphan}; exec "$@"', "sh", *harness.agent_command]}
    harness.write_config({"executor": agent, "unit-check": agent})
    fake_agent.add_rule("build", build_handler := BlockingHandler(build_node), node="a")
    fake_agent.add_rule("review", review_handler := BlockingHandler(), node="b")
    fake_agent.add_rule("verify", verify_handler := BlockingHandler(make_build_report()))
    verify_command = make_scripted_command(harness, "verify")
    run = harness.start_run(
        "a", "b", "c", verify=f"if test -e c.txt; then {spawn_orphan}; {verify_command}; fi"
    )
    for handler in (build_handler, review_handler, verify_handler):
        handler.wait_for_call()
    harness.wait_for_row(run, "check", "completed", node="c")  # c's review overlaps its verification.
    assert len(find_processes(fifo)) == 3  # The orphans of completed calls have been killed.

    harness.kill_daemon()
    assert get_status(harness.client.cancel(run)) == ("cancelled", "cancelled")
    assert not find_processes(fifo)
    assert not harness.list_processes()
    assert harness.list_files() == set()
