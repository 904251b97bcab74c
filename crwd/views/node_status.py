"""Each node's status, in sentences."""

import time
from collections.abc import Iterator

from crwd.journal import step_types
from crwd.journal.state import RunState
from crwd.journal.state.nodes import Node
from crwd.model.merges import Landing
from crwd.model.run_spec import MilestoneSpec
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Hold
from crwd.views.blockers import NodeBlockers

_ACTIVITIES: dict[step_types.StepType | None, str] = {
    step_types.BuildStep: "being built",
    step_types.ReviewStep: "in review",
    step_types.ExploreStep: "waiting for an explorer",
    step_types.ResearchStep: "waiting for an explorer",
    step_types.VerifyStep: "being verified",
    step_types.LandStep: "landing",
}


class StatusFormatter:
    """Describes one moment of `state`. What all the nodes share is computed once."""

    def __init__(self, state: RunState) -> None:
        self._state, self.blockers = state, NodeBlockers(state)
        # A run that only its nodes hold is not the cause of another node's wait.
        cause = state.cause if not (state.is_active and state.nodes.region_holders) else None
        self._run_stop = cause and f"The run is {state.status} ({cause.reason}): {cause.detail}"

    def describe_node(self, name: str) -> Iterator[str]:
        state, node = self._state, self._state.nodes[name]
        if node.landing:
            yield f"{name} landed on {state.delivery.project.target} as {_format_landing(node.landing)}."
        elif node.reverted_landing:
            yield node.reverted_landing.describe_revert(name)
        elif node.status == "running":
            yield f"{name} is {_get_activity(node)}."
        elif node.status == "pending":
            yield f"{name} has not {'resumed' if node.assignment else 'started'}. {self._describe_wait(name)}"
        elif node.cause and node.cause.reason is StopReason.PAUSED and state.pause:
            yield f"{name} waits for its paused run. {state.pause.detail}"
        elif node.cause:
            yield f"{name} is {node.status} ({node.cause.reason}). {node.cause.detail}"
        else:
            detail = state.escalation.detail if state.escalation else ""
            yield f"{name} was cancelled with its run. {detail}".strip()
        if isinstance(node.cause, Hold) and node.cause.until:
            yield time.strftime("The next retry is at %Y-%m-%d %H:%M:%S.", time.localtime(node.cause.until))

    def summarize_node(self, name: str) -> str:
        """Describe `name` for a reader who already sees its id and status."""
        node = self._state.nodes[name]
        if node.status == "pending":
            return self._describe_wait(name)
        if node.landing:
            return f"Landed as {_format_landing(node.landing)}."
        if node.status == "running":
            return f"{_get_activity(node).capitalize()}."
        if node.cause and node.cause.reason is not StopReason.PAUSED:
            return node.cause.detail
        return " ".join(self.describe_node(name))

    def _describe_wait(self, name: str) -> str:
        state, spec = self._state, self._state.delivery
        if self._run_stop:
            return self._run_stop
        if isinstance(spec, MilestoneSpec) and not state.is_prepared:
            return f"Waiting for {'the design and ' if spec.design else ''}the check of the base."
        if predecessors := self.blockers.list_unlanded_predecessors(name):
            return f"Waiting for {', '.join(predecessors)} to land."
        if cause := self.blockers.find_cause(name):
            return cause.detail
        if state.design.has_pending_trigger:
            return "Waiting for the decision on a re-plan."
        if state.has_too_many_held:
            return "No more nodes start while so many of the run's nodes are held."
        if len(state.nodes.running) >= spec.cap:
            return f"Waiting for a lane: all {spec.cap} lanes of the run are busy."
        return "Waiting for one of the host's lanes."


def _get_activity(node: Node) -> str:
    return _ACTIVITIES.get(node.current_step, "running")


def _format_landing(landing: Landing) -> str:
    return landing.commit[:12] + (f", in run {landing.source_run}" if landing.source_run else "")
