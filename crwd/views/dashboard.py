"""A whole run for the web page: its graph, each node's status, and the actions that answer each ask."""

from crwd.journal.state import RunState
from crwd.protocol import responses
from crwd.views.next_actions import list_ask_actions
from crwd.views.node_status import StatusFormatter
from crwd.views.run import build_ask_view, build_run_details


def build_dashboard(state: RunState, now: float) -> responses.Board:
    formatter = StatusFormatter(state)
    return {
        **build_run_details(state),
        "nodes": [_build_vertex(state, formatter, name) for name in state.nodes],
        "asks": [
            {**build_ask_view(ask), "next": list_ask_actions(state, ask)}
            for ask in filter(state.is_awaiting, state.asks.values())
        ],
        "spans": [],  # A `Timeline` has them.
        "now": now,
    }


def _build_vertex(state: RunState, formatter: StatusFormatter, name: str) -> responses.Vertex:
    node, cause = state.nodes[name], formatter.blockers.find_cause(name)
    return {
        "id": name,
        "title": state.milestone.by_id[name].title,
        "state": node.status,
        "reason": cause.reason if cause else None,
        "why": formatter.summarize_node(name),
        "after": formatter.blockers.list_predecessors(name),
        "changed_at": node.changed_at,
    }
