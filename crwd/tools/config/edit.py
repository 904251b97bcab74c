"""Edits the role tables of the configuration file, preserving its comments and formatting."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import tomlkit
from tomlkit.items import InlineTable, Table

from crwd.errors import ConfigError
from crwd.tools.config.reader import find_key_line, parse_config, parse_toml, read_config_text
from crwd.tools.config.roles import check_backend_support
from crwd.tools.config.tables import ROLE_TABLE_NAMES, RoleTable
from crwd.tools.diagnostics import format_unknown_name


def set_role(path: Path, name: str, fields: Mapping[str, object]) -> None:
    """Set `fields` in the table of the role `name`. A field whose value is None is left unchanged."""
    if name not in ROLE_TABLE_NAMES:
        raise ConfigError(format_unknown_name("role", name, ROLE_TABLE_NAMES))
    updates = {field: value for field, value in fields.items() if value is not None}
    text = _update_role_table(_load_document(path), name, updates)
    check_backend_support(parse_config(text, path), name, updates)
    _write_config(path, text)


def unset_role(path: Path, name: str, fields: Sequence[str] = ()) -> None:
    """Remove `fields` from the table of the role `name`, or the whole table if `fields` is empty.

    An unknown role or field is accepted if the file contains it, so that a typo can be removed.
    """
    document = _load_document(path)
    roles = _get_table(document, "roles")
    table = _get_table(roles, name)
    if name not in ROLE_TABLE_NAMES and name not in roles:
        raise ConfigError(format_unknown_name("role", name, ROLE_TABLE_NAMES))
    for field in fields:
        if field not in RoleTable.model_fields and field not in table:
            raise ConfigError(format_unknown_name("field", field, RoleTable.model_fields))
    original_text = document.as_string()
    for field in fields:
        table.pop(field, None)
    text = document.as_string() if fields else _remove_role_table(document, name)
    if text != original_text:
        parse_config(text, path)
        _write_config(path, text)


def _update_role_table(document: tomlkit.TOMLDocument, name: str, updates: dict[str, object]) -> str:
    """Return the text of `document` with `updates` applied to the role `name`."""
    roles = _get_table(document, "roles")
    if isinstance(roles.get(name), dict):
        _get_table(roles, name).update(updates)
    elif name in roles or isinstance(roles, InlineTable):
        roles[name] = updates
    else:
        # Append the table. In the middle of the file, its header could separate a comment from the table
        # below it, or capture the dotted keys that follow it.
        sections = document.as_string().rstrip(), tomlkit.dumps({"roles": {name: updates}})
        return "\n\n".join(filter(None, sections))
    return document.as_string()


def _remove_role_table(document: tomlkit.TOMLDocument, name: str) -> str:
    """Return the text of `document` without the role `name`."""
    roles = _get_table(document, "roles")
    table = roles.get(name)
    if not isinstance(table, Table) or table.is_super_table():
        roles.pop(name, None)
        return document.as_string()
    # tomlkit attaches the comments above the next header to this table, and would delete them with it.
    table.clear()
    text = document.as_string()
    header_line = find_key_line(("roles", name), text)
    return "\n".join(line for number, line in enumerate(text.split("\n"), 1) if number != header_line)


def _get_table(parent: Mapping[str, object], name: str) -> dict[str, object]:
    value = parent.get(name)
    return value if isinstance(value, dict) else {}


def _load_document(path: Path) -> tomlkit.TOMLDocument:
    text = read_config_text(path)
    parse_toml(text, path)  # Reports a syntax error as `read_config` does.
    return tomlkit.parse(text)


def _write_config(path: Path, text: str) -> None:
    try:
        # The file is often a symlink into a dotfiles repository, so replace its target.
        _write_atomically(Path(os.path.realpath(path)), text.encode())
    except (OSError, UnicodeEncodeError) as error:
        raise ConfigError(f"{path}: cannot write the configuration: {error}") from error


def _write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)
        with temporary_path.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
