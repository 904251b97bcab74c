"""Observes which files in a set of directories are opened, by any process."""

import contextlib
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from inotify_simple import INotify, flags


class OpenObserver:
    """The kernel queues the events while this context manager is active, so no thread reads them."""

    def __init__(self, root: Path, directories: Iterable[str]) -> None:
        """`directories` are relative to `root`, which is "" among them."""
        self._root, self._directories = root, directories
        self._stack = contextlib.ExitStack()
        self._inotify: INotify | None = None
        self._directories_by_watch: dict[int, str] = {}

    def __enter__(self) -> Self:
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # The number of instances and of watches is limited.
                inotify = self._stack.enter_context(INotify())
                for directory in self._directories:
                    self._directories_by_watch[inotify.add_watch(self._root / directory, flags.OPEN)] = (
                        directory
                    )
                self._inotify = inotify
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def read_opened_paths(self) -> set[str] | None:
        """Return the opened files and directories, relative to `root`, or None if any may be missing."""
        if not self._inotify:
            return None
        events = self._inotify.read(timeout=0)
        # IGNORED reports the end of a watch, as when its directory is replaced.
        if any(event.mask & (flags.Q_OVERFLOW | flags.IGNORED) for event in events):
            return None
        return {
            os.path.join(self._directories_by_watch[event.wd], event.name).rstrip("/") for event in events
        }
