"""Resolves each role's backend, model, effort and command from the configuration and a run's environment."""

import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from crwd.errors import AgentMissingError, ConfigError
from crwd.model.roles import ROLE_NAMES, Role, RoleAssignments, RoleName
from crwd.tools.agents.registry import BACKENDS
from crwd.tools.config.tables import Config, RoleTable, RoleTableName

# In order of preference. A role without a `backend` uses the first that is on PATH.
_DEFAULT_BACKENDS = ("codex", "claude")
_UNIT_CHECK_VARIABLES = {"model": "CRW_UNIT_CHECK_MODEL", "effort": "CRW_UNIT_CHECK_EFFORT"}


class _Setting(NamedTuple):
    value: Any
    # The configuration key or environment variable that set it, for error messages.
    source: str


def resolve_roles(
    config: Config, env: Mapping[str, str], required: Collection[RoleName] = ROLE_NAMES
) -> RoleAssignments:
    """Resolve every role, and check that the `required` ones can start.

    Raise `ConfigError` if a backend rejects a setting, or else `AgentMissingError` if a program is missing.
    """
    search_path = env.get("PATH", os.defpath)
    default_backend = next((name for name in _DEFAULT_BACKENDS if shutil.which(name, path=search_path)), None)
    overrides = {
        field: _Setting(value, variable)
        for field, variable in _UNIT_CHECK_VARIABLES.items()
        if (value := env.get(variable, "").strip())
    }
    roles: dict[RoleName, Role] = {}
    setting_errors: list[str] = []
    program_errors: list[str] = []
    for name in ROLE_NAMES:
        if name == "unit-check-fallback" and name not in config.roles:
            continue
        settings = _collect_settings(config, name) | (overrides if name == "unit-check" else {})
        role = _build_role(settings, default_backend or _DEFAULT_BACKENDS[0])
        roles[name] = _escalate_effort(role, config, env) if name == "executor-t1" else role
        if name not in required:
            continue
        if not default_backend and "backend" not in settings:
            program_errors.append(_format_no_agent_error(config))
        elif program_error := _find_program_error(role, settings, search_path):
            program_errors.append(program_error)
        elif role_error := BACKENDS[role.backend].find_role_error(role):
            setting_errors.append(_format_setting_error(role, settings, *role_error))
    if setting_errors:
        raise ConfigError(_join_unique_lines(setting_errors))
    if program_errors:
        raise AgentMissingError(_join_unique_lines(program_errors))
    return RoleAssignments(
        roles=roles, unit_check_overrides={source: value for value, source in overrides.values()}
    )


def check_backend_support(config: Config, name: RoleTableName, fields: Collection[str]) -> None:
    """Raise `ConfigError` if the table `name` has a configured backend that rejects one of `fields`."""
    settings = _collect_settings(config, name)
    if "backend" in settings:
        role = _build_role(settings, settings["backend"].value)
        role_error = BACKENDS[role.backend].find_role_error(role)
        if role_error and role_error[0] in fields:
            raise ConfigError(_format_setting_error(role, settings, *role_error))


def _collect_settings(config: Config, name: RoleTableName) -> dict[str, _Setting]:
    """Merge the table `name` over those that it inherits from, skipping tables for a different backend."""
    chain: list[RoleTableName] = ["default", "executor", name] if name == "executor-t1" else ["default", name]
    tables = {table_name: config.roles.get(table_name, RoleTable()) for table_name in chain}
    role_backend = next((table.backend for table in reversed(tables.values()) if table.backend), None)
    settings = {}
    table_backend = None
    for table_name, table in tables.items():
        table_backend = table.backend or table_backend
        if table_backend in (None, role_backend):
            for field, value in table.model_dump(exclude_none=True).items():
                settings[field] = _Setting(value, f"{config.path}: `roles.{table_name}.{field}`")
    return settings


def _build_role(settings: Mapping[str, _Setting], default_backend: str) -> Role:
    fields = {"backend": default_backend} | {field: setting.value for field, setting in settings.items()}
    role = Role.model_validate(fields)
    # The command runs without a shell, so expand `~` in its program here.
    command = (*map(os.path.expanduser, role.command[:1]), *role.command[1:])
    return role.model_copy(update={"command": command})


def _escalate_effort(role: Role, config: Config, env: Mapping[str, str]) -> Role:
    """Increase the effort of an unconfigured `executor-t1`, which would otherwise repeat the executor."""
    table = config.roles.get("executor-t1", RoleTable())
    if table.backend or table.model or table.effort or role.backend == "command":
        return role
    return role.model_copy(update={"effort": BACKENDS[role.backend].get_higher_effort(role.effort, env)})


def _find_program_error(role: Role, settings: Mapping[str, _Setting], search_path: str) -> str | None:
    """Return why the program of `role` cannot be started, or None if it can."""
    if role.backend == "command" and not role.command:
        source = settings["backend"].source
        return f'{source} is `command`, but no program is given; add command = ["program", "argument"]'
    program = BACKENDS[role.backend].get_program(role)
    # A call runs in a checkout, so a relative path cannot be checked from the daemon's working directory.
    is_relative = os.sep in program and not os.path.isabs(program)
    if not is_relative and shutil.which(program, path=search_path):
        return None
    source = settings["command" if role.command else "backend"].source
    if len(role.command) == 1 and " " in program:
        return f'{source}: `{program}` is not a program; write the command as a list: ["program", "argument"]'
    if is_relative:
        return f"{source}: `{program}` is a relative path; give the absolute one"
    if os.path.isabs(program):
        return f"{source}: `{program}` is missing or not executable; correct the path, or `chmod +x` it"
    return f"{source}: `{program}` is not on PATH; install it, or give its absolute path as `command`"


def _format_no_agent_error(config: Config) -> str:
    programs = " or ".join(f"`{name}`" for name in _DEFAULT_BACKENDS)
    return f"no agent is on PATH; install {programs}, or set `backend` under [roles.default] in {config.path}"


def _format_setting_error(role: Role, settings: Mapping[str, _Setting], field: str, reason: str) -> str:
    source = settings[field].source if field in settings else f"`{field}`"
    return f"{source} is invalid for the {role.backend} backend: {reason}"


def _join_unique_lines(lines: Iterable[str]) -> str:
    return "\n".join(dict.fromkeys(lines))
