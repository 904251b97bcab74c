"""How the target relates to its base branch, and the base to its upstream."""

from collections.abc import Iterator, Mapping

from crwd.journal.events import WarningRaised
from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.step_types import AcceptRewoundBaseStep
from crwd.model.merges import Landing
from crwd.model.run_spec import DraftSpec, SyncSpec, get_sync_plan_id
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError
from crwd.model.warnings import WarningReason
from crwd.policy.delivery_proof import MIN_APPLIED_SHARE, compute_share
from crwd.tools.git.edits import read_edits
from crwd.tools.git.merging import merge_commits
from crwd.workflows.context import WorkflowContext
from crwd.workflows.steps.landing_proof import LandingKey, prove_landings
from crwd.workflows.steps.reuse import list_related_runs


def find_base_tip(context: WorkflowContext) -> str | None:
    base = context.project.base
    return context.repository.resolve_commit(base) if base else None


def warn_if_base_moved(context: WorkflowContext, attempt: StepAttempt, target_tip: str) -> None:
    warnings = context.journal.list_events(context.run_id, WarningRaised)
    if any(warning.payload.reason is WarningReason.BASE_MOVED for warning in warnings):
        return
    if (base_tip := find_base_tip(context)) and not context.repository.is_ancestor(base_tip, target_tip):
        project = context.project
        detail = f"{project.base} has commits that {project.target} lacks. Merge them with crwctl sync."
        attempt.buffer_warning(WarningReason.BASE_MOVED, detail)


def warn_if_base_is_behind(context: WorkflowContext, attempt: StepAttempt, target_tip: str) -> None:
    """Compare the base with its remote-tracking branch, as of the user's last fetch."""
    repository, base = context.repository, context.project.base
    if not (base and (upstream := repository.find_upstream(base))):
        return
    tips = [target_tip, *filter(None, [find_base_tip(context)])]
    if not any(repository.is_ancestor(upstream.commit, tip) for tip in tips):
        detail = f"{base} lacks commits of {upstream.name}. Update {base}, and then run crwctl sync."
        attempt.buffer_warning(WarningReason.BASE_BEHIND_UPSTREAM, detail)


def require_intact_base(
    context: WorkflowContext, steps: StepScope, target_tip: str, landings: Mapping[LandingKey, Landing]
) -> None:
    """Hold if merging the target would restore what was removed from the base. A resume accepts it."""
    if not (base_tip := find_base_tip(context)):
        return
    base, target = context.project.base, context.project.target
    for commit in _iter_dropped_commits(context, base_tip, target_tip):
        remedy = f"To drop it here too: git rebase --onto {base} {commit[:12]} {target}"
        _hold_once(steps, commit, f"{target} contains {commit[:12]}, which was dropped from {base}. {remedy}")
    for node, commit in _iter_restored_nodes(context, base_tip, target_tip, landings):
        detail = f"{target} still has {node}, which {commit[:12]} removed from {base}. Revert it here too."
        _hold_once(steps, commit, detail)


def _hold_once(steps: StepScope, commit: str, detail: str) -> None:
    def raise_unless_resumed(attempt: StepAttempt) -> None:
        if not attempt.holds:
            raise StopError(Failure(StopReason.BASE_REWOUND, detail))

    # Outside the scope of one close, so that a restart of the close does not hold again.
    StepScope(steps.log, f"rewound-{commit[:12]}").run_step_once(AcceptRewoundBaseStep, raise_unless_resumed)


def _iter_dropped_commits(context: WorkflowContext, base_tip: str, target_tip: str) -> Iterator[str]:
    """Yield the commits that the target took from the base, and whose changes the base no longer has."""
    repository, fork_points = context.repository, set(_iter_fork_points(context))
    dropped = fork_points - repository.filter_ancestors(fork_points, base_tip)
    for commit in sorted(repository.filter_ancestors(dropped, target_tip)):
        is_related = repository.find_merge_base(base_tip, commit)
        if is_related and merge_commits(repository, base_tip, commit).tree != repository.get_tree(base_tip):
            yield commit


def _iter_restored_nodes(
    context: WorkflowContext, base_tip: str, target_tip: str, landings: Mapping[LandingKey, Landing]
) -> Iterator[tuple[str, str]]:
    """Yield each node that the base received and lost, and that the target adds again, with the removal."""
    repository = context.repository
    if repository.is_ancestor(base_tip, context.spec.start) and all(
        key.run == context.run_id for key in landings
    ):
        return
    proven = prove_landings(context.journal, repository, base_tip, landings)
    # A landing that the base never received keeps its own commit.
    received = repository.filter_ancestors({landing.commit for landing in proven.values()}, base_tip)
    removed = {
        key: landing for key, landing in proven.items() if landing.reverted_by and landing.commit in received
    }
    if removed and (fork_point := repository.find_merge_base(base_tip, target_tip)):
        edits = read_edits(repository, fork_point, target_tip)
        for key, landing in removed.items():
            if landing.fingerprint and compute_share(landing.fingerprint.edits, edits) >= MIN_APPLIED_SHARE:
                yield key.node, str(landing.reverted_by)


def _iter_fork_points(context: WorkflowContext) -> Iterator[str]:
    """Yield the commits that the plan's target has taken from its base: at a run's start, or by a sync."""
    journal, plan = context.journal, context.spec.plan
    for plan_id in (plan, get_sync_plan_id(plan)):
        for run in list_related_runs(journal, context.repository, plan_id):
            spec = journal.get_start_event(run.id).payload
            if not isinstance(spec, DraftSpec) and spec.project.base == context.project.base:
                yield from filter(None, [spec.fork_point, spec.head if isinstance(spec, SyncSpec) else None])
