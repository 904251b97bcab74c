"""crwd and Bernstein deliver the same plans from a cold start, timed in the same way."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks import bernstein
from benchmarks.fixtures import make_ids, use_shell_agents
from benchmarks.isolation import install_package, run_isolated_module
from benchmarks.report import Measurement, compare_durations, format_duration
from benchmarks.runs import CRWCTL
from tests.support.harness import Harness, make_issue

# The title and the issue count of each plan shape.
PLANS = {"chain": ("A chain of 6", 6), "wide": ("12 independent issues", 12)}
MAX_LANES = 3
POLL_INTERVAL_SECONDS, DELIVERY_TIMEOUT_SECONDS = 0.01, 300


def compare_with_bernstein():
    bin_directory = install_package("bernstein", bernstein.VERSION, "python3.12")
    for shape, (title, _) in PLANS.items():
        crwd_seconds, crwd_cpu_seconds = run_isolated_module(sys.executable, __name__, shape)
        peer_seconds, peer_cpu_seconds = run_isolated_module(sys.executable, __name__, shape, bin_directory)
        yield Measurement(
            f"{title}: speed, against Bernstein",
            f"{format_duration(crwd_seconds)} against {format_duration(peer_seconds)}",
            peer_seconds / crwd_seconds,
            target=10,
            higher_is_better=True,
        )
        workload = f"{title}: CPU time, against Bernstein"
        yield compare_durations(workload, crwd_cpu_seconds, peer_cpu_seconds, max_ratio=0.2)


def prepare_crwd_run(harness, shape, node_ids):
    """Return the command that starts the run, its environment, and the target branch."""
    use_shell_agents(harness)
    ordering = {"group": "chain"} if shape == "chain" else {}
    issues = [make_issue(node_id, done_when=f"test -f {node_id}.txt", **ordering) for node_id in node_ids]
    return [CRWCTL, "run", harness.write_plan(*issues, cap=MAX_LANES)], harness.env, "bundle/plan"


def measure_delivery(harness, node_ids, command, env, branch):
    """Return the wall and CPU seconds from starting `command` until `branch` contains every node's file."""
    expected_files = {f"{node_id}.txt" for node_id in node_ids}
    ref_path, log_path = harness.repo / ".git/refs/heads" / branch, harness.root / "output"
    tip, reaped_cpu_seconds = None, 0
    start_time = time.perf_counter()
    with log_path.open("w") as log:
        process = subprocess.Popen(command, cwd=harness.repo, env=env, stdout=log, stderr=log)
    while (seconds := time.perf_counter() - start_time) < DELIVERY_TIMEOUT_SECONDS and psutil.pids() != [1]:
        has_new_tip = ref_path.exists() and tip != (tip := ref_path.read_text().strip())
        if has_new_tip and expected_files <= harness.list_files(tip):
            return seconds, reaped_cpu_seconds + sum_live_cpu_seconds()
        reaped_cpu_seconds += collect_exited_children()
        time.sleep(POLL_INTERVAL_SECONDS)
    missing_files = sorted(expected_files - harness.list_files(branch))
    sys.exit(f"{process.args[0]} did not deliver {missing_files} to {branch}:\n{log_path.read_text()}")


def collect_exited_children():
    """Reap the exited children, including orphans reparented to PID 1, and return their CPU seconds."""
    cpu_seconds = 0
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, _, usage = os.wait4(-1, os.WNOHANG)
            if not pid:
                break
            cpu_seconds += usage.ru_utime + usage.ru_stime
    return cpu_seconds


def sum_live_cpu_seconds():
    """Return the CPU seconds of all other live processes, including the children that they have reaped."""
    processes = (process for process in psutil.process_iter(["cpu_times"]) if process.pid != 1)
    return sum(sum(process.info["cpu_times"][:4]) for process in processes)


def main(shape, bernstein_bin_directory=None):
    # The CPU time includes every visible process.
    assert os.getpid() == 1, f"The PID is {os.getpid()}, expected 1: run this in a new PID namespace."
    harness, node_ids = Harness(Path.home()), make_ids(PLANS[shape][1])
    if bernstein_bin_directory:
        command, env, branch = bernstein.prepare_run(harness, shape, node_ids, Path(bernstein_bin_directory))
    else:
        command, env, branch = prepare_crwd_run(harness, shape, node_ids)
    print(json.dumps(measure_delivery(harness, node_ids, command, env, branch)))


if __name__ == "__main__":
    main(*sys.argv[1:])
