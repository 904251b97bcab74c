"""Questions about the repository, answered by explorers."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from crwd.journal.replay import StepScope
from crwd.journal.step_types import ExploreStep
from crwd.model.agent_outputs import Exploration, Finding
from crwd.model.call_results import CallResult
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError, WorkflowSuspended
from crwd.policy.questions import ExplorationResult
from crwd.workflows.concurrency import run_concurrently
from crwd.workflows.context import WorkflowContext
from crwd.workflows.prompts import render_prompt
from crwd.workflows.steps.agent import call_read_only_agent
from crwd.workflows.steps.agent_call import CallRequest
from crwd.workflows.steps.paths import open_path


class Question(NamedTuple):
    digest: str
    text: str
    files: Sequence[str] = ()
    node: str | None = None
    # For an executor's research: the findings that it is fixing.
    findings: Sequence[Finding] = ()


def explore_question(
    context: WorkflowContext, steps: StepScope, question: Question, head: str
) -> ExplorationResult:
    """Ask an explorer at `head`, and a second one if the first gives no valid output."""

    def build_request() -> CallRequest:
        prompt = render_prompt("explore", question=question, head=head)
        return CallRequest("explore", "explorer", Exploration, prompt, node=question.node)

    calls: list[CallResult] = []
    for scope in (steps, steps.create_scope("retry")):
        calls.append(call_read_only_agent(context, scope, ExploreStep, question.digest, head, build_request))
        if calls[-1].status == "completed":
            break
    return ExplorationResult(
        digest=question.digest,
        question=question.text,
        answer=calls[-1].parse_output(Exploration) if calls[-1].status == "completed" else None,
        calls=tuple(call.name for call in calls),
        tokens=sum(call.tokens for call in calls),
    )


def explore_questions(
    context: WorkflowContext, steps: StepScope, questions: Sequence[Question], head: str, max_concurrent: int
) -> list[ExplorationResult]:
    """Explore each question on a path of its own. Missing answers stop the run only if all are missing."""
    suspensions: list[WorkflowSuspended] = []

    def explore_on_path(question: Question) -> ExplorationResult:
        if suspensions:  # In an outage, the remaining calls would only be held too.
            raise suspensions[0]
        try:
            with open_path(context, f"{steps.prefix}/{question.digest}") as own_steps:
                return explore_question(context, own_steps, question, head)
        except WorkflowSuspended as suspension:
            suspensions.append(suspension)
            raise

    results = run_concurrently([partial(explore_on_path, question) for question in questions], max_concurrent)
    if results and not any(result.answer for result in results):
        detail = f"No explorer gave a valid answer in two calls each (last: {results[-1].calls[-1]})."
        raise StopError(Failure(StopReason.NULL_MODEL, detail, source="explorer", is_recorded=True))
    return results
