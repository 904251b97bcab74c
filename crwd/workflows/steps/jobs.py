"""A plan's commands as jobs of the run's `CommandRunner`."""

from collections.abc import Mapping

from crwd.journal.replay import StepAttempt
from crwd.model.roles import Limits
from crwd.model.stops import PAUSE, StopError
from crwd.model.warnings import WarningReason
from crwd.tools.execution.runner import Job, JobResult, Lifecycle
from crwd.workflows.context import WorkflowContext
from crwd.workflows.steps.paths import acquire_slot


def build_lifecycle(context: WorkflowContext, limits: Limits) -> Lifecycle:
    return Lifecycle(context.project.setup, context.project.teardown, limits.verify_timeout)


def run_job(
    context: WorkflowContext,
    attempt: StepAttempt,
    commit: str,
    commands: Mapping[str, str],
    *,
    retry_index: int = 0,
    stops_on_failure: bool = True,
    may_reuse_kept_paths: bool = True,
) -> JobResult:
    """Run `commands` on `commit`, under a verify slot that `attempt` holds."""
    limits = acquire_slot(context, attempt, "verify")
    attempt.record_start()
    job_id = f"{attempt.name}/retry-{retry_index}" if retry_index else attempt.name
    job = Job(
        job_id, commit, build_lifecycle(context, limits), commands, stops_on_failure, may_reuse_kept_paths
    )
    runner = context.runner
    runner.start_job(job)
    result = runner.wait_for_job(job)
    if failure := result.teardown_failure:
        attempt.buffer_warning(WarningReason.TEARDOWN_FAILED, f"{failure}:\n{failure.output}")
    if result.was_stopped:
        raise StopError(PAUSE)
    return result


def cancel_jobs(context: WorkflowContext, limits: Limits, id_prefix: str = "") -> None:
    runner = context.runner
    for job_id in runner.list_unfinished_jobs():
        if job_id.startswith(id_prefix):
            runner.cancel_job(job_id, build_lifecycle(context, limits))
