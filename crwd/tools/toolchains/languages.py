"""The supported languages' detectors, and the manifest files that identify a project in each."""

import json
import re
import sys
from collections.abc import Callable
from dataclasses import replace

from crwd.tools.nested import get_nested_value
from crwd.tools.toolchains.base import ProjectDirectory, Toolchain
from crwd.tools.toolchains.python import detect_python

# By lockfile: the package manager, and its arguments to install exactly the locked versions.
_NODE_PACKAGE_MANAGERS = {
    "pnpm-lock.yaml": ("pnpm", "install --frozen-lockfile"),
    "yarn.lock": ("yarn", "install --frozen-lockfile"),
    "bun.lock": ("bun", "install --frozen-lockfile"),
    "bun.lockb": ("bun", "install --frozen-lockfile"),
    "npm-shrinkwrap.json": ("npm", "ci"),
    "package-lock.json": ("npm", "ci"),
}


def _detect_node(package: ProjectDirectory) -> Toolchain:
    # A workspace's members are installed from its root.
    root = replace(package, relative_path="")
    is_workspace = root.has_file("pnpm-workspace.yaml") or _read_package_field(root, "workspaces")
    setup_directory = root if is_workspace and not _find_lockfile(package) else package
    lockfile = _find_lockfile(setup_directory)
    program, arguments = (
        _NODE_PACKAGE_MANAGERS[lockfile] if lockfile else ("npm", "install --no-package-lock")
    )
    if program == "yarn" and setup_directory.has_file(".yarnrc.yml"):
        arguments = "install --immutable"
    test_script = str(_read_package_field(package, "scripts", "test") or "")
    # `bun test` starts bun's built-in runner and ignores the `test` script.
    verify = "bun run test" if program == "bun" and test_script else f"{program} test"
    return Toolchain(
        program,
        # These runners start in watch mode, and never exit, unless CI is set.
        f"CI=true {verify}" if re.search("react-scripts|vitest", test_script) else verify,
        setup=(f"{program} {arguments}",),
        keep=("node_modules",),
        shared=(lockfile,) if lockfile else (),
        has_tests=program == "bun" or bool(test_script and "no test specified" not in test_script),
        setup_directory=setup_directory,
        warning="Under Codex, most Node.js tests need `network: true` in `sandbox` to show why they fail.",
    )


def _find_lockfile(package: ProjectDirectory) -> str | None:
    return next(filter(package.has_file, _NODE_PACKAGE_MANAGERS), None)


def _read_package_field(package: ProjectDirectory, *keys: str) -> object:
    return get_nested_value(package.parse_manifest("package.json", json.loads), *keys)


def _detect_rust(_: ProjectDirectory) -> Toolchain:
    return Toolchain(
        "cargo", "cargo test --workspace", setup=("cargo fetch",), keep=("target",), shared=("Cargo.lock",)
    )


def _detect_go(directory: ProjectDirectory) -> Toolchain:
    cache_home = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    cache = directory.get_cache_directory("GOCACHE", "go-build", cache_home)
    return Toolchain("go", "go test ./...", setup=("go mod download",), shared=("go.sum",), writable=(cache,))


MANIFESTS_BY_DETECTOR: dict[Callable[[ProjectDirectory], Toolchain], tuple[str, ...]] = {
    detect_python: ("pyproject.toml", "setup.py", "requirements.txt"),
    _detect_node: ("package.json",),
    _detect_rust: ("Cargo.toml",),
    _detect_go: ("go.mod",),
}
