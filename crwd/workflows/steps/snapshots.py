"""Finds a node's uncommitted work in the journal, for when its checkout is gone."""

from crwd.journal.state.nodes import Node
from crwd.journal.step_types import AbandonStep, CommitStep, SnapshotStep
from crwd.workflows.context import WorkflowContext
from crwd.workflows.steps.workspace import WorkingState


def find_last_snapshot(context: WorkflowContext, name: str) -> WorkingState | None:
    """Return the last snapshot of the node `name`, on the commit that was its head at that time."""
    node, head, snapshot = Node(), None, None
    for event in context.journal.list_node_events(context.run_id, name):
        previous_base = node.base
        node.apply_work_event(event)
        if node.base != previous_base:
            head = node.base
        match event:
            case CommitStep(commit):
                head, snapshot = commit.commit, None
            case AbandonStep():  # That step has saved it.
                snapshot = None
            case SnapshotStep(result) if head:
                snapshot = WorkingState(head, result.tree)
    return snapshot
