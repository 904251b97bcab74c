"""What a workflow works with: its run's spec and tools, and the services of the other actors."""

import os
import threading
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from crwd.journal.knowledge import KnowledgeReader
from crwd.journal.store import JournalReader
from crwd.model.plan import Project
from crwd.model.roles import Limits
from crwd.model.run_spec import DraftSpec, RunSpec, require_delivery
from crwd.protocol.paths import Paths
from crwd.tools.execution.environment import Environment
from crwd.tools.execution.local_runner import LocalRunner
from crwd.tools.execution.process import ProcessGroup
from crwd.tools.execution.runner import CommandRunner
from crwd.tools.git.command_group import GitCommandGroup
from crwd.tools.git.pool import CheckoutPool
from crwd.tools.git.repository import Repository
from crwd.workflows.concurrency import BackgroundTasks
from crwd.workflows.services import Services

# `cancel` waits for the cleanup. If a command times out, its checkout is retained, and no work is lost.
CLEANUP_GIT_TIMEOUT_SECONDS = 20.0
# For the commits that save work, since the run's identity may have been in its lost variables.
_FALLBACK_GIT_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "crwd"), ("EMAIL", "crwd@localhost"))
}


@dataclass(frozen=True)
class WorkflowContext:
    """A run's threads share one. The tools load on first use, since an ended run has no environment."""

    run_id: str
    spec: RunSpec
    paths: Paths
    journal: JournalReader
    services: Services
    processes: ProcessGroup
    git_commands: GitCommandGroup = field(default_factory=GitCommandGroup)
    background: BackgroundTasks = field(default_factory=BackgroundTasks)
    notify_lock: threading.Lock = field(default_factory=threading.Lock)
    # Set for a background job, which holds its verify slot from the start.
    slot_limits: Limits | None = None

    @property
    def project(self) -> Project:
        return require_delivery(self.spec).project

    @cached_property
    def environment(self) -> Environment:
        """The run's own or, if its file is lost, the daemon's. Such a run is halted, but has a cleanup."""
        try:
            return Environment.from_file(self.paths.get_environment_file(self.run_id))
        except FileNotFoundError, NotADirectoryError:
            return Environment.from_shell(_FALLBACK_GIT_IDENTITY | dict(os.environ), worktrees=())

    @cached_property
    def repository(self) -> Repository:
        return Repository(Path(self.spec.git_dir), self.environment.variables, self.git_commands)

    @cached_property
    def checkouts(self) -> CheckoutPool:
        directory = self.paths.get_run_directory(self.run_id) / "checkouts"
        keep = () if isinstance(self.spec, DraftSpec) else self.spec.project.keep
        return CheckoutPool(self.repository, directory, self.paths.slots, keep)

    @cached_property
    def knowledge(self) -> KnowledgeReader:
        return KnowledgeReader(self.journal, self.run_id)

    @property
    def runner(self) -> CommandRunner:
        return LocalRunner(self.project, self.environment, self.checkouts, self.processes)

    def create_job_context(self, name: str, limits: Limits) -> Self:
        """Return the context of the background job `name`, whose processes can be halted on their own."""
        context = replace(self, processes=self.processes.get_subgroup(name), slot_limits=limits)
        vars(context).update(
            environment=self.environment, repository=self.repository, checkouts=self.checkouts
        )
        return context

    def create_cleanup_context(self) -> Self:
        """Return a context whose git commands are not halted with the run's."""
        context = replace(self, git_commands=GitCommandGroup(self.paths.state, CLEANUP_GIT_TIMEOUT_SECONDS))
        vars(context).update(environment=self.environment)
        return context

    def halt_commands(self) -> None:
        """Stop the run's processes and git commands, without waiting."""
        self.git_commands.is_halted = True
        self.processes.halt_processes()

    def clear_halt(self) -> None:
        self.git_commands.is_halted = False
        self.processes.clear_halt()
