"""The roots of the error hierarchy. Each package defines its own errors under them.

A message names the object, and the expected and the actual value where it has them. The daemon answers a
request that raises one of these with its `reason` and message, which the client raises as a `Refusal`.
"""


class CrwdError(Exception):
    reason: str = "internal_error"


class Refusal(CrwdError):
    """The daemon declined a request, and changed nothing."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class InputError(CrwdError):
    """Something that the user supplied is invalid."""


class PlanError(InputError):
    reason = "bad_plan"


class ConfigError(InputError):
    reason = "bad_config"


class AgentMissingError(ConfigError):
    """A required role's program is not installed."""

    reason = "agent_missing"


class RepositoryError(InputError):
    """The directory is not a git repository that crwd can use."""

    reason = "bad_repository"


class ToolError(CrwdError):
    """An external program or service failed."""
