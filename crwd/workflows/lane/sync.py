"""Merging the base branch into the target. A sync is a run of its own, so it can run during a milestone."""

from crwd.journal.events import NodeLanded
from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.step_types import CheckUpstreamStep, UpToDateStep
from crwd.model.merges import Landed, Landing, MergeFailedVerification, Submission
from crwd.model.plan import Issue
from crwd.model.run_spec import SyncSpec
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError
from crwd.model.warnings import WarningReason
from crwd.workflows.context import WorkflowContext
from crwd.workflows.lane.landing import land_submission
from crwd.workflows.steps.base_branch import warn_if_base_is_behind
from crwd.workflows.steps.pins import get_target_tip


def sync_base(context: WorkflowContext, steps: StepScope, node: Issue, spec: SyncSpec) -> None:
    def record_landing(attempt: StepAttempt) -> None:
        landing = Landing(head=spec.head, commit=get_target_tip(context), text_digest=node.text_digest)
        attempt.buffer_event(NodeLanded, landing)
        detail = f"{spec.project.target} already contains {spec.project.base}, so nothing changed."
        attempt.buffer_warning(WarningReason.SYNC_UNCHANGED, detail)

    steps.run_step_once(
        CheckUpstreamStep, lambda attempt: warn_if_base_is_behind(context, attempt, spec.start)
    )
    if context.repository.is_ancestor(spec.head, spec.start):
        return steps.run_step_once(UpToDateStep, record_landing)
    outcome = land_submission(context, steps, Submission.from_issue(node, spec.head))
    if isinstance(outcome, Landed):
        return None
    base, target = spec.project.base, spec.project.target
    if isinstance(outcome, MergeFailedVerification):
        detail = f"Merged with {base}, {target} fails verification: {outcome.verification.failure}."
        raise StopError(
            Failure(StopReason.SYNC_VERIFICATION_FAILED, detail, output=outcome.verification.output)
        )
    raise StopError(Failure(StopReason.SYNC_CONFLICT, f"{base} cannot be merged into {target}: {outcome}."))
