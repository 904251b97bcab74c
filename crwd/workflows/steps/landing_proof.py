"""Proves from git, by content, which of a plan's landings a branch has and which its owner has reverted."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from crwd.journal.events import NodeLanded, RunStarted
from crwd.journal.step_types import CloseStep
from crwd.journal.store import JournalReader
from crwd.model.changes import Fingerprint, LineEdit
from crwd.model.merges import Landing
from crwd.policy.delivery_proof import (
    MAX_REVERTED_SHARE,
    MIN_APPLIED_SHARE,
    ChangeTrace,
    build_fingerprint,
    compute_share,
    trace_changes,
)
from crwd.tools.git.edits import has_foreign_commit, iter_commit_edits, read_edits
from crwd.tools.git.repository import Repository
from crwd.views.node_changes import find_latest_change

# How far a committer's clock may be behind this host's.
MAX_CLOCK_SKEW_SECONDS = 86_400
# Besides one for each landing.
MAX_SEARCHED_COMMITS = 5000


class LandingKey(NamedTuple):
    # The run that landed it.
    run: str
    node: str


def compute_fingerprint(repository: Repository, base: str, head: str) -> Fingerprint:
    return build_fingerprint(read_edits(repository, base, head), repository.list_changed_paths(base, head))


def prove_landings(
    journal: JournalReader, repository: Repository, tip: str, landings: Mapping[LandingKey, Landing]
) -> dict[LandingKey, Landing]:
    """Return those that `tip` has or that its owner has removed, each with its commit and `reverted_by`."""
    by_run: dict[str, dict[str, Landing]] = {}
    for (run, node), landing in landings.items():
        by_run.setdefault(run, {})[node] = landing
    return {
        LandingKey(run, node): landing
        for run, run_landings in by_run.items()
        for node, landing in _RunProof(journal, repository, tip, run, run_landings).prove_landings().items()
    }


@dataclass(frozen=True)
class _RunProof:
    journal: JournalReader
    repository: Repository
    tip: str
    run: str
    landings: Mapping[str, Landing]

    def prove_landings(self) -> dict[str, Landing]:
        commits = {landing.commit for landing in self.landings.values()}
        ancestors = self.repository.filter_ancestors(commits, self.tip)
        if commits == ancestors and not has_foreign_commit(self.repository, self.tip, [self._start_commit]):
            return {node: _mark_reverted(landing, None) for node, landing in self.landings.items()}
        missing = [node for node, landing in self.landings.items() if landing.commit not in ancestors]
        traces = self._trace_changes(self._fingerprints)
        unapplied = [node for node in missing if node in traces and not traces[node].applied_by]
        traces |= self._trace_changes(self._narrow_to_final_state(unapplied))

        proven = {}
        for node, landing in self.landings.items():
            trace = traces.get(node)
            if landing.commit not in ancestors:
                if not (trace and trace.applied_by):
                    continue
                landing = landing.model_copy(update={"commit": trace.applied_by.commit, "is_squashed": True})
            proven[node] = _mark_reverted(
                landing, self._find_reverting_commit(landing, trace) if trace else None
            )
        return proven | self._find_omitted_landings(
            {node: traces[node] for node in missing if node in traces}
        )

    @cached_property
    def _start_event(self) -> RunStarted:
        return self.journal.get_start_event(self.run)

    @property
    def _start_commit(self) -> str:
        return self._start_event.payload.start

    @cached_property
    def _fingerprints(self) -> dict[str, Fingerprint]:
        return {
            node: fingerprint
            for node, landing in self.landings.items()
            if (fingerprint := landing.fingerprint or self._recompute_fingerprint(node))
        }

    @cached_property
    def _net_edits(self) -> frozenset[LineEdit] | None:
        """What `tip` has changed since the run started, unless that commit is not in this repository."""
        start = self.repository.resolve_commit(self._start_commit)
        return read_edits(self.repository, start, self.tip) if start else None

    def _trace_changes(self, fingerprints: Mapping[str, Fingerprint]) -> dict[str, ChangeTrace]:
        if not fingerprints:
            return {}
        path_lists = [fingerprint.paths for fingerprint in fingerprints.values()]
        commits = iter_commit_edits(
            self.repository,
            self.tip,
            [self._start_commit],
            {path for path_list in path_lists for path in path_list} if all(path_lists) else (),
            since=self._start_event.at - MAX_CLOCK_SKEW_SECONDS,
            max_count=MAX_SEARCHED_COMMITS + len(self.landings),
        )
        return trace_changes(fingerprints, commits)

    def _find_reverting_commit(self, landing: Landing, trace: ChangeTrace) -> str | None:
        """Check `trace` against the files of `tip`, since a merge commit can also keep or drop a change."""
        if self._net_edits is None:
            return trace.reverted_by
        net_share = compute_share(trace.expected, self._net_edits)
        if trace.reverted_by:
            return trace.reverted_by if net_share < MIN_APPLIED_SHARE else None
        seems_present = compute_share(trace.expected, trace.present) >= MIN_APPLIED_SHARE
        if not (seems_present and net_share <= MAX_REVERTED_SHARE and landing.is_squashed):
            return None
        # Its edits may only have cancelled those of an earlier landing.
        later_edits = read_edits(self.repository, f"{landing.commit}^", self.tip)
        is_absent = compute_share(trace.expected, later_edits) <= MAX_REVERTED_SHARE
        # Resolving a conflict may have replaced its lines with others.
        is_rewritten = {edit.file for edit in trace.expected} <= {edit.file for edit in later_edits}
        return self.tip if is_absent and not is_rewritten else None

    def _find_omitted_landings(self, rewritten: Mapping[str, ChangeTrace]) -> dict[str, Landing]:
        """Return those that are absent although a squash, or a copy of a later landing, is present."""
        copies = {node: trace.applied_by for node, trace in rewritten.items() if trace.applied_by}
        evidence = next((copy.commit for copy in copies.values() if not copy.is_own), None)
        omitted = {}
        for event in reversed(self.journal.list_events(self.run, NodeLanded) if copies else ()):
            if event.node in copies:
                evidence = copies[event.node].commit
            elif event.node and event.node in rewritten and evidence:
                omitted[event.node] = _mark_reverted(self.landings[event.node], evidence)
        return omitted

    def _recompute_fingerprint(self, node: str) -> Fingerprint | None:
        """For a landing that journal format 1 stored, while the repository still has its commits."""
        change = find_latest_change(self.journal.list_node_events(self.run, node))
        has_commits = change and all(map(self.repository.resolve_commit, change))
        return compute_fingerprint(self.repository, *change) if change and has_commits else None

    def _narrow_to_final_state(self, nodes: list[str]) -> dict[str, Fingerprint]:
        """Keep the edits that outlasted the run. A squash of it lacks those that later commits replaced."""
        if not (nodes := [node for node in nodes if not self.landings[node].reverted_by]):
            return {}
        commits = [event.payload.commit for event in self.journal.list_events(self.run, NodeLanded)]
        final = [*commits, *(event.payload.tip for event in self.journal.list_events(self.run, CloseStep))][
            -1
        ]
        if not all(map(self.repository.resolve_commit, (self._start_commit, final))):
            return {}
        final_edits = read_edits(self.repository, self._start_commit, final)
        whole_run = build_fingerprint(final_edits, ())
        narrowed = {}
        for node in nodes:
            edits = tuple(edit for edit in self._fingerprints[node].edits if edit in final_edits)
            narrowed[node] = (
                self._fingerprints[node].model_copy(update={"edits": edits}) if edits else whole_run
            )
        return narrowed


def _mark_reverted(landing: Landing, commit: str | None) -> Landing:
    return landing.model_copy(update={"reverted_by": commit})
