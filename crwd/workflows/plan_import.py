"""From the open issues of a milestone or label on GitHub to a draft plan."""

from collections.abc import Iterator

from crwd.errors import Refusal
from crwd.model.base import compute_digest
from crwd.policy.tracker_issues import IssueReference, TrackerIssue, find_back_edges
from crwd.tools.diagnostics import quote_text
from crwd.tools.forges.github.client import GitHubClient, RepositoryInfo
from crwd.tools.plan_file.writer import IssueDraft, PlanDraft, to_slug
from crwd.tools.trackers.github import GitHubTracker


def import_issues(
    client: GitHubClient, repository: RepositoryInfo, *, milestone: str | None, label: str | None
) -> tuple[PlanDraft, list[str]]:
    """Return the draft, and a warning for each dependency that it cannot keep."""
    tracker = GitHubTracker(client)
    title, issues = (
        tracker.list_milestone_issues(milestone) if milestone else tracker.list_label_issues(label or "")
    )
    source = f"the {'milestone' if milestone else 'label'} {quote_text(title)} of {repository.slug}"
    if not issues:
        raise Refusal("no_issues", f"No open issue has {source}.")
    dependencies = _Dependencies(
        tracker, issues, {repository.slug.lower(), client.repository_id.slug.lower()}
    )
    drafts = [
        IssueDraft(
            id=_to_issue_id(issue.number),
            title=issue.title if issue.title.strip() else f"Issue {issue.number}",
            description=issue.body,
            criteria=issue.unchecked_tasks,
            after=list(map(_to_issue_id, dependencies.list_predecessors(issue.number))),
            closes=issue.number,
            comments=list(dependencies.describe_dropped(issue.number)),
        )
        for issue in issues
    ]
    comments = [
        f"Imported from {source}. Agents will act on its text, so read that first.",
        "An issue without `regions` gets them from the architect's design.",
    ]
    plan = PlanDraft(
        drafts, to_slug(title) or f"import-{compute_digest(title)[:8]}", title, comments=comments
    )
    return plan, [comment for draft in drafts for comment in draft.comments]


def _to_issue_id(number: int) -> str:
    """Return an id that survives a change of title, so that a second import finds what has landed."""
    return f"issue-{number}"


class _Dependencies:
    """The open issues that each issue depends on, by the tracker's records and by its own text."""

    def __init__(self, tracker: GitHubTracker, issues: list[TrackerIssue], own_slugs: set[str]) -> None:
        self._recorded = tracker.list_blockers(
            [issue.number for issue in issues if issue.is_blocked], own_slugs
        )
        written = {issue.number: set(issue.iter_dependencies(own_slugs)) for issue in issues}
        blockers = (reference for references in self._recorded.values() for reference in references or ())
        unknown = set().union(*written.values()) - {*map(IssueReference, written), *blockers}
        local_numbers = [reference.number for reference in unknown if not reference.repository]
        closed = set(map(IssueReference, tracker.filter_closed(local_numbers)))
        self._references = {
            number: references.union(self._recorded.get(number) or ()) - closed - {IssueReference(number)}
            for number, references in written.items()
        }
        self._edges = {
            number: sorted(reference.number for reference in references if self._is_imported(reference))
            for number, references in self._references.items()
        }
        self._back_edges = find_back_edges(self._edges)

    def list_predecessors(self, number: int) -> list[int]:
        return [other for other in self._edges[number] if (number, other) not in self._back_edges]

    def describe_dropped(self, number: int) -> Iterator[str]:
        if self._recorded.get(number, ()) is None:
            yield f"#{number} is blocked, but GitHub does not say by what."
        for other in sorted(self._references[number]):
            if not self._is_imported(other):
                yield f"#{number} depends on {other}, which is not in this plan. The dependency is dropped."
            elif (number, other.number) in self._back_edges:
                yield f"#{number} depends on {other}, which closes a cycle. The dependency is dropped."

    def _is_imported(self, reference: IssueReference) -> bool:
        return not reference.repository and reference.number in self._references
