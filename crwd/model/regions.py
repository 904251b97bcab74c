"""Regions of a repository.

A region's normal form is its key: the components of its path, then those of its symbol. Two regions overlap
when one's key is a prefix of the other's.
"""

import posixpath
from collections.abc import Iterable, Sequence
from typing import Literal

from crwd.model.base import Model

type RegionKey = tuple[str, ...]
ROOT_KEY: RegionKey = ()
# No path component contains a slash, so this keeps a file's symbols apart from a directory's entries.
_SYMBOL_PREFIX = "/"


class Region(Model):
    path: str
    kind: Literal["file", "tree", "symbol"] = "file"
    symbol: str | None = None
    change: Literal["edit", "rename", "delete"] = "edit"
    exclusive: bool = False

    @property
    def key(self) -> RegionKey:
        names = self.symbol.split(".") if self.symbol else []
        return (*to_region_key(self.path), *(_SYMBOL_PREFIX + name for name in names))

    @property
    def lock_key(self) -> RegionKey:
        """The key under which no other node may edit while this region is held."""
        if self.exclusive:
            return ROOT_KEY
        return self.key if self.change == "edit" else to_region_key(self.path)

    def __str__(self) -> str:
        if self.kind == "tree":
            return f"{self.path}/"
        return f"{self.path}#{self.symbol}" if self.symbol else self.path


def to_region_key(path: str) -> RegionKey:
    normalized = posixpath.normpath(path)
    return ROOT_KEY if normalized == "." else tuple(normalized.split("/"))


def contains_key(outer: RegionKey, inner: RegionKey) -> bool:
    return inner[: len(outer)] == outer


def find_path_error(path: str) -> str | None:
    """Return why `path` is not a path inside a repository, as the predicate of a sentence, or None."""
    if not path.strip():
        return "is empty"
    if path.startswith(("/", "~/")) or path[1:3] in (":/", ":\\"):
        return "is absolute; write it relative to the repository's root"
    if "\\" in path:
        return "holds a backslash; separate directories with /"
    if "*" in path:
        return "is a pattern; name a file, or a directory with a trailing /"
    if to_region_key(path)[:1] == ("..",):
        return "leaves the repository"
    return None


def parse_region(text: str) -> Region:
    """Parse `src/a.py`, `src/` or `src/a.py#name`."""
    path, _, symbol = text.strip().partition("#")
    return _build_region(path, symbol)


def extend_regions(existing: Sequence[Region], texts: Iterable[str]) -> tuple[Region, ...]:
    """Return `existing`, and the regions of `texts` that are not among them.

    A `#` may belong to a path, so a text matches an existing region if any of its interpretations does.
    """
    known_keys = {region.key for region in existing}
    regions = list(existing)
    for text in texts:
        separators = [index for index, character in enumerate(text) if character == "#"]
        splits = [(text, ""), *((text[:index], text[index + 1 :]) for index in separators)]
        if known_keys.isdisjoint(_build_region(path, symbol).key for path, symbol in splits):
            regions.append(parse_region(text))
            known_keys.add(regions[-1].key)
    return tuple(regions)


def _build_region(path: str, symbol: str) -> Region:
    normalized = posixpath.normpath(path) if path else path
    if symbol:
        return Region(path=normalized, kind="symbol", symbol=symbol)
    return Region(path=normalized, kind="tree" if path.endswith("/") or normalized == "." else "file")
