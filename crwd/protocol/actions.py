"""The commands that the daemon suggests, as data. Each client renders them in its own syntax."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

type ActionName = Literal[
    "answer",
    "draft",
    "git_log",
    "land",
    "recover",
    "resume",
    "retry",
    "run",
    "save_draft",
    "show",
    "sync",
    "wait",
    "why",
]


class Action(TypedDict):
    name: ActionName
    # A value in capitals, such as TEXT, PATH or FIXED_HEAD, is a placeholder for the owner to fill in.
    arguments: dict[str, Any]


def build_land_fix_action(plan: str, issue: str, authors: Sequence[str], fix_round: int) -> Action:
    """Return the `land` of the fix for a head by `authors` that a review rejected."""
    arguments = {"plan": plan, "issue": issue, "head": "FIXED_HEAD", "authors": [*authors, "FIXER_THREAD"]}
    return {"name": "land", "arguments": {**arguments, "fix_round": fix_round}}


def format_command(action: Action) -> str:
    """Render `action` as a shell command line."""
    arguments = action["arguments"]
    if action["name"] == "git_log":
        return shlex.join(["git", "-C", arguments["repo"], "log", "--oneline", arguments["range"]])
    return shlex.join(["crwctl", *_list_crwctl_words(action["name"], arguments)])


def _list_crwctl_words(name: ActionName, arguments: Mapping[str, Any]) -> list[str]:
    match name, arguments:
        case "answer", {"run": run, "ask": ask, "text": text}:
            return [name, run, ask, text]
        case "answer", {"run": run, "ask": ask}:
            return [name, run, ask]
        case "draft", {"goal": goal}:
            return ["plan", name, *_format_flag(arguments, "fresh"), *_guard_operands(goal)]
        case "land", {"plan": plan, "issue": issue, "head": head}:
            authors = [f"--author={author}" for author in arguments.get("authors", ())]
            fix_round = _format_option(arguments, "fix_round")
            return [name, plan, f"--issue={issue}", "--head", head, *authors, *fix_round]
        case "recover", {"run": run, "node": node, "adopt": adopt}:
            return [name, run, "--adopt" if adopt else "--absent", *_guard_operands(node)]
        case "resume", {"run": run}:
            return [name, run, *_format_option(arguments, "token_budget")]
        case "retry", {"run": run, "nodes": nodes}:
            allowed = [word for path in arguments.get("allow", ()) for word in ("--allow", path)]
            return [name, run, *allowed, *_guard_operands(*nodes)]
        case "run" | "sync", {"plan": plan}:
            return [name, plan, *_format_flag(arguments, "take_over")]
        case "save_draft", {"run": run}:
            return ["plan", "draft", "--run", run]
        case "show", {"run": run, "part": part}:
            return [name, run, f"--{part}"]
        case "wait", {"runs": runs}:
            return [name, *runs]
        case "why", {"run": run, "node": node}:
            return [name, run, *_guard_operands(node)]
    raise ValueError(f"The action {name!r} lacks a required argument: it has {', '.join(arguments)}.")


def _format_flag(arguments: Mapping[str, Any], name: str) -> list[str]:
    return [f"--{name.replace('_', '-')}"] if arguments.get(name) else []


def _format_option(arguments: Mapping[str, Any], name: str) -> list[str]:
    return [*flag, str(arguments[name])] if (flag := _format_flag(arguments, name)) else []


def _guard_operands(*operands: str) -> tuple[str, ...]:
    """Put `--` in front if one of `operands` would be parsed as an option."""
    return ("--", *operands) if any(operand.startswith("-") for operand in operands) else operands
