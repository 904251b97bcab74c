"""Detects Python projects that use uv, Poetry, PDM or pip. Each checkout gets its own .venv."""

import re
import tomllib

from crwd.tools.nested import get_nested_value
from crwd.tools.toolchains.base import ProjectDirectory, Toolchain

_TEST_FILE_PATTERN = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")
_ASYNC_LIBRARY_PATTERN = re.compile(
    r"\b(aiohttp|anyio|fastapi|pytest.asyncio|starlette|tornado|trio)\b", re.IGNORECASE
)
_ASYNC_WARNING = (
    "Under Codex, tests that use {} can hang in an executor unless `sandbox` has `network: true`."
)
_PACKAGE_MANAGERS = ("uv", "poetry", "pdm")
_TEST_GROUP_NAMES = ("test", "tests", "testing", "dev")
_REQUIREMENTS_FILES = (
    *("requirements.txt", "requirements-dev.txt", "requirements_dev.txt", "dev-requirements.txt"),
    *("requirements-test.txt", "test-requirements.txt", "requirements/dev.txt", "requirements/test.txt"),
)
_VENV_PYTHON = ".venv/bin/python"
_PIP_INSTALL = f"{_VENV_PYTHON} -m pip install"
_CREATE_VENV = "python3 -m venv .venv"


def detect_python(directory: ProjectDirectory) -> Toolchain:
    pyproject = _Pyproject(directory.parse_manifest("pyproject.toml", tomllib.loads))
    manifest_names = ("pyproject.toml", "setup.py", "setup.cfg", *_REQUIREMENTS_FILES)
    manifest_text = "\n".join(map(directory.read_text, manifest_names))
    mentions_pytest = "pytest" in manifest_text
    async_library = _ASYNC_LIBRARY_PATTERN.search(manifest_text)
    # pytest is the default runner: it also runs unittest's tests, and fails if it collects none.
    uses_django_runner = directory.has_file("manage.py") and not mentions_pytest
    toolchain = _select_toolchain(directory, pyproject, needs_pytest=not uses_django_runner)
    return toolchain._replace(
        verify=f"{toolchain.verify} {'manage.py test' if uses_django_runner else '-m pytest'}",
        keep=(".venv",),
        artifact_paths=("__pycache__/module.pyc",),
        has_tests=mentions_pytest or any(map(_TEST_FILE_PATTERN.search, directory.list_files())),
        warning=_ASYNC_WARNING.format(async_library[0]) if async_library else "",
    )


class _Pyproject:
    """The parts of a parsed pyproject.toml that determine how to install the tests' dependencies."""

    def __init__(self, document: object) -> None:
        extras = get_nested_value(document, "project", "optional-dependencies")
        groups = get_nested_value(document, "dependency-groups")
        self.test_extra = _find_test_group(extras)
        self.test_group = _find_test_group(groups)
        self.tool_tables = {
            name: table
            for name in _PACKAGE_MANAGERS
            if (table := get_nested_value(document, "tool", name)) is not None
        }
        dependencies = (
            get_nested_value(document, "project", "dependencies"),
            get_nested_value(extras, self.test_extra),
            get_nested_value(groups, self.test_group),
        )
        self.has_pytest = "pytest" in str([dependencies, self.tool_tables])
        self.is_package = any(get_nested_value(document, name) for name in ("project", "build-system"))


def _find_test_group(groups: object) -> str:
    """Return the conventional test key in `groups`, preferring one with pytest, or an empty string."""
    if not isinstance(groups, dict):
        return ""
    candidates = [name for name in _TEST_GROUP_NAMES if name in groups]
    return min(candidates, key=lambda name: "pytest" not in str(groups[name]), default="")


def _select_toolchain(directory: ProjectDirectory, pyproject: _Pyproject, *, needs_pytest: bool) -> Toolchain:
    """Return the package manager's toolchain. Its `verify` only starts Python: the caller adds arguments."""
    managers_with_lockfile = [name for name in _PACKAGE_MANAGERS if directory.has_file(f"{name}.lock")]
    # Many projects have [tool.pdm] only for its build backend.
    configured_managers = [name for name in pyproject.tool_tables if name != "pdm"]
    is_pytest_missing = needs_pytest and not pyproject.has_pytest
    match managers_with_lockfile or configured_managers:
        case []:
            return _build_pip_toolchain(directory, pyproject, add_pytest=needs_pytest)
        case ["uv", *_]:
            return _build_uv_toolchain(directory, pyproject, add_pytest=is_pytest_missing)
        case managers:
            return _build_poetry_or_pdm_toolchain(managers[0], pyproject, add_pytest=is_pytest_missing)


def _build_uv_toolchain(directory: ProjectDirectory, pyproject: _Pyproject, *, add_pytest: bool) -> Toolchain:
    sync_command = "uv sync"
    if pyproject.test_extra:
        sync_command += f" --extra {pyproject.test_extra}"
    if pyproject.test_group:
        sync_command += f" --group {pyproject.test_group}"
    python_command = "uv run --with pytest python" if add_pytest else "uv run python"
    cache = directory.get_cache_directory("UV_CACHE_DIR", "uv")
    return Toolchain("uv", python_command, setup=(sync_command,), shared=("uv.lock",), writable=(cache,))


def _build_poetry_or_pdm_toolchain(program: str, pyproject: _Pyproject, *, add_pytest: bool) -> Toolchain:
    # Both programs install into the active virtual environment.
    install_command = f". .venv/bin/activate && {program} install"
    if pyproject.test_extra:
        install_command += f" {'--extras' if program == 'poetry' else '--group'} {pyproject.test_extra}"
    pytest_commands = [f"{_PIP_INSTALL} pytest"] if add_pytest else []
    setup = (_CREATE_VENV, install_command, *pytest_commands)
    return Toolchain(program, _VENV_PYTHON, setup=setup, shared=(f"{program}.lock",))


def _build_pip_toolchain(
    directory: ProjectDirectory, pyproject: _Pyproject, *, add_pytest: bool
) -> Toolchain:
    arguments = [f"-r {name}" for name in _REQUIREMENTS_FILES if directory.has_file(name)]
    if pyproject.is_package or directory.has_file("setup.py"):
        arguments.append(f"-e '.[{pyproject.test_extra}]'" if pyproject.test_extra else "-e .")
    if pyproject.test_group:
        arguments.append(f"--group {pyproject.test_group}")
    if add_pytest:
        arguments.append("pytest")
    # `--group` needs pip 25.1, and venv often bundles an older one.
    upgrade_commands = [f"{_PIP_INSTALL} 'pip>=25.1'"] if pyproject.test_group else []
    setup = (_CREATE_VENV, *upgrade_commands, " ".join([_PIP_INSTALL, *arguments]))
    return Toolchain("python3", _VENV_PYTHON, setup=setup)
