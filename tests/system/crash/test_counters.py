"""Each counter of the crash campaign detects an injected failure."""

import contextlib
import subprocess
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.support.fake_agent import make_approval
from tests.system.crash.counters import count_calls, count_lost_commits, list_orphans
from tests.system.crash.runner import CrashSettings, complete_run, run_with_crashes, start_supervisor


@pytest.fixture
def leak_process(harness):
    """Return a function that starts a process which is marked as a call's, but which crwd never stops."""
    with contextlib.ExitStack() as stack:

        def leak_process():
            env = harness.env | {"CRW_CALL": str(harness.paths.state / "leaked")}
            process = stack.enter_context(subprocess.Popen(["sleep", "600"], env=env))
            stack.callback(process.kill)
            return process

        yield leak_process


def test_process_leaked_during_reboot_run_is_counted_as_orphan(harness, fake_agent, leak_process):
    leaked_pids = []

    def review_and_leak(call):
        leaked_pids.append(leak_process().pid)
        return make_approval()

    fake_agent.add_rule("review", review_and_leak)
    # The uptime is long enough that the only kill is the supervisor's last.
    settings = CrashSettings("reboot", mean_uptime_seconds=1e6)
    result = run_with_crashes(harness, harness.write_plan("a"), settings, seed=1)
    assert result.view["state"] == "succeeded"
    assert len(leaked_pids) == 1
    assert [orphan.pid for orphan in result.orphans] == leaked_pids


def test_reboot_after_run_has_ended_does_not_kill_orphans(harness, leak_process):
    settings = CrashSettings("reboot", mean_uptime_seconds=1)
    with start_supervisor(harness, settings, seed=1) as read_kills:
        run = complete_run(harness.client, harness.write_plan("a"), settings)["run"]
        process = leak_process()
        # The first of two more kills may have begun before the leak.
        expected_kill_count = len(read_kills()) + 2
        while len(read_kills()) < expected_kill_count:
            time.sleep(0.05)
        assert [orphan.pid for orphan in list_orphans(harness, run)] == [process.pid]


def test_commit_without_ref_is_counted_as_lost(harness):
    run = harness.run_plan("a")["run"]
    assert count_lost_commits(harness, run) == 0
    for ref in harness.run_git("for-each-ref", "--format=%(refname)").split():
        if ref != "refs/heads/main":
            harness.run_git("update-ref", "-d", ref)
    assert count_lost_commits(harness, run) == 1


@pytest.mark.parametrize(
    ("received_names", "statuses", "killed_names", "expected_repeated", "expected_interrupted"),
    [
        pytest.param(["a"], {"a": "completed"}, [], 0, 0, id="no crash"),
        pytest.param(["a"], {"a": "completed"}, ["a"], 0, 0, id="killed after its reply"),
        pytest.param(["a", "a@2"], {"a": "unknown", "a@2": "completed"}, ["a"], 0, 1, id="restarted"),
        pytest.param(["a", "a@2"], {"a": "held", "a@2": "completed"}, ["a"], 0, 1, id="resumed"),
        pytest.param(["a@2"], {"a": "unknown", "a@2": "completed"}, ["a"], 0, 1, id="killed at startup"),
        pytest.param(["a", "a@2"], {"a": "completed", "a@2": "completed"}, ["a"], 1, 0, id="completed twice"),
        pytest.param(["a", "a@2"], {"a": "unknown", "a@2": "completed"}, [], 1, 0, id="result discarded"),
        pytest.param(["a", "a"], {"a": "completed"}, ["a"], 1, 0, id="same name twice"),
    ],
)
def test_repeated_and_interrupted_calls_are_counted_separately(
    received_names, statuses, killed_names, expected_repeated, expected_interrupted
):
    calls = [SimpleNamespace(kind="build", step=name, env={"CRW_CALL": name}) for name in received_names]
    rows = [{"status": status, "data": {"name": name}} for name, status in statuses.items()]
    counts = count_calls(calls, rows, set(killed_names), Counter(build=1))
    assert counts == (expected_repeated, expected_interrupted)
