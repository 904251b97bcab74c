"""Admission control for the nodes of one run.

A node starts when all its predecessors have landed, fewer than `cap` nodes are running, and its regions
overlap those of no started node.
"""

from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence

from crwd.dag.graph import Graph
from crwd.dag.ready_queue import ReadyQueue
from crwd.dag.regions import RegionIndex
from crwd.model.regions import RegionKey

MAX_HELD_NODES = 16


def exceeds_held_limit(held_count: int, cap: int) -> bool:
    """Return whether `held_count` is high enough to stop admitting new nodes.

    Every held node retains a checkout, and during an outage every new node would be set up and then held.
    """
    return held_count >= max(MAX_HELD_NODES, 2 * cap)


class Admission:
    """Selects the nodes to start, in `graph.order`. `lock_keys` maps each node to the keys that it locks."""

    def __init__(self, graph: Graph, lock_keys: Mapping[str, Sequence[RegionKey]], cap: int) -> None:
        self.running: set[str] = set()
        self.unfinished = set(graph.order)
        self._graph = graph
        self._lock_keys = lock_keys
        self._cap = cap
        self._ranks = {node: rank for rank, node in enumerate(graph.order)}
        self._pending_predecessor_counts = graph.count_predecessors()
        self._regions: RegionIndex[str] = RegionIndex()
        self._previously_started: set[str] = set()
        self._withdrawn: set[str] = set()
        self._resumed: deque[str] = deque()
        self._ready_queue = self._build_ready_queue()

    def restore_nodes(self, started: Iterable[str], running: Collection[str]) -> None:
        """Lock the regions of nodes that were admitted before this instance was created.

        A node in `started` but not in `running` is admitted again only after `resume_node`.
        """
        self._previously_started.update(started)
        self.running.update(running)
        for node in self._previously_started | self.running:
            self._regions.add_holder(node, self._lock_keys[node])
        self._ready_queue = self._build_ready_queue()

    def admit_nodes(self, *, include_new: bool = True) -> list[str]:
        """Return the nodes to start now: those resumed from a hold, then new ones if `include_new` is set."""
        admitted = []
        while len(self.running) < self._cap:
            if self._resumed:
                node = self._resumed.popleft()
            elif include_new and (new_node := self._lock_next_node()) is not None:
                node = new_node
            else:
                break
            self.running.add(node)
            admitted.append(node)
        return admitted

    def mark_landed(self, node: str) -> None:
        self._finish_node(node)
        for successor in self._graph.successors[node]:
            self._pending_predecessor_counts[successor] -= 1
            self._enqueue_if_ready(successor)

    def mark_failed(self, node: str) -> dict[str, str]:
        """Block the unstarted descendants of `node`, and map each to its failed or blocked predecessor."""
        self._finish_node(node)
        blocked_by = {}
        stack = [node]
        while stack:
            predecessor = stack.pop()
            for successor in self._graph.successors[predecessor]:
                if successor in self.unfinished and successor not in self._previously_started:
                    self.unfinished.remove(successor)
                    blocked_by[successor] = predecessor
                    stack.append(successor)
        return blocked_by

    def mark_held(self, node: str) -> None:
        """Stop counting `node` against the cap, but keep its regions locked."""
        self.running.discard(node)

    def withdraw_node(self, node: str) -> None:
        """Stop counting `node` against the cap and unlock its regions, as when it was granted no lane."""
        self.running.discard(node)
        self._withdrawn.add(node)
        for lock in self._regions.remove_holder(node):
            self._ready_queue.unblock_ranks(lock)

    def resume_node(self, node: str) -> None:
        """Make a held or withdrawn `node` eligible for admission again."""
        if node in self._regions:
            self._resumed.append(node)
        else:
            self._withdrawn.remove(node)
            self._enqueue_if_ready(node)

    def _finish_node(self, node: str) -> None:
        self.unfinished.discard(node)
        self.withdraw_node(node)

    def _enqueue_if_ready(self, node: str) -> None:
        if self._is_ready(node):
            self._ready_queue.push_rank(self._ranks[node])

    def _lock_next_node(self) -> str | None:
        """Lock the regions of the first ready node that has no conflict, and return that node."""
        while popped := self._ready_queue.pop_rank():
            rank, queue = popped
            if (node := self._graph.order[rank]) not in self.unfinished:
                continue
            if lock := next(self._regions.find_conflicting_locks(self._lock_keys[node]), None):
                self._ready_queue.block_rank(rank, queue, lock)
            else:
                self._regions.add_holder(node, self._lock_keys[node])
                return node
        return None

    def _build_ready_queue(self) -> ReadyQueue:
        ready_ranks = (rank for node, rank in self._ranks.items() if self._is_ready(node))
        return ReadyQueue(ready_ranks, self._regions.is_locked)

    def _is_ready(self, node: str) -> bool:
        return not (
            self._pending_predecessor_counts[node] or node in self._regions or node in self._withdrawn
        )
