"""A signal: one decision on all the pending triggers, and the re-plan that it may call for."""

from collections.abc import Sequence
from functools import partial

from crwd.journal.events import DesignHalted, DesignKept, DesignRefreshed, DesignRevised
from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.state import RunState
from crwd.journal.step_results import MergedNode, ReplanInput, ReusableWork
from crwd.journal.step_types import ReplanInputStep
from crwd.model.design_revisions import Revision
from crwd.model.records import Signal
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError, WorkflowFailed
from crwd.policy.replanning import MAX_REPLANS, Mismatch, list_replan_reasons
from crwd.workflows.context import WorkflowContext
from crwd.workflows.design.loop import DesignLoop
from crwd.workflows.design.request import DesignRequest, Replan
from crwd.workflows.steps.paths import open_path
from crwd.workflows.steps.pins import pin_target_tip


def get_signal_path(state: RunState) -> str:
    return f"signal/{len(state.design.signals) + 1}"


def decide_signal(context: WorkflowContext, state: RunState) -> None:
    current = state.design.revision
    assert current
    with open_path(context, get_signal_path(state)) as steps:
        replan_input = steps.run_step(
            ReplanInputStep, (), partial(_collect_triggers, context, state, current)
        )
        signal = Signal(upto=replan_input.upto, plan=replan_input.plan, reasons=replan_input.reasons)
        log = steps.log
        if not signal.reasons:
            return log.append_rows(log.create_row(DesignKept, signal))
        try:
            with steps.apply_recovery():
                if current.number >= MAX_REPLANS:
                    reasons = ", ".join(signal.reasons)
                    detail = f"After {MAX_REPLANS} re-plans there is a reason for another: {reasons}."
                    raise StopError(Failure(StopReason.REPLAN_LIMIT, detail))
                revision = run_replan(context, steps, state, current, replan_input)
        except WorkflowFailed as failed:
            return log.append_rows(
                log.create_row(DesignHalted, signal.model_copy(update={"halt": failed.escalation}))
            )
        return log.append_rows(
            log.create_row(DesignRevised, revision), log.create_row(DesignRefreshed, signal)
        )


def build_replan_input(
    state: RunState, current: Revision, reasons: tuple[str, ...], tip: str, mismatches: Sequence[Mismatch]
) -> ReplanInput:
    return ReplanInput(
        upto=state.design.last_trigger_seq,
        plan=state.design.newest_plan_seq,
        reasons=reasons,
        tip=tip,
        mismatches=tuple(mismatches),
        integrated=tuple(
            MergedNode(node=name, landing=node.landing, entry=current.entries.get(name))
            for name, node in state.nodes.items()
            if node.landing and not node.assignment
        ),
        started=tuple(
            node.assignment.entry
            for node in state.nodes.values()
            if node.assignment and node.assignment.entry
        ),
    )


def run_replan(
    context: WorkflowContext, steps: StepScope, state: RunState, current: Revision, replan_input: ReplanInput
) -> Revision:
    request = DesignRequest(
        state.design.plans[replan_input.plan],
        replan_input.tip,
        ReusableWork(integrated=replan_input.integrated),
        Replan(current, len(state.design.signals) + 1, replan_input),
    )
    return DesignLoop(context, steps, state, request).run_until_approved()


def _collect_triggers(
    context: WorkflowContext, state: RunState, current: Revision, attempt: StepAttempt
) -> ReplanInput:
    context.services.sync_with_relay()  # From here on no node is assigned, so the started ones are known.
    design = state.load_new_events().design
    started = [name for name, node in state.nodes.items() if node.has_started]
    if not (reasons := tuple(list_replan_reasons(current, state.milestone, design.mismatches, started))):
        return ReplanInput(upto=design.last_trigger_seq, plan=design.newest_plan_seq, reasons=())
    mismatches = [mismatch for mismatch in design.mismatches if mismatch.revision == current.number]
    return build_replan_input(state, current, reasons, pin_target_tip(context, attempt).commit, mismatches)
