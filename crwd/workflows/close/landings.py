"""The check that the target still delivers what landed on it."""

from crwd.journal.events import NodeLanded, NodeReverted, WarningRaised
from crwd.journal.replay import StepScope
from crwd.journal.state import RunState
from crwd.model.merges import Landing
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError
from crwd.model.warnings import RunWarning, WarningReason
from crwd.workflows.context import WorkflowContext
from crwd.workflows.steps.landing_proof import LandingKey, prove_landings


def collect_landings(context: WorkflowContext, state: RunState) -> dict[LandingKey, Landing]:
    """Return the landings of the run's nodes, including those that were reverted."""
    return {
        LandingKey(landing.source_run or context.run_id, name): landing
        for name, node in state.load_new_events().nodes.items()
        if (landing := node.landing or node.reverted_landing)
    }


def require_landings(context: WorkflowContext, steps: StepScope, state: RunState, tip: str) -> None:
    """Journal the nodes that the owner has reverted or restored at `tip`, and stop if any is missing."""
    landings = collect_landings(context, state)
    proven = prove_landings(context.journal, context.repository, tip, landings)
    if lost := [
        key.node for key, landing in landings.items() if key not in proven and not landing.reverted_by
    ]:
        detail = f"{context.project.target} was rewritten, and no longer contains {', '.join(lost)}."
        raise StopError(Failure(StopReason.LANDING_LOST, detail))
    rows, log = [], steps.log
    for key, landing in proven.items():
        if landing.reverted_by and not landings[key].reverted_by:
            warning = RunWarning(
                reason=WarningReason.ISSUE_REVERTED, detail=landing.describe_revert(key.node)
            )
            rows += [
                log.create_row(NodeReverted, landing, node=key.node),
                log.create_row(WarningRaised, warning),
            ]
        elif not landing.reverted_by and landing != landings[key]:
            rows.append(log.create_row(NodeLanded, landing, node=key.node))
    log.append_rows(*rows)
    state.load_new_events()
