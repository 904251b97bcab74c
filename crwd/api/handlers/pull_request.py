"""`crwctl pr`: the steps of a pull request, one at a time."""

import re
import threading
from pathlib import Path
from typing import Annotated, cast

from pydantic import Field

from crwd.api.lookup import RunLookup
from crwd.api.preflight import open_repository
from crwd.api.registry import register_handler
from crwd.api.requests import Count, EnvironmentRequest
from crwd.errors import Refusal
from crwd.journal.state import RunState
from crwd.journal.step_types import CrosscheckStep
from crwd.policy.bot_review import BotStatus, Disposition, NonBlankText
from crwd.policy.final_gate import CloseResult
from crwd.policy.merge_readiness import PullRequestState, find_close_blocker, find_pull_request_blocker
from crwd.protocol import responses
from crwd.tools.execution.environment import Environment
from crwd.tools.forges.github import GitHubClient, parse_repository_id
from crwd.tools.git.remote import Remote, choose_remote, list_remotes
from crwd.tools.git.repository import Repository
from crwd.workflows.pull_request.merge_decision import MergeContext, decide_merge
from crwd.workflows.pull_request.publisher import BranchPublisher, require_repository_id
from crwd.workflows.pull_request.rendering import PullRequestContent, PullRequestRenderer
from crwd.workflows.pull_request.review_record import get_record_file, refresh_review_record, write_record

DEFAULT_BASE = "dev"

_PULL_REQUEST_REFERENCE = re.compile(
    r"(?:(?:https?://(?P<host>[^/]+)/)?(?P<slug>[\w.-]+/[\w.-]+)(?:#|/pull/)|#?)(?P<number>\d{1,10})(?:[/#?].*)?",
    re.ASCII,
)
# A request posts only what it finds missing, so two at once would both post it.
_POST_LOCK = threading.Lock()


class CheckoutRequest(EnvironmentRequest):
    checkout: str = "."

    @property
    def directory(self) -> Path:
        return Path(self.cwd, self.checkout)


class PullRequestCommand(CheckoutRequest):
    # A URL, OWNER/NAME#NUMBER, or a number.
    pr: str
    head: Annotated[str, Field(pattern="^([0-9a-f]{40}|[0-9a-f]{64})$")]
    record: str | None = None

    def choose_record_file(self, default: Path) -> Path:
        return Path(self.cwd, self.record) if self.record else default


class PrBranch(CheckoutRequest):
    milestone: str
    base: str | None = None
    name: str | None = None


@register_handler(PrBranch)
def create_bundle_branch(_: RunLookup, request: PrBranch) -> responses.BundleBranch:
    repository = open_repository(request.directory, request.variables)[0]
    name = request.name or f"bundle/{request.milestone}"
    default_base = (
        DEFAULT_BASE
        if repository.get_branch_tip(DEFAULT_BASE)
        else repository.get_current_branch(request.directory)
    )
    base = request.base or default_base
    if not base or not (base_tip := repository.get_branch_tip(base)):
        raise Refusal(
            "base_missing", f"There is no local branch {base or DEFAULT_BASE}. Name one with --base."
        )
    if error := "it is the base" if name == base else repository.find_branch_name_error(name):
        raise Refusal("bad_branch", f"{name!r} cannot be the branch: {error}.")
    is_created = not repository.get_branch_tip(name) and repository.move_branch(
        name, base_tip, None, "crwd: create"
    )
    tip = repository.get_branch_tip(name)
    if not tip or not repository.is_ancestor(base_tip, tip):
        raise Refusal(
            "branch_behind",
            f"{name} exists and lacks the tip of {base}. Merge that in (crwctl sync), or use --name.",
        )
    return {"branch": name, "base": base, "tip": tip, "created": is_created}


class PrOpenRun(EnvironmentRequest):
    run: str
    checkout: str | None = None
    base: str | None = None


@register_handler(PrOpenRun)
def open_run_pull_request(runs: RunLookup, request: PrOpenRun) -> responses.OpenedPull:
    state = RunState(runs.journal, runs.resolve_name(request.run, request.cwd))
    close, project = _require_close(runs, state), state.delivery.project
    repository, environment = open_repository(
        Path(request.cwd, request.checkout or project.repo), request.variables
    )
    if not repository.resolve_commit(close.tip):
        raise Refusal(
            "head_unresolved", f"{repository.git_dir} lacks {close.tip[:12]}, at which the run closed."
        )
    if not (base := request.base or project.pr_base or project.base):
        raise Refusal("base_missing", "The plan names no base. Name one with --base.")
    content = PullRequestRenderer(runs.paths, runs.journal, repository, environment, state.id).render_run(
        state, close
    )
    return _publish_branch(
        BranchPublisher.from_branches(repository, environment, project.target, base), close.tip, content
    )


class PrOpenText(CheckoutRequest):
    issues: tuple[NonBlankText, ...] = Field(min_length=1)
    title: str
    body: str = ""
    branch: str | None = None
    base: str | None = None


