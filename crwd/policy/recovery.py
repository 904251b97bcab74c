"""What follows from a failure, by the policy table in `model.stop_reasons`."""

from collections.abc import Sequence
from itertools import takewhile

from crwd.model.stop_policy import AutomaticAction, Remedy
from crwd.model.stops import ClearingCommand, Escalation, Failure, Hold


def choose_recovery(
    failure: Failure, previous_holds: Sequence[Hold], retry_delays: Sequence[float], now: float
) -> Hold | Escalation:
    """Decide between a timed retry, a hold for the owner, and an escalation.

    `previous_holds` are those of the same step, oldest first, and `retry_delays` the configured ones.
    """
    policy = failure.reason.policy
    retry_time = get_next_retry_time(failure, previous_holds, retry_delays, now)
    if retry_time is None and (policy.action is AutomaticAction.ESCALATE or failure.is_recorded):
        return Escalation(
            reason=failure.reason,
            detail=failure.detail,
            source=failure.source,
            findings=failure.findings,
            output=failure.output,
            ask=policy.ask,
            fix=failure.fix,
            sub_tasks_done=failure.sub_tasks_done,
        )
    has_advice = retry_time is None and failure.advice
    return Hold(
        reason=failure.reason,
        detail=f"{failure.detail} {failure.advice}" if has_advice else failure.detail,
        source=failure.source,
        lifted_by=_choose_clearing_command(failure),
        until=retry_time,
        thread=failure.thread,
    )


def get_next_retry_time(
    failure: Failure, previous_holds: Sequence[Hold], retry_delays: Sequence[float], now: float
) -> float | None:
    """Return the Unix time of the next retry, or None if `failure` has none or its delays are exhausted.

    A hold that the owner had to clear resets the count.
    """
    retry = failure.reason.policy.retry
    if not retry or not failure.is_transient or (retry.requires_reset_time and not failure.retry_at):
        return None
    delays = retry_delays if retry.delays is None else retry.delays
    timed_holds = takewhile(lambda hold: hold.until is not None, reversed(previous_holds))
    retry_count = sum(hold.reason is failure.reason for hold in timed_holds)
    return max(now + delays[retry_count], failure.retry_at or 0) if retry_count < len(delays) else None


def _choose_clearing_command(failure: Failure) -> ClearingCommand:
    policy = failure.reason.policy
    if policy.has_remedy(Remedy.ANSWER):
        return "answer"
    return "recover" if policy.has_remedy(Remedy.RECOVER) and failure.has_pending_work else "resume"
