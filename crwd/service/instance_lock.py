"""One daemon for each state directory, even if its files are deleted or it is replaced."""

import contextlib
import fcntl
import logging
import os
import signal
import socket
import time
from collections.abc import Callable
from pathlib import Path

from crwd.protocol.paths import Paths
from crwd.protocol.probe import HAS_ABSTRACT_SOCKETS, get_peer, probe_daemon

POLL_INTERVAL_SECONDS = 0.05

log = logging.getLogger(__name__)


def acquire_instance_lock(paths: Paths, *, take_over: bool) -> bool:
    """Hold the lock until this process exits. If another daemon has it, return False, or with `take_over`
    terminate that one."""
    # The lock of the directory survives the deletion of the file. Release 0.1.0 locks only the file.
    descriptors = os.open(paths.state, os.O_RDONLY), os.open(paths.lock, os.O_CREAT | os.O_RDWR, 0o600)
    signalled_pid = None
    # The probe ends a daemon that has locked an earlier directory at the same path.
    while not (all(map(_try_lock, descriptors)) and probe_daemon(paths)):
        if not take_over:
            return False
        # A daemon that is still starting does not listen yet, so this polls.
        if (pid := _find_listener_pid(paths)) and pid != signalled_pid:
            log.info("Taking over from process %d", signalled_pid := pid)
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        time.sleep(POLL_INTERVAL_SECONDS)
    return True


class StateGuard:
    """Exits the daemon if its state is replaced, and answers the probes of `crwd.protocol.probe`."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._identities = {path: _get_identity(path) for path in (paths.state, paths.journal)}
        self._listener = socket.socket(socket.AF_UNIX)

    def listen_for_probes(self, restore_socket: Callable[[], None]) -> dict[int, Callable[[], None]]:
        """Return the descriptor to poll, if there is one, with the function to call when it is readable."""

        def answer_probe() -> None:
            # Before `accept`, so that the prober's connection lasts until this process has exited.
            self.exit_if_replaced()
            try:
                with self._listener.accept()[0]:
                    restore_socket()
            except Exception as error:
                log.warning("%s could not be restored: %s", self._paths.socket, error)

        if not HAS_ABSTRACT_SOCKETS:
            return {}
        try:
            self._listener.bind(self._paths.probe_address)
        except OSError as error:  # For example, a container with the same path shares the network namespace.
            log.warning("A deleted socket file cannot be restored. The probe address is unusable: %s", error)
            return {}
        self._listener.listen()
        return {self._listener.fileno(): answer_probe}

    def exit_if_replaced(self) -> None:
        for path, identity in self._identities.items():
            if _get_identity(path) != identity:
                log.error("%s was deleted or replaced, so this daemon exits", path)
                os._exit(1)


def _get_identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError, NotADirectoryError:
        return None
    return status.st_dev, status.st_ino


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _find_listener_pid(paths: Paths) -> int | None:
    """Ask the kernel which process listens on the socket. A pid file could be stale."""
    probe_daemon(paths)
    with contextlib.suppress(OSError), paths.open_endpoint() as path, socket.socket(socket.AF_UNIX) as client:
        client.setblocking(False)
        client.connect(str(path))
        return get_peer(client).pid
    return None
