"""`Admission` and `Graph`, compared with a brute-force reference model."""

import itertools
import random
from collections import deque

import pytest

from crwd.dag.admission import Admission
from crwd.dag.graph import Graph
from crwd.dag.regions import RegionIndex

KEYS = [(), ("a",), ("a", "x"), ("a", "y"), ("a", "y", "z"), ("b",), ("b", "x"), ("c",), ("d",), ("e",)]


def has_overlap(left_keys, right_keys):
    return any(left[: len(right)] == right[: len(left)] for left in left_keys for right in right_keys)


def generate_edges(rng):
    nodes = [f"n{number}" for number in rng.sample(range(100), rng.randint(1, 16))]
    density = rng.choice([0, 0.05, 0.3])
    return {
        node: {predecessor for predecessor in nodes[:index] if rng.random() < density}
        for index, node in enumerate(nodes)
    }


def list_successors(edges, node):
    return [successor for successor in edges if node in edges[successor]]


def find_descendants(edges, node):
    successors = list_successors(edges, node)
    return set(successors).union(*(find_descendants(edges, successor) for successor in successors))


def compute_height(edges, node):
    return 1 + max(
        (compute_height(edges, successor) for successor in list_successors(edges, node)), default=0
    )


def sort_by_priority(edges):
    return sorted(
        edges, key=lambda node: (-compute_height(edges, node), -len(find_descendants(edges, node)), node)
    )


class ReferenceModel:
    """A random run. Every event is applied both to `states` and to the `admission` under test."""

    def __init__(self, rng):
        self.rng, self.edges, self.cap = rng, generate_edges(rng), rng.randint(1, 4)
        self.lock_keys = {node: rng.sample(KEYS, rng.choice([1, 1, 2, 3])) for node in self.edges}
        self.states = dict.fromkeys(sort_by_priority(self.edges), "waiting")
        self.resumed = []
        self.admission = Admission(Graph(self.edges), self.lock_keys, self.cap)

    def list_nodes(self, *states):
        return [node for node, state in self.states.items() if state in states]

    def has_conflict(self, left, right):
        return has_overlap(self.lock_keys[left], self.lock_keys[right])

    def find_admissible_node(self):
        holders = self.list_nodes("running", "held", "resumed")
        for node in self.list_nodes("waiting"):
            is_ready = all(self.states[predecessor] == "landed" for predecessor in self.edges[node])
            if is_ready and not any(self.has_conflict(node, holder) for holder in holders):
                return node
        return None

    def admit_nodes(self, include_new):
        expected = []
        while len(self.list_nodes("running")) < self.cap:
            node = self.resumed.pop(0) if self.resumed else include_new and self.find_admissible_node()
            if not node:
                break
            self.states[node] = "running"
            expected.append(node)
        assert self.admission.admit_nodes(include_new=include_new) == expected

    def assert_invariants(self):
        running = self.admission.running
        assert running == set(self.list_nodes("running"))
        assert len(running) <= self.cap
        for left, right in itertools.combinations([*running, *self.list_nodes("held", "resumed")], 2):
            assert not self.has_conflict(left, right)
        assert self.admission.unfinished == self.states.keys() - self.list_nodes(
            "landed", "failed", "blocked"
        )

    def apply_random_event(self, node):
        if self.states[node] == "running":
            events = [self.land_node, self.fail_node, self.hold_node, self.withdraw_node]
            self.rng.choices(events, weights=[6, 1, 2, 2])[0](node)
        else:
            self.resume_node(node)

    def land_node(self, node):
        self.states[node] = "landed"
        self.admission.mark_landed(node)

    def fail_node(self, node):
        self.states[node] = "failed"
        blocked_by = self.admission.mark_failed(node)
        assert blocked_by.keys() == find_descendants(self.edges, node) - set(self.list_nodes("blocked"))
        self.states |= dict.fromkeys(blocked_by, "blocked")
        for successor, predecessor in blocked_by.items():
            assert predecessor in self.edges[successor]
            assert self.states[predecessor] in ("failed", "blocked")

    def hold_node(self, node):
        self.states[node] = "held"
        self.admission.mark_held(node)

    def withdraw_node(self, node):
        self.states[node] = "withdrawn"
        self.admission.withdraw_node(node)

    def resume_node(self, node):
        if self.states[node] == "held":
            self.resumed.append(node)
        self.states[node] = "resumed" if self.states[node] == "held" else "waiting"
        self.admission.resume_node(node)

    def rebuild_admission(self):
        """Replace `admission` with a restored instance, as after a re-plan or a restart."""
        self.admission = Admission(Graph(self.edges), self.lock_keys, self.cap)
        self.admission.restore_nodes(self.list_nodes("held", "resumed"), self.list_nodes("running"))
        for node in self.list_nodes("landed"):
            self.admission.mark_landed(node)
        for node in self.list_nodes("failed"):
            self.admission.mark_failed(node)
        for node in self.resumed:
            self.admission.resume_node(node)
        self.states |= dict.fromkeys(self.list_nodes("withdrawn"), "waiting")


