"""`retry`: a new run that continues some nodes of an ended one from their saved work."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from pydantic import Field

from crwd.api.handlers.start import open_plan, start_delivery
from crwd.api.launch import find_repeated_start
from crwd.api.lookup import RunLookup, require_node
from crwd.api.preflight import ResolvedProject, choose_milestone
from crwd.api.registry import register_handler
from crwd.api.requests import RunRequest, StartRequest, Text
from crwd.errors import Refusal
from crwd.journal.events import AnyEvent, NodeEscalated, WorkSaved
from crwd.journal.rows import PendingRow
from crwd.journal.state import RunState
from crwd.journal.state.nodes import Node
from crwd.journal.step_types import BuildStep
from crwd.model.agent_outputs import BuildReport
from crwd.model.plan import Milestone, Plan
from crwd.model.records import SavedWork
from crwd.model.regions import find_path_error, parse_region
from crwd.model.run_spec import DraftSpec, MilestoneSpec, NodeRetry
from crwd.model.stops import Escalation
from crwd.policy.commit_messages import update_description
from crwd.policy.delivery_proof import has_same_title
from crwd.protocol.responses import RunView


class Retry(StartRequest, RunRequest):
    nodes: tuple[str, ...] = Field(min_length=1)
    note: Text | None = None
    allow: tuple[str, ...] = ()


@register_handler(Retry)
def retry_nodes(runs: RunLookup, request: Retry) -> RunView:
    if repeated := find_repeated_start(runs, request):
        return repeated
    old = RunState(runs.journal, runs.resolve_run(request))
    if old.end:  # A notify command is told of the end just before the cleanup finishes.
        runs.wait_until_idle([old.id])
    spec = _require_retriable(old.load_new_events(), request)
    plan, resolved = _reopen_plan(runs, old, spec, request)
    milestone = _choose_current_milestone(old, spec, plan)
    choose_milestone(runs.journal, plan, resolved, milestone.id)  # Requires its predecessors.
    retries = {
        name: _build_retry(node, runs.journal.list_node_events(old.id, name), spec.retries.get(name))
        for name, node in old.nodes.items()
        if name in milestone.by_id and (node.can_be_retried or (name in spec.retries and not node.has_landed))
    }
    for name in retries:
        if not has_same_title(old.milestone.by_id[name], milestone.by_id[name]):
            retries[name] = NodeRetry(commit=None, escalation=None)
    for name in request.nodes:
        if name not in retries:
            raise Refusal("unknown_node", f"{spec.plan_file} no longer has the issue {name}.")
        retry = retries[name]
        if retry.commit and not resolved.repository.resolve_commit(retry.commit):
            raise Refusal(
                "work_deleted", f"The saved work of {name} was deleted. Run the plan again instead."
            )
        retries[name] = retry.model_copy(
            update={"note": request.note or retry.note, "allow": (*retry.allow, *request.allow)}
        )
    build_spec = partial(
        MilestoneSpec,
        plan=spec.plan,
        plan_file=spec.plan_file,
        cap=spec.cap,
        design=plan.design,
        retries=retries,
    )
    rows = [row for row in _iter_inherited_rows(old, request) if row.node in milestone.by_id]
    return start_delivery(
        runs,
        request,
        resolved,
        milestone,
        build_spec,
        token_budget=old.usage.token_budget,
        inherited_rows=rows,
    )


def _require_retriable(old: RunState, request: Retry) -> MilestoneSpec:
    if isinstance(old.spec, DraftSpec):
        raise Refusal(
            "not_escalated", f"Run {old.id} is a draft, and has no nodes. See: crwctl show {old.id}"
        )
    if not old.is_cleaned_up:
        raise Refusal("plan_live_run", f"Run {old.id} is still {old.status}. Wait for it, or cancel it.")
    if not isinstance(old.spec, MilestoneSpec):
        raise Refusal(
            "not_escalated", f"Run {old.id} is a land or a sync. Fix the cause, and repeat that command."
        )
    for name in request.nodes:
        require_node(old, name)
        if not (node := old.nodes[name]).can_be_retried:
            advice = (
                f" {node.cause.detail} Retry that one." if node.status == "blocked" and node.cause else ""
            )
            raise Refusal("not_escalated", f"{name} is {node.status}, so there is nothing to retry.{advice}")
    for region in request.allow:
        if error := find_path_error(parse_region(region).path):
            raise Refusal("bad_region", f"--allow {region!r} {error}.")
    return old.spec


def _reopen_plan(
    runs: RunLookup, old: RunState, spec: MilestoneSpec, request: Retry
) -> tuple[Plan, ResolvedProject]:
    """Read the plan's file as it is now. If it was deleted, nothing is newer than what `old` ran."""
    if (file := Path(spec.plan_file)).exists():
        return open_plan(runs, file, request.variables)
    plan = Plan(id=spec.plan, project=spec.project, design=spec.design, milestones=(old.milestone,))
    return plan, ResolvedProject.from_project(spec.project, request.variables)


def _choose_current_milestone(old: RunState, spec: MilestoneSpec, plan: Plan) -> Milestone:
    milestone = next((other for other in plan.milestones if other.id == spec.milestone), None)
    if plan.id != spec.plan or not milestone:
        message = f"{spec.plan_file} no longer has the milestone {spec.milestone} of the plan {spec.plan}."
        raise Refusal("plan_changed", f"{message} Run the plan instead.")
    # A `plan update` may have come from another file. Unlike the mtime, the ctime cannot be set back.
    file = Path(spec.plan_file)
    return milestone if file.exists() and file.stat().st_ctime > old.started_at else old.milestone


def _build_retry(node: Node, node_events: Iterable[AnyEvent], inherited: NodeRetry | None) -> NodeRetry:
    """Return where the old run left `node`, on top of what that run `inherited` for it."""
    retry = inherited or NodeRetry(commit=None, escalation=None)
    if work := _get_last_work(node):
        base = node.work_bases.get(work.commit or "") or retry.base
        description = _describe_work(node_events, retry.description)
        retry = retry.model_copy(
            update={"commit": work.commit, "base": base, "description": description, "escalation": None}
        )
    if isinstance(node.cause, Escalation):
        retry = retry.model_copy(update={"escalation": node.cause})
    return retry


def _describe_work(node_events: Iterable[AnyEvent], description: str) -> str:
    for event in node_events:
        if isinstance(event, BuildStep) and event.payload.status == "completed":
            report = event.payload.parse_output(BuildReport)
            if report.outcome not in ("needs_research", "blocked_scope"):
                description = update_description(description, report.summary)
    return description


def _iter_inherited_rows(old: RunState, request: Retry) -> Iterator[PendingRow]:
    """Keep the other escalated nodes escalated: building them again would pay for what was not requested."""
    for name, node in old.nodes.items():
        if name not in request.nodes and isinstance(node.cause, Escalation):
            yield NodeEscalated.create_row(request.id, node.cause, node=name)
            if work := _get_last_work(node):
                yield WorkSaved.create_row(request.id, work, node=name)


def _get_last_work(node: Node) -> SavedWork | None:
    saved = [work for work in node.saved if not work.is_side_work]
    if saved and saved[-1].why in ("escalated", "cancelled"):
        return saved[-1]
    return SavedWork(why="escalated", commit=node.commit.commit, ref=node.commit.ref) if node.commit else None
