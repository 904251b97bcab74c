"""The latency of `crwctl`, with a small and with a large journal."""

import contextlib
import math
import sqlite3
import sys
from functools import partial
from statistics import median

from benchmarks.fixtures import make_ids, open_harness, use_shell_agents
from benchmarks.report import compare_durations
from benchmarks.runs import CRWCTL, measure_run, run_command
from benchmarks.timing import measure_medians, measure_seconds

LARGE_JOURNAL_ROW_COUNT = 1_000_000
ISSUE_COUNT = 6
PS_REPEAT_COUNT, RESTART_COUNT = 21, 7
ARGUMENTS_BY_TITLE = {"Start-up": ("daemon", "start"), "`ps`": ("ps",), "`show`": ("show", "plan")}

COPIES_CTE = "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < :copies)"
COPY_ROWS_SQL = f"""{COPIES_CTE} INSERT INTO rows
SELECT NULL, at, printf('%08x', n), node, op, status, path, step, digest, data
FROM copies, rows WHERE run = :run ORDER BY n, seq"""
COPY_RUNS_SQL = f"""{COPIES_CTE} INSERT INTO runs
SELECT printf('%08x', n), git_dir, plan, milestone, lands_head, epoch + n, ending, swept
FROM copies, runs WHERE id = :run ORDER BY n"""


def measure_ps():
    with open_harness() as harness:
        create_finished_run(harness)
        run_ps = partial(run_command, harness, CRWCTL, "ps", "--json")
        run_baseline = partial(run_command, harness, sys.executable, "-c", "import zmq, msgpack")
        medians = measure_medians(PS_REPEAT_COUNT, run_ps, run_baseline)
        workload = "`crwctl ps --json`, against importing zmq and msgpack"
        yield compare_durations(workload, *medians, max_ratio=2)


def measure_large_journal():
    with open_harness() as small_harness, open_harness() as large_harness:
        create_finished_run(small_harness)
        original_run = create_finished_run(large_harness)
        large_harness.client.stop()
        fill_journal(large_harness, original_run)
        large_samples, small_samples = [], []
        for _ in range(RESTART_COUNT):
            large_samples.append(measure_cold_commands(large_harness))
            small_samples.append(measure_cold_commands(small_harness))
        view = large_harness.client.show("plan")
        assert view["run"] != original_run, f"The latest run is the original {original_run}, expected a copy."
        assert view["landed"] == ISSUE_COUNT, f"The copy landed {view['landed']} of {ISSUE_COUNT} nodes."
    for title in ARGUMENTS_BY_TITLE:
        medians = (median(sample[title] for sample in samples) for samples in (large_samples, small_samples))
        workload = f"{title} with {LARGE_JOURNAL_ROW_COUNT:,} rows, against one run's"
        yield compare_durations(workload, *medians, max_ratio=1.5)


def create_finished_run(harness):
    use_shell_agents(harness)
    return measure_run(harness, harness.write_plan(*make_ids(ISSUE_COUNT))).view["run"]


def fill_journal(harness, run):
    """Copy `run`, as later runs of its plan, until the journal has LARGE_JOURNAL_ROW_COUNT rows."""
    with contextlib.closing(sqlite3.connect(harness.paths.journal)) as connection, connection:
        [[row_count]] = connection.execute("SELECT count(*) FROM rows")
        for sql in (COPY_ROWS_SQL, COPY_RUNS_SQL):
            connection.execute(sql, {"run": run, "copies": math.ceil(LARGE_JOURNAL_ROW_COUNT / row_count)})


def measure_cold_commands(harness):
    """Stop the daemon, so that nothing is cached, and return the seconds of each command by title."""
    harness.client.stop()
    return {
        title: measure_seconds(run_command, harness, CRWCTL, *arguments)
        for title, arguments in ARGUMENTS_BY_TITLE.items()
    }
