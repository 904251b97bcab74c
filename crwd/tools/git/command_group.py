"""Waits for git processes, and terminates them at their timeout or when their run is halted."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from crwd.tools.execution.process import find_processes_by_variable

# A checkout can download gigabytes through a filter.
DEFAULT_TIMEOUT_SECONDS = 3600.0
# A command checks for a halt at this interval. So a short one, which may record a finished call, completes.
HALT_POLL_SECONDS = 1.0
TERMINATION_GRACE_SECONDS = 1.0
# Set to the state directory, so that a daemon finds the commands that its predecessor left running.
OWNER_VARIABLE = "CRW_GIT_OWNER"


class GitInterruptedError(InterruptedError):
    """A halt terminated a git command. It is no `GitError`, so that no fallback for a failure runs."""


class GitCommandGroup:
    """The git commands of one run. `timeout` applies to those that specify none."""

    def __init__(self, state_directory: Path | None = None, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        self.variables = {OWNER_VARIABLE: str(state_directory)} if state_directory else {}
        self.timeout = timeout
        self.is_halted = False
        self._exit_events: set[threading.Event] = set()

    def read_output(
        self, process: subprocess.Popen[bytes], stdin: bytes, timeout: float
    ) -> tuple[bytes, bytes]:
        """Return the stdout and stderr of `process`, or terminate it and raise.

        Raise `subprocess.TimeoutExpired` after `timeout` seconds, and `GitInterruptedError` after a halt.
        """
        deadline = time.monotonic() + timeout
        unsent_input: bytes | None = stdin
        with self._track_command():
            while (remaining := deadline - time.monotonic()) > 0:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return process.communicate(unsent_input, min(HALT_POLL_SECONDS, remaining))
                if self.is_halted:
                    break
                unsent_input = None  # `communicate` retains what it has not written yet.
            with process:  # Closes the pipes, and reaps the process.
                _terminate_process_tree(process.pid)
        if remaining <= 0:
            raise subprocess.TimeoutExpired(process.args, timeout)
        raise GitInterruptedError("A git command was terminated, because its run was paused or has ended.")

    def wait_for_commands(self) -> None:
        """Return once the commands that are running now have exited."""
        for exit_event in self._exit_events.copy():
            exit_event.wait()

    @contextlib.contextmanager
    def _track_command(self) -> Iterator[None]:
        self._exit_events.add(exit_event := threading.Event())
        try:
            yield
        finally:
            self._exit_events.remove(exit_event)
            exit_event.set()


def terminate_orphaned_commands(state_directory: Path) -> None:
    """Terminate the git commands of an earlier daemon. Nothing reads their results, or enforces a timeout."""
    for process in find_processes_by_variable(OWNER_VARIABLE, str(state_directory)):
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            # A service that git started on demand, such as gpg-agent, has the variable too.
            if process.name() == "git" and os.getsid(process.pid) == process.pid:
                _terminate_process_tree(process.pid)


def _terminate_process_tree(pid: int) -> None:
    """Terminate the process group `pid`, and the descendants of its leader that have left it.

    SIGTERM comes first, so that git can remove its lock files.
    """
    processes = []
    with contextlib.suppress(psutil.Error):
        processes = [leader := psutil.Process(pid), *leader.children(recursive=True)]
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal_number)
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal_number)
        _, processes = psutil.wait_procs(processes, TERMINATION_GRACE_SECONDS)
