"""A milestone of independent issues whose builds, reviews and verifications take a fixed time."""

import shlex
import sys

from benchmarks.fixtures import make_ids, open_harness, use_shell_agents
from benchmarks.report import Measurement, compare_durations
from benchmarks.runs import assert_nodes_landed, measure_run

ISSUE_COUNT, MAX_LANES = 24, 8
BUILD_SECONDS, REVIEW_SECONDS, VERIFY_SECONDS = 2, 1, 2
# Each batch of MAX_LANES nodes is built, then reviewed and verified in parallel, then verified for landing.
IDEAL_SECONDS = (
    ISSUE_COUNT / MAX_LANES * (BUILD_SECONDS + max(REVIEW_SECONDS, VERIFY_SECONDS) + VERIFY_SECONDS)
)
BUSY_LOOP_SCRIPT = f"import time\nwhile time.process_time() < {VERIFY_SECONDS}: pass"


def measure_schedule():
    seconds, _ = run_milestone(f"sleep {VERIFY_SECONDS}", verify_jobs=ISSUE_COUNT)
    workload = f"{ISSUE_COUNT} issues at cap {MAX_LANES}, against the ideal schedule"
    yield compare_durations(workload, seconds, IDEAL_SECONDS, max_ratio=1.15)


def measure_verification_count():
    verify_command = shlex.join([sys.executable, "-I", "-S", "-c", BUSY_LOOP_SCRIPT])
    seconds, verify_count = run_milestone(verify_command, verify_jobs=2)
    workload = f"{ISSUE_COUNT} issues at cap {MAX_LANES}, a CPU-bound verify, 2 slots"
    details = f"{verify_count} verifications in {seconds:.1f} s"
    yield Measurement(workload, details, verify_count / ISSUE_COUNT, target=1.4, unit=" a node")


def run_milestone(verify_command, verify_jobs):
    """Return the seconds from the first build to the last landing, and the run's total verification count."""
    with open_harness() as harness:
        use_shell_agents(
            harness, f"sleep {BUILD_SECONDS}", f"sleep {REVIEW_SECONDS}", verify_jobs=verify_jobs
        )
        verify_log, node_ids = harness.root / "verifications", make_ids(ISSUE_COUNT)
        logged_command = f"echo ran >> {shlex.quote(str(verify_log))}; {verify_command}"
        run = measure_run(harness, harness.write_plan(*node_ids, cap=MAX_LANES, verify=logged_command))
        assert_nodes_landed(harness, node_ids)
        seconds = run.list_timestamps("node", "landed")[-1] - run.list_timestamps("build", "started")[0]
        return seconds, len(verify_log.read_text().split())
