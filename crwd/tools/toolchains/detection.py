"""Detects the toolchains in a working tree and combines them into plan settings."""

import posixpath
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from crwd.tools.toolchains.base import ProjectDirectory, Toolchain
from crwd.tools.toolchains.languages import MANIFESTS_BY_DETECTOR

# A subproject's path, such as web or services/api: at most two levels, and safe in a shell without quotes.
_SUBPROJECT_PATTERN = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_EXCLUDED_DIRECTORY_PATTERN = re.compile(
    r"(^|/)(docs?|examples?|samples?|tests?|testdata|fixtures|templates?|vendor|third_party|node_modules)(/|$)"
)
_MAKE_TEST_TARGET_PATTERN = re.compile(r"^test\s*:(?!=)", re.MULTILINE)
_MANIFEST_NAMES = (*(name for names in MANIFESTS_BY_DETECTOR.values() for name in names), "Makefile")

type _Project = tuple[ProjectDirectory, Toolchain]


class DetectionResult(NamedTuple):
    programs: list[str]
    # By plan field name. `verify` is empty if no test command was detected.
    settings: dict[str, Any]
    warnings: list[str]
    artifact_paths: list[str]


def detect_toolchains(
    root: Path,
    files: Collection[str],
    committed_files: Collection[str],
    env: Mapping[str, str],
    *,
    with_verify: bool = True,
) -> DetectionResult:
    """Infer plan settings for the working tree at `root`. `files` are its paths that git does not ignore."""
    root_directory = ProjectDirectory(root, "", sorted(files), env)
    all_projects = list(_iter_projects(root_directory))
    tested_projects = [(directory, toolchain) for directory, toolchain in all_projects if toolchain.has_tests]
    projects = tested_projects or all_projects
    if not with_verify:
        verify_projects = []
    elif not tested_projects and _MAKE_TEST_TARGET_PATTERN.search(root_directory.read_text("Makefile")):
        verify_projects = [(root_directory, Toolchain("make", "make test"))]
    else:
        verify_projects = projects
    setup_projects = [
        (toolchain.setup_directory or directory, toolchain) for directory, toolchain in projects
    ]
    programs = _remove_duplicates(toolchain.program for _, toolchain in (*projects, *verify_projects))
    warnings = [
        *(f"{name} is not on PATH." for name in programs if not shutil.which(name, path=env.get("PATH", ""))),
        *(
            f"No tests were found, and a run needs `{directory.wrap_command(toolchain.verify)}` to pass."
            for directory, toolchain in verify_projects
            if not toolchain.has_tests
        ),
        *(
            f"{path} is not committed, and crwd's checkouts hold only what is."
            for path in _list_manifest_paths([*setup_projects, *verify_projects])
            if path in files and path not in committed_files
        ),
        *_remove_duplicates(toolchain.warning for _, toolchain in projects if toolchain.warning),
    ]
    artifact_paths = _remove_duplicates(
        directory.join_path(path) for directory, toolchain in projects for path in toolchain.artifact_paths
    )
    return DetectionResult(
        programs, _build_settings(setup_projects, verify_projects), warnings, artifact_paths
    )


def _iter_projects(root: ProjectDirectory) -> Iterator[_Project]:
    """Yield each language's projects. Skip those inside one with tests: a workspace tests its members."""
    for detect_toolchain, manifest_names in MANIFESTS_BY_DETECTOR.items():
        manifests = (path for path in root.tree_files if path.rpartition("/")[2] in manifest_names)
        tested_prefixes: list[str] = []
        for path in sorted(set(map(posixpath.dirname, manifests))):
            if _is_project_path(path) and not path.startswith(tuple(tested_prefixes)):
                directory = replace(root, relative_path=path)
                toolchain = detect_toolchain(directory)
                yield directory, toolchain
                if toolchain.has_tests:
                    tested_prefixes.append(directory.join_path(""))


def _is_project_path(path: str) -> bool:
    return not path or bool(
        _SUBPROJECT_PATTERN.fullmatch(path) and not _EXCLUDED_DIRECTORY_PATTERN.search(path)
    )


def _build_settings(
    setup_projects: Sequence[_Project], verify_projects: Sequence[_Project]
) -> dict[str, Any]:
    setup: list[str] = []
    keep: list[str] = []
    shared: list[str] = []
    writable: list[str] = []
    for directory, toolchain in setup_projects:
        setup += map(directory.wrap_command, toolchain.setup)
        keep += map(directory.join_path, toolchain.keep)
        shared += map(directory.join_path, toolchain.shared)
        writable += toolchain.writable
    return {
        "verify": [directory.wrap_command(toolchain.verify) for directory, toolchain in verify_projects],
        "setup": _remove_duplicates(setup),
        "keep": _remove_duplicates(keep),
        "shared": _remove_duplicates(shared),
        # Only the user enables the network, because agents act on untrusted text from issue trackers.
        "sandbox": {"network": False, "writable": _remove_duplicates(writable)},
    }


def _list_manifest_paths(projects: Iterable[_Project]) -> list[str]:
    """Return the sorted paths of the manifests and lockfiles that `projects` may depend on."""
    paths = {
        directory.join_path(name)
        for directory, toolchain in projects
        for name in (*_MANIFEST_NAMES, *toolchain.shared)
    }
    return sorted(paths)


def _remove_duplicates(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))
