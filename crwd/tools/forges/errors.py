"""Failures of a forge's API or of a git remote."""

from crwd.errors import ToolError
from crwd.model.stop_reasons import StopReason


class ForgeError(ToolError):
    """`retry_after` is the number of seconds that the server asked to wait."""

    reason: StopReason

    def __init__(self, reason: StopReason, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.reason, self.retry_after = reason, retry_after


class NotFoundError(ForgeError):
    """The resource does not exist, or the token has no access to it."""
