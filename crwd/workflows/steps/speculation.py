"""Background verifications, whose result may never be needed: of a batch, or of a tree under review.

A background job holds a verify slot from its start, and can be halted at any time. It is never replayed: a
daemon that finds one from before its own start only cancels it.
"""

import contextlib
import logging
import uuid
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from typing import NoReturn, Self, override

from crwd.journal.events import AnyEvent, PassRecorded, SlotReleased, WarningRaised
from crwd.journal.replay import StepHistory, StepLog, StepScope
from crwd.journal.rows import PendingRow
from crwd.journal.step_types import VerifyStep
from crwd.model.base import EMPTY
from crwd.model.evidence import Verification
from crwd.model.roles import Limits
from crwd.model.stops import Failure, Hold, RunFenced, StopError
from crwd.workflows.context import WorkflowContext
from crwd.workflows.services import SlotClaim
from crwd.workflows.steps.jobs import cancel_jobs
from crwd.workflows.steps.verification import verify_commit

log = logging.getLogger(__name__)


def create_job_name() -> str:
    return f"aside-{uuid.uuid4().hex[:10]}"


class _BackgroundStepLog(StepLog):
    """Passes a failure on undecided: only the lane that waits for the job knows its earlier holds."""

    def __init__(self, context: WorkflowContext, name: str, node: str | None, ops: Collection[str]) -> None:
        def write_rows(rows: Sequence[PendingRow]) -> None:
            context.services.write_rows([row for row in rows if row.op in ops])

        self.run, self.path, self.node = context.run_id, name, node
        self.history, self.write_rows = StepHistory(()), write_rows

    @override
    def stop_workflow(
        self,
        failure: Failure,
        previous_holds: Sequence[Hold],
        step: str | None = None,
        closing_rows: Sequence[PendingRow] = (),
    ) -> NoReturn:
        self.append_rows(*closing_rows)
        raise StopError(failure)


class BackgroundJob:
    def __init__(self, context: WorkflowContext, name: str, limits: Limits) -> None:
        self.name, self._limits = name, limits
        self._context = context.create_job_context(name, limits)

    def verify_commit(
        self,
        commit: str,
        commands: Sequence[str],
        done_when: Sequence[str] = (),
        *,
        node: str | None,
        journals_step: bool,
    ) -> Verification:
        """Verify `commit`. Without `journals_step`, only its pass and its warnings are journaled."""
        event_types: list[type[AnyEvent]] = [
            PassRecorded,
            WarningRaised,
            *([VerifyStep] if journals_step else []),
        ]
        step_log = _BackgroundStepLog(
            self._context, self.name, node, {kind.stored_op for kind in event_types}
        )
        try:
            return verify_commit(self._context, StepScope(step_log, self.name), commit, commands, done_when)
        except StopError, RunFenced:  # The job has run to its end.
            raise
        except Exception:  # Unlike a step, it is never entered again to finish its job.
            self.cancel_job()
            raise

    def halt_job(self) -> None:
        """Stop its commands, without waiting. `verify_commit` then runs teardown and raises."""
        with contextlib.suppress(OSError):  # On a full disk it runs to its end, and its result is ignored.
            self._context.processes.halt_processes()

    def cancel_job(self) -> None:
        """Stop it and free its resources, when `verify_commit` is not running."""
        cancel_jobs(self._context, self._limits, f"{self.name}/")


class SpeculativeVerification:
    """Verifies a pending tree during its review, if a slot is free."""

    def __init__(
        self, context: WorkflowContext, node: str, commands: Sequence[str], done_when: Sequence[str]
    ) -> None:
        self._context, self._node, self._commands, self._done_when = context, node, commands, done_when
        self._job: BackgroundJob | None = None
        self._future: Future[Verification | None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._job and self._future and not self._future.done():
            self._job.halt_job()

    def start_verification(self, create_commit: Callable[[], str]) -> None:
        claim = SlotClaim(slot_type="spare", step=create_job_name(), node=self._node)
        if limits := self._context.services.acquire_slot(claim):
            self._job = job = BackgroundJob(self._context, claim.step, limits)
            self._future = self._context.background.submit_task(lambda: self._run_job(job, create_commit))

    def get_result(self) -> Verification | None:
        """Wait for the result. Return None if there was no slot, or the job could not run."""
        return self._future.result() if self._future else None

    def _run_job(self, job: BackgroundJob, create_commit: Callable[[], str]) -> Verification | None:
        try:
            commit = create_commit()
            return job.verify_commit(
                commit, self._commands, self._done_when, node=self._node, journals_step=False
            )
        except StopError, RunFenced:
            return None
        except Exception as error:  # The lane's own verification meets the same error, and is held.
            log.warning("The speculative verification of %s failed: %s", self._node, error)
            return None
        finally:
            release = SlotReleased.create_row(self._context.run_id, EMPTY, step=job.name, node=self._node)
            with contextlib.suppress(RunFenced):
                self._context.services.write_rows([release])
