"""A run's next actions, as calls of this server's tools."""

from collections.abc import Iterable

from crwctl.display.text import to_single_line
from crwctl.mcp.text import format_tool_call
from crwd.protocol.actions import ActionName
from crwd.protocol.responses import NextStep

# A tool's parameters are its action's arguments. The other actions have no tool.
_TOOLS: dict[ActionName, str] = {
    "answer": "answer",
    "land": "land",
    "recover": "recover",
    "resume": "resume",
    "retry": "retry",
    "run": "run",
    "show": "show",
    "sync": "sync",
    "wait": "wait",
    "why": "explain",
}


def format_next_actions(steps: Iterable[NextStep]) -> list[str]:
    return [f"- {step['what']}: {_format_step(step)}" for step in steps]


def _format_step(step: NextStep) -> str:
    if (action := step.get("action")) and (tool := _TOOLS.get(action["name"])):
        return format_tool_call(tool, **action["arguments"])
    return f"in a shell, {to_single_line(step['command'])}"
