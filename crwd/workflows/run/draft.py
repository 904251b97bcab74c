"""Drafting a plan from a goal. It is a run, so its calls are made once and can be paused or cancelled."""

from functools import partial
from pathlib import Path

from crwd.errors import PlanError
from crwd.journal.replay import StepScope
from crwd.journal.step_types import DraftResultStep, DraftStep, RedraftStep
from crwd.model.agent_outputs import Draft
from crwd.model.base import compute_digest
from crwd.model.call_results import CallResult
from crwd.model.plan import PLACEHOLDER_VERIFY
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError
from crwd.tools.plan_file.writer import PlanDraft, render_plan, to_slug
from crwd.workflows.context import WorkflowContext
from crwd.workflows.prompts import render_prompt
from crwd.workflows.steps.agent import call_read_only_agent, require_output
from crwd.workflows.steps.agent_call import CallRequest

MAX_DRAFT_ROUNDS = 3


def get_draft_plan_id(goal: str) -> str:
    return f"draft:{to_slug(goal)[:20].rstrip('-')}-{compute_digest(goal.split())[:8]}"


def draft_plan(context: WorkflowContext, steps: StepScope, goal: str) -> None:
    call: CallResult | None = None
    errors: list[str] = []
    for round_number in range(1, MAX_DRAFT_ROUNDS + 1):
        scope, step_type = steps.create_scope(f"r{round_number}"), RedraftStep if call else DraftStep
        build_request = partial(_build_request, goal, call, errors)
        call = call_read_only_agent(context, scope, step_type, goal, context.spec.start, build_request)
        draft = require_output(call).parse_output(Draft)
        if not (errors := _list_plan_errors(draft)):
            steps.record_result(DraftResultStep, draft)
            return
    detail = "\n".join(
        [f"The architect's plan was still not valid after {MAX_DRAFT_ROUNDS} rounds.", *errors]
    )
    raise StopError(Failure(StopReason.DRAFT_INVALID, detail, source="architect"))


def _build_request(goal: str, previous: CallResult | None, errors: list[str]) -> CallRequest:
    if not previous:
        return CallRequest("draft", "architect", Draft, render_prompt("draft", goal=goal, current=None))
    brief = render_prompt("draft", goal=goal, current=previous.parse_output(Draft))
    return CallRequest(
        "draft", "architect", Draft, brief, render_prompt("draft_fix", errors=errors), previous.thread
    )


def _list_plan_errors(draft: Draft) -> list[str]:
    """Return the plan reader's errors, without their locations in a file that the architect never saw."""
    try:
        render_plan({"verify": PLACEHOLDER_VERIFY}, PlanDraft.from_agent_output(draft), Path("/draft"))
    except PlanError as error:
        return [line.partition(": ")[2] for line in str(error).splitlines()]
    return []
