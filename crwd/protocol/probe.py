"""Reaches a daemon whose socket file, or whole state directory, was deleted or replaced.

A connection to `Paths.probe_address` makes the daemon check its files. It exits if the state directory is no
longer its own, and otherwise restores its socket file and closes the connection. No data is exchanged.
"""

import contextlib
import os
import socket
import struct
import sys
from typing import NamedTuple

from crwd.protocol.paths import Paths

PROBE_TIMEOUT_SECONDS = 5
HAS_ABSTRACT_SOCKETS = sys.platform == "linux"


class Peer(NamedTuple):
    pid: int
    uid: int


def get_peer(connection: socket.socket) -> Peer:
    return Peer._make(struct.unpack("iI", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 8)))


def probe_daemon(paths: Paths) -> bool:
    """Return True once a daemon of `paths`, if there is one, has checked its files, or False on a timeout."""
    if not HAS_ABSTRACT_SOCKETS:
        return True
    with socket.socket(socket.AF_UNIX) as connection, contextlib.suppress(ConnectionError, PermissionError):
        connection.settimeout(PROBE_TIMEOUT_SECONDS)
        try:
            connection.connect(paths.probe_address)
            if get_peer(connection).uid == os.getuid():  # Any user can bind an abstract address.
                connection.recv(1)
        except TimeoutError, BlockingIOError:
            return False
    return True
