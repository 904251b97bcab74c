"""`plan update`: gives a live run new issues."""

from pathlib import Path
from typing import override

from crwd.actors.commands import require_live
from crwd.actors.messages import RELAY, RunCommand
from crwd.api.lookup import RunLookup
from crwd.api.preflight import require_predecessors
from crwd.api.registry import register_handler
from crwd.api.requests import FilePath, RunRequest
from crwd.errors import Refusal
from crwd.journal.events import PlanRevised
from crwd.journal.rows import PendingRow
from crwd.journal.state import RunState
from crwd.model.plan import Milestone, Plan
from crwd.model.records import PlanRevision
from crwd.model.run_spec import DraftSpec, MilestoneSpec, RunSpec
from crwd.protocol.responses import RunView
from crwd.tools.plan_file import read_plan
from crwd.workflows.context import WorkflowContext
from crwd.workflows.steps.reuse import find_landed_nodes


class UpdatePlan(RunRequest):
    plan: FilePath


class RevisePlan(RunCommand):
    milestone: Milestone

    @override
    def build_rows(self, state: RunState) -> list[PendingRow]:
        require_live(state)
        if self.milestone == state.milestone:
            return []
        if state.design.halt or state.nodes.are_all_landed:
            raise Refusal(
                "run_closing", f"Run {self.run} starts no more nodes. Run the plan once it has ended."
            )
        old, new = state.milestone.by_id, self.milestone.by_id
        if changed := [
            name for name, node in state.nodes.items() if node.has_started and new.get(name) != old[name]
        ]:
            raise Refusal(
                "node_started", f"The update changes or drops what has started: {', '.join(changed)}."
            )
        return [PlanRevised.create_row(self.run, PlanRevision(milestone=self.milestone))]


@register_handler(UpdatePlan)
def update_plan(runs: RunLookup, request: UpdatePlan) -> RunView:
    run = runs.resolve_run(request)
    with runs.lock_state(run) as state:
        require_live(state)
        current_nodes = set(state.nodes)
    context, file = runs.runtime.get_context(run), Path(request.cwd, request.plan)
    plan = read_plan(file)
    milestone = _select_milestone(run, context.spec, plan, file)
    _check_against_target(context, plan, milestone, current_nodes)
    runs.runtime.bus.send_command(RELAY, RevisePlan(run=run, milestone=milestone))
    return runs.build_view(run)


def _select_milestone(run: str, spec: RunSpec, plan: Plan, file: Path) -> Milestone:
    if not isinstance(spec, MilestoneSpec):
        purpose = "only drafts" if isinstance(spec, DraftSpec) else "lands one head"
        raise Refusal("bad_update", f"Run {run} {purpose}, and has no plan to update.")
    if plan.id == file.stem != spec.plan:
        plan = _rename_plan(plan, spec)
    if plan.id != spec.plan:
        raise Refusal("bad_update", f"Run {run} delivers the plan {spec.plan!r}, not {plan.id!r}.")
    # The run's `repo` and `base` are resolved, so they cannot be compared with what the file says.
    changed = [
        name
        for name, value in plan.project
        if name not in ("repo", "base") and value != getattr(spec.project, name)
    ]
    if changed := [*changed, *(["design"] if plan.design != spec.design else [])]:
        message = f"Only issues can be updated, and this changes {', '.join(changed)}."
        raise Refusal("bad_update", f"{message} To change that, run the plan with --take-over.")
    if milestone := next(
        (milestone for milestone in plan.milestones if milestone.id == spec.milestone), None
    ):
        return milestone
    raise Refusal("bad_update", f"The plan has no milestone {spec.milestone!r}, which run {run} delivers.")


def _rename_plan(plan: Plan, spec: MilestoneSpec) -> Plan:
    """Replace the defaults that a copy of a plan takes from its file's name with those of the original."""
    project, milestones = plan.project, plan.milestones
    if project.target == f"bundle/{plan.id}":
        project = project.model_copy(update={"target": spec.project.target})
    if [milestone.id for milestone in milestones] == [plan.id]:
        title = spec.plan if milestones[0].title == plan.id else milestones[0].title
        milestones = (
            Milestone.model_validate(milestones[0].model_dump() | {"id": spec.milestone, "title": title}),
        )
    return plan.model_copy(update={"id": spec.plan, "project": project, "milestones": milestones})


def _check_against_target(
    context: WorkflowContext, plan: Plan, milestone: Milestone, current_nodes: set[str]
) -> None:
    """Require that predecessors from earlier milestones have landed, and that added issues have not."""
    added = milestone.by_id.keys() - current_nodes
    predecessors = {other for issue in milestone.issues for other in issue.after} - milestone.by_id.keys()
    tip = context.repository.get_branch_tip(context.project.target)
    names = added | predecessors
    issues = {name: issue for name, issue in plan.issues_by_id.items() if name in names}
    reuse = find_landed_nodes(context.journal, context.repository, context.spec.plan, tip, issues)
    if repeated := ", ".join(sorted(added & reuse.nodes)):
        raise Refusal(
            "bad_update",
            f"{repeated} landed in an earlier run. Leave that out, or use a new id to build it again.",
        )
    require_predecessors(milestone, reuse.unreverted_nodes)
