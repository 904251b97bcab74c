"""The interface between crwd and an agent program."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from crwd.model.agent_outputs import CallKind
from crwd.model.plan import Sandbox
from crwd.model.roles import Role, RoleName
from crwd.model.usage import Usage, sum_tokens
from crwd.tools.execution.process import ExitStatus, Process, ProcessSpec
from crwd.tools.git.command_group import GitCommandGroup

Status = Literal["completed", "quota", "unavailable", "overflow", "refused", "thread_lost"]
# Most models default to low or medium, and not all support an effort above xhigh.
_HIGHER_EFFORT = {**dict.fromkeys((None, "none", "minimal", "low", "medium"), "high"), "high": "xhigh"}


@dataclass(frozen=True)
class Turn:
    """One prompt to an agent, handled by one process."""

    kind: CallKind
    role_name: RoleName
    role: Role
    step: str
    node: str | None
    thread: str | None
    prompt: str
    schema: dict[str, Any]
    checkout: Path
    env: Mapping[str, str]
    # None for a read-only role.
    sandbox: Sandbox | None = None
    # The commit range to review. If None, a review covers the uncommitted changes in `checkout`.
    base: str | None = None
    head: str | None = None
    # For the git commands that a backend runs to build its prompt.
    git_commands: GitCommandGroup = field(default_factory=GitCommandGroup)

    @property
    def is_review(self) -> bool:
        return self.kind in ("review", "crosscheck")

    @property
    def write_access(self) -> Sandbox | None:
        """The sandbox to write in, or None if the turn is read-only. A review is always read-only."""
        return None if self.is_review else self.sandbox


@dataclass(frozen=True)
class Reply:
    """The result of a turn. The caller validates `output`, so invalid output still has status `completed`."""

    status: Status
    output: object = None
    # The thread that a later turn can resume. It is set regardless of the process's exit status.
    thread: str | None = None
    # This process's usage, with one entry per model. None means unmeasured.
    usage: tuple[Usage, ...] | None = None
    # The Unix time at which an exhausted quota resets.
    retry_at: float | None = None
    detail: str = ""

    @property
    def tokens(self) -> int | None:
        """The total token count of `usage`, or None if unmeasured."""
        return None if self.usage is None else sum_tokens(self.usage)


@dataclass(frozen=True)
class Author:
    """The model and effort of a thread's latest turn."""

    model: str | None
    effort: str | None


@dataclass(frozen=True)
class Health:
    """A program's state, determined without a model request. None means not reported."""

    version: str | None = None
    logged_in: bool | None = None
    # The login command.
    remedy: str | None = None
    # A non-fatal limitation on this machine, and how to remove it.
    warning: str | None = None


class Backend(ABC):
    """A stateless adapter: the daemon may restart between `build_process_spec` and `read_reply`."""

    # Whether `count_spent_tokens` is implemented. If False, a running turn is not polled.
    is_metered = False

    @abstractmethod
    def get_program(self, role: Role) -> str:
        """Return the executable that `role` requires."""

    def find_role_error(self, role: Role) -> tuple[str, str] | None:
        """Return (field name, message) for a field of `role` that this backend rejects, or None."""
        return None

    def get_higher_effort(self, effort: str | None, env: Mapping[str, str]) -> str | None:
        """Return the second tier's effort, or `effort` itself if no higher one is known."""
        return _HIGHER_EFFORT.get(effort, effort)

    @abstractmethod
    def build_process_spec(self, turn: Turn, directory: Path) -> ProcessSpec:
        """Return the process for `turn`, and write its input files to the existing process `directory`."""

    @abstractmethod
    def read_reply(self, turn: Turn, process: Process, exit_status: ExitStatus) -> Reply:
        """Parse the output of the finished `process`. Malformed output must not raise."""

    def count_spent_tokens(self, turn: Turn, process: Process) -> int | None:
        """Return the token count so far of a running turn. It must be cheap enough to poll every second."""
        return None

    def find_author(self, thread: str, env: Mapping[str, str]) -> Author | None:
        """Return the model and effort of `thread`, or None if the program has no record of them."""
        return None

    def describe_activity(self, line: bytes) -> Iterable[str]:
        """Convert one `line` of a turn's stdout to log messages: agent text, commands and edits."""
        return ()

    def check_health(self, role: Role, env: Mapping[str, str]) -> Health:
        return Health()
