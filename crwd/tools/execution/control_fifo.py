"""The FIFO through which crwd controls a wrapper, without a pid: pids are reused."""

import contextlib
import errno
import os
import select
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO


@dataclass(frozen=True)
class ControlFifo:
    """Only the wrapper holds the read end, so the FIFO can be opened for writing exactly while it does."""

    path: Path

    def open_read_end(self) -> BinaryIO:
        """Create the FIFO, and return the file that the wrapper inherits."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            os.mkfifo(self.path)
        return open(self.path, "r+b", buffering=0)

    @property
    def is_open(self) -> bool:
        with self._open_write_end() as descriptor:
            return descriptor is not None

    def request_stop(self) -> None:
        with self._open_write_end() as descriptor, contextlib.suppress(BrokenPipeError):
            if descriptor is not None:
                os.write(descriptor, b".")

    def wait_until_closed(self, timeout: float | None = None) -> bool:
        """Wait at most `timeout` seconds (None: indefinitely), and return whether the read end is closed."""
        with self._open_write_end() as descriptor:
            if descriptor is None:
                return True
            poller = select.poll()
            poller.register(descriptor, select.POLLERR)
            return bool(poller.poll(None if timeout is None else timeout * 1000))

    @contextlib.contextmanager
    def _open_write_end(self) -> Iterator[int | None]:
        try:
            descriptor = os.open(self.path, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno not in (errno.ENXIO, errno.ENOENT):
                raise
            yield None
            return
        try:
            yield descriptor
        finally:
            os.close(descriptor)
