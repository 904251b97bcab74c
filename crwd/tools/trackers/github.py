"""Read-only access to a GitHub repository's issues."""

import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple
from urllib.parse import quote

from crwd.policy.tracker_issues import IssueReference, TrackerIssue
from crwd.tools.diagnostics import quote_text, suggest_spelling
from crwd.tools.forges.errors import NotFoundError
from crwd.tools.forges.github.client import GitHubClient
from crwd.tools.trackers.errors import TooManyIssuesError, UnknownLabelError, UnknownMilestoneError

# GitHub allows 900 requests per minute, and a client's request to the daemon times out after three minutes.
MAX_BURST_LOOKUPS = 50
MAX_LOOKUPS_PER_SECOND = 14
MAX_LOOKUPS = 1_500
MAX_CONCURRENT_LOOKUPS = 6

_MAX_LISTED_MILESTONES = 20


class IssueSelection(NamedTuple):
    title: str
    issues: list[TrackerIssue]


class GitHubTracker:
    def __init__(self, client: GitHubClient) -> None:
        self._session, self._base_path = client.session, client.base_path
        self._slug = client.repository_id.slug
        self._lookup_count, self._start_time = 0, time.monotonic()

    def list_milestone_issues(self, name: str) -> IssueSelection:
        """Return the open issues of the milestone whose title, or else whose number, is `name`."""
        milestones = list(self._session.iter_items(f"{self._base_path}/milestones", state="all"))
        matches = [
            *(milestone for milestone in milestones if milestone["title"] == name),
            *(milestone for milestone in milestones if milestone["title"].casefold() == name.casefold()),
            *(milestone for milestone in milestones if str(milestone["number"]) == name),
        ]
        if not matches:
            titles = [milestone["title"] for milestone in milestones if milestone["state"] == "open"]
            hint = suggest_spelling(name, titles) or _format_open_milestones(titles)
            raise UnknownMilestoneError(f"{self._slug} has no milestone {quote_text(name)}; {hint}")
        return IssueSelection(
            matches[0]["title"], self._list_open_issues(milestone=str(matches[0]["number"]))
        )

    def list_label_issues(self, name: str) -> IssueSelection:
        """Return the open issues that have the label `name`."""
        if "," in name:
            raise UnknownLabelError(
                f"Label {quote_text(name)} contains a comma, so GitHub cannot filter by it. Give one label."
            )
        if not (issues := self._list_open_issues(labels=name)):
            try:
                self._session.get(f"{self._base_path}/labels/{quote(name, safe='')}")
            except NotFoundError:
                raise UnknownLabelError(f"{self._slug} has no label {quote_text(name)}.") from None
        return IssueSelection(name, issues)

    def list_blockers(
        self, numbers: Collection[int], own_slugs: Collection[str]
    ) -> dict[int, list[IssueReference] | None]:
        """Map each of `numbers` to its open blockers, or to None if the host does not report them.

        `own_slugs` are the names of this repository, which may have been renamed.
        """

        def parse_reference(payload: Any) -> IssueReference:
            slug = "/".join(payload["repository_url"].split("/")[-2:])
            return IssueReference.from_slug(own_slugs, slug, payload["number"])

        def fetch_blockers(number: int) -> list[IssueReference]:
            payloads = self._session.iter_items(f"{self._base_path}/issues/{number}/dependencies/blocked_by")
            return [parse_reference(payload) for payload in payloads if payload["state"] == "open"]

        return self._run_lookups(numbers, fetch_blockers)

    def filter_closed(self, numbers: Collection[int]) -> set[int]:
        issues = self._run_lookups(
            numbers, lambda number: self._session.get(f"{self._base_path}/issues/{number}")
        )
        return {number for number, issue in issues.items() if issue and issue["state"] == "closed"}

    def _list_open_issues(self, **filters: str) -> list[TrackerIssue]:
        # Oldest first, so that an issue created during pagination does not shift the pages.
        payloads = self._session.iter_items(
            f"{self._base_path}/issues", state="open", sort="created", direction="asc", **filters
        )
        by_number = {payload["number"]: payload for payload in payloads if not payload.get("pull_request")}
        return list(map(_parse_issue, by_number.values()))

    def _run_lookups[T](self, numbers: Collection[int], fetch: Callable[[int], T]) -> dict[int, T | None]:
        """Call `fetch` for each of `numbers`, concurrently and rate-limited. "Not found" maps to None."""
        lookup_indexes = range(self._lookup_count, self._lookup_count + len(numbers))
        self._lookup_count = lookup_indexes.stop
        if self._lookup_count > MAX_LOOKUPS:
            raise TooManyIssuesError(
                f"Reading the dependencies needs at least {self._lookup_count:,} requests, "
                f"and the limit is {MAX_LOOKUPS:,}. Import fewer issues at once."
            )

        def run_throttled_lookup(index: int, number: int) -> T | None:
            scheduled_time = self._start_time + (index - MAX_BURST_LOOKUPS) / MAX_LOOKUPS_PER_SECOND
            time.sleep(max(0, scheduled_time - time.monotonic()))
            try:
                return fetch(number)
            except NotFoundError:
                return None

        with ThreadPoolExecutor(MAX_CONCURRENT_LOOKUPS) as executor:
            results = executor.map(run_throttled_lookup, lookup_indexes, numbers)
            return dict(zip(numbers, results, strict=True))


def _format_open_milestones(titles: list[str]) -> str:
    if not titles:
        return "no milestone is open"
    return f"the open milestones are {', '.join(map(quote_text, titles[:_MAX_LISTED_MILESTONES]))}"


def _parse_issue(payload: Any) -> TrackerIssue:
    # A host without issue dependencies omits the summary.
    summary = payload.get("issue_dependencies_summary") or {}
    body = (payload.get("body") or "").replace("\r\n", "\n").strip()
    return TrackerIssue(payload["number"], payload["title"], body, is_blocked=bool(summary.get("blocked_by")))
