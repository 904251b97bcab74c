"""Steps that call an agent."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from crwd.journal.events import CallEnded, WorkSaved
from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.step_types import Step
from crwd.model.call_results import CallResult
from crwd.model.records import SavedWork
from crwd.model.roles import RoleName
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, Hold, RunFenced, StopError
from crwd.model.warnings import WarningReason
from crwd.policy.calls import classify_call_failure
from crwd.tools.git.checkout import Checkout, SnapshotError
from crwd.workflows.context import WorkflowContext
from crwd.workflows.prompts import render_prompt
from crwd.workflows.steps.agent_call import AgentCall, CallRequest
from crwd.workflows.steps.pins import pin_object
from crwd.workflows.steps.workspace import lease_read_only_checkout


def call_agent(
    context: WorkflowContext, attempt: StepAttempt, request: CallRequest, checkout: Checkout
) -> CallResult:
    """Make the call of `attempt`. Return only if its status is "completed" or "null_model"."""
    attempt.record_start()
    result = AgentCall(
        context, attempt.name, _resume_request(request, attempt.holds), checkout
    ).execute_call()
    record_call(attempt, result)
    raise_on_call_failure(attempt, result)
    return result


def call_read_only_agent(
    context: WorkflowContext,
    steps: StepScope,
    step_type: type[Step[CallResult]],
    inputs: object,
    head: str,
    build_request: Callable[[], CallRequest],
) -> CallResult:
    """Run a step that calls a read-only role in a checkout of `head`."""

    def run_call(attempt: StepAttempt) -> CallResult:
        with lease_read_only_checkout(context, attempt, head) as checkout:
            request = build_request()
            try:
                result = call_agent(context, attempt, request, checkout)
            except StopError:
                save_unexpected_changes(context, attempt, checkout, request.role, head)
                raise
            save_unexpected_changes(context, attempt, checkout, request.role, head)
            return result

    return steps.run_step(step_type, (inputs, head), run_call)


def record_call(attempt: StepAttempt, result: CallResult) -> None:
    if result.turns:
        attempt.buffer_event(CallEnded, result.drop_output())


def raise_on_call_failure(attempt: StepAttempt, result: CallResult) -> None:
    if result.status == "superseded":
        raise RunFenced
    if failure := classify_call_failure(result, is_for_node=attempt.node is not None):
        raise StopError(failure)


def require_output(result: CallResult) -> CallResult:
    """Stop the run if a recorded call has no output. A missing output never counts as an approval."""
    if result.status != "completed":
        detail = f"The {result.role_name} gave no usable answer: {result.detail}."
        raise StopError(Failure(StopReason.NULL_MODEL, detail, source=result.role_name, is_recorded=True))
    return result


def save_unexpected_changes(
    context: WorkflowContext, attempt: StepAttempt, checkout: Checkout, role: RoleName, head: str
) -> None:
    """Save and report what the read-only `role` changed in a checkout that had the files of `head`."""
    try:
        tree = checkout.snapshot_tree()
    except SnapshotError as error:
        attempt.buffer_warning(WarningReason.READ_ONLY_WROTE, f"The {role} changed its checkout. {error}.")
        return
    if tree != context.repository.get_tree(head):
        commit = context.repository.create_commit(tree, [head], f"Written by the {role}", signed=False)
        ref = pin_object(context, attempt.node, "written", commit)
        attempt.buffer_event(WorkSaved, SavedWork(why="read_only_wrote", commit=commit, ref=ref))
        attempt.buffer_warning(WarningReason.READ_ONLY_WROTE, f"The {role} changed its checkout. See {ref}.")


def _resume_request(request: CallRequest, holds: Sequence[Hold]) -> CallRequest:
    """Continue an interrupted call in its thread, and a refused one in a new thread."""
    last_hold = next((hold for hold in reversed(holds) if hold.source == request.role), None)
    if not last_hold or last_hold.lifted_by == "recover":
        return request
    notice = render_prompt("interrupted") if request.may_write else ""
    return replace(
        request,
        thread=last_hold.thread,
        instruction="\n".join(filter(None, [request.instruction, notice])),
        is_briefed=last_hold.thread == request.thread,
    )
