"""Whether a run may start while its plan has a live one, and the rows that start it."""

import shlex
from collections.abc import Iterable, Iterator

from crwd.actors.commands import build_settings_rows
from crwd.actors.messages import StartRun
from crwd.dag.regions import RegionIndex, compute_lock_keys
from crwd.errors import Refusal
from crwd.journal import events
from crwd.journal.rows import PendingRow
from crwd.journal.state import RunState
from crwd.model.plan import Milestone, Project
from crwd.model.records import PlanRevision
from crwd.model.regions import RegionKey
from crwd.model.run_spec import DraftSpec, LandSpec, MilestoneSpec, SyncSpec
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Escalation
from crwd.model.warnings import RunWarning, WarningReason


def require_same_request(live: RunState, request: StartRun) -> None:
    """Return if `request` repeats the command that started `live`. No other may stop paid work."""
    spec, milestone = request.spec, request.milestone
    options = f"Wait for it (crwctl wait {live.id}), cancel it (crwctl cancel {live.id}), or add --take-over."
    match spec, live.spec:
        case DraftSpec(), DraftSpec():
            return
        case MilestoneSpec() as new, MilestoneSpec() as old if not new.retries:
            has_same_settings = (new.project, new.design) == (old.project, old.design)
            if has_same_settings and milestone == live.milestone:
                return
            if has_same_settings:
                options += (
                    f" To give it the new issues: crwctl plan update {live.id} {shlex.quote(new.plan_file)}"
                )
            raise Refusal("plan_changed", f"Run {live.id} is {live.status} on a plan that differs. {options}")
        case LandSpec() as new_land, LandSpec() as old_land:
            if (new_land.project, new_land.land, milestone) == (
                old_land.project,
                old_land.land,
                live.milestone,
            ):
                return
        case SyncSpec() as new_sync, SyncSpec() as old_sync:
            if (new_sync.project, new_sync.head) == (old_sync.project, old_sync.head):
                return
    if (
        isinstance(spec, LandSpec | SyncSpec)
        and milestone
        and (node := milestone.issues[0].id) in live.nodes.region_holders
    ):
        resume = f" To continue it: crwctl resume {live.id}." if live.status != "running" else ""
        raise Refusal("land_node_held", f"Run {live.id} ({live.status}) holds {node}.{resume} {options}")
    raise Refusal("plan_live_run", f"Run {live.id} of this plan is still {live.status}. {options}")


def build_start_rows(
    request: StartRun, replaced: RunState | None, others: Iterable[RunState]
) -> list[PendingRow]:
    """Return the rows that end `replaced` and start the new run, which one transaction writes."""
    run, rows, warnings = request.run, [], list(_iter_overlap_warnings(request, others))
    if replaced:
        escalation = Escalation(reason=StopReason.EPOCH_LOST, detail=f"Run {run} took over the plan.")
        rows.append(events.RunTakenOver.create_row(replaced.id, escalation))
        detail = f"This run took the plan over from run {replaced.id}."
        warnings.insert(0, RunWarning(reason=WarningReason.PLAN_LIVE_RUN, detail=detail))
    rows.append(events.RunStarted.create_row(run, request.spec))
    if request.milestone:
        rows.append(events.PlanRevised.create_row(run, PlanRevision(milestone=request.milestone)))
    return [
        *rows,
        *build_settings_rows(run, request.settings),
        *request.rows,
        *(events.WarningRaised.create_row(run, warning) for warning in warnings),
    ]


def _iter_overlap_warnings(request: StartRun, others: Iterable[RunState]) -> Iterator[RunWarning]:
    """Warn of other targets: regions are locked for each target, so such work meets only in a later merge."""
    spec = request.spec
    if isinstance(spec, DraftSpec) or not request.milestone:
        return
    own_regions = RegionIndex[str]()
    own_regions.add_holder(request.run, _collect_lock_keys(spec.project, request.milestone))
    for other in others:
        if other.end or isinstance(other.spec, DraftSpec) or other.spec.git_dir != spec.git_dir:
            continue
        is_unrelated = other.spec.plan != spec.plan and other.spec.target != spec.target
        if is_unrelated and any(
            own_regions.find_holders(_collect_lock_keys(other.spec.project, other.milestone))
        ):
            detail = f"Run {other.id} edits the same regions on {other.spec.project.target}."
            yield RunWarning(reason=WarningReason.OVERLAP_ACROSS_TARGETS, detail=detail)


def _collect_lock_keys(project: Project, milestone: Milestone) -> set[RegionKey]:
    return {key for issue in milestone.issues for key in compute_lock_keys(issue.regions, project.shared)}
