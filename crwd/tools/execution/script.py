"""Turns a plan's command into a script for /bin/sh in which every line counts."""

import functools
import os
import re
import subprocess

SHELL = "/bin/sh"

# `set -e` ignores a failure of `! a`, and of `a` in `a && b`. This repeats the status as a plain command.
_STATUS_CHECK = "; (exit $?)"
_SYNTAX_ERROR = "; ;"
_COMMENT_OR_LINE_END = re.compile(r"[ \t]+#|\n")
# A continued line, or one such as `ready && break`, whose condition is allowed to be false.
_UNCHECKED_ENDING = re.compile(r"(\\|&&\s*(\{.*;\s*)?(break|continue|exit|return)\b[^&|\n]*)\Z")


@functools.cache
def build_script(command: str) -> str:
    """Return `command` unchanged if it has one line. Otherwise the first line that fails ends the script."""
    if "\n" not in command.strip():
        return command
    script = command.rstrip()
    if "!" in script or "&&" in script:
        for offset in reversed([match.start() for match in _COMMENT_OR_LINE_END.finditer(script)]):
            before, after = script[:offset], script[offset:]
            if _is_command_end(before, after) and not _UNCHECKED_ENDING.search(before):
                script = before + _STATUS_CHECK + after
    return f"set -e; {script}"


def _is_command_end(before: str, after: str) -> bool:
    """Ask the shell's parser. In a quotation, a comment or a here-document, it accepts a syntax error too."""
    return _is_valid(before + _STATUS_CHECK + after) and not _is_valid(before + _SYNTAX_ERROR + after)


def _is_valid(script: str) -> bool:
    result = subprocess.run(
        [SHELL, "-n"], input=os.fsencode(script), env={}, capture_output=True, check=False
    )
    return result.returncode == 0
