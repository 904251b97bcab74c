"""Code shared by the backends that each drive one vendor's command-line program."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import override

from crwd.model.roles import Role
from crwd.tools.agents.backend import Backend, Reply, Turn
from crwd.tools.execution.environment import Environment

PROBE_TIMEOUT_SECONDS = 20


class CliBackend(Backend):
    """A backend for one product. A role's `command` replaces `executable`."""

    product: str
    executable: str

    def get_command(self, role: Role) -> tuple[str, ...]:
        return role.command or (self.executable,)

    @override
    def get_program(self, role: Role) -> str:
        return self.get_command(role)[0]

    @override
    def find_role_error(self, role: Role) -> tuple[str, str] | None:
        # Only the syntax is checked: the provider decides which models and efforts exist.
        for field, value in (("model", role.model), ("effort", role.effort)):
            if value is not None and not (value.isprintable() and value.split() == [value]):
                return field, f"{self.product} requires a printable name without spaces, got {value!r}"
        return None

    def detect_version(self, role: Role, env: Mapping[str, str]) -> str | None:
        result = run_probe([*self.get_command(role), "--version"], env)
        version = re.search(rb"\d+(\.\d+)+[\w.+-]*", result.stdout) if result else None
        return version[0].decode() if version else None

    def reject_version(self, turn: Turn, problem: str = "wrote output in an unsupported format") -> Reply:
        """Return the reply for an incompatible version: `refused`, because a retry would cost as much."""
        version = self.detect_version(turn.role, turn.env) or "(unknown version)"
        return Reply("refused", detail=f"{self.product} {version} {problem}")


def get_home_directory(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def resolve_writable_path(path: str, turn: Turn) -> Path:
    """Resolve a `sandbox.writable` entry, which is absolute, under `~`, or relative to the checkout."""
    first_component, _, remainder = path.partition("/")
    return get_home_directory(turn.env) / remainder if first_component == "~" else turn.checkout / path


def list_withheld_variables(env: Mapping[str, str]) -> list[str]:
    """Return the names in `env` that are withheld from `verify`, and so from an agent's commands too."""
    return sorted(env.keys() - Environment(env).get_command_variables(pass_env=()))


def run_probe(argv: Sequence[str], env: Mapping[str, str]) -> subprocess.CompletedProcess[bytes] | None:
    """Run a command that makes no model request. Return None if it cannot be started or times out."""
    try:
        return subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=PROBE_TIMEOUT_SECONDS
        )
    except OSError, subprocess.TimeoutExpired:
        return None
