"""What an ended run leaves on disk and in its repository, and which of that holds unlanded work."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from crwd.journal.events import RunSucceeded
from crwd.journal.state import RunState
from crwd.model.run_spec import MilestoneSpec
from crwd.tools.git.repository import Repository, to_ref_component

BLOCK_BYTES = 512


class GcPartition(NamedTuple):
    """Paths, or refs."""

    removable: list[str]
    retained: list[str]


def collect_referenced_work(state: RunState) -> set[str]:
    """Return the refs and checkouts that `show` names, and the commits that `retry` continues from."""
    retries = state.spec.retries if isinstance(state.spec, MilestoneSpec) else {}
    return {
        *(location for node in state.nodes.values() for location in node.unlanded_work),
        *(location for work in state.close.saved for location in work.locations),
        *(
            retry.commit
            for name, retry in retries.items()
            if retry.commit and name in state.nodes and not state.nodes[name].has_landed
        ),
    }


def partition_files(run_directory: Path, referenced: Collection[str]) -> GcPartition:
    required = [
        Path(location) for location in referenced if os.path.isabs(location) and os.path.exists(location)
    ]
    if run_directory in required:  # Its cleanup failed, so work may be anywhere in it.
        return GcPartition([], [str(run_directory)])
    checkouts = set(run_directory.glob("checkouts/*"))
    retained = {checkout for checkout in checkouts if any(path.is_relative_to(checkout) for path in required)}
    if not retained:
        return GcPartition([str(run_directory)] if run_directory.exists() else [], [])
    removable = {*run_directory.iterdir(), *checkouts} - {run_directory / "checkouts", *retained}
    return GcPartition(sorted(map(str, removable)), sorted(map(str, retained)))


def partition_refs(
    repository: Repository,
    pins: Mapping[str, str],
    state: RunState,
    referenced: Collection[str],
    *,
    removes_unlanded: bool,
) -> GcPartition:
    """Partition `pins`. The journal says which nodes landed, and git whether that work is on a branch."""
    on_branches = set() if removes_unlanded else repository.filter_on_branches(pins.values())
    delivered = {
        to_ref_component(name)
        for name, landing in state.nodes.landings.items()
        if landing.source_run or landing.delivered_head in on_branches
    }
    is_run_delivered = isinstance(state.end, RunSucceeded) and delivered == set(
        map(to_ref_component, state.nodes)
    )

    def is_retained(ref: str) -> bool:
        is_landed = pins[ref] in on_branches or is_run_delivered or ref.split("/")[3] in delivered
        return ref in referenced or pins[ref] in referenced or not (removes_unlanded or is_landed)

    return GcPartition([ref for ref in pins if not is_retained(ref)], list(filter(is_retained, pins)))


def measure_disk_usage(paths: Iterable[str]) -> int:
    def count_blocks(root: Path) -> int:
        entries = (
            parent / name for parent, directories, files in root.walk() for name in (*directories, *files)
        )
        return sum(path.lstat().st_blocks for path in (root, *entries))

    return BLOCK_BYTES * sum(count_blocks(Path(path)) for path in paths)
