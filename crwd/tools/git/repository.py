"""The objects and refs of the user's repository. Nothing here modifies their files, index or HEAD."""

import hashlib
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from crwd.errors import RepositoryError
from crwd.tools.git.command import OBJECT_ID_PATTERN, Git, GitError, GitTimeoutError
from crwd.tools.git.command_group import GitCommandGroup
from crwd.tools.git.paths import format_path
from crwd.tools.state_files import read_state_file

MIN_GIT_VERSION = (2, 38)
SIGNING_TIMEOUT_SECONDS = 60.0
DIFF_TIMEOUT_SECONDS = 20.0
RECENT_SUBJECT_COUNT = 20

_FATAL_STATUS = 128
# A file name has at most 255 bytes, and git appends ".lock".
_MAX_REF_COMPONENT_BYTES = 250
_REBASE_REF_FILES = ("rebase-merge/head-name", "rebase-apply/head-name", "rebase-merge/update-refs")


class CommitInfo(NamedTuple):
    parents: tuple[str, ...]
    message: str


class Upstream(NamedTuple):
    name: str
    commit: str


class DiffResult(NamedTuple):
    text: str
    is_truncated: bool


class TreeListing(NamedTuple):
    """Every path of a tree, mapped to its object id."""

    files: dict[str, str]
    directories: dict[str, str]
    submodules: dict[str, str]


