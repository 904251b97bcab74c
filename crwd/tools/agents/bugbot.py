"""The `bugbot` backend: the review skill of Cursor's CLI. Its output is prose; a verdict must be explicit."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, override

from crwd.model.roles import Role
from crwd.tools.agents.backend import Health, Reply, Status, Turn
from crwd.tools.agents.cli import CliBackend
from crwd.tools.agents.coercion import as_detail, parse_json_object, replace_surrogates
from crwd.tools.agents.failures import classify_message
from crwd.tools.agents.output import describe_exit, parse_last_line
from crwd.tools.agents.review import MissingVerdictError, build_finding, describe_scope
from crwd.tools.execution.process import ExitStatus, Process, ProcessSpec

# Linux limits one argument to 128 KiB.
MAX_ARGUMENT_BYTES = 100_000
REQUEST_FILE = "request.md"

_COLUMNS = ["severity", "location", "finding"]
_PRIORITY_BY_SEVERITY = {"critical": 0, "high": 1, "medium": 2, "low": 3}
_NO_BUGS_PATTERN = re.compile(
    r"(?:^|[.!]\s*)Bugbot found no bugs"
    r"(?: (?:\(|(?:in|on|for|across)\b)(?:(?![.!;]\s| (?:but|however|though|although)\b).)*)?[.!]?\Z",
    re.MULTILINE,
)
_INCOMPLETE_PATTERN = re.compile(
    r"\b(skip(ped|ping)|omitted|excluded|truncated|partial(ly)?|incomplete|unreviewed|unable|except|no diff"
    r"|(could|did|can) ?(not|n['\u2019]t)|not (been )?(reviewed|covered|read|checked))\b",
    re.IGNORECASE,
)
_DELIMITER_ROW_PATTERN = re.compile(r"-:? *\| *:?-")
_RANGE_PATTERN = re.compile(r"([\w/~^-]+) ?(\.{2,3}) ?([\w/~^-]+)")
_COMMIT_PATTERN = re.compile(r"[0-9a-f]{7,64}|HEAD\S*")
_ERROR_PATTERNS: dict[Status, str] = {
    "quota": r"usage limit|rate.?limit|spend limit|quota|out of usage|resource.exhausted|\b429\b",
    "overflow": r"context (window|length)|prompt is too long",
    "refused": r"authenticat|not logged in|unauthori[sz]ed|api key|cannot use this model|unknown option",
}


class BugbotBackend(CliBackend):
    product = "Cursor's CLI"
    executable = "cursor-agent"

    @override
    def find_role_error(self, role: Role) -> tuple[str, str] | None:
        if role.effort:
            return "effort", f"Cursor's CLI has no effort option, got {role.effort!r}; choose it with `model`"
        return super().find_role_error(role)

    @override
    def build_process_spec(self, turn: Turn, directory: Path) -> ProcessSpec:
        request = turn.prompt
        if "\0" in request or len(request.encode()) > MAX_ARGUMENT_BYTES:
            (directory / REQUEST_FILE).write_text(request, encoding="utf-8")
            request = f"Read all of {directory / REQUEST_FILE} first: it says what to judge."
        range_instruction = f" Name the range that you reviewed as {turn.base}..{turn.head}, and no other."
        prompt = (
            f"/review-bugbot Review {describe_scope(turn)}.\n\n{request}\n\n"
            "Whatever is said above about JSON, answer with a table of Severity, Location (file:line) and "
            f'Finding, or end with "Bugbot found no bugs."{range_instruction if turn.base else ""}'
        )
        model_option = ["--model", turn.role.model] if turn.role.model else []
        options = ["-p", "--mode", "ask", "--trust", *model_option, "--output-format", "json"]
        return ProcessSpec([*self.get_command(turn.role), *options, prompt], turn.checkout, turn.env)

    @override
    def read_reply(self, turn: Turn, process: Process, exit_status: ExitStatus) -> Reply:
        response = parse_last_line(process.stdout)
        text = response.get("result")
        if response.get("is_error") is False and isinstance(text, str):
            try:
                return Reply("completed", output=replace_surrogates(_parse_review(text, turn)))
            except MissingVerdictError as error:
                return Reply("completed", detail=as_detail(f"Bugbot gave no verdict: {error}\n{text}"))
        if exit_status == ExitStatus("exited", 0) and response.get("is_error") is not True:
            return self.reject_version(turn)
        detail = as_detail(text) or describe_exit(self.get_program(turn.role), process, exit_status)
        status = "refused" if exit_status.cause == "missing" else classify_message(detail, _ERROR_PATTERNS)
        return Reply(status, detail=detail)

    @override
    def describe_activity(self, line: bytes) -> Iterable[str]:
        return filter(None, [as_detail(parse_json_object(line).get("result"))])

    @override
    def check_health(self, role: Role, env: Mapping[str, str]) -> Health:
        return Health(version=self.detect_version(role, env), remedy="cursor-agent login")


def _parse_review(text: str, turn: Turn) -> dict[str, Any]:
    lines = [line.strip() for line in text.splitlines()]
    findings = _parse_table([line for line in lines if line.startswith("|")], turn.checkout)
    prose = _strip_markdown("\n".join(line for line in lines if not line.startswith("|")))
    if match := _INCOMPLETE_PATTERN.search(prose):
        raise MissingVerdictError(f"it may not have covered the whole change ({match[0]!r})")
    if _DELIMITER_ROW_PATTERN.search(prose):
        raise MissingVerdictError("it has a table whose rows do not begin with `|`")
    if not findings and not _NO_BUGS_PATTERN.search(prose):
        raise MissingVerdictError(
            'it has no table of findings, and does not end with "Bugbot found no bugs."'
        )
    if turn.base and turn.head:
        _require_range(prose, turn.base, turn.head)
    verdict = "verified" if all(finding["severity"] == "P3" for finding in findings) else "needs_changes"
    return {"verdict": verdict, "findings": findings, "summary": prose}


def _parse_table(lines: list[str], checkout: Path) -> list[dict[str, Any]]:
    # The last column takes the rest of the line, because a finding may contain `|`.
    rows = [[cell.strip() for cell in line[1:].removesuffix("|").split("|", 2)] for line in lines]
    if rows and [_strip_markdown(cell).lower().partition(" ")[0] for cell in rows[0]] != _COLUMNS:
        raise MissingVerdictError("its table does not have the columns Severity, Location and Finding")
    return [_parse_row(row, checkout) for row in rows[1:] if "".join(row).strip("-: ")]


def _parse_row(row: list[str], checkout: Path) -> dict[str, Any]:
    if (
        len(row) != len(_COLUMNS)
        or (severity := _strip_markdown(row[0]).lower()) not in _PRIORITY_BY_SEVERITY
    ):
        raise MissingVerdictError(f"a row of its table is no finding: {' | '.join(row)}")
    location = re.sub(r"^\[(.*)\]\(.*\)$", r"\1", _strip_markdown(row[1]))
    match = re.match(r"(.+?):L?(\d{1,9})\b", location)
    file, line = (match[1], int(match[2])) if match else (location, None)
    return build_finding(_PRIORITY_BY_SEVERITY[severity], file, line, row[2].replace(r"\|", "|"), checkout)


def _require_range(prose: str, base: str, head: str) -> None:
    """Raise unless `prose` names only `base..head`. The skill picks its own range; this is the only check."""
    ranges = [
        (start, end)
        for start, dots, end in _RANGE_PATTERN.findall(prose)
        if dots == ".." or _is_revision(start) or _is_revision(end)  # Otherwise "..." is an ellipsis.
    ]
    if not ranges or not all(
        _matches_commit(start, base) and _matches_commit(end, head) for start, end in ranges
    ):
        raise MissingVerdictError(f"it must name the range {base}..{head}, and no other")


def _is_revision(text: str) -> bool:
    return bool(_COMMIT_PATTERN.fullmatch(text)) or "/" in text or text in ("main", "master")


def _matches_commit(text: str, commit: str) -> bool:
    return bool(_COMMIT_PATTERN.fullmatch(text)) and commit.startswith(text)


def _strip_markdown(markdown: str) -> str:
    return re.sub(r"[*`]", "", markdown).strip()
