"""Formats the tools' replies. A summary has a bounded length, and names the call that returns the rest."""

from collections.abc import Iterable, Iterator, Sequence

from crwctl.display.run_fields import (
    format_location,
    format_node_activity,
    format_status,
    format_warnings,
    get_run_detail,
    iter_nodes,
)
from crwctl.display.text import format_count, join_nonempty, to_single_line
from crwctl.mcp.next_actions import format_next_actions
from crwctl.mcp.text import MAX_PAGE_CHARACTERS, format_section, format_tool_call, quote_text, truncate_lines
from crwd.protocol.responses import (
    FINAL_STATES,
    Finding,
    FixPacket,
    NextStep,
    NodeView,
    Notice,
    PlanCheck,
    RunView,
    Story,
)

STATES_BY_PRIORITY = ("held", "escalated", "running", "cancelled", "blocked", "pending", "reverted", "landed")
# The limits for the sections of a summary. Their sum leaves space on a page for the other lines.
MAX_SECTION_CHARACTERS = {
    "Why": 700,
    "Stopped": 1400,
    "Open asks": 900,
    "To fix": 1100,
    "Warnings": 450,
    "Next": 1300,
}
# The limit for the text of a notice, and for each section of a plan check.
MAX_BLOCK_CHARACTERS = 2500
MAX_ACTIVITY_CHARACTERS = 300
MAX_LISTED_NAMES = 12


def format_control_result(view: RunView) -> list[str]:
    return [format_status(view), *_format_next_section(view, view["next"])]


def format_start_result(view: RunView) -> list[str]:
    verb = "Attached to the live run" if view["attached"] else "Started run"
    return [
        f"{verb} {view['run']}, which lands on {view['target']}.",
        format_status(view),
        *_format_truncated_section(view, "Warnings", _quote_warnings(view)),
        *_format_next_section(view, view["next"]),
    ]


def format_summary(view: RunView) -> Iterator[str]:
    yield from _format_header(view)
    for title, lines in _build_sections(view).items():
        yield from _format_truncated_section(view, title, lines)


def format_details(view: RunView) -> Iterator[str]:
    yield from _format_header(view)
    for title, lines in _build_sections(view).items():
        yield from format_section(title, lines)


def format_nodes(view: RunView) -> Iterator[str]:
    yield format_status(view)
    yield from (_format_node(node_id, node) for node_id, node in iter_nodes(view, *STATES_BY_PRIORITY))


def format_explanation(explanation: Story) -> Iterator[str]:
    state = _append_reason(explanation["state"], explanation["reason"])
    yield f"{explanation['node']} in run {explanation['run']}: {state}"
    yield from format_section("Next", format_next_actions(explanation["next"]))
    yield from format_section("History", quote_text("\n".join(explanation["story"])))


def format_notice(notice: Notice, view: RunView) -> list[str]:
    if notice["kind"] == "ending":
        return ["ENDED", *format_summary(view)]
    source = join_nonempty(f"run {view['run']} of {view['plan']}", notice["node"], separator=", node ")
    label = f"ASK {notice['ask']}" if notice["ask"] else notice["kind"].upper()
    return [
        f"{label} ({notice['reason']}) in {source}",
        *truncate_lines(quote_text(notice["text"]), MAX_BLOCK_CHARACTERS, _format_details_call(view)),
        *_format_next_section(view, notice["next"]),
    ]


def format_statuses(views: Sequence[RunView]) -> Iterator[str]:
    """Format a `wait` without notices. Repeat the pending actions, in case the host dropped a reply."""
    if not all(view["settled"] for view in views):
        yield "Nothing new yet. The work continues: call wait again."
    else:
        yield "Nothing new, and no run is at work, so there is nothing to wait for."
    lines = (line for view in views for line in (format_status(view), *_format_pending_actions(view)))
    yield from truncate_lines(lines, MAX_PAGE_CHARACTERS, format_tool_call("ps"))


def format_plan_check(check: PlanCheck, path: str) -> Iterator[str]:
    design = "An architect designs first." if check["design"] else "There is no design."
    yield f"The plan {check['plan']} is valid. {design}"
    yield f"It lands on {check['target']}, from {check['base']}, in {check['repo']}."
    yield f"It has {format_count(check['cap'], 'lane')}."
    roles = (
        join_nonempty(name, role["backend"], role["model"], separator=" ")
        for name, role in check["roles"].items()
    )
    yield f"Roles: {', '.join(roles) or 'none'}."
    listing_call = format_tool_call("check", plan=path, page=1)
    sections = {"Warnings": quote_text("\n".join(check["warnings"])), "Milestones": _format_milestones(check)}
    for title, lines in sections.items():
        yield from format_section(title, truncate_lines(lines, MAX_BLOCK_CHARACTERS, listing_call))
    yield from ["", f"Every issue and overlap: {listing_call}"]


