"""Locks on regions: what a node takes while it runs, and who is in its way."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Literal

from crwd.model.regions import ROOT_KEY, Region, RegionKey, contains_key, to_region_key

# A holder locks each of its keys as "whole", and each prefix of those as "part".
type RegionLock = tuple[Literal["whole", "part"], RegionKey]


def compute_lock_keys(regions: Sequence[Region], shared: Iterable[str] = ()) -> tuple[RegionKey, ...]:
    """Return the keys that a node locks while it runs. With no `regions`, it locks the repository."""
    if not regions:
        return (ROOT_KEY,)
    shared_keys = [to_region_key(path) for path in shared]
    keys = dict.fromkeys(region.lock_key for region in regions)
    return tuple(key for key in keys if not any(contains_key(outer, key) for outer in shared_keys))


def find_out_of_scope_paths(
    paths: Iterable[str], regions: Sequence[Region], shared: Iterable[str] = ()
) -> tuple[str, ...]:
    """Return the `paths` that are under none of `regions` and `shared`. No `regions` allow every path."""
    if not regions:
        return ()
    allowed = {to_region_key(path) for path in (*(region.path for region in regions), *shared)}
    return tuple(path for path in paths if allowed.isdisjoint(_iter_prefixes(to_region_key(path))))


class RegionIndex[Holder: Hashable]:
    """The holders of each key. A lookup costs the depth of a path, however many holders there are."""

    def __init__(self) -> None:
        self._holders: defaultdict[RegionLock, dict[Holder, None]] = defaultdict(dict)
        self._locks: dict[Holder, list[RegionLock]] = {}

    def __contains__(self, holder: Holder) -> bool:
        return holder in self._locks

    def add_holder(self, holder: Holder, keys: Iterable[RegionKey]) -> None:
        locks: dict[RegionLock, None] = {("part", ROOT_KEY): None}
        for key in keys:
            locks["whole", key] = None
            locks.update((("part", prefix), None) for prefix in _iter_prefixes(key))
        self._locks[holder] = list(locks)
        for lock in locks:
            self._holders[lock][holder] = None

    def remove_holder(self, holder: Holder) -> list[RegionLock]:
        """Release the locks of `holder`, and return those that now have no holder."""
        freed = []
        for lock in self._locks.pop(holder, []):
            del self._holders[lock][holder]
            if not self._holders[lock]:
                del self._holders[lock]
                freed.append(lock)
        return freed

    def find_conflicting_locks(self, keys: Iterable[RegionKey]) -> Iterator[RegionLock]:
        candidates: list[RegionLock] = [("whole", ROOT_KEY)]
        for key in keys:
            candidates.append(("part", key))
            candidates.extend(("whole", prefix) for prefix in _iter_prefixes(key))
        return filter(self.is_locked, candidates)

    def is_locked(self, lock: RegionLock) -> bool:
        return lock in self._holders

    def find_holders(self, keys: Iterable[RegionKey]) -> Iterator[Holder]:
        """Yield each holder that overlaps `keys`, possibly more than once."""
        return (holder for lock in self.find_conflicting_locks(keys) for holder in self._holders[lock])


def _iter_prefixes(key: RegionKey) -> Iterator[RegionKey]:
    return (key[:length] for length in range(len(key) + 1))