@register_handler(PrOpenText)
def open_text_pull_request(runs: RunLookup, request: PrOpenText) -> responses.OpenedPull:
    repository, environment = open_repository(request.directory, request.variables)
    branch = request.branch or repository.get_current_branch(request.directory)
    if not branch or not (tip := repository.get_branch_tip(branch)):
        raise Refusal(
            "bad_branch",
            f"There is no local branch {branch or 'checked out'} to push. Name one with --branch.",
        )
    renderer = PullRequestRenderer(runs.paths, runs.journal, repository, environment)
    content = renderer.render_user_text(request.title, request.body, request.issues)
    base = request.base or _get_default_base(repository, environment)
    return _publish_branch(BranchPublisher.from_branches(repository, environment, branch, base), tip, content)


class PrComments(PullRequestCommand):
    bots: BotStatus | None = None
    round: Count | None = None
    dispositions: tuple[Disposition, ...] = ()


@register_handler(PrComments)
def review_bot_comments(runs: RunLookup, request: PrComments) -> responses.ReviewRecord:
    context = _load_merge_context(request, *open_repository(request.directory, request.variables))
    file = request.choose_record_file(get_record_file(runs.paths, context.pull))
    record = refresh_review_record(
        context.client,
        context.pull,
        file,
        round_number=request.round,
        bots=request.bots,
        dispositions=request.dispositions,
    )
    return cast(
        responses.ReviewRecord,
        record.model_dump(mode="json") | {"unresolved": record.unresolved, "record": str(file)},
    )


class PrDecide(PullRequestCommand):
    release_impact: NonBlankText
    update_base: bool = False
    allow_no_checks: bool = False


@register_handler(PrDecide)
def decide_pull_request(runs: RunLookup, request: PrDecide) -> responses.Decision:
    repository, environment = open_repository(request.directory, request.variables)
    renderer = PullRequestRenderer(runs.paths, runs.journal, repository, environment)
    renderer.require_no_leak("release impact", request.release_impact)
    with _POST_LOCK:
        context = _load_merge_context(request, repository, environment)
        decision = decide_merge(
            context,
            renderer,
            request.release_impact,
            update_base=request.update_base,
            allow_no_checks=request.allow_no_checks,
        )
        file = request.choose_record_file(
            runs.paths.state / "decisions" / f"pr-{context.pull.number}-{request.head}.json"
        )
        write_record(file, decision)
    return cast(responses.Decision, decision.model_dump(mode="json") | {"record": str(file)})


def _require_close(runs: RunLookup, state: RunState) -> CloseResult:
    if not state.end:
        raise Refusal("plan_live_run", f"Run {state.id} is still {state.status}. Wait for it, or cancel it.")
    if not runs.journal.list_events(state.id, CrosscheckStep):
        message = f"Run {state.id} made no crosscheck. Open the pull request from a text, with --issue."
        raise Refusal("crosscheck_missing", message)
    # The close's tip is pushed even if the branch has moved since.
    close = state.close.result
    if blocker := find_close_blocker(close, state.close.report, close.tip if close else ""):
        raise Refusal(blocker.reason, f"{blocker.detail} See: crwctl show {state.id}")
    assert close
    return close


def _publish_branch(
    publisher: BranchPublisher, tip: str, content: PullRequestContent
) -> responses.OpenedPull:
    publisher.require_base()
    publisher.push_tip(tip)
    with _POST_LOCK:
        pull, is_reused = publisher.ensure_pull_request(tip, content)
    _require_open_at(pull, tip)
    return {
        "number": pull.number,
        "url": pull.url,
        "head": pull.head,
        "branch": publisher.branch,
        "base": publisher.base,
        "reused": is_reused,
    }


def _require_open_at(pull: PullRequestState, head: str) -> None:
    if blocker := find_pull_request_blocker(pull, head):
        raise Refusal(blocker.reason, blocker.detail)


def _get_default_base(repository: Repository, environment: Environment) -> str:
    remote = choose_remote(repository)
    if remote.get_branch_tip(DEFAULT_BASE):
        return DEFAULT_BASE
    return GitHubClient(require_repository_id(remote), environment.variables).get_repository().default_branch


def _load_merge_context(
    request: PullRequestCommand, repository: Repository, environment: Environment
) -> MergeContext:
    if not (reference := _PULL_REQUEST_REFERENCE.fullmatch(request.pr)):
        raise Refusal("bad_request", f"--pr takes a URL, OWNER/NAME#NUMBER or a number, not {request.pr!r}.")
    slug = reference["slug"]
    remote = _find_remote(repository, reference["host"], slug) if slug else choose_remote(repository)
    client = GitHubClient(require_repository_id(remote), environment.variables)
    pull = client.get_pull_request(int(reference["number"]))
    _require_open_at(pull, request.head)
    return MergeContext(client, remote, pull)


def _find_remote(repository: Repository, host: str | None, slug: str) -> Remote:
    """Choose only a configured remote, so that a pasted link cannot send the token to another host."""
    for remote in list_remotes(repository):
        if (repository_id := parse_repository_id(remote.list_urls())) and repository_id.matches_name(
            host, slug
        ):
            return remote
    location = f"{slug} on {host}" if host else slug
    raise Refusal("remote_missing", f"No remote of this checkout points to {location}. Use --checkout DIR.")
