"""Models of the configuration file's tables, before inheritance between roles is applied."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from crwd.model.base import Model
from crwd.model.roles import ROLE_NAMES, BackendName, Limits, RoleName

RoleTableName = Literal["default"] | RoleName
ROLE_TABLE_NAMES: tuple[RoleTableName, ...] = ("default", *ROLE_NAMES)
NOTIFY_HINT = 'write notify = "COMMAND" at the top of the file, above every table'


def _reject_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("contains a NUL character; remove it")
    return text


def _require_non_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is blank; fill it in or remove it")
    return _reject_nul(text.strip())


def _check_program(command: tuple[str, ...]) -> tuple[str, ...]:
    if command:
        _require_non_blank(command[0])
    return command


_NonBlankText = Annotated[str, AfterValidator(_require_non_blank)]
_Command = Annotated[tuple[Annotated[str, AfterValidator(_reject_nul)], ...], AfterValidator(_check_program)]


class RoleTable(Model):
    backend: BackendName | None = None
    model: _NonBlankText | None = None
    effort: _NonBlankText | None = None
    command: _Command | None = None

    @field_validator("command", mode="before")
    @classmethod
    def _wrap_in_list(cls, command: object) -> object:
        return [command] if isinstance(command, str) else command


class ConfigDocument(Model):
    """The keys that the file may contain."""

    roles: dict[RoleTableName, RoleTable] = Field(default_factory=dict)
    limits: Limits = Limits()
    notify: _Command = ()

    @field_validator("notify", mode="before")
    @classmethod
    def _wrap_in_shell(cls, command: object) -> object:
        if isinstance(command, dict):
            raise ValueError(f"must not be a table; {NOTIFY_HINT}")
        return ["/bin/sh", "-c", command] if isinstance(command, str) else command


class Config(ConfigDocument):
    # The file that it was read from, for error messages.
    path: Path = Path("config.toml")
