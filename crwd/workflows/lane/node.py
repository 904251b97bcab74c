"""Runs a node's workflow, and saves its work however that ends."""

from functools import partial

from crwd.journal.events import AskOpened, NodeEscalated, WorkSaved
from crwd.journal.replay import StepAttempt
from crwd.journal.step_types import EscalateStep
from crwd.model.design_revisions import NodeAssignment
from crwd.model.records import Ask
from crwd.model.run_spec import LandSpec, MilestoneSpec, SyncSpec, require_delivery
from crwd.model.stops import Escalation, WorkflowFailed
from crwd.workflows.context import WorkflowContext
from crwd.workflows.lane.land_head import land_head
from crwd.workflows.lane.rounds import Lane
from crwd.workflows.lane.sync import sync_base
from crwd.workflows.steps.paths import get_lane_path, open_path
from crwd.workflows.steps.workspace import Workspace


def deliver_node(context: WorkflowContext, assignment: NodeAssignment) -> None:
    node = assignment.issue.id
    workspace = Workspace(context, node)
    with open_path(context, get_lane_path(node), node) as steps:
        try:
            with steps.apply_recovery():
                match require_delivery(context.spec):
                    case MilestoneSpec(retries=retries):
                        Lane(context, steps, assignment).deliver_issue(retries.get(node))
                    case LandSpec() as spec:
                        land_head(context, steps, assignment, spec)
                    case SyncSpec() as spec:
                        sync_base(context, steps, assignment.issue, spec)
        except WorkflowFailed as failed:
            steps.run_step_once(EscalateStep, partial(_record_escalation, workspace, failed.escalation))
        workspace.release_checkout()


def _record_escalation(workspace: Workspace, escalation: Escalation, attempt: StepAttempt) -> None:
    if saved := workspace.save_work("escalated"):
        attempt.buffer_event(WorkSaved, saved)
    attempt.buffer_event(NodeEscalated, escalation)
    if escalation.ask:
        findings = [f"{finding.id} {finding.file}: {finding.text}" for finding in escalation.findings]
        attempt.buffer_event(
            AskOpened, Ask(kind=escalation.ask, text="\n".join([escalation.detail, *findings]))
        )
