"""How the time to check and to schedule a plan scales with its issue count."""

from collections import deque
from functools import partial
from pathlib import Path

from benchmarks.fixtures import LARGE_PLAN_ISSUE_COUNT, make_overlapping_issue, open_harness, use_shell_agents
from benchmarks.report import compare_durations
from benchmarks.timing import measure_medians
from crwd.dag.admission import Admission
from crwd.dag.dependencies import build_graph
from crwd.dag.regions import compute_lock_keys
from crwd.service.memory import configure_gc
from crwd.tools.plan_file import read_plan
from tests.support.harness import make_issue

BASELINE_ISSUE_COUNT = 1000
MAX_LANES = 8
CHECK_REPEAT_COUNT, SCHEDULE_REPEAT_COUNT = 3, 7
MAX_TIME_RATIO = 12
ISSUE_FACTORY_BY_SHAPE = {
    "wide": lambda index: make_issue(f"n{index}"),
    "deep": lambda index: make_issue(f"n{index}", after=[f"n{index - 1}"] if index else []),
    "overlapping": make_overlapping_issue,
}


def measure_plan_scaling():
    configure_gc()  # The scheduler runs in this process, so it needs the daemon's GC settings.
    with open_harness() as harness:
        use_shell_agents(harness)
        harness.client.start()
        for shape, issue_factory in ISSUE_FACTORY_BY_SHAPE.items():
            plans = [
                harness.write_plan(*map(issue_factory, range(issue_count)), name=f"of-{issue_count}")
                for issue_count in (LARGE_PLAN_ISSUE_COUNT, BASELINE_ISSUE_COUNT)
            ]
            sizes = f"{LARGE_PLAN_ISSUE_COUNT:,} {shape} issues, against {BASELINE_ISSUE_COUNT:,}"
            checks = [partial(harness.client.check, plan) for plan in plans]
            medians = measure_medians(CHECK_REPEAT_COUNT, *checks)
            yield compare_durations(f"`check` of {sizes}", *medians, max_ratio=MAX_TIME_RATIO)
            schedules = [partial(simulate_schedule, read_plan(Path(plan)).milestones[0]) for plan in plans]
            medians = measure_medians(SCHEDULE_REPEAT_COUNT, *schedules)
            yield compare_durations(f"Scheduling {sizes}", *medians, max_ratio=MAX_TIME_RATIO)


def simulate_schedule(milestone):
    """Make the scheduler calls that DagActor makes in a run whose nodes land in the order that they start."""
    lock_keys = {issue.id: compute_lock_keys(issue.regions) for issue in milestone.issues}
    admission = Admission(build_graph(milestone, None), lock_keys, MAX_LANES)
    running_nodes = deque(admission.admit_nodes())
    while running_nodes:
        admission.mark_landed(running_nodes.popleft())
        running_nodes.extend(admission.admit_nodes())
    assert not admission.unfinished
