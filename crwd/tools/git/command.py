"""Runs git in the run's environment, overriding the settings that could hide a change or block on input."""

import os
import re
import subprocess
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from crwd.errors import ToolError
from crwd.tools.execution.environment import GIT_LOCATION_VARIABLES
from crwd.tools.git.command_group import GitCommandGroup

# GitPython otherwise fails to import if git is not on the daemon's own PATH.
os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")

import git as gitpython

OBJECT_ID_PATTERN = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")

# The events of githooks(5) that fetch, push, checkout and the plumbing commands can trigger.
_HOOK_EVENTS = ("post-checkout", "post-index-change", "pre-auto-gc", "pre-push", "reference-transaction")
_FORCED_SETTINGS = {
    "core.hooksPath": os.devnull,
    # core.hooksPath does not affect the hooks that `hook.NAME.command` defines.
    **{f"hook.{event}.enabled": "false" for event in _HOOK_EVENTS},
    "core.fsync": "committed,reference",
    "core.filesRefLockTimeout": "1000",
    "i18n.commitEncoding": "UTF-8",
    # Other values could make git skip a file, or write part of an index to the user's repository.
    "core.fsmonitor": "false",
    "core.sparseCheckout": "false",
    "index.sparse": "false",
    "core.splitIndex": "false",
    "core.untrackedCache": "false",
    "core.ignoreStat": "false",
    "core.checkStat": "default",
    "core.trustctime": "true",
    "submodule.recurse": "false",
    # The user's values describe the file system of their working tree, not that of a checkout.
    "core.fileMode": "true",
    "core.symlinks": "true",
    # Mixed line endings must not fail a snapshot.
    "core.safecrlf": "false",
}
_FORCED_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "LANGUAGE": "C",  # git reports some skipped paths only in a warning, which crwd parses.
}
_REMOVED_VARIABLES = GIT_LOCATION_VARIABLES | {
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
}


class GitError(ToolError):
    """A git command failed. The message contains the subcommand and its stderr."""

    reason = "bad_repository"


class GitTimeoutError(GitError):
    """A git command was terminated because it exceeded its timeout."""


class GitResult(NamedTuple):
    subcommand: str
    status: int
    stdout: bytes
    stderr: str

    @property
    def text(self) -> str:
        return os.fsdecode(self.stdout).removesuffix("\n")

    @property
    def records(self) -> list[str]:
        """The NUL-terminated records of `-z` output."""
        return os.fsdecode(self.stdout).split("\0")[:-1]

    def to_error(self) -> GitError:
        return GitError(f"git {self.subcommand} failed: {self.stderr or f'exit status {self.status}'}")


@dataclass(frozen=True)
class Git:
    env: Mapping[str, str] = field(repr=False)
    directory: Path
    # GIT_DIR, GIT_WORK_TREE and GIT_INDEX_FILE. Their values in `env` are ignored.
    location_variables: Mapping[str, Path] = frozendict()
    settings: Mapping[str, str] = frozendict()
    group: GitCommandGroup = field(default_factory=GitCommandGroup, repr=False, compare=False)

    def with_directory(self, directory: Path) -> Git:
        """Return a `Git` that discovers its repository from `directory`, as the user's git would."""
        return Git(self.env, directory, group=self.group)

    def with_work_tree(self, work_tree: Path, index_file: Path) -> Git:
        """Return a `Git` for the same repository that uses `work_tree` and `index_file`."""
        variables = {**self.location_variables, "GIT_WORK_TREE": work_tree, "GIT_INDEX_FILE": index_file}
        return replace(self, directory=work_tree, location_variables=variables)

    def __call__(
        self, *args: str, stdin: bytes = b"", allow: Collection[int] = (), timeout: float | None = None
    ) -> GitResult:
        """Run a subcommand. Raise `GitError` if its exit status is neither 0 nor in `allow`.

        `timeout` defaults to that of `group`. Raise `GitInterruptedError` if a halt of `group` ends it.
        """
        # A ref update is in no run's group, so that neither a halt nor the next daemon interrupts it.
        group = GitCommandGroup() if args[0] == "update-ref" else self.group
        timeout = timeout or group.timeout
        try:
            handle = self._start_process(args, group.variables)
        except (gitpython.GitCommandNotFound, OSError, ValueError) as error:
            raise GitError(f"git {args[0]} could not be started: {error}") from error
        process: subprocess.Popen[bytes] = handle.proc
        try:
            stdout, stderr = group.read_output(process, stdin, timeout)
        except subprocess.TimeoutExpired:
            raise GitTimeoutError(f"git {args[0]} exceeded its timeout of {timeout:g} s") from None
        error_text = stderr.decode(errors="backslashreplace").strip()
        result = GitResult(args[0], process.returncode, stdout, error_text)
        if result.status != 0 and result.status not in allow:
            raise result.to_error()
        return result

    def _start_process(self, args: Iterable[str], group_variables: Mapping[str, str]) -> Any:
        env = {name: value for name, value in self.env.items() if name not in _REMOVED_VARIABLES}
        env |= _FORCED_VARIABLES | {name: str(path) for name, path in self.location_variables.items()}
        env |= group_variables
        # GitPython can only add to the daemon's environment, so env(1) unsets the other variables.
        unset_options = [f"-u{name}" for name in {*os.environ, "LC_ALL"} - env.keys()]
        settings = {**_FORCED_SETTINGS, **self.settings}
        config_options = [part for key, value in settings.items() for part in ("-c", f"{key}={value}")]
        # -C fails if the directory is missing. GitPython would silently use the daemon's working directory.
        argv = ["/usr/bin/env", *unset_options, "git", "-C", str(self.directory), *config_options, *args]
        # In a new session, git has no terminal to prompt on, and survives a kill of the daemon's group.
        return gitpython.Git("/").execute(
            argv, istream=subprocess.PIPE, as_process=True, env=env, start_new_session=True
        )
