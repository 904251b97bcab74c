"""Sends requests over the daemon's socket, and resends them after a daemon restart."""

import contextlib
import itertools
import time
from collections.abc import Callable, Mapping
from typing import Any
lazy import logging

import zmq

from crwctl.errors import Unreachable
from crwd import __version__
from crwd.errors import CrwdError, Refusal
from crwd.protocol import framing
from crwd.protocol.paths import Paths

MAX_SEND_ATTEMPTS = 20
HANDSHAKE_TIMEOUT_SECONDS = 15
# Far longer than the daemon's maximum long-poll timeout.
REPLY_TIMEOUT_SECONDS = 180
BUSY_RETRY_DELAYS_SECONDS = (0.1, 0.2, 0.5, 1, 2, 4, 8)
_MONITORED_EVENTS = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED


class ConnectionLostError(CrwdError):
    """The daemon disconnected, or did not accept the connection."""


class Connection:
    """A request-reply channel to the daemon. Like a ZeroMQ socket, it is not thread-safe."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._session: SocketSession | None = None
        self._request_ids = itertools.count(1)
        self._daemon_version = __version__

    def send_request(
        self, request_type: str, body: Mapping[str, object], ensure_daemon: Callable[[], None]
    ) -> Any:
        """Send a request and return its result.

        `ensure_daemon` is called before each new connection. It must return once a daemon listens, or raise.
        """
        header = {"protocol": framing.PROTOCOL, "version": __version__, "id": next(self._request_ids)}
        frame = framing.pack_frame({**header, "type": request_type, "body": body})
        if len(frame) > framing.MAX_REQUEST_BYTES:
            raise Refusal("bad_request", framing.REQUEST_TOO_LARGE)
        reply = self._send_with_reconnect(frame, ensure_daemon)
        for delay in BUSY_RETRY_DELAYS_SECONDS:
            if reply.get("error", {}).get("reason") == "busy":
                time.sleep(delay)
                reply = self._send_with_reconnect(frame, ensure_daemon)
        if error := reply.get("error"):
            raise Refusal(error["reason"], error["message"])
        self._check_version(reply.get("version"))
        return reply["result"]

    def close(self) -> None:
        if self._session:
            self._session.close()
            self._session = None

    def _check_version(self, daemon_version: str) -> None:
        """Warn, once per version, if `daemon_version` differs from the client's."""
        if daemon_version not in (self._daemon_version, __version__):
            logging.getLogger("crwctl").warning(framing.format_version_mismatch(daemon_version, __version__))
        self._daemon_version = daemon_version

    def _send_with_reconnect(self, frame: bytes, ensure_daemon: Callable[[], None]) -> Any:
        for _ in range(MAX_SEND_ATTEMPTS):
            try:
                if not self._session:
                    ensure_daemon()
                    self._session = SocketSession(self._paths)
                return framing.unpack_frame(self._session.send_and_receive(frame))
            except ConnectionLostError:
                self.close()
            except BaseException:
                # The reply may still arrive, and would be mistaken for the reply to the next request.
                self.close()
                raise
        raise Unreachable(
            f"The daemon disconnected {MAX_SEND_ATTEMPTS} times without replying. See {self._paths.log}."
        )


class SocketSession:
    """A connection to a single daemon process."""

    def __init__(self, paths: Paths) -> None:
        self._log_path = paths.log
        self._handshake_succeeded = False
        self._resources = contextlib.ExitStack()
        socket_path = self._resources.enter_context(paths.open_endpoint())
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._resources.callback(context.destroy, linger=0)
        self._dealer = context.socket(zmq.DEALER)
        self._monitor = self._dealer.get_monitor_socket(_MONITORED_EVENTS)
        self._resources.callback(self._dealer.disable_monitor)
        self._poller = zmq.Poller()
        self._poller.register(self._dealer, zmq.POLLIN)
        self._poller.register(self._monitor, zmq.POLLIN)
        self._dealer.connect(f"ipc://{socket_path}")

    def send_and_receive(self, frame: bytes) -> bytes:
        # ZeroMQ reconnects automatically, so a request sent after an unnoticed disconnect would arrive twice.
        while self._monitor.poll(0):
            self._handle_monitor_event()
        self._dealer.send(frame)
        # Count polls instead of reading the clock, to exclude the time that this process is suspended.
        waited_seconds = 0
        while waited_seconds < self._timeout_seconds:
            ready_sockets = dict(self._poller.poll(1000))
            if self._dealer in ready_sockets:
                return self._dealer.recv()
            if self._monitor in ready_sockets:
                self._handle_monitor_event()
            waited_seconds += 1
        raise Unreachable(
            f"The daemon is running but has not replied for {waited_seconds} s. See {self._log_path}."
        )

    def close(self) -> None:
        self._resources.close()

    @property
    def _timeout_seconds(self) -> int:
        return REPLY_TIMEOUT_SECONDS if self._handshake_succeeded else HANDSHAKE_TIMEOUT_SECONDS

    def _handle_monitor_event(self) -> None:
        # zmq.utils.monitor would import asyncio to parse these two bytes.
        event = memoryview(self._monitor.recv_multipart()[0])[:2].cast("H")[0]
        if event != zmq.EVENT_HANDSHAKE_SUCCEEDED:
            raise ConnectionLostError
        self._handshake_succeeded = True
