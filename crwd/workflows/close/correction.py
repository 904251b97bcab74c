"""The one correction that follows a rejected crosscheck."""

from itertools import count

from crwd.journal.replay import StepScope
from crwd.journal.step_types import CorrectionStep
from crwd.model.agent_outputs import BuildReport
from crwd.model.call_results import CallResult
from crwd.model.design_revisions import NodeAssignment
from crwd.model.merges import MergeCandidate
from crwd.model.plan import Issue, Milestone
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, FixPacket, StopError
from crwd.policy.calls import classify_turn
from crwd.policy.final_gate import Correction, CrosscheckResult
from crwd.policy.tiers import MAX_RESEARCH_TURNS
from crwd.tools.git.merging import find_conflict_markers
from crwd.workflows.context import WorkflowContext
from crwd.workflows.lane.executor import Executor, TurnInput
from crwd.workflows.lane.research import Researcher
from crwd.workflows.lane.scope import list_verify_edits
from crwd.workflows.steps.workspace import WorkingState


def build_correction(
    context: WorkflowContext, steps: StepScope, milestone: Milestone, rejected: CrosscheckResult
) -> str:
    """Return the correction's commit. Raise `StopError`, with the executor's reason, if it made none."""
    # The issue's text is an input of the executor's step.
    issue = Issue(
        id=f"close:{rejected.head[:8]}",
        title=f"Correct {milestone.title}",
        description=(
            "Every issue of the milestone has landed, and a review of the whole asks for changes. "
            f"See the whole with `git diff {rejected.base}..{rejected.head}`. Fix only the findings."
        ),
        criteria=milestone.criteria,
    )
    assignment = NodeAssignment(issue=issue, regions=())
    start = MergeCandidate(tip=rejected.head, tree=context.repository.get_tree(rejected.head))
    executor, researcher = Executor(context, assignment, start), Researcher(context, assignment)
    turn = TurnInput(findings=rejected.findings)
    for round_index in count():
        round_steps = steps.create_scope(f"r{round_index}")
        call = executor.run_turn(round_steps, "executor", turn, 0)
        if (outcome := classify_turn(call)) != "research" or round_index == MAX_RESEARCH_TURNS:
            break
        turn = researcher.answer_question(round_steps, turn, call.parse_output(BuildReport), executor.state)

    marked_paths = find_conflict_markers(context.repository, rejected.head, executor.state.tree)
    if outcome in ("ready", "self_failed") and not marked_paths:
        executor.commit_work(steps)
    else:
        executor.abandon_work(steps)
    executor.workspace.release_checkout()
    if marked_paths:
        outcome_text = f"The correction left conflict markers in {', '.join(marked_paths)}."
        raise build_pending_error(milestone, rejected, outcome_text)
    if executor.state.head == rejected.head:
        raise build_pending_error(milestone, rejected, _describe_missing_correction(call))
    _record_verify_edits(context, steps, milestone, issue, rejected.head, executor.state)
    return executor.state.head


def build_pending_error(milestone: Milestone, rejected: CrosscheckResult, outcome: str) -> StopError:
    diff = f"git diff {rejected.base}..{rejected.head}"
    fix = FixPacket(findings=rejected.findings, diff=diff, criteria=milestone.criteria)
    detail = f"The crosscheck of the milestone asks for changes. {outcome}"
    return StopError(Failure(StopReason.CROSSCHECK_PENDING, detail, findings=rejected.findings, fix=fix))


def _record_verify_edits(
    context: WorkflowContext,
    steps: StepScope,
    milestone: Milestone,
    issue: Issue,
    base: str,
    state: WorkingState,
) -> None:
    """A correction has no acceptance record, so this step tells the crosscheck and the report."""
    done_when = (command for landed in milestone.issues for command in landed.done_when)
    gated_issue = issue.model_copy(update={"done_when": (*milestone.required_commands, *done_when)})
    steps.run_step(
        CorrectionStep,
        state.head,
        lambda _: Correction(
            commit=state.head, verify_edits=list_verify_edits(context, gated_issue, base, state.tree)
        ),
    )


def _describe_missing_correction(call: CallResult) -> str:
    if call.status != "completed":
        return f"The executor made no correction: {call.detail}."
    report = call.parse_output(BuildReport)
    reason = report.gap or report.research_question or report.summary
    return f"The executor made no correction, and reported {report.outcome}: {reason}"
