"""The errors that the Python client raises when it cannot reach a daemon."""

from crwd.errors import CrwdError


class Unreachable(CrwdError):
    """No daemon responds. The message gives the cause and the remedy."""

    reason = "daemon_unreachable"


class NotRunning(Unreachable):
    """No daemon is running, and the request must not start one."""
