"""The constants and records of the fake GitHub server."""

from collections import defaultdict
from dataclasses import dataclass, field

HOST = "github.invalid"
SLUG = "acme/widget"
TOKEN = "a-dummy-token-for-the-stand-in"  # The recorded journals' environments contain this value.
CODEX, DEVIN = "chatgpt-codex-connector[bot]", "devin-ai-integration[bot]"


class Failure(Exception):
    """An HTTP error response. Underscores in the names of `headers` become hyphens."""

    def __init__(self, status, message, **headers):
        self.status, self.message = status, message
        self.headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}


@dataclass
class PullRequest:
    number: int
    branch: str
    base: str = "main"
    source: str = SLUG
    title: str = ""
    body: str = ""
    state: str = "open"
    draft: bool = False
    # A stale head to report, as GitHub does until it has processed a push.
    stale_head: str | None = None
    # By surface: "issue", "inline" or "review".
    comments: dict = field(default_factory=lambda: defaultdict(list))

    @property
    def url(self):
        return f"https://{HOST}/{SLUG}/pull/{self.number}"


@dataclass
class Issue:
    number: int
    title: str
    body: str | None = None
    state: str = "open"
    milestone: int | None = None
    labels: tuple = ()
    blocked_by: tuple = ()
    is_pull: bool = False
    repository: str = SLUG
