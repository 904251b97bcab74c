"""The input and the result of a language's detector."""

import posixpath
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple


class Toolchain(NamedTuple):
    """`verify`, `setup`, `keep`, `shared` and `writable` are values for the plan fields of those names."""

    program: str
    verify: str
    setup: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    # A sample path in each directory that the tests create in the working tree.
    artifact_paths: tuple[str, ...] = ()
    has_tests: bool = True
    warning: str = ""
    # Where `setup` runs. The default is the directory where `verify` runs.
    setup_directory: ProjectDirectory | None = None


@dataclass(frozen=True)
class ProjectDirectory:
    """A directory of the working tree at `root`, without git-ignored files, which no checkout has."""

    root: Path
    # Empty for `root` itself.
    relative_path: str
    # Every file of the working tree, relative to `root` and sorted.
    tree_files: Sequence[str]
    env: Mapping[str, str]

    def join_path(self, name: str) -> str:
        """Return the path of `name` relative to `root`."""
        return posixpath.join(self.relative_path, name)

    def has_file(self, name: str) -> bool:
        path = self.join_path(name)
        return bisect_left(self.tree_files, path) < bisect_right(self.tree_files, path)

    def list_files(self) -> Sequence[str]:
        """Return the files in this directory and its subdirectories."""
        prefix = self.join_path("")
        start, end = bisect_left(self.tree_files, prefix), bisect_left(self.tree_files, f"{prefix}\U0010ffff")
        return self.tree_files[start:end]

    def read_text(self, name: str) -> str:
        """Return the content of the file `name`, or an empty string if it does not exist."""
        file = self.root / self.join_path(name)
        return file.read_text("utf-8-sig", errors="replace") if self.has_file(name) and file.is_file() else ""

    def parse_manifest(self, name: str, parse: Callable[[str], Any]) -> Any:
        """Parse the file `name`, or return None if it is malformed. Its own tool will report the error."""
        try:
            return parse(self.read_text(name))
        except ValueError:
            return None

    def get_cache_directory(self, variable: str, name: str, default_cache_home: str = "~/.cache") -> str:
        """Return the value of the environment variable `variable`, or else `name` in the cache home."""
        return self.env.get(variable) or f"{self.env.get('XDG_CACHE_HOME') or default_cache_home}/{name}"

    def wrap_command(self, command: str) -> str:
        """Return a shell command, to be started in `root`, that runs `command` in this directory."""
        return f"cd {self.relative_path} && {command}" if self.relative_path else command
