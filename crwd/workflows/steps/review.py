"""The review of exactly one tree."""

from collections.abc import Callable

from crwd.journal.events import WorkSaved
from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.step_types import ReviewStep
from crwd.model.agent_outputs import CallKind, Review
from crwd.model.base import compute_digest
from crwd.model.design_revisions import NodeAssignment
from crwd.model.evidence import ReviewResult
from crwd.model.roles import RoleName
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError
from crwd.policy.scope import fold_paths
from crwd.tools.git.checkout import Checkout, SnapshotError
from crwd.workflows.context import WorkflowContext
from crwd.workflows.prompts import render_prompt
from crwd.workflows.services import ReviewJob, ReviewOutcome
from crwd.workflows.steps.agent import raise_on_call_failure, record_call
from crwd.workflows.steps.agent_call import AgentCall, CallRequest
from crwd.workflows.steps.guidance import render_guidance
from crwd.workflows.steps.workspace import REVIEWER_PREFIX, WorkingState, Workspace

# Appended to a review's name for the fallback's call.
FALLBACK_SUFFIX = "/fallback"
DISTURBANCE_DETAILS = {
    StopReason.UNIT_CHECK_HEAD_MOVED: "The checkout's HEAD moved: an agent committed or switched branches.",
    StopReason.UNIT_CHECK_TREE_MOVED: "The checkout no longer has the tree that was to be reviewed.",
    StopReason.UNIT_CHECK_WORKTREE_CHANGED: "The checkout's files changed while they were being reviewed.",
}
_AUTHOR_DISTURBANCES = StopReason.UNIT_CHECK_HEAD_MOVED, StopReason.UNIT_CHECK_TREE_MOVED


def run_review_job(context: WorkflowContext, job: ReviewJob) -> ReviewOutcome:
    """Call the reviewer, and the fallback if the reviewer's quota is exhausted. ReviewActor runs this."""
    checkout = context.checkouts.lease_checkout("agent", job.holder)
    kind: CallKind = "crosscheck" if job.role == "crosscheck" else "review"
    reviewers: list[tuple[RoleName, str]] = [
        (job.role, job.name),
        ("unit-check-fallback", job.name + FALLBACK_SUFFIX),
    ]
    results = []
    for role, name in reviewers:
        head = job.head if job.base else None
        request = CallRequest(kind, role, Review, job.prompt, node=job.node, base=job.base, head=head)
        call = AgentCall(context, name, request, checkout)
        results.append(call.execute_call())
        disturbance = _find_disturbance(checkout, job.head, job.tree, StopReason.UNIT_CHECK_WORKTREE_CHANGED)
        if disturbance or results[-1].cause != "quota" or not call.authorization.has_fallback:
            break
    return ReviewOutcome(calls=tuple(results), disturbance=disturbance)


def review_change(
    context: WorkflowContext,
    steps: StepScope,
    assignment: NodeAssignment,
    state: WorkingState,
    *,
    base: str,
    is_committed: bool,
    prepare_author_checkout: Callable[[StepAttempt], Checkout] | None = None,
    is_snapshot_fresh: bool = False,
    on_start: Callable[[], object] = lambda: None,
    **template_variables: object,
) -> ReviewResult:
    """Review the whole change from `base` to `state`: as staged files or, with `is_committed`, as commits.

    The reviewer gets a checkout of its own, which has nothing that the author left outside `state.tree`. With
    `is_snapshot_fresh`, that tree was just read from the author's files. `template_variables` are
    `out_of_scope` and `verify_edits`, and optionally `reports` and `last_findings`.
    """
    node = assignment.issue.id
    reviewed = state if is_committed else WorkingState(base, state.tree)
    workspace = Workspace(context, REVIEWER_PREFIX + compute_digest(steps.prefix)[:12], purpose="read")

    def check_author_checkout(attempt: StepAttempt) -> None:
        if attempt.is_started or not prepare_author_checkout:
            return
        author_workspace = Workspace(context, node)
        if attempt.holds and attempt.holds[-1].reason in _AUTHOR_DISTURBANCES:
            author_workspace.release_checkout()  # Its files were saved with the hold.
        checkout, expected_tree = prepare_author_checkout(attempt), None if is_snapshot_fresh else state.tree
        disturbance = _find_disturbance(checkout, state.head, expected_tree, StopReason.UNIT_CHECK_TREE_MOVED)
        _stop_if_disturbed(attempt, disturbance, author_workspace, state)

    def run_review(attempt: StepAttempt) -> ReviewResult:
        check_author_checkout(attempt)
        attempt.record_start()
        on_start()
        checkout = workspace.prepare_checkout(attempt, compute_digest(attempt.name), reviewed)
        prompt = render_prompt(
            "review",
            assignment=assignment,
            base=base,
            head=state.head,
            is_committed=is_committed,
            changed_paths=fold_paths(context.repository.list_changed_paths(base, state.tree)),
            guidance=render_guidance(context, assignment),
            **template_variables,
        )
        job = ReviewJob(
            name=attempt.name,
            node=node,
            role="unit-check",
            prompt=prompt,
            holder=checkout.holder,
            head=reviewed.head,
            tree=reviewed.tree,
            base=base if is_committed else None,
        )
        outcome = context.services.request_review(job)
        for call in outcome.calls:
            record_call(attempt, call)
        _stop_if_disturbed(attempt, outcome.disturbance, workspace, reviewed)
        raise_on_call_failure(attempt, outcome.final_call)
        return ReviewResult(
            step=attempt.name,
            tree=state.tree,
            mode="committed" if is_committed else "uncommitted",
            review=outcome.calls[-1].parse_output(Review),
            calls=tuple(call.drop_output() for call in outcome.calls),
        )

    try:
        return steps.run_step(ReviewStep, (assignment.input_digest, state, base, is_committed), run_review)
    finally:
        workspace.release_checkout()


def _stop_if_disturbed(
    attempt: StepAttempt, disturbance: StopReason | None, workspace: Workspace, state: WorkingState
) -> None:
    if disturbance:
        if saved := workspace.save_work(disturbance.removeprefix("unit_check_"), state):
            attempt.buffer_event(WorkSaved, saved)
        detail = f"{DISTURBANCE_DETAILS[disturbance]} Answering restores the checkout, and reviews it again."
        raise StopError(Failure(disturbance, detail, source="unit_check"))


def _find_disturbance(
    checkout: Checkout, head: str, tree: str | None, tree_reason: StopReason
) -> StopReason | None:
    """Compare `checkout` with `head` and, if it is given, `tree`."""
    if checkout.get_head() != head:
        return StopReason.UNIT_CHECK_HEAD_MOVED
    try:
        return tree_reason if tree and checkout.snapshot_tree() != tree else None
    except SnapshotError:
        return tree_reason
