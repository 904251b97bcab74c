"""Sanitizes text for a terminal, and lays it out as paragraphs, sections and tables."""

import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, cast

import click
lazy from rich.cells import cell_len

UNLIMITED_WIDTH = sys.maxsize
# The width limit for the output being formatted. It is set only when printing to a terminal.
MAX_LINE_WIDTH = ContextVar("MAX_LINE_WIDTH", default=UNLIMITED_WIDTH)
# Text is not wrapped into a narrower column than this.
_MIN_WRAP_WIDTH = 24
_COLUMN_GAP = "  "

STATE_COLORS = {
    "running": "cyan",
    "landed": "green",
    "succeeded": "green",
    "held": "yellow",
    "paused": "yellow",
    "escalated": "red",
    "refused": "red",
    "stopped": "red",
}
_ESCAPE_SEQUENCE_PATTERN = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
# Control characters other than tab and newline, and bidirectional formatting characters.
_CONTROL_PATTERN = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]"
_UNPRINTABLE_PATTERN = f"{_ESCAPE_SEQUENCE_PATTERN}|{_CONTROL_PATTERN}"
# A line can break at a space, and anywhere in Chinese or Japanese text, but not inside a `command`.
_CJK_RANGES = r"\u2e80-\u9fff\uff00-\uffef"
_WORD_PATTERN = rf"\s*(?:(?:`[^`]{{1,60}}`|[^\s{_CJK_RANGES}])+|\S)"


def strip_control_characters[T](value: T) -> T:
    """Remove escape sequences and control characters from every string in `value`, recursively."""
    sanitized: Any = value
    if isinstance(value, str):
        sanitized = re.sub(_UNPRINTABLE_PATTERN, "", value).encode(errors="replace").decode()
    elif isinstance(value, list | tuple):
        sanitized = [strip_control_characters(item) for item in value]
    elif isinstance(value, dict):
        sanitized = {
            strip_control_characters(key): strip_control_characters(item) for key, item in value.items()
        }
    return cast(T, sanitized)


def to_single_line(text: str) -> str:
    return " ".join(text.split())


def join_nonempty(*parts: str | None, separator: str = ": ") -> str:
    return separator.join(filter(None, parts))


def indent_lines(text: str) -> Iterator[str]:
    return (f"  {line}" for line in text.splitlines())


def wrap_text(text: str, prefix: str = "", *, margin: int = 0) -> Iterator[str]:
    """Wrap `text` after `prefix`, with a hanging indent. A long word, such as a path, is never split.

    `margin` is the number of columns by which the caller will indent the lines.
    """
    max_width = MAX_LINE_WIDTH.get() - margin
    prefix_width = _measure_width(prefix)
    hanging_indent = " " * (prefix_width if max_width - prefix_width >= _MIN_WRAP_WIDTH else len(_COLUMN_GAP))
    for paragraph in text.splitlines() or [""]:
        paragraph_indent = " " * min(len(paragraph) - len(paragraph.lstrip()), _MIN_WRAP_WIDTH // 2)
        yield from _wrap_paragraph(paragraph, prefix, hanging_indent + paragraph_indent, max_width)
        prefix = hanging_indent


def format_bold(text: str) -> str:
    return click.style(text, bold=True)


def format_state(state: str) -> str:
    return click.style(state, fg=STATE_COLORS.get(state))


def format_section(title: str, lines: Iterable[str]) -> list[str]:
    """Indent `lines` under `title`. Return no lines if `lines` is empty."""
    # Indent after embedded newlines too, so that untrusted text cannot forge a section title.
    body = [f"  {part}".rstrip() for line in lines for part in line.split("\n")]
    return ["", format_bold(title), *body] if body else []


def format_table(rows: Iterable[Sequence[str]], optional_columns: Sequence[int] = ()) -> Iterator[str]:
    """Align `rows` in columns.

    While the table is too wide, the `optional_columns` are dropped in order. Then the last column is wrapped,
    or moved below its row.
    """
    cells = [[to_single_line(cell) for cell in row] for row in rows]
    content_widths = (max(map(_measure_width, column)) for column in zip(*cells, strict=True))
    # The gap after the last column leaves space for a section's indent.
    widths = {column: width + len(_COLUMN_GAP) for column, width in enumerate(content_widths) if width}
    max_width = MAX_LINE_WIDTH.get()
    for column in optional_columns:
        if sum(widths.values()) > max_width:
            widths.pop(column, None)
    if not widths:
        return
    last_column, last_width = widths.popitem()
    fits_inline = sum(widths.values()) + min(last_width, _MIN_WRAP_WIDTH + len(_COLUMN_GAP)) <= max_width
    # These columns are joined and wrapped, while those in `widths` stay aligned.
    wrapped_columns = [last_column]
    while sum(widths.values()) > max_width and len(widths) > 1:
        wrapped_columns.insert(0, widths.popitem()[0])
    for row in cells:
        prefix = "".join(_pad_cell(row[column], width) for column, width in widths.items())
        text = join_nonempty(*(row[column] for column in wrapped_columns), separator=_COLUMN_GAP)
        if not fits_inline and widths:
            yield prefix.rstrip()
            prefix = _COLUMN_GAP
        if text or fits_inline:
            yield from wrap_text(text, prefix, margin=len(_COLUMN_GAP))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def format_time(timestamp: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(timestamp))


def _wrap_paragraph(text: str, prefix: str, indent: str, max_width: int) -> Iterator[str]:
    line, line_width = prefix, _measure_width(prefix)
    if line_width + _measure_width(text) <= max_width:
        yield (line + text).rstrip()
        return
    for word in re.findall(_WORD_PATTERN, text.expandtabs().rstrip()):
        if line_width + _measure_width(word) > max_width and line_width > len(indent):
            yield line.rstrip()
            line, line_width, word = indent, len(indent), word.lstrip()
        line, line_width = line + word, line_width + _measure_width(word)
    yield line.rstrip()


def _pad_cell(text: str, width: int) -> str:
    return text + " " * (width - _measure_width(text))


def _measure_width(text: str) -> int:
    """Return the width of `text` in terminal cells. ASCII text avoids the import of rich."""
    text = click.unstyle(text)
    return len(text) if text.isascii() else cell_len(text)
