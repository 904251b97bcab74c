"""Merging accepted heads, and moving the target."""

from collections.abc import Sequence

from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.step_results import RefUpdateResult
from crwd.journal.step_types import MoveTargetStep
from crwd.model.merges import BatchMerge, Landing, MergeCandidate, RefMove, Submission
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError
from crwd.tools.git.merging import apply_change, merge_commits
from crwd.workflows.context import WorkflowContext
from crwd.workflows.steps.commit_message import build_merge_message
from crwd.workflows.steps.paths import acquire_slot
from crwd.workflows.steps.pins import get_target_tip, pin_object


def merge_batch(
    context: WorkflowContext, submissions: Sequence[Submission], base_commit: str | None
) -> BatchMerge:
    """Merge `submissions` in order onto `base_commit`, that of the batch ahead, or else the target's tip."""
    tip = commit = base_commit or get_target_tip(context)
    landings, conflicts, clashes = {}, {}, []
    for submission in submissions:
        candidate = merge_head(context, submission, commit)
        if candidate.commit:
            commit = candidate.commit
            landings[submission.node] = Landing.from_submission(submission, commit)
        elif commit == tip and not base_commit:
            conflicts[submission.node] = candidate
        else:
            clashes.append(submission.node)
    return BatchMerge(tip=tip, commit=commit, landings=landings, conflicts=conflicts, clashes=tuple(clashes))


def merge_head(context: WorkflowContext, submission: Submission, tip: str) -> MergeCandidate:
    repository, head, base = context.repository, submission.head, submission.base
    if base and base != tip and not repository.is_ancestor(base, tip):
        # A merge would restore the commits that were dropped from the target.
        return rebase_work(context, submission.node, base, head, tip)
    message = submission.message
    fork_point = base if base == tip else repository.find_merge_base(tip, head)
    if fork_point == head:  # The target contains it already.
        return MergeCandidate(tip=tip, tree=repository.get_tree(tip), commit=tip)
    if fork_point == tip and (message is None or repository.get_commit(head) == ((tip,), message)):
        return MergeCandidate(tip=tip, tree=repository.get_tree(head), commit=head)
    tree, conflicts = merge_commits(repository, tip, head)
    if message is None:
        parents, message = [tip, head], build_merge_message(context, submission.node, submission.title)
    elif tree != repository.get_tree(tip) or conflicts:
        parents = [tip]
    else:  # Another commit has made the same change.
        return MergeCandidate(tip=tip, tree=tree, commit=tip)
    commit = repository.create_commit(tree, parents, message, signed=not conflicts)
    pin_object(context, submission.node, "candidate", commit)
    return MergeCandidate(tip=tip, tree=tree, commit=None if conflicts else commit, conflicts=conflicts)


def rebase_work(context: WorkflowContext, node: str, base: str | None, head: str, tip: str) -> MergeCandidate:
    """Apply the change from `base` to `head` to `tip`, as pending work. `base` defaults to the fork point."""
    repository = context.repository
    tree, conflicts = (
        apply_change(repository, base, head, tip) if base else merge_commits(repository, tip, head)
    )
    commit = repository.create_commit(tree, [tip], f"Pending work on {node}", signed=False)
    pin_object(context, node, "candidate", commit)
    return MergeCandidate(tip=tip, tree=tree, conflicts=conflicts)


def update_target(context: WorkflowContext, move: RefMove, reflog_message: str) -> bool:
    """Compare and swap the target, under a "move" slot. Return False if it is no longer at `move.tip`."""
    repository, target = context.repository, context.project.target
    if usage := repository.find_branch_usage(target):
        detail = f"{target} is {usage}, and crwd never moves a branch that is in use. Switch away from it."
        raise StopError(Failure(StopReason.TARGET_CHECKED_OUT, detail))
    if repository.move_branch(target, move.commit, move.tip, f"crwd: {reflog_message}"):
        return True
    # The daemon may have been killed just after it made this move.
    return repository.is_ancestor(move.commit, get_target_tip(context))


def move_target(
    context: WorkflowContext, steps: StepScope, tip: str, commit: str, reflog_message: str
) -> bool:
    """Move the target from `tip` to a `commit` that was verified outside the landing queue."""

    def run_move(attempt: StepAttempt) -> RefUpdateResult:
        move = RefMove(tip=tip, commit=commit, landings={})
        acquire_slot(context, attempt, "move", move)  # Its row is the intent, and a cancel waits for it.
        return RefUpdateResult(moved=update_target(context, move, reflog_message))

    return steps.run_step(MoveTargetStep, (tip, commit), run_move).moved
