"""`why`: a node's status, its evidence, the location of its work, and its history."""

import time
from collections.abc import Iterator, Sequence

from crwd.journal.events import AnyEvent, CheckoutPrepared
from crwd.journal.state import RunState
from crwd.journal.state.nodes import Node
from crwd.journal.step_types import StepStarted
from crwd.model.stops import Escalation
from crwd.protocol import responses
from crwd.views.log import describe_event, format_finding
from crwd.views.next_actions import list_node_actions
from crwd.views.node_status import StatusFormatter

MAX_OUTPUT_LINES = 20


def explain_node(state: RunState, name: str, node_events: Sequence[AnyEvent]) -> responses.Story:
    node = state.nodes[name]
    history = [
        f"  {time.strftime('%H:%M:%S', time.localtime(event.at))}  {text}"
        for event in node_events
        if not isinstance(event, StepStarted) and (text := describe_event(event))
    ]
    return {
        "run": state.id,
        "node": name,
        "state": node.status,
        "reason": node.cause.reason if node.cause else None,
        "story": [
            *StatusFormatter(state).describe_node(name),
            *_describe_evidence(node),
            *_describe_work_locations(state, node, node_events),
            *(["", "What happened:", *history] if history else []),
        ],
        "next": list_node_actions(state, name),
    }


def _describe_evidence(node: Node) -> Iterator[str]:
    if node.landing:
        yield from (f"Carried {item.id}: {format_finding(item.finding)}" for item in node.deferred_findings)
    if isinstance(node.cause, Escalation):
        yield from (f"Finding {finding.id}: {format_finding(finding)}" for finding in node.cause.findings)
        if node.cause.output:
            yield "The end of the output:"
            yield from (f"  {line}" for line in node.cause.output.splitlines()[-MAX_OUTPUT_LINES:])


def _describe_work_locations(state: RunState, node: Node, node_events: Sequence[AnyEvent]) -> Iterator[str]:
    checkouts = [event.payload.checkout for event in node_events if isinstance(event, CheckoutPrepared)]
    if checkouts and node.status in ("running", "held", "pending") and not state.end:
        yield f"Checkout: {checkouts[-1]}"
    labels = {location: f"Saved work ({work.why})" for work in node.saved for location in work.locations}
    yield from (f"{labels.get(location, 'Last commit')}: {location}" for location in node.unlanded_work)
