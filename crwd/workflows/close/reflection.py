"""The architect's comparison of what was built with its design."""

from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.state import RunState
from crwd.journal.step_types import ReflectionCallStep, ReflectionStep
from crwd.model.agent_outputs import Reflection
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure
from crwd.policy.final_gate import CloseResult
from crwd.policy.replanning import Mismatch
from crwd.workflows.context import WorkflowContext
from crwd.workflows.design.replan import build_replan_input, run_replan
from crwd.workflows.prompts import render_prompt
from crwd.workflows.steps.agent import call_read_only_agent, require_output
from crwd.workflows.steps.agent_call import CallRequest
from crwd.workflows.steps.guidance import lock_knowledge
from crwd.workflows.steps.reuse import find_earlier_pass


def run_reflection(
    context: WorkflowContext, steps: StepScope, state: RunState, close: CloseResult
) -> Reflection | None:
    """Return None if no architect designed the milestone."""
    revision = state.design.revision
    if not revision or not revision.audit:
        return None

    def build_request() -> CallRequest:
        issues = state.delivered_milestone.by_id
        with lock_knowledge(context) as knowledge:
            instruction = render_prompt(
                "reflect",
                decisions=revision.list_decisions(issues),
                answers=knowledge.list_answers(issues),
                misalignments=knowledge.misalignments.values(),
                base=close.crosscheck.base,
                head=close.tip,
            )
        return CallRequest("reflect", "architect", Reflection, "", instruction, revision.architect)

    def call_architect(attempt: StepAttempt) -> Reflection:
        if earlier := find_earlier_pass(
            context, attempt, ReflectionStep, lambda result: result.verdict == "ALIGNED"
        ):
            return earlier
        attempt.record_start()
        call = call_read_only_agent(
            context, attempt.steps, ReflectionCallStep, revision.design_digest, close.tip, build_request
        )
        return require_output(call).parse_output(Reflection)

    return steps.run_step(ReflectionStep, (revision.design_digest, close.tip), call_architect)


def propose_correction(
    context: WorkflowContext, steps: StepScope, state: RunState, tip: str, reflection: Reflection
) -> Failure:
    current = state.design.revision
    assert current
    mismatches = [
        Mismatch(
            node=", ".join(item.affected_nodes), revision=None, text=f"{item.decision_id}: {item.observed}"
        )
        for item in reflection.misaligned
    ]
    replan_input = build_replan_input(state, current, ("reflection_misaligned",), tip, mismatches)
    proposed = run_replan(context, steps, state, current, replan_input).design
    new_decisions = [decision for decision in proposed.decisions if decision not in current.design.decisions]
    lines = [
        "The milestone is closed, but its architect finds that it departs from the design.",
        *(f"Observed, {mismatch.text}" for mismatch in mismatches),
        *(f"Proposed, {decision.id}: {decision.change}" for decision in new_decisions),
        *(f"Risk: {risk}" for risk in proposed.risks if risk not in current.design.risks),
    ]
    return Failure(StopReason.REPLAN_CORRECTION, "\n".join(lines))
