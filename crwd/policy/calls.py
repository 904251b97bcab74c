"""What a call's result means for the workflow that made it."""

from typing import Literal

from crwd.model.agent_outputs import BuildOutcome, BuildReport
from crwd.model.call_results import CallResult
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure

type TurnOutcome = Literal["ready", "self_failed", "research", "scope", "null_model"]

# An executor's report of failure is no evidence, so that work goes through the gates like any other.
_TURN_OUTCOMES: dict[BuildOutcome, TurnOutcome] = {
    "ready_for_review": "ready",
    "failed": "self_failed",
    "budget_exhausted": "self_failed",
    "needs_research": "research",
    "blocked_scope": "scope",
}
# By a call's cause, or by its status if it has none.
_STOP_REASONS = {
    "paused": StopReason.PAUSED,
    "quota": StopReason.QUOTA,
    "unavailable": StopReason.UNAVAILABLE,
    "time_limit": StopReason.TIME_LIMIT,
    "refused": StopReason.REFUSED,
    "unknown": StopReason.DISPATCH_UNKNOWN,
}
_CROSSCHECK_STOP_REASONS = _STOP_REASONS | {"refused": StopReason.CROSSCHECK_REFUSED}
_REVIEW_STOP_REASONS = {
    "paused": StopReason.PAUSED,
    "quota": StopReason.UNIT_CHECK_QUOTA,
    "unavailable": StopReason.UNIT_CHECK_NO_ANSWER,
    "time_limit": StopReason.UNIT_CHECK_NO_ANSWER,
    "refused": StopReason.UNIT_CHECK_TOOL_FAILED,
    "unknown": StopReason.UNIT_CHECK_NO_ANSWER,
    "invalid": StopReason.UNIT_CHECK_INVALID,
    "overflow": StopReason.UNIT_CHECK_INVALID,
}


def classify_turn(result: CallResult) -> TurnOutcome:
    """Classify an executor's call that did not stop its step."""
    if result.status != "completed":
        return "null_model"
    return _TURN_OUTCOMES[result.parse_output(BuildReport).outcome]


def classify_call_failure(result: CallResult, *, is_for_node: bool) -> Failure | None:
    """Return the failure that stops the step, or None if its workflow handles `result` itself."""
    source: str = result.role_name
    match result.role_name:
        case "unit-check" | "unit-check-fallback":
            reasons, source = _REVIEW_STOP_REASONS, "unit_check"
        case "crosscheck":
            reasons = _CROSSCHECK_STOP_REASONS
        case _:
            reasons = _STOP_REASONS
    if not (reason := reasons.get(result.cause or result.status)):
        return None
    # A fallback's result has the first reviewer's reset time. An outage is retried without waiting for that.
    retry_at = result.retry_at if result.cause in ("quota", "time_limit") else None
    return Failure(
        reason,
        f"The {result.role_name} call ({result.role.backend}) did not complete: {result.detail}",
        source=source,
        is_transient=result.cause in ("unavailable", "quota") or retry_at is not None,
        retry_at=retry_at,
        # Only an interrupted call continues in its thread.
        thread=result.thread if result.status == "held" else None,
        has_pending_work=is_for_node and result.role_name in ("executor", "executor-t1"),
    )
