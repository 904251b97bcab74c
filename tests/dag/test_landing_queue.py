"""`LandingQueue` with a simulated target branch, where a commit is the set of entries that it contains."""

import math
import random
from functools import partial

import pytest

from crwd.dag.landing_queue import (
    CancelBatch,
    DequeueResult,
    LandingQueue,
    QueueEntry,
    SlotRequest,
    UpdateRef,
)

MAX_EVENTS = 10_000


class Simulation:
    """Runs a queue's events in random order.

    A commit fails verification if it contains one of `broken_entries` or both entries of one of
    `incompatible_pairs`, and otherwise with probability `flake_rate`. `conflicting_pairs` do not merge.
    """

    def __init__(
        self,
        rng,
        entries,
        *,
        broken_entries=(),
        incompatible_pairs=(),
        conflicting_pairs=(),
        flake_rate=0.0,
        slot_count=3,
    ):
        self.rng, self.slot_count, self.flake_rate = rng, slot_count, flake_rate
        self.unsubmitted_entries, self.broken_entries = list(entries), set(broken_entries)
        self.incompatible_pairs, self.conflicting_pairs = incompatible_pairs, conflicting_pairs
        self.queue, self.target = LandingQueue(), frozenset()
        self.commits, self.base_commits, self.verified_commit_ids = {}, {}, set()
        self.active_batches, self.updating_batch = [], None
        self.dequeue_reasons, self.cancelled_runs = {}, set()
        self.verification_count = 0

    def is_valid(self, commit):
        return not commit & self.broken_entries and not any(
            pair <= commit for pair in self.incompatible_pairs
        )

    def has_conflict(self, commit):
        return any(pair <= commit for pair in self.conflicting_pairs)

    def merge_batch(self, batch):
        base = commit = self.base_commits[batch] = self.commits.get(batch.base_commit, self.target)
        target_conflicts, queue_conflicts = [], []
        for entry in batch.entries:
            if not self.has_conflict(commit | {entry}):
                commit |= {entry}
            elif batch.base_commit is None and commit == base:
                target_conflicts.append(entry)
            else:
                queue_conflicts.append(entry)
        self.commits[commit_id := f"c{len(self.commits)}"] = commit
        self.apply_decisions(self.queue.on_merged(batch, commit_id, target_conflicts, queue_conflicts))
        if batch not in self.queue.batches:
            self.active_batches.remove(batch)

    def verify_batch(self, batch):
        self.active_batches.remove(batch)
        self.verification_count += 1
        if ok := self.is_valid(self.commits[batch.commit]) and self.rng.random() >= self.flake_rate:
            self.verified_commit_ids.add(batch.commit)
        self.apply_decisions(self.queue.on_verified(batch, ok=ok))

    def update_ref(self):
        batch, self.updating_batch = self.updating_batch, None
        if is_fast_forward := self.base_commits[batch] == self.target:
            assert batch.commit in self.verified_commit_ids
            assert self.commits[batch.commit] == self.target | set(batch.entries)
            self.target = self.commits[batch.commit]
        self.apply_decisions(self.queue.on_ref_updated(batch, "landed" if is_fast_forward else "outrun"))

    def apply_decisions(self, decisions):
        for decision in decisions:
            match decision:
                case CancelBatch(batch) if batch in self.active_batches:
                    self.active_batches.remove(batch)
                case UpdateRef(batch):
                    assert not self.updating_batch
                    self.updating_batch = batch
                case DequeueResult(entries, _, reason):
                    assert self.dequeue_reasons.keys().isdisjoint(entries)
                    self.dequeue_reasons |= dict.fromkeys(entries, reason)

    def cancel_run(self, run):
        self.cancelled_runs.add(run)
        self.unsubmitted_entries = [entry for entry in self.unsubmitted_entries if entry.run != run]

    def iter_enabled_events(self):
        self.apply_decisions(self.queue.drop_entries(lambda entry: entry.run in self.cancelled_runs))
        for batch in self.active_batches:
            yield partial(self.merge_batch if batch.state == "merging" else self.verify_batch, batch)
        if self.unsubmitted_entries:
            yield lambda: self.queue.enqueue_entry(self.unsubmitted_entries.pop())
        if self.queue.slot_request and len(self.active_batches) < self.slot_count:
            yield lambda: self.active_batches.append(self.queue.create_batch())
        if self.updating_batch:
            yield self.update_ref

    def drain_queue(self, after_event=lambda: None):
        for _ in range(MAX_EVENTS):
            if not (events := list(self.iter_enabled_events())):
                assert (self.queue.waiting, self.queue.batches) == ([], [])
                return self
            self.rng.choice(events)()
            after_event()
        raise AssertionError(f"the queue is not empty after {MAX_EVENTS} events")


