"""Status reports to whatever started the daemon: systemd (see sd_notify(3)), or crwctl through a pipe."""

import contextlib
import logging
import os
import socket
import threading
import time
from collections.abc import Callable

log = logging.getLogger(__name__)


class ServiceNotifier:
    def __init__(self, ready_descriptor: int | None) -> None:
        self._ready_descriptor = ready_descriptor
        # Removed from the environment, so that no child process reports for the daemon.
        self._address = os.environ.pop("NOTIFY_SOCKET", "")
        microseconds = int(os.environ.pop("WATCHDOG_USEC", "0"))
        watched_pid = int(os.environ.pop("WATCHDOG_PID", os.getpid()))
        self._watchdog_seconds = microseconds / 1e6 if watched_pid == os.getpid() else 0

    def report_ready(self) -> None:
        self._send_state("READY=1")
        self._close_pipe("")

    def report_failure(self, message: str) -> None:
        self._send_state(f"STATUS={' '.join(message.split())}")
        self._close_pipe(message)

    def report_stopping(self) -> None:
        self._send_state("STOPPING=1")

    def start_watchdog(self, check_health: Callable[[], None]) -> None:
        """If systemd expects keep-alive pings, send one each time that `check_health` returns."""

        def send_pings() -> None:
            while True:
                try:
                    check_health()
                    self._send_state("WATCHDOG=1")
                except Exception as error:
                    log.warning("The health check failed, so no watchdog ping was sent: %s", error)
                time.sleep(self._watchdog_seconds / 4)

        if self._watchdog_seconds:
            threading.Thread(target=send_pings, name="watchdog", daemon=True).start()

    def _send_state(self, state: str) -> None:
        if self._address:
            address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(os.fsencode(state), address)

    def _close_pipe(self, message: str) -> None:
        descriptor, self._ready_descriptor = self._ready_descriptor, None
        if descriptor is not None:
            # The client may have been interrupted.
            with contextlib.suppress(BrokenPipeError), open(descriptor, "wb") as pipe:
                pipe.write(os.fsencode(message))
