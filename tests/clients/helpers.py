"""Helpers for tests that run `crwctl` as a subprocess."""

import contextlib
import json
import os
import pty
import termios

import click

from crwctl import cli

# rich markup, escape sequences, control characters and bidirectional marks.
UNSAFE_TEXT = (
    "[bold]plain[/nothing] \x1b[2J\x1b]0;title\x07\x1b]52;c;eA==\x1b\\\x9b\x90\x7f\x08\r\u202e\u200fend"
)


def parse_json_output(result, expected_exit_code=0):
    assert result.returncode == expected_exit_code, result.stderr
    return json.loads(result.stdout)


def read_until_match(stream, substring):
    return next(line for line in stream if substring in line)


def run_in_terminal(spawn_crwctl, *arguments, columns=80, **env):
    """Run crwctl on a pseudo-terminal of width `columns`, and return its exit code and output."""
    master_fd, slave_fd = pty.openpty()
    termios.tcsetwinsize(slave_fd, (24, columns))
    process = spawn_crwctl(
        *arguments, stdout=slave_fd, stderr=slave_fd, **{"TERM": "xterm", "COLUMNS": str(columns), **env}
    )
    os.close(slave_fd)
    output = b""
    with open(master_fd, "rb", buffering=0) as file, contextlib.suppress(OSError):
        while chunk := file.read(4096):
            output += chunk
    return process.wait(), output.decode()


def iter_commands(command=cli.crwctl):
    """Yield `command` and all its subcommands, recursively."""
    yield command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from iter_commands(command.get_command(context, name))
