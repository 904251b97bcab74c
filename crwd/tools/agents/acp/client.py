"""The client side of the protocol: handlers for an agent's session updates and permission requests."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from acp import schema

from crwd.model.usage import Usage, sum_tokens
from crwd.tools.agents.acp.request import AccessPolicy
from crwd.tools.agents.usage import merge_by_model, parse_usage

type ToolCallUpdate = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate


@dataclass
class ToolCall:
    """The accumulated state of one tool call. Each update carries only the fields that changed."""

    kind: str = "other"
    title: str = ""
    paths: list[str] = field(default_factory=list)
    is_logged: bool = False

    def apply_update(self, update: ToolCallUpdate) -> None:
        # When a tool of a known kind accesses a path outside the checkout, opencode requests kind `other`.
        if update.kind not in (None, "other"):
            self.kind = str(update.kind)
        self.title = update.title or self.title
        diffs = [item for item in update.content or () if isinstance(item, schema.FileEditToolCallContent)]
        paths = [location.path for location in update.locations or ()] + [diff.path for diff in diffs]
        self.paths = list(dict.fromkeys(self.paths + paths))

    def __str__(self) -> str:
        if self.kind == "execute":
            return f"$ {self.title}"
        subject = self.paths[0] if self.paths and self.kind in ("read", "edit", "delete") else self.title
        return f"{self.kind} {subject}"


class AcpClient:
    def __init__(self, access: AccessPolicy) -> None:
        self._access = access
        self._tool_calls: dict[str, ToolCall] = {}
        self._chunks: list[str] = []
        self._message_id: str | None = None
        self._usage: tuple[Usage, ...] | None = None
        # False until the prompt is sent: `session/load` replays earlier turns as updates.
        self.is_turn_started = False
        # The agent's last message, if no tool call has followed it.
        self.last_message = ""
        # Whether a permission was denied and no message has followed.
        self.has_unanswered_denial = False

    def emit_event(self, **event: object) -> None:
        """Write `event` to stdout. Every event has the usage so far, so a reader needs only the last."""
        if self._usage is None:
            totals: dict[str, object] = {"tokens": None}
        else:
            totals = {"tokens": sum_tokens(self._usage), "usage": _serialize_usage(self._usage)}
        print(json.dumps(event | totals), flush=True)

    def flush_message(self) -> None:
        if text := "".join(self._chunks).strip():
            self.last_message, self.has_unanswered_denial = text, False
            self.emit_event(activity=text)
        self._chunks = []

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        if not self.is_turn_started:
            return
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                if update.message_id != self._message_id:
                    self.flush_message()
                self._message_id = update.message_id
                self._chunks.append(text)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                call = self._update_tool_call(update)
                if update.status not in (None, "pending") and not call.is_logged:
                    call.is_logged = True
                    self.emit_event(activity=str(call))
            case schema.SessionUpdateTokenUsage():
                self._usage = merge_by_model([*(self._usage or ()), _convert_usage(update)])
                self.emit_event()

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        call = self._update_tool_call(tool_call)
        # Never select an `_always` option: the agent would apply it to other turns and roles.
        option_ids = {option.kind: option.option_id for option in options}
        option_id = option_ids.get("allow_once") if self._access.is_allowed(call.kind, call.paths) else None
        if option_id is None:
            self.has_unanswered_denial = call.is_logged = True
            self.emit_event(activity=f"refused: {call}")
            option_id = option_ids.get("reject_once")
        if option_id is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        selected = schema.AllowedOutcome(outcome="selected", option_id=option_id)
        return schema.RequestPermissionResponse(outcome=selected)

    def _update_tool_call(self, update: ToolCallUpdate) -> ToolCall:
        if update.tool_call_id not in self._tool_calls:
            self.flush_message()
            self.last_message = ""
        call = self._tool_calls.setdefault(update.tool_call_id, ToolCall())
        call.apply_update(update)
        return call


def _convert_usage(update: schema.SessionUpdateTokenUsage) -> Usage:
    return parse_usage(
        model=update.model,
        total_tokens=update.usage.total_tokens,
        input_tokens=update.usage.input_tokens,
        cached_tokens=update.usage.cached_read_tokens,
        output_tokens=update.usage.output_tokens,
    )


def _serialize_usage(usages: Iterable[Usage]) -> list[dict[str, object]]:
    return [
        usage.model_dump(exclude_defaults=True) | {"total_tokens": usage.total_tokens} for usage in usages
    ]
