"""The merge queue of one target branch, as a state machine that maps events to decisions.

Entries are verified in batches, each merged onto the commit of the previous batch. Only the front batch is
based on the target itself, so only it can update the target or fail an entry. A failed front batch is
bisected, and an entry is dequeued as "failed" only after it has failed in a batch of its own.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

MAX_LOST_RACES = 5

type DequeueReason = Literal["landed", "conflict", "failed", "held", "outrun"]


class QueueEntry(NamedTuple):
    run: str
    node: str


@dataclass(eq=False)
class Batch:
    entries: list[QueueEntry]
    # The commit of the previous batch, or None for the target's tip.
    base_commit: str | None
    state: Literal["merging", "verifying", "passed", "failed", "moving"] = "merging"
    commit: str | None = None

    @property
    def run(self) -> str:
        return self.entries[0].run


class SlotRequest(NamedTuple):
    """A request for a verify slot for the next batch."""

    run: str
    # The batch would be based on a batch that can still fail.
    speculative: bool
    # The front batch failed, and needs another slot to isolate the failing entry.
    bisecting: bool


class CancelBatch(NamedTuple):
    """Stop work on `batch`, whose base will not land or whose slot is preempted. Its entries are requeued."""

    batch: Batch


class UpdateRef(NamedTuple):
    """Update the target branch to `batch.commit`."""

    batch: Batch


class DequeueResult(NamedTuple):
    """`entries` were removed from the queue for `reason`."""

    entries: list[QueueEntry]
    batch: Batch
    reason: DequeueReason


type QueueDecision = CancelBatch | UpdateRef | DequeueResult


class LandingQueue:
    def __init__(self) -> None:
        self.waiting: list[QueueEntry] = []
        self.batches: list[Batch] = []
        # The entries of a failed batch that bisection has not yet ruled out.
        self._bisect_candidates: list[QueueEntry] = []
        # Entries that conflicted with an unlanded entry. Each is retried only as the first of a front batch.
        self._front_only_entries: set[QueueEntry] = set()
        self._lost_race_counts: Counter[QueueEntry] = Counter()

    def enqueue_entry(self, entry: QueueEntry) -> None:
        self.waiting.append(entry)

    @property
    def slot_request(self) -> SlotRequest | None:
        if not self.waiting:
            return None
        is_bisecting = bool(self._bisect_candidates)
        next_entry = self._bisect_candidates[0] if is_bisecting else self.waiting[0]
        if self.batches:
            has_no_base = self.batches[-1].state in ("merging", "failed")
            if has_no_base or is_bisecting or next_entry in self._front_only_entries:
                return None
        return SlotRequest(next_entry.run, speculative=bool(self.batches), bisecting=is_bisecting)

    def create_batch(self) -> Batch:
        """Batch half of the bisection candidates, or else the waiting entries of the next run.

        Call this when `slot_request` is granted.
        """
        if self._bisect_candidates:
            entries = self._bisect_candidates[: max(1, len(self._bisect_candidates) // 2)]
        else:
            first, *rest = self.waiting
            same_run = (entry for entry in rest if entry.run == first.run)
            entries = [first, *(entry for entry in same_run if entry not in self._front_only_entries)]
        self.waiting = [entry for entry in self.waiting if entry not in entries]
        self.batches.append(Batch(entries, self.batches[-1].commit if self.batches else None))
        return self.batches[-1]

    def on_merged(
        self,
        batch: Batch,
        commit: str,
        target_conflicts: Collection[QueueEntry],
        queue_conflicts: Collection[QueueEntry],
    ) -> Iterator[QueueDecision]:
        """Record that `batch` was merged as `commit`, without its conflicting entries.

        `target_conflicts` conflict with the target itself and are dequeued. `queue_conflicts` conflict with
        earlier entries and are requeued.
        """
        if batch not in self.batches:
            return
        if target_conflicts:
            dequeued = [entry for entry in batch.entries if entry in target_conflicts]
            yield self._dequeue_entries(dequeued, batch, "conflict")
        self._front_only_entries.update(queue_conflicts)
        self._requeue_entries([entry for entry in batch.entries if entry in queue_conflicts])
        conflicts = {*target_conflicts, *queue_conflicts}
        if merged := [entry for entry in batch.entries if entry not in conflicts]:
            batch.entries, batch.commit, batch.state = merged, commit, "verifying"
        else:
            self.batches.remove(batch)

    def on_verified(self, batch: Batch, *, ok: bool) -> Iterator[QueueDecision]:
        if batch not in self.batches:
            return
        batch.state = "passed" if ok else "failed"
        if not ok:  # Whichever entry caused the failure, the later batches' base commit will not land.
            yield from self._cancel_batches(self.batches.index(batch) + 1)
        yield from self._process_front_batch()

    def on_ref_updated(
        self, batch: Batch, outcome: Literal["landed", "outrun", "held"]
    ) -> Iterator[QueueDecision]:
        """Record the `outcome` of an `UpdateRef`. "outrun" means another writer updated the target first."""
        if outcome != "landed":
            yield from self._cancel_batches(start_index=1)
        self.batches.remove(batch)
        dequeued = batch.entries
        if outcome == "outrun":
            self._lost_race_counts.update(batch.entries)
            dequeued = [entry for entry in batch.entries if self._lost_race_counts[entry] >= MAX_LOST_RACES]
            self._requeue_entries([entry for entry in batch.entries if entry not in dequeued])
        if dequeued:
            yield self._dequeue_entries(dequeued, batch, outcome)
        yield from self._process_front_batch()

    def drop_entries(self, is_stopped: Callable[[QueueEntry], bool]) -> Iterator[QueueDecision]:
        """Remove the entries of stopped lanes without a `DequeueResult`. A ref update in flight completes."""
        for index, batch in enumerate(self.batches):
            if batch.state != "moving" and any(map(is_stopped, batch.entries)):
                yield from self._cancel_batches(index)
                break
        self._remove_entries(list(filter(is_stopped, self.waiting)))

    def preempt_batch(self, batch: Batch) -> Iterator[QueueDecision]:
        """Cancel the speculative `batch` and its successors, so that another queue's front gets its slot."""
        if batch in self.batches:
            yield from self._cancel_batches(self.batches.index(batch))

    def _process_front_batch(self) -> Iterator[QueueDecision]:
        front = self.batches[0] if self.batches else None
        if front and front.state == "passed":
            front.state = "moving"
            yield UpdateRef(front)
        elif front and front.state == "failed":
            self.batches.remove(front)
            if len(front.entries) == 1:
                self._bisect_candidates = []
                yield self._dequeue_entries(front.entries, front, "failed")
            else:
                self._bisect_candidates = list(front.entries)
                self._requeue_entries(front.entries)

    def _cancel_batches(self, start_index: int) -> Iterator[QueueDecision]:
        cancelled, self.batches = self.batches[start_index:], self.batches[:start_index]
        self._requeue_entries([entry for batch in cancelled for entry in batch.entries])
        yield from map(CancelBatch, cancelled)

    def _requeue_entries(self, entries: list[QueueEntry]) -> None:
        self.waiting[:0] = entries

    def _dequeue_entries(
        self, entries: list[QueueEntry], batch: Batch, reason: DequeueReason
    ) -> DequeueResult:
        self._remove_entries(entries)
        return DequeueResult(entries, batch, reason)

    def _remove_entries(self, entries: Collection[QueueEntry]) -> None:
        self.waiting = [entry for entry in self.waiting if entry not in entries]
        self._bisect_candidates = [entry for entry in self._bisect_candidates if entry not in entries]
        self._front_only_entries.difference_update(entries)
        for entry in entries:
            del self._lost_race_counts[entry]
