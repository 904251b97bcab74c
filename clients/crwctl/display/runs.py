"""Formats runs, their journal rows and their agents' activity."""

import re
import time
from collections.abc import Iterator

from crwctl.display.run_fields import (
    format_headline,
    format_location,
    format_node_activity,
    format_node_counts,
    format_plan_name,
    format_row,
    format_state_and_reason,
    format_status,
    format_warnings,
    get_run_detail,
    iter_nodes,
)
from crwctl.display.text import (
    format_bold,
    format_count,
    format_duration,
    format_section,
    format_state,
    format_table,
    format_time,
    indent_lines,
    join_nonempty,
    to_single_line,
    wrap_text,
)
from crwd.protocol.responses import (
    Activity,
    Ask,
    Finding,
    FixPacket,
    NextStep,
    NodeView,
    Row,
    Runs,
    RunView,
    Story,
)

# The limit for each section of an outcome. `show` lists all nodes.
MAX_LISTED_NODES = 20

_RUN_COLUMNS = ("RUN", "PLAN", "STATE", "REASON", "LANDED", "TOKENS", "AGE", "BY", "TARGET", "REPO")
# In the order in which a narrow terminal drops them.
_OPTIONAL_RUN_COLUMNS = ("BY", "TARGET", "REPO", "TOKENS", "AGE", "REASON", "LANDED")


def format_run_list(runs: Runs) -> Iterator[str]:
    if not runs["runs"]:
        yield "No runs. `crwctl run PLAN` starts one."
        return
    header = [format_bold(name) for name in _RUN_COLUMNS]
    rows = [
        [
            run["run"],
            format_plan_name(run["plan"], run["milestone"]),
            format_state(run["state"]),
            run["reason"] if run["reason"] and run["reason"] != run["state"] else "-",
            f"{run['landed']}/{run['nodes']}" if run["target"] else "-",
            f"{run['tokens']:,}",
            format_duration(time.time() - run["started_at"]),
            run["started_by"],
            run["target"] or "-",
            run["repo"],
        ]
        for run in runs["runs"]
    ]
    yield from format_table([header, *rows], [_RUN_COLUMNS.index(name) for name in _OPTIONAL_RUN_COLUMNS])


def format_summary(view: RunView) -> Iterator[str]:
    yield from wrap_text(format_status(view))
    yield from format_next_section(view["next"])


def format_outcome(view: RunView) -> Iterator[str]:
    """Format a settled run for a user who waited for it."""
    yield from _format_header(view)
    elapsed = format_duration(view["changed_at"] - view["started_at"])
    totals = join_nonempty(format_node_counts(view), _format_tokens(view), elapsed, separator="; ")
    yield from wrap_text(f"{totals}.")
    landed_rows = [
        [_format_short_head(node), node_id, node["title"] + (" (already there)" if node["reused"] else "")]
        for node_id, node in iter_nodes(view, "landed")
    ]
    table = format_table(landed_rows[:MAX_LISTED_NODES])
    omitted = _format_omitted_count(view, len(landed_rows) - MAX_LISTED_NODES)
    yield from format_section(f"Landed on {view['target']}", [*table, *omitted])
    yield from _format_open_items(view, MAX_LISTED_NODES)


def format_details(view: RunView) -> Iterator[str]:
    yield from _format_header(view)
    tokens_by_role = ", ".join(f"{role} {tokens:,}" for role, tokens in view["tokens_by_role"].items())
    fields = {
        "Repository": view["repo"],
        "Goal": view.get("goal"),
        "Target": view["target"],
        "Started": f"{time.ctime(view['started_at'])} by {view['started_by']}",
        "Doing": view["doing"],
        "Spent": join_nonempty(f"{_format_tokens(view)} of {view['token_budget']:,}", tokens_by_role),
    }
    yield from format_table([label, value] for label, value in fields.items() if value)
    node_rows = [
        [
            node_id,
            format_state(node["state"]),
            join_nonempty(format_node_activity(node), _format_short_head(node), separator=" "),
            node["title"],
        ]
        for node_id, node in view["nodes"].items()
    ]
    yield from format_section(format_node_counts(view), format_table(node_rows))
    yield from _format_open_items(view, len(node_rows))


def format_explanation(explanation: Story) -> Iterator[str]:
    for line in explanation["story"]:
        # An event wraps to the right of its timestamp, and agent text never starts at column 0.
        if timestamp := re.match(r" *[\d:]+  ", line):
            yield from wrap_text(line[timestamp.end() :], timestamp[0])
        else:
            yield from wrap_text(line.replace("\n", "\n  "))
    yield from format_next_section(explanation["next"])


