"""Fallback classification of failures that have no program-specific error code."""

import re
from collections.abc import Mapping

from crwd.tools.agents.backend import Status

STATUS_BY_HTTP_CODE: dict[int | None, Status] = {
    400: "refused",
    401: "refused",
    402: "quota",
    403: "refused",
    404: "refused",
    413: "overflow",
    422: "refused",
    429: "quota",
}


def classify_message(message: str, patterns: Mapping[Status, str]) -> Status:
    """Return the first status whose pattern matches `message`. An unknown error is treated as transient."""
    matches = (status for status, pattern in patterns.items() if re.search(pattern, message, re.IGNORECASE))
    return next(matches, "unavailable")
