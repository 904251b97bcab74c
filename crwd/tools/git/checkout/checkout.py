"""The working directory of an agent or a command, and the state of its lease."""

import contextlib
import errno
import os
import re
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import override

from crwd.tools.git.checkout.agent_commits import AgentCommits
from crwd.tools.git.checkout.files import remove_path
from crwd.tools.git.checkout.scope import Scope
from crwd.tools.git.checkout.work_tree import WorkTree
from crwd.tools.git.command import GitError
from crwd.tools.git.repository import Repository
from crwd.tools.state_files import read_state_file, write_private_file

_NAME_FILE = "name"
_LEGACY_NAME = "work"  # Release 0.1.0 wrote no `_NAME_FILE`.
_UNDELETABLE_ERRNOS = (errno.EACCES, errno.EPERM, errno.EBUSY, errno.EROFS, errno.ENOTEMPTY)
_UNDELETABLE_MESSAGE_PATTERN = re.compile(r"(unable to|cannot) (unlink|create)")


class Checkout:
    """`path` is the working directory. Its parent, `directory`, contains crwd's state files for it."""

    def __init__(
        self, repository: Repository, directory: Path, slot: int, keep_paths: Sequence[str], holder: str
    ) -> None:
        self.directory = directory
        self.slot = slot
        self.holder = holder
        self._repository = repository
        self._is_read_only = directory.name.startswith("read-")
        self._keep_paths = frozenset(map(os.path.normpath, keep_paths))
        self._work_tree = self._open_work_tree()

    @override
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Checkout) and self.directory == other.directory

    @override
    def __hash__(self) -> int:
        return hash(self.directory)

    @property
    def path(self) -> Path:
        """A reset can change it."""
        return self._work_tree.path

    @property
    def holder_state(self) -> str:
        """The holder's own state, which survives a daemon restart. A reset or a new lease clears it."""
        return read_state_file(self.directory / "note")

    @holder_state.setter
    def holder_state(self, text: str) -> None:
        if text:
            write_private_file(self.directory / "note", os.fsencode(f"{text}\n"), durable=False)
        else:
            (self.directory / "note").unlink(missing_ok=True)

    @property
    def scope(self) -> Scope | None:
        """The scope of the executor that works here, if one does. A reset clears it."""
        stored = read_state_file(self.directory / "scope")
        return Scope.from_json(stored) if stored else None

    @scope.setter
    def scope(self, scope: Scope) -> None:
        if scope != self.scope:
            write_private_file(self.directory / "scope", scope.to_json().encode(), durable=False)

    @property
    def agent_commits(self) -> AgentCommits:
        return AgentCommits(self._repository, self._work_tree.git_directory)

    def create_working_directory(self, name: str) -> None:
        # Durable, because without the file the working directory cannot be found.
        write_private_file(self.directory / _NAME_FILE, name.encode())
        self._work_tree = self._open_work_tree()
        self.path.mkdir()

    def get_head(self) -> str | None:
        """Return the commit that the checkout's own HEAD resolves to, or None."""
        return self._work_tree.git_directory.resolve_head()

    def reset_files(self, head: str, tree: str | None = None) -> None:
        """Check out exactly the files of `tree` (default: that of `head`), with HEAD and index at `head`.

        A read-only role gets `tree` in its index, so that no ignore rule or setting can hide a new file.
        """
        self.holder_state = ""
        (self.directory / "scope").unlink(missing_ok=True)
        try:
            self._work_tree.reset_files(head, tree, is_staged=self._is_read_only)
        except (OSError, GitError) as error:
            self._retire_working_directory(error)
            self._work_tree.reset_files(head, tree, is_staged=self._is_read_only)

    def list_tracked_paths(self) -> dict[str, str]:
        """Return the object id of each file and submodule of the tree that was checked out."""
        listing = self._repository.list_tree(self._work_tree.read_baseline().tree)
        return listing.files | listing.submodules

    def remove_kept_paths(self) -> None:
        """Remove the untracked files under the `keep` paths. Call this directly after `reset_files`."""
        head, tree = self.get_head(), self._work_tree.read_baseline().tree
        assert head, f"Checkout {self.path} was not reset"
        try:
            self._work_tree.remove_kept_paths()
        except OSError as error:
            self._retire_working_directory(error)
            self._work_tree.reset_files(head, tree, is_staged=self._is_read_only)

    def advance_head(self, head: str) -> None:
        """Move HEAD and the index to `head`, a commit that crwd created from the files. Change no file."""
        self._work_tree.advance_head(head)

    def copy_files(self, source: Path, paths: Sequence[str]) -> None:
        """Copy `paths` from `source`, but no file that collides with a tracked path. Snapshots omit them."""
        self._work_tree.copy_files(source, paths)

    def mark_setup_artifacts(self) -> None:
        """Attribute every current difference from the reset to setup. Snapshots omit it until it changes."""
        self._work_tree.mark_setup_artifacts(self.scope or Scope())

    def list_modified_files(self) -> list[str]:
        """Return the tracked paths that were changed or deleted since the reset, other than by setup."""
        return self._work_tree.list_modified_files()

    def snapshot_tree(self) -> str:
        """Write the current files as a tree. Raise `SnapshotError` if the tree would omit a change."""
        return self._work_tree.snapshot_tree(self.scope or Scope())

    def snapshot_saveable_files(self) -> str:
        """Write a tree without the changes that git cannot store, and with a nested repository's files."""
        return self._work_tree.snapshot_saveable_files(self.scope or Scope())

    def snapshot_ignored_work(self) -> str | None:
        """Write a tree of the executor's files that .gitignore hid from the last snapshot, if any."""
        return self._work_tree.snapshot_ignored_work(scope) if (scope := self.scope) else None

    def _open_work_tree(self) -> WorkTree:
        name = read_state_file(self.directory / _NAME_FILE) or _LEGACY_NAME
        return WorkTree(self._repository, self.directory / name, self.directory, self._keep_paths)

    def _retire_working_directory(self, error: OSError | GitError) -> None:
        """Replace the working directory if `error` is due to an undeletable file. Otherwise raise `error`."""
        if isinstance(error, OSError):
            is_undeletable = error.errno in _UNDELETABLE_ERRNOS
        else:
            is_undeletable = bool(_UNDELETABLE_MESSAGE_PATTERN.search(str(error)))
        if not is_undeletable:
            raise error
        with contextlib.suppress(OSError):  # This removes every other file, including those from `copy`.
            remove_path(self.path)
        self.create_working_directory(f"{self.path.name.partition('_')[0]}_{uuid.uuid4().hex[:8]}")
