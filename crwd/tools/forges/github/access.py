"""Resolves a remote's URL and the user's environment to an API URL and the token that may be sent to it."""

import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from crwd.model.stop_reasons import StopReason
from crwd.tools.forges.errors import ForgeError

GH_TIMEOUT_SECONDS = 20

_REMOTE_URL_PATTERN = re.compile(
    r"(?:https?://(?:[^/]*@)?(?P<http_host>[\w.-]+(?::\d+)?)/"
    r"|(?:ssh|git|git\+ssh)://(?:[^/]*@)?(?P<ssh_host>[\w.-]+)(?::\d+)?/"
    r"|(?:[^/:]*@)?(?P<scp_host>[\w.-]+):/?)"
    r"(?P<slug>\w[\w.-]*/(?!\.+/?$)[\w.-]+?)(?:\.git)?/?",
    re.ASCII,
)
_API_URL_PATTERN = re.compile(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", re.ASCII)


class RepositoryId(NamedTuple):
    host: str
    # OWNER/NAME
    slug: str

    @property
    def is_github_hosted(self) -> bool:
        """False for a self-hosted GitHub Enterprise Server."""
        return self.host == "github.com" or self.host.endswith(".ghe.com")

    def matches_name(self, host: str | None, slug: str) -> bool:
        """Compare case-insensitively. A `host` of None matches any host."""
        return (host or self.host).lower() == self.host and slug.lower() == self.slug.lower()


def parse_repository_id(urls: Iterable[str]) -> RepositoryId | None:
    """Parse equivalent `urls` of one remote. Prefer the first whose host is a domain name, not an alias."""
    candidates = [
        RepositoryId((match["http_host"] or match["ssh_host"] or match["scp_host"]).lower(), match["slug"])
        for match in map(_REMOTE_URL_PATTERN.fullmatch, urls)
        if match
    ]
    repository_id = min(candidates, key=lambda candidate: "." not in candidate.host, default=None)
    if repository_id and repository_id.host in ("ssh.github.com", "www.github.com"):
        return repository_id._replace(host="github.com")
    return repository_id


def resolve_api_url(repository_id: RepositoryId, env: Mapping[str, str]) -> str:
    host = repository_id.host
    default_url = f"https://api.{host}" if repository_id.is_github_hosted else f"https://{host}/api/v3"
    url = env.get("GITHUB_API_URL") or default_url
    if not _API_URL_PATTERN.fullmatch(url):
        # The value is not quoted, because it may contain credentials.
        message = "GITHUB_API_URL is invalid. Expected a URL such as https://HOST/api/v3."
        raise ForgeError(StopReason.GITHUB_REFUSED, message)
    return url


def resolve_token(repository_id: RepositoryId, env: Mapping[str, str]) -> str:
    """Return the token for the repository's host, from `env` or else from `gh`.

    A remote can be on any forge, so another host gets a github.com token only if `env` configures that host.
    """
    host = repository_id.host
    names = [] if repository_id.is_github_hosted else ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]
    if repository_id.is_github_hosted or env.get("GITHUB_API_URL") or env.get("GH_HOST") == host:
        names += ["GH_TOKEN", "GITHUB_TOKEN"]
    token = next(filter(None, map(env.get, names)), "").strip() or _read_gh_token(host, env)
    # Validated here, because the HTTP client's error for an invalid header value would quote the token.
    if not re.fullmatch("[!-~]+", token):
        remedy = f"Set {names[0]}, or run: gh auth login --hostname {host}"
        raise ForgeError(StopReason.GITHUB_TOKEN_MISSING, f"There is no usable token for {host}. {remedy}")
    return token


def _read_gh_token(host: str, env: Mapping[str, str]) -> str:
    """Return the output of `gh auth token`, or "" if gh is missing or fails."""
    if not (gh_path := shutil.which("gh", path=env.get("PATH", ""))):
        return ""
    argv = [gh_path, "auth", "token", f"--hostname={host}"]
    try:
        result = subprocess.run(
            argv,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=GH_TIMEOUT_SECONDS,
            check=True,
        )
    except subprocess.SubprocessError, OSError:
        return ""
    return result.stdout.decode(errors="replace").strip()