class Repository:
    def __init__(self, git_dir: Path, env: Mapping[str, str], group: GitCommandGroup | None = None) -> None:
        self.git_dir = git_dir.absolute()
        # GIT_WORK_TREE overrides core.worktree, which would point git at the user's working tree.
        location = {"GIT_DIR": self.git_dir, "GIT_WORK_TREE": self.git_dir}
        self.git = Git(dict(env), self.git_dir, location, group=group or GitCommandGroup())
        self.list_tree = lru_cache(maxsize=4)(self._read_tree_listing)
        self.get_config = lru_cache(maxsize=1)(self._read_config)
        # These take object ids, never names, so their results do not change.
        self.list_changed_paths = lru_cache(maxsize=16)(self._read_changed_paths)
        self.list_recent_subjects = lru_cache(maxsize=1)(self._read_recent_subjects)
        self._trees_by_commit: dict[str, str] = {}
        self._created_commits: dict[str, CommitInfo] = {}
        self._discovery_directory: Path | None = None

    @classmethod
    def from_directory(cls, directory: Path, env: Mapping[str, str]) -> Self:
        """Open the repository that contains `directory`."""
        if not os.path.isdir(directory):
            message = f"{format_path(directory)} is not a directory. Set `repo` to a git repository."
            raise RepositoryError(message)
        git = Git(env, directory.absolute())
        check_version(git)
        result = git("rev-parse", "--path-format=absolute", "--git-common-dir", allow=[_FATAL_STATUS])
        if result.status:
            message = f"{format_path(directory)} is not a git repository that crwd can use: {result.stderr}"
            raise RepositoryError(message)
        repository = cls(Path(result.text).resolve(), env)
        repository._discovery_directory = git.directory
        return repository

    def check_usable(self) -> None:
        """Raise `RepositoryError` unless crwd can create commits and checkouts from this repository."""
        path = format_path(self.git_dir)
        if not os.access(self.git_dir / "objects", os.W_OK):
            raise RepositoryError(f"Repository {path} is read-only. Use a clone that you can write to.")
        identity_variables = ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT")
        if any(self.git("var", name, allow=[_FATAL_STATUS]).status for name in identity_variables):
            raise RepositoryError(
                f"git has no author or committer identity for repository {path}. "
                "Run `git config user.name NAME` and `git config user.email ADDRESS`."
            )
        if not self.git("rev-list", "--max-count=1", "--all").stdout:
            raise RepositoryError(
                f"Repository {path} has no commit yet. Create one: `git commit --allow-empty -m Start`."
            )
        is_partial = any(key.endswith((".promisor", ".partialclone")) for key in self.get_config())
        if is_partial and self.git("rev-list", "--objects", "--all", "--quiet", "--missing=print").stdout:
            raise RepositoryError(
                f"Repository {path} is a partial clone, and checkouts cannot fetch its missing objects. "
                "Run `git config --unset remote.origin.partialclonefilter && git fetch --refetch origin`."
            )

    def list_worktrees(self) -> list[Path]:
        # A git directory created with --separate-git-dir does not record its working tree.
        discovered_worktree = self._discovery_directory and self.find_top_level(self._discovery_directory)
        paths = [*self._read_worktrees().values(), discovered_worktree]
        return list(dict.fromkeys(path for path in paths if path and path != self.git_dir))

    def find_top_level(self, directory: Path) -> Path | None:
        result = self.git.with_directory(directory)("rev-parse", "--show-toplevel", allow=[_FATAL_STATUS])
        return None if result.status else Path(result.text)

    def get_current_branch(self, directory: Path) -> str | None:
        ref = self.git.with_directory(directory)("symbolic-ref", "--quiet", "HEAD", allow=[1]).text
        return ref.removeprefix("refs/heads/") or None

    def find_branch_name_error(self, name: str) -> str | None:
        """Return the reason why crwd cannot create or update the branch `name`, or None if it can."""
        ref = f"refs/heads/{name}"
        is_reserved = name in ("HEAD", "@") or name.startswith("-") or "\0" in name
        if is_reserved or self.git("check-ref-format", ref, allow=[1]).status:
            return "the name is not a valid git branch name"
        if (size := max(map(len, os.fsencode(name).split(b"/")))) > _MAX_REF_COMPONENT_BYTES:
            return f"a component of the name has {size} bytes, and the limit is {_MAX_REF_COMPONENT_BYTES}"
        for line in self.git("for-each-ref", "--format=%(refname) %(symref)", "refs/heads").text.split("\n"):
            existing_ref, _, symref_target = line.partition(" ")
            if existing_ref == ref and symref_target:
                return f"the branch is a symbolic ref to {format_path(symref_target)}"
            if existing_ref.startswith(f"{ref}/") or ref.startswith(f"{existing_ref}/"):
                existing_branch = format_path(existing_ref.removeprefix("refs/heads/"))
                return f"the name conflicts with the existing branch {existing_branch}"
        return None

    def resolve_commit(self, revision: str, directory: Path | None = None) -> str | None:
        """Return the commit that `revision` names in the worktree at `directory`, or None."""
        git = self.git.with_directory(directory) if directory else self.git
        # Two steps, because the suffix would become part of a revision such as ":/fix typo".
        object_id = None if "\0" in revision else _resolve_object(git, revision)
        return object_id and _resolve_object(git, f"{object_id}^{{commit}}")

    def get_branch_tip(self, branch: str) -> str | None:
        ref = f"refs/heads/{branch}"
        # Fast path: a loose ref takes precedence over a packed one, and exists once the branch has moved.
        if ".." not in ref and OBJECT_ID_PATTERN.fullmatch(loose_tip := read_state_file(self.git_dir / ref)):
            return loose_tip
        lines = self.git("for-each-ref", "--format=%(objectname) %(refname)", ref).text.split("\n")
        return next((line.partition(" ")[0] for line in lines if line.endswith(f" {ref}")), None)

    def get_tree(self, commit: str) -> str:
        if commit in self._trees_by_commit:
            return self._trees_by_commit[commit]
        tree = self.git("rev-parse", "--verify", "--end-of-options", f"{commit}^{{tree}}").text
        if OBJECT_ID_PATTERN.fullmatch(commit):
            self._trees_by_commit[commit] = tree
        return tree

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        """Return whether `descendant` contains `ancestor`. A missing `ancestor` gives False."""
        try:
            result = self.git(
                "merge-base", "--is-ancestor", "--end-of-options", ancestor, descendant, allow=[1]
            )
        except GitError:
            if self.resolve_commit(ancestor):
                raise
            return False
        return result.status == 0

    def find_merge_base(self, first: str, second: str) -> str | None:
        return self.git("merge-base", "--end-of-options", first, second, allow=[1]).text or None

    def get_commit(self, commit: str) -> CommitInfo:
        if created := self._created_commits.pop(commit, None):
            return created
        options = "--max-count=1", "--no-commit-header", "--encoding=UTF-8", "--format=%P%n%B"
        parents, _, message = self.git("rev-list", *options, "--end-of-options", commit, "--").text.partition(
            "\n"
        )
        return CommitInfo(tuple(parents.split()), message.strip())

    def find_upstream(self, branch: str) -> Upstream | None:
        """Return the branch that `branch` tracks or, if it tracks none, the one of its name on origin."""
        config = self.get_config()
        name = (
            f"{branch}@{{upstream}}"
            if f"branch.{branch}.merge" in config
            else f"refs/remotes/origin/{branch}"
        )
        if not (commit := self.resolve_commit(name)):
            return None
        return Upstream(
            self.git("rev-parse", "--abbrev-ref", "--verify", "--end-of-options", name).text, commit
        )

    def find_sign_off(self) -> str | None:
        """Return the committer's name and address, if `format.signOff` asks for them in each message."""
        if not self._is_enabled("format.signoff"):
            return None
        return self.git("var", "GIT_COMMITTER_IDENT").text.rsplit(" ", 2)[0]

    def _read_recent_subjects(self, commit: str) -> list[str]:
        """Leave out the commits of bots, which have conventions of their own."""
        options = f"--max-count={5 * RECENT_SUBJECT_COUNT}", "--no-merges", "--no-commit-header"
        lines = self.git("rev-list", *options, "--format=%an%x00%s", "--end-of-options", commit, "--").text
        commits = (line.partition("\0") for line in lines.split("\n"))
        return [subject for author, _, subject in commits if "[bot]" not in author][:RECENT_SUBJECT_COUNT]

    def _read_changed_paths(self, old: str, new: str) -> tuple[str, ...]:
        """Return the paths that differ between two trees or commits. A rename contributes both paths."""
        options = ("-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none")
        paths = self.git("diff-tree", *options, "--end-of-options", old, new, "--").records
        return tuple(map(format_path, paths))

    def get_diff(self, old: str, new: str, max_bytes: int) -> DiffResult:
        """Return the complete lines of the patch that fit in `max_bytes`. A larger file counts as binary."""
        settings = {"core.bigFileThreshold": str(max_bytes), "core.quotePath": "false"}
        git = replace(self.git, settings=settings)
        options = ("--patch", "--find-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
        with tempfile.NamedTemporaryFile() as file:
            arguments = *options, f"--output={file.name}", "--end-of-options", old, new, "--"
            git("diff-tree", *arguments, timeout=DIFF_TIMEOUT_SECONDS)
            patch, is_truncated = file.read(max_bytes), bool(file.read(1))
        return DiffResult(patch[: patch.rfind(b"\n") + 1].decode(errors="replace"), is_truncated)

    def create_commit(self, tree: str, parents: Sequence[str], message: str, *, signed: bool = True) -> str:
        """Create a commit of `tree`, and sign it if `signed` and commit.gpgSign are both true.

        Pass `signed=False` for a commit that no branch will contain, so that it needs no signing key.
        """
        encoded_message = (message.replace("\0", "").strip() + "\n").encode(errors="replace")
        args = [*(part for parent in parents for part in ("-p", parent)), "--end-of-options", tree]
        if signed and self._is_enabled("commit.gpgsign"):
            commit = self._create_signed_commit(args, encoded_message)
        else:
            commit = self.git("commit-tree", *args, stdin=encoded_message).text
        if OBJECT_ID_PATTERN.fullmatch(tree):
            self._trees_by_commit[commit] = tree
        if signed:  # Only such a commit can land.
            self._created_commits[commit] = CommitInfo(tuple(parents), encoded_message.decode().strip())
        return commit

    def pin_object(self, run_id: str, name: str, object_id: str) -> str:
        """Protect `object_id` from gc with a ref in the run's namespace, and return that ref."""
        ref = f"refs/crwd/{run_id}/{name}"
        args = ("update-ref", "--no-deref", "--end-of-options", ref, object_id)
        try:
            self.git(*args)
        except GitError:
            # Only crwd writes these refs, and git has already waited for the lock, so the lock is stale.
            lock_file = self.git_dir / f"{ref}.lock"
            if ".." in ref or not os.path.isfile(lock_file):
                raise
            lock_file.unlink(missing_ok=True)
            self.git(*args)
        return ref

    def list_pins(self, run_id: str) -> dict[str, str]:
        """Return the object id of each ref in the run's namespace."""
        result = self.git("for-each-ref", "--format=%(refname) %(objectname)", f"refs/crwd/{run_id}/")
        return dict(line.split(" ") for line in result.text.splitlines())

    def delete_pins(self, refs: Iterable[str]) -> None:
        self.git("update-ref", "--no-deref", "--stdin", stdin=_encode_lines(f"delete {ref}" for ref in refs))

    def filter_on_branches(self, object_ids: Collection[str]) -> set[str]:
        """Return the `object_ids` that are commits reachable from a local or remote branch, or a tag."""
        return self._filter_reachable(object_ids, "--branches", "--remotes", "--tags")

    def filter_ancestors(self, object_ids: Collection[str], tip: str) -> set[str]:
        """Return the `object_ids` that are commits reachable from `tip`."""
        return self._filter_reachable(object_ids, "--end-of-options", tip)

    def move_branch(self, branch: str, new: str, old: str | None, reflog_message: str) -> bool:
        """Compare-and-swap `branch` from `old` (None: absent) to `new`. Return whether it was at `old`."""
        options = ("--no-deref", "--create-reflog", "-m", reflog_message.replace("\0", "") or "crwd")
        try:
            self.git("update-ref", *options, "--end-of-options", f"refs/heads/{branch}", new, old or "")
        except GitError:
            if self.get_branch_tip(branch) == old:
                raise
            return False
        return True

    def find_branch_usage(self, branch: str) -> str | None:
        """Describe how a working tree uses `branch`, such as "checked out in PATH", or return None."""
        ref = f"refs/heads/{branch}"
        for worktree_git_dir, worktree in self._read_worktrees().items():
            if any(ref in read_state_file(worktree_git_dir / name).split("\n") for name in _REBASE_REF_FILES):
                return f"being rebased in {format_path(worktree)}"
            if read_state_file(worktree_git_dir / "BISECT_START") in (branch, ref):
                return f"being bisected in {format_path(worktree)}"
            if self._read_head_ref(worktree_git_dir) == ref:
                return f"checked out in {format_path(worktree)}"
        return None

    def filter_commits(self, object_ids: Collection[str]) -> set[str]:
        """Return the `object_ids` that are commits of this repository."""
        if not object_ids:
            return set()
        result = self.git("cat-file", "--batch-check=%(objecttype)", stdin=_encode_lines(object_ids))
        typed_ids = zip(object_ids, result.text.splitlines(), strict=True)
        return {object_id for object_id, object_type in typed_ids if object_type == "commit"}

    def _filter_reachable(self, object_ids: Collection[str], *revision_args: str) -> set[str]:
        if not (commits := self.filter_commits(object_ids)):
            return set()
        unreachable = self.git(
            "rev-list", "--stdin", "--not", *revision_args, "--", stdin=_encode_lines(commits)
        )
        return commits.difference(unreachable.text.split())

    def _read_worktrees(self) -> dict[Path, Path]:
        """Map each working tree's git directory, which `git worktree list` omits, to its path."""
        worktrees = {}
        if not self._is_enabled("core.bare"):
            default_path = ".." if self.git_dir.name == ".git" else "."
            main_worktree = self.git_dir / self.get_config().get("core.worktree", default_path)
            worktrees[self.git_dir] = main_worktree.resolve()
        for gitdir_file in sorted(self.git_dir.glob("worktrees/*/gitdir")):
            worktree_git_dir = gitdir_file.parent
            worktrees[worktree_git_dir] = (worktree_git_dir / read_state_file(gitdir_file)).parent.resolve()
        return worktrees

    def _read_head_ref(self, worktree_git_dir: Path) -> str:
        ref = read_state_file(worktree_git_dir / "HEAD").removeprefix("ref: ")
        # With reftable, the HEAD file is a placeholder. A branch can also be a symbolic ref itself.
        if ref == "refs/heads/.invalid" or read_state_file(self.git_dir / ref).startswith("ref: "):
            git = Git(self.git.env, worktree_git_dir, {"GIT_DIR": worktree_git_dir})
            return git("symbolic-ref", "--quiet", "HEAD", allow=[1]).text
        return ref

    def _create_signed_commit(self, args: Sequence[str], message: bytes) -> str:
        try:
            # commit-tree does not read commit.gpgSign.
            return self.git(
                "commit-tree", "--gpg-sign", *args, stdin=message, timeout=SIGNING_TIMEOUT_SECONDS
            ).text
        except GitError as error:
            self.get_config.cache_clear()  # The user may disable signing before the retry.
            is_timeout = isinstance(error, GitTimeoutError)
            failure = "timed out, perhaps waiting for a passphrase" if is_timeout else "failed"
            remedy = "Unlock the key, or run `git config commit.gpgSign false`."
            raise GitError(f"Commit signing {failure} ({error}). {remedy}") from error

    def _is_enabled(self, config_key: str) -> bool:
        return self.get_config().get(config_key, "").lower() not in ("", "0", "false", "no", "off")

    def _read_config(self) -> dict[str, str]:
        """Return the user's settings by lowercase key, without the `core` settings that crwd forces."""
        fields = self.git("config", "--list", "--show-scope", "-z").records
        config = {}
        for scope, entry in zip(fields[::2], fields[1::2], strict=True):
            key, has_value, value = entry.partition("\n")
            if scope != "command" or not key.startswith("core."):
                config[key] = value if has_value else "true"
        return config

    def _read_tree_listing(self, tree: str) -> TreeListing:
        listing = TreeListing({}, {}, {})
        paths_by_type = {"blob": listing.files, "tree": listing.directories, "commit": listing.submodules}
        for entry in self.git("ls-tree", "-r", "-t", "-z", "--end-of-options", tree).records:
            metadata, _, path = entry.partition("\t")
            _, object_type, object_id = metadata.split()
            paths_by_type[object_type][path] = object_id
        return listing


def to_ref_component(text: str) -> str:
    """Map `text` to a distinct string that is valid as a ref name component and as a file name."""
    is_safe = re.fullmatch(r"\w[\w.-]{0,79}", text, re.ASCII) and ".." not in text
    if is_safe and not text.endswith((".", ".lock")):
        return text
    slug = "-".join(re.findall(r"\w+", text, re.ASCII))[:60] or "id"
    # A safe text contains no plus sign, so the two forms cannot collide.
    return f"{slug}+{hashlib.sha256(text.encode(errors='surrogatepass')).hexdigest()[:16]}"


def check_version(git: Git) -> None:
    """Raise `RepositoryError` if git is missing or older than `MIN_GIT_VERSION`."""
    requirement = "crwd needs git {}.{} or newer on PATH".format(*MIN_GIT_VERSION)
    try:
        version = git("version").text
    except GitError as error:
        raise RepositoryError(f"{requirement}: {error}") from error
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < MIN_GIT_VERSION:
        raise RepositoryError(f"{requirement}, and found {version}.")


def _encode_lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _resolve_object(git: Git, revision: str) -> str | None:
    result = git("rev-parse", "--verify", "--quiet", "--end-of-options", revision, allow=[1, _FATAL_STATUS])
    return result.text if OBJECT_ID_PATTERN.fullmatch(result.text) else None