def format_progress(rows: list[Row]) -> Iterator[str]:
    for row in rows:
        yield from wrap_text(format_row(row), f"{format_time(row['at'])}  ")


def format_log_entry(row: Row) -> Iterator[str]:
    return wrap_text(format_row(row), f"{row['seq']:>6}  {format_time(row['at'])}  ")


def format_first_agent_entry(entry: Activity) -> Iterator[str]:
    """Format the first `entry` of a call, under a heading that names the call."""
    yield f"{format_bold(entry['call'])} ({entry['backend']})"
    yield from format_agent_entry(entry)


def format_agent_entry(entry: Activity) -> Iterator[str]:
    return wrap_text(entry["text"], "  ")


def format_next_section(actions: list[NextStep]) -> list[str]:
    lines: list[str] = []
    for action in actions:
        # A command is never wrapped, so that it can be copied.
        lines += [*_wrap_in_section(action["what"], ""), f"  {format_bold(action['command'])}"]
    return format_section("Next", lines)


def _format_short_head(node: NodeView) -> str:
    return (node["head"] or "")[:10]


def _format_tokens(view: RunView) -> str:
    unmeasured_count = view["unmeasured_calls"]
    suffix = f" (and {format_count(unmeasured_count, 'unmeasured call')})" if unmeasured_count else ""
    return format_count(view["tokens"], "token") + suffix


def _format_header(view: RunView) -> Iterator[str]:
    yield from wrap_text(format_headline(view))
    if detail := get_run_detail(view):
        yield from wrap_text(detail, "  ")
    if pull_request := view["pull_request"]:
        yield f"Pull request: {pull_request['url']}"


def _format_open_items(view: RunView, max_nodes: int) -> Iterator[str]:
    """Format the sections that need the user's attention, with at most `max_nodes` stopped nodes."""
    yield from format_section("Stopped", _format_stopped_nodes(view, max_nodes))
    warnings = map(to_single_line, format_warnings(view))
    yield from format_section("Warnings", (line for text in warnings for line in _wrap_in_section(text, "")))
    yield from format_section("Open asks", (line for ask in view["asks"] for line in _format_ask(ask)))
    yield from format_section("Unlanded work of the close", map(to_single_line, view["saved"]))
    if fix := view.get("fix"):
        yield from format_section("To fix", _format_fix_request(fix))
    yield from format_next_section(view["next"])


def _format_stopped_nodes(view: RunView, max_nodes: int) -> Iterator[str]:
    stopped_nodes = [
        (node_id, node)
        for node_id, node in iter_nodes(view, "escalated", "held", "cancelled", "blocked")
        if node["reason"] or node["detail"] or node["saved"]
    ]
    for node_id, node in stopped_nodes[:max_nodes]:
        state = format_state_and_reason(node["state"], format_node_activity(node))
        yield from _wrap_in_section(f"{format_bold(node_id)}: {state}", "")
        yield from _wrap_in_section(node["detail"])
        if "fix" not in view:
            yield from _format_findings(node["findings"], "  ")
        if node["saved"]:
            yield from _wrap_in_section(f"Work saved as {node['saved'][-1]}")
    yield from _format_omitted_count(view, len(stopped_nodes) - max_nodes)


def _format_omitted_count(view: RunView, omitted_count: int) -> Iterator[str]:
    if omitted_count > 0:
        yield f"and {omitted_count:,} more: crwctl show {view['run']}"


def _format_ask(ask: Ask) -> Iterator[str]:
    yield f"{format_bold(ask['id'])} ({join_nonempty(ask['kind'], ask['node'], separator=', ')})"
    yield from _wrap_in_section(ask["text"])


def _format_fix_request(fix: FixPacket) -> Iterator[str]:
    yield from _format_findings(fix["findings"])
    for criterion in fix["criteria"]:
        yield from _wrap_in_section(to_single_line(criterion), "Criterion: ")
    if fix["diff"]:
        yield "The change that was reviewed:"
        yield from indent_lines(fix["diff"])


def _format_findings(findings: list[Finding], indent: str = "") -> Iterator[str]:
    for finding in findings:
        heading = f"{format_bold(finding['severity'])} {format_location(finding)} ({finding['id']})"
        yield from _wrap_in_section(to_single_line(heading), indent)
        yield from _wrap_in_section(finding["text"], f"{indent}  ")


def _wrap_in_section(text: str | None, prefix: str = "  ") -> Iterator[str]:
    """Wrap `text`, if there is any, leaving space for the indent of `format_section`."""
    if text:
        yield from wrap_text(text, prefix, margin=2)
