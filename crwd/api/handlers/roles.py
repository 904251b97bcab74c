"""The requests that list and edit the configured roles."""

from crwd.api.lookup import RunLookup
from crwd.api.registry import register_handler
from crwd.api.requests import EnvironmentRequest
from crwd.errors import ConfigError
from crwd.model.roles import Role
from crwd.protocol import responses
from crwd.tools import config


class ListRoles(EnvironmentRequest):
    pass


@register_handler(ListRoles)
def list_roles(runs: RunLookup, request: EnvironmentRequest) -> responses.Roles:
    configured, problem = config.read_config(runs.paths.config), None
    try:
        roster = config.resolve_roles(configured, request.variables)
    except ConfigError as error:
        roster, problem = config.resolve_roles(configured, request.variables, required=()), str(error)
    roles = {str(name): build_role_view(role) for name, role in roster.roles.items()}
    return {"config": str(runs.paths.config), "roles": roles, "problem": problem}


class SetRole(ListRoles):
    name: str
    fields: dict[str, str | tuple[str, ...]]


@register_handler(SetRole)
def set_role(runs: RunLookup, request: SetRole) -> responses.Roles:
    config.set_role(
        runs.paths.config, request.name, request.model_dump(mode="json", include={"fields"})["fields"]
    )
    return list_roles(runs, request)


class UnsetRole(ListRoles):
    name: str
    fields: tuple[str, ...] = ()


@register_handler(UnsetRole)
def unset_role(runs: RunLookup, request: UnsetRole) -> responses.Roles:
    config.unset_role(runs.paths.config, request.name, request.fields)
    return list_roles(runs, request)


def build_role_view(role: Role) -> responses.Role:
    return {
        "backend": role.backend,
        "model": role.model,
        "effort": role.effort,
        "command": list(role.command),
    }
