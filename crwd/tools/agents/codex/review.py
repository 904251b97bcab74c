"""Codex's built-in review: its prompt, and the conversion of its output to `agent_outputs.Review`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from crwd.model.base import format_validation_errors
from crwd.tools.agents.backend import Turn
from crwd.tools.agents.review import MissingVerdictError, build_finding, describe_scope
from crwd.tools.nested import get_nested_value


class _LineRange(BaseModel):
    start: int


class _Location(BaseModel):
    absolute_file_path: str
    line_range: _LineRange


class _Finding(BaseModel):
    title: str
    body: str
    priority: Annotated[int, Field(ge=0, le=3)]
    code_location: _Location


class _Output(BaseModel):
    findings: list[_Finding]
    overall_correctness: Literal["patch is correct", "patch is incorrect"]
    overall_explanation: str


def build_review_prompt(turn: Turn) -> str:
    """Prefix the prompt with the scope, because Codex rejects `--base` or `--uncommitted` with a prompt."""
    return f"Review {describe_scope(turn)}.\n\n{turn.prompt}"


def parse_review(review_output: object, checkout: Path) -> dict[str, Any]:
    output = _validate_output(review_output)
    is_correct = output.overall_correctness == "patch is correct"
    if not is_correct and not output.findings:
        raise MissingVerdictError(f"it rejected the change and gave no finding: {output.overall_explanation}")
    has_severe_finding = any(finding.priority <= 1 for finding in output.findings)
    return {
        "verdict": "verified" if is_correct and not has_severe_finding else "needs_changes",
        "findings": [_convert_finding(finding, checkout) for finding in output.findings],
        "summary": output.overall_explanation,
    }


def _validate_output(review_output: object) -> _Output:
    if review_output is None:
        raise MissingVerdictError("it was empty or interrupted, or left no record that crwd can read")
    # Codex wraps output that it cannot parse in a review with no findings and an empty verdict.
    if get_nested_value(review_output, "overall_correctness") == "":
        text = get_nested_value(review_output, "overall_explanation")
        raise MissingVerdictError(f"its answer was not structured: {text}")
    try:
        return _Output.model_validate(review_output)
    except ValidationError as error:
        errors = format_validation_errors(error, 10)
        raise MissingVerdictError(f"its format is not one that crwd knows ({errors})") from error


def _convert_finding(finding: _Finding, checkout: Path) -> dict[str, Any]:
    title = re.sub(r"^\[P\d\]\s*", "", finding.title)
    file, line = finding.code_location.absolute_file_path, finding.code_location.line_range.start
    return build_finding(finding.priority, file, line, f"{title}\n{finding.body}", checkout)
