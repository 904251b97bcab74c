"""The crosscheck: two concurrent reviews of all that the milestone changed."""

from functools import partial

from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.state import RunState
from crwd.journal.step_results import CrosscheckPart
from crwd.journal.step_types import CrosscheckPartStep, CrosscheckStep
from crwd.model.agent_outputs import Review
from crwd.model.plan import Milestone
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Escalation, Failure, StopError
from crwd.policy.final_gate import CrosscheckResult, merge_reviews
from crwd.workflows.concurrency import run_concurrently
from crwd.workflows.context import WorkflowContext
from crwd.workflows.prompts import render_prompt
from crwd.workflows.services import ReviewJob
from crwd.workflows.steps.agent import raise_on_call_failure, record_call
from crwd.workflows.steps.guidance import lock_knowledge, render_milestone_guidance
from crwd.workflows.steps.paths import open_path
from crwd.workflows.steps.review import DISTURBANCE_DETAILS
from crwd.workflows.steps.workspace import lease_read_only_checkout

ASPECTS = ("criteria", "bugs")


def run_crosscheck(
    context: WorkflowContext, steps: StepScope, state: RunState, base: str, head: str
) -> CrosscheckResult:
    milestone = state.delivered_milestone

    def run_reviews(attempt: StepAttempt) -> CrosscheckResult:
        with lock_knowledge(context) as knowledge:
            if not attempt.is_started and (earlier := knowledge.crosscheck_passes.get(attempt.input_digest)):
                # Its base has the same tree as `base`, which this run has pinned.
                return earlier.model_copy(update={"base": base})
        attempt.record_start()
        tasks = [
            partial(_review_range, context, f"{attempt.name}/{aspect}", prompt, base, head)
            for aspect, prompt in _render_prompts(context, milestone, base, head).items()
        ]
        parts = run_concurrently(tasks, len(tasks))
        for part in parts:
            if part.stop:
                raise StopError(Failure(part.stop.reason, part.stop.detail, source=part.stop.source))
        return merge_reviews(base, head, [part.review for part in parts if part.review])

    inputs = context.repository.get_tree(base), head, milestone.design_digest
    return steps.run_step(CrosscheckStep, inputs, run_reviews)


def _render_prompts(context: WorkflowContext, milestone: Milestone, base: str, head: str) -> dict[str, str]:
    """Return the prompt of each aspect."""
    with lock_knowledge(context) as knowledge:
        variables = {
            "milestone": milestone,
            "decisions": knowledge.revision.list_decisions(milestone.by_id) if knowledge.revision else [],
            "guidance": render_milestone_guidance(knowledge, milestone.by_id),
            "earlier_findings": list(knowledge.crosscheck_findings.values()),
            "verify_edits": knowledge.correction_edits.get(head),
        }
    return {
        aspect: render_prompt("crosscheck", aspect=aspect, base=base, head=head, **variables)
        for aspect in ASPECTS
    }


def _review_range(context: WorkflowContext, path: str, prompt: str, base: str, head: str) -> CrosscheckPart:
    def run_review(attempt: StepAttempt) -> CrosscheckPart:
        attempt.record_start()
        with lease_read_only_checkout(context, attempt, head) as checkout:
            job = ReviewJob(
                name=attempt.name,
                node=None,
                role="crosscheck",
                prompt=prompt,
                holder=checkout.holder,
                head=head,
                tree=context.repository.get_tree(head),
                base=base,
            )
            outcome = context.services.request_review(job)
        for call in outcome.calls:
            record_call(attempt, call)
        if outcome.disturbance:
            return _build_failed_part(StopReason.CROSSCHECK_FAILED, DISTURBANCE_DETAILS[outcome.disturbance])
        call = outcome.final_call.model_copy(update={"role_name": "crosscheck"})
        raise_on_call_failure(attempt, call)
        if call.status == "completed":
            return CrosscheckPart(review=call.parse_output(Review))
        reason = StopReason.CROSSCHECK_NO_VERDICT if call.cause == "invalid" else StopReason.CROSSCHECK_FAILED
        return _build_failed_part(reason, f"The crosscheck gave no verdict: {call.detail}.")

    with open_path(context, path) as steps:
        return steps.run_step(CrosscheckPartStep, (base, head), run_review)


def _build_failed_part(reason: StopReason, detail: str) -> CrosscheckPart:
    """Return the failure as a result, so that its calls are recorded and a replay does not repeat them."""
    return CrosscheckPart(stop=Escalation(reason=reason, detail=detail, source="crosscheck"))