def generate_scenario(seed, flake_rate=0.0):
    rng = random.Random(seed)
    entries = [QueueEntry(rng.choice("ab"), f"n{index}") for index in range(rng.randint(2, 14))]
    pairs = [{*rng.sample(entries, 2)} for _ in range(4)]
    return entries, Simulation(
        rng,
        entries,
        broken_entries=rng.sample(entries, rng.randint(0, 2)),
        incompatible_pairs=pairs[: rng.randint(0, 2)],
        conflicting_pairs=pairs[2 : rng.randint(2, 4)],
        slot_count=rng.randint(1, 4),
        flake_rate=flake_rate,
    )


def test_every_entry_lands_unless_it_conflicts_or_breaks_target():
    for seed in range(1000):
        entries, simulation = generate_scenario(seed)
        target, reasons = simulation.drain_queue().target, simulation.dequeue_reasons
        assert reasons.keys() == set(entries)
        assert target == {entry for entry, reason in reasons.items() if reason == "landed"}
        for entry in set(entries) - target:
            if reasons[entry] == "conflict":
                assert simulation.has_conflict(target | {entry}), seed
            else:
                assert reasons[entry] == "failed", seed
                assert not simulation.is_valid(target | {entry}), seed


@pytest.mark.parametrize("flake_rate", [0.3, 1])
def test_flaky_verification_dequeues_every_entry_and_keeps_target_valid(flake_rate):
    for seed in range(500):
        entries, simulation = generate_scenario(seed, flake_rate)
        assert simulation.drain_queue().dequeue_reasons.keys() == set(entries)
        assert simulation.is_valid(simulation.target)


def inject_random_faults(simulation, external_commits):
    if simulation.rng.random() < 0.05:
        external_commits.add(len(external_commits))
        simulation.target |= external_commits
    if (speculative_batches := simulation.queue.batches[1:]) and simulation.rng.random() < 0.1:
        simulation.apply_decisions(simulation.queue.preempt_batch(simulation.rng.choice(speculative_batches)))
    if simulation.rng.random() < 0.02:
        simulation.cancel_run("b")


def test_external_commits_preemption_and_cancellation_lose_no_commit_or_entry():
    for seed in range(500):
        entries, simulation = generate_scenario(seed, flake_rate=0.1)
        external_commits = set()
        simulation.drain_queue(after_event=partial(inject_random_faults, simulation, external_commits))
        assert external_commits <= simulation.target
        assert {entry for entry in entries if entry.run == "a"} <= simulation.dequeue_reasons.keys()


@pytest.mark.parametrize("broken_index", range(16))
def test_bisection_isolates_broken_entry_in_logarithmic_verifications(broken_index):
    entries = [QueueEntry("a", f"n{index}") for index in range(16)]
    simulation = Simulation(random.Random(0), [], broken_entries=[entries[broken_index]])
    for entry in entries:
        simulation.queue.enqueue_entry(entry)
    assert simulation.drain_queue().target == set(entries) - {entries[broken_index]}
    assert simulation.verification_count <= math.log2(len(entries)) + 3


@pytest.mark.parametrize("outcome", ["outrun", "held"])
def test_failed_ref_update_cancels_batch_based_on_it(outcome):
    queue = LandingQueue()
    for node in ("front", "next"):
        queue.enqueue_entry(QueueEntry("a", node))
        batch = queue.create_batch()
        list(queue.on_merged(batch, node, (), ()))
        list(queue.on_verified(batch, ok=True))
    assert CancelBatch(batch) in list(queue.on_ref_updated(queue.batches[0], outcome))
    assert not queue.batches


def test_slot_request_is_speculative_behind_batch_and_bisecting_after_its_failure():
    queue = LandingQueue()
    for run, node in ["a1", "a2", "b1"]:
        queue.enqueue_entry(QueueEntry(run, node))
    batch = queue.create_batch()
    list(queue.on_merged(batch, "commit", (), ()))
    assert queue.slot_request == SlotRequest("b", speculative=True, bisecting=False)
    list(queue.on_verified(batch, ok=False))
    assert queue.slot_request == SlotRequest("a", speculative=False, bisecting=True)
