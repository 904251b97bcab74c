"""Resets, populates and snapshots the files of a checkout, or of one of its submodules."""

import os
import shutil
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from crwd.errors import ToolError
from crwd.model.stop_reasons import StopReason
from crwd.tools.git.checkout.baseline import Baseline
from crwd.tools.git.checkout.by_products import ByProducts
from crwd.tools.git.checkout.changes import ChangeFinder, Changes
from crwd.tools.git.checkout.files import (
    ensure_parents,
    is_file_inside,
    is_populated_directory,
    is_real_directory,
    iter_files_to_copy,
    remove_path,
    remove_untracked_paths,
)
from crwd.tools.git.checkout.git_directory import GitDirectory
from crwd.tools.git.checkout.ignored_work import IgnoredWorkFinder
from crwd.tools.git.checkout.scope import Scope
from crwd.tools.git.checkout.snapshot_index import TREE_RULES, SnapshotIndex
from crwd.tools.git.checkout.submodules import find_modules, open_module
from crwd.tools.git.command import GitError, GitTimeoutError
from crwd.tools.git.paths import format_path, list_prefixes
from crwd.tools.git.repository import Repository, to_ref_component
from crwd.tools.state_files import read_state_file, write_private_file

# git matches every pattern against every untracked path. `git status` lists the artifacts beyond this count.
_MAX_EXCLUDE_PATTERNS = 10_000


class SnapshotError(ToolError):
    """The checkout contains changes that a snapshot would omit."""

    reason = StopReason.WORK_UNSAVEABLE


