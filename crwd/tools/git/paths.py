"""Conversions of repository paths, which are slash-separated and may contain any byte except NUL."""

import os
import re
from collections.abc import Iterable
from pathlib import Path


def format_path(path: str | Path) -> str:
    """Return `path` as valid Unicode, with backslash escapes for the bytes that are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def encode_paths(paths: Iterable[str]) -> bytes:
    """Encode `paths` as the NUL-terminated records that `-z --stdin` reads."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def to_ignore_pattern(path: str) -> str:
    """Return the gitignore pattern that matches only `path`."""
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?")


def list_prefixes(path: str) -> list[str]:
    """Return the ancestors of `path` and `path` itself: "a/b/c" gives "a", "a/b" and "a/b/c"."""
    components = path.split("/")
    return ["/".join(components[: depth + 1]) for depth in range(len(components))]
