"""A plan's commands, run through /bin/sh in a checkout on this host."""

import os
import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from crwd.model.plan import Project
from crwd.tools.execution.environment import Environment
from crwd.tools.execution.kept_paths import KeptPaths
from crwd.tools.execution.named_process import get_named_process
from crwd.tools.execution.process import Process, ProcessGroup, ProcessSpec, ServiceOwner, read_tail
from crwd.tools.execution.runner import CommandResult, Lifecycle, label_commands
from crwd.tools.execution.script import SHELL, build_script
from crwd.tools.execution.services import CheckoutServices
from crwd.tools.execution.wrapper import MAX_LOG_BYTES
from crwd.tools.git.checkout import Checkout
from crwd.tools.toolchains.test_counts import is_empty_test_run

_RELATIVE_PROGRAM = re.compile(r"^[\w.-]+(?:/[\w.-]+)+(?!\S)", re.MULTILINE)


def populate_checkout(
    checkout: Checkout,
    project: Project,
    head: str,
    tree: str | None = None,
    *,
    may_reuse_kept_paths: bool = True,
) -> str:
    """Give `checkout` the files of `tree` and the plan's `copy`. Return a new id for exactly these files."""
    services = CheckoutServices(checkout)
    services.stop_services()
    services.restart_marker.unlink(missing_ok=True)
    checkout.reset_files(head, tree)
    if project.keep:
        KeptPaths(checkout).remove_if_stale(project, may_reuse=may_reuse_kept_paths)
    if project.copied:
        checkout.copy_files(Path(project.repo), project.copied)
    return uuid.uuid4().hex[:8]


@dataclass(frozen=True)
class CheckoutShell:
    """A command's process is known by `name` and its label, so running it again adopts it."""

    name: str
    checkout: Checkout
    lifecycle: Lifecycle
    project: Project
    environment: Environment
    processes: ProcessGroup
    service_owner: ServiceOwner = "workspace"

    def is_command_started(self, label: str) -> bool:
        return self._get_process(label).is_started

    def run_commands(
        self, commands: Mapping[str, str], *, ignore_halt: bool = False, is_setup: bool = False
    ) -> Iterator[CommandResult]:
        """Run each command when its result is requested."""
        return (
            self._run_command(label, command, ignore_halt, is_setup) for label, command in commands.items()
        )

    def run_setup(self) -> CommandResult | None:
        """Return the command that failed, if any. Setup often needs the network, so it is tried twice."""
        if not self.lifecycle.setup:
            return None
        is_started = self.is_command_started("setup-0")
        with KeptPaths(self.checkout).observe_setup(is_started=is_started) as record_success:
            failure = self._try_setup("setup")
            if failure and not failure.was_stopped:
                if not self.is_command_started("setup-again-0"):
                    CheckoutServices(self.checkout).stop_services()
                failure = self._try_setup("setup-again")
            if not failure:
                record_success()
        return failure

    def run_teardown(self) -> CommandResult | None:
        """Run teardown, even after a halt, and end setup's services. Return the command that failed."""
        try:
            commands = label_commands("teardown", self.lifecycle.teardown)
            failure = _find_failure(self.run_commands(commands, ignore_halt=True))
        finally:
            CheckoutServices(self.checkout).stop_services()
        return failure if failure and not failure.was_stopped else None

    def restart_services(self) -> CommandResult | None:
        """Run teardown and setup again, on the files as they are. Return the setup command that failed.

        Whatever differs from the checkout's last snapshot is then attributed to setup.
        """
        marker = CheckoutServices(self.checkout).restart_marker
        marker.touch()
        shell = replace(self, name=f"{self.name}/restart-{uuid.uuid4().hex[:8]}")
        shell.run_teardown()
        failure = shell.run_setup()
        self.checkout.mark_setup_artifacts()
        if not (failure and failure.was_stopped):
            marker.unlink()
        return failure

    def _try_setup(self, label_prefix: str) -> CommandResult | None:
        commands = label_commands(label_prefix, self.lifecycle.setup)
        return _find_failure(self.run_commands(commands, is_setup=True))

    def _get_process(self, label: str) -> Process:
        return get_named_process(self.processes, f"{self.name}/{label}")

    def _run_command(self, label: str, command: str, ignore_halt: bool, is_setup: bool) -> CommandResult:
        process, checkout = self._get_process(label), self.checkout
        if not process.is_started:
            variables = self.environment.get_command_variables(self.project.pass_env)
            variables |= self.environment.get_checkout_variables(checkout.path, checkout.slot)
            if is_setup:
                CheckoutServices(checkout).add_process(process)
            process.start(
                ProcessSpec([SHELL, "-c", build_script(command)], checkout.path, variables),
                self.lifecycle.timeout,
                merge_stderr=True,
                ignore_halt=ignore_halt,
                service_owner=self.service_owner if is_setup else None,
            )
        status, tail = process.wait(), read_tail(process.stdout)
        scripts = (checkout.path / program for program in _RELATIVE_PROGRAM.findall(command))
        return CommandResult(
            command=command,
            status=status,
            output=self.environment.redact_text(tail),
            lacks_script=not all(os.access(script, os.X_OK) for script in scripts),
            # A test may have run before the tail.
            ran_no_tests=is_empty_test_run(command, tail)
            and is_empty_test_run(command, read_tail(process.stdout, MAX_LOG_BYTES)),
        )


def _find_failure(results: Iterator[CommandResult]) -> CommandResult | None:
    return next((result for result in results if not result.ok), None)
