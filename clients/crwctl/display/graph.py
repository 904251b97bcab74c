"""Formats a plan's dependency graph as a Mermaid flowchart."""

import itertools
import re
from collections.abc import Iterator

from crwctl.display.text import strip_control_characters, to_single_line
from crwd.protocol.responses import PlanGraph

MAX_LABEL_LENGTH = 80
# The limits that any Mermaid viewer can be assumed to support.
MAX_VIEWER_EDGES = 500
MAX_VIEWER_CHARACTERS = 50_000
# Even inside quotes, Mermaid interprets most punctuation, Markdown list markers and "direction LR".
_SPECIAL_CHARACTER = re.compile(r"[^\w .,'/()+?-]|_|^[-+]|(?<=\d)[.)](?= |$)|(?<=direction) ")


def format_mermaid(graph: PlanGraph) -> Iterator[str]:
    """Yield the flowchart's lines. Edges point to the dependent issue, and are thick on a critical path."""
    milestones = graph["milestones"]
    issues = [issue for milestone in milestones for issue in milestone["issues"]]
    # An issue id can be any text, but a Mermaid id cannot.
    mermaid_ids = {issue["id"]: f"n{number}" for number, issue in enumerate(issues, 1)}
    yield "flowchart LR"
    for number, milestone in enumerate(milestones, 1):
        nodes = (
            f"{mermaid_ids[issue['id']]}[{_format_label(issue['id'], issue['title'])}]"
            for issue in milestone["issues"]
        )
        if len(milestones) == 1:
            yield from (f"  {node}" for node in nodes)
        else:
            yield f"  subgraph m{number} [{_format_label(milestone['title'])}]"
            yield from (f"    {node}" for node in nodes)
            yield "  end"
    critical_edges = {
        edge for milestone in milestones for edge in itertools.pairwise(milestone["critical_path"])
    }
    for issue in issues:
        for dependency in issue["after"]:
            arrow = "==>" if (dependency, issue["id"]) in critical_edges else "-->"
            yield f"  {mermaid_ids[dependency]} {arrow} {mermaid_ids[issue['id']]}"


def is_over_viewer_limits(graph: PlanGraph, flowchart: str) -> bool:
    edge_count = sum(
        len(issue["after"]) for milestone in graph["milestones"] for issue in milestone["issues"]
    )
    return edge_count > MAX_VIEWER_EDGES or len(flowchart) > MAX_VIEWER_CHARACTERS


def _format_label(*texts: str) -> str:
    return f'"{"<br>".join(map(_format_label_line, dict.fromkeys(texts)))}"'


def _format_label_line(text: str) -> str:
    line = to_single_line(strip_control_characters(text)) or "?"
    if len(line) > MAX_LABEL_LENGTH:
        line = f"{line[: MAX_LABEL_LENGTH - 3]}..."
    return _SPECIAL_CHARACTER.sub(lambda match: f"#{ord(match[0])};", line)
