"""Classification of Claude Code's failures."""

from typing import Any

from crwd.tools.agents.backend import Status
from crwd.tools.agents.coercion import as_count, as_detail
from crwd.tools.agents.failures import STATUS_BY_HTTP_CODE

_STATUS_BY_REASON: dict[str, Status] = {
    "resume_target_not_found": "thread_lost",
    "prompt_too_long": "overflow",
    "structured_output_retry_exhausted": "completed",  # With no output, so the caller requests a repair.
}
_STATUS_BY_ERROR: dict[str, Status] = {
    "rate_limit": "quota",
    "billing_error": "quota",
    "authentication_failed": "refused",
    "invalid_request": "refused",
    "model_not_found": "refused",
}


def classify_failure(result: dict[str, Any], error: object) -> Status:
    """Classify a failed `result` event, given the `error` field of the last assistant event.

    The result's `subtype` is ignored, because it is `success` even for API errors.
    """
    startup_failure = as_detail(result.get("startup_failure_reason"))
    http_status = STATUS_BY_HTTP_CODE.get(as_count(result.get("api_error_status")))
    return (
        _STATUS_BY_REASON.get(startup_failure or as_detail(result.get("terminal_reason")))
        # HTTP 413 takes precedence, because its `error` is `invalid_request`.
        or (http_status if http_status == "overflow" else _STATUS_BY_ERROR.get(as_detail(error)))
        or http_status
        or ("refused" if startup_failure else "unavailable")
    )
