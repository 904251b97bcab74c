"""The work of a landing queue that runs on other threads. Each job sends the relay its result."""

import logging
from collections.abc import Callable, Sequence

from crwd.actors.bus import ActorUnavailableError, Bus
from crwd.actors.messages import RELAY, BatchMerged, BatchResult
from crwd.model.merges import RefMove, Submission
from crwd.model.roles import Limits
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import PAUSE, Failure, RunFenced, StopError
from crwd.tools.git.command import GitError
from crwd.workflows.context import WorkflowContext
from crwd.workflows.steps.merge import merge_batch, update_target
from crwd.workflows.steps.paths import to_host_failure
from crwd.workflows.steps.speculation import BackgroundJob

log = logging.getLogger(__name__)


class BatchJob:
    """The background job `name`, which holds a slot until the relay has handled its result."""

    def __init__(self, bus: Bus, context: WorkflowContext, name: str, limits: Limits) -> None:
        self.name, self._bus, self._context = name, bus, context
        self._job = BackgroundJob(context, name, limits)
        self._empty_result = BatchResult(run=context.run_id, job=name)

    def start_verification(self, submissions: Sequence[Submission], base_commit: str | None) -> None:
        def merge_and_verify() -> BatchResult:
            merge = merge_batch(self._context, submissions, base_commit)
            self._bus.send_message(RELAY, BatchMerged(run=self._context.run_id, job=self.name, merge=merge))
            nodes = [
                submission.node
                for submission in submissions
                if submission.node not in (*merge.conflicts, *merge.clashes)
            ]
            if not nodes:
                return self._empty_result
            commands, node = self._context.project.verify, nodes[0] if len(nodes) == 1 else None
            verification = self._job.verify_commit(merge.commit, commands, node=node, journals_step=True)
            return self._empty_result.model_copy(update={"verification": verification})

        self._submit_task(merge_and_verify)

    def start_ref_move(self, move: RefMove) -> None:
        def move_target() -> BatchResult:
            has_moved = update_target(self._context, move, f"land {', '.join(move.landings)}")
            return self._empty_result.model_copy(update={"landings": move.landings if has_moved else {}})

        self._submit_task(move_target)

    def start_cancellation(self) -> None:
        """Free the resources of a job that an earlier daemon started."""

        def cancel_job() -> BatchResult:
            self._job.cancel_job()
            return self._empty_result

        self._submit_task(cancel_job)

    def halt_job(self) -> None:
        self._job.halt_job()

    def build_failed_result(self, error: Exception) -> BatchResult:
        """Report `error` to the batch's lanes, each of which applies the recovery policy to it."""
        match error:
            case StopError():
                failure = error.failure
            case RunFenced():
                failure = PAUSE
            case GitError() | OSError() | ActorUnavailableError():
                failure = to_host_failure(self._context, error)
            case _:
                log.error("A landing of run %s failed", self._context.run_id, exc_info=error)
                failure = Failure(
                    StopReason.ACTOR_FAILED, f"A landing failed: {type(error).__name__}: {error}"
                )
        return self._empty_result.model_copy(update={"failure": failure})

    def _submit_task(self, task: Callable[[], BatchResult]) -> None:
        def run_task() -> None:
            try:
                result = task()
            except Exception as error:
                result = self.build_failed_result(error)
            self._bus.send_message(RELAY, result)

        self._context.background.submit_task(run_task)
