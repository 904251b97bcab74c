"""The interface through which a plan's commands run on a commit, wherever that happens."""

import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from crwd.model.base import Model
from crwd.tools.execution.process import ExitStatus

_EXTERNAL_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)


@dataclass(frozen=True)
class Lifecycle:
    """What runs before and after the work in a checkout, and the timeout of each command in seconds."""

    setup: Sequence[str]
    teardown: Sequence[str]
    timeout: float


@dataclass(frozen=True)
class Job:
    """Commands to run in a clean checkout of `commit`."""

    id: str
    commit: str
    lifecycle: Lifecycle
    # In order, each under a label that is unique in the job.
    commands: Mapping[str, str]
    stops_on_failure: bool = True
    # Whether the plan's `keep` paths may hold what an earlier job left there.
    may_reuse_kept_paths: bool = True


class CommandResult(Model):
    command: str
    status: ExitStatus
    # The end of stdout and stderr, redacted.
    output: str
    # Whether a line of the command starts with a file of the checkout that cannot be executed.
    lacks_script: bool = False
    # Whether the output is that of a test runner which ran no test.
    ran_no_tests: bool = False

    @property
    def ok(self) -> bool:
        return self.status == ExitStatus("exited", 0)

    @property
    def was_stopped(self) -> bool:
        """Whether crwd ended it, for a pause or a cancel."""
        return self.status.cause == "stopped"

    @property
    def was_interrupted(self) -> bool:
        """Whether something outside ended it. A shell reports a child's signal as 128 plus its number."""
        cause, code = self.status
        signal_number = {"signalled": code, "exited": code - 128}.get(cause)
        return cause == "vanished" or signal_number in _EXTERNAL_SIGNALS

    @property
    def was_not_found(self) -> bool:
        cause, code = self.status
        return cause == "missing" or (cause == "exited" and code in (126, 127))

    def __str__(self) -> str:
        return f"`{self.command}` {self.status}"


class JobResult(Model):
    setup_failure: CommandResult | None
    # By label, for the commands that ran.
    results: dict[str, CommandResult]
    teardown_failure: CommandResult | None
    # Whether the disk was full when the last command ended.
    is_disk_full: bool
    # The tracked paths that the commands changed or deleted.
    modified_paths: tuple[str, ...] = ()
    reused_kept_paths: bool = False

    @property
    def failure(self) -> CommandResult | None:
        return self.setup_failure or next((result for result in self.results.values() if not result.ok), None)

    @property
    def was_stopped(self) -> bool:
        return any(result and result.was_stopped for result in (self.setup_failure, *self.results.values()))


class CommandRunner(Protocol):
    """Each method is idempotent by job id: after a restart, a call finds the job and repeats nothing."""

    def start_job(self, job: Job) -> None: ...

    def wait_for_job(self, job: Job) -> JobResult:
        """Return once the job's teardown has ended and its resources are free."""

    def cancel_job(self, job_id: str, lifecycle: Lifecycle) -> None:
        """Stop a job that nothing waits for, run its teardown, and free its resources."""

    def list_unfinished_jobs(self) -> list[str]: ...


def label_commands(prefix: str, commands: Sequence[str]) -> dict[str, str]:
    return {f"{prefix}-{index}": command for index, command in enumerate(commands)}
