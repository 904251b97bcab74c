"""A plan that has no issues yet: its output file, and its settings."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import StringConstraints

from crwd.api.preflight import open_repository
from crwd.api.requests import EnvironmentRequest, FilePath
from crwd.errors import PlanError, Refusal, RepositoryError
from crwd.model.plan import PLACEHOLDER_VERIFY
from crwd.protocol.responses import NewPlan
from crwd.tools.execution.environment import Environment
from crwd.tools.git.repository import Repository
from crwd.tools.plan_file import read_plan_settings
from crwd.tools.plan_file.writer import PlanDraft, render_plan
from crwd.tools.toolchains import detect_toolchains

DEFAULT_FILE = "plan.yaml"
NO_FILE = "-"
NO_VERIFY_WARNING = (
    "No way to test this project was found. Set `verify` in the plan: until then it cannot be run."
)

NonEmptyText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100_000)]


class PlanOutputRequest(EnvironmentRequest):
    """Where the client will write the plan, and the source of its commands."""

    # None for `DEFAULT_FILE` at the repository's root, or `NO_FILE`.
    output: FilePath | None = None
    force: bool = False
    verify: tuple[NonEmptyText, ...] = ()
    # A plan whose settings to copy.
    like: FilePath | None = None


@dataclass(frozen=True)
class PlanTemplate:
    root: Path
    repository: Repository
    environment: Environment
    file: Path | None
    settings: dict[str, Any]
    # The source of `settings`, as a phrase.
    origin: str
    warnings: list[str]

    @classmethod
    def from_request(cls, request: PlanOutputRequest, directory: str, *, keeps_settings: bool = True) -> Self:
        """Raise whatever would keep the plan from being written, before any paid call."""
        repository, environment = open_repository(Path(directory), request.variables)
        if not (root := repository.find_top_level(Path(directory))):
            raise RepositoryError(f"{directory} is in no working tree. Go to one of the project's.")
        file = _choose_output_file(request, root, keeps_settings=keeps_settings)
        source = Path(request.cwd, request.like) if request.like else None
        if not source and keeps_settings and file and file.exists() and b"verify" in file.read_bytes():
            source = file
        warnings: list[str] = []
        if source:
            settings, origin = _copy_settings(source, file), f"from {source.name}"
        else:
            files = _list_files(repository, root)
            detected = detect_toolchains(root, *files, environment.variables, with_verify=not request.verify)
            settings, origin = (
                detected.settings,
                f"for {', '.join(detected.programs)}" if detected.programs else "",
            )
            warnings = [*detected.warnings, *_iter_ignore_warnings(repository, root, detected.artifact_paths)]
        settings["verify"] = [*(request.verify or settings["verify"] or [PLACEHOLDER_VERIFY])]
        if PLACEHOLDER_VERIFY in settings["verify"]:
            warnings.insert(0, NO_VERIFY_WARNING)
        if not file or repository.find_top_level(file.parent) != root:
            settings["repo"] = str(root)
        return cls(root, repository, environment, file, settings, origin, warnings)

    def fill_issues(self, draft: PlanDraft, *warnings: str, **default_settings: object) -> NewPlan:
        settings: dict[str, Any] = default_settings | self.settings
        return {
            "file": str(self.file) if self.file else None,
            "text": render_plan(settings, draft, self.file or self.root / DEFAULT_FILE),
            "issues": {issue.id: issue.title for issue in draft.issues},
            "verify": settings["verify"],
            "setup": settings.get("setup", []),
            "pr_base": settings.get("pr_base"),
            "origin": self.origin,
            "warnings": [*self.warnings, *warnings],
        }


def _choose_output_file(request: PlanOutputRequest, root: Path, *, keeps_settings: bool) -> Path | None:
    if request.output == NO_FILE:
        return None
    file = root / DEFAULT_FILE if request.output is None else Path(request.cwd, request.output)
    if os.path.exists(file) and not os.path.isfile(file):
        raise Refusal("bad_output", f"{file} is not a file. Name one with -o FILE, or print the plan: -o -")
    if os.path.lexists(file) and not request.force:
        effect = "replace its issues and keep its commands" if keeps_settings else "replace it"
        raise Refusal("file_exists", f"{file} exists. Add --force to {effect}, or name another with -o FILE.")
    directory = os.path.dirname(os.path.realpath(file))
    if not os.path.isdir(directory) or not os.access(directory, os.W_OK | os.X_OK):
        raise Refusal("bad_output", f"{directory} is not a writable directory. Name a file with -o.")
    return file


def _list_files(repository: Repository, root: Path) -> tuple[set[str], set[str]]:
    """Return the working tree's files that git does not ignore, and the committed ones."""
    git, head = repository.git.with_directory(root), repository.resolve_commit("HEAD", root)
    present = git("ls-files", "-z", "--cached", "--others", "--exclude-standard").records
    return set(present), set(repository.list_tree(head).files if head else ())


def _iter_ignore_warnings(repository: Repository, root: Path, artifact_paths: list[str]) -> Iterator[str]:
    git = repository.git.with_directory(root)
    for path in artifact_paths:
        # check-ignore rejects literal pathspecs, and these paths have no special characters.
        if git("--no-literal-pathspecs", "check-ignore", "--quiet", "--", path, allow=[1]).status:
            directory = os.path.basename(os.path.dirname(path))
            yield f"Add {directory}/ to .gitignore and commit that, or what the tests leave there will land."


def _copy_settings(source: Path, output_file: Path | None) -> dict[str, Any]:
    try:
        settings = read_plan_settings(source)
    except PlanError as error:
        raise PlanError(
            f"{error}\nThe settings of {source.name} cannot be copied until that is fixed."
        ) from None
    if source != output_file:  # Each plan has its own branch.
        settings.pop("target", None)
    return settings
