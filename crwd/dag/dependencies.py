"""The dependency graph that a milestone and its design define together."""

from collections.abc import Collection

from crwd.dag.graph import Graph
from crwd.model.agent_outputs import Design
from crwd.model.design_revisions import Revision
from crwd.model.plan import Milestone


def build_edges(
    milestone: Milestone, design: Design | None, landed: Collection[str] = ()
) -> dict[str, set[str]]:
    """Return each node's predecessors.

    The designed order of a `landed` node is left out, since a newer plan may contradict it.
    """
    predecessors = {issue.id: set(issue.after) for issue in milestone.issues}
    for issue in design.issues if design else ():
        if issue.node in predecessors and issue.node not in landed:
            predecessors[issue.node].update(issue.order_after)
    return predecessors


def build_graph(milestone: Milestone, revision: Revision | None) -> Graph:
    design, landed = (revision.design, set(revision.inherited)) if revision else (None, set())
    return Graph(build_edges(milestone, design, landed))
