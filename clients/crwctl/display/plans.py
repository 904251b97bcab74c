"""Formats checked and generated plans."""

import os
import shlex
from collections.abc import Iterator, Sequence, Sized

from crwctl.display.roles import format_role_table
from crwctl.display.runs import format_next_section
from crwctl.display.text import (
    format_bold,
    format_count,
    format_section,
    format_table,
    join_nonempty,
    to_single_line,
    wrap_text,
)
from crwd.protocol.responses import MilestoneCheck, NewPlan, NextStep, PlanCheck

MAX_LISTED_ITEMS = 20


def format_plan_check(check: PlanCheck) -> Iterator[str]:
    yield f"The plan {format_bold(check['plan'])} is valid."
    yield from format_table(
        [
            ["Repository", check["repo"]],
            ["Target", f"{check['target']}, from {check['base']}"],
            ["Lanes", f"{check['cap']} at once"],
            ["Design", "by the architect" if check["design"] else "none: each issue's text is its plan"],
        ]
    )
    for milestone in check["milestones"]:
        title = f"Milestone {milestone['id']}, {format_count(len(milestone['order']), 'issue')}"
        yield from format_section(title, format_table(_iter_milestone_rows(milestone)))
    yield from format_section("Roles", format_role_table(check["roles"]))
    yield from _format_list_section("Warnings", check["warnings"])
    description = "After fixing the warnings, run it" if check["warnings"] else "Run it"
    yield from format_next_section([make_action(description, "run", check["file"])])


def format_new_plan(plan: NewPlan) -> Iterator[str]:
    issues = plan["issues"]
    outcome = f"Wrote {format_bold(_to_short_path(plan['file']))}" if plan["file"] else "Printed a plan"
    yield from wrap_text(f"{outcome}, with {format_count(len(issues), 'issue')}.")
    if base := plan["pr_base"]:
        yield from wrap_text(
            f"The plan sets `pr_base`: a run pushes, and opens a pull request against {base}."
        )
    commands = ([key, command] for key in ("setup", "verify") for command in plan[key])
    yield from format_section(
        join_nonempty("Commands", plan["origin"], separator=" "), format_table(commands)
    )
    issue_table = format_table(list(issues.items())[:MAX_LISTED_ITEMS])
    yield from format_section("Issues", [*issue_table, *_format_omitted_count(issues)])
    assumptions = list(map(to_single_line, plan.get("assumptions", [])))
    yield from _format_list_section("The architect assumed", assumptions)
    yield from _format_list_section("Warnings", plan["warnings"])


def format_new_plan_actions(plan: NewPlan, *, is_starter: bool) -> list[str]:
    path = _to_short_path(plan["file"]) if plan["file"] else "FILE"
    actions = [make_action("Read and edit it, then check it", "check", path)]
    if is_starter and plan["file"]:
        flags = ("--force", "-o", path)
        actions += [
            make_action(
                "Or have its issues drafted, keeping its commands", "plan", "draft", "Your goal", *flags
            ),
            make_action("Or import them from GitHub", "plan", "import", "--milestone", "TITLE", *flags),
        ]
    else:
        actions.append(make_action("Run it", "run", path))
    return format_next_section(actions)


def make_action(description: str, *arguments: str) -> NextStep:
    """Build a next action that runs `crwctl` with `arguments`."""
    return {"what": description, "command": shlex.join(["crwctl", *arguments])}


def _format_list_section(title: str, items: Sequence[str]) -> list[str]:
    lines = (line for item in items[:MAX_LISTED_ITEMS] for line in wrap_text(item, margin=2))
    return format_section(title, [*lines, *_format_omitted_count(items)])


def _format_omitted_count(items: Sized) -> list[str]:
    return [f"and {len(items) - MAX_LISTED_ITEMS:,} more"] if len(items) > MAX_LISTED_ITEMS else []


def _to_short_path(path: str) -> str:
    """Return the shorter of the absolute `path` and its relative form, unless that looks like an option."""
    relative_path = os.path.relpath(path)
    return path if relative_path.startswith("-") else min(relative_path, path, key=len)


def _iter_milestone_rows(milestone: MilestoneCheck) -> Iterator[list[str]]:
    yield ["Order", ", ".join(milestone["order"])]
    yield ["Critical path", " -> ".join(milestone["critical_path"])]
    for overlap in milestone["overlaps"]:
        other_nodes = ", ".join(overlap["with"]) + (" and more" if overlap["more"] else "")
        yield ["Overlap", f"{overlap['node']} never runs in parallel with {other_nodes}"]
