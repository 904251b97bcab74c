"""Detached processes, which run agents, reviewers, setup and verify.

A process is identified by its directory, so a restarted daemon adopts it through the control FIFO there.
"""

import contextlib
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, cast, get_args

import psutil

from crwd.tools.execution import wrapper
from crwd.tools.execution.control_fifo import ControlFifo

# Both are independent of crwd's installation, which a new release may replace while the daemon runs.
_WRAPPER_SOURCE = Path(wrapper.__file__).read_bytes()
_INTERPRETER = os.path.realpath(sys.executable)
# Set to the process directory in every descendant, so that orphans can be found if the wrapper is killed.
MARKER_VARIABLE = "CRW_CALL"

# An orphan can fork between being found and being killed.
_MAX_KILL_ROUNDS = 3

ExitCause = Literal["exited", "signalled", "deadline", "output_limit", "stopped", "missing", "vanished"]
# What the background processes of a setup command belong to: a job, or the checkout of an agent.
ServiceOwner = Literal["job", "workspace"]


class ExitStatus(NamedTuple):
    cause: ExitCause
    code: int = 0  # The exit code, or the signal number.

    def __str__(self) -> str:
        """Return a predicate for a sentence about the program. Prompts include this text."""
        return {
            "exited": f"exited with status {self.code}",
            "signalled": f"was ended by signal {self.code}",
            "deadline": "ran past its time limit",
            "output_limit": f"wrote more than {wrapper.MAX_STDOUT_BYTES // 2**20} MiB to stdout",
            "stopped": "was stopped by crwd",
            "missing": "could not be started",
            "vanished": "is gone and left no exit status",
        }[self.cause]


@dataclass(frozen=True)
class ProcessSpec:
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    stdin: str = ""


class Process:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.stdout = directory / "stdout"
        self.stderr = directory / "stderr"
        self._control = ControlFifo(directory / "control")
        self._wrapper: subprocess.Popen[bytes] | None = None

    @property
    def is_started(self) -> bool:
        return self._control.is_open or (self.directory / "started").exists()

    @property
    def has_lost_services(self) -> bool:
        """Whether the program left services running that have since been ended from outside."""
        return any(not fifo.is_open for fifo in self._list_service_fifos())

    def start(
        self,
        spec: ProcessSpec,
        timeout: float,
        *,
        merge_stderr: bool = False,
        ignore_halt: bool = False,
        service_owner: ServiceOwner | None = None,
    ) -> None:
        """Start `spec` under a wrapper that terminates it after `timeout` seconds.

        If the group is halted, record the process as stopped instead, unless `ignore_halt` is true. With a
        `service_owner`, the descendants of a program that succeeds keep running until `stop_services`.
        """
        self.directory.mkdir(parents=True, exist_ok=True)
        (self.directory / "stdin").write_text(spec.stdin, encoding="utf-8")
        (wrapper_script := self.directory / "wrapper.py").write_bytes(_WRAPPER_SOURCE)
        with (
            self._control.open_read_end() as control,
            open(self.directory / "stdin", "rb") as stdin,
            open(self.stdout, "w+b") as stdout,
            open(self.stderr, "w+b") as stderr,
        ):
            # Checked after opening the FIFO, so that any later halt can write its stop request.
            if ProcessGroup(self.directory.parent).is_halted and not ignore_halt:
                (self.directory / "exit").write_text("stopped 0")
                (self.directory / "started").touch()
                return
            if ignore_halt:
                (self.directory / "unstoppable").touch()
            services_fifo = self.directory / _get_services_fifo_name(service_owner) if service_owner else ""
            arguments = (wrapper_script, self.directory, control.fileno(), services_fifo, timeout)
            self._wrapper = subprocess.Popen(
                [_INTERPRETER, "-I", "-S", *map(str, arguments), *spec.argv],
                cwd=spec.cwd,
                env={**spec.env, "PWD": str(spec.cwd), MARKER_VARIABLE: str(self.directory)},
                stdin=stdin,
                stdout=stdout,
                stderr=stdout if merge_stderr else stderr,
                pass_fds=[control.fileno()],
                start_new_session=True,
            )

    def wait_for_exit(self, timeout: float | None) -> bool:
        """Wait at most `timeout` seconds (None: indefinitely), and return whether the program has ended."""
        return self._control.wait_until_closed(timeout)

    def wait(self) -> ExitStatus:
        """Wait for the exit status. If the wrapper recorded none, kill its orphans."""
        self.wait_for_exit(None)
        if self._wrapper and self._list_service_fifos():
            threading.Thread(target=self._wrapper.wait, name="reap-wrapper", daemon=True).start()
        elif self._wrapper:
            self._wrapper.wait()
        try:
            cause, code = (self.directory / "exit").read_text().split()
        except FileNotFoundError, ValueError:  # A power failure can leave the file empty.
            self._kill_orphans()
            return ExitStatus("vanished")
        return ExitStatus(cast(ExitCause, cause), int(code))

    def stop(self) -> None:
        """Request termination, without waiting for it."""
        self._control.request_stop()

    def stop_services(self) -> None:
        """End what the program left running, and wait until it is gone."""
        for fifo in self._list_service_fifos():
            fifo.request_stop()
            fifo.wait_until_closed()
            self._kill_orphans()

    def _list_service_fifos(self) -> list[ControlFifo]:
        paths = (self.directory / _get_services_fifo_name(owner) for owner in get_args(ServiceOwner))
        return [ControlFifo(path) for path in paths if path.exists()]

    def _kill_orphans(self) -> None:
        _kill_processes(lambda marker: marker == str(self.directory))


