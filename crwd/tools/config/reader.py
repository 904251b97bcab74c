"""Reads and validates the configuration file, reporting every error with its line number."""

import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from crwd.errors import ConfigError
from crwd.model.roles import BackendName, Limits
from crwd.tools.config.tables import NOTIFY_HINT, ROLE_TABLE_NAMES, Config, ConfigDocument, RoleTable
from crwd.tools.diagnostics import MAX_INTEGER, Diagnostics, find_paste_hint, format_unknown_name
from crwd.tools.nested import get_nested_value

# The keys from the document's root to a value.
type KeyPath = tuple[str, ...]

_INVALID_TOML = "the file is not valid TOML"
_REVIEWER_ROLES = ("unit-check", "unit-check-fallback", "crosscheck")
# By pydantic's error type.
_TYPE_ERROR_MESSAGES = {
    "dict_type": "must be a table",
    "float_parsing": "must be a number of seconds, without a unit",
    "int_parsing": "must be an integer",
    "model_type": "must be a table",
    "string_type": "must be text, in quotes",
    "tuple_type": "must be a list, in brackets",
}


def read_config(path: Path) -> Config:
    """Read the configuration file at `path`. Raise a `ConfigError` that lists every error in it."""
    return parse_config(read_config_text(path), path)


def read_config_text(path: Path) -> str:
    """Return the content of `path`, or an empty string if it does not exist."""
    diagnostics = Diagnostics(ConfigError, path)
    try:
        return diagnostics.decode_text(path.read_bytes())
    except FileNotFoundError:
        return ""
    except OSError as error:
        diagnostics.raise_fatal_error(None, f"cannot read the configuration: {error.strerror}")


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    diagnostics = Diagnostics(ConfigError, path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # An error at the end of the document is positioned after the last newline.
        line = min(error.lineno, text.rstrip("\n").count("\n") + 1)
        message = f"{_INVALID_TOML}: {error}"
        hint = find_paste_hint(text, line)
        diagnostics.raise_fatal_error(line, f"{message}; {hint}" if hint else message)
    except (ValueError, RecursionError) as error:
        # An integer with too many digits, or values nested too deeply. Neither error has a position.
        diagnostics.raise_fatal_error(None, f"{_INVALID_TOML}: {error}")


def parse_config(text: str, path: Path) -> Config:
    document = parse_toml(text, path)
    diagnostics = Diagnostics(ConfigError, path)
    for key_path, message in _collect_errors(document).items():
        diagnostics.add_error(find_key_line(key_path, text), message)
    diagnostics.raise_if_errors()
    return Config(path=path, **document)


def find_key_line(key_path: KeyPath, text: str) -> int | None:
    """Return the 1-based line of `text` that defines `key_path`.

    Neither tomllib nor tomlkit records positions. This finds the last line that contains the final key and
    whose preceding lines do not define `key_path` yet.
    """
    lines = text.split("\n")
    for index in reversed(range(len(lines))):
        if key_path[-1] in lines[index]:
            with suppress(tomllib.TOMLDecodeError):
                if get_nested_value(tomllib.loads("\n".join(lines[:index])), *key_path) is None:
                    return index + 1
    return None


def _collect_errors(document: dict[str, Any]) -> dict[KeyPath, str]:
    errors: dict[KeyPath, str] = {}
    limits = document.get("limits")
    for name, value in limits.items() if isinstance(limits, dict) else ():
        if any(map(_is_invalid_number, value if isinstance(value, list) else [value])):
            errors["limits", name] = f"`limits.{name}` must be a number, unquoted, that fits in 64 bits"
    roles = document.get("roles")
    for name, table in roles.items() if isinstance(roles, dict) else ():
        if get_nested_value(table, "backend") == "bugbot" and name not in _REVIEWER_ROLES:
            errors["roles", name, "backend"] = (
                f"`roles.{name}.backend`: `bugbot` only reviews; "
                f"it can be the backend of {', '.join(_REVIEWER_ROLES)}"
            )
    try:
        ConfigDocument.model_validate(document)
    except ValidationError as error:
        errors.update(map(_describe_validation_error, error.errors()))
    return errors


def _is_invalid_number(value: object) -> bool:
    """Return whether `value` is one that pydantic might coerce to a number, or is too large to journal."""
    return isinstance(value, bool | str) or (isinstance(value, int | float) and value > MAX_INTEGER)


def _describe_validation_error(error: ErrorDetails) -> tuple[KeyPath, str]:
    key_path = tuple(key for key in error["loc"] if isinstance(key, str))
    match key_path, error["type"]:
        case ["roles", name, "[key]", *_], _:
            return key_path[:2], format_unknown_name("role", name, ROLE_TABLE_NAMES)
        case ["roles", _, "backend"], _:
            return key_path, format_unknown_name("backend", str(error["input"]), get_args(BackendName))
        case [*_, "notify"], "extra_forbidden":
            return key_path, f"`notify` is not a field of [{'.'.join(key_path[:-1])}]; {NOTIFY_HINT}"
        case ["roles", _, name], "extra_forbidden":
            return key_path, format_unknown_name("field", name, RoleTable.model_fields)
        case ["limits", name], "extra_forbidden":
            return key_path, format_unknown_name("limit", name, Limits.model_fields)
        case [name], "extra_forbidden":
            return key_path, _describe_unknown_root_key(name)
    message = _TYPE_ERROR_MESSAGES.get(error["type"]) or re.sub("^(Input |Value error, )", "", error["msg"])
    return key_path, f"`{'.'.join(key_path)}` {message}"


def _describe_unknown_root_key(name: str) -> str:
    if name in RoleTable.model_fields:
        return f"`{name}` belongs under a role's table, such as [roles.default]"
    if name in Limits.model_fields:
        return f"`{name}` belongs under [limits]"
    if name in ROLE_TABLE_NAMES:
        return f"unknown table `{name}`; write [roles.{name}]"
    return format_unknown_name("table", name, ConfigDocument.model_fields)
