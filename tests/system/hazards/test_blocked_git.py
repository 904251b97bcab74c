"""A git filter blocks while the owner pauses, cancels or takes over the run."""

import os

import psutil
import pytest

from tests.support.fake_agent import BlockingHandler, make_approval
from tests.support.processes import wait_for_exit
from tests.support.runs import get_status, resume_run


class BlockingFilter:
    """A filter of *.txt files that blocks once after each `enable_blocking`."""

    def __init__(self, harness, direction):
        self._flag, self._fifo = harness.root / "block", harness.root / "pids"
        os.mkfifo(self._fifo)
        harness.commit_files({".gitattributes": "*.txt filter=slow\n", "data.txt": "data\n"})
        block = f"setsid sleep 600 & echo $$ $! > {self._fifo}; wait"
        script = f"if rm {self._flag} 2> /dev/null; then {block}; fi; cat"
        harness.run_git("config", f"filter.slow.{direction}", script)

    def enable_blocking(self):
        self._flag.touch()

    def wait_for_processes(self):
        """Return the filter and its child, which is in another session, once they block."""
        return [psutil.Process(int(pid)) for pid in self._fifo.read_text().split()]


def list_alive(processes):
    return [process for process in processes if process.is_running() and process.status() != "zombie"]


@pytest.mark.parametrize("stage", ["snapshot", "review"])
def test_pause_ends_filter_and_resume_repeats_no_call(harness, fake_agent, stage):
    blocking_filter = BlockingFilter(harness, "clean")
    reply = make_approval() if stage == "review" else None
    fake_agent.add_rule("review" if reply else "build", handler := BlockingHandler(reply))
    run_id = harness.start_run("a")
    (handler.wait_for_call().cwd / "data.txt").touch()
    blocking_filter.enable_blocking()
    handler.unblock_call()
    processes = blocking_filter.wait_for_processes()

    run = harness.client.pause(run_id)

    assert not list_alive(processes)
    assert get_status(resume_run(harness, run)) == ("succeeded", None)
    assert [call.kind for call in fake_agent.list_calls(node="a")] == ["build", "review"]


def test_cancel_ends_filter_and_cleanup_saves_work(harness, fake_agent):
    blocking_filter = BlockingFilter(harness, "clean")
    fake_agent.add_rule("build", build := BlockingHandler())
    run_id = harness.start_run("a")
    build.wait_for_call()
    blocking_filter.enable_blocking()
    build.unblock_call()
    processes = blocking_filter.wait_for_processes()

    run = harness.client.cancel(run_id)

    assert not list_alive(processes)
    assert "a.txt" in harness.list_files(*run["nodes"]["a"]["saved"])


@pytest.mark.parametrize("event", ["take-over", "restart"])
def test_filter_of_a_superseded_command_is_ended(harness, event):
    blocking_filter = BlockingFilter(harness, "smudge")
    blocking_filter.enable_blocking()
    run_id = harness.start_run("a")
    processes = blocking_filter.wait_for_processes()

    if event == "restart":
        harness.kill_daemon()
    else:
        run_id = harness.client.run(harness.write_plan("a"), take_over=True)["run"]

    assert get_status(harness.wait_for_run(run_id)) == ("succeeded", None)
    for process in processes:
        wait_for_exit(process.pid)