def test_admitted_nodes_match_reference_model():
    for seed in range(1500):
        model = ReferenceModel(rng := random.Random(seed))
        while model.admission.unfinished:
            if rng.random() < 0.1:
                model.rebuild_admission()
            elif (active_nodes := model.list_nodes("running", "held", "withdrawn")) and rng.random() < 0.8:
                model.apply_random_event(rng.choice(active_nodes))
            if rng.random() < 0.7:
                model.admit_nodes(include_new=rng.random() < 0.9)
            model.assert_invariants()


def test_critical_path_has_maximum_length():
    for seed in range(200):
        edges = generate_edges(random.Random(seed))
        path = Graph(edges).find_critical_path()
        assert len(path) == max(compute_height(edges, node) for node in edges)
        assert all(predecessor in edges[node] for predecessor, node in itertools.pairwise(path))


def test_predecessor_from_earlier_milestone_is_ignored():
    assert Admission(Graph({"a": ["earlier"]}), {"a": [()]}, cap=1).admit_nodes() == ["a"]


def test_failure_blocks_unassigned_successor_but_not_started_successor():
    edges = {"failed": [], "unassigned": ["failed"], "started": ["failed"]}
    admission = Admission(Graph(edges), {node: [(node,)] for node in edges}, cap=2)
    admission.restore_nodes(started=["started"], running=["unassigned", "started"])
    assert admission.mark_failed("failed") == {"unassigned": "failed"}
    admission.withdraw_node("unassigned")
    admission.resume_node("unassigned")
    assert (admission.admit_nodes(), admission.unfinished) == ([], {"started"})


SHARED_KEY_GENERATORS = {
    "no shared file": lambda rng: [],
    "one shared file": lambda rng: [("a",)],
    "two shared files": lambda rng: rng.choice([[("a",)], [("b",)], [("a",), ("b",)]]),
    "shared parent directory": lambda rng: [("src",)] if rng.random() < 0.3 else [],
}


@pytest.mark.parametrize("contention", SHARED_KEY_GENERATORS)
def test_conflict_lookups_are_linear_in_node_count(contention, monkeypatch):
    lookup_count = 0
    find_conflicting_locks = RegionIndex.find_conflicting_locks

    def count_lookup(index, keys):
        nonlocal lookup_count
        lookup_count += 1
        return find_conflicting_locks(index, keys)

    monkeypatch.setattr(RegionIndex, "find_conflicting_locks", count_lookup)
    rng, generate_shared_keys = random.Random(0), SHARED_KEY_GENERATORS[contention]
    lock_keys = {str(number): [("src", str(number)), *generate_shared_keys(rng)] for number in range(2000)}
    admission = Admission(Graph(dict.fromkeys(lock_keys, ())), lock_keys, cap=8)
    running = deque(admission.admit_nodes())
    while running:
        admission.mark_landed(running.popleft())
        running.extend(admission.admit_nodes())
    assert not admission.unfinished
    assert lookup_count <= 5 * len(lock_keys)
