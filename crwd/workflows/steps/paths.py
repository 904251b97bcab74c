"""A path is a sequence of steps that one thread runs, and that is held and replayed as a whole."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from functools import partial
from urllib.parse import quote

from crwd.dag.resources import SlotType
from crwd.journal.events import SlotReleased
from crwd.journal.replay import StepAttempt, StepHistory, StepLog, StepScope
from crwd.model.base import EMPTY
from crwd.model.merges import RefMove
from crwd.model.roles import Limits
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import PAUSE, Escalation, Failure, Hold, StopError, WorkflowSuspended
from crwd.policy.recovery import choose_recovery
from crwd.tools.git.command import GitError, GitTimeoutError
from crwd.tools.git.command_group import GitInterruptedError
from crwd.workflows.context import WorkflowContext
from crwd.workflows.services import SlotClaim

RUN_PATH = "run"


class HostFailureError(OSError):
    """Raises the result of `to_host_failure` again, on the thread of the step that it concerns."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.detail)
        self.failure = failure


def get_lane_path(node: str) -> str:
    return f"lane/{quote(node, safe='')}"


def load_step_log(context: WorkflowContext, path: str, node: str | None = None) -> StepLog:
    history = StepHistory(context.journal.list_path_events(context.run_id, path))
    return StepLog(
        context.run_id, path, node, history, context.services.write_rows, partial(_choose_recovery, context)
    )


@contextlib.contextmanager
def open_path(context: WorkflowContext, path: str, node: str | None = None) -> Iterator[StepScope]:
    """Yield the steps of `path`, unless it is held. Any failure inside goes through the recovery policy."""
    steps = StepScope(load_step_log(context, path, node), path)
    for hold in steps.log.history.open_holds.values():
        raise WorkflowSuspended(hold)
    with steps.apply_recovery():
        try:
            yield steps
        except (GitError, OSError) as error:
            # The step stays open, so that its retry finds its processes.
            raise StopError(to_host_failure(context, error)) from error


def to_host_failure(context: WorkflowContext, error: Exception) -> Failure:
    if isinstance(error, HostFailureError):
        return error.failure
    if isinstance(error, GitInterruptedError):
        return PAUSE
    detail = context.environment.redact_text(str(error))
    return Failure(StopReason.HOST_ERROR, detail, is_transient=not isinstance(error, GitTimeoutError))


def acquire_slot(
    context: WorkflowContext, attempt: StepAttempt, slot_type: SlotType, move: RefMove | None = None
) -> Limits:
    """Block until a `slot_type` slot is granted. The row that ends `attempt` releases it."""
    if context.slot_limits:
        return context.slot_limits
    claim = SlotClaim(
        slot_type=slot_type, step=attempt.name, path=attempt.log.path, node=attempt.node, move=move
    )
    if not (limits := context.services.acquire_slot(claim)):
        raise StopError(PAUSE)
    attempt.buffer_event(SlotReleased, EMPTY, step=attempt.name)
    return limits


def _choose_recovery(
    context: WorkflowContext, failure: Failure, previous_holds: Sequence[Hold]
) -> Hold | Escalation:
    # Only a retry asks the relay, so that a hold can still be journaled when the relay has failed.
    delays = context.services.authorize_call(None).limits.retry_delays if failure.reason.policy.retry else ()
    return choose_recovery(failure, previous_holds, delays, time.time())
