"""The full crash campaign: every kill point, a soak test of random kills, and a soak test of reboots."""

import argparse
import itertools
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple
from typing import NamedTuple

from benchmarks.fixtures import open_harness
from benchmarks.report import describe_machine, print_table_row
from crwd.model.roles import Limits
from tests.system.crash.counters import CrashCounts
from tests.system.crash.reference_run import run_reference_plan
from tests.system.crash.runner import RETRY_DELAYS, CrashSettings


class Scenario(NamedTuple):
    title: str
    settings: CrashSettings
    min_kill_count: int


SCENARIOS = [
    Scenario("before each commit", CrashSettings("before", kill_probability=1), min_kill_count=1),
    Scenario("after each commit", CrashSettings("after", kill_probability=1), min_kill_count=1),
    Scenario("at random", CrashSettings("random", mean_uptime_seconds=0.2), min_kill_count=1000),
    Scenario("with its agents", CrashSettings("reboot", mean_uptime_seconds=0.6), min_kill_count=100),
]
COUNT_TITLES = "Runs", "Kills", "Completed calls repeated", "Interrupted calls", "Lost commits", "Orphans"


def run_scenario(scenario, first_seed):
    """Repeat the reference run with consecutive seeds until `min_kill_count` is reached. Sum the counts."""
    counts, seeds = CrashCounts(), itertools.count(first_seed)
    while counts.kills < scenario.min_kill_count:
        with open_harness() as harness:
            counts += run_reference_plan(harness, scenario.settings, next(seeds))
            log = harness.paths.log.read_text()
            assert "Traceback" not in log, log[log.find("Traceback") :]
    return counts


def print_settings(first_seed):
    print(f"{describe_machine()}\n\nSettings:\n\n- first seed: {first_seed}")
    default_delays = list(Limits().retry_delays)
    print(
        f"- `retry_delays`: `[{RETRY_DELAYS[0]}] * {len(RETRY_DELAYS)}` (the default is `{default_delays}`)"
    )
    for title, settings, min_kill_count in SCENARIOS:
        if settings.kill_probability:
            print(f"- {title}: kill probability {settings.kill_probability:g}")
        else:
            uptime = f"mean uptime {settings.mean_uptime_seconds:g} s"
            recovery = "; holds cleared with `recover --absent` and `resume`" * (settings.mode == "reboot")
            print(f"- {title}: {uptime}, at least {min_kill_count:,} kills{recovery}")
    print()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.crashes", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="seed of each scenario's first run (default: 1)")
    first_seed = parser.parse_args().seed
    print_settings(first_seed)
    print_table_row("The daemon is killed", *COUNT_TITLES)
    print("|---|" + "--:|" * len(COUNT_TITLES), flush=True)
    has_failures = False
    with ProcessPoolExecutor(2) as pool:
        results = pool.map(run_scenario, SCENARIOS, itertools.repeat(first_seed))
        for scenario, counts in zip(SCENARIOS, results, strict=True):
            print_table_row(scenario.title, *(f"{count:,}" for count in astuple(counts)))
            has_failures |= counts.has_failures
    sys.exit(has_failures)


if __name__ == "__main__":
    main()
