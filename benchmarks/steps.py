"""Durable steps per second: crwd's, through the bus to JournalActor, and those of DBOS on SQLite."""

import contextlib
import tempfile
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.isolation import install_package, run_isolated_module
from benchmarks.report import Measurement
from benchmarks.timing import measure_seconds
from crwd.actors.bus import Bus
from crwd.actors.journal import JournalActor
from crwd.actors.messages import JOURNAL, StopActor
from crwd.actors.runtime import ActorRuntime
from crwd.journal.replay import StepHistory, StepLog, StepScope
from crwd.journal.step_types import Step
from crwd.journal.store import JournalReader, JournalWriter
from crwd.model.base import Model
from crwd.protocol.paths import resolve_paths

DBOS_VERSION = "3.9.0"
STEP_COUNT, REPEAT_COUNT = 960, 3
MIN_SPEEDUP_BY_LANE_COUNT = {1: 2, 32: 10}


class StepResult(Model):
    number: int


class BenchmarkStep(Step[StepResult], op="step"): ...


def compare_with_dbos():
    python = install_package("dbos", DBOS_VERSION) / "python"
    for lane_count, min_speedup in MIN_SPEEDUP_BY_LANE_COUNT.items():
        crwd_rate = median(measure_step_rate(lane_count) for _ in range(REPEAT_COUNT))
        dbos_rates = run_isolated_module(
            python, "benchmarks.dbos_steps", lane_count, STEP_COUNT, REPEAT_COUNT
        )
        dbos_rate = median(dbos_rates)
        yield Measurement(
            f"Durable steps in {lane_count} lane{'s' * (lane_count > 1)}, against DBOS",
            f"{crwd_rate:,.0f} a second against {dbos_rate:,.0f}",
            crwd_rate / dbos_rate,
            min_speedup,
            higher_is_better=True,
        )


@contextlib.contextmanager
def start_journal_runtime():
    with tempfile.TemporaryDirectory() as home:
        paths, bus = resolve_paths({"CRW_HOME": home}), Bus()
        paths.state.mkdir()
        with contextlib.closing(JournalWriter(paths.journal)) as writer:
            runtime = ActorRuntime(paths, bus, JournalReader(paths.journal))
            JournalActor.start(bus, writer, runtime.journal)
            try:
                yield runtime
            finally:
                bus.send_message(JOURNAL, StopActor())


def measure_step_rate(lane_count):
    with start_journal_runtime() as runtime, ThreadPoolExecutor(lane_count) as pool:

        def run_lane(name):
            lane = StepScope(StepLog("run", name, name, StepHistory([]), runtime.append_rows, None), name)
            for index in range(STEP_COUNT // lane_count):
                steps = lane.create_scope(str(index))
                steps.run_step(BenchmarkStep, index, lambda _, index=index: StepResult(number=index))

        seconds = measure_seconds(lambda: list(pool.map(run_lane, map(str, range(lane_count)))))
        assert len(list(runtime.journal.iter_events("run"))) == STEP_COUNT
        return STEP_COUNT / seconds
