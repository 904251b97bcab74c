"""What a run of a plan would do, with no call to an agent."""

from itertools import islice
from pathlib import Path

from crwd.api.handlers.roles import build_role_view
from crwd.api.lookup import RunLookup
from crwd.api.preflight import ResolvedProject, read_settings
from crwd.api.registry import register_handler
from crwd.api.requests import CwdRequest, EnvironmentRequest, FilePath
from crwd.dag.dependencies import build_graph
from crwd.dag.regions import RegionIndex, compute_lock_keys
from crwd.errors import AgentMissingError, PlanError, Refusal, RepositoryError
from crwd.model.plan import Milestone, Project
from crwd.model.run_spec import list_milestone_roles
from crwd.protocol import responses
from crwd.tools.forges.errors import ForgeError
from crwd.tools.plan_file import read_plan

MAX_OVERLAPS_SHOWN = 5


class Check(EnvironmentRequest):
    plan: FilePath


@register_handler(Check)
def check_plan(runs: RunLookup, request: Check) -> responses.PlanCheck:
    plan = read_plan(Path(request.cwd, request.plan))
    resolved = ResolvedProject.from_project(plan.project, request.variables)
    project, required_roles = resolved.project, list_milestone_roles(design=plan.design)
    warnings, roles = [], {}
    # A plan can be valid on a machine, or at a moment, at which it cannot run.
    try:
        roster = read_settings(runs.paths, resolved.environment, required_roles).roster
        roles = {
            str(name): build_role_view(role) for name, role in roster.roles.items() if name in required_roles
        }
        resolved.require_verify()
        resolved.require_unused_target()
        resolved.require_forge_access()
        for milestone in plan.milestones:
            resolved.require_isolation(milestone)
    except (AgentMissingError, ForgeError, PlanError, Refusal, RepositoryError) as error:
        warnings.append(str(error))
    return {
        "plan": plan.id,
        "file": request.plan,
        "repo": project.repo,
        "target": project.target,
        "base": project.base,
        "cap": plan.cap,
        "design": plan.design,
        "milestones": [_check_milestone(milestone, project) for milestone in plan.milestones],
        "roles": roles,
        "warnings": warnings,
    }


def _check_milestone(milestone: Milestone, project: Project) -> responses.MilestoneCheck:
    graph, earlier = build_graph(milestone, None), RegionIndex[str]()
    overlaps: list[responses.Overlap] = []
    for node in graph.order:
        keys = compute_lock_keys(milestone.by_id[node].regions, project.shared)
        # A holder can be listed under several locks, so read more than are shown.
        if others := list(dict.fromkeys(islice(earlier.find_holders(keys), 4 * MAX_OVERLAPS_SHOWN))):
            overlaps.append(
                {"node": node, "with": others[:MAX_OVERLAPS_SHOWN], "more": len(others) > MAX_OVERLAPS_SHOWN}
            )
        earlier.add_holder(node, keys)
    return {
        "id": milestone.id,
        "order": graph.order,
        "critical_path": graph.find_critical_path(),
        "overlaps": overlaps,
    }


class PlanGraph(CwdRequest):
    plan: FilePath


@register_handler(PlanGraph)
def build_plan_graph(_: RunLookup, request: PlanGraph) -> responses.PlanGraph:
    plan = read_plan(Path(request.cwd, request.plan))
    return {"plan": plan.id, "milestones": list(map(_build_milestone_graph, plan.milestones))}


def _build_milestone_graph(milestone: Milestone) -> responses.MilestoneGraph:
    return {
        "id": milestone.id,
        "title": milestone.title,
        "issues": [
            {"id": issue.id, "title": issue.title, "after": list(issue.after)} for issue in milestone.issues
        ],
        "critical_path": build_graph(milestone, None).find_critical_path(),
    }
