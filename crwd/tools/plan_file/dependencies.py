"""Validates the dependency graph of a plan's issues: unique ids, known references and no cycles."""

import bisect
import graphlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from crwd.tools.diagnostics import Diagnostics, quote_text, suggest_spelling
from crwd.tools.plan_file.nodes import ScalarNode

# These bounds keep validation linear in the plan's size, however many errors it has.
_MAX_REPORTED_CYCLES = 20
_MAX_SUGGESTIONS = 100
_CANDIDATES_PER_SIDE = 20


@dataclass(frozen=True)
class IssueDeclaration:
    """An issue's id and dependencies, with their line numbers."""

    id: str
    line: int
    milestone_index: int
    after: Sequence[ScalarNode]
    # The id of the previous issue in its group, with the line of its own `group` field.
    group_predecessor: ScalarNode | None

    @cached_property
    def dependencies(self) -> dict[str, ScalarNode]:
        references = [*self.after, self.group_predecessor] if self.group_predecessor else self.after
        return {reference.text: reference for reference in references}


def check_dependencies(issues: Sequence[IssueDeclaration], diagnostics: Diagnostics) -> None:
    issues_by_id: dict[str, IssueDeclaration] = {}
    for issue in issues:
        if issue.id and (first := issues_by_id.setdefault(issue.id, issue)) is not issue:
            diagnostics.add_error(issue.line, format_duplicate_id(issue.id, first.line))
    _check_references(issues, issues_by_id, diagnostics)
    _check_cycles(issues_by_id, diagnostics)


def format_duplicate_id(duplicate_id: str, first_line: int) -> str:
    return f"duplicate id {quote_text(duplicate_id)}, first on line {first_line}; rename one"


def _check_references(
    issues: Sequence[IssueDeclaration], issues_by_id: Mapping[str, IssueDeclaration], diagnostics: Diagnostics
) -> None:
    unknown_references = []
    for issue in issues:
        for reference in issue.after:
            if reference.text not in issues_by_id:
                unknown_references.append(reference)
            elif issues_by_id[reference.text].milestone_index > issue.milestone_index:
                diagnostics.add_error(
                    reference.line,
                    f"`after` names {quote_text(reference.text)} of a later milestone; "
                    "move one of the issues",
                )
    if unknown_references:
        _report_unknown_references(unknown_references, _SpellingIndex(issues_by_id), diagnostics)


def _report_unknown_references(
    references: Sequence[ScalarNode], spelling_index: _SpellingIndex, diagnostics: Diagnostics
) -> None:
    for index, reference in enumerate(references):
        hint = None
        if "," in reference.text:
            hint = "write several ids as a list: [a, b]"
        elif index < _MAX_SUGGESTIONS:
            hint = suggest_spelling(reference.text, spelling_index.list_candidates(reference.text))
        hint = hint or "use the id of an issue in this plan"
        message = f"`after` names the unknown issue {quote_text(reference.text)}; {hint}"
        diagnostics.add_error(reference.line, message)


class _SpellingIndex:
    """Ids sorted by prefix and by suffix. A typo leaves one of them intact, so the right id sorts near it."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids_by_prefix = sorted(ids, key=str.lower)
        self._ids_by_suffix = sorted(self._ids_by_prefix, key=_to_suffix_key)

    def list_candidates(self, unknown_id: str) -> list[str]:
        candidates = []
        for ids, key in ((self._ids_by_prefix, str.lower), (self._ids_by_suffix, _to_suffix_key)):
            index = bisect.bisect(ids, key(unknown_id), key=key)
            candidates += ids[max(0, index - _CANDIDATES_PER_SIDE) : index + _CANDIDATES_PER_SIDE]
        return candidates


def _to_suffix_key(issue_id: str) -> str:
    return issue_id.lower()[::-1]


def _check_cycles(issues_by_id: Mapping[str, IssueDeclaration], diagnostics: Diagnostics) -> None:
    graph = {issue.id: issue.dependencies for issue in issues_by_id.values()}
    for _ in range(_MAX_REPORTED_CYCLES):
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            # graphlib lists each node before its dependent, and repeats the first node at the end.
            cycle = [issues_by_id[issue_id] for issue_id in reversed(error.args[1][1:])]
            diagnostics.add_error(*_describe_cycle(cycle))
            for issue in cycle:
                del graph[issue.id]
        else:
            return


def _describe_cycle(cycle: list[IssueDeclaration]) -> tuple[int, str]:
    """Return the line of the first edge of `cycle`, starting from its topmost issue, and a message."""
    start_index = cycle.index(min(cycle, key=lambda issue: issue.line))
    path = [*cycle[start_index:], *cycle[: start_index + 1]]
    edges = [(issue, issue.dependencies[dependency.id]) for issue, dependency in itertools.pairwise(path)]
    group_edges = [
        f"{issue.id} follows {reference.text}"
        for issue, reference in edges
        if reference is issue.group_predecessor
    ]
    group_note = f" ({', '.join(group_edges)} in their group)" if group_edges else ""
    path_text = " -> ".join(issue.id for issue in path)
    _, first_reference = edges[0]
    message = f"a cycle, each waiting for the next: {path_text}{group_note}; remove an `after`"
    return first_reference.line, message
