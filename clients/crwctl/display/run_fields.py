"""Formats the fields of a run that the reports, the live view and the MCP replies share."""

from collections import Counter
from collections.abc import Iterator

from crwctl.display.text import format_bold, format_state, format_time, join_nonempty, to_single_line
from crwd.protocol.responses import Finding, NodeView, Row, RunView

_UNLANDED_STATES = ("running", "held", "escalated", "blocked", "cancelled", "pending")


def format_headline(view: RunView) -> str:
    plan_name = format_plan_name(view["plan"], view["milestone"])
    state = format_state_and_reason(view["state"], view["reason"])
    return f"Run {format_bold(view['run'])} of {plan_name}: {state}"


def format_status(view: RunView) -> str:
    return join_nonempty(format_headline(view), format_node_counts(view), separator=". ") + "."


def format_row(row: Row) -> str:
    text = row["text"] or join_nonempty(row["op"], row["status"], row["step"], separator=" ")
    return to_single_line(join_nonempty(row["node"], text))


def format_node_counts(view: RunView) -> str:
    """Format the number of nodes in each state. Return "" for a draft run, which has no nodes."""
    if view.get("goal"):
        return ""
    counts = Counter(node["state"] for node in view["nodes"].values())
    unlanded = (f"{counts[state]:,} {state}" for state in _UNLANDED_STATES if counts[state])
    return ", ".join([f"{counts['landed']:,} of {len(view['nodes']):,} landed", *unlanded])


def format_node_activity(node: NodeView) -> str:
    """Format the current step or the stop reason of `node`, with the time at which its hold expires."""
    current_step = node["doing"] if node["state"] == "running" else None
    expiry = f"until {format_time(node['until'])}" if node["until"] else None
    return join_nonempty(current_step or node["reason"], expiry, separator=" ")


def format_plan_name(plan: str, milestone: str) -> str:
    if milestone == plan or plan.endswith(f":{milestone}"):
        return plan
    return join_nonempty(plan, milestone, separator="/")


def format_state_and_reason(state: str, reason: str | None) -> str:
    return f"{format_state(state)} ({reason})" if reason and reason != state else format_state(state)


def format_warnings(view: RunView) -> Iterator[str]:
    for warning in view["warning_details"]:
        yield join_nonempty(warning["node"], warning["reason"], warning["detail"])


def format_location(finding: Finding) -> str:
    return join_nonempty(finding["file"], str(finding["line"] or ""), separator=":")


def iter_nodes(view: RunView, *states: str) -> Iterator[tuple[str, NodeView]]:
    """Yield the id and view of each node that is in one of `states`, in the order of `states`."""
    for state in states:
        yield from ((node_id, node) for node_id, node in view["nodes"].items() if node["state"] == state)


def get_run_detail(view: RunView) -> str | None:
    """Return the run's `detail`, or None if it repeats that of a stopped node and is printed there."""
    for node_id, node in iter_nodes(view, "held", "escalated"):
        if view["detail"] in (node["detail"], join_nonempty(node_id, node["detail"])):
            return None
    return view["detail"]
