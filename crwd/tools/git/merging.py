"""Merges without a working tree, and finds the conflict markers that a merge left."""

import contextlib
import io
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from crwd.tools.git.command import Git
from crwd.tools.git.paths import encode_paths, format_path
from crwd.tools.git.repository import Repository

DEFAULT_MARKER_SIZE = 7
# The index stages of the merge base and of `head`.
_STAGES_IF_DELETED_BY_TIP = "13"
# A POSIX and Python expression. "=======" is omitted, because it also underlines headings.
_MARKER_PATTERN = r"^(<{7,}|\|{7,}|>{7,}) "


class MergeResult(NamedTuple):
    tree: str
    conflicts: tuple[str, ...]


def merge_commits(repository: Repository, tip: str, head: str) -> MergeResult:
    """Merge `head` into `tip`, under the attributes of `tip`.

    A conflicted text file contains markers. One that `tip` has deleted stays deleted.
    """
    with _apply_attributes(repository, repository.get_tree(tip)) as git:
        result = git(
            "merge-tree", "--write-tree", "-z", "--no-messages", "--end-of-options", tip, head, allow=[1]
        )
        if not result.stdout:  # An unknown commit has the same exit status as a conflict.
            raise result.to_error()
        tree, *entries = result.records
        if result.status == 0:
            return MergeResult(tree, ())
        stages: defaultdict[str, str] = defaultdict(str)
        for metadata, _, path in (entry.partition("\t") for entry in entries):
            stages[path] += metadata[-1]
        if deleted_paths := [path for path in stages if stages[path] == _STAGES_IF_DELETED_BY_TIP]:
            git("read-tree", tree)
            git("update-index", "-z", "--force-remove", "--stdin", stdin=encode_paths(deleted_paths))
            tree = git("write-tree").text
    # git lists no path for some conflicts, such as a directory that was split by renames.
    conflicts = tuple(map(format_path, stages)) or repository.list_changed_paths(tip, tree) or (".",)
    return MergeResult(tree, conflicts)


def apply_change(repository: Repository, base: str, head: str, tip: str) -> MergeResult:
    """Apply exactly the change from `base` to `head` to `tip`, whatever history the three share."""
    tip_on_base = repository.create_commit(repository.get_tree(tip), [base], "The target", signed=False)
    return merge_commits(repository, tip_on_base, head)


def find_conflict_markers(repository: Repository, base: str, tree: str) -> tuple[str, ...]:
    """Return the paths that have more conflict markers in `tree` than in `base`.

    As in git, a marker has the length that its path's `conflict-marker-size` attribute gives.
    """
    options = (
        "-r",
        "-z",
        "--no-renames",
        "--no-abbrev",
        "--text",
        "--diff-filter=AMT",
        f"-G{_MARKER_PATTERN}",
    )
    records = repository.git("diff-tree", *options, "--end-of-options", base, tree, "--").records
    if not (paths := records[1::2]):
        return ()
    with _apply_attributes(repository, tree) as git:
        sizes = git("check-attr", "-z", "--stdin", "conflict-marker-size", stdin=encode_paths(paths)).records[
            2::3
        ]
    marked_paths = []
    for path, metadata, size in zip(paths, records[::2], sizes, strict=True):
        marker_size = int(size) if size.isdecimal() else DEFAULT_MARKER_SIZE
        old_content, new_content = read_blobs(repository, metadata.split()[2:4])
        if _count_markers(new_content, marker_size) > _count_markers(old_content, marker_size):
            marked_paths.append(format_path(path))
    return tuple(marked_paths)


def read_blobs(repository: Repository, blobs: Sequence[str]) -> list[bytes]:
    """Return the content of each of `blobs`. That of a missing one, such as the null id, is empty."""
    stdin = "".join(f"{blob}\n" for blob in blobs).encode()
    batch = io.BytesIO(
        repository.git("cat-file", "--batch=%(objectsize)", stdin=stdin).stdout if blobs else b""
    )
    sizes = (batch.readline().strip() for _ in blobs)
    return [batch.read(int(size) + 1)[:-1] if size.isdigit() else b"" for size in sizes]


@contextlib.contextmanager
def _apply_attributes(repository: Repository, tree: str) -> Iterator[Git]:
    """Yield a `Git` whose working tree has the attribute files of `tree`. git reads none from commits."""
    files = repository.list_tree(tree).files
    paths = [path for path in files if f"/{path}".endswith("/.gitattributes") and ".." not in path.split("/")]
    with tempfile.TemporaryDirectory() as directory:
        work_tree = Path(directory, "work")
        work_tree.mkdir()
        for path, content in zip(paths, read_blobs(repository, [files[path] for path in paths]), strict=True):
            (work_tree / path).parent.mkdir(parents=True, exist_ok=True)
            (work_tree / path).write_bytes(content)
        _link_merge_drivers(repository, work_tree)
        yield repository.git.with_work_tree(work_tree, Path(directory, "index"))


def _link_merge_drivers(repository: Repository, work_tree: Path) -> None:
    """Link the scripts that merge drivers name by a relative path. They are the user's, never an agent's."""
    drivers = [
        value for key, value in repository.get_config().items() if re.fullmatch(r"merge\..+\.driver", key)
    ]
    words = {Path(word) for driver in drivers for word in re.findall(r"[\w./-]+", driver)}
    for root in repository.list_worktrees()[:1] if words else ():
        for word in words:
            link = work_tree / word
            if (root / word).is_file() and ".." not in word.parts and not link.exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(root / word)


def _count_markers(content: bytes, marker_size: int) -> int:
    """The markers of a file that both sides renamed are one character longer."""
    markers = re.findall(_MARKER_PATTERN.encode(), content, re.MULTILINE)
    return sum(len(marker) - marker_size in (0, 1) for marker in markers)
