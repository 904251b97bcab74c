"""A lane's last steps: acceptance, the landing queue, and the repair of a merge that the queue rejects."""

from collections.abc import Sequence

from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.step_types import AcceptStep, LandStep
from crwd.model.evidence import ReviewResult, Verification
from crwd.model.merges import MergeFailedVerification, MergeOutcome, MergeRejection, Submission
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError
from crwd.policy.acceptance import build_acceptance_record
from crwd.workflows.context import WorkflowContext
from crwd.workflows.lane.executor import Executor, TurnInput
from crwd.workflows.steps.landing_proof import compute_fingerprint

MAX_MERGE_REPAIRS = 2


def accept_head(
    steps: StepScope,
    verification: Verification,
    reviews: Sequence[ReviewResult],
    out_of_scope: Sequence[str],
    verify_edits: Sequence[str],
    sub_tasks_done: int = 0,
) -> None:
    """Journal the evidence for a head, and stop if it is insufficient."""
    inputs = verification.step, verification.commit, [review.step for review in reviews]
    record = steps.run_step(
        AcceptStep,
        inputs,
        lambda _: build_acceptance_record(verification, reviews, out_of_scope, verify_edits),
    )
    if record.refusal:
        findings = tuple(deferred.finding for deferred in record.defects if deferred.finding.blocks)
        detail = (
            f"The landing of {record.head[:12]} was refused (land_refused). {record.refusal.policy.meaning}."
        )
        raise StopError(Failure(record.refusal, detail, findings=findings, sub_tasks_done=sub_tasks_done))


def land_submission(context: WorkflowContext, steps: StepScope, submission: Submission) -> MergeOutcome:
    """Wait in the landing queue until the target contains `submission`, or the queue rejects it."""

    def wait_in_queue(attempt: StepAttempt) -> MergeOutcome:
        attempt.record_start()
        base, tree = submission.base, context.repository.get_tree(submission.head)
        fingerprint = compute_fingerprint(context.repository, base, tree) if base else None
        return context.services.enqueue_merge(submission.model_copy(update={"fingerprint": fingerprint}))

    return steps.run_step(LandStep, submission.head, wait_in_queue)


def repair_merge(
    executor: Executor, rejection: MergeRejection, repair_count: int, sub_tasks_done: int
) -> TurnInput:
    """Move `executor` onto the rejected merge, and return the turn that repairs it."""
    failed = rejection.verification if isinstance(rejection, MergeFailedVerification) else None
    output = failed.output if failed else None
    if repair_count >= MAX_MERGE_REPAIRS:
        detail = f"The change cannot land after {MAX_MERGE_REPAIRS} repair attempts: {rejection}."
        raise StopError(
            Failure(StopReason.LAND_CONFLICT, detail, output=output, sub_tasks_done=sub_tasks_done)
        )
    executor.reset_base(rejection.candidate)
    failure = failed.failure if failed else None
    return TurnInput(is_rebased=True, conflicts=rejection.candidate.conflicts, failure=failure, output=output)
