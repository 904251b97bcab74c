"""Finds the user's own git directories for the submodules of a tree."""

from collections.abc import Iterator
from pathlib import Path

from crwd.tools.git.repository import Repository, TreeListing

_CONFIG_FAILURE_STATUSES = (1, 128)  # No key matches, or the file is malformed.


def find_modules(repository: Repository, listing: TreeListing) -> dict[str, Repository]:
    """Map the path of each submodule to a repository of the user that contains its commit, if one does."""
    if not listing.submodules or ".gitmodules" not in listing.files:
        return {}
    options = ("-z", "--blob", listing.files[".gitmodules"], "--get-regexp", r"^submodule\..*\.path$")
    modules = {}
    for record in repository.git("config", *options, allow=_CONFIG_FAILURE_STATUSES).records:
        key, _, path = record.partition("\n")
        name = key.removeprefix("submodule.").removesuffix(".path")
        if path not in listing.submodules or ".." in name.split("/"):  # git also rejects such a name.
            continue
        for git_dir in _iter_git_directories(repository, name, path):
            module = open_module(repository, git_dir)
            if (git_dir / "objects").is_dir() and module.resolve_commit(listing.submodules[path]):
                modules[path] = module
                break
    return modules


def open_module(repository: Repository, git_dir: Path) -> Repository:
    # With no protocol allowed, a partial clone cannot fetch a missing object.
    return Repository(git_dir, {**repository.git.env, "GIT_ALLOW_PROTOCOL": ""}, repository.git.group)


def _iter_git_directories(repository: Repository, name: str, path: str) -> Iterator[Path]:
    """Yield the locations in gitrepository-layout(5), and then those of a submodule's embedded `.git`."""
    for parent in (repository.git_dir, *repository.git_dir.glob("worktrees/*")):
        yield Path(f"{parent}/modules/{name}")
    for worktree in repository.list_worktrees():
        yield worktree / path / ".git"
