"""The range of commits that a milestone's crosscheck reviews."""

from itertools import takewhile

from crwd.journal.state import RunState
from crwd.journal.step_results import PinnedCommit
from crwd.tools.git.merging import merge_commits
from crwd.workflows.close.landings import collect_landings
from crwd.workflows.context import WorkflowContext
from crwd.workflows.steps.base_branch import find_base_tip
from crwd.workflows.steps.pins import pin_object
from crwd.workflows.steps.reuse import list_related_runs


def pin_range_start(context: WorkflowContext, state: RunState, tip: str) -> PinnedCommit:
    """Pin the target as it was before the milestone's first landing, merged with what the base has of it."""
    repository = context.repository
    start = _find_first_start(context, state, tip)
    fork_point = (base_tip := find_base_tip(context)) and repository.find_merge_base(base_tip, tip)
    # If the base has the whole target, leaving its part out would leave nothing to review.
    if fork_point and fork_point != tip and not repository.is_ancestor(fork_point, start):
        if repository.is_ancestor(start, fork_point):
            start = fork_point
        else:
            tree, message = (
                merge_commits(repository, start, fork_point).tree,
                "The target without this milestone",
            )
            start = repository.create_commit(tree, [start, fork_point], message, signed=False)
    pin_object(context, None, "range", start)
    return PinnedCommit(commit=start)


def _find_first_start(context: WorkflowContext, state: RunState, tip: str) -> str:
    spec = context.spec
    # No close has accepted what these landed, even if the plan no longer lists it.
    unclosed_runs = takewhile(
        lambda run: run.final_state != "succeeded" or run.lands_head,
        (
            run
            for run in list_related_runs(context.journal, context.repository, spec.plan)
            if run.milestone == spec.milestone
        ),
    )
    runs = {*(key.run for key in collect_landings(context, state)), *(run.id for run in unclosed_runs)}
    events = sorted(
        map(context.journal.get_start_event, {context.run_id, *runs}), key=lambda event: event.seq
    )
    repository, first_start = context.repository, events[0].payload.start
    if repository.is_ancestor(first_start, tip):
        return first_start
    # A target that was reset or rebased has lost its starts, but still has their fork points.
    known_starts = (event.payload.start for event in events if repository.resolve_commit(event.payload.start))
    fork_points = (repository.find_merge_base(start, tip) for start in known_starts)
    return next(filter(None, fork_points), context.spec.start)
