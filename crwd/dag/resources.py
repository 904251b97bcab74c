"""Allocation of the resources that runs share: lanes, regions, and slots for verification and ref updates."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from crwd.dag.regions import RegionIndex
from crwd.model.regions import RegionKey

# "verify" is a verify slot, "spare" a verify slot for speculative work, and "move" a ref update in flight.
SlotType = Literal["verify", "spare", "move"]

type Requirements = tuple[tuple[tuple[str, ...], int], ...]  # (resource, capacity) pairs.
type _Target = tuple[str, str]  # (repository, branch)
type _ClaimId = tuple[str, str]  # (run, node)


class RegionClaim(NamedTuple):
    run: str
    node: str
    target: _Target
    keys: Sequence[RegionKey]
    # The node's lane exited to wait for regions, and must be restarted when they are available.
    is_deferred: bool = False


def allocate_regions(
    holders: Iterable[RegionClaim], waiters: Sequence[RegionClaim], free_lane_count: int
) -> Iterator[tuple[RegionClaim, RegionClaim | None]]:
    """Yield each of `waiters`, oldest first, with the claim that blocks it, or with None if it is granted.

    A waiter that lacks only a lane is omitted. To prevent starvation, a waiter that is not granted reserves
    its regions against newer waiters of other runs. A deferred waiter consumes no lane, because it may be
    unable to restart until a newer node of its run has been granted one.
    """
    held: defaultdict[_Target, RegionIndex[_ClaimId]] = defaultdict(RegionIndex)
    reserved: defaultdict[_Target, RegionIndex[_ClaimId]] = defaultdict(RegionIndex)
    claims_by_id = {}
    for claim in holders:
        claims_by_id[claim.run, claim.node] = claim
        held[claim.target].add_holder((claim.run, claim.node), claim.keys)
    for claim in waiters:
        claim_id = claim.run, claim.node
        claims_by_id[claim_id] = claim
        blocker_id = None
        if claim_id not in held[claim.target]:
            reserver_ids = (
                (run, node)
                for run, node in reserved[claim.target].find_holders(claim.keys)
                if run != claim.run
            )
            blocker_id = next(held[claim.target].find_holders(claim.keys), None) or next(reserver_ids, None)
        if blocker_id:
            reserved[claim.target].add_holder(claim_id, claim.keys)
            yield claim, claims_by_id[blocker_id]
        elif claim.is_deferred or free_lane_count > 0:
            free_lane_count -= not claim.is_deferred
            held[claim.target].add_holder(claim_id, claim.keys)
            yield claim, None
        else:
            reserved[claim.target].add_holder(claim_id, claim.keys)


class SlotLease(NamedTuple):
    run: str
    step: str
    # The lease consumes one unit of each of these resources.
    requirements: Requirements


def get_slot_requirements(
    slot_type: str, repository: str, max_host_jobs: int, max_repository_jobs: int | None
) -> Requirements:
    """Return the resources that a `slot_type` slot consumes, each with the capacity available to it.

    `max_repository_jobs` spans all runs on `repository`, whose test suites may share a port or a database.
    Speculative work never takes the last free slot.
    """
    if slot_type == "move":
        return ()
    reserved_count = int(slot_type == "spare")
    capacities = {("host",): max_host_jobs, ("repository", repository): max_repository_jobs or max_host_jobs}
    return tuple((resource, capacity - reserved_count) for resource, capacity in capacities.items())


def grant_slots(holders: Iterable[SlotLease], waiters: Iterable[SlotLease]) -> Iterator[SlotLease]:
    """Yield the `waiters` that fit in the capacity left by `holders`, oldest first."""
    usage = Counter(resource for lease in holders for resource, _ in lease.requirements)
    for lease in waiters:
        if all(usage[resource] < capacity for resource, capacity in lease.requirements):
            usage.update(resource for resource, _ in lease.requirements)
            yield lease


def select_preemption_victims(
    holders: Collection[SlotLease],
    speculative_holders: Sequence[SlotLease],
    waiters: Collection[SlotLease],
    front_waiters: Collection[SlotLease],
) -> Sequence[SlotLease]:
    """Return the fewest of the newest `speculative_holders` whose slots would unblock a front waiter.

    `front_waiters` are the `waiters` that are at the front of a landing queue.
    """
    for victim_count in range(1, len(speculative_holders) + 1):
        victims = speculative_holders[-victim_count:]
        if any(lease in front_waiters for lease in grant_slots(set(holders).difference(victims), waiters)):
            return victims
    return ()
