"""Running plans and commands in a harness, and checking their results."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil

CRWCTL = str(Path(sys.executable).with_name("crwctl"))


class TimedRun(NamedTuple):
    seconds: float
    view: dict
    rows: list

    def list_timestamps(self, op, status):
        return [row["at"] for row in self.rows if (row["op"], row["status"]) == (op, status)]


def start_daemon(harness):
    """Start the daemon if it is not running, and return its process."""
    return psutil.Process(harness.client.start()["pid"])


def measure_run(harness, plan):
    """Run `plan`, which must succeed, and time it up to the end of its cleanup, without daemon start-up."""
    harness.client.start()
    start_time = time.perf_counter()
    [view] = wait_for_success(harness, harness.client.run(plan)["run"])
    return TimedRun(time.perf_counter() - start_time, view, harness.list_rows(view["run"]))


def wait_for_success(harness, *runs):
    views = harness.client.wait(runs)["runs"]
    for view in views:
        assert view["state"] == "succeeded", (
            f"Run {view['run']} is {view['state']} ({view['reason']}), expected succeeded: {view['detail']}"
        )
    return views


def assert_nodes_landed(harness, node_ids, target="bundle/plan"):
    missing_files = {f"{node_id}.txt" for node_id in node_ids} - harness.list_files(target)
    assert not missing_files, f"Branch {target} is missing {sorted(missing_files)}."


def run_command(harness, *command):
    subprocess.run(command, cwd=harness.repo, env=harness.env, stdout=subprocess.DEVNULL, check=True)
