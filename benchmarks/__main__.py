"""Measure crwd against its performance targets, and print a Markdown table."""

import argparse
import sys
import time
import traceback

from benchmarks import chain, cli_latency, load, milestone, peer, scale, steps
from benchmarks.report import describe_machine, print_table_header, print_table_row

BENCHMARKS = {
    "schedule": lambda _: milestone.measure_schedule(),
    "verifications": lambda _: milestone.measure_verification_count(),
    "peer": lambda _: peer.compare_with_bernstein(),
    "node": lambda _: chain.measure_node_overhead(),
    "steps": lambda _: steps.compare_with_dbos(),
    "ps": lambda _: cli_latency.measure_ps(),
    "scale": lambda _: scale.measure_plan_scaling(),
    "history": lambda _: cli_latency.measure_large_journal(),
    "load": lambda options: load.measure_load(options.nodes),
}


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)} (default: all)")
    parser.add_argument(
        "--nodes",
        type=int,
        default=10_000,
        help="number of nodes that `load` delivers (default: %(default)s)",
    )
    options = parser.parse_args()
    if unknown_names := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"unknown benchmark {unknown_names[0]!r}; choose from {', '.join(BENCHMARKS)}")
    if options.nodes <= load.LANE_COUNT:
        parser.error(f"--nodes is {options.nodes}, but must exceed the {load.LANE_COUNT} nodes of one round")
    return options


def main():
    options, start_time, has_failed = parse_options(), time.monotonic(), False
    print(f"{describe_machine()}\n")
    print_table_header("Benchmark", "Work", "Measured", "Figure", "Target", "Met")
    for name in options.names or BENCHMARKS:
        try:
            for measurement in BENCHMARKS[name](options):
                print_table_row(f"`{name}`", *measurement.format_cells())
        except Exception:  # One failure must not discard the other benchmarks, which take minutes.
            traceback.print_exc()
            print_table_row(f"`{name}`", "", "could not be measured", "", "", "**no**")
            has_failed = True
    print(f"\nMeasured in {time.monotonic() - start_time:.0f} s.")
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
