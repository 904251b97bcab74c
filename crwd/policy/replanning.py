"""The conditions that trigger a re-plan of a milestone."""

from collections.abc import Collection
from typing import Literal

from crwd.model.base import Model
from crwd.model.design_revisions import Revision
from crwd.model.plan import Milestone

MAX_REPLANS = 3
MISMATCH_THRESHOLD = 2

type NodeChange = Literal["added", "changed", "dropped"]


class Mismatch(Model):
    """An executor's report that the design contradicts the repository."""

    node: str
    revision: int | None
    text: str


def list_replan_reasons(
    revision: Revision, milestone: Milestone, mismatches: Collection[Mismatch], started: Collection[str]
) -> list[str]:
    unstarted = milestone.by_id.keys() - started
    if not unstarted:
        return []
    reasons = []
    if sum(mismatch.revision == revision.number for mismatch in mismatches) >= MISMATCH_THRESHOLD:
        reasons.append("plan_mismatch")
    changes = find_changed_nodes(revision, milestone)
    if changes.keys() & unstarted or len(changes) * 4 > len(revision.slices):
        reasons.append("slice_change")
    return reasons


def find_changed_nodes(revision: Revision, milestone: Milestone) -> dict[str, NodeChange]:
    """Map each node whose slice digest differs between `revision` and `milestone` to the type of change."""
    changes: dict[str, NodeChange] = {
        node: "dropped" for node in revision.slices if node not in milestone.by_id
    }
    for issue in milestone.issues:
        if issue.slice_digest != revision.slices.get(issue.id):
            changes[issue.id] = "changed" if issue.id in revision.slices else "added"
    return changes
