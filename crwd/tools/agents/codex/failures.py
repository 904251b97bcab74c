"""Classification of Codex's failures."""

from crwd.tools.agents.backend import Status
from crwd.tools.agents.coercion import as_count
from crwd.tools.agents.failures import STATUS_BY_HTTP_CODE, classify_message
from crwd.tools.nested import get_nested_value

_STATUS_BY_ERROR_CODE: dict[str, Status] = {
    "usage_limit_exceeded": "quota",
    "rate_limit_exceeded": "quota",
    "context_window_exceeded": "overflow",
    "internal_server_error": "unavailable",
    "server_overloaded": "unavailable",
    "unauthorized": "refused",
    "bad_request": "refused",
    "invalid_prompt": "refused",
    "model_not_found": "refused",
}
# For failures before the turn starts, for the code `other`, and for turns whose rollout is unreadable.
_ERROR_PATTERNS: dict[Status, str] = {
    "thread_lost": r"no rollout found for thread|session \S+ is archived",
    "overflow": r"ran out of room|Input exceeds the maximum length",
    "quota": r"hit your usage limit|Quota exceeded|rate limit exceeded|status:? 429",
    "refused": (
        r"unexpected status 40[0134]|Missing environment variable|Error loading config|unexpected argument"
        r"|\A\s*\{"  # Codex reports an HTTP 400 as its raw JSON body.
    ),
}


def classify_failure(message: str, error_info: object = None) -> Status:
    """Classify by a rollout's `error_info`, which is `code` or `{code: details}`, or else by `message`."""
    code = next(iter(error_info), None) if isinstance(error_info, dict) else error_info
    if isinstance(code, str):
        http_code = as_count(get_nested_value(error_info, code, "http_status_code"))
        if status := _STATUS_BY_ERROR_CODE.get(code) or STATUS_BY_HTTP_CODE.get(http_code):
            return status
    return classify_message(message, _ERROR_PATTERNS)
