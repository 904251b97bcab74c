"""Reads crwd's own files. Call it at import time: a new release may replace them under a running daemon."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def read_package_files(*patterns: str) -> dict[str, str]:
    """Return the text of each file that matches a glob pattern. Keys and `patterns` are relative to crwd/."""
    files = (file for pattern in patterns for file in _PACKAGE_DIRECTORY.glob(pattern))
    return {file.relative_to(_PACKAGE_DIRECTORY).as_posix(): file.read_text() for file in files}
