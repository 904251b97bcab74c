"""Following a run across interrupts, daemon restarts and closed pipes."""

import json
import os
import signal

import pytest

from crwctl import launcher
from crwctl.client import Unreachable
from tests.clients.helpers import UNSAFE_TEXT, read_until_match, run_in_terminal
from tests.support.harness import make_issue
from tests.support.processes import wait_for_exit


def test_sigint_detaches_without_cancelling_run(harness, spawn_crwctl, blocked_build):
    follower = spawn_crwctl("run", harness.write_plan("a"), "--json")
    read_until_match(follower.stderr, "a: building")
    follower.send_signal(signal.SIGINT)
    stdout, stderr = follower.communicate()
    run = json.loads(stdout)["run"]
    blocked_build.unblock_call()

    assert follower.returncode == 0
    assert f"crwctl log -f {run}" in stderr
    assert harness.wait_for_run(run)["state"] == "succeeded"


def test_log_follow_survives_crash_without_gaps_or_duplicates(harness, spawn_crwctl, blocked_build):
    run = harness.start_run("a", make_issue("b", after="a"))
    blocked_build.wait_for_call()
    follower = spawn_crwctl("log", "-f", run, "--json")
    first_line = follower.stdout.readline()
    harness.kill_daemon()
    blocked_build.unblock_call()

    assert [json.loads(line) for line in (first_line, *follower.stdout)] == harness.list_rows(run)
    assert follower.wait() == 0
    assert harness.client.show(run)["state"] == "succeeded"


def test_follower_does_not_restart_stopped_daemon(harness, blocked_build, monkeypatch):
    monkeypatch.setattr(launcher, "RESTART_TIMEOUT_SECONDS", 0)
    rows = harness.create_client().log(harness.start_run("a"), follow=True)
    next(rows)
    os.kill(pid := harness.client.status()["pid"], signal.SIGTERM)
    wait_for_exit(pid)

    with pytest.raises(Unreachable, match="crwctl daemon start"):
        list(rows)
    assert not harness.paths.socket.exists()


def test_follower_reconnects_after_daemon_restart(harness, spawn_crwctl, blocked_build):
    follower = spawn_crwctl("run", harness.write_plan("a"))
    read_until_match(follower.stdout, "a: building")
    harness.client.stop()
    harness.client.start()
    blocked_build.unblock_call()

    assert "1 of 1 landed" in follower.communicate()[0]
    assert follower.returncode == 0


def test_broken_pipe_exits_141_without_error_output(harness, spawn_crwctl, blocked_build):
    follower = spawn_crwctl("log", "-f", harness.start_run("a"))
    follower.stdout.readline()
    follower.stdout.close()
    blocked_build.unblock_call()

    assert (follower.wait(), follower.stderr.read()) == (128 + signal.SIGPIPE, "")


@pytest.mark.parametrize(("no_color", "has_color"), [("", True), ("1", False)])
def test_terminal_shows_live_view_and_respects_no_color(harness, spawn_crwctl, no_color, has_color):
    exit_code, output = run_in_terminal(
        spawn_crwctl, "run", harness.write_plan(make_issue("a", title=UNSAFE_TEXT)), NO_COLOR=no_color
    )
    live, _, outcome = output.partition("Landed on")

    assert exit_code == 0
    assert "Ctrl-C detaches" in live
    assert "[bold]plain[/nothing] end" in live
    assert "[bold]plain[/nothing] end" in outcome
    assert ("\x1b[32m" in output) == has_color
