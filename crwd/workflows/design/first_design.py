"""Revision r0 of a run: an earlier run's design if it still applies, or else a new one."""

from dataclasses import replace
from functools import partial

from crwd.journal.events import DesignRevised
from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.state import RunState
from crwd.journal.step_results import CachedDesign, Routing, SpawnDecision
from crwd.journal.step_types import ApproveStep, DecisionStep, FindDesignStep, RouteStep
from crwd.model.agent_outputs import Design
from crwd.model.base import compute_digest
from crwd.model.design_revisions import Revision
from crwd.model.plan import Issue
from crwd.workflows.concurrency import run_in_parallel
from crwd.workflows.context import WorkflowContext
from crwd.workflows.design.conditions import run_done_conditions
from crwd.workflows.design.loop import DesignLoop
from crwd.workflows.design.open_questions import buffer_owner_ask
from crwd.workflows.design.request import DesignRequest
from crwd.workflows.prompts import render_prompt
from crwd.workflows.steps.exploration import Question, explore_questions
from crwd.workflows.steps.guidance import lock_knowledge
from crwd.workflows.steps.paths import open_path
from crwd.workflows.steps.reuse import find_approved_design

EMPTY_DESIGN = Design(decisions=(), issues=(), open_questions=(), risks=(), dispositions=None)


def create_first_design(context: WorkflowContext, state: RunState, request: DesignRequest) -> None:
    with open_path(context, "design") as steps:
        cached = steps.run_step(
            FindDesignStep, request.milestone.design_digest, partial(_find_design, context, request)
        )
        if not (revision := cached.revision):
            request = _gather_background(context, steps, state, request)
            revision = DesignLoop(context, steps, state, request).run_until_approved()
        first = revision.model_copy(update={"number": 0, "signal": None})
        steps.run_step_once(ApproveStep, partial(_adopt_revision, context, first))


def _adopt_revision(context: WorkflowContext, revision: Revision, attempt: StepAttempt) -> None:
    """Ask again what a reused design left unanswered, since an ended run takes no answer."""
    attempt.buffer_event(DesignRevised, revision)
    if revision.source_run != context.run_id:
        with lock_knowledge(context) as knowledge:
            if questions := knowledge.collect_unanswered_questions(revision.source_run):
                buffer_owner_ask(attempt, questions)


def _find_design(context: WorkflowContext, request: DesignRequest, attempt: StepAttempt) -> CachedDesign:
    revision = find_approved_design(context, request.milestone, request.reuse)
    if revision:
        attempt.buffer_event(
            DecisionStep, SpawnDecision(rule="architect", decision="reuse", subject=revision.source_run)
        )
    elif not request.issues_to_plan:
        revision = request.build_revision(context.run_id, request.add_fixed_entries(EMPTY_DESIGN), None, None)
    return CachedDesign(revision=revision)


def _gather_background(
    context: WorkflowContext, steps: StepScope, state: RunState, request: DesignRequest
) -> DesignRequest:
    """Have an explorer read the code of each issue, and run the done conditions meanwhile."""
    issues, scope = request.issues_to_plan, steps.create_scope("background")

    def record_decisions(attempt: StepAttempt) -> Routing:
        for issue in issues:
            attempt.buffer_event(
                DecisionStep, SpawnDecision(rule="background", decision="spawn", subject=issue.id)
            )
        return Routing(routes=())

    scope.run_step(RouteStep, (), record_decisions)
    questions = list(map(_build_background_question, issues))
    explorations, conditions = run_in_parallel(
        partial(explore_questions, context, scope, questions, request.head, state.settings.limits.lanes),
        partial(run_done_conditions, context, request.head, issues),
    )
    return replace(
        request, conditions=conditions.tried, explorations=list(zip(issues, explorations, strict=True))
    )


def _build_background_question(issue: Issue) -> Question:
    digest = compute_digest(issue.id, issue.slice_digest)[:12]
    return Question(digest, render_prompt("background", issue=issue), list(map(str, issue.regions)), issue.id)
