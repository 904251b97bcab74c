"""The agent that fills each role, and the host's limits."""

from typing import Literal, get_args

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from crwd.model.base import Model

RoleName = Literal[
    "architect",
    "critic",
    "explorer",
    "executor",
    "executor-t1",
    "unit-check",
    "unit-check-fallback",
    "crosscheck",
]
ROLE_NAMES: tuple[RoleName, ...] = get_args(RoleName)
BackendName = Literal["acp", "bugbot", "claude", "codex", "command"]


class Role(Model):
    backend: BackendName
    model: str | None = None
    effort: str | None = None
    # The program and its leading arguments. Empty means the backend's own program, from PATH.
    command: tuple[str, ...] = ()


class RoleAssignments(Model):
    """The roles of a run. `unit-check-fallback` is present only if it is configured."""

    roles: dict[RoleName, Role]
    # Environment variables that replaced a configured field, with their values.
    unit_check_overrides: dict[str, str] = Field(default_factory=dict)


class Limits(Model):
    lanes: PositiveInt = 12
    verify_jobs: PositiveInt = 2
    token_budget: PositiveInt = 50_000_000
    call_timeout: PositiveFloat = 3600
    verify_timeout: PositiveFloat = 3600
    # Seconds before each retry after a transient error. After the last, the node is held.
    retry_delays: tuple[NonNegativeFloat, ...] = (1, 4, 12)


class Settings(Model):
    roster: RoleAssignments
    limits: Limits
