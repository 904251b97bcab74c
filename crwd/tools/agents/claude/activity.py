"""Conversion of Claude Code's events to activity log messages."""

from collections.abc import Iterator
from typing import Any

from crwd.tools.agents.claude.events import OUTPUT_TOOL, get_content_blocks
from crwd.tools.agents.coercion import as_detail
from crwd.tools.nested import get_nested_value

_SUBJECT_FIELDS = ("command", "file_path", "notebook_path", "pattern")


def describe_event(event: dict[str, Any]) -> Iterator[str]:
    if event.get("subtype") == "api_retry":
        yield f"retrying after {as_detail(event.get('error')) or 'an error'}"
    for block in get_content_blocks(event):
        if event.get("type") == "assistant":
            yield _describe_assistant_block(block)
        elif get_nested_value(block, "is_error"):
            yield f"failed: {as_detail(get_nested_value(block, 'content'))}"


def _describe_assistant_block(block: object) -> str:
    tool, arguments = as_detail(get_nested_value(block, "name")), get_nested_value(block, "input")
    if not tool:
        return as_detail(get_nested_value(block, "text") or get_nested_value(block, "thinking"))
    if tool == OUTPUT_TOOL:
        return f"answer: {as_detail(get_nested_value(arguments, 'summary'))}".removesuffix(": ")
    subjects = (as_detail(get_nested_value(arguments, field)) for field in _SUBJECT_FIELDS)
    return f"{'$' if tool == 'Bash' else tool.lower()} {next(filter(None, subjects), '')}".rstrip()
