"""A priority queue of the nodes that have no pending predecessor. A node is its rank; the lowest is first.

The queue is a tree of heaps. A rank that conflicts with a region lock moves to a child queue for that lock,
and the child's whole subtree is skipped while the lock is held. Releasing a lock therefore visits only the
queues that wait for it, regardless of how many ranks they contain.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from heapq import heappop, heappush

from crwd.dag.regions import RegionLock

# A sentinel that equals no real lock, because no region key has an empty component.
_NO_LOCK: RegionLock = ("part", ("",))


@dataclass(eq=False, slots=True)
class WaitQueue:
    """The ranks that wait for `lock` and for the locks of all ancestor queues."""

    lock: RegionLock = _NO_LOCK
    parent: WaitQueue | None = None
    children: dict[RegionLock, WaitQueue] = field(default_factory=dict)
    # (rank, _NO_LOCK) for each rank in this queue, and (minimum rank, lock) for each child queue.
    heap: list[tuple[int, RegionLock]] = field(default_factory=list)
    # The rank of this queue's entry in the parent's heap. Its entries with any other rank are stale.
    published_rank: float = math.inf

    def publish_min_rank(self) -> WaitQueue | None:
        """If the minimum rank is below `published_rank`, push it to the parent and return the parent."""
        if not (self.parent and self.heap and (min_rank := self.heap[0][0]) < self.published_rank):
            return None
        self.published_rank = min_rank
        heappush(self.parent.heap, (min_rank, self.lock))
        return self.parent


class ReadyQueue:
    def __init__(self, ranks: Iterable[int], is_locked: Callable[[RegionLock], bool]) -> None:
        self._is_locked = is_locked
        self._root = WaitQueue(heap=[(rank, _NO_LOCK) for rank in sorted(ranks)])
        self._blocked_queues: defaultdict[RegionLock, set[WaitQueue]] = defaultdict(set)
        # Locks nest by key length, then by the order of their first conflict. The locks that sort first
        # probably block the most ranks, so their queues are nearest the root.
        self._nesting_order: dict[RegionLock, tuple[int, int]] = {}

    def push_rank(self, rank: int) -> None:
        heappush(self._root.heap, (rank, _NO_LOCK))

    def pop_rank(self) -> tuple[int, WaitQueue] | None:
        """Remove the lowest rank that is not known to be blocked, and return it with its queue."""
        while (queue := self._root).heap:
            rank, lock = heappop(queue.heap)
            path = []
            while lock is not _NO_LOCK and self._try_descend(queue.children[lock], rank):
                path.append(queue := queue.children[lock])
                rank, lock = heappop(queue.heap)
            for visited_queue in reversed(path):
                visited_queue.publish_min_rank()
            if lock is _NO_LOCK:
                return rank, queue
        return None

    def block_rank(self, rank: int, queue: WaitQueue, lock: RegionLock) -> None:
        """Reinsert `rank`, which `pop_rank` took from `queue`, as blocked until `lock` is released."""
        locks = [lock]
        sort_key = self._nesting_order.setdefault(lock, (len(lock[1]), len(self._nesting_order)))
        while queue.parent and self._nesting_order[queue.lock] > sort_key:
            locks.insert(1, queue.lock)
            queue = queue.parent
        for child_lock in locks:
            if child_lock not in queue.children:
                queue.children[child_lock] = WaitQueue(child_lock, queue)
            queue = queue.children[child_lock]
        heappush(queue.heap, (rank, _NO_LOCK))
        self._propagate_min_rank(queue)

    def unblock_ranks(self, released_lock: RegionLock) -> None:
        for queue in self._blocked_queues.pop(released_lock, ()):
            self._propagate_min_rank(queue)

    def _try_descend(self, child: WaitQueue, rank: int) -> bool:
        """Consume the parent's entry `rank` for `child`. Return False if it is stale or blocked."""
        if child.published_rank != rank:
            return False
        child.published_rank = math.inf
        return not self._register_if_blocked(child)

    def _propagate_min_rank(self, queue: WaitQueue | None) -> None:
        while queue and queue.parent and not self._register_if_blocked(queue):
            queue = queue.publish_min_rank()

    def _register_if_blocked(self, queue: WaitQueue) -> bool:
        """Return whether `queue.lock` is held, and if so register `queue` for `unblock_ranks`."""
        if is_blocked := self._is_locked(queue.lock):
            self._blocked_queues[queue.lock].add(queue)
        return is_blocked
