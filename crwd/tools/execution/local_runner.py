"""The `CommandRunner` for this host. Its checkouts are clean, and no agent ever runs in them.

A job's commands are detached processes, which `wait_for_job` starts one after another. So after a restart the
job continues from the command that was running.
"""

import contextlib
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

from crwd.model.plan import Project
from crwd.tools.execution.environment import Environment
from crwd.tools.execution.kept_paths import KeptPaths
from crwd.tools.execution.named_process import get_named_process
from crwd.tools.execution.process import ProcessGroup
from crwd.tools.execution.runner import CommandResult, Job, JobResult, Lifecycle
from crwd.tools.execution.shell import CheckoutShell, populate_checkout
from crwd.tools.git.checkout import Checkout
from crwd.tools.git.pool import CheckoutPool
from crwd.tools.state_files import read_state_file, write_private_file

MIN_FREE_BYTES = 2**20


@dataclass(frozen=True)
class LocalRunner:
    project: Project
    environment: Environment
    checkouts: CheckoutPool
    # Jobs share it, so cancelling one stops the others. A job that is cancelled alone needs its own group.
    processes: ProcessGroup

    def start_job(self, job: Job) -> None:
        if not self._load_result(job):
            checkout = self.checkouts.lease_checkout("verify", job.id)
            if not checkout.holder_state:
                checkout.holder_state = populate_checkout(
                    checkout, self.project, job.commit, may_reuse_kept_paths=job.may_reuse_kept_paths
                )

    def wait_for_job(self, job: Job) -> JobResult:
        checkout = self.checkouts.find_checkout(job.id)
        if not (result := self._load_result(job)):
            assert checkout, f"The job {job.id} was not started."
            result = self._run_job(job, checkout)
            self._store_result(job.id, result)
        if checkout:
            self.checkouts.release_checkout(checkout)
        return result

    def cancel_job(self, job_id: str, lifecycle: Lifecycle) -> None:
        if not self.processes.is_halted:
            with contextlib.suppress(OSError):  # On a full disk the commands run to their end.
                self.processes.halt_processes()
        self.processes.wait_for_processes()
        if checkout := self.checkouts.find_checkout(job_id):
            if checkout.holder_state:  # Otherwise its setup has not started.
                self._create_shell(f"cancelled-{uuid.uuid4().hex[:8]}", checkout, lifecycle).run_teardown()
            self.checkouts.release_checkout(checkout)

    def list_unfinished_jobs(self) -> list[str]:
        leases = self.checkouts.list_leases()
        return [holder for holder, checkout in leases.items() if checkout.directory.name.startswith("verify")]

    def _run_job(self, job: Job, checkout: Checkout) -> JobResult:
        shell = self._create_shell(f"{job.id}/{checkout.holder_state}", checkout, job.lifecycle)
        try:
            setup_failure = shell.run_setup()
            results = {} if setup_failure else self._run_commands(job, shell)
            has_passed = not setup_failure and all(result.ok for result in results.values())
            modified_paths = checkout.list_modified_files() if has_passed else []
            is_disk_full = shutil.disk_usage(checkout.directory).free < MIN_FREE_BYTES
        finally:
            teardown_failure = shell.run_teardown()
        return JobResult(
            setup_failure=setup_failure,
            results=results,
            teardown_failure=teardown_failure,
            is_disk_full=is_disk_full,
            modified_paths=tuple(modified_paths),
            reused_kept_paths=KeptPaths(checkout).were_reused,
        )

    def _run_commands(self, job: Job, shell: CheckoutShell) -> dict[str, CommandResult]:
        # After a restart, an edit may be that of a command.
        is_after_setup = job.lifecycle.setup and not any(map(shell.is_command_started, job.commands))
        if is_after_setup and shell.checkout.list_modified_files():
            shell.checkout.mark_setup_artifacts()
        results = {}
        for label, result in zip(job.commands, shell.run_commands(job.commands), strict=True):
            results[label] = result
            if result.was_stopped or (job.stops_on_failure and not result.ok):
                break
        return results

    def _create_shell(self, name: str, checkout: Checkout, lifecycle: Lifecycle) -> CheckoutShell:
        return CheckoutShell(name, checkout, lifecycle, self.project, self.environment, self.processes, "job")

    def _load_result(self, job: Job) -> JobResult | None:
        if not (stored := read_state_file(self._get_result_file(job.id))):
            return None
        result = JobResult.model_validate_json(stored)
        # The final gate of release 0.1.0 ran fewer commands under the same id.
        return result if result.failure or job.commands.keys() <= result.results.keys() else None

    def _store_result(self, job_id: str, result: JobResult) -> None:
        file = self._get_result_file(job_id)
        with contextlib.suppress(OSError):  # On a full disk the result still counts.
            file.parent.mkdir(parents=True, exist_ok=True)
            write_private_file(file, result.model_dump_json().encode(), durable=False)

    def _get_result_file(self, job_id: str) -> Path:
        return get_named_process(self.processes, job_id).directory / "result"
