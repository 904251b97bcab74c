"""Supervises one program for crwd, and outlives the daemon.

    wrapper.py DIRECTORY CONTROL_FD SERVICES_FIFO TIMEOUT_SECONDS PROGRAM [ARGUMENT...]

It enforces the timeout and the output limits, stops the program when a byte arrives on the control FIFO,
terminates the remaining descendants, and only then writes DIRECTORY/exit. Unless SERVICES_FIFO is empty, the
descendants of a program that succeeded keep running, until a byte arrives on a FIFO created at that path.

It starts once per call, so it minimizes its imports. It imports only the standard library, because crwd's
installation may be replaced while it runs.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` without the slow import of `enum`.
import os
import select
import sys
import time
lazy import contextlib
lazy import ctypes

PR_SET_CHILD_SUBREAPER = 36
STDOUT_FD, STDERR_FD = 1, 2
# A stdout that is separate from stderr is parsed, so no part of it can be dropped.
MAX_STDOUT_BYTES = 128 * 2**20
MAX_LOG_BYTES = 8 * 2**20
LOG_HEAD_BYTES = LOG_TAIL_BYTES = 2**20
MAX_PIPE_BYTES = 2**20
POLL_INTERVAL_SECONDS = 0.5
# Each signal, and its grace period in seconds. Agents save their session on SIGINT. The periods total less
# than the 5 s that a cancellation may take.
TERMINATION_SEQUENCE = (
    (signal.SIGINT, 1.5),
    (signal.SIGTERM, 1.5),
    (signal.SIGKILL, 0.5),
    (signal.SIGKILL, 0.5),
)


class BoundedLog:
    """Copies a pipe to the stderr file. Whenever that exceeds `MAX_LOG_BYTES`, its middle is dropped."""

    def __init__(self) -> None:
        # `write_fd` stays open, so that the pipe never reports its end.
        self.read_fd, self.write_fd = os.pipe()
        self._file_size = self._total_bytes = 0

    def copy_output(self) -> None:
        chunk = os.read(self.read_fd, MAX_PIPE_BYTES)
        self._total_bytes += len(chunk)
        try:
            self._file_size += os.pwrite(STDERR_FD, chunk, self._file_size)
            if self._file_size > MAX_LOG_BYTES:
                self._drop_middle()
        except OSError:  # On a full disk the program still needs its supervisor.
            return

    def _drop_middle(self) -> None:
        # Cut between lines: redaction would not recognize a part of a secret.
        head_size = os.pread(STDERR_FD, LOG_HEAD_BYTES, 0).rfind(b"\n") + 1
        tail = os.pread(STDERR_FD, LOG_TAIL_BYTES, self._file_size - LOG_TAIL_BYTES)
        tail = tail[tail.find(b"\n", 0, LOG_TAIL_BYTES // 2) + 1 :]
        notice = b"[%d bytes left out]\n" % (self._total_bytes - head_size - len(tail))
        self._file_size = head_size + os.pwrite(STDERR_FD, notice + tail, head_size)
        os.ftruncate(STDERR_FD, self._file_size)


class ProcessTree:
    """The program and all its descendants, including those that leave its session."""

    def __init__(self, argv: list[str]) -> None:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._signal_fd, wakeup_fd = os.pipe()
        os.set_blocking(wakeup_fd, False)
        signal.set_wakeup_fd(wakeup_fd)
        for signal_number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(signal_number, lambda *_: None)
        self._log = BoundedLog()
        self._is_stdout_logged = os.path.sameopenfile(STDOUT_FD, STDERR_FD)
        logged_fds = (STDOUT_FD, STDERR_FD) if self._is_stdout_logged else (STDERR_FD,)
        self._exit_code: int | None = None
        self._external_signal = 0
        self._pid = os.posix_spawnp(
            argv[0],
            argv,
            os.environ,
            file_actions=[(os.POSIX_SPAWN_DUP2, self._log.write_fd, fd) for fd in logged_fds],
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            setsigmask=(),
        )

    def reap_children(self) -> bool:
        """Collect the children that have exited, and return whether any child remains."""
        try:
            while True:
                pid, wait_status = os.waitpid(-1, os.WNOHANG)
                if pid == 0:
                    return True
                if pid == self._pid:
                    self._exit_code = os.waitstatus_to_exitcode(wait_status)
        except ChildProcessError:
            return False

    def wait_for_exit_cause(self, control_fd: int, timeout: float) -> tuple[str, int]:
        """Wait for the program's exit, a signal, a stop request or a limit. Return the cause and code."""
        deadline = time.monotonic() + timeout
        while True:
            remaining_seconds = max(0, deadline - time.monotonic())
            is_stopped = self.handle_events(min(remaining_seconds, POLL_INTERVAL_SECONDS), control_fd)
            self.reap_children()
            if not self._is_stdout_logged and os.fstat(STDOUT_FD).st_size > MAX_STDOUT_BYTES:
                return "output_limit", 0
            if self._exit_code is not None:
                return (
                    ("exited", self._exit_code) if self._exit_code >= 0 else ("signalled", -self._exit_code)
                )
            if self._external_signal:
                return "signalled", self._external_signal
            if is_stopped:
                return "stopped", 0
            if time.monotonic() >= deadline:
                return "deadline", 0

    def wait_for_services(self, services_fd: int) -> bool:
        """Wait for a stop request, a signal or the last child's exit. Return whether any child remains."""
        while self.reap_children():
            if self.handle_events(None, services_fd) or self._external_signal:
                return True
        return False

    def terminate_descendants(self) -> None:
        """Apply `TERMINATION_SEQUENCE` until no child remains. Skip SIGINT if the program has exited."""
        sequence = TERMINATION_SEQUENCE if self._exit_code is None else TERMINATION_SEQUENCE[1:]
        for signal_number, grace_seconds in sequence:
            if not self.reap_children():
                break
            for pid in list_descendants():
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal_number)
            deadline = time.monotonic() + grace_seconds
            while self.reap_children() and (remaining_seconds := deadline - time.monotonic()) > 0:
                self.handle_events(remaining_seconds)
        self.handle_events(0)

    def handle_events(self, timeout: float | None, stop_fd: int | None = None) -> bool:
        """Wait up to `timeout` seconds for output, a signal or `stop_fd`. Return whether that is readable."""
        poller = select.poll()  # `select.select` rejects descriptors from 1,024.
        for fd in filter(None, (self._signal_fd, self._log.read_fd, stop_fd)):
            poller.register(fd, select.POLLIN)
        readable_fds = dict(poller.poll(None if timeout is None else timeout * 1000))
        if self._log.read_fd in readable_fds:
            self._log.copy_output()
        if self._signal_fd in readable_fds:
            for signal_number in set(os.read(self._signal_fd, 256)) - {signal.SIGCHLD}:
                self._external_signal = signal_number
        return stop_fd in readable_fds


