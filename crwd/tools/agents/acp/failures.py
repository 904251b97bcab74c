"""Classification of a failed turn. The protocol has few error codes, so most errors are matched by text."""

import json

from crwd.tools.agents.backend import Reply, Status
from crwd.tools.agents.coercion import as_detail
from crwd.tools.agents.failures import classify_message
from crwd.tools.nested import get_nested_value

_STATUS_BY_STOP_REASON: dict[str, Status] = {"max_tokens": "overflow", "refusal": "refused"}
_STATUS_BY_ERROR_CODE: dict[int, Status] = {
    -32000: "refused",
    -32003: "quota",
    -32004: "unavailable",
    429: "quota",
}
_ERROR_PATTERNS: dict[Status, str] = {
    "overflow": r"context.?(overflow|length|window)|prompt is too long|maximum number of tokens",
    "quota": r"rate.?limit|usage.?limit|quota|too many requests|credit balance|resource.?exhausted",
    "refused": r"api.?key|unauthori[sz]ed|unauthenticated|authentication|forbidden|model.?not.?found",
}
_INVALID_PARAMS_CODE = -32602


def build_stop_reply(stop_reason: str) -> Reply:
    """Return the reply for a `stop_reason` other than `end_turn`."""
    detail = as_detail(f"The agent ended its turn with stop reason {stop_reason}")
    return Reply(_STATUS_BY_STOP_REASON.get(stop_reason, "unavailable"), detail=detail)


def build_error_reply(error: object) -> Reply:
    """Return the reply for the proxy's `error` event."""
    data, code = get_nested_value(error, "data"), get_nested_value(error, "code")
    detail = as_detail(f"{get_nested_value(error, 'message')} {json.dumps(data) if data else ''}".strip())
    status = _STATUS_BY_ERROR_CODE.get(code) if isinstance(code, int) else None
    if get_nested_value(error, "stage") == "resume":
        # Some agents, including opencode, report an unknown session as an unspecific internal error.
        return Reply(status or "thread_lost", detail=detail)
    if get_nested_value(error, "unfit") or code == _INVALID_PARAMS_CODE:
        return Reply("refused", detail=detail)
    return Reply(status or classify_message(detail, _ERROR_PATTERNS), detail=detail)
