"""A checkout's `.git`. It reads the user's objects as alternates, and shares no ref, config file or hook."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from crwd.tools.git.checkout.files import ensure_directory, ensure_parents, remove_path
from crwd.tools.git.checkout.git_config import render_config
from crwd.tools.git.command import OBJECT_ID_PATTERN
from crwd.tools.git.paths import to_ignore_pattern
from crwd.tools.git.repository import Repository
from crwd.tools.state_files import read_state_file

_MAX_SYMREF_DEPTH = 5  # git's own limit.
_COPIED_REF_PREFIXES = ("refs/heads", "refs/remotes", "refs/tags")
# git writes more traits, so this header identifies a file that only contains copies of the user's refs.
_PACKED_REFS_HEADER = "# pack-refs with: sorted "
_INHERITED_FILES = ("shallow", "info/exclude", "info/attributes")
# The filters of git-crypt and transcrypt read their keys and scripts from these.
_INHERITED_DIRECTORIES = ("git-crypt", "crypt")
# These contain the agent's stashes and branches, and the submodules that setup cloned.
_PRESERVED_DIRECTORIES = ("lfs", "logs", "modules", "objects", "refs", "worktrees")


class GitDirectory:
    def __init__(self, path: Path, repository: Repository) -> None:
        self.path = path
        self._repository = repository

    def detach_head(self, head: str) -> None:
        """Detach HEAD at `head`, and replace everything but `_PRESERVED_DIRECTORIES` with current copies."""
        ensure_directory(self.path)
        for child in list(self.path.iterdir()):
            if child.name not in _PRESERVED_DIRECTORIES:
                with contextlib.suppress(OSError):  # The next reset retires the directory.
                    remove_path(child)
        for directory in ("refs", "refs/heads", "refs/tags", "info"):
            ensure_directory(self.path / directory)
        self.write_alternates()
        self._write_file("config", render_config(self._repository.get_config()))
        self._write_file("HEAD", f"{head}\n")
        self._copy_refs()
        for name in _INHERITED_FILES:
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(self._repository.git_dir / name, self.path / name)
        for name in _INHERITED_DIRECTORIES:
            with contextlib.suppress(FileNotFoundError):
                shutil.copytree(self._repository.git_dir / name, self.path / name)

    def write_alternates(self) -> None:
        self._write_file("objects/info/alternates", f"{self._repository.git_dir / 'objects'}\n")

    def write_excludes(self, paths: Iterable[str]) -> None:
        """Make `git status` ignore `paths`, in addition to the user's own `info/exclude` patterns."""
        user_patterns = read_state_file(self._repository.git_dir / "info/exclude")
        self._write_file("info/exclude", "\n".join([user_patterns, *map(to_ignore_pattern, paths), ""]))

    def resolve_head(self) -> str | None:
        """Return the commit of HEAD, or None. Read the files directly: git would load an agent's config."""
        value = "ref: HEAD"
        for _ in range(_MAX_SYMREF_DEPTH):
            if not value.startswith("ref: "):
                break
            ref = value.removeprefix("ref: ")
            value = self._read_file(ref) or self._read_packed_ref(ref)
        return value if OBJECT_ID_PATTERN.fullmatch(value) else None

    def read_stash_ids(self) -> set[str]:
        return {
            *self._read_reflog("logs/refs/stash"),
            *OBJECT_ID_PATTERN.findall(self._read_file("refs/stash")),
        }

    def read_tip_ids(self) -> set[str]:
        """Return the object ids of the refs that an agent may have written, and of each HEAD's reflog."""
        ids: set[str] = set()
        for pattern in ("HEAD", "worktrees/*/HEAD", "refs/heads/**/*", "refs/tags/**/*"):
            ids.update(self._read_file(file) for file in self.path.glob(pattern))
        for pattern in ("logs/HEAD", "worktrees/*/logs/HEAD"):
            ids.update(*map(self._read_reflog, self.path.glob(pattern)))
        if not (packed_refs := self._read_file("packed-refs")).startswith(_PACKED_REFS_HEADER):
            ids.update(re.findall(r"^(\w+) refs/(?:heads|tags)/", packed_refs, re.MULTILINE))
        return set(filter(OBJECT_ID_PATTERN.fullmatch, ids))

    def _copy_refs(self) -> None:
        """Copy the user's refs into one packed-refs file, which git searches without reading all of it."""
        ref_format = "--format=%(objectname) %(refname) %(symref)"
        output = self._repository.git("for-each-ref", ref_format, *_COPIED_REF_PREFIXES).text
        packed_lines = [_PACKED_REFS_HEADER]
        for line in filter(None, output.split("\n")):
            ref_line, _, symref_target = line.rpartition(" ")
            if symref_target:
                self._write_file(ref_line.partition(" ")[2], f"ref: {symref_target}\n")
            else:
                packed_lines.append(ref_line)
        self._write_file("packed-refs", "\n".join([*packed_lines, ""]))

    def _read_packed_ref(self, ref: str) -> str:
        match = re.search(rf"^(\w+) {re.escape(ref)}$", self._read_file("packed-refs"), re.MULTILINE)
        return match[1] if match else ""

    def _read_reflog(self, name: str | Path) -> list[str]:
        """Return the new object id of each entry."""
        return re.findall(rf"^\w+ ({OBJECT_ID_PATTERN.pattern}) ", self._read_file(name), re.MULTILINE)

    def _read_file(self, name: str | Path) -> str:
        return read_state_file(self.path / name) if os.path.isfile(self.path / name) else ""

    def _write_file(self, name: str, text: str) -> None:
        ensure_directory(self.path)
        ensure_parents(self.path, name)
        remove_path(self.path / name)
        (self.path / name).write_bytes(os.fsencode(text))
