"""crwd's private index of a working directory, and the git commands that read and write it."""

import contextlib
import hashlib
import json
import os
import re
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from crwd.tools.execution.process import find_processes_by_variable
from crwd.tools.git.checkout.files import is_file_inside
from crwd.tools.git.command import Git, GitError
from crwd.tools.git.paths import encode_paths, format_path, to_ignore_pattern

# The ls-files options for the tree's own ignore rules, and for those together with the user's personal rules.
TREE_RULES = "--exclude-per-directory=.gitignore"
ALL_RULES = "--exclude-standard"

_LOCK_TIMEOUT_SECONDS = 60
_LOCK_POLL_INTERVAL_SECONDS = 0.05
_UNREADABLE_DIRECTORY_PATTERN = re.compile(r"could not open directory '(.*)': ")
_REJECTED_PATH_PATTERN = re.compile(r"Ignoring path (.*)")


class PathListing(NamedTuple):
    # Includes deleted paths.
    modified: list[str]
    # The path of a nested repository or an unreadable directory ends in a slash.
    untracked: list[str]
    cached: list[str]


class SnapshotIndex:
    def __init__(self, git: Git, work_tree: Path, path: Path, keep_paths: Collection[str]) -> None:
        self.work_tree, self.path, self.keep_paths = work_tree, path, keep_paths
        # Exists while the index contains exactly the tree that was checked out.
        self._clean_marker = path.with_name(f"{path.name}.clean")
        # Probed, because the user's core.ignoreCase describes the file system of their own working tree.
        is_case_insensitive = path.parent.with_name(path.parent.name.swapcase()).exists()
        settings = {"core.ignoreCase": str(is_case_insensitive)}
        self.git = replace(git.with_work_tree(work_tree, path), settings=settings)

    @property
    def is_clean(self) -> bool:
        return self._clean_marker.exists()

    def mark_clean(self) -> None:
        self._clean_marker.touch()

    def begin_update(self) -> None:
        """Mark the index dirty and remove a stale lock. Call this before writing to the index."""
        self._clean_marker.unlink(missing_ok=True)
        self._remove_stale_lock()

    @contextlib.contextmanager
    def open_temporary_index(self) -> Iterator[SnapshotIndex]:
        """Yield an empty index of the same working directory."""
        index = SnapshotIndex(self.git, self.work_tree, self.path.with_name("temporary"), self.keep_paths)
        index.begin_update()
        index.path.unlink(missing_ok=True)
        yield index
        index.path.unlink(missing_ok=True)

    def list_paths(self, *ls_files_options: str) -> PathListing:
        """Return the paths that `ls_files_options` select, except untracked ones in `keep_paths`."""
        excludes = (f"--exclude={to_ignore_pattern(path)}" for path in self.keep_paths)
        result = self.git("ls-files", "-z", "-t", *excludes, *ls_files_options)
        listing = PathListing([], _UNREADABLE_DIRECTORY_PATTERN.findall(result.stderr), [])
        paths_by_tag = {"C": listing.modified, "?": listing.untracked, "H": listing.cached}
        for record in result.records:
            paths_by_tag[record[0]].append(record[2:])
        return listing

    def list_ignored_paths(self, *ls_files_options: str) -> list[str]:
        """Return the paths that `ls_files_options` select and that the tree's own rules ignore."""
        return self.git("ls-files", "-z", "--ignored", TREE_RULES, *ls_files_options).records

    def update_paths(self, paths: Collection[str], removed_paths: Iterable[str] = ()) -> list[str]:
        """Read `paths` into the index, and remove `removed_paths`. Return the paths that git rejects."""
        self.begin_update()
        # update-index rejects a path that is now a directory or a FIFO, or that is beyond a symlink.
        files = dict.fromkeys(path for path in paths if is_file_inside(self.work_tree, path))
        if absent_paths := [*removed_paths, *(path for path in paths if path not in files)]:
            self.git("update-index", "-z", "--force-remove", "--stdin", stdin=encode_paths(absent_paths))
        if not files:
            return []
        options = ("-z", "--add", "--remove", "--replace", "--stdin")
        result = self.git("update-index", *options, stdin=encode_paths(files))
        return _REJECTED_PATH_PATTERN.findall(result.stderr)

    def add_placeholders(self, directories: Iterable[str], object_id: str) -> None:
        """Add an entry for a nonexistent file to each of `directories`.

        git lists the files of a directory that has an index entry, even if it is a nested repository.
        """
        entries = (f"100644 {object_id}\t{directory}/.crwd-placeholder" for directory in directories)
        self.git("update-index", "-z", "--index-info", stdin=encode_paths(entries))

    def write_tree(self) -> str:
        return self.git("write-tree").text

    def compute_fingerprints(self, paths: Iterable[str]) -> dict[str, str]:
        return {path: self.compute_fingerprint(path) for path in paths}

    def compute_fingerprint(self, path: str) -> str:
        absolute_path = self.work_tree / path
        if absolute_path.is_symlink():
            return f"link to {os.readlink(absolute_path)}"
        if not (absolute_path.is_file() or absolute_path.is_dir()):
            return "absent"
        if not os.access(absolute_path, os.R_OK):
            return "unreadable"
        if absolute_path.is_file():
            with absolute_path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            return f"{absolute_path.stat().st_mode & stat.S_IXUSR} {digest}"
        # With a nonexistent index every file is untracked, so this lists all files that are not ignored.
        git = self.git.with_work_tree(absolute_path, self.path.with_name("no-index"))
        names = git("ls-files", "-z", "--others", ALL_RULES).records
        fingerprints = self.compute_fingerprints(os.path.join(path, name) for name in names)
        return hashlib.sha256(json.dumps(fingerprints).encode()).hexdigest()

    def _remove_stale_lock(self) -> None:
        """Remove the index's lock, after waiting for any git process that outlived the previous daemon."""
        lock_file = self.path.with_suffix(".lock")
        deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
        while lock_file.exists() and find_processes_by_variable("GIT_INDEX_FILE", str(self.path)):
            if time.monotonic() > deadline:
                path = format_path(self.path)
                raise GitError(f"Another git process still locks {path} after {_LOCK_TIMEOUT_SECONDS} s")
            time.sleep(_LOCK_POLL_INTERVAL_SECONDS)
        lock_file.unlink(missing_ok=True)
