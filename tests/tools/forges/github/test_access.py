import pytest

from crwd.tools.forges.errors import ForgeError
from crwd.tools.forges.github import RepositoryId, parse_repository_id
from crwd.tools.forges.github.access import resolve_api_url, resolve_token
from tests.support.github import HOST, SLUG
from tests.support.programs import write_program


@pytest.mark.parametrize(
    ("urls", "expected_api_url"),
    [
        (["https://pat:secret@GitHub.com/acme/widget.git/"], "https://api.github.com"),
        (["git@github.com:acme/widget.git"], "https://api.github.com"),
        (["ssh://git@ssh.github.com:443/acme/widget"], "https://api.github.com"),
        (["gh:acme/widget", "https://github.com/acme/widget"], "https://api.github.com"),
        (["acme@acme.ghe.com:acme/widget.git"], "https://api.acme.ghe.com"),
        (["ssh://git@git.example:2222/acme/widget.git"], "https://git.example/api/v3"),
        (["https://git.example:8443/acme/widget"], "https://git.example:8443/api/v3"),
    ],
)
def test_remote_url_resolves_to_api_url_of_its_host(urls, expected_api_url):
    repository_id = parse_repository_id(urls)
    assert (repository_id.slug, resolve_api_url(repository_id, {})) == (SLUG, expected_api_url)


def test_url_without_host_and_slug_has_no_repository_id():
    urls = ["/srv/acme/widget", "file:///acme/widget", "https://a.example/b/c/d", "a.example:b/.."]
    assert parse_repository_id(urls) is None


def test_token_sources_follow_precedence_and_are_scoped_to_host(tmp_path):
    github_com, enterprise = RepositoryId("github.com", SLUG), RepositoryId(HOST, SLUG)
    write_program(tmp_path / "gh", 'test "$*" = "auth token --hostname=$LOGGED_IN" && echo from-gh')
    env = {"PATH": str(tmp_path), "LOGGED_IN": "github.com"}
    assert resolve_token(github_com, env) == "from-gh"
    env["GITHUB_TOKEN"] = "second"
    assert resolve_token(github_com, env) == "second"
    env["GH_TOKEN"] = "first\n"
    assert resolve_token(github_com, env) == "first"
    with pytest.raises(ForgeError, match="GH_ENTERPRISE_TOKEN"):
        resolve_token(enterprise, env)
    assert resolve_token(enterprise, env | {"GH_HOST": HOST}) == "first"
    assert resolve_token(enterprise, env | {"LOGGED_IN": HOST}) == "from-gh"
    assert resolve_token(enterprise, env | {"GH_ENTERPRISE_TOKEN": "enterprise"}) == "enterprise"
    with pytest.raises(ForgeError, match="no usable token"):
        resolve_token(github_com, {"GH_TOKEN": "two\nlines"})
