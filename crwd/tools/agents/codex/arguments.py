"""A turn's command line. `codex exec resume` restores no settings, so every turn passes all of them."""

import uuid
from collections.abc import Mapping
from pathlib import Path

import tomlkit

from crwd.model.plan import Sandbox
from crwd.tools.agents.backend import Turn
from crwd.tools.agents.cli import list_withheld_variables, resolve_writable_path
from crwd.tools.agents.codex.config import load_config
from crwd.tools.agents.coercion import as_uuid
from crwd.tools.nested import get_nested_value

type Settings = dict[str, str | bool | list[str]]


def build_arguments(turn: Turn, schema_file: Path, temp_directory: Path) -> list[str]:
    sandbox = turn.write_access
    settings: Settings = {
        "approval_policy": "never",
        # A shell profile could export the credentials again. A top-level bash (SHLVL unset) with no network
        # also reads .bashrc.
        "allow_login_shell": False,
        "shell_environment_policy.set.SHLVL": "1",
        "features.unbounded_connection_retries": False,
        # Set to "" instead of excluded, because an `exclude` list here would replace the user's.
        **{f"shell_environment_policy.set.{name}": "" for name in _list_credential_variables(turn.env)},
        **(_build_sandbox_settings(sandbox, turn, temp_directory) if sandbox else {}),
    }
    if turn.role.model:
        settings |= {"model": turn.role.model, "review_model": turn.role.model}
    if turn.role.effort:
        settings["model_reasoning_effort"] = turn.role.effort
    return [
        "exec",
        "--json",
        "--skip-git-repo-check",
        "--ignore-rules",  # A command that a rule allows would run outside the sandbox.
        f"--cd={turn.checkout}",
        f"--sandbox={'workspace-write' if sandbox else 'read-only'}",
        *(f"--config={key}={tomlkit.item(value).as_string()}" for key, value in settings.items()),
        *_build_subcommand(turn, schema_file),
        "-",
    ]


def _build_subcommand(turn: Turn, schema_file: Path) -> list[str]:
    if turn.is_review:
        return ["review"]
    # Codex treats a non-UUID as a name, and silently starts a new thread. The nil UUID yields `thread_lost`.
    resume = ["resume", as_uuid(turn.thread) or str(uuid.NIL)] if turn.thread else []
    return [f"--output-schema={schema_file}", *resume]


def _build_sandbox_settings(sandbox: Sandbox, turn: Turn, temp_directory: Path) -> Settings:
    writable = [resolve_writable_path(path, turn) for path in sandbox.writable]
    return {
        "sandbox_workspace_write.writable_roots": [str(path) for path in (temp_directory, *writable)],
        "sandbox_workspace_write.network_access": sandbox.network,
        "sandbox_workspace_write.exclude_slash_tmp": True,
        "sandbox_workspace_write.exclude_tmpdir_env_var": True,
        "shell_environment_policy.set.TMPDIR": str(temp_directory),
    }


def _list_credential_variables(env: Mapping[str, str]) -> list[str]:
    """Return the withheld variables, and the providers' keys, which Codex may load from its own `.env`."""
    names: list[object] = [*list_withheld_variables(env)]
    for provider in _list_values(load_config(env).get("model_providers")):
        names.append(get_nested_value(provider, "env_key"))
        names += _list_values(get_nested_value(provider, "env_http_headers"))
    return sorted({name for name in names if isinstance(name, str) and name})


def _list_values(table: object) -> list[object]:
    return list(table.values()) if isinstance(table, dict) else []
