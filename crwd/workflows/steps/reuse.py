"""What earlier runs of a plan have paid for: landed nodes, an approved design, and the close's evidence."""

from collections.abc import Callable, Iterator, Mapping

from crwd.journal.events import DesignKept, DesignRevised, NodeAssigned, NodeLanded, NodeReverted, PlanRevised
from crwd.journal.replay import StepAttempt
from crwd.journal.step_results import MergedNode, ReusableWork
from crwd.journal.step_types import Step
from crwd.journal.store import JournalReader, RunRecord
from crwd.model.design_revisions import Revision
from crwd.model.merges import Landing
from crwd.model.plan import Issue, Milestone
from crwd.policy.delivery_proof import is_same_issue
from crwd.tools.git.repository import Repository
from crwd.workflows.context import WorkflowContext
from crwd.workflows.steps.landing_proof import LandingKey, prove_landings

MAX_OTHER_CLONE_RUNS = 200


def list_related_runs(journal: JournalReader, repository: Repository, plan: str) -> list[RunRecord]:
    """Return the runs of `plan` here, and then those in repositories with shared history, newest first.

    Those are this repository before it was moved, and its other clones.
    """
    git_dir = str(repository.git_dir)
    others = journal.list_plan_runs_elsewhere(plan, git_dir, MAX_OTHER_CLONE_RUNS)
    starts = {run: journal.get_start_event(run.id).payload.start for run in others}
    known_starts = repository.filter_commits(set(starts.values()))
    related_git_dirs = {run.git_dir for run, start in starts.items() if start in known_starts}
    return [
        *journal.list_plan_runs(plan, git_dir),
        *(run for run in others if run.git_dir in related_git_dirs),
    ]


def find_landed_nodes(
    journal: JournalReader, repository: Repository, plan: str, tip: str | None, issues: Mapping[str, Issue]
) -> ReusableWork:
    """Find the `issues` that `tip` delivers. The journal names changes, and git proves them."""
    merged: dict[str, MergedNode] = {}
    journaled: set[str] = set()
    reused_ids: set[str] = set()
    # The newest record of each landing, which a later run may have found rewritten or reverted.
    newest: dict[LandingKey, Landing] = {}
    for run in list_related_runs(journal, repository, plan):
        events = [*journal.list_events(run.id, NodeLanded), *journal.list_events(run.id, NodeReverted)]
        for event in sorted(events, key=lambda event: -event.seq):
            newest.setdefault(LandingKey(event.payload.source_run or run.id, str(event.node)), event.payload)
        keys = {LandingKey(run.id, str(event.node)) for event in events if not event.payload.source_run}
        if not (pending := sorted(key for key in keys if key.node in issues and key.node not in merged)):
            continue
        assignments = {event.node: event.payload for event in journal.list_events(run.id, NodeAssigned)}
        same = [key for key in pending if is_same_issue(assignments[key.node].issue, issues[key.node])]
        reused_ids.update(key.node for key in set(pending).difference(same))
        if run.git_dir == str(repository.git_dir):
            journaled.update(key.node for key in same)
        landings = {key: newest[key] for key in keys}
        proven = prove_landings(journal, repository, tip, landings) if tip and same else {}
        for key in same:
            if key in proven or landings[key].reverted_by:
                landing = proven.get(key, landings[key]).model_copy(update={"source_run": run.id})
                merged[key.node] = MergedNode(
                    node=key.node, landing=landing, entry=assignments[key.node].entry
                )
    return ReusableWork(
        integrated=tuple(merged.values()),
        unproven=tuple(sorted(journaled - merged.keys())),
        reused_ids=tuple(sorted(reused_ids - journaled - merged.keys())),
    )


def find_approved_design(
    context: WorkflowContext, milestone: Milestone, reuse: ReusableWork
) -> Revision | None:
    """Return the newest revision that was approved for exactly `milestone`, and that agrees with `reuse`."""
    runs = list_related_runs(context.journal, context.repository, context.spec.plan)
    for run in (run for run in runs if run.milestone == milestone.id):
        for revision in _iter_revisions(context.journal, run.id):
            if (
                revision.milestone_digest == milestone.design_digest
                and reuse.nodes.issuperset(revision.inherited)
                and all(revision.entries.get(entry.issue.node) == entry for entry in reuse.entries)
            ):
                return revision
    return None


def find_earlier_pass[Result](
    context: WorkflowContext,
    attempt: StepAttempt,
    step_type: type[Step[Result]],
    is_pass: Callable[[Result], bool],
) -> Result | None:
    """Return a passing result of `step_type` for the inputs of `attempt`. A rejection is never reused."""
    if attempt.is_started:
        return None
    for run in list_related_runs(context.journal, context.repository, context.spec.plan):
        for event in context.journal.list_events(run.id, step_type):
            if event.digest == attempt.input_digest and is_pass(event.payload):
                return event.payload
    return None


def _iter_revisions(journal: JournalReader, run: str) -> Iterator[Revision]:
    """Yield the revisions of `run`, newest first. The last also applies to a plan update that kept it."""
    revisions, kept = journal.list_events(run, DesignRevised), journal.list_events(run, DesignKept)
    if kept and kept[-1].seq > revisions[-1].seq:
        plans = {event.seq: event for event in journal.list_events(run, PlanRevised)}
        milestone = plans[kept[-1].payload.plan].payload.milestone
        yield revisions[-1].payload.model_copy(update={"milestone_digest": milestone.design_digest})
    yield from (event.payload for event in reversed(revisions))
