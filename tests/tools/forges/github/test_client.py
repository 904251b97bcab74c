"""`GitHubClient` and its session against the fake server, without a daemon."""

import os
import subprocess
import sys
import time

import pytest

from crwd.tools.forges.errors import ForgeError
from crwd.tools.forges.github import GitHubClient, RepositoryId
from tests.support.github import HOST, SLUG, Failure

REPOSITORY_ID = RepositoryId(HOST, SLUG)


@pytest.fixture
def github_client(github):
    return GitHubClient(REPOSITORY_ID, github.env)


def test_list_checks_reads_all_pages_of_check_runs_and_statuses(github, github_client):
    github.check_runs = [
        ("a", "cancelled"),
        ("a", "success"),
        ("b", "skipped"),
        ("c", "cancelled"),
        ("d", None),
    ]
    github.statuses = [("e", "success"), ("f", "pending"), ("g", "error")]
    states = [f"{result.name} {result.state}" for result in github_client.list_checks("abc")]
    assert states == ["a passed", "b passed", "c failed", "d pending", "e passed", "f pending", "g failed"]


def test_rate_limit_error_has_retry_after_and_is_not_retried(github, github_client):
    def get_retry_after(failure):
        github.failures["repos.get"] = [failure]
        with pytest.raises(ForgeError) as error:
            github_client.get_repository()
        assert error.value.reason == "github_rate_limited"
        return error.value.retry_after

    reset_time = int(time.time()) + 3600
    primary_limit = Failure(403, "Exhausted", x_ratelimit_remaining=0, x_ratelimit_reset=reset_time)
    secondary_limit = Failure(403, "You have exceeded a secondary rate limit", x_ratelimit_remaining=9)
    assert 3000 < get_retry_after(primary_limit) <= 3600
    assert get_retry_after(Failure(429, "Too many requests", retry_after=7)) == 7
    assert get_retry_after(secondary_limit) == 60
    assert len(github.requests) == 3


def test_proxy_comes_from_user_environment_instead_of_daemon_environment(github, closed_port, monkeypatch):
    def get_slug(**variables):
        return GitHubClient(REPOSITORY_ID, github.env | variables).get_repository().slug

    proxy = f"http://127.0.0.1:{closed_port}"
    monkeypatch.setenv("http_proxy", proxy)
    assert get_slug() == SLUG
    assert get_slug(http_proxy=proxy, NO_PROXY="127.0.0.1") == SLUG
    with pytest.raises(ForgeError, match="cannot be reached") as error:
        get_slug(http_proxy=proxy)
    assert error.value.reason == "github_unavailable"


@pytest.mark.parametrize(
    ("name", "value"),
    [("GITHUB_API_URL", "not-a-url"), ("SSL_CERT_FILE", os.devnull), ("http_proxy", "socks5://127.0.0.1")],
)
def test_error_names_invalid_variable(name, value):
    env = {"GH_TOKEN": "dummy", "GITHUB_API_URL": "http://127.0.0.1"}
    with pytest.raises(ForgeError, match=name):
        GitHubClient(REPOSITORY_ID, env | {name: value})


def test_daemon_import_does_not_load_githubkit():
    script = "import sys, crwd.daemon; sys.exit('githubkit' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
