"""The user's configuration file: reading it, editing its roles, and resolving a run's role assignments."""

from crwd.tools.config.edit import set_role, unset_role
from crwd.tools.config.reader import read_config
from crwd.tools.config.roles import resolve_roles
from crwd.tools.config.tables import Config, RoleTable

__all__ = ["Config", "RoleTable", "read_config", "resolve_roles", "set_role", "unset_role"]
