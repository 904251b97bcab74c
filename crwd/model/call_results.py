"""The result of a call to an agent."""

from typing import Any, Literal

from crwd.model.base import Model
from crwd.model.roles import BackendName, Role, RoleName
from crwd.model.usage import Usage

CallStatus = Literal["completed", "null_model", "held", "refused", "unknown", "superseded"]
# Why a call is "held" (the first four) or "null_model".
CallCause = Literal["quota", "unavailable", "time_limit", "paused", "invalid", "overflow"]


class AgentSession(Model):
    """An agent's thread, which a later call can continue."""

    backend: BackendName
    id: str


class CallResult(Model):
    name: str
    role_name: RoleName
    role: Role
    status: CallStatus
    cause: CallCause | None = None
    detail: str = ""
    output: dict[str, Any] | None = None
    thread: AgentSession | None = None
    # The number of processes: 0 if the call was not started, and more than 1 after a repair or a lost thread.
    turns: int = 0
    # The total of `usage`, which the budget counts.
    tokens: int = 0
    # Whether a process reported no usage.
    unmeasured: bool = False
    # The Unix time at which an exhausted quota resets.
    retry_at: float | None = None
    usage: tuple[Usage, ...] = ()

    def parse_output[Output: Model](self, output_type: type[Output]) -> Output:
        return output_type.model_validate(self.output)

    def drop_output(self) -> CallResult:
        return self.model_copy(update={"output": None})


def get_quota_key(role_name: RoleName, role: Role) -> str:
    """Return a key that is equal for roles which share a quota. The fallback always has its own."""
    prefix = [role_name] if role_name == "unit-check-fallback" else []
    return " ".join([*prefix, role.backend, *role.command])
