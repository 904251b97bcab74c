"""Bounded reads of an agent program's output files, which may be huge, truncated or missing."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crwd.tools.agents.coercion import parse_json_object
from crwd.tools.execution.process import ExitStatus, Process, read_tail

MAX_LINE_BYTES = 16 * 2**20
_MIN_BLOCK_BYTES = 2**16
_MAX_STDERR_TAIL_BYTES = 2000


def read_lines(path: Path, start: int = 0) -> Iterator[bytes]:
    """Yield the lines of `path` from byte offset `start`. A line over `MAX_LINE_BYTES` is split."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(start)
        yield from iter(lambda: file.readline(MAX_LINE_BYTES), b"")


def read_lines_reversed(path: Path, start: int = 0) -> Iterator[bytes]:
    """Yield non-blank lines, last first, back to byte offset `start` or to a line over `MAX_LINE_BYTES`."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        position, partial_line = file.seek(0, os.SEEK_END), b""
        while position > start and len(partial_line) <= MAX_LINE_BYTES:
            size = min(position - start, max(_MIN_BLOCK_BYTES, len(partial_line)))
            position = file.seek(position - size)
            partial_line, *lines = (file.read(size) + partial_line).rstrip().split(b"\n")
            yield from filter(bytes.strip, reversed(lines))
        if position <= start and partial_line.strip():
            yield partial_line


def parse_last_line(path: Path) -> dict[str, Any]:
    """Return the JSON object on the last non-blank line of `path`, or an empty dict."""
    return parse_json_object(next(read_lines_reversed(path), b""))


def describe_exit(program: str, process: Process, exit_status: ExitStatus) -> str:
    """Return the `Reply.detail` for a `process` that exited without a result."""
    try:
        stderr = read_tail(process.stderr, _MAX_STDERR_TAIL_BYTES)
    except OSError:
        stderr = ""
    return f"{program} {exit_status} and returned no result" + (
        f". End of stderr:\n{stderr}" if stderr else ""
    )
