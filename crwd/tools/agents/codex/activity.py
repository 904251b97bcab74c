"""Conversion of Codex's events to activity log messages."""

from collections.abc import Iterator
from typing import Any

from crwd.tools.agents.coercion import as_count, as_detail, as_list
from crwd.tools.nested import get_nested_value


def describe_event(event: dict[str, Any]) -> Iterator[str]:
    item = event.get("item")
    match event.get("type"), get_nested_value(item, "type"):
        case "item.started", "command_execution":
            yield f"$ {_get_text(item, 'command')}"
        case "item.completed", "command_execution" if code := as_count(get_nested_value(item, "exit_code")):
            yield f"failed: exit code {code}"
        case "item.completed", "file_change":
            prefix = "failed: " if get_nested_value(item, "status") == "failed" else ""
            for change in as_list(get_nested_value(item, "changes")):
                yield f"{prefix}{_get_text(change, 'kind')} {_get_text(change, 'path')}"
        case "item.started", "mcp_tool_call" | "collab_tool_call":
            yield _get_text(item, "tool")
        case "item.completed", "web_search":
            yield f"search {_get_text(item, 'query')}"
        case "item.completed", "agent_message" | "reasoning":
            yield _get_text(item, "text")
        case ("error", _) | ("item.completed", "error"):
            yield f"failed: {_get_text(item or event, 'message')}"


def _get_text(item: object, key: str) -> str:
    return as_detail(get_nested_value(item, key))
