"""The REST and GraphQL handlers of the fake GitHub server. Each takes the server as `github`."""

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

import graphql

from tests.support.github_description import GRAPHQL_SCHEMA
from tests.support.github_models import HOST, SLUG, Failure


class Route(NamedTuple):
    # Matches "METHOD PATH", where PATH is relative to /repos/OWNER/NAME.
    pattern: str
    # The name of githubkit's generated method.
    operation: str
    handler: Callable
    # The key of the list, if a page is a JSON object.
    items_key: str | None


_ROUTES = []


def register_route(pattern, operation, items_key=None):
    def register_handler(handler):
        _ROUTES.append(Route(pattern, operation, handler, items_key))
        return handler

    return register_handler


def match_route(method, subpath):
    """Return the route for the request, and its path parameters."""
    for route in _ROUTES:
        if match := re.fullmatch(route.pattern, f"{method} {subpath}"):
            return route, match.groups()
    raise LookupError(f"No route matches {method} {subpath}")


@register_route("GET ", "repos.get")
def get_repository(github, slug):
    return {"full_name": slug, "default_branch": "main"}


@register_route("GET /pulls", "pulls.list")
def list_pulls(github, state, base, head=None):
    return [
        get_pull(github, pull.number)
        for pull in reversed(github.pulls)
        if state in ("all", pull.state) and base == pull.base
        if head in (None, f"{pull.source.partition('/')[0]}:{pull.branch}")
    ]


@register_route("POST /pulls", "pulls.create")
def create_pull(github, head, base, title, body, head_repo=SLUG):
    owner, _, branch = head.partition(":")
    head_exists = head_repo.startswith(f"{owner}/") and branch in github.list_branches(head_repo)
    if not head_exists or base not in github.list_branches() or list_pulls(github, "open", base, head):
        raise Failure(422, "Validation Failed")
    pull = github.add_pull(branch, base=base, source=head_repo, title=title, body=body)
    return get_pull(github, pull.number)


@register_route(r"GET /pulls/(\d+)", "pulls.get")
def get_pull(github, number):
    pull = _require_pull(github, number)
    return {
        "number": pull.number,
        "node_id": f"PR_{pull.number}",
        "html_url": pull.url,
        "state": "open" if pull.state == "open" else "closed",
        "merged_at": "2027-01-01T00:00:00Z" if pull.state == "merged" else None,
        "draft": pull.draft,
        "body": pull.body or None,
        "base": {"ref": pull.base},
        "head": {"ref": pull.branch, "sha": github.get_head(pull), "repo": {"full_name": pull.source}},
    }


@register_route(r"PATCH /pulls/(\d+)", "pulls.update")
def update_pull(github, number, body):
    _require_pull(github, number).body = body
    return get_pull(github, number)


@register_route(r"GET /pulls/(\d+)/files", "pulls.list_files")
def list_files(github, number):
    pull = _require_pull(github, number)
    revisions = f"{pull.base}...{pull.branch}"
    changes = github.harness.run_git("diff", "-M", "--name-status", revisions, cwd=github.get_bare_path())
    # A line is the status, the old path if the file was renamed, and the path.
    path_lists = (line.split("\t")[:0:-1] for line in changes.splitlines())
    return [dict(zip(("filename", "previous_filename"), paths, strict=False)) for paths in path_lists]


@register_route(r"GET /pulls/(\d+)/comments", "pulls.list_review_comments")
def list_review_comments(github, number):
    return _require_pull(github, number).comments["inline"]


@register_route(r"GET /pulls/(\d+)/reviews", "pulls.list_reviews")
def list_reviews(github, number):
    return _require_pull(github, number).comments["review"]


@register_route(r"GET /issues/(\d+)/comments", "issues.list_comments")
def list_issue_comments(github, number):
    return _require_pull(github, number).comments["issue"]


@register_route(r"POST /issues/(\d+)/comments", "issues.create_comment")
def create_issue_comment(github, number, body):
    return github.add_comment(_require_pull(github, number), "issue", "me", body)


@register_route("GET /milestones", "issues.list_milestones")
def list_milestones(github, state):
    milestones = enumerate(github.milestones, 1)
    return [{"number": number, "title": title, "state": "open"} for number, title in milestones]


@register_route("GET /labels/([^/]+)", "issues.get_label")
def get_label(github, name):
    if all(unquote(name) not in issue.labels for issue in github.issues.values()):
        raise Failure(404, "Not Found")
    return {"name": unquote(name)}


@register_route("GET /issues", "issues.list_for_repo")
def list_issues(github, state, sort, direction, milestone=None, labels=None):
    return [
        _serialize_issue(github, issue)
        for _, issue in sorted(github.issues.items())
        if issue.state == state
        and milestone in (None, str(issue.milestone))
        and labels in (None, *issue.labels)
    ]


@register_route(r"GET /issues/(\d+)", "issues.get")
def get_issue(github, number):
    if int(number) not in github.issues:
        raise Failure(404, "Not Found")
    return _serialize_issue(github, github.issues[int(number)])


@register_route(r"GET /issues/(\d+)/dependencies/blocked_by", "issues.list_dependencies_blocked_by")
def list_blockers(github, number):
    return [_serialize_issue(github, blocker) for blocker in github.issues[int(number)].blocked_by]


@register_route(r"GET /commits/(\w+)/check-runs", "checks.list_for_ref", items_key="check_runs")
def list_check_runs(github, commit, filter):
    return [
        {
            "id": index,
            "name": name,
            "status": "completed" if conclusion else "queued",
            "conclusion": conclusion,
        }
        for index, (name, conclusion) in enumerate(github.check_runs)
    ]


@register_route(r"GET /commits/(\w+)/status", "repos.get_combined_status_for_ref", items_key="statuses")
def list_statuses(github, commit):
    return [{"context": name, "state": state} for name, state in github.statuses]


def execute_graphql(github, request):
    def resolve_node(_, id):
        is_queued = any(number == int(id.removeprefix("PR_")) for number, _ in github.queue)
        return {
            "__typename": "PullRequest",
            "isInMergeQueue": is_queued,
            "isMergeQueueEnabled": github.has_queue,
        }

    def enqueue_pull(_, input):
        pull = _require_pull(github, input["pullRequestId"].removeprefix("PR_"))
        if not github.has_queue or input["expectedHeadOid"] != github.get_head(pull):
            raise graphql.GraphQLError("The pull request cannot be queued at that head")
        github.queue.append((pull.number, input["expectedHeadOid"]))
        return {"mergeQueueEntry": {"id": "MQE_1"}}

    assert not graphql.validate(GRAPHQL_SCHEMA, graphql.parse(request["query"]))
    resolvers = {"node": resolve_node, "enqueuePullRequest": enqueue_pull}
    return graphql.graphql_sync(
        GRAPHQL_SCHEMA, request["query"], resolvers, None, request["variables"]
    ).formatted


def _require_pull(github, number):
    if not 0 < int(number) <= len(github.pulls):
        raise Failure(404, "Not Found")
    return github.pulls[int(number) - 1]


def _serialize_issue(github, issue):
    payload = {name: getattr(issue, name) for name in ("number", "title", "body", "state")}
    payload["repository_url"] = f"https://{HOST}/api/v3/repos/{issue.repository}"
    if issue.is_pull:
        payload["pull_request"] = {"url": f"https://{HOST}/api/v3/repos/{SLUG}/pulls/{issue.number}"}
    elif github.has_dependencies:
        payload["issue_dependencies_summary"] = {
            "blocked_by": sum(blocker.state == "open" for blocker in issue.blocked_by),
            "total_blocked_by": len(issue.blocked_by),
        }
    return payload
