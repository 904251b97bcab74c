"""The columns of the policy table in `stop_reasons`."""

from enum import StrEnum
from typing import NamedTuple


class Category(StrEnum):
    """What a stop concerns. The value is its heading in the manual."""

    RUN = "The run"
    AGENT = "Agent calls"
    HOST = "The host and the repository"
    DESIGN = "The design"
    CHANGE = "A node's change"
    CLOSE = "The close"
    PULL_REQUEST = "The pull request"


class AutomaticAction(StrEnum):
    """What crwd does when no retry is left. The value is the resulting state."""

    PAUSE = "paused"
    WAIT = "pending"
    HOLD = "held"
    ESCALATE = "escalated"
    BLOCK = "blocked"
    CANCEL = "cancelled"
    STOP = "stopped"


class Remedy(StrEnum):
    """A command that the owner can continue with. The value is its synopsis."""

    ANSWER = "answer RUN ASK"
    DRAFT = "plan draft GOAL"
    LAND = "land PLAN --issue NODE --head HEAD"
    RAISE_BUDGET = "resume RUN --token-budget N"
    RECOVER = "recover RUN NODE --adopt|--absent"
    RESUME = "resume RUN"
    RETRY = "retry RUN NODE"
    RETRY_WITH_PATHS = "retry RUN NODE --allow PATH"
    RUN = "run PLAN"
    SYNC = "sync PLAN"
    TAKE_OVER = "run PLAN --take-over"
    WAIT = "wait PLAN"


class RetryPolicy(NamedTuple):
    # Seconds before each retry. None stands for the configured `retry_delays`.
    delays: tuple[float, ...] | None = None
    # Whether a retry is scheduled only if the provider has said when its limit resets.
    requires_reset_time: bool = False


class NextAction(NamedTuple):
    remedy: Remedy
    # What the owner has to do first, or when this remedy applies. The command follows it.
    label: str = ""


class StopPolicy(NamedTuple):
    category: Category
    action: AutomaticAction
    meaning: str
    next_actions: tuple[NextAction, ...]
    retry: RetryPolicy | None
    # The kind of ask that an escalation leaves for the owner.
    ask: str | None

    def has_remedy(self, remedy: Remedy) -> bool:
        return any(action.remedy is remedy for action in self.next_actions)
