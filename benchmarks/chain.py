"""crwd's overhead for each node of a chain, on a small and on a large repository.

Each agent is one line of shell, and `verify` is `true`. They are real processes, and their time is included.
"""

import itertools
from collections import Counter
from statistics import median

from benchmarks.fixtures import (
    LARGE_REPOSITORY_FILE_COUNT,
    commit_source_files,
    make_ids,
    open_harness,
    use_shell_agents,
)
from benchmarks.report import Measurement, compare_durations, format_duration
from benchmarks.runs import assert_nodes_landed, measure_run
from benchmarks.timing import measure_seconds
from tests.support.harness import make_issue

CHAIN_LENGTH = 21
SMALL_REPOSITORY_FILE_COUNT = 20
WORKTREE_REPEAT_COUNT = 5
MAX_REPORTED_STEPS = 3


def measure_node_overhead():
    with open_harness() as harness:
        commit_source_files(harness, LARGE_REPOSITORY_FILE_COUNT)
        seconds, _ = measure_chain(harness)
        workload = f"A node on {LARGE_REPOSITORY_FILE_COUNT:,} files, against `git worktree add`"
        yield compare_durations(workload, seconds, measure_worktree_add(harness), max_ratio=0.6)
    with open_harness() as harness:
        commit_source_files(harness, SMALL_REPOSITORY_FILE_COUNT)
        seconds, slowest_steps = measure_chain(harness)
        workload = f"A node on {SMALL_REPOSITORY_FILE_COUNT} files"
        yield Measurement(workload, f"most in {slowest_steps}", seconds, target=0.25, unit=" s")


def measure_chain(harness):
    """Return the mean seconds between two landings, and a summary of the slowest steps."""
    use_shell_agents(harness)
    node_ids = make_ids(CHAIN_LENGTH)
    plan = harness.write_plan(*(make_issue(node_id, group="chain") for node_id in node_ids))
    run = measure_run(harness, plan)
    assert_nodes_landed(harness, node_ids)
    first_landing, *_, last_landing = run.list_timestamps("node", "landed")
    seconds_by_op = sum_seconds_by_op(row for row in run.rows if first_landing <= row["at"] <= last_landing)
    interval_count = CHAIN_LENGTH - 1
    slowest_steps = [
        f"{op} {format_duration(seconds / interval_count)}"
        for op, seconds in seconds_by_op.most_common(MAX_REPORTED_STEPS)
    ]
    return (last_landing - first_landing) / interval_count, ", ".join(slowest_steps)


def sum_seconds_by_op(rows):
    """Attribute the interval between each two consecutive rows to the `op` of the later row."""
    seconds_by_op = Counter()
    for previous_row, row in itertools.pairwise(rows):
        seconds_by_op[row["op"]] += row["at"] - previous_row["at"]
    return seconds_by_op


def measure_worktree_add(harness):
    return median(
        measure_seconds(harness.run_git, "worktree", "add", "--quiet", "--detach", f"../worktree-{index}")
        for index in range(WORKTREE_REPEAT_COUNT)
    )
