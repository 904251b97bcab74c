"""The allocation of lanes, regions and slots among runs."""

import itertools
import random
from collections import Counter

from crwd.dag.resources import RegionClaim, SlotLease, allocate_regions, grant_slots

KEYS = [(), ("a",), ("a", "x"), ("a", "y"), ("b",), ("c",), ("d",)]
TARGET = ("repo", "main")


def has_overlap(left, right):
    key_pairs = itertools.product(left.keys, right.keys)
    return left.target == right.target and any(a[: len(b)] == b[: len(a)] for a, b in key_pairs)


def generate_claims(rng):
    """Return disjoint holders, and waiters. A node that resumes from a hold is in both lists."""
    targets = {run: ("repo", rng.choice(["main", "main", "other"])) for run in "pqr"}
    holders, waiters = [], []
    for number in range(rng.randint(1, 10)):
        run = rng.choice("pqr")
        claim = RegionClaim(run, f"n{number}", targets[run], rng.sample(KEYS, rng.randint(1, 2)))
        if rng.random() < 0.3 and not any(has_overlap(claim, holder) for holder in holders):
            holders.append(claim)
            waiters += [claim] * (rng.random() < 0.3)
        else:
            waiters.append(claim._replace(is_deferred=rng.random() < 0.3))
    return holders, waiters


def test_waiter_is_granted_only_with_free_lane_and_no_conflicting_claim():
    for seed in range(2000):
        holders, waiters = generate_claims(rng := random.Random(seed))
        free_lane_count = rng.randint(-1, 4)
        blockers = {
            claim.node: blocker for claim, blocker in allocate_regions(holders, waiters, free_lane_count)
        }
        held, reserved = list(holders), []
        for claim in waiters:
            competitors = [*held, *(older for older in reserved if older.run != claim.run)]
            conflicts = [other for other in competitors if has_overlap(claim, other)]
            if conflicts and claim not in holders:
                assert blockers[claim.node] in conflicts
                reserved.append(claim)
            elif claim.is_deferred or free_lane_count > 0:
                assert blockers[claim.node] is None
                held.append(claim)
                free_lane_count -= 0 if claim.is_deferred else 1
            else:
                assert claim.node not in blockers
                reserved.append(claim)


def test_wide_claim_is_not_starved_by_narrow_claims_of_another_run():
    holder, wide = RegionClaim("p", "a", TARGET, [("a",)]), RegionClaim("q", "all", TARGET, [()])
    narrow = RegionClaim("p", "b", TARGET, [("b",)])
    assert list(allocate_regions([holder], [wide, narrow], 5)) == [(wide, holder), (narrow, wide)]
    assert list(allocate_regions([], [wide, narrow], 5)) == [(wide, None), (narrow, wide)]


def test_grant_slots_respects_capacity_and_grants_every_lease_that_fits():
    for seed in range(500):
        rng = random.Random(seed)
        capacities = {(name,): rng.randint(1, 3) for name in "xyz"}
        waiters = [
            SlotLease("run", str(number), tuple(rng.sample(list(capacities.items()), rng.randint(0, 2))))
            for number in range(12)
        ]
        holders = []
        while waiters:
            granted = list(grant_slots(holders, waiters))
            assert holders or granted[0] == waiters[0]
            holders, waiters = holders + granted, [lease for lease in waiters if lease not in granted]
            usage = Counter(resource for lease in holders for resource, _ in lease.requirements)
            assert all(usage[resource] <= capacity for resource, capacity in capacities.items())
            for lease in waiters:
                assert any(usage[resource] == capacity for resource, capacity in lease.requirements)
            holders.remove(rng.choice(holders))
