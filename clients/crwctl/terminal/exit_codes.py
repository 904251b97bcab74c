"""The exit codes of `crwctl`."""

from crwd.protocol.responses import FINAL_STATES, RunView

OK = 0
FAILED = 1
BAD_INPUT = 2
WAITING = 3
NO_DAEMON = 4
INTERRUPTED = 130

_EXIT_CODE_BY_REASON = {
    "internal_error": FAILED,
    "github_rate_limited": FAILED,
    "github_unavailable": FAILED,
    "remote_unavailable": FAILED,
    "protocol_mismatch": NO_DAEMON,
    "busy": NO_DAEMON,
}


def from_refusal_reason(reason: str) -> int:
    return _EXIT_CODE_BY_REASON.get(reason, BAD_INPUT)


def from_runs(*views: RunView) -> int:
    """Return the exit code for the runs in `views`. FAILED takes precedence over WAITING."""
    unsuccessful_states = {view["state"] for view in views} - {"succeeded"}
    if unsuccessful_states & FINAL_STATES:
        return FAILED
    return WAITING if unsuccessful_states else OK
