"""Reads what a run and the earlier runs of its milestone know."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator

from crwd.journal.events import PlanRevised
from crwd.journal.state.design import decode_milestone
from crwd.journal.state.knowledge import Knowledge
from crwd.journal.store import JournalReader, RunRecord


class KnowledgeReader:
    """A run's threads share one, so each row is read once, however many prompts are rendered."""

    def __init__(self, journal: JournalReader, run_id: str) -> None:
        self._journal, self._run_id = journal, run_id
        self._lock = threading.Lock()
        self._knowledge: Knowledge | None = None
        self._seq = 0

    @contextlib.contextmanager
    def lock_knowledge(self, list_plan_runs: Callable[[], Iterable[RunRecord]]) -> Iterator[Knowledge]:
        """Yield the knowledge as of the run's newest row. Only the first use calls `list_plan_runs`."""
        with self._lock:
            self._knowledge = self._knowledge or self._load_earlier_runs(list_plan_runs())
            for event in self._journal.iter_events(self._run_id, self._seq):
                self._knowledge.apply_event(event)
                self._seq = event.seq
            yield self._knowledge

    def _load_earlier_runs(self, runs: Iterable[RunRecord]) -> Knowledge:
        journal = self._journal
        own_start = journal.get_start_event(self._run_id)
        milestone = decode_milestone(journal.list_events(self._run_id, PlanRevised)[-1].data)
        knowledge = Knowledge(self._run_id, milestone)
        starts = (journal.get_start_event(run.id) for run in runs if run.milestone == milestone.id)
        for seq, run in sorted((start.seq, start.run) for start in starts):
            if seq < own_start.seq:
                for event in journal.iter_events(run):
                    knowledge.apply_event(event)
        return knowledge
