"""Whether a branch's history applies a change, and whether its owner has reverted it since."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, islice, zip_longest

from crwd.model.changes import CommitEdits, Fingerprint, LineEdit
from crwd.model.plan import Issue

MAX_SAMPLED_EDITS = 64
MAX_FINGERPRINT_PATHS = 50
# An owner may touch up a change before merging it, and may resolve conflicts when reverting it.
MIN_APPLIED_SHARE = 0.6
MAX_REVERTED_SHARE = 0.1
# Removing the last lines of a change that was mostly rewritten before is no revert.
MIN_UNDONE_SHARE = 0.5
MIN_UNCHANGED_WORD_SHARE = 0.8


def build_fingerprint(edits: Collection[LineEdit], paths: Sequence[str]) -> Fingerprint:
    """Sample the files in turn, so that a generated file cannot displace the others."""
    edits_by_file = defaultdict(list)
    for edit in sorted(edits):
        edits_by_file[edit.file].append(edit)
    interleaved = filter(None, chain.from_iterable(zip_longest(*edits_by_file.values())))
    return Fingerprint(
        edits=tuple(islice(interleaved, MAX_SAMPLED_EDITS)),
        removed_count=sum(not edit.is_added for edit in edits),
        paths=tuple(paths) if len(paths) <= MAX_FINGERPRINT_PATHS else (),
    )


def compute_share(sample: Collection[LineEdit], edits: Collection[LineEdit]) -> float:
    """Return how much of `sample` is among `edits`. Each file has the same weight."""
    totals = Counter(edit.file for edit in sample)
    matches = Counter(edit.file for edit in sample if edit in edits)
    return sum(count / totals[file] for file, count in matches.items()) / (len(totals) or 1)


def has_same_title(first: Issue, second: Issue) -> bool:
    return _split_words(first.title) == _split_words(second.title)


def is_same_issue(landed: Issue, planned: Issue) -> bool:
    """Return whether `planned` only rewords `landed`, as against reusing its id for other work."""
    if not has_same_title(landed, planned):
        return False
    old, new = (Counter(_split_words(issue.description, *issue.criteria)) for issue in (landed, planned))
    is_reworded = (old & new).total() >= MIN_UNCHANGED_WORD_SHARE * max(old.total(), new.total())
    return is_reworded and len(planned.criteria) <= len(landed.criteria)


class ChangeTrace:
    """What the commits so far have done to one change."""

    def __init__(self, fingerprint: Fingerprint) -> None:
        # Its edits that crwd's later commits have not replaced, and those of them that are in effect.
        self.expected = set(fingerprint.edits)
        self.present: set[LineEdit] = set()
        self.unsampled_removal_count = fingerprint.removed_count - sum(
            not edit.is_added for edit in self.expected
        )
        self.applied_by: CommitEdits | None = None
        self.reverted_by: str | None = None

    def apply_commit(self, commit: CommitEdits) -> bool:
        """Return whether `commit` is the owner's, and undoes the change."""
        undone = {edit for edit in self.present if edit.inverse in commit.edits}
        added = self.expected & commit.edits
        self.present = (self.present - undone) | added
        if commit.is_own:
            self.expected -= undone
        share = compute_share(self.expected, self.present)
        if added and share >= MIN_APPLIED_SHARE:
            self.applied_by, self.reverted_by = self.applied_by or commit._replace(edits=frozenset()), None
        is_undone = share <= MAX_REVERTED_SHARE and compute_share(self.expected, undone) >= MIN_UNDONE_SHARE
        return is_undone and self.applied_by is not None


def trace_changes[Key](
    fingerprints: Mapping[Key, Fingerprint], commits: Iterable[CommitEdits]
) -> dict[Key, ChangeTrace]:
    """Follow each change through `commits`, which are oldest first."""
    traces = {key: ChangeTrace(fingerprint) for key, fingerprint in fingerprints.items()}
    traces_by_line: defaultdict[tuple[str, str], list[ChangeTrace]] = defaultdict(list)
    for trace in traces.values():
        for edit in trace.expected:
            traces_by_line[edit.file, edit.line].append(trace)
    for commit in commits:
        affected = {
            trace for edit in commit.edits for trace in traces_by_line.get((edit.file, edit.line), ())
        }
        if undone := [trace for trace in affected if trace.apply_commit(commit)]:
            for trace in _filter_reverted(undone, commit):
                trace.reverted_by = commit.commit
    return traces


def _filter_reverted(undone: Sequence[ChangeTrace], commit: CommitEdits) -> Iterable[ChangeTrace]:
    """Yield the `undone` changes whose lines `commit` has neither replaced nor moved to another file."""
    restored = {edit.inverse for trace in undone for edit in trace.expected}
    additions = [edit for edit in commit.edits if edit.is_added and edit not in restored]
    counts_by_file = Counter(edit.file for edit in additions)
    added_lines = {edit.line for edit in additions}
    # Restoring a line that is in no sample looks like writing a new one.
    allowance = sum(trace.unsampled_removal_count for trace in undone)
    for trace in undone:
        new_line_count = sum(counts_by_file[file] for file in {edit.file for edit in trace.expected})
        own_lines = {edit.line for edit in trace.expected if edit.is_added}
        is_moved = 2 * len(own_lines & added_lines) > len(own_lines) and not trace.unsampled_removal_count
        if commit.is_revert or (new_line_count <= allowance + len(own_lines) // 4 and not is_moved):
            yield trace


def _split_words(*texts: str) -> list[str]:
    return re.findall(r"\w+", " ".join(texts).casefold())
