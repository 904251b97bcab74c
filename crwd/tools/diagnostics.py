"""Collects the errors in a user's file, so that one exception reports all of them with their line numbers."""

import difflib
from collections.abc import Collection
from pathlib import Path
from typing import NoReturn

from crwd.errors import InputError

# The largest integer that the journal and the bus can serialize.
MAX_INTEGER = 2**63 - 1
_MAX_QUOTED_CHARACTERS = 80


class Diagnostics:
    """The errors in the file at `path`, raised as one `error_class` with a `PATH:LINE: message` line each."""

    def __init__(self, error_class: type[InputError], path: Path) -> None:
        self._error_class = error_class
        self._path = path
        # An ordered set: an error that recurs, as through a YAML alias, is reported once.
        self._errors: dict[tuple[int | None, str], None] = {}

    def add_error(self, line: int | None, message: str) -> None:
        self._errors[line, message] = None

    def raise_fatal_error(self, line: int | None, message: str) -> NoReturn:
        """Add an error that prevents further reading, and raise it with those collected so far."""
        self.add_error(line, message)
        raise self._build_exception()

    def raise_if_errors(self) -> None:
        if self._errors:
            raise self._build_exception()

    def decode_text(self, data: bytes) -> str:
        """Decode `data` as UTF-8, dropping a byte order mark and converting CRLF to LF."""
        try:
            return data.decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            byte = error.object[error.start]
            self.raise_fatal_error(line, f"the file is not UTF-8 (byte 0x{byte:02X}); save it as UTF-8")

    def _build_exception(self) -> InputError:
        lines = (
            f"{self._path}:{line}: {message}" if line else f"{self._path}: {message}"
            for line, message in sorted(self._errors, key=lambda error: error[0] or 0)
        )
        return self._error_class("\n".join(map(_escape_unprintable, lines)))


def quote_text(text: str) -> str:
    """Put `text` in backticks, truncating it if it is long."""
    return f"`{text}`" if len(text) <= _MAX_QUOTED_CHARACTERS else f"`{text[:_MAX_QUOTED_CHARACTERS]}...`"


def suggest_spelling(word: str, candidates: Collection[str]) -> str | None:
    """Return a "did you mean" hint with the candidate closest to `word`, or None if none is close."""
    by_lowercase = {name.lower(): name for name in candidates}
    matches = difflib.get_close_matches(word.lower(), by_lowercase, n=1)
    return f"did you mean {quote_text(by_lowercase[matches[0]])}?" if matches else None


def format_unknown_name(kind: str, name: str, valid_names: Collection[str]) -> str:
    hint = suggest_spelling(name, valid_names) or f"use one of {', '.join(valid_names)}"
    return f"unknown {kind} {quote_text(name)}; {hint}"


def find_paste_hint(text: str, error_line: int) -> str | None:
    """Return a hint if the syntax error at `error_line` looks pasted from a web page, Markdown or JSONC."""
    lines = text.split("\n")[max(0, error_line - 2) : error_line]
    if any("\N{NO-BREAK SPACE}" in line for line in lines):
        return "replace the no-break space on or above this line with a plain one"
    if any(line.startswith("```") for line in lines):
        return "remove the Markdown fence"
    if any(line.lstrip().startswith("//") for line in lines):
        return "a comment starts with `#`, not `//`"
    return None


def _escape_unprintable(text: str) -> str:
    """Escape newlines, to keep an error on one line, and the characters that an editor does not show."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
