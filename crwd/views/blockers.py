"""What a pending node waits for."""

from functools import cached_property

from crwd.dag.dependencies import build_edges
from crwd.dag.regions import RegionIndex, compute_lock_keys
from crwd.journal.state import RunState
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import StatusReason


class NodeBlockers:
    """Answers for one moment of `state`. What all the nodes share is computed once."""

    def __init__(self, state: RunState) -> None:
        self._state = state

    def list_predecessors(self, name: str) -> list[str]:
        """Return the nodes of this run that the plan or the design orders before `name`."""
        return sorted(other for other in self._edges[name] if other in self._state.nodes)

    def list_unlanded_predecessors(self, name: str) -> list[str]:
        return [other for other in self.list_predecessors(name) if not self._state.nodes[other].landing]

    def find_cause(self, name: str) -> StatusReason | None:
        """Return an overlap within the run that keeps `name` pending, or else its journaled cause."""
        node, holders = self._state.nodes[name], self._state.nodes.region_holders
        if (
            node.status != "pending"
            or not holders
            or name in holders
            or self.list_unlanded_predecessors(name)
        ):
            return node.cause
        keys = self._state.design.get_lock_keys(name, self._state.delivery.project.shared)
        if overlapping := sorted(set(self._held_regions.find_holders(keys))):
            detail = f"The node's regions overlap those held by {', '.join(overlapping)}."
            return StatusReason(reason=StopReason.EDIT_OVERLAP, detail=detail)
        return node.cause

    @cached_property
    def _edges(self) -> dict[str, set[str]]:
        state, revision = self._state, self._state.design.revision
        return build_edges(state.milestone, revision.design if revision else None, state.nodes.landings)

    @cached_property
    def _held_regions(self) -> RegionIndex[str]:
        index, shared = RegionIndex[str](), self._state.delivery.project.shared
        for name, assignment in self._state.nodes.region_holders.items():
            index.add_holder(name, compute_lock_keys(assignment.regions, shared))
        return index