def list_descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent_pid in read_parent_pids().items():
        children.setdefault(parent_pid, []).append(pid)
    descendants = children.pop(os.getpid(), [])
    for pid in descendants:
        descendants.extend(children.pop(pid, ()))
    return descendants


def read_parent_pids() -> dict[int, int]:
    if sys.platform != "linux":
        with os.popen("/bin/ps -A -o pid= -o ppid=") as lines:
            return {int(pid): int(parent_pid) for pid, parent_pid in map(str.split, lines)}
    parent_pids = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            parent_pids[int(name)] = int(file.read().rpartition(b")")[2].split()[1])
    return parent_pids


def write_exit_status(directory: str, cause: str, code: int) -> None:
    with open(f"{directory}/exit.new", "w") as file:
        file.write(f"{cause} {code}")
    os.rename(f"{directory}/exit.new", f"{directory}/exit")


def supervise_services(
    process_tree: ProcessTree, directory: str, control_fd: int, services_fifo: str
) -> None:
    """Report the program's success, and wait. `services_fifo` remains unless the services end themselves."""
    os.mkfifo(services_fifo)
    services_fd = os.open(services_fifo, os.O_RDWR)
    # Checked after opening the FIFO, so that any later stop request arrives there.
    is_stopped = process_tree.handle_events(0, control_fd)
    write_exit_status(directory, "exited", 0)
    os.close(control_fd)
    if not is_stopped and not process_tree.wait_for_services(services_fd):
        os.unlink(services_fifo)


def supervise_program(
    directory: str, control_fd: int, services_fifo: str, timeout: float, argv: list[str]
) -> None:
    try:
        process_tree = ProcessTree(argv)
    except OSError as error:
        print(f"cannot start {argv[0]}: {error.strerror}", file=sys.stderr, flush=True)
        return write_exit_status(directory, "missing", 127)
    try:
        cause, code = process_tree.wait_for_exit_cause(control_fd, timeout)
        if services_fifo and (cause, code) == ("exited", 0) and process_tree.reap_children():
            return supervise_services(process_tree, directory, control_fd, services_fifo)
    finally:
        process_tree.terminate_descendants()
    if cause == "output_limit":
        os.ftruncate(STDOUT_FD, MAX_STDOUT_BYTES)
    return write_exit_status(directory, cause, code)


def main(directory: str, control_fd: str, services_fifo: str, timeout: str, *argv: str) -> None:
    os.set_inheritable(int(control_fd), False)
    os.close(os.open(f"{directory}/started", os.O_CREAT | os.O_EXCL, 0o600))
    supervise_program(directory, int(control_fd), services_fifo, float(timeout), list(argv))
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
