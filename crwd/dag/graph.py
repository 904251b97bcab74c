"""The dependency graph of a milestone's nodes, and their scheduling order."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

type Edges = Mapping[str, Collection[str]]  # Maps each node to its predecessors.


def find_cycle(edges: Edges) -> list[str] | None:
    try:
        TopologicalSorter(edges).prepare()
    except CycleError as error:
        return list(error.args[1])
    return None


class Graph:
    """A DAG. Predecessors that are not keys of `edges` belong to earlier milestones, and are ignored.

    `order` sorts the nodes by height (the length of the longest path that starts at the node), then by
    descendant count, both descending, then by id.
    """

    def __init__(self, edges: Edges) -> None:
        self.predecessors = {
            node: {predecessor for predecessor in predecessors if predecessor in edges}
            for node, predecessors in edges.items()
        }
        self.successors: dict[str, list[str]] = {node: [] for node in edges}
        for node, predecessors in self.predecessors.items():
            for predecessor in predecessors:
                self.successors[predecessor].append(node)
        successors_first = list(TopologicalSorter(self.successors).static_order())
        self._heights = self._compute_heights(successors_first)
        descendant_counts = self._count_descendants(successors_first)
        self.order = sorted(edges, key=lambda node: (-self._heights[node], -descendant_counts[node], node))

    def count_predecessors(self) -> dict[str, int]:
        return {node: len(predecessors) for node, predecessors in self.predecessors.items()}

    def find_critical_path(self) -> list[str]:
        path = self.order[:1]
        while path and self.successors[path[-1]]:
            path.append(min(self.successors[path[-1]], key=lambda node: (-self._heights[node], node)))
        return path

    def _compute_heights(self, successors_first: list[str]) -> dict[str, int]:
        heights: dict[str, int] = {}
        for node in successors_first:
            heights[node] = 1 + max((heights[successor] for successor in self.successors[node]), default=0)
        return heights

    def _count_descendants(self, successors_first: list[str]) -> dict[str, int]:
        counts: dict[str, int] = {}
        # A bitset of each node and its descendants, freed once the node's last predecessor has read it.
        bitsets: dict[str, int] = {}
        reference_counts = self.count_predecessors()
        next_bit = 0
        for node in successors_first:
            descendants, successors = 0, self.successors[node]
            for successor in successors:
                reference_counts[successor] -= 1
                descendants |= bitsets[successor] if reference_counts[successor] else bitsets.pop(successor)
            # bit_count() is linear in the number of nodes, so avoid it for a node with a single successor.
            counts[node] = counts[successors[0]] + 1 if len(successors) == 1 else descendants.bit_count()
            if reference_counts[node]:
                bitsets[node] = descendants | 1 << next_bit
                next_bit += 1
        return counts
