"""Reads and atomically writes the small files in which crwd and git store state."""

import os
from pathlib import Path


def read_state_file(path: Path) -> str:
    """Return the content of `path` without its trailing newline, or "" if there is no file at `path`."""
    try:
        return os.fsdecode(path.read_bytes()).removesuffix("\n")
    except FileNotFoundError, NotADirectoryError, IsADirectoryError:
        return ""


def write_private_file(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Atomically replace `path` with a file of mode 0600. If `durable`, fsync the file and its directory."""
    temporary_path = path.with_name(f"{path.name}.new")
    temporary_path.unlink(missing_ok=True)
    temporary_path.touch(0o600, exist_ok=False)
    temporary_path.write_bytes(content)
    if durable:
        _sync_path(temporary_path)
    temporary_path.replace(path)
    if durable:
        _sync_path(path.parent)


def _sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