def _format_milestones(check: PlanCheck) -> Iterator[str]:
    for milestone in check["milestones"]:
        yield f"{milestone['id']}: {format_count(len(milestone['order']), 'issue')}"
        yield f"  Order: {_format_names(milestone['order'])}"
        yield f"  Critical path: {_format_names(milestone['critical_path'])}"
        if overlapping_ids := [overlap["node"] for overlap in milestone["overlaps"]]:
            yield f"  Regions overlap those of earlier issues: {_format_names(overlapping_ids)}"


def _format_header(view: RunView) -> Iterator[str]:
    yield format_status(view)
    target = view["target"] and f"Target: {view['target']}."  # A draft run has no target.
    yield join_nonempty(target, f"Tokens: {view['tokens']:,} of {view['token_budget']:,}.", separator=" ")
    if pull_request := view["pull_request"]:
        yield f"Pull request: {pull_request['url']}"
    running_nodes = [_append_reason(node_id, node["doing"]) for node_id, node in iter_nodes(view, "running")]
    if activities := [*filter(None, [view["doing"]]), *running_nodes]:
        nodes_call = format_tool_call("show", run=view["run"], part="nodes")
        yield from truncate_lines(
            [f"At work: {_format_names(activities)}"], MAX_ACTIVITY_CHARACTERS, nodes_call
        )


def _build_sections(view: RunView) -> dict[str, Iterable[str]]:
    return {
        "Why": quote_text(get_run_detail(view)),
        "Stopped": _format_stopped_nodes(view),
        "Open asks": _format_asks(view),
        "To fix": _quote_fix_request(view["fix"]) if "fix" in view else (),
        "Warnings": _quote_warnings(view),
        "Next": format_next_actions(view["next"]),
    }


def _format_truncated_section(view: RunView, title: str, lines: Iterable[str]) -> list[str]:
    body = truncate_lines(lines, MAX_SECTION_CHARACTERS[title], _format_details_call(view))
    return format_section(title, body)


def _format_details_call(view: RunView) -> str:
    return format_tool_call("show", run=view["run"], part="details")


def _format_next_section(view: RunView, actions: Iterable[NextStep]) -> list[str]:
    """Format `actions` for a followed run. A `wait` for that run alone would miss the others' notices."""
    lines = _format_actions_except_wait(actions) or [f"- Follow your runs: {format_tool_call('wait')}"]
    return _format_truncated_section(view, "Next", lines)


def _format_pending_actions(view: RunView) -> list[str]:
    return [] if view["state"] in FINAL_STATES else _format_actions_except_wait(view["next"])


def _format_actions_except_wait(actions: Iterable[NextStep]) -> list[str]:
    return format_next_actions(
        action for action in actions if "action" not in action or action["action"]["name"] != "wait"
    )


def _format_stopped_nodes(view: RunView) -> Iterator[str]:
    for node_id, node in iter_nodes(view, "held", "escalated"):
        yield _format_node(node_id, node)
        yield from quote_text(node["detail"])
        if "fix" not in view:
            yield from _quote_findings(node["findings"])
        if node["saved"]:
            yield f"Work saved as {to_single_line(node['saved'][-1])}"


def _format_asks(view: RunView) -> Iterator[str]:
    for ask in view["asks"]:
        yield _append_reason(ask["id"], join_nonempty(ask["kind"], ask["node"], separator=", node "))
        yield from quote_text(ask["text"])


def _quote_fix_request(fix: FixPacket) -> Iterator[str]:
    yield from _quote_findings(fix["findings"])
    for criterion in fix["criteria"]:
        yield from quote_text(f"Criterion: {criterion}")
    if fix["diff"]:
        yield from quote_text(f"The change that was reviewed: {fix['diff']}")


def _quote_findings(findings: Iterable[Finding]) -> Iterator[str]:
    for finding in findings:
        yield from quote_text(f"{finding['severity']} {format_location(finding)} {finding['text']}")


def _quote_warnings(view: RunView) -> Iterator[str]:
    return (line for warning in format_warnings(view) for line in quote_text(warning))


def _format_node(node_id: str, node: NodeView) -> str:
    state = _append_reason(node["state"], format_node_activity(node))
    return join_nonempty(f"{node_id}: {state}", (node["head"] or "")[:12], separator=" at ")


def _append_reason(text: str, reason: str | None) -> str:
    return f"{text} ({reason})" if reason else text


def _format_names(names: Sequence[str]) -> str:
    suffix = f" and {len(names) - MAX_LISTED_NAMES:,} more" if len(names) > MAX_LISTED_NAMES else ""
    return ", ".join(names[:MAX_LISTED_NAMES]) + suffix
