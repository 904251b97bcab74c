"""A run, from top to bottom: what has landed already, the design, the lanes, the close, the pull request."""

from functools import partial

from crwd.journal.events import NodeLanded, NodeReverted, RunPrepared
from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.state import RunState
from crwd.journal.step_results import PinnedCommit, ReusableWork
from crwd.journal.step_types import AdoptLandingsStep, BaseStep, FindReusableWorkStep, PinTipStep
from crwd.model.base import EMPTY
from crwd.model.evidence import Verification
from crwd.model.plan import Milestone
from crwd.model.run_spec import DraftSpec, LandSpec, MilestoneSpec, SyncSpec
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Escalation, Failure, StopError, WorkflowFailed
from crwd.model.warnings import WarningReason
from crwd.workflows.close import close_milestone
from crwd.workflows.concurrency import run_in_parallel
from crwd.workflows.context import WorkflowContext
from crwd.workflows.design.first_design import create_first_design
from crwd.workflows.design.request import DesignRequest
from crwd.workflows.pull_request import deliver_pull_request
from crwd.workflows.run.draft import draft_plan
from crwd.workflows.steps.base_branch import warn_if_base_is_behind, warn_if_base_moved
from crwd.workflows.steps.paths import RUN_PATH, open_path
from crwd.workflows.steps.pins import get_target_tip, pin_target_tip
from crwd.workflows.steps.reuse import find_landed_nodes
from crwd.workflows.steps.verification import CLEAN_CHECKOUT_HINT, verify_commit


def deliver_run(context: WorkflowContext, state: RunState) -> None:
    """Return if the run has succeeded. Otherwise raise what stops it."""
    with open_path(context, RUN_PATH) as steps:
        match context.spec:
            case DraftSpec(goal=goal):
                draft_plan(context, steps, goal)
            case LandSpec() | SyncSpec():
                _land_all_nodes(context, state)
            case MilestoneSpec(project=project):
                _prepare_run(context, steps, state)
                _land_all_nodes(context, state)
                close_milestone(context, steps.create_scope("close"), state)
                if project.pr_base:
                    deliver_pull_request(context, steps.create_scope("pr"), state, project.pr_base)


def _prepare_run(context: WorkflowContext, steps: StepScope, state: RunState) -> None:
    first_milestone = next(iter(state.design.plans.values()))
    head = steps.run_step(PinTipStep, (), partial(pin_target_tip, context)).commit
    reuse = steps.run_step(
        FindReusableWorkStep, head, partial(_find_reusable_work, context, first_milestone, head)
    )
    request = DesignRequest(first_milestone, head, reuse)
    _, base = run_in_parallel(
        partial(create_first_design, context, state, request) if context.spec.design else lambda: None,
        partial(_verify_base, context, head) if request.issues_to_plan else lambda: None,
    )
    if base and not base.ok:
        steps.run_step(BaseStep, (), partial(_accept_failing_base, context, base))
    steps.run_step_once(AdoptLandingsStep, partial(_adopt_landings, context, state, reuse))


def _find_reusable_work(
    context: WorkflowContext, milestone: Milestone, head: str, attempt: StepAttempt
) -> ReusableWork:
    reuse = find_landed_nodes(context.journal, context.repository, context.spec.plan, head, milestone.by_id)
    warn_if_base_moved(context, attempt, head)
    warn_if_base_is_behind(context, attempt, head)
    for node in reuse.reused_ids:
        detail = f"A different issue landed as {node} in an earlier run, so {node} is built."
        attempt.buffer_warning(WarningReason.ID_REUSED, detail)
    for node in reuse.unproven:
        _warn_of_lost_landing(context, attempt, node)
    return reuse


def _verify_base(context: WorkflowContext, head: str) -> Verification:
    with open_path(context, "base") as steps:
        return verify_commit(context, steps, head, context.project.verify)


def _accept_failing_base(context: WorkflowContext, base: Verification, attempt: StepAttempt) -> PinnedCommit:
    """Hold once, since every lane would exhaust both tiers on this base. A resume accepts it."""
    if not attempt.holds:
        project = context.project
        origin = f", whose base is {project.base}," if project.base else ""
        summary = f"{project.target}{origin} fails before any change: {base.failure}."
        raise StopError(Failure(StopReason.BASE_RED, f"{summary}\n{base.output}\n{CLEAN_CHECKOUT_HINT}"))
    return PinnedCommit(commit=base.commit)


def _adopt_landings(
    context: WorkflowContext, state: RunState, reuse: ReusableWork, attempt: StepAttempt
) -> None:
    """Mark the nodes of `reuse` as landed. The design may have taken hours, so git proves each again."""
    issues = state.load_new_events().milestone.by_id
    attempt.buffer_event(RunPrepared, EMPTY)
    commits = {merged.landing.commit for merged in reuse.integrated}
    proven = context.repository.filter_ancestors(commits, get_target_tip(context))
    for merged in (merged for merged in reuse.integrated if merged.node in issues):
        if merged.landing.reverted_by:
            attempt.buffer_event(NodeReverted, merged.landing, node=merged.node)
            attempt.buffer_warning(WarningReason.ISSUE_REVERTED, merged.landing.describe_revert(merged.node))
            continue
        if merged.landing.commit not in proven:
            _warn_of_lost_landing(context, attempt, merged.node)
            continue
        attempt.buffer_event(NodeLanded, merged.landing, node=merged.node)
        if merged.landing.text_digest != issues[merged.node].text_digest:
            detail = f"{merged.node} was edited after it landed. To build it again, give it a new id."
            attempt.buffer_warning(WarningReason.LANDED_ISSUE_CHANGED, detail)


def _warn_of_lost_landing(context: WorkflowContext, attempt: StepAttempt, node: str) -> None:
    target = context.project.target
    detail = f"{node} landed in an earlier run, but {target} no longer contains it, so it is built again."
    attempt.buffer_warning(WarningReason.INTEGRATION_UNPROVEN, detail)


def _land_all_nodes(context: WorkflowContext, state: RunState) -> None:
    """Run the lanes, and fail with the halt of the design or with the first escalated node."""
    context.services.run_lanes()
    if halt := state.load_new_events().design.halt:
        raise WorkflowFailed(halt)
    for name, node in state.nodes.items():
        if isinstance(node.cause, Escalation):
            raise WorkflowFailed(node.cause.model_copy(update={"detail": f"{name}: {node.cause.detail}"}))
    for node in state.nodes.values():
        if node.status == "blocked" and node.cause:
            advice = "Restore that issue, give it a new id, or remove the dependency."
            raise WorkflowFailed(Escalation(reason=node.cause.reason, detail=f"{node.cause.detail} {advice}"))
