"""Print DBOS's steps per second on SQLite. This module runs in DBOS's venv."""

import contextlib
import json
import sqlite3
import sys
import time
from pathlib import Path

from dbos import DBOS


@DBOS.step()
def run_step(number):
    return {"number": number}


@DBOS.workflow()
def run_lane(step_count):
    return len([run_step(number) for number in range(step_count)])


def measure_step_rate(lane_count, step_count):
    start_time = time.perf_counter()
    handles = [DBOS.start_workflow(run_lane, step_count // lane_count) for _ in range(lane_count)]
    return sum(handle.get_result() for handle in handles) / (time.perf_counter() - start_time)


def main(lane_count, step_count, repeat_count):
    database_path = Path.home() / "dbos.sqlite"
    # WAL mode, as in crwd's journal, has one fsync per commit. The default mode has several.
    with contextlib.closing(sqlite3.connect(database_path)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{database_path}", "log_level": "ERROR"})
    DBOS.launch()
    print(json.dumps([measure_step_rate(lane_count, step_count) for _ in range(repeat_count)]))
    DBOS.destroy()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
