"""The rules for which answers and findings concern which issue."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from crwd.model.agent_outputs import AuditFinding, Finding, Review
from crwd.model.design_revisions import NodeDesign
from crwd.model.plan import Issue


class OwnerAnswer(NamedTuple):
    # None if it concerns every issue.
    issue: Issue | None
    # None for the note of a retry.
    question: str | None
    text: str


class CriticFinding(NamedTuple):
    """A finding of an audit that approved the design, so that no architect has dealt with it."""

    finding: AuditFinding
    # The audited entries that it concerns, by node. It does not apply to a later, different entry.
    entries: Mapping[str, NodeDesign]

    def concerns_any(self, entries: Iterable[NodeDesign]) -> bool:
        return any(self.entries.get(entry.issue.node) == entry for entry in entries)


def is_related_issue(earlier: Issue, current: Issue | None) -> bool:
    """Return whether what is known of `earlier` may apply to `current`, which has the same id.

    Any text in common is enough: an obsolete finding costs less than a forgotten one.
    """
    return current is not None and (
        earlier.title == current.title
        or earlier.description == current.description != ""
        or not set(earlier.criteria).isdisjoint(current.criteria)
    )


def list_blocking_findings(review: Review) -> list[Finding]:
    """Return why `review` does not pass. A rejection may consist of minor findings only."""
    if review.passes:
        return []
    return [finding for finding in review.findings if finding.blocks] or list(review.findings)


def route_audit_findings(
    findings: Iterable[AuditFinding], entries: Mapping[str, NodeDesign]
) -> list[CriticFinding]:
    """Match each finding's free-text `ref` to the `entries` whose node or decisions it names, or to all."""
    entries_by_name: defaultdict[str, dict[str, NodeDesign]] = defaultdict(dict)
    for node, entry in entries.items():
        for name in (node, *entry.issue.decision_refs):
            entries_by_name[name.casefold()][node] = entry
    routed = []
    for finding in findings:
        ref = finding.ref.casefold()
        names = (name for name in entries_by_name if _contains_word(ref, name))
        named = {node: entry for name in names for node, entry in entries_by_name[name].items()}
        routed.append(CriticFinding(finding, named or entries))
    return routed


def _contains_word(text: str, word: str) -> bool:
    # The substring test avoids compiling a pattern for each of thousands of ids.
    return word in text and bool(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text))
