"""The events that become due with no command: a budget's warning, a pause, and the end of a timed hold."""

from crwd.actors.commands import build_clearance_rows, find_missing_files
from crwd.actors.relay.timers import Timers
from crwd.journal import events
from crwd.journal.rows import PendingRow
from crwd.journal.state import RunState
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import StatusReason
from crwd.model.warnings import RunWarning, WarningReason
from crwd.protocol.paths import Paths

BUDGET_WARNING_SHARE = 0.8


def build_due_rows(paths: Paths, state: RunState, running_tokens: int, timers: Timers) -> list[PendingRow]:
    """Return the rows that are due now. `running_tokens` are those of calls that have not ended."""
    if not state.is_active:
        return []
    if (cause := find_missing_files(paths, state.id)) and not state.slots.is_moving_ref:
        return [events.RunPaused.create_row(state.id, cause)]
    tokens, budget, rows = state.usage.total_tokens + running_tokens, state.usage.token_budget, []
    detail = f"The run has used {tokens:,} of its {budget:,} tokens."
    reasons = (warning.payload.reason for warning in state.warnings)
    if tokens >= budget * BUDGET_WARNING_SHARE and WarningReason.BUDGET_WARNING not in reasons:
        rows.append(
            events.WarningRaised.create_row(
                state.id, RunWarning(reason=WarningReason.BUDGET_WARNING, detail=detail)
            )
        )
    if tokens >= budget and not state.slots.is_moving_ref:
        return [
            *rows,
            events.RunPaused.create_row(
                state.id, StatusReason(reason=StopReason.BUDGET_EXHAUSTED, detail=detail)
            ),
        ]

    def is_due(raised: events.HoldRaised) -> bool:
        # A lane may journal its pause only after the run has been resumed.
        hold = raised.payload
        has_expired = hold.until is not None and not timers.get_remaining_seconds(raised, hold.until)
        return hold.reason is StopReason.PAUSED or has_expired

    return [*rows, *build_clearance_rows(state, "timer", is_due)]
