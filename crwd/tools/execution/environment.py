"""The environment of the shell that started a run, and the subset that the run's commands receive."""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

from crwd.tools.execution.secrets import GIT_CONFIG_ENTRY_PATTERN, Secrets, find_credential_names
from crwd.tools.execution.site_packages import list_package_sources
from crwd.tools.state_files import write_private_file

# These bind git to one repository, regardless of its working directory.
GIT_LOCATION_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_CONFIG",
        "GIT_DIR",
        "GIT_GRAFT_FILE",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_NAMESPACE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_QUARANTINE_PATH",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)
# A parent process that is a systemd service or Claude Code has these. They are valid only for that process.
_SYSTEMD_VARIABLES = frozenset({"JOURNAL_STREAM", "NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC"})
_CLAUDE_SESSION_VARIABLES = frozenset(
    {"CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN", "CLAUDE_CODE_SESSION_ID"}
)
_REMOVED_VARIABLES = (
    GIT_LOCATION_VARIABLES
    | _SYSTEMD_VARIABLES
    | _CLAUDE_SESSION_VARIABLES
    | {"PWD", "OLDPWD", "_", "SHLVL", "CRW_CALL", "CRW_SLOT"}
)
# As an absolute path, each makes all checkouts share build output, so that one would test another's code.
_BUILD_DIRECTORY_VARIABLES = frozenset(
    {
        "CARGO_BUILD_BUILD_DIR",
        "CARGO_BUILD_TARGET_DIR",
        "CARGO_TARGET_DIR",
        "COVERAGE_FILE",
        "TOX_WORK_DIR",
        "UV_PROJECT_ENVIRONMENT",
    }
)
_HOME_VARIABLES = frozenset({"HOME", "CRW_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"})
_EMBEDDED_PATH_PATTERN = re.compile(r"""(?:^|[\s=:,;'"]|(?<!\S)-[A-Za-z])(/[^\s:,;'"]*)""")


class Environment:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self.variables = dict(variables)

    @classmethod
    def from_shell(cls, variables: Mapping[str, str], worktrees: Sequence[Path]) -> Self:
        """Copy `variables` without the paths into `worktrees`, whose code would shadow a checkout's."""
        roots = {os.path.realpath(worktree) for worktree in worktrees}
        roots |= {
            os.path.realpath(virtualenv)
            for virtualenv in _find_virtualenvs(variables)
            if _has_package_from_roots(virtualenv, roots)
        }
        filtered = {
            name: _remove_paths_in_roots(name, value, roots)
            for name, value in variables.items()
            if name not in _REMOVED_VARIABLES
            and not (name in _BUILD_DIRECTORY_VARIABLES and os.path.isabs(value))
        }
        return cls({name: value for name, value in filtered.items() if value is not None})

    @classmethod
    def from_file(cls, path: Path) -> Self:
        return cls(json.loads(path.read_bytes()))

    def save_to_file(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_private_file(path, json.dumps(self.variables).encode())

    def get_command_variables(self, pass_env: Sequence[str]) -> dict[str, str]:
        """Return the variables without credentials, except `pass_env`. Setup and verify run agents' code."""
        excluded_names = self._credential_names.difference(pass_env)
        # git fails if any of the entries that GIT_CONFIG_COUNT declares is missing.
        if any(map(GIT_CONFIG_ENTRY_PATTERN.fullmatch, excluded_names)):
            excluded_names |= {"GIT_CONFIG_COUNT"}
        return {name: value for name, value in self.variables.items() if name not in excluded_names}

    def get_checkout_variables(self, checkout_path: Path, slot: int) -> dict[str, str]:
        """Return the variables that distinguish a checkout from all others on this host."""
        prefix = self.variables.get("COMPOSE_PROJECT_NAME") or "crwd"
        path_digest = hashlib.sha256(os.fsencode(checkout_path)).hexdigest()[:10]
        return {"CRW_SLOT": str(slot), "COMPOSE_PROJECT_NAME": f"{prefix}-{path_digest}"}

    def redact_text(self, text: str) -> str:
        return self.secrets.redact_text(text)

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets.from_variables(self.variables)

    @cached_property
    def _credential_names(self) -> frozenset[str]:
        return find_credential_names(self.variables)


def _find_virtualenvs(variables: Mapping[str, str]) -> set[Path]:
    """Return the virtualenvs that are active or on PATH, except conda's base, which contains conda itself."""
    active_prefixes = [variables.get("VIRTUAL_ENV", ""), variables.get("CONDA_PREFIX", "")]
    path_prefixes = map(os.path.dirname, variables.get("PATH", "").split(os.pathsep))
    venv_prefixes = (prefix for prefix in path_prefixes if os.path.isfile(f"{prefix}/pyvenv.cfg"))
    prefixes = filter(os.path.isabs, [*active_prefixes, *venv_prefixes])
    return {Path(prefix) for prefix in prefixes if not os.path.isdir(f"{prefix}/condabin")}


def _has_package_from_roots(virtualenv: Path, roots: set[str]) -> bool:
    """Return whether `virtualenv` has a package, editable or not, that was installed from one of `roots`."""
    site_directories = virtualenv.glob("lib/*/site-packages")
    sources = (source for directory in site_directories for source in list_package_sources(directory))
    return any(is_in_roots(source.path, roots) for source in sources)


def _remove_paths_in_roots(name: str, value: str, roots: set[str]) -> str | None:
    """Remove the elements of a path list that are in `roots`. Return None to drop the whole variable."""
    if name in _HOME_VARIABLES or GIT_CONFIG_ENTRY_PATTERN.fullmatch(name):
        return value
    elements = value.split(os.pathsep)
    if "://" not in value and (name.endswith(("PATH", "_DIRS")) or all(map(os.path.isabs, elements))):
        remaining = [element for element in elements if not is_in_roots(element, roots)]
        return os.pathsep.join(remaining) if remaining else None
    embedded_paths = [*elements, *_EMBEDDED_PATH_PATTERN.findall(value)]
    return None if any(is_in_roots(path, roots) for path in embedded_paths) else value


def is_in_roots(text: str, roots: set[str]) -> bool:
    if not os.path.isabs(text):
        return False
    # Resolve each ancestor separately: a symlink that points out of a root, such as .venv, is still in it.
    path = Path(os.path.normpath(text))
    real_paths = (Path(os.path.realpath(ancestor)) for ancestor in (path, *path.parents))
    return any(real_path.is_relative_to(root) for real_path in real_paths for root in roots)
