"""A fake GitHub server on loopback, backed by real bare repositories."""

import json
import re
import threading
import traceback
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import override
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.github_api import execute_graphql, match_route
from tests.support.github_description import RestDescription, complete_response
from tests.support.github_models import CODEX, DEVIN, HOST, SLUG, TOKEN, Failure, Issue, PullRequest

__all__ = ["CODEX", "DEVIN", "HOST", "SLUG", "TOKEN", "Failure", "FakeGitHub", "Issue"]

# Small enough that most lists have several pages.
PAGE_SIZE = 2


class FakeGitHub(ThreadingHTTPServer):
    """Serves the repository `SLUG` at an Enterprise Server's paths, and adds it as the harness's `origin`."""

    daemon_threads = True

    def __init__(self, harness):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.harness = harness
        self.env = {"GH_TOKEN": TOKEN, "GITHUB_API_URL": f"http://127.0.0.1:{self.server_port}/api/v3"}
        self.pulls = []
        self.issues = {}  # By number.
        self.milestones = []  # Titles. Their numbers start at 1.
        self.check_runs = [("test", "success")]  # (name, conclusion or None), for every commit.
        self.statuses = []  # (name, state), for every commit.
        self.queue = []  # (pull request number, head)
        self.has_queue = True
        self.has_dependencies = True
        self.failures = defaultdict(list)  # By operation: the `Failure`s for its next requests.
        self.before_response = {}  # By operation: a callback that runs once, before the response is sent.
        self.requests = []  # The operation of each request.
        self.errors = []  # The tracebacks of the server's own exceptions.
        self._description, self._lock, self._comment_ids = RestDescription(), threading.Lock(), count(1)
        harness.run_git("config", f"url.{harness.root}/hub/.insteadOf", f"https://{HOST}/")
        self.add_remote("origin", SLUG)

    def add_remote(self, name, slug):
        self.harness.run_git("clone", "--quiet", "--bare", ".", str(self.get_bare_path(slug)))
        self.harness.run_git("remote", "add", name, f"https://{HOST}/{slug}.git")

    def get_bare_path(self, slug=SLUG):
        """Return the path of the bare repository for `slug`."""
        return self.harness.root / "hub" / f"{slug}.git"

    def list_branches(self, slug=SLUG):
        """Return the tip of each branch of `slug`, by name."""
        output = self.harness.run_git(
            "for-each-ref", "--format=%(refname:short) %(objectname)", cwd=self.get_bare_path(slug)
        )
        return dict(line.split() for line in output.splitlines())

    def get_head(self, pull):
        """Return the head that the API reports for `pull`."""
        return pull.stale_head or self.list_branches(pull.source)[pull.branch]

    def add_pull(self, branch, **fields):
        self.pulls.append(PullRequest(len(self.pulls) + 1, branch, **fields))
        return self.pulls[-1]

    def add_issue(self, number, body=None, **fields):
        self.issues[number] = Issue(number, **{"title": f"Issue {number}", "body": body, **fields})
        return self.issues[number]

    def add_comment(self, pull, surface, author, body, **location):
        """Add a comment to `pull`. `location` is the `path` and `line` of an inline comment."""
        comment = {
            "id": next(self._comment_ids),
            "user": {"login": author},
            "body": body,
            "html_url": pull.url,
        }
        pull.comments[surface].append(comment | location)
        return comment

    def build_response(self, method, target, authorization, body):
        """Return the status, headers and JSON body of the response."""
        with self._lock:
            try:
                response = self._dispatch_request(method, urlsplit(target), authorization, body)
            except Failure as failure:
                return failure.status, failure.headers, {"message": failure.message}
            callback = self.before_response.pop(self.requests[-1], None)
        if callback:
            callback()
        return response

    def _dispatch_request(self, method, url, authorization, body):
        if url.path == "/api/graphql":
            self._admit_request("graphql", authorization)
            return 200, {}, execute_graphql(self, body)
        path, query = url.path.removeprefix("/api/v3"), dict(parse_qsl(url.query))
        owner, name, subpath = re.fullmatch("/repos/([^/]+)/([^/]+)(.*)", path).groups()
        route, path_parameters = match_route(method, subpath)
        self._admit_request(route.operation, authorization)
        response_model = self._description.validate_request(
            route.operation, method, unquote(path), [owner, name, *path_parameters], query, body
        )
        slug = f"{owner}/{name}"
        if not self.get_bare_path(slug).exists() or (slug != SLUG and subpath):
            raise Failure(404, "Not Found")
        page = int(query.pop("page", 1))
        query.pop("per_page", None)
        payload = route.handler(self, *(path_parameters if subpath else [slug]), **query, **body or {})
        headers = {}
        if isinstance(payload, list):
            if len(payload) > page * PAGE_SIZE:
                headers["Link"] = f'<https://{HOST}{url.path}?page={page + 1}>; rel="next"'
            items = payload[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
            payload = {route.items_key: items} if route.items_key else items
        return 201 if method == "POST" else 200, headers, complete_response(response_model, payload)

    def _admit_request(self, operation, authorization):
        """Record the request, and raise a `Failure` if its token is invalid or the test has queued one."""
        self.requests.append(operation)
        if authorization != f"token {TOKEN}":
            raise Failure(401, "Bad credentials")
        if self.failures[operation]:
            raise self.failures[operation].pop(0)


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            request = self.command, self.path, self.headers["Authorization"], json.loads(content or "null")
            status, headers, payload = self.server.build_response(*request)
        except Exception:
            self.server.errors.append(traceback.format_exc())
            status, headers, payload = 400, {}, {"message": self.server.errors[-1]}
        try:
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(payload).encode())
        except ConnectionError:
            pass  # The test killed the daemon during the request.

    do_POST = do_PATCH = do_GET

    @override
    def log_message(self, *_):
        pass
