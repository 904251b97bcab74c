"""Time each `crwctl` command once, on a small and on a large plan, to find the next bottleneck."""

import argparse
import resource
import subprocess
import time

from benchmarks.fixtures import LARGE_PLAN_ISSUE_COUNT, make_overlapping_issue, open_harness, use_shell_agents
from benchmarks.report import describe_machine, format_duration, print_table_header, print_table_row
from benchmarks.runs import CRWCTL, start_daemon

SMALL_PLAN_ISSUE_COUNT = 10
ERROR_EXIT_STATUSES = 2, 4  # The request was refused, or the daemon was unreachable.


def iter_command_lines(harness, issue_count):
    """Yield `crwctl` command lines, and between them set up the state that the next one needs."""
    issues = list(map(make_overlapping_issue, range(issue_count)))
    harness.commit_files({"src/0/core.py": "MINE = True\n"}, branch="mine")
    use_shell_agents(harness, build_command="exec sleep 3600")
    harness.write_plan(*issues)
    yield from ("--help", "daemon status", "role list", "role set critic --effort high", "role unset critic")
    yield from ("init -o -", "plan schema", "check ../plan.json --graph")
    yield from ("check ../plan.json", "run ../plan.json --detach")
    harness.wait_for_row("plan", "build", "started")
    yield from ("ps", "show plan", "show plan --json", "why plan n1")
    yield from ("log plan", "log plan --node n0 --agent")
    yield from ("wait plan --timeout 0", "pause plan", "resume plan")
    harness.write_plan(*issues, make_overlapping_issue(issue_count))
    yield from ("plan update plan ../plan.json", "cancel plan", "wait plan", "show plan --report", "ps --all")
    yield "retry plan n0 --detach"
    harness.client.cancel("plan")
    harness.wait_for_run("plan")
    yield "land ../plan.json --issue n0 --head mine"
    harness.commit_files({"upstream.txt": "The base has moved.\n"})
    yield from ("sync ../plan.json", "gc --dry-run", "gc")


def get_cpu_seconds(daemon):
    """Return the cumulative CPU time of `daemon`, of its children and of this process's children."""
    return sum(daemon.cpu_times()[:4]) + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure_commands(issue_count):
    """Yield each command line with its table cell: its wall and CPU time, or its error message."""
    with open_harness() as harness:
        daemon = start_daemon(harness)
        for command_line in iter_command_lines(harness, issue_count):
            start_cpu_seconds, start_time = get_cpu_seconds(daemon), time.perf_counter()
            result = subprocess.run(
                [CRWCTL, *command_line.split()], cwd=harness.repo, env=harness.env, capture_output=True
            )
            wall_seconds = time.perf_counter() - start_time
            cpu_seconds = get_cpu_seconds(daemon) - start_cpu_seconds
            if result.returncode in ERROR_EXIT_STATUSES:
                yield command_line, result.stderr.decode().strip()
            else:
                yield command_line, f"{format_duration(wall_seconds)} ({format_duration(cpu_seconds)})"


def main():
    argparse.ArgumentParser(prog="python -m benchmarks.commands", description=__doc__).parse_args()
    print(f"{describe_machine()}; wall time, and in parentheses the CPU time of client and daemon\n")
    print_table_header("`crwctl`", f"{SMALL_PLAN_ISSUE_COUNT} issues", f"{LARGE_PLAN_ISSUE_COUNT:,} issues")
    small_plan_cells = dict(measure_commands(SMALL_PLAN_ISSUE_COUNT))
    for command_line, large_plan_cell in measure_commands(LARGE_PLAN_ISSUE_COUNT):
        print_table_row(f"`{command_line}`", small_plan_cells[command_line], large_plan_cell)


if __name__ == "__main__":
    main()
