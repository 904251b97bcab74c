"""Selects the paths of a working directory that a snapshot adds, updates and removes."""

import os
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from crwd.tools.git.checkout.baseline import Baseline
from crwd.tools.git.checkout.by_products import ByProducts
from crwd.tools.git.checkout.files import is_file_inside, is_populated_directory
from crwd.tools.git.checkout.scope import Scope
from crwd.tools.git.checkout.snapshot_index import ALL_RULES, TREE_RULES, SnapshotIndex
from crwd.tools.git.paths import list_prefixes
from crwd.tools.git.repository import Repository


class Changes(NamedTuple):
    """Differences from the index."""

    # Includes deleted paths.
    modified: list[str]
    added: list[str]
    # Files that the node added earlier, and that the tree's own rules now ignore.
    dropped: list[str]
    # A snapshot cannot contain these.
    nested_repositories: list[str]
    submodules: list[str]
    unreadable: list[str]


class ChangeFinder:
    def __init__(
        self, repository: Repository, index: SnapshotIndex, baseline: Baseline, scope: Scope
    ) -> None:
        self._repository, self._index, self._baseline, self._scope = repository, index, baseline, scope
        self._root = index.work_tree
        self._by_products = ByProducts(self._root)
        self._artifacts, self._copied_files = set(baseline.setup_artifacts), set(baseline.copied_files)

    def find_changes(self) -> Changes:
        listing = self._index.list_paths("--cached", "--modified", "--others", TREE_RULES)
        indexed_paths = set(listing.cached)
        base_paths = self._list_base_paths(indexed_paths)
        # No ignore rule applies to a file that the base tracks or that a region names.
        exempt_paths = base_paths | self._scope.region_paths
        dropped = self._list_ignored_paths(indexed_paths - exempt_paths)
        modified = [path for path in listing.modified if path not in dropped and self._is_changed(path)]
        added = {
            *self._apply_personal_rules([path for path in listing.untracked if self._is_new_work(path)]),
            *filter(self._is_new_work, filter(self._can_add_file, exempt_paths - indexed_paths)),
        }
        added = {
            path.removesuffix("/") for path in added if path in base_paths or not self._is_stray_binary(path)
        }
        changed = {*modified, *added}
        submodules = {*self._list_edited_submodules(), *changed.intersection(self._baseline.submodules)}
        submodules = {path for path in submodules if is_populated_directory(self._root / path)}
        unreadable = set(filter(self._is_unreadable, changed - submodules))
        repositories = set(filter(self._is_repository, changed - submodules - unreadable))
        omitted = submodules | unreadable | repositories
        return Changes(
            modified=[path for path in modified if path not in omitted],
            added=sorted(added - omitted),
            dropped=sorted(dropped),
            nested_repositories=sorted(repositories),
            submodules=sorted(submodules),
            unreadable=sorted(unreadable),
        )

    def list_modified_files(self) -> list[str]:
        """Ignore executable bits, since `chmod +x` before a script changes nothing that it tests."""
        git = replace(self._index.git, settings={**self._index.git.settings, "core.fileMode": "false"})
        return list(filter(self._is_changed, git("ls-files", "-z", "--modified").records))

    def _list_base_paths(self, indexed_paths: set[str]) -> set[str]:
        base_tree = self._scope.base_tree or self._baseline.tree
        if not base_tree or (base_tree == self._baseline.tree and self._index.is_clean):
            return indexed_paths
        listing = self._repository.list_tree(base_tree)
        return listing.files.keys() | listing.submodules.keys()

    def _list_ignored_paths(self, indexed_paths: set[str]) -> set[str]:
        if not indexed_paths:
            return set()
        return indexed_paths.intersection(self._index.list_ignored_paths("--cached"))

    def _apply_personal_rules(self, paths: Collection[str]) -> Iterable[str]:
        """Remove the paths that the user's personal rules ignore, but in the scope only by-products."""
        ignorable_paths = {
            path
            for path in paths
            if not self._scope.contains_path(path) or self._by_products.is_by_product(path)
        }
        if ignorable_paths:
            ignorable_paths.difference_update(self._index.list_paths("--others", ALL_RULES).untracked)
        return (path for path in paths if path not in ignorable_paths)

    def _list_edited_submodules(self) -> list[str]:
        """Return the edited submodules among those that crwd did not populate, which have no index."""
        paths = (path for path in self._baseline.submodules if path not in self._baseline.module_directories)
        return [
            path for path in paths if is_populated_directory(self._root / path) and self._is_changed(path)
        ]

    def _is_new_work(self, path: str) -> bool:
        """Return whether an agent created or edited the untracked `path`."""
        if path in self._copied_files:
            return False
        name = path.removesuffix("/")
        if path not in self._artifacts or name in self._baseline.fingerprints:
            return self._is_changed(name)
        if self._by_products.is_in_tool_directory(path):  # Using a tool rewrites its files.
            return False
        return (self._root / path).lstat().st_mtime_ns > self._baseline.setup_end_ns

    def _is_stray_binary(self, path: str) -> bool:
        """Return whether `path` is a compiler's output in no region, as running the tests may leave."""
        is_in_region = self._scope.region_paths and self._scope.contains_path(path)
        return not is_in_region and self._by_products.is_compiled(path)

    def _is_changed(self, path: str) -> bool:
        if path in self._index.keep_paths and os.path.islink(self._root / path):
            return False
        fingerprint = self._baseline.fingerprints.get(path)
        return fingerprint is None or fingerprint != self._index.compute_fingerprint(path)

    def _can_add_file(self, path: str) -> bool:
        """Return whether `path` is a file of this repository, and not of a submodule or a git directory."""
        is_foreign = any(prefix in self._baseline.submodules for prefix in list_prefixes(path))
        return not is_foreign and ".git" not in path.split("/") and is_file_inside(self._root, path)

    def _is_unreadable(self, path: str) -> bool:
        absolute_path = self._root / path
        exists = os.path.exists(absolute_path) and not os.path.islink(absolute_path)
        return exists and not os.access(absolute_path, os.R_OK)

    def _is_repository(self, path: str) -> bool:
        return is_populated_directory(self._root / path) and os.path.lexists(self._root / path / ".git")