class ProcessGroup:
    """The processes of one run, or a subgroup of them that can be halted separately."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._halt_marker = directory / "halted"

    def __getitem__(self, name: str) -> Process:
        return Process(self._directory / name)

    def get_subgroup(self, name: str) -> ProcessGroup:
        return ProcessGroup(self._directory / name)

    @property
    def is_halted(self) -> bool:
        """Whether this group or its parent group is halted."""
        return self._halt_marker.exists() or (self._directory.parent / self._halt_marker.name).exists()

    def halt_processes(self) -> None:
        """Stop the running processes and prevent new ones, except those with `ignore_halt`. Do not wait."""
        self._directory.mkdir(parents=True, exist_ok=True)
        was_halted = self._halt_marker.exists()
        self._halt_marker.touch()
        for process in self._list_unfinished():
            if not (process.directory / "unstoppable").exists():
                process.stop()
        if was_halted:  # The marker would have been deleted with the FIFOs.
            return
        # A wrapper that receives SIGTERM ends its descendants, including those without the marker.
        for unreachable in _filter_processes(MARKER_VARIABLE, self._is_unreachable):
            with contextlib.suppress(psutil.Error):
                unreachable.terminate()

    def clear_halt(self) -> None:
        self._halt_marker.unlink(missing_ok=True)

    def wait_for_processes(self) -> None:
        for process in self._list_unfinished():
            process.wait()
        if unreachable := _filter_processes(MARKER_VARIABLE, self._is_unreachable):
            psutil.wait_procs(unreachable, timeout=sum(grace for _, grace in wrapper.TERMINATION_SEQUENCE))
            _kill_processes(self._is_unreachable)

    def interrupt_services(self, owner: ServiceOwner) -> None:
        """Ask the services of `owner` to end, without waiting. A halt leaves them running for teardown."""
        for path in self._glob_process_files(_get_services_fifo_name(owner)):
            ControlFifo(path).request_stop()

    def stop_services(self, *owners: ServiceOwner) -> None:
        """End the services of `owners`, and wait until they are gone."""
        for owner in owners:
            self.interrupt_services(owner)
            for path in self._glob_process_files(_get_services_fifo_name(owner)):
                Process(path.parent).stop_services()

    def _list_unfinished(self) -> list[Process]:
        directories = (fifo.parent for fifo in self._glob_process_files("control"))
        return [Process(directory) for directory in directories if not (directory / "exit").exists()]

    def _glob_process_files(self, name: str) -> list[Path]:
        return [*self._directory.glob(f"*/{name}"), *self._directory.glob(f"*/*/{name}")]

    def _is_unreachable(self, marker: str) -> bool:
        """Return whether `marker` names a process of this group whose control FIFO was deleted."""
        return marker.startswith(f"{self._directory}/") and not os.path.exists(f"{marker}/control")


def _get_services_fifo_name(owner: ServiceOwner) -> str:
    return f"{owner}-services"


def find_processes_by_variable(name: str, value: str) -> list[psutil.Process]:
    """Return the processes whose environment is readable and sets `name` to `value`."""
    return _filter_processes(name, lambda actual: actual == value)


def _filter_processes(variable: str, is_match: Callable[[str], bool]) -> list[psutil.Process]:
    matches = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if is_match(process.environ().get(variable, "")):
                matches.append(process)
    return matches


def _kill_processes(is_marker_match: Callable[[str], bool]) -> None:
    for _ in range(_MAX_KILL_ROUNDS):
        if not (orphans := _filter_processes(MARKER_VARIABLE, is_marker_match)):
            return
        for orphan in orphans:
            with contextlib.suppress(psutil.Error):
                orphan.kill()
        psutil.wait_procs(orphans, timeout=1)


def read_tail(path: Path, max_bytes: int = 6000) -> str:
    """Return at most the last `max_bytes` of the file, preceded by the count of any omitted bytes."""
    with path.open("rb") as file:
        file_size = file.seek(0, os.SEEK_END)
        file.seek(max(0, file_size - max_bytes - 1))
        tail = file.read(max_bytes + 1)
    if file_size <= max_bytes:
        return tail.decode(errors="replace").strip()
    # Drop a partial first word. It could be the suffix of a secret, which redaction would not recognize.
    tail = re.sub(rb"\A\S{0,%d}\s*" % (max_bytes // 2), b"", tail)
    return f"[{file_size - len(tail)} earlier bytes left out]\n{tail.decode(errors='replace').rstrip()}"