class WorkTree:
    """The files at `path`. `state_directory` contains their index and baseline."""

    def __init__(
        self, repository: Repository, path: Path, state_directory: Path, keep_paths: Collection[str]
    ) -> None:
        self.path = path
        self.git_directory = GitDirectory(path / ".git", repository)
        self._repository, self._state_directory, self._keep_paths = repository, state_directory, keep_paths
        self._index = SnapshotIndex(repository.git, path, state_directory / "index", keep_paths)

    def read_baseline(self) -> Baseline:
        return Baseline.from_json(read_state_file(self._state_directory / "baseline") or "{}")

    def reset_files(self, head: str, tree: str | None = None, *, is_staged: bool = False) -> None:
        index, head_tree = self._index, self._repository.get_tree(head)
        tree = tree or head_tree
        listing = self._repository.list_tree(tree)
        attributes = {path: blob for path, blob in listing.files.items() if path.endswith(".gitattributes")}
        modules = find_modules(self._repository, listing)
        self._state_directory.mkdir(parents=True, exist_ok=True)
        index.begin_update()
        if attributes != self.read_baseline().attributes:  # A blob may now convert to different content.
            index.path.unlink(missing_ok=True)
        remove_untracked_paths(self.path, listing, self._keep_paths, modules)
        self._write_files(tree)
        self._detach_head(head, resets_index=tree != head_tree and not is_staged)
        for path, module in modules.items():
            self._open_submodule(path, module).reset_files(listing.submodules[path])
        # A blob that does not conform to its attributes appears modified immediately after checkout.
        has_conversions = attributes or (self.git_directory.path / "info/attributes").exists()
        modified = index.list_paths("--modified").modified if has_conversions else ()
        baseline = Baseline(
            tree,
            list(listing.submodules),
            attributes,
            fingerprints=index.compute_fingerprints(modified),
            module_directories={path: str(module.git_dir) for path, module in modules.items()},
        )
        self._write_baseline(baseline)
        index.mark_clean()

    def remove_kept_paths(self) -> None:
        baseline = self.read_baseline()
        listing = self._repository.list_tree(baseline.tree)
        remove_untracked_paths(self.path, listing, {".git"}, baseline.module_directories)
        for submodule in self._open_submodules(baseline).values():
            submodule.remove_kept_paths()

    def advance_head(self, head: str) -> None:
        self._detach_head(head, resets_index=True)
        self._write_excludes(self.read_baseline())

    def copy_files(self, source: Path, paths: Sequence[str]) -> None:
        baseline = self.read_baseline()
        listing = self._repository.list_tree(baseline.tree)
        tracked_paths = listing.files.keys() | listing.submodules.keys()
        requested_paths = [os.path.normpath(path) for path in paths]
        files = [
            file
            for path in requested_paths
            for file in iter_files_to_copy(source, path)
            if file not in listing.directories and tracked_paths.isdisjoint(list_prefixes(file))
        ]
        # Record them before copying, so that a crash cannot leave a secret where a snapshot includes it.
        baseline.copied_files = sorted({*baseline.copied_files, *files})
        self._write_baseline(baseline)
        self._write_excludes(baseline)
        for file in files:
            ensure_parents(self.path, file)
            remove_path(self.path / file)
            shutil.copy2(source / file, self.path / file, follow_symlinks=file in requested_paths)

    def mark_setup_artifacts(self, scope: Scope) -> None:
        baseline, index, by_products = self.read_baseline(), self._index, ByProducts(self.path)
        # This includes ignored files, because an agent may edit the ignore rules.
        modified, untracked, _ = index.list_paths("--modified", "--others")
        artifacts = set(untracked).difference(baseline.copied_files)
        unignored = index.list_paths("--others", TREE_RULES).untracked if artifacts else []
        fingerprinted_paths = {
            *modified,
            *(path for path in baseline.submodules if path not in baseline.module_directories),
            *(path.removesuffix("/") for path in artifacts if path.endswith("/")),
            *(path for path in unignored if path in artifacts and not by_products.is_in_tool_directory(path)),
            *(path for path in scope.region_paths if self._is_untracked_file(path, artifacts)),
        }
        baseline.fingerprints = index.compute_fingerprints(fingerprinted_paths)
        baseline.setup_artifacts, baseline.unignored_artifacts = sorted(artifacts), unignored
        baseline.setup_end_ns = time.time_ns()
        self._write_baseline(baseline)
        self._write_excludes(baseline)
        for submodule in self._open_submodules(baseline).values():
            submodule.mark_setup_artifacts(Scope())

    def list_modified_files(self) -> list[str]:
        baseline = self.read_baseline()
        paths = ChangeFinder(self._repository, self._index, baseline, Scope()).list_modified_files()
        for prefix, submodule in self._open_submodules(baseline).items():
            paths += (f"{prefix}/{path}" for path in submodule.list_modified_files())
        return paths

    def snapshot_tree(self, scope: Scope) -> str:
        if not is_real_directory(self.path):
            raise SnapshotError(f"Checkout {format_path(self.path)} is no longer a directory")
        try:
            return self._build_snapshot(scope)
        except GitTimeoutError:
            raise
        except GitError:  # The index may be corrupt, or refer to objects that gc pruned before their pin.
            self._index.begin_update()
            self._index.git("read-tree", "--end-of-options", self.read_baseline().tree)
            return self._build_snapshot(scope)

    def snapshot_saveable_files(self, scope: Scope) -> str:
        if not is_real_directory(self.path):  # The index still contains the last snapshot.
            return self._repository.git.with_work_tree(self._state_directory, self._index.path)(
                "write-tree"
            ).text
        baseline = self.read_baseline()
        with self._index.open_temporary_index() as index:
            shutil.copy2(self._index.path, index.path)
            finder = ChangeFinder(self._repository, index, baseline, scope)
            while (changes := finder.find_changes()).nested_repositories:
                index.add_placeholders(changes.nested_repositories, baseline.tree)
            index.update_paths([*changes.modified, *changes.added], changes.dropped)
            return index.write_tree()

    def snapshot_ignored_work(self, scope: Scope) -> str | None:
        if not is_real_directory(self.path):
            return None
        if not (files := IgnoredWorkFinder(self._index, self.read_baseline(), scope).find_files()):
            return None
        with self._index.open_temporary_index() as index:
            index.update_paths(files)
            return index.write_tree()

    def _build_snapshot(self, scope: Scope) -> str:
        baseline = self.read_baseline()
        changes = self._find_changes(baseline, scope)
        repositories = [*changes.submodules, *changes.nested_repositories]
        _reject_paths("changes inside a submodule or nested repository", repositories)
        _reject_paths("paths that git cannot read", changes.unreadable)
        if not any(changes) and baseline.tree and self._index.is_clean:
            return baseline.tree
        changed_paths = [*changes.modified, *changes.added]
        if edited_paths := baseline.fingerprints.keys() & changed_paths:
            # These paths count as changed from now on, even if their fingerprint is restored.
            remaining = {
                path: baseline.fingerprints[path] for path in baseline.fingerprints.keys() - edited_paths
            }
            artifacts = [path for path in baseline.setup_artifacts if path not in edited_paths]
            self._write_baseline(replace(baseline, fingerprints=remaining, setup_artifacts=artifacts))
        _reject_paths("paths that git cannot store", self._index.update_paths(changed_paths, changes.dropped))
        return self._index.write_tree()

    def _find_changes(self, baseline: Baseline, scope: Scope) -> Changes:
        changes = ChangeFinder(self._repository, self._index, baseline, scope).find_changes()
        edited = (
            path for path, submodule in self._open_submodules(baseline).items() if submodule._has_work()
        )
        return changes._replace(submodules=sorted({*changes.submodules, *edited}))

    def _has_work(self) -> bool:
        """Return whether this submodule has a stash, or a change other than a new by-product."""
        changes, by_products = self._find_changes(self.read_baseline(), Scope()), ByProducts(self.path)
        added = [path for path in changes.added if not by_products.is_by_product(path)]
        return any(changes._replace(added=added)) or bool(self.git_directory.read_stash_ids())

    def _is_untracked_file(self, path: str, artifacts: Collection[str]) -> bool:
        is_kept = any(prefix in self._keep_paths for prefix in list_prefixes(path))
        return (is_kept or path in artifacts) and is_file_inside(self.path, path)

    def _open_submodules(self, baseline: Baseline) -> dict[str, WorkTree]:
        """Return the submodules that crwd populated and that still have files, by path."""
        return {
            path: self._open_submodule(path, open_module(self._repository, Path(git_dir)))
            for path, git_dir in baseline.module_directories.items()
            if is_populated_directory(self.path / path)
        }

    def _open_submodule(self, path: str, module: Repository) -> WorkTree:
        prefix = f"{path}/"
        keep_paths = {kept.removeprefix(prefix) for kept in self._keep_paths if kept.startswith(prefix)}
        state_directory = self._state_directory / f"submodule-{to_ref_component(path)}"
        return WorkTree(module, self.path / path, state_directory, keep_paths)

    def _write_files(self, tree: str) -> None:
        args = ("read-tree", "--reset", "-u", "--end-of-options", tree)
        try:
            self._index.git(*args)
        except GitTimeoutError:
            raise
        except GitError:  # The index may be corrupt, and here it is only a cache.
            self._index.path.unlink(missing_ok=True)
            self._index.git(*args)

    def _detach_head(self, head: str, *, resets_index: bool) -> None:
        self.git_directory.detach_head(head)
        index_file = self.git_directory.path / "index"
        # Preserve the mtime: git uses it to detect files modified in the second that the index was written.
        shutil.copy2(self._index.path, index_file)
        if resets_index:
            git = self._index.git.with_work_tree(self.path, index_file)
            git("read-tree", "--reset", "--end-of-options", head)

    def _write_baseline(self, baseline: Baseline) -> None:
        has_exclusions = bool(baseline.copied_files or baseline.setup_artifacts or baseline.fingerprints)
        path = self._state_directory / "baseline"
        write_private_file(path, baseline.to_json().encode(), durable=has_exclusions)

    def _write_excludes(self, baseline: Baseline) -> None:
        """Exclude each prepared file by its own path. A directory's pattern would also hide new files."""
        paths = [*baseline.copied_files, *baseline.unignored_artifacts][:_MAX_EXCLUDE_PATTERNS]
        self.git_directory.write_excludes([*self._keep_paths, *paths])


def _reject_paths(description: str, paths: Iterable[str]) -> None:
    if names := ", ".join(map(format_path, paths)):
        raise SnapshotError(f"The checkout contains {description}: {names}")
