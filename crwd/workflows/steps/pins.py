"""Refs that protect a run's objects from git's gc. Each is made before the row that names its object."""

from crwd.journal.replay import StepAttempt
from crwd.journal.step_results import PinnedCommit
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError
from crwd.tools.git.repository import to_ref_component
from crwd.workflows.context import WorkflowContext


def pin_object(context: WorkflowContext, node: str | None, label: str, object_id: str) -> str:
    """Return the new ref."""
    name = f"{to_ref_component(node or 'run')}/{label}-{object_id[:12]}"
    return context.repository.pin_object(context.run_id, name, object_id)


def get_target_tip(context: WorkflowContext) -> str:
    if tip := context.repository.get_branch_tip(context.project.target):
        return tip
    detail = f"The branch {context.project.target} no longer exists. Create it again."
    raise StopError(Failure(StopReason.TARGET_MISSING, detail))


def pin_target_tip(context: WorkflowContext, attempt: StepAttempt) -> PinnedCommit:
    tip = get_target_tip(context)
    pin_object(context, attempt.node, "base", tip)
    return PinnedCommit(commit=tip)
