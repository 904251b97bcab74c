"""The facts about a node that determine which ignored files its snapshots contain."""

import json
from dataclasses import dataclass
from typing import Self

from crwd.tools.git.paths import list_prefixes


@dataclass(frozen=True)
class Scope:
    # The normalized path of each region. Without regions, the scope is the whole repository.
    region_paths: frozenset[str] = frozenset()
    # The tree that the node's change is based on. None means the tree of the last reset.
    base_tree: str | None = None

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = json.loads(text)
        return cls(frozenset(stored["region_paths"]), stored["base_tree"])

    def to_json(self) -> str:
        return json.dumps({"region_paths": sorted(self.region_paths), "base_tree": self.base_tree})

    def contains_path(self, path: str) -> bool:
        return not self.region_paths or not self.region_paths.isdisjoint([".", *list_prefixes(path)])

    def has_region_under(self, directory: str) -> bool:
        """Return whether a region is `directory` or a path inside it."""
        return any(directory in list_prefixes(path) for path in self.region_paths)
