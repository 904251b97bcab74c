"""A node's newest change, and its reviews."""

from collections.abc import Sequence
from typing import NamedTuple

from crwd.journal import events, step_types
from crwd.journal.state.nodes import Node
from crwd.protocol import responses
from crwd.views.run import build_finding_view


class Change(NamedTuple):
    base: str
    # A commit, or the tree of a snapshot.
    head: str


def find_latest_change(node_events: Sequence[events.AnyEvent]) -> Change | None:
    """Return the newest pinned work, with the tip that it was based on at the time."""
    node, change = Node(), None
    for event in node_events:
        node.apply_work_event(event)
        # The base of a head that was made outside a run is its fork point.
        base = node.base or (node.commit and node.commit.parent)
        if base and (head := _get_pinned_object(event)):
            change = Change(base, head)
    return change


def list_reviews(node_events: Sequence[events.AnyEvent]) -> list[responses.Review]:
    return [
        {
            "at": event.at,
            "role": event.payload.calls[-1].role_name,
            "verdict": event.payload.review.verdict,
            "summary": event.payload.review.summary,
            "findings": list(map(build_finding_view, event.payload.review.findings)),
        }
        for event in node_events
        if isinstance(event, step_types.ReviewStep)
    ]


def _get_pinned_object(event: events.AnyEvent) -> str | None:
    match event:
        case step_types.SnapshotStep() | step_types.MergeStep():
            return event.payload.tree
        case events.WorkSaved(work) if work.is_side_work:
            return None
        case step_types.CommitStep() | events.WorkSaved():
            return event.payload.commit
    return None
