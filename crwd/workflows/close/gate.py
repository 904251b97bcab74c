"""The final gate: the required commands, `verify`, every `done_when` and, for a visible surface, QA."""

from functools import partial

from crwd.journal.replay import StepScope
from crwd.journal.step_types import FinalGateStep, QaStep, VerifyStep
from crwd.model.plan import Milestone
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError
from crwd.policy.final_gate import QA_SURFACES, FinalGateResult
from crwd.workflows.close.qa import run_qa
from crwd.workflows.context import WorkflowContext
from crwd.workflows.steps.verification import Checks, has_cached_pass, run_checks


def run_final_gate(
    context: WorkflowContext, steps: StepScope, milestone: Milestone, head: str
) -> FinalGateResult:
    required_commands = milestone.required_commands or context.project.verify
    # The other commands are no inputs: a new digest would repeat the paid calls of a close that is in flight.
    verification = steps.run_step(
        VerifyStep,
        (head, required_commands, ()),
        lambda attempt: run_checks(context, attempt, head, _select_checks(context, milestone, head)),
    )
    qa = None
    if verification.ok and QA_SURFACES.intersection(surface.lower() for surface in milestone.surfaces):
        inputs = head, milestone.design_digest, milestone.surfaces, milestone.grade
        qa = steps.run_step(QaStep, inputs, partial(run_qa, context, milestone, head))
    return steps.record_result(FinalGateStep, FinalGateResult(head=head, verification=verification, qa=qa))


def _select_checks(context: WorkflowContext, milestone: Milestone, head: str) -> Checks:
    """Return the checks of one job, so that setup runs once."""
    required, verify = milestone.required_commands, context.project.verify
    done_when = tuple(dict.fromkeys(command for issue in milestone.issues for command in issue.done_when))
    build_checks = partial(Checks, needs_empty_kept_paths=bool(context.project.keep))
    # A done condition may need what `verify` builds.
    if required and not done_when and has_cached_pass(context, head, build_checks(verify)):
        return build_checks(required)
    return build_checks((*required, *(command for command in verify if command not in required)), done_when)


def require_gate_pass(gate: FinalGateResult) -> None:
    if not gate.verification.ok:
        detail = f"The final gate failed at {gate.head[:12]}: {gate.verification.failure}."
        raise StopError(Failure(StopReason.FINAL_GATE_TEST_FAILED, detail, output=gate.verification.output))
    if gate.qa and not gate.ok:
        reason = StopReason.QA_INCONCLUSIVE if gate.qa.state == "INCONCLUSIVE" else StopReason.QA_FAILED
        raise StopError(Failure(reason, f"QA's verdict is {gate.qa.state}: {gate.qa.summary}"))
