"""Finds what would make a command in a checkout use code from the user's working trees."""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from crwd.model.plan import Project
from crwd.tools.execution.environment import is_in_roots
from crwd.tools.execution.site_packages import list_package_sources

_PROBE_TIMEOUT_SECONDS = 10
# It imports only a built-in module, so no file of the working directory is executed.
_PRINT_SEARCH_PATH = "import sys; print(chr(10).join(sys.path))"
# The commands then make a Python environment in each checkout, which does not see the host's packages.
_OWN_ENVIRONMENT = re.compile(r"\b(venv|virtualenv|uv|poetry|pdm|hatch|pipenv|pixi|tox|nox)\b")
_COMMAND_WORD = re.compile(r"(?:^|[;&|(!])\s*(?:\w+=\S*\s+)*([\w.+-]+)(?![\w/=.+-])", re.MULTILINE)


def find_working_tree_leaks(
    project: Project, commands: Sequence[str], variables: Mapping[str, str], worktrees: Sequence[Path]
) -> Iterator[str]:
    """Yield a description and a remedy for each leak that remains in the filtered `variables`."""
    roots, script = {os.path.realpath(worktree) for worktree in worktrees}, "\n".join(commands)
    programs = {
        name: path
        for name in ("python3", "python", *_COMMAND_WORD.findall(script))
        if (path := shutil.which(name, path=variables.get("PATH", os.defpath)))
    }
    yield from _find_copied_leaks(project, roots)
    yield from _find_linked_modules(variables, roots)
    for name, path in programs.items():
        if is_in_roots(path, roots):
            yield (
                f"`{name}` is {path}, a link into your working tree. Run the checkout's own file by its "
                "relative path, or remove the link (after `npm link`: `npm unlink --global`)."
            )
    if "--system-site-packages" in script or not _OWN_ENVIRONMENT.search(script):
        yield from _find_editable_installs(_list_interpreters(programs), project.repo, variables, roots)


def _find_copied_leaks(project: Project, roots: set[str]) -> Iterator[str]:
    remedy = "Remove it from `copy`, and let `setup` create it."
    for copied in project.copied:
        for directory, _, names in Path(project.repo, copied).resolve().walk():
            if "pyvenv.cfg" in names:
                yield f"`copy` includes the virtualenv {directory}, whose copy runs the original. {remedy}"
            for link in filter(Path.is_symlink, map(directory.joinpath, names)):
                if is_in_roots(str(link.readlink()), roots):
                    yield f"`copy` includes {link}, an absolute link into your working tree. {remedy}"


def _find_linked_modules(variables: Mapping[str, str], roots: set[str]) -> Iterator[str]:
    for name in ("NODE_PATH", "PYTHONPATH"):
        for directory in map(Path, filter(os.path.isabs, variables.get(name, "").split(os.pathsep))):
            for link in filter(Path.is_symlink, (*directory.glob("*"), *directory.glob("@*/*"))):
                if is_in_roots(str(link), roots):
                    yield f"{name} includes {link}, a link into your working tree. Unset {name}."


def _list_interpreters(programs: Mapping[str, str]) -> set[str]:
    """Return the Python interpreters among `programs`, and those that their `#!` lines name."""
    interpreters = {path for name, path in programs.items() if re.fullmatch(r"python[\d.]*", name)}
    for path in set(programs.values()) - interpreters:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if shebang := re.match(rb"#!(/\S*/python[\d.]*)\s", file.read(512)):
                interpreters.add(os.fsdecode(shebang[1]))
    return interpreters


def _find_editable_installs(
    interpreters: set[str], repo: str, variables: Mapping[str, str], roots: set[str]
) -> Iterator[str]:
    for interpreter in sorted(interpreters):
        for directory in _read_search_path(interpreter, repo, variables):
            for source in list_package_sources(Path(directory)):
                if source.is_editable and is_in_roots(source.path, roots):
                    yield (
                        f"{interpreter} imports from {source.path}, because of {source.record}. "
                        "Uninstall that package, or give each checkout a virtualenv: "
                        "`python3 -m venv .venv && .venv/bin/pip install -e .` in `setup`, "
                        "and `.venv/bin/python` in `verify`."
                    )


def _read_search_path(interpreter: str, repo: str, variables: Mapping[str, str]) -> list[str]:
    """Return the interpreter's `sys.path`. A shim such as pyenv's selects the interpreter from `repo`."""
    try:
        result = subprocess.run(
            [interpreter, "-c", _PRINT_SEARCH_PATH],
            cwd=repo,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_TIMEOUT_SECONDS,
            check=True,
        )
    except OSError, subprocess.SubprocessError:  # It cannot run a command of the plan either.
        return []
    return [path for path in os.fsdecode(result.stdout).splitlines() if os.path.isabs(path)]
