"""The checks of `crwctl doctor`, printed as JSON. It is a program of its own, so that it needs no daemon."""

import contextlib
import json
import os
import shlex
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from crwd.errors import AgentMissingError, ConfigError, RepositoryError
from crwd.journal.errors import JournalError
from crwd.journal.store import JournalReader
from crwd.model.roles import Role
from crwd.protocol.paths import Paths, resolve_paths
from crwd.tools.agents.registry import BACKENDS
from crwd.tools.config import read_config, resolve_roles
from crwd.tools.execution.environment import Environment
from crwd.tools.git.command import Git
from crwd.tools.git.repository import check_version

GIB = 2**30
MIN_FREE_BYTES = GIB


class Check(NamedTuple):
    subject: str
    detail: str
    # Set only if the check failed.
    remedy: str | None = None


def check_git(env: Mapping[str, str]) -> Check:
    git = Git(env, Path("/"))
    try:
        check_version(git)
    except RepositoryError as error:
        return Check("git", str(error), "Install a newer git, and put it first on PATH.")
    return Check("git", git("version").text.removeprefix("git version "))


def check_roles(config_file: Path, env: Mapping[str, str]) -> Iterator[Check]:
    """Check the configuration, and then each agent that it uses or that is on PATH."""
    roles: dict[str, Role] = {}
    try:
        config = read_config(config_file)
        roles.update(resolve_roles(config, env, required=()).roles.items())
        resolve_roles(config, env)
        yield Check(
            "configuration",
            str(config_file) if config_file.exists() else f"the defaults, as there is no {config_file}",
        )
    except ConfigError as error:
        remedy = "Install the agent, or correct" if isinstance(error, AgentMissingError) else "Correct"
        yield Check("configuration", str(error), f"{remedy} {config_file}")

    roles_by_agent: dict[Role, list[str]] = {Role(backend=backend): [] for backend in BACKENDS}
    for name, role in roles.items():
        roles_by_agent.setdefault(Role(backend=role.backend, command=role.command), []).append(name)
    with ThreadPoolExecutor() as threads:
        yield from filter(
            None, threads.map(lambda agent: _check_agent(agent, roles_by_agent[agent], env), roles_by_agent)
        )


def _check_agent(agent: Role, role_names: list[str], env: Mapping[str, str]) -> Check | None:
    """Return None if `agent` is not installed. If it has roles, the configuration's check reports that."""
    backend = BACKENDS[agent.backend]
    program = not backend.find_role_error(agent) and shutil.which(
        backend.get_program(agent), path=env.get("PATH", os.defpath)
    )
    if not program:
        return None
    usage = f"{program}, for {', '.join(role_names) or 'no role'}"
    if agent.backend == "command":
        return Check(agent.backend, f"not run, as any call could cost money\n{usage}")
    health = backend.check_health(agent, env)
    command = shlex.join(agent.command or [program])
    if not health.version:
        status, remedy = "no response", f"Run it yourself to see the error: {command}"
    elif health.logged_in is False:
        status, remedy = f"{health.version}, not logged in", f"Log in: {health.remedy or command}"
    else:
        status, remedy = f"{health.version}, {'logged in' if health.logged_in else 'login not known'}", None
    warning = f"\nWarning: {health.warning}" if health.warning else ""
    return Check(agent.backend, f"{status}\n{usage}{warning}", remedy if role_names else None)


def check_notify(config_file: Path, env: Mapping[str, str]) -> Iterator[Check]:
    with contextlib.suppress(ConfigError):  # `check_roles` reports it.
        if command := read_config(config_file).notify:
            program = str(config_file.parent / command[0]) if os.sep in command[0] else command[0]
            is_installed = shutil.which(program, path=env.get("PATH", os.defpath))
            remedy = f"Install {program}, or correct `notify` in {config_file}"
            yield Check("notify", f"{shlex.join(command)}, not run", None if is_installed else remedy)


def check_disk(state_directory: Path) -> Check:
    free_bytes = shutil.disk_usage(
        next(filter(os.path.exists, (state_directory, *state_directory.parents)))
    ).free
    remedy = "Free some space, such as by `crwctl gc`, or set CRW_HOME to a directory on another disk."
    return Check(
        "disk",
        f"{free_bytes / GIB:.1f} GiB free for {state_directory}",
        remedy if free_bytes < MIN_FREE_BYTES else None,
    )


def count_unfinished_runs(paths: Paths) -> int:
    # There may be no journal, or a damaged one, which a daemon will report.
    with (
        contextlib.suppress(sqlite3.Error, JournalError),
        contextlib.closing(JournalReader(paths.journal)) as journal,
    ):
        return len(journal.list_active_runs())
    return 0


def main() -> None:
    paths, environment = resolve_paths(), Environment(os.environ)
    checks = [
        check_git(environment.variables),
        *check_roles(paths.config, environment.variables),
        *check_notify(paths.config, environment.variables),
        check_disk(paths.state),
    ]
    redacted = [
        {field: text and environment.redact_text(text) for field, text in check._asdict().items()}
        for check in checks
    ]
    print(json.dumps({"checks": redacted, "unfinished_runs": count_unfinished_runs(paths)}))


if __name__ == "__main__":
    main()
