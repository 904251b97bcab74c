"""File operations for a directory with untrusted content. None follows a symlink out of the directory."""

import contextlib
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from crwd.tools.git.paths import format_path, list_prefixes
from crwd.tools.git.repository import TreeListing


def remove_path(path: Path) -> None:
    """Remove the file, symlink or directory tree at `path`, including read-only directories.

    If some files cannot be removed, remove the others, and raise the first `OSError`.
    """
    if not is_real_directory(path):
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except OSError:
        with contextlib.suppress(OSError):  # The directory may belong to another user.
            _grant_owner_access(path)
        errors = []
        for child in list(path.iterdir()):
            try:
                remove_path(child)
            except OSError as error:
                errors.append(error)
        if errors:
            raise errors[0] from None
        path.rmdir()


def is_real_directory(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def is_populated_directory(path: Path) -> bool:
    return is_real_directory(path) and any(path.iterdir())


def is_file_inside(root: Path, path: str) -> bool:
    """Return whether `path` is a file or symlink under `root`, and none of its ancestors is a symlink."""
    *directories, file = (root / prefix for prefix in list_prefixes(path))
    return not any(map(os.path.islink, directories)) and (file.is_symlink() or file.is_file())


def ensure_parents(root: Path, path: str) -> None:
    """Make each ancestor of `path` under `root` a writable directory."""
    for directory in list_prefixes(path)[:-1]:
        ensure_directory(root / directory)


def ensure_directory(path: Path) -> None:
    """Make `path` a writable directory, replacing a file or symlink."""
    if not is_real_directory(path):
        path.unlink(missing_ok=True)
        path.mkdir()
    else:
        _grant_owner_access(path)


def remove_untracked_paths(
    root: Path, listing: TreeListing, keep_paths: Collection[str], populated_submodules: Collection[str]
) -> None:
    """Remove everything under `root` that is not in `listing`, `keep_paths` or `populated_submodules`.

    A symlink at or above a keep path is removed, because setup would write through it.

    `git clean` is insufficient, because it skips a `.git` inside a tracked directory.
    """
    ensure_directory(root)
    files, pending = listing.files, [("", False)]
    while pending:
        prefix, is_parent_kept = pending.pop()
        for entry in list(os.scandir(f"{root}/{prefix}")):
            path = prefix + entry.name
            is_directory = entry.is_dir(follow_symlinks=False)
            if path in (populated_submodules if is_directory else files):
                continue
            is_kept = is_parent_kept or path in keep_paths
            if path in listing.directories:
                should_descend = is_directory
            elif path in files or path in listing.submodules:
                should_descend = False
            elif any(kept.startswith(f"{path}/") for kept in keep_paths):
                should_descend = is_directory
            elif is_kept and not (path in keep_paths and entry.is_symlink()):
                continue
            else:
                should_descend = False
            if should_descend:
                _grant_owner_access(entry)
                pending.append((f"{path}/", is_kept))
            else:
                remove_path(Path(entry))


def iter_files_to_copy(source: Path, path: str) -> Iterator[str]:
    """Yield `path`, or the files and symlinks under it if it is a directory in `source`. Skip `.git`."""
    if os.path.isabs(path) or not {"..", ".", ".git"}.isdisjoint(path.split("/")):
        raise ValueError(f"{format_path(path)} is not a path inside the working tree and outside .git")
    if not stat.S_ISDIR((source / path).stat().st_mode):
        yield path
        return
    for child in (source / path).iterdir():
        if child.name == ".git":
            continue
        if child.is_symlink() or child.is_file():
            yield f"{path}/{child.name}"
        elif child.is_dir():
            yield from iter_files_to_copy(source, f"{path}/{child.name}")


def _grant_owner_access(directory: Path | os.DirEntry[str]) -> None:
    if (mode := directory.stat().st_mode) & stat.S_IRWXU != stat.S_IRWXU:
        os.chmod(directory, mode | stat.S_IRWXU)
