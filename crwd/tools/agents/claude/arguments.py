"""A turn's arguments, stdin and environment. `--resume` resets most settings, so every turn passes all."""

import json
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crwd.tools.agents.backend import Turn
from crwd.tools.agents.cli import list_withheld_variables, resolve_writable_path

EFFORT_VARIABLE = "CLAUDE_CODE_EFFORT_LEVEL"
# The other tools schedule work, leave the checkout, or access the network from outside the sandbox.
_READ_TOOLS = ["Bash", "Glob", "Grep", "Read"]
_WRITE_TOOLS = ["Edit", "NotebookEdit", "Write"]
# Claude Code's settings can define these, in which case they are absent from `Turn.env`.
_CREDENTIAL_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLAUDE_CODE_OAUTH_TOKEN",
)
_SANDBOX_PROGRAMS = ("bwrap", "socat") if sys.platform == "linux" else ()


def list_missing_sandbox_programs(env: Mapping[str, str]) -> list[str]:
    return [name for name in _SANDBOX_PROGRAMS if not shutil.which(name, path=env.get("PATH"))]


def build_arguments(turn: Turn, session_id: str) -> list[str]:
    role_options = {"model": turn.role.model, "effort": turn.role.effort}
    return [
        "--print",
        "--verbose",
        "--input-format=stream-json",
        "--output-format=stream-json",
        "--include-partial-messages",  # Until the turn ends, only these events report output tokens.
        f"--json-schema={json.dumps(turn.schema)}",
        f"--{'resume' if turn.thread else 'session-id'}={session_id}",
        f"--tools={','.join(_READ_TOOLS + (_WRITE_TOOLS if turn.write_access else []))}",
        f"--permission-mode={'acceptEdits' if turn.write_access else 'dontAsk'}",
        "--permission-prompts=none",
        f"--settings={json.dumps(_build_settings(turn))}",
        *(f"--{option}={value}" for option, value in role_options.items() if value),
    ]


def build_stdin(turn: Turn) -> str:
    message = {"role": "user", "content": turn.prompt}
    # Without `client_composed`, an `@path` in an issue's text would send that file to the model.
    return json.dumps({"type": "user", "message": message, "client_composed": True}) + "\n"


def build_environment(turn: Turn, preamble_file: Path) -> dict[str, str]:
    # CLAUDECODE marks a child of the session that ran crwctl, and EFFORT_VARIABLE overrides --effort.
    excluded = {"CLAUDECODE", *([EFFORT_VARIABLE] if turn.role.effort else [])}
    env = {name: value for name, value in turn.env.items() if name not in excluded}
    return env | {"CLAUDE_ENV_FILE": str(preamble_file)}


def build_shell_preamble(turn: Turn) -> str:
    """Return the script that Claude Code sources before each command, with or without the sandbox."""
    user_script = turn.env.get("CLAUDE_ENV_FILE")
    commands = [[".", user_script]] if user_script else []
    commands += [["unset", name] for name in _list_credential_variables(turn) if name.isidentifier()]
    return "".join(f"{shlex.join(command)}\n" for command in commands)


def _list_credential_variables(turn: Turn) -> list[str]:
    return sorted({*list_withheld_variables(turn.env), *_CREDENTIAL_VARIABLES})


def _build_settings(turn: Turn) -> dict[str, Any]:
    """Allow every command in the sandbox. Without it, only read-only and user-allowed commands run."""
    if list_missing_sandbox_programs(turn.env):
        return {}
    return {"sandbox": _build_sandbox_settings(turn), "permissions": {"allow": ["Bash"]}}


def _build_sandbox_settings(turn: Turn) -> dict[str, Any]:
    filesystem, network = {"denyWrite": [str(turn.checkout)]}, False
    if sandbox := turn.write_access:
        writable = [str(resolve_writable_path(path, turn)) for path in sandbox.writable]
        filesystem = {"allowWrite": writable, "denyWrite": [str(turn.checkout / ".git")]}
        network = sandbox.network
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "filesystem": filesystem | {"disabled": False},
        "network": {"allowedDomains" if network else "deniedDomains": ["*"], "allowLocalBinding": network},
        "credentials": {
            "envVars": [{"name": name, "mode": "deny"} for name in _list_credential_variables(turn)]
        },
    }
