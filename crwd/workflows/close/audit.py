"""Checks of a run's state against the evidence in its journal."""

from crwd.journal.state import RunState
from crwd.journal.step_types import AcceptStep, CrosscheckStep, FinalGateStep, ReviewStep, Step, VerifyStep
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError
from crwd.policy.final_gate import CloseResult
from crwd.workflows.context import WorkflowContext


def require_close_evidence(context: WorkflowContext, close: CloseResult) -> None:
    gates = _list_results(context, context.run_id, FinalGateStep)
    crosschecks = _list_results(context, context.run_id, CrosscheckStep)
    if not (close.verified and close.gate in gates and close.crosscheck in crosschecks):
        detail = f"The journal has no passed gate and verified crosscheck of {close.tip[:12]}."
        raise StopError(Failure(StopReason.CLOSE_UNVERIFIED, detail))


def audit_acceptances(context: WorkflowContext, state: RunState) -> int:
    """Require a passed review and verification of exactly each landed head. Return the number of landings."""
    landings = state.nodes.landings
    source_runs = {name: landing.source_run or context.run_id for name, landing in landings.items()}
    proven = {run: _find_proven_heads(context, run) for run in set(source_runs.values())}
    if unproven := [
        name for name, landing in landings.items() if landing.head not in proven[source_runs[name]]
    ]:
        detail = f"The journal lacks the review or the verification of {', '.join(unproven)}."
        raise StopError(Failure(StopReason.AUDIT_MISMATCH, detail))
    return len(landings)


def _find_proven_heads(context: WorkflowContext, run: str) -> set[str]:
    reviews = {
        (result.step, result.tree)
        for result in _list_results(context, run, ReviewStep)
        if result.review.passes
    }
    passes = {
        (result.step, result.commit, result.tree)
        for result in _list_results(context, run, VerifyStep)
        if result.ok
    }
    return {
        record.head
        for record in _list_results(context, run, AcceptStep)
        if not record.refusal
        and (record.check, record.tree) in reviews
        and (record.verification, record.head, record.tree) in passes
    }


def _list_results[Result](context: WorkflowContext, run: str, step_type: type[Step[Result]]) -> list[Result]:
    return [event.payload for event in context.journal.list_events(run, step_type)]
