"""The requests that start a run from a plan file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from crwd.api.launch import find_repeated_start, launch_run
from crwd.api.lookup import RunLookup
from crwd.api.preflight import ResolvedProject, choose_milestone, read_settings
from crwd.api.registry import register_handler
from crwd.api.requests import Count, FilePath, StartRequest, Text
from crwd.errors import PlanError, Refusal
from crwd.journal.rows import PendingRow
from crwd.model.plan import Milestone, Plan
from crwd.model.run_spec import (
    DeliverySpec,
    LandRequest,
    LandSpec,
    MilestoneSpec,
    SyncSpec,
    get_sync_plan_id,
    require_delivery,
)
from crwd.protocol.responses import RunView
from crwd.tools.config import read_config
from crwd.tools.plan_file import read_plan

MAX_FIX_ROUND_DIGITS = 9


class PlanRequest(StartRequest):
    plan: FilePath

    @property
    def plan_file(self) -> str:
        return str(Path(self.cwd, self.plan))


class Run(PlanRequest):
    milestone: str | None = None
    cap: Count | None = None
    token_budget: Count | None = None


@register_handler(Run)
def start_milestone(runs: RunLookup, request: Run) -> RunView:
    plan, resolved = open_plan(runs, Path(request.plan_file), request.variables)
    milestone = choose_milestone(runs.journal, plan, resolved, request.milestone)
    build_spec = partial(
        MilestoneSpec,
        plan=plan.id,
        plan_file=request.plan_file,
        cap=request.cap or plan.cap,
        design=plan.design,
    )
    return start_delivery(runs, request, resolved, milestone, build_spec, token_budget=request.token_budget)


class Land(PlanRequest):
    issue: str
    head: str
    authors: tuple[Text, ...] = ()
    fix_round: str = "0"


@register_handler(Land)
def start_landing(runs: RunLookup, request: Land) -> RunView:
    fix_round = request.fix_round
    if not (fix_round.isascii() and fix_round.isdigit() and len(fix_round) <= MAX_FIX_ROUND_DIGITS):
        raise Refusal("fix_round_invalid", f"--fix-round takes 0, 1, 2 and so on, not {fix_round!r}.")
    plan, resolved = open_plan(runs, Path(request.plan_file), request.variables)
    if not (
        milestone := next(
            (milestone for milestone in plan.milestones if request.issue in milestone.by_id), None
        )
    ):
        raise Refusal("unknown_node", f"The plan has no issue {request.issue!r}.")
    # HEAD means that of the working tree in which the command was typed.
    repository, root = resolved.repository, resolved.project.repo
    is_in_worktree = any(
        Path(request.cwd).is_relative_to(worktree) for worktree in repository.list_worktrees()
    )
    if not (head := repository.resolve_commit(request.head, Path(request.cwd if is_in_worktree else root))):
        raise Refusal("head_unresolved", f"git finds no commit {request.head!r} in {root}.")
    land = LandRequest(head=head, authors=tuple(dict.fromkeys(request.authors)), fix_round=int(fix_round))
    single_issue = milestone.with_issues((milestone.by_id[request.issue],))
    return start_delivery(
        runs,
        request,
        resolved,
        single_issue,
        partial(LandSpec, plan=plan.id, plan_file=request.plan_file, land=land),
    )


class Sync(PlanRequest):
    pass


@register_handler(Sync)
def start_sync(runs: RunLookup, request: Sync) -> RunView:
    plan, resolved = open_plan(runs, Path(request.plan_file), request.variables)
    project = resolved.project
    if not (
        head := resolved.repository.resolve_commit(project.base, Path(project.repo)) if project.base else None
    ):
        raise PlanError(f"There is no base to merge into {project.target}. Set `base` in the plan.")
    build_spec = partial(SyncSpec, plan=get_sync_plan_id(plan.id), plan_file=request.plan_file, head=head)
    return start_delivery(runs, request, resolved, SyncSpec.build_milestone(project), build_spec)


def start_delivery(
    runs: RunLookup,
    request: StartRequest,
    resolved: ResolvedProject,
    milestone: Milestone,
    build_spec: Callable[..., DeliverySpec],
    *,
    token_budget: int | None = None,
    inherited_rows: Sequence[PendingRow] = (),
) -> RunView:
    """Run the last checks, and launch. `build_spec` takes the fields that all kinds of delivery share."""
    if repeated := find_repeated_start(runs, request):
        return repeated
    resolved.require_verify()
    resolved.require_isolation(milestone)
    spec = build_spec(
        milestone=milestone.id,
        project=resolved.project,
        git_dir=str(resolved.repository.git_dir),
        start=resolved.tip,
        fork_point=resolved.find_fork_point(),
        token_budget=token_budget or read_config(runs.paths.config).limits.token_budget,
        started_by=request.started_by,
    )
    settings = read_settings(runs.paths, resolved.environment, spec.required_roles)
    if request.take_over or all(
        run.final_state for run in runs.journal.list_plan_runs(spec.plan, spec.git_dir)
    ):
        resolved.require_unused_target()
        if isinstance(spec, MilestoneSpec):
            resolved.require_forge_access()
        resolved.create_target()
    return launch_run(runs, request, spec, milestone, settings, resolved.environment, inherited_rows)


def open_plan(runs: RunLookup, file: Path, variables: dict[str, str]) -> tuple[Plan, ResolvedProject]:
    plan = read_plan(file)
    resolved = ResolvedProject.from_project(plan.project, variables)
    earlier_runs = runs.journal.list_plan_runs(plan.id, str(resolved.repository.git_dir))
    # The default base is the branch that the target started from, whichever is checked out now.
    if not plan.project.base and resolved.target_exists and earlier_runs:
        earlier = require_delivery(runs.journal.get_start_event(earlier_runs[0].id).payload).project
        if earlier.target == resolved.project.target:
            resolved = replace(resolved, project=resolved.project.model_copy(update={"base": earlier.base}))
    return plan, resolved
