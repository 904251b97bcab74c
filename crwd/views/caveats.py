"""What a maintainer must know about a milestone's work, besides that it passed its gates."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from crwd.journal.events import AnyEvent
from crwd.journal.knowledge import KnowledgeReader
from crwd.journal.state import RunState
from crwd.journal.step_types import AcceptStep, BuildStep
from crwd.journal.store import JournalReader
from crwd.model.agent_outputs import BuildReport, Finding
from crwd.policy.guidance import OwnerAnswer

CORRECTION_NAME = "the correction"
UNFINISHED_OUTCOMES = ("failed", "budget_exhausted", "blocked_scope")


class ReportedGap(NamedTuple):
    # A node, or `CORRECTION_NAME`.
    source: str
    report: BuildReport
    # The report's position among those of its node, from 1.
    turn: int
    turn_count: int


class Caveats(NamedTuple):
    # The paths, each list with its landed node or `CORRECTION_NAME`.
    verify_edits: list[tuple[str, Sequence[str]]]
    out_of_scope: list[tuple[str, Sequence[str]]]
    gaps: list[ReportedGap]
    unanswered_questions: list[str]
    # The answers that arrived after the closing crosscheck had started.
    unreviewed_answers: list[OwnerAnswer]
    # The blocking findings of earlier crosschecks, which the closing one did not repeat.
    cleared_findings: list[Finding]
    # The minor findings, each with its node or "crosscheck".
    deferred_findings: list[tuple[str, Finding]]


def collect_caveats(journal: JournalReader, state: RunState) -> Caveats:
    accepted = {event.node: event.payload for event in _list_work_events(journal, state, AcceptStep)}
    acceptances = {name: accepted[name] for name in state.nodes.landings if name in accepted}
    deferred = [(name, item.finding) for name, record in acceptances.items() for item in record.defects]
    verify_edits = [(name, record.verify_edits) for name, record in acceptances.items()]
    unreviewed_answers, cleared_findings = [], []
    if close := state.close.result:
        deferred += (("crosscheck", finding) for finding in close.crosscheck.findings)
        list_runs = partial(journal.list_plan_runs, state.spec.plan, state.spec.git_dir)
        with KnowledgeReader(journal, state.id).lock_knowledge(list_runs) as knowledge:
            unreviewed_answers, cleared_findings = knowledge.unreviewed_answers, knowledge.cleared_findings
            verify_edits.append((CORRECTION_NAME, tuple(sorted(knowledge.landed_correction_edits))))
    return Caveats(
        verify_edits=[(name, paths) for name, paths in verify_edits if paths],
        out_of_scope=[
            (name, record.out_of_scope) for name, record in acceptances.items() if record.out_of_scope
        ],
        gaps=_list_reported_gaps(journal, state),
        unanswered_questions=list(state.asks.collect_unanswered_questions().values()),
        unreviewed_answers=unreviewed_answers,
        cleared_findings=cleared_findings,
        deferred_findings=deferred,
    )


def _list_reported_gaps(journal: JournalReader, state: RunState) -> list[ReportedGap]:
    """Return every report of unfinished work, and each node's last report if that names a gap.

    A later turn does not cancel a reported failure: it may only have resolved a conflict.
    """
    reports_by_node: defaultdict[str | None, list[BuildReport]] = defaultdict(list)
    for event in _list_work_events(journal, state, BuildStep):
        if event.payload.status == "completed":
            reports_by_node[event.node].append(event.payload.parse_output(BuildReport))
    return [
        ReportedGap(node or CORRECTION_NAME, report, turn, len(reports))
        for node, reports in reports_by_node.items()
        for turn, report in enumerate(reports, start=1)
        if report.outcome in UNFINISHED_OUTCOMES or (turn == len(reports) and (report.gap or "").strip())
    ]


def _list_work_events[Kind: AnyEvent](
    journal: JournalReader, state: RunState, event_type: type[Kind]
) -> list[Kind]:
    """Return the events of the run, after those of each reused node from the run that built it."""
    source_runs = {name: landing.source_run for name, landing in state.nodes.landings.items()}
    inherited = [
        event
        for run in filter(None, dict.fromkeys(source_runs.values()))
        for event in journal.list_events(run, event_type)
        if event.node and source_runs.get(event.node) == run
    ]
    return inherited + journal.list_events(state.id, event_type)
