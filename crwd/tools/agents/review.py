"""Code shared by the backends whose programs have their own review format."""

import os
from pathlib import Path
from typing import Any

from crwd.errors import ToolError
from crwd.tools.agents.backend import Turn


class MissingVerdictError(ToolError):
    """A review has no usable verdict. The message is a clause, which the repair prompt quotes."""


def describe_scope(turn: Turn) -> str:
    if turn.base:
        return f"the commits from {turn.base} to {turn.head} (`git diff {turn.base} {turn.head}`)"
    return "the uncommitted changes: staged, unstaged and untracked files"


def build_finding(priority: int, file: str, line: int | None, text: str, checkout: Path) -> dict[str, Any]:
    """Return a dict that validates as `agent_outputs.Finding`."""
    return {
        "severity": f"P{priority}",
        # These reviewers report no impact, and look only for defects that the change introduced.
        "impact": "minor_separable" if priority == 3 else "regression_introduced",
        "file": _to_relative_path(file, checkout),
        "line": line or None,
        "text": text.strip(),
    }


def _to_relative_path(file: str, checkout: Path) -> str:
    path = Path(os.path.normpath(file))
    roots = (root for root in (checkout, checkout.resolve()) if path.is_relative_to(root))
    return str(next((path.relative_to(root) for root in roots), path))
