"""Renders a plan as commented YAML for the user to edit."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crwd.model.agent_outputs import Draft, DraftIssue
from crwd.tools.plan_file.emitter import is_set, to_yaml
from crwd.tools.plan_file.field_specs import PLAN_FIELDS, SANDBOX_FIELDS
from crwd.tools.plan_file.reader import parse_plan

_COMMENT_WIDTH = 100
_MAX_SLUG_LENGTH = 40
_HEADER_COMMENT = "A plan for crwd. `crwctl check` validates it, and `crwctl run` delivers it."
_ISSUES_COMMENT = (
    "The work. An issue has an id and a title, and may have a description, criteria, regions (what it "
    "may edit), after (ids that land first), closes (GitHub issues) and done_when (commands)."
)
# Commonly needed fields, which are written as commented-out examples when they are unset.
_EXAMPLE_VALUES = {"pr_base": "main", "setup": "./install-dependencies", "copy": "[.env]", "cap": "3"}

# Top-level values by field name. They include shell commands, so they must come from crwd or the user.
type Settings = Mapping[str, Any]


@dataclass(frozen=True)
class IssueDraft:
    """An issue from a model or a tracker. The text is untrusted, so no field holds a command."""

    id: str
    title: str
    description: str = ""
    criteria: Sequence[str] = ()
    regions: Sequence[str] = ()
    after: Sequence[str] = ()
    closes: int | None = None
    comments: Sequence[str] = ()

    @classmethod
    def from_agent_output(cls, issue: DraftIssue) -> IssueDraft:
        after = [to_slug(dependency) or dependency for dependency in issue.after]
        return cls(to_slug(issue.id), issue.title, issue.description, issue.criteria, issue.regions, after)


@dataclass(frozen=True)
class PlanDraft:
    """A plan without its settings. As in `IssueDraft`, no field holds a command."""

    issues: Sequence[IssueDraft]
    # The plan's id. If it is empty, the id is the file's stem.
    plan: str = ""
    title: str = ""
    criteria: Sequence[str] = ()
    comments: Sequence[str] = ()

    @classmethod
    def from_agent_output(cls, draft: Draft) -> PlanDraft:
        return cls(
            issues=list(map(IssueDraft.from_agent_output, draft.issues)),
            plan=to_slug(draft.name) or "draft",
            title=draft.title,
            criteria=draft.criteria,
            comments=[f"Assumed: {text}" for text in draft.assumptions],
        )


def to_slug(text: str) -> str:
    """Convert `text` to an id that is safe in branch names, commits and commands. The result may be empty."""
    return "-".join(re.findall(r"[^\W_]+", text.lower()))[:_MAX_SLUG_LENGTH].rstrip("-")


def render_plan(settings: Settings, draft: PlanDraft, path: Path) -> str:
    """Return the content for a plan file at `path`. Raise `PlanError` if the reader would reject it."""
    text = "\n".join(_render_sections({"plan": draft.plan, **settings}, draft))
    parse_plan(text, path)
    return text


def _render_sections(settings: Settings, draft: PlanDraft) -> Iterator[str]:
    yield _render_comments([_HEADER_COMMENT, *draft.comments])
    for name, spec in PLAN_FIELDS.items():
        if is_set(value := settings.get(name)):
            subfields = SANDBOX_FIELDS if name == "sandbox" else {}
            details = [f"{key}: {subfield.description}" for key, subfield in subfields.items()]
            yield _render_comments([spec.description, *details]) + to_yaml({name: value})
        elif name in _EXAMPLE_VALUES:
            yield _render_comments([spec.description, f"{name}: {_EXAMPLE_VALUES[name]}"])
    for name, value in {"title": draft.title, "criteria": draft.criteria}.items():
        if is_set(value):
            yield _render_comments([PLAN_FIELDS[name].description]) + to_yaml({name: value})
    yield _render_comments([_ISSUES_COMMENT]) + "issues:\n" + "\n".join(map(_render_issue, draft.issues))


def _render_issue(issue: IssueDraft) -> str:
    return _render_comments(issue.comments, indent="  ") + to_yaml([{**vars(issue), "comments": None}])


def _render_comments(comments: Iterable[str], indent: str = "") -> str:
    lines = (
        line
        for comment in comments
        for line in textwrap.wrap(_replace_unprintable(comment), _COMMENT_WIDTH, subsequent_indent="  ")
    )
    return "".join(f"{indent}# {line}\n" for line in lines)


def _replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
