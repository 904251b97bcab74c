"""The GitHub API operations on one repository, with results converted to crwd's types."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from crwd.policy.bot_review import Comment, Surface
from crwd.policy.merge_readiness import CiResult, PullRequestState
from crwd.tools.forges.github.access import RepositoryId, resolve_api_url, resolve_token
from crwd.tools.forges.github.session import Session

_PASSING_OUTCOMES = ("success", "neutral", "skipped")
_QUEUE_STATE_QUERY = """
query($pull: ID!) { node(id: $pull) { ... on PullRequest { isMergeQueueEnabled isInMergeQueue } } }
"""
_ENQUEUE_MUTATION = """
mutation($pull: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $pull, expectedHeadOid: $head}) { mergeQueueEntry { id } }
}
"""


class RepositoryInfo(NamedTuple):
    # The current name. After a rename, a remote's old URL still works, but a search by the old name does not.
    slug: str
    default_branch: str


class GitHubClient:
    def __init__(self, repository_id: RepositoryId, env: Mapping[str, str]) -> None:
        url, token = resolve_api_url(repository_id, env), resolve_token(repository_id, env)
        self.repository_id = repository_id
        self.session = Session(url, token, env)
        self.base_path = f"/repos/{repository_id.slug}"

    def get_repository(self, slug: str | None = None) -> RepositoryInfo:
        """Return this repository, or the repository `slug` on the same host."""
        payload = self.session.get(f"/repos/{slug or self.repository_id.slug}")
        return RepositoryInfo(payload["full_name"], payload["default_branch"])

    def get_pull_request(self, number: int) -> PullRequestState:
        return _parse_pull_request(self.session.get(f"{self.base_path}/pulls/{number}"))

    def list_open_pull_requests(self, base: str) -> list[PullRequestState]:
        payloads = self.session.iter_items(f"{self.base_path}/pulls", state="open", base=base)
        return list(map(_parse_pull_request, payloads))

    def list_branch_pull_requests(self, source: str, branch: str, base: str) -> list[PullRequestState]:
        """Return the pull requests in any state from `branch` of the repository `source`, newest first."""
        head = _format_head(source, branch)
        payloads = self.session.iter_items(f"{self.base_path}/pulls", state="all", head=head, base=base)
        return [pull for pull in map(_parse_pull_request, payloads) if pull.source == source]

    def create_pull_request(
        self, source: str, branch: str, base: str, title: str, body: str
    ) -> PullRequestState:
        fields = {"head": _format_head(source, branch), "base": base, "title": title, "body": body}
        # `head` is ambiguous if one owner has both the repository and the fork.
        if not self.repository_id.matches_name(None, source):
            fields["head_repo"] = source
        return _parse_pull_request(self.session.post(f"{self.base_path}/pulls", **fields))

    def update_description(self, pull: PullRequestState, body: str) -> None:
        self.session.patch(f"{self.base_path}/pulls/{pull.number}", body=body)

    def list_changed_files(self, pull: PullRequestState) -> set[str]:
        """Return the paths that `pull` changes, including both paths of a renamed file."""
        files = self.session.iter_items(f"{self.base_path}/pulls/{pull.number}/files")
        return {path for file in files for path in (file["filename"], file.get("previous_filename")) if path}

    def list_checks(self, commit: str) -> list[CiResult]:
        """Return the check runs and commit statuses of `commit`."""
        path = f"{self.base_path}/commits/{commit}"
        runs = list(self.session.iter_items(f"{path}/check-runs", "check_runs", filter="latest"))
        latest_ids = {run["name"]: run["id"] for run in sorted(runs, key=lambda run: run["id"])}
        # Restarting a workflow cancels its previous run, which GitHub still lists.
        current_runs = (
            run for run in runs if run["conclusion"] != "cancelled" or run["id"] == latest_ids[run["name"]]
        )
        statuses = self.session.iter_items(f"{path}/status", "statuses")
        return [
            *(_to_ci_result(run["name"], run["conclusion"] or "pending") for run in current_runs),
            *(_to_ci_result(status["context"], status["state"]) for status in statuses),
        ]

    def list_comments(self, pull: PullRequestState) -> list[Comment]:
        return [
            *self._iter_comments("issue", f"issues/{pull.number}/comments"),
            *self._iter_comments("inline", f"pulls/{pull.number}/comments"),
            *self._iter_comments("review", f"pulls/{pull.number}/reviews"),
        ]

    def ensure_comment(self, pull: PullRequestState, body: str) -> None:
        """Post `body` on `pull`, unless an existing comment equals it apart from whitespace."""
        path = f"issues/{pull.number}/comments"
        if all(comment.body.split() != body.split() for comment in self._iter_comments("issue", path)):
            self.session.post(f"{self.base_path}/{path}", body=body)

    def enqueue_merge(self, pull: PullRequestState) -> bool:
        """Add `pull` to the merge queue if it is still at `pull.head`. Return False if there is no queue."""
        state = self.session.execute_graphql(_QUEUE_STATE_QUERY, pull=pull.node_id)["node"]
        if state["isMergeQueueEnabled"] and not state["isInMergeQueue"]:
            self.session.execute_graphql(_ENQUEUE_MUTATION, pull=pull.node_id, head=pull.head)
        return bool(state["isMergeQueueEnabled"])

    def _iter_comments(self, surface: Surface, path: str) -> Iterator[Comment]:
        for payload in self.session.iter_items(f"{self.base_path}/{path}"):
            yield Comment(
                surface=surface,
                id=payload["id"],
                author=payload["user"]["login"] if payload["user"] else "ghost",
                url=payload["html_url"],
                body=payload.get("body") or "",
                path=payload.get("path"),
                line=payload.get("line") or payload.get("original_line"),
            )


def _format_head(source: str, branch: str) -> str:
    """Return the API's OWNER:BRANCH form for `branch` of the repository `source`."""
    return f"{source.partition('/')[0]}:{branch}"


def _parse_pull_request(payload: Any) -> PullRequestState:
    head = payload["head"]
    return PullRequestState(
        number=payload["number"],
        url=payload["html_url"],
        node_id=payload["node_id"],
        state="merged" if payload["merged_at"] else payload["state"],
        draft=payload.get("draft", False),
        body=payload["body"] or "",
        base=payload["base"]["ref"],
        branch=head["ref"],
        head=head["sha"],
        source=head["repo"] and head["repo"]["full_name"],
    )


def _to_ci_result(name: str, outcome: str) -> CiResult:
    """Convert a check run's conclusion or a status's state. An unknown `outcome` counts as failed."""
    if outcome in _PASSING_OUTCOMES:
        return CiResult(name=name, state="passed")
    return CiResult(name=name, state="pending" if outcome == "pending" else "failed")
