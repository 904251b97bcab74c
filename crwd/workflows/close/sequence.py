"""The steps of the close. Its evidence is valid only for one tip, so a target that moves restarts it."""

from functools import partial

from crwd.errors import CrwdError
from crwd.journal.events import HoldCleared
from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.state import RunState
from crwd.journal.step_types import CloseStep, CommitStep, PinTipStep, RangeStep, ReportStep, RestartCloseStep
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError, WorkflowFailed
from crwd.policy.final_gate import CloseReport, CloseResult, CrosscheckResult, FinalGateResult
from crwd.workflows.close.audit import audit_acceptances, require_close_evidence
from crwd.workflows.close.change_range import pin_range_start
from crwd.workflows.close.correction import build_correction, build_pending_error
from crwd.workflows.close.crosscheck import run_crosscheck
from crwd.workflows.close.gate import require_gate_pass, run_final_gate
from crwd.workflows.close.landings import collect_landings, require_landings
from crwd.workflows.close.reflection import propose_correction, run_reflection
from crwd.workflows.context import WorkflowContext
from crwd.workflows.steps.base_branch import require_intact_base, warn_if_base_moved
from crwd.workflows.steps.merge import move_target
from crwd.workflows.steps.pins import get_target_tip, pin_target_tip

MAX_RESTARTS = 3


class TargetMovedError(CrwdError):
    """The target is no longer at the tip that is being closed."""


def close_milestone(context: WorkflowContext, steps: StepScope, state: RunState) -> None:
    """Close the target's tip. Each restart is journaled, so a replay never returns to an abandoned close."""
    while True:
        close_steps = steps.create_scope(f"c{_count_restarts(context)}")
        try:
            close = _close_current_tip(context, close_steps, state)
        except TargetMovedError:
            close_steps.run_step_once(RestartCloseStep, lambda _: None)
        else:
            return _report_close(context, close_steps, state, close)


def _count_restarts(context: WorkflowContext) -> int:
    """Count all restarts. The limit is on those since the last report: a pull request may need many fixes."""
    restarts = context.journal.list_events(context.run_id, RestartCloseStep)
    last_report_seq = max(
        (event.seq for event in context.journal.list_events(context.run_id, ReportStep)), default=0
    )
    if sum(event.seq > last_report_seq for event in restarts) > MAX_RESTARTS:
        detail = (
            f"{context.project.target} moved {1 + MAX_RESTARTS} times in a row before it could be closed."
        )
        raise StopError(Failure(StopReason.FINAL_GATE_UNSETTLED, detail))
    return len(restarts)


def _close_current_tip(context: WorkflowContext, steps: StepScope, state: RunState) -> CloseResult:
    tip = steps.run_step(PinTipStep, (), partial(pin_target_tip, context)).commit
    # A hold may have lasted for hours, or been fixed by a commit. After only a crash, calls are adopted.
    if not state.load_new_events().holds.open:
        cleared_count = len(context.journal.list_events(context.run_id, HoldCleared))
        _require_same_tip(context, steps.create_scope(f"lift{cleared_count}"), tip)
    try:
        with steps.apply_recovery():
            close = _collect_evidence(context, steps, state, tip)
    except WorkflowFailed as failed:
        if get_target_tip(context) != tip:
            raise TargetMovedError from failed
        raise
    if get_target_tip(context) != close.tip:
        raise TargetMovedError
    return close


def _require_same_tip(context: WorkflowContext, steps: StepScope, tip: str) -> None:
    """Check the target before paying for more calls. The close's own correction does not count as a move."""
    current = steps.run_step(PinTipStep, (), partial(pin_target_tip, context)).commit
    if current == tip:
        return
    corrections = (
        event.payload for event in context.journal.list_events(context.run_id, CommitStep) if not event.node
    )
    if (tip, current) not in ((correction.parent, correction.commit) for correction in corrections):
        raise TargetMovedError


def _collect_evidence(context: WorkflowContext, steps: StepScope, state: RunState, tip: str) -> CloseResult:
    require_landings(context, steps, state, tip)
    require_intact_base(context, steps, tip, collect_landings(context, state))
    gate = run_final_gate(context, steps, state.delivered_milestone, tip)
    require_gate_pass(gate)
    _require_same_tip(context, steps.create_scope("gated"), tip)
    base = steps.run_step(RangeStep, tip, lambda _: pin_range_start(context, state, tip)).commit
    crosscheck = run_crosscheck(context, steps, state, base, tip)
    if crosscheck.verdict != "verified":
        _require_same_tip(context, steps.create_scope("rejected"), tip)
        gate, crosscheck = _land_correction(context, steps.create_scope("fix"), state, crosscheck)
    # Again, since the reviews may have taken an hour.
    require_intact_base(context, steps, gate.head, collect_landings(context, state))
    close = CloseResult(tip=gate.head, gate=gate, crosscheck=crosscheck, corrected=gate.head != tip)

    def record_close(attempt: StepAttempt) -> CloseResult:
        require_close_evidence(context, close)
        warn_if_base_moved(context, attempt, close.tip)
        return close

    return steps.run_step(CloseStep, close, record_close)


def _land_correction(
    context: WorkflowContext, steps: StepScope, state: RunState, rejected: CrosscheckResult
) -> tuple[FinalGateResult, CrosscheckResult]:
    """Make one correction, which lands only if the gate and the crosscheck both pass on it."""
    head = build_correction(context, steps, state.delivered_milestone, rejected)
    gate = run_final_gate(context, steps, state.delivered_milestone, head)
    if not gate.ok:
        raise build_pending_error(
            state.milestone, rejected, f"The correction {head[:12]} failed the final gate."
        )
    crosscheck = run_crosscheck(context, steps, state, rejected.base, head)
    if crosscheck.verdict != "verified":
        raise build_pending_error(
            state.milestone, crosscheck, f"The correction {head[:12]} was rejected too, and has not landed."
        )
    if not move_target(context, steps, rejected.head, head, "correct the milestone"):
        raise TargetMovedError
    return gate, crosscheck


def _report_close(context: WorkflowContext, steps: StepScope, state: RunState, close: CloseResult) -> None:
    """Reflect and audit. A misaligned milestone stays closed, and its owner gets the architect's proposal."""
    reflection = run_reflection(context, steps, state, close)

    def build_report(_: StepAttempt) -> CloseReport:
        verdict = reflection.verdict if reflection else None
        return CloseReport(tip=close.tip, reflection=verdict, audited=audit_acceptances(context, state))

    steps.run_step(ReportStep, close.tip, build_report)
    if reflection and reflection.verdict == "MISALIGNED":
        raise StopError(
            propose_correction(context, steps.create_scope("replan"), state, close.tip, reflection)
        )
