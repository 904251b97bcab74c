"""Reads diffs as sets of line edits, which depend on no line number, context or whitespace."""

import hashlib
import itertools
import os
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from crwd.model.changes import CommitEdits, LineEdit
from crwd.policy.commit_messages import PLAN_TRAILER
from crwd.tools.git.command import OBJECT_ID_PATTERN
from crwd.tools.git.repository import Repository

# A larger file is compared by its blob.
MAX_TEXT_FILE_BYTES = 2**20
MAX_SEARCHED_PATHS = 1000

_PATCH_OPTIONS = (
    "--patch",
    "--unified=0",
    "--full-index",
    "--no-renames",
    "--no-ext-diff",
    "--no-textconv",
    "--ignore-submodules=none",
)
_SETTINGS = {"core.bigFileThreshold": str(MAX_TEXT_FILE_BYTES), "core.quotePath": "false"}


def read_edits(repository: Repository, old: str, new: str) -> frozenset[LineEdit]:
    """Return the edits between two trees or commits."""
    return _parse_patch(_iter_patch_lines(repository, "--end-of-options", old, new, "--"))


def has_foreign_commit(repository: Repository, tip: str, excluded: Collection[str]) -> bool:
    """Return whether `tip` has a commit that crwd did not make, and that none of `excluded` has."""
    options = "--max-count=1", "--invert-grep", f"--grep=^{PLAN_TRAILER}: "
    return bool(_list_commits(repository, options, tip, excluded, ()))


def iter_commit_edits(
    repository: Repository,
    tip: str,
    excluded: Collection[str],
    paths: Collection[str],
    *,
    since: float,
    max_count: int,
) -> Iterator[CommitEdits]:
    """Yield the commits of `tip` after the Unix time `since` that change one of `paths`, oldest first.

    Merges and the history of `excluded` are left out. With no `paths`, any path counts.
    """
    options = (
        "--no-merges",
        "--full-history",
        "--topo-order",
        "--reverse",
        f"--max-count={max_count}",
        f"--max-age={max(0, int(since))}",
        "--no-commit-header",
        f"--format=%H %(trailers:key={PLAN_TRAILER},keyonly,separator=%x2C) %f",
    )
    is_searchable = len(paths) <= MAX_SEARCHED_PATHS and not any("\n" in path for path in paths)
    lines = _list_commits(repository, options, tip, excluded, paths if is_searchable else ())
    headers = {
        commit: (bool(trailers), subject.lower().startswith("revert"))
        for commit, trailers, subject in (line.split(" ") for line in lines)
    }
    stdin = "".join(f"{commit}\n" for commit in headers).encode()
    commit = ""
    for is_header, group in itertools.groupby(
        _iter_patch_lines(repository, "--stdin", "--root", stdin=stdin), _is_commit_header
    ):
        if is_header:
            commit = list(group)[-1].decode().strip()
        else:
            yield CommitEdits(commit, *headers[commit], _parse_patch(group))


def _list_commits(
    repository: Repository,
    options: Iterable[str],
    tip: str,
    excluded: Collection[str],
    paths: Collection[str],
) -> list[str]:
    arguments = [tip, *(f"^{commit}" for commit in excluded), "--", *paths]
    stdin = os.fsencode("".join(f"{argument}\n" for argument in arguments))
    return repository.git("rev-list", *options, "--ignore-missing", "--stdin", stdin=stdin).text.splitlines()


def _iter_patch_lines(repository: Repository, *arguments: str, stdin: bytes = b"") -> Iterator[bytes]:
    with tempfile.NamedTemporaryFile() as file:
        git = replace(repository.git, settings=_SETTINGS)
        git("diff-tree", *_PATCH_OPTIONS, f"--output={file.name}", *arguments, stdin=stdin)
        yield from file


def _is_commit_header(line: bytes) -> bool:
    return len(line) in (41, 65) and bool(OBJECT_ID_PATTERN.fullmatch(line[:-1].decode(errors="replace")))


def _parse_patch(lines: Iterable[bytes]) -> frozenset[LineEdit]:
    edits: set[LineEdit] = set()
    header = b""
    for is_header, group in itertools.groupby(lines, lambda line: line.startswith(b"diff --git ")):
        if is_header:
            header = list(group)[-1]
        else:
            file, counts = _hash_bytes(header), _count_net_lines(group)
            edits.update(
                LineEdit(_hash_bytes(line), file, count > 0) for line, count in counts.items() if count
            )
    return frozenset(edits)


def _count_net_lines(file_patch: Iterable[bytes]) -> Counter[bytes]:
    """Count how often each line is added, less removed. If none is left, count the blobs and modes."""
    line_counts: Counter[bytes] = Counter()
    metadata_counts: Counter[bytes] = Counter()
    is_in_hunk = False
    for line in file_patch:
        is_in_hunk = is_in_hunk or line.startswith(b"@@ ")
        if is_in_hunk:
            if line[0] in b"+-" and (text := b"".join(line[1:].split())):
                line_counts[text] += 1 if line.startswith(b"+") else -1
        elif line.startswith(b"index "):
            old_blob, new_blob = line.split()[1].split(b"..")
            metadata_counts.update({old_blob: -1, new_blob: 1})
        elif line.startswith((b"old mode ", b"new mode ")):
            metadata_counts[line[4:]] = 1 if line.startswith(b"new") else -1
    return line_counts if any(line_counts.values()) else metadata_counts


def _hash_bytes(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=5).hexdigest()
