"""A command's output. With `--json`, stdout contains only JSON and all other text goes to stderr."""

import json
import os
import signal
import sys
from collections.abc import Callable, Iterable
from typing import TextIO

import click

from crwctl.display.text import MAX_LINE_WIDTH, UNLIMITED_WIDTH, strip_control_characters

type Formatter[T] = Callable[[T], Iterable[str]]


class Output:
    """Prints results and messages, with control characters removed from everything except JSON."""

    def __init__(self, *, as_json: bool = False) -> None:
        self.as_json = as_json

    @property
    def text_stream(self) -> TextIO:
        """The stream for human-readable output."""
        return sys.stderr if self.as_json else sys.stdout

    def print_result[T](self, result: T, formatter: Formatter[T]) -> None:
        """Print `result` as JSON with `--json`, and otherwise as the lines from `formatter`."""
        if self.as_json:
            self.print_json(result)
        else:
            self.print_formatted(result, formatter)

    def print_json(self, value: object) -> None:
        """Print `value` with `--json`, and otherwise nothing."""
        if self.as_json:
            _write_line(json.dumps(value), sys.stdout)

    def print_formatted[T](self, value: T, formatter: Formatter[T]) -> None:
        """Print the lines that `formatter` produces for `value`, fitted to the terminal's width."""
        with MAX_LINE_WIDTH.set(get_terminal_width(self.text_stream)):
            _write_line("\n".join(formatter(strip_control_characters(value))), self.text_stream)

    def print_line(self, text: str = "") -> None:
        _write_line(strip_control_characters(text), self.text_stream)

    def print_diagnostic(self, text: str) -> None:
        """Print `text` to stderr."""
        _write_line(strip_control_characters(text), sys.stderr)

    def print_error(self, reason: str, message: str) -> None:
        # A list of diagnostics starts on a new line, so that editors can parse each FILE:LINE.
        separator = "\n" if "\n" in message else " "
        self.print_diagnostic(f"crwctl: {reason}:{separator}{message}")
        self.print_error_json(reason, message)

    def print_error_json(self, reason: str, message: str) -> None:
        error = {"reason": reason, "message": message}
        self.print_json({"state": "refused", "reason": reason, "error": error})


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")


def get_terminal_width(stream: TextIO) -> int:
    # A terminal of unknown size reports 0 columns.
    return (stream.isatty() and os.get_terminal_size(stream.fileno()).columns) or UNLIMITED_WIDTH


def _write_line(text: str, stream: TextIO) -> None:
    try:
        click.echo(text, stream, color=is_terminal(stream) and not os.environ.get("NO_COLOR"))
    except OSError as error:
        # Otherwise Python would flush the same bytes again at exit, and print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(128 + signal.SIGPIPE)
        raise
