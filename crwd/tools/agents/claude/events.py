"""Queries on Claude Code's JSON Lines events. A missing or malformed value reads as None."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crwd.tools.agents.coercion import as_list, as_unix_time, parse_json_object
from crwd.tools.agents.output import read_lines_reversed
from crwd.tools.nested import get_nested_value

OUTPUT_TOOL = "StructuredOutput"


@dataclass(frozen=True)
class EventLog:
    """A process's stdout, or a session transcript."""

    path: Path

    def iter_newest_first(self, event_type: str) -> Iterator[dict[str, Any]]:
        # A substring test avoids parsing most lines.
        needle = f'"type":"{event_type}"'.encode()
        events = (parse_json_object(line) for line in read_lines_reversed(self.path) if needle in line)
        return (event for event in events if event.get("type") == event_type)

    def find_last(self, event_type: str) -> dict[str, Any]:
        return next(self.iter_newest_first(event_type), {})

    def find_accepted_output(self) -> object:
        """Return the input of the last assistant event's `OUTPUT_TOOL` call, if that call succeeded."""
        blocks = get_content_blocks(self.find_last("assistant"))
        calls = [block for block in blocks if get_nested_value(block, "name") == OUTPUT_TOOL]
        if not calls:
            return None
        result = self._find_tool_result(get_nested_value(calls[-1], "id"))
        succeeded = result and not get_nested_value(result, "is_error")
        return get_nested_value(calls[-1], "input") if succeeded else None

    def find_quota_reset_time(self) -> float | None:
        limit = self.find_last("rate_limit_event").get("rate_limit_info")
        is_rejected = get_nested_value(limit, "status") == "rejected"
        return as_unix_time(get_nested_value(limit, "resetsAt")) if is_rejected else None

    def _find_tool_result(self, call_id: object) -> object:
        blocks = (block for event in self.iter_newest_first("user") for block in get_content_blocks(event))
        return next((block for block in blocks if get_nested_value(block, "tool_use_id") == call_id), None)


def get_content_blocks(event: dict[str, Any]) -> list[Any]:
    return as_list(get_nested_value(event, "message", "content"))
