"""From a local branch to a pull request: the remote to push to, and the repository to open it in."""

from dataclasses import dataclass
from typing import Self

from crwd.model.stop_reasons import StopReason
from crwd.policy.merge_readiness import PullRequestState
from crwd.tools.execution.environment import Environment
from crwd.tools.forges.errors import ForgeError
from crwd.tools.forges.github import GitHubClient, RepositoryId, parse_repository_id
from crwd.tools.git.remote import Remote, get_pull_remote, get_push_remote
from crwd.tools.git.repository import Repository
from crwd.workflows.pull_request.rendering import PullRequestContent, truncate_body


@dataclass(frozen=True)
class BranchPublisher:
    """git's own settings choose the two remotes, which differ for a fork."""

    branch: str
    base: str
    push_remote: Remote
    base_remote: Remote
    client: GitHubClient
    source: RepositoryId

    @classmethod
    def from_branches(cls, repository: Repository, environment: Environment, branch: str, base: str) -> Self:
        push_remote, base_remote = get_push_remote(repository, branch), get_pull_remote(repository, base)
        source, destination = (
            require_repository_id(push_remote, push=True),
            require_repository_id(base_remote),
        )
        if (source, branch) == (destination, base):
            raise ForgeError(
                StopReason.SAME_BRANCH, f"{branch} is the base itself. Name the branch to merge into it."
            )
        return cls(
            branch, base, push_remote, base_remote, GitHubClient(destination, environment.variables), source
        )

    def check_access(self, tip: str) -> None:
        """Raise now what would otherwise stop the pull request after the run has been paid for."""
        self.client.get_repository()
        self.require_base()
        self.push_remote.push_commit(tip, self.branch, dry_run=True)

    def require_base(self) -> None:
        self.base_remote.require_base_tip(self.base)

    def push_tip(self, tip: str) -> None:
        if self.push_remote.get_branch_tip(self.branch) != tip:
            self.push_remote.push_commit(tip, self.branch)

    def ensure_pull_request(self, tip: str, content: PullRequestContent) -> tuple[PullRequestState, bool]:
        """Return the one pull request for `tip`, and whether it existed already."""
        source = self.client.get_repository(self.source.slug).slug
        pulls = self.client.list_branch_pull_requests(source, self.branch, self.base)
        # One that was closed at exactly `tip` has been decided, so no second one is opened.
        matches = [pull for pull in pulls if pull.state == "open"] or [
            pull for pull in pulls if pull.head == tip
        ]
        if not matches:
            return self.client.create_pull_request(
                source, self.branch, self.base, content.title, content.body
            ), False
        pull = matches[0]
        if pull.state == "open":
            # Its description is of an earlier tip, and someone may have edited it since.
            if content.describes_tip and tip not in pull.body:
                self.client.ensure_comment(pull, content.body)
            self._add_closing_lines(pull, content)
        # GitHub takes a moment to show a push.
        return pull.model_copy(update={"head": tip}), True

    def _add_closing_lines(self, pull: PullRequestState, content: PullRequestContent) -> None:
        """Add them to the description, since GitHub ignores them in a comment."""
        present = set(map(str.strip, pull.body.splitlines()))
        if missing := "\n".join(line for line in content.closing_lines if line not in present):
            self.client.update_description(pull, truncate_body([f"{missing}\n\n", pull.body]))


def require_repository_id(remote: Remote, *, push: bool = False) -> RepositoryId:
    if repository_id := parse_repository_id(remote.list_urls(push=push)):
        return repository_id
    raise ForgeError(
        StopReason.REMOTE_NOT_GITHUB, f"The URL of the remote {remote.name} is not HOST/OWNER/NAME."
    )
