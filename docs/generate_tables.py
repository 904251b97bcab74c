"""Rewrites the generated sections of states.md from the tables in `crwd.model`. `make docs` runs it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from crwd.model.stop_policy import Category, NextAction, RetryPolicy
from crwd.model.stop_reasons import StopReason
from crwd.model.warnings import WarningReason

PAGE = Path(__file__).with_name("states.md")


def update_sections(page: str) -> str:
    sections = {"reasons": render_reasons(), "warnings": render_warnings()}
    return re.sub(
        r"(<!-- make docs: (\w+) -->).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n\n{sections[match[2]]}\n\n{match[3]}",
        page,
        flags=re.DOTALL,
    )


def render_reasons() -> str:
    header = "Reason", "State", "Meaning", "Automatic retries", "Next actions"
    sections = []
    for category in Category:
        rows = (_list_reason_cells(reason) for reason in StopReason if reason.policy.category is category)
        sections.append(f"### {category}\n\n{_render_table(header, rows)}")
    return "\n\n".join(sections)


def render_warnings() -> str:
    rows = ((f"`{reason}`", reason.meaning, reason.advice) for reason in WarningReason)
    return _render_table(("Warning", "Meaning", "Advice"), rows)


def _list_reason_cells(reason: StopReason) -> list[str]:
    policy = reason.policy
    next_actions = "<br>".join(map(_format_next_action, policy.next_actions))
    return [f"`{reason}`", policy.action, policy.meaning, _format_retry(policy.retry), next_actions]


def _format_next_action(action: NextAction) -> str:
    return f"{action.label}: `{action.remedy}`" if action.label else f"`{action.remedy}`"


def _format_retry(retry: RetryPolicy | None) -> str:
    if not retry:
        return ""
    if retry.delays is None:
        return "`retry_delays`"
    if retry.requires_reset_time:
        return f"{len(retry.delays)}, each at the reset time if that is known"
    return f"{len(retry.delays)} in {_format_duration(sum(retry.delays))}"


def _format_duration(seconds: float) -> str:
    if seconds < 300:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"


def _render_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cell.replace('|', r'\|') for cell in line)} |" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(update_sections(PAGE.read_text()))
