"""The requests that return a plan to edit: a starter, a draft or an import. The client writes the file."""

from typing import Any, Self

from pydantic import model_validator

from crwd.api.launch import find_repeated_start, launch_run
from crwd.api.lookup import RunLookup
from crwd.api.plan_template import NonEmptyText, PlanOutputRequest, PlanTemplate
from crwd.api.preflight import read_settings
from crwd.api.registry import register_handler
from crwd.api.requests import RunRequest, StartRequest
from crwd.errors import Refusal, RepositoryError
from crwd.journal.store import JournalReader
from crwd.model.base import Model
from crwd.model.run_spec import DraftSpec
from crwd.protocol.responses import NewPlan, RunView
from crwd.tools.forges.github import GitHubClient
from crwd.tools.git.remote import choose_remote, get_pull_remote, list_remotes
from crwd.tools.plan_file.schema import build_plan_schema
from crwd.tools.plan_file.writer import IssueDraft, PlanDraft, to_slug
from crwd.views.documents import find_draft
from crwd.workflows.plan_import import import_issues
from crwd.workflows.pull_request.publisher import require_repository_id
from crwd.workflows.run.draft import get_draft_plan_id

EXAMPLE_ISSUE = IssueDraft(
    id="example",
    title="Say in the README how to run the tests",
    description="A newcomer should find the command without reading any other file.",
    criteria=["The README gives the command that runs the tests"],
    regions=["README.md"],
    comments=["Replace this issue with your own."],
)


class Init(PlanOutputRequest):
    pass


@register_handler(Init)
def create_starter_plan(_: RunLookup, request: Init) -> NewPlan:
    template = PlanTemplate.from_request(request, request.cwd, keeps_settings=False)
    # The file's name is the plan's id, unless it cannot be part of a branch name.
    stem = template.file.stem if template.file else ""
    needs_id = stem and template.repository.find_branch_name_error(f"bundle/{stem}")
    return template.fill_issues(
        PlanDraft([EXAMPLE_ISSUE], plan=(to_slug(stem) or "plan") if needs_id else "")
    )


class Draft(PlanOutputRequest, StartRequest):
    goal: NonEmptyText
    fresh: bool = False


@register_handler(Draft)
def start_draft(runs: RunLookup, request: Draft) -> RunView:
    """Return the live draft of the goal, one that has succeeded from this commit, or a new one."""
    if repeated := find_repeated_start(runs, request):
        return repeated
    template = PlanTemplate.from_request(request, request.cwd)
    template.fill_issues(PlanDraft([EXAMPLE_ISSUE]))  # Invalid settings are refused before the paid call.
    template.repository.check_usable()
    if not (head := template.repository.resolve_commit("HEAD", template.root)):
        raise RepositoryError(f"{template.root} is on a branch that has no commit yet.")
    plan, git_dir = get_draft_plan_id(request.goal), str(template.repository.git_dir)
    if not request.fresh and (existing := _find_existing_draft(runs.journal, plan, git_dir, head)):
        return {**runs.build_view(existing), "attached": True}
    settings = read_settings(runs.paths, template.environment, DraftSpec.required_roles)
    spec = DraftSpec(
        plan=plan,
        git_dir=git_dir,
        start=head,
        token_budget=settings.limits.token_budget,
        started_by=request.started_by,
        repo=str(template.root),
        goal=request.goal,
    )
    return launch_run(
        runs,
        request.model_copy(update={"take_over": request.fresh}),
        spec,
        None,
        settings,
        template.environment,
    )


def _find_existing_draft(journal: JournalReader, plan: str, git_dir: str, head: str) -> str | None:
    for run in journal.list_plan_runs(plan, git_dir):
        if not run.final_state or (
            find_draft(journal, run.id) and journal.get_start_event(run.id).payload.start == head
        ):
            return run.id
    return None


class Drafted(PlanOutputRequest, RunRequest):
    pass


@register_handler(Drafted)
def render_drafted_plan(runs: RunLookup, request: Drafted) -> NewPlan:
    with runs.lock_state(runs.resolve_run(request)) as state:
        run, spec, status = state.id, state.spec, state.status
    if not (draft := find_draft(runs.journal, run)):
        problem = (
            f"is {status}, and has drafted nothing"
            if isinstance(spec, DraftSpec)
            else "delivers a plan, and drafts none"
        )
        raise Refusal("no_draft", f"Run {run} {problem}. See: crwctl show {run}")
    plan = PlanTemplate.from_request(request, spec.repo).fill_issues(PlanDraft.from_agent_output(draft))
    return {**plan, "run": run, "assumptions": list(draft.assumptions)}


class Import(PlanOutputRequest):
    milestone: NonEmptyText | None = None
    label: NonEmptyText | None = None

    @model_validator(mode="after")
    def _require_one_selection(self) -> Self:
        if (self.milestone is None) == (self.label is None):
            raise ValueError("give either a milestone or a label")
        return self


@register_handler(Import)
def import_plan(_: RunLookup, request: Import) -> NewPlan:
    template = PlanTemplate.from_request(request, request.cwd)
    repository, variables = template.repository, template.environment.variables
    if not list_remotes(repository):
        raise Refusal("remote_missing", "Issues are read from a remote. Add it: git remote add origin URL")
    client = GitHubClient(require_repository_id(choose_remote(repository)), variables)
    info = client.get_repository()
    base = template.settings.get("pr_base") or info.default_branch
    # In a fork, the issues are in the repository that will get the pull request.
    if (upstream := require_repository_id(get_pull_remote(repository, base))) != client.repository_id:
        client = GitHubClient(upstream, variables)
        info = client.get_repository()
    draft, warnings = import_issues(client, info, milestone=request.milestone, label=request.label)
    if base != info.default_branch:
        warnings.append(f"GitHub closes issues only by a merge into {info.default_branch}, not into {base}.")
    # If the target started from another branch, the pull request would include that branch's commits.
    return template.fill_issues(
        draft, *warnings, pr_base=base, base=base if repository.get_branch_tip(base) else None
    )


class PlanSchema(Model):
    pass


@register_handler(PlanSchema)
def get_plan_schema(_: RunLookup, __: PlanSchema) -> dict[str, Any]:
    return dict(build_plan_schema())
