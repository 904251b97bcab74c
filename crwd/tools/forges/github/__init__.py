"""The GitHub API client, and the resolution of a remote to its API URL and token."""

from crwd.tools.forges.github.access import RepositoryId, parse_repository_id
from crwd.tools.forges.github.client import GitHubClient

__all__ = ["GitHubClient", "RepositoryId", "parse_repository_id"]
