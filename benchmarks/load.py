"""A daemon with many plans: its memory, its latency, its idle CPU time and its memory growth."""

import math
import os
import select
import time
from functools import partial
from itertools import islice

from benchmarks.fixtures import (
    LARGE_REPOSITORY_FILE_COUNT,
    commit_source_files,
    make_ids,
    open_harness,
    use_shell_agents,
)
from benchmarks.report import Measurement, compare_durations
from benchmarks.runs import CRWCTL, assert_nodes_landed, run_command, start_daemon, wait_for_success
from benchmarks.timing import measure_medians
from tests.support.fake_agent import TIMEOUT_SECONDS

PLAN_COUNT, LANES_PER_PLAN = 8, 8
LANE_COUNT = PLAN_COUNT * LANES_PER_PLAN
LONG_RUN_NODE_COUNT = 300
PS_REPEAT_COUNT = 11
IDLE_WARMUP_SECONDS, IDLE_SAMPLE_SECONDS = 1, 5
MAX_RSS_MB = 150
# The allocator alone changes the resident set size by up to 2%.
MAX_RSS_GROWTH_RATIO = 1.02


def measure_load(node_count):
    yield from measure_live_lanes()
    yield from measure_memory_growth(node_count)
    yield from measure_long_run()


def start_plans(harness, prefix):
    """Start PLAN_COUNT plans, and return the node ids of each by run id."""
    plans = {plan: make_ids(LANES_PER_PLAN, f"{plan}-") for plan in make_ids(PLAN_COUNT, prefix)}
    return {
        harness.start_run(*node_ids, name=plan, cap=LANES_PER_PLAN): node_ids
        for plan, node_ids in plans.items()
    }


def get_rss_mb(daemon):
    return daemon.memory_info().rss / 1e6


def measure_idle_cpu(workload, daemon):
    time.sleep(IDLE_WARMUP_SECONDS)
    start_cpu_seconds = sum(daemon.cpu_times()[:2])
    time.sleep(IDLE_SAMPLE_SECONDS)
    cpu_seconds = sum(daemon.cpu_times()[:2]) - start_cpu_seconds
    return Measurement(workload, f"watched for {IDLE_SAMPLE_SECONDS} s", cpu_seconds, target=0, unit=" s")


def measure_live_lanes():
    with open_harness() as busy_harness, open_harness() as idle_harness:
        # Each agent writes one byte to the FIFO when it starts.
        os.mkfifo(fifo_path := busy_harness.root / "started.fifo")
        use_shell_agents(busy_harness, f"echo > '{fifo_path}'; exec sleep 3600", lanes=LANE_COUNT)
        with open(fifo_path, "r+b", buffering=0) as fifo:
            start_plans(busy_harness, "live")
            for started_count in range(LANE_COUNT):
                assert select.select([fifo], [], [], TIMEOUT_SECONDS)[0], (
                    f"Only {started_count} of {LANE_COUNT} agents started within {TIMEOUT_SECONDS} s."
                )
                fifo.read(1)
        daemon, load = start_daemon(busy_harness), f"{PLAN_COUNT} plans and {LANE_COUNT} live lanes"
        idle_harness.client.start()
        ps_calls = [partial(run_command, harness, CRWCTL, "ps") for harness in (busy_harness, idle_harness)]
        medians = measure_medians(PS_REPEAT_COUNT, *ps_calls)
        yield compare_durations(f"`ps` with {load}, against none", *medians, max_ratio=2)
        details = f"{daemon.num_threads()} threads"
        yield Measurement(f"Memory with {load}", details, get_rss_mb(daemon), MAX_RSS_MB, unit=" MB")
        yield measure_idle_cpu(f"CPU while {LANE_COUNT} agents are silent", daemon)


def measure_memory_growth(node_count):
    with open_harness() as harness:
        use_shell_agents(harness, lanes=LANE_COUNT)
        daemon, rss_samples = start_daemon(harness), []
        round_count = math.ceil(node_count / LANE_COUNT)
        for round_index in range(round_count):
            node_ids_by_run = start_plans(harness, f"round{round_index}-")
            for view in wait_for_success(harness, *node_ids_by_run):
                assert_nodes_landed(harness, node_ids_by_run[view["run"]], view["target"])
            rss_samples.append(get_rss_mb(daemon))
        half_round_count = round_count // 2
        midpoint_rss, final_rss = rss_samples[half_round_count - 1], rss_samples[-1]
        yield Measurement(
            f"Memory after {round_count * LANE_COUNT:,} nodes, against {half_round_count * LANE_COUNT:,}",
            f"{final_rss:.1f} MB against {midpoint_rss:.1f} MB",
            final_rss / midpoint_rss,
            MAX_RSS_GROWTH_RATIO,
        )
        yield measure_idle_cpu("CPU once every run has ended", daemon)


def measure_long_run():
    """Measure peak memory. A node may retain memory in proportion to the repository until its run ends."""
    with open_harness() as harness:
        commit_source_files(harness, LARGE_REPOSITORY_FILE_COUNT)
        use_shell_agents(harness)
        daemon = start_daemon(harness)
        run = harness.start_run(*make_ids(LONG_RUN_NODE_COUNT), cap=LANES_PER_PLAN)
        landings = (row for row in harness.client.log(run, follow=True) if row["status"] == "landed")
        rss_samples = [get_rss_mb(daemon) for _ in islice(landings, LONG_RUN_NODE_COUNT)]
        wait_for_success(harness, run)
        yield Measurement(
            f"Most memory in one run of {LONG_RUN_NODE_COUNT} nodes on {LARGE_REPOSITORY_FILE_COUNT:,} files",
            f"{rss_samples[LONG_RUN_NODE_COUNT // 2]:.1f} MB half-way",
            max(rss_samples),
            MAX_RSS_MB,
            unit=" MB",
        )
