"""Client-side control of the daemon process: probing its socket, starting it and waiting for its exit."""

import contextlib
import fcntl
import os
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
lazy import select
lazy import subprocess
lazy import threading

lazy import psutil

from crwctl.errors import NotRunning, Unreachable
from crwctl.systemd_unit import DAEMON_COMMAND, UNIT_NAME, SystemctlError, SystemdUnit
from crwd.protocol.paths import resolve_paths
lazy from crwd.protocol.probe import probe_daemon

START_TIMEOUT_SECONDS = 60
STOP_TIMEOUT_SECONDS = 60
# How long a following client waits for a deliberately stopped daemon to be started again.
RESTART_TIMEOUT_SECONDS = 15
POLL_INTERVAL_SECONDS = 0.02
LOCK_HELD_EXIT_CODE = 3


class Launcher:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.paths = resolve_paths(env)
        # Without CRW_HOME the paths come from `os.environ`, and the daemon must resolve the same ones.
        self._env = env if env.get("CRW_HOME") else os.environ
        self._start_lock_path = self.paths.state / "start.lock"
        self._unit = SystemdUnit(self._env, self.paths.state)

    def is_listening(self) -> bool:
        """Return whether a daemon accepts connections. One that has lost its socket file restores it."""
        return self._can_connect() or (probe_daemon(self.paths) and self._can_connect())

    def require_daemon(self) -> None:
        if not self.is_listening():
            raise NotRunning("No daemon is running. `crwctl daemon start` starts one.")

    def start_daemon(self) -> None:
        """Block until a daemon listens, whichever client started it."""
        self._ensure_daemon(only_after_crash=False)

    def restart_crashed_daemon(self) -> None:
        """Replace a daemon that crashed. If it was stopped deliberately, only wait for it to restart."""
        if self._ensure_daemon(only_after_crash=True):
            return
        if not _wait_until(self.is_listening, RESTART_TIMEOUT_SECONDS):
            raise NotRunning("The daemon was stopped. `crwctl daemon start` resumes its runs.")

    def install_service(self) -> Path:
        """Write, enable and start the user unit, and return its path. Its daemon replaces a running one."""
        self._unit.write_file(self._build_daemon_environment())
        try:
            for arguments in (["daemon-reload"], ["enable", UNIT_NAME], ["restart", UNIT_NAME]):
                self._unit.run_systemctl(*arguments)
        except SystemctlError as error:
            raise Unreachable(f"Wrote {self._unit.path}, but {error}") from error
        return self._unit.path

    def wait_for_exit(self, pid: int | None) -> None:
        """Block until the daemon has released its lock."""

        def has_exited() -> bool:
            # Another daemon may acquire the lock between two polls.
            return not self._is_locked() or (
                self.is_listening() if pid is None else not psutil.pid_exists(pid)
            )

        with self._translate_os_errors():
            if not _wait_until(has_exited, STOP_TIMEOUT_SECONDS):
                raise Unreachable(
                    f"The daemon has not exited after {STOP_TIMEOUT_SECONDS} s. See {self.paths.log}."
                )

    def _ensure_daemon(self, *, only_after_crash: bool) -> bool:
        """Return True once a daemon listens, or False if `only_after_crash` forbids starting one."""

        def should_start() -> bool:
            # A daemon that crashed leaves its socket file behind.
            return not only_after_crash or self.paths.socket.exists()

        for _ in _iter_polls(START_TIMEOUT_SECONDS):
            if self.is_listening():
                return True
            if not should_start():
                return False
            with self._translate_os_errors():
                self.paths.state.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._start_lock_path.touch()
                with _try_lock(self._start_lock_path) as acquired:
                    if acquired and not self._is_locked() and should_start() and not self._start_service():
                        self._spawn_daemon()
        raise Unreachable(
            f"A daemon has locked {self.paths.state} but is not listening after {START_TIMEOUT_SECONDS} s. "
            f"See {self.paths.log}."
        )

    def _can_connect(self) -> bool:
        # Probe with a plain socket, since ZeroMQ does not report why a connection fails.
        with self._translate_os_errors():
            try:
                with self.paths.open_endpoint() as path, socket.socket(socket.AF_UNIX) as probe:
                    probe.setblocking(False)
                    probe.connect(str(path))
            except FileNotFoundError, ConnectionRefusedError:
                return False
            except BlockingIOError:
                pass  # The daemon's listen backlog is full.
        return True

    def _is_locked(self) -> bool:
        return any(map(_is_path_locked, (self.paths.state, self.paths.lock)))

    def _start_service(self) -> bool:
        """Start the systemd service if it is installed, and return whether a daemon now listens.

        systemd may be unreachable, as under cron. The service then takes over at its next start.
        """
        if not self._unit.is_installed:
            return False
        try:
            self._unit.run_systemctl("start", UNIT_NAME)
        except SystemctlError as error:
            with self.paths.log.open("a", errors="replace") as log:
                print(f"Starting the daemon without its service, because {error}", file=log)
            return False
        return self.is_listening()

    def _spawn_daemon(self) -> None:
        read_fd, write_fd = os.pipe()
        with open(read_fd, "rb") as ready_pipe:
            with open(write_fd, "wb"), self.paths.log.open("ab") as log:
                daemon = subprocess.Popen(
                    [*DAEMON_COMMAND, "--ready-fd", str(write_fd)],
                    cwd="/",
                    env=self._build_daemon_environment(),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[write_fd],
                    start_new_session=True,
                )
            # A client that outlives the daemon must not leave it as a zombie.
            reaper = threading.Thread(target=daemon.wait, daemon=True)
            reaper.start()
            if not select.select([ready_pipe], [], [], START_TIMEOUT_SECONDS)[0]:
                raise Unreachable(
                    f"The daemon has not started after {START_TIMEOUT_SECONDS} s. See {log.name}."
                )
            startup_error = ready_pipe.readline().decode(errors="replace").strip()
        if startup_error or not self.is_listening():
            reaper.join(STOP_TIMEOUT_SECONDS)
            if daemon.returncode not in (0, LOCK_HELD_EXIT_CODE):
                cause = startup_error or f"exit status {daemon.returncode}"
                raise Unreachable(f"The daemon could not start: {cause.rstrip('.')}. See {log.name}.")

    def _build_daemon_environment(self) -> dict[str, str]:
        """Build an environment without secrets, since the daemon outlives this shell and serves others."""
        env = {
            name: value
            for name, value in self._env.items()
            if name in ("PATH", "HOME", "LANG") or name.startswith(("LC_", "XDG_"))
        }
        if self._env.get("CRW_HOME"):
            env["CRW_HOME"] = str(self.paths.state.parent)
        return env

    @contextlib.contextmanager
    def _translate_os_errors(self) -> Iterator[None]:
        """Raise `Unreachable` for an `OSError` from the state directory."""
        try:
            yield
        except OSError as error:
            raise Unreachable(
                f"Cannot reach the state directory {self.paths.state}: {error.strerror or error}. "
                "If this shell is sandboxed, run crwctl outside the sandbox. An agent can use the tools of "
                "`crwctl mcp`, once its user has added that as an MCP server. Otherwise fix the directory, "
                "or choose another with CRW_HOME."
            ) from error


@contextlib.contextmanager
def _try_lock(path: Path) -> Iterator[bool]:
    """Lock `path` without blocking, and yield whether the lock was acquired."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            acquired = True
        except BlockingIOError:
            acquired = False
        yield acquired
    finally:
        os.close(descriptor)


def _is_path_locked(path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), _try_lock(path) as acquired:
        return not acquired
    return False


def _wait_until(condition: Callable[[], bool], timeout_seconds: float) -> bool:
    return any(condition() for _ in _iter_polls(timeout_seconds))


def _iter_polls(timeout_seconds: float) -> Iterator[None]:
    """Yield immediately, then at each poll interval until `timeout_seconds` have passed.

    Polling is necessary: there is no timed wait for a file lock, or for a socket that does not exist yet.
    """
    deadline = time.monotonic() + timeout_seconds
    yield
    while time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL_SECONDS)
        yield
