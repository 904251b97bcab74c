"""Region parsing, and `RegionIndex` compared with a pairwise reference implementation of overlap."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crwd.dag.regions import RegionIndex, compute_lock_keys, find_out_of_scope_paths
from crwd.model.regions import extend_regions, find_path_error, parse_region

REGION_TEXTS = ["./", "src/", "src/a/", "src/ab/", "src/a/m.py", "src/a.py", "lib.py", "lib.pyi"]
REGION_TEXTS += ["lib.py#A", "lib.py#A.b", "lib.py#A.bc", "lib.py#Ab", "src/a.py#A"]


def make_region(text, **fields):
    return parse_region(text).model_copy(update=fields)


REGIONS = st.builds(
    make_region,
    st.sampled_from(REGION_TEXTS),
    change=st.sampled_from(["edit", "edit", "edit", "rename", "delete"]),
    exclusive=st.sampled_from([False] * 15 + [True]),
)


def contains_region(outer, inner):
    if outer.exclusive or outer.path == ".":
        return True
    if outer.path != inner.path:
        return outer.kind == "tree" and inner.path.startswith(f"{outer.path}/")
    return not outer.symbol or outer.change != "edit" or f"{inner.symbol}.".startswith(f"{outer.symbol}.")


def has_overlap(left, right):
    return not (left and right) or any(
        contains_region(a, b) or contains_region(b, a) for a in left for b in right
    )


def has_indexed_conflict(held, requested, shared_paths=()):
    index = RegionIndex()
    index.add_holder("holder", compute_lock_keys(held, shared_paths))
    return any(index.find_holders(compute_lock_keys(requested, shared_paths)))


def test_index_matches_reference_overlap_for_every_region_pair():
    regions = [
        make_region(text, change=change) for text in REGION_TEXTS for change in ("edit", "rename", "delete")
    ]
    nodes = [[], [make_region("lib.py#A", exclusive=True)], *([region] for region in regions)]
    for held in nodes:
        for requested in nodes:
            assert has_indexed_conflict(held, requested) == has_overlap(held, requested), (held, requested)


@given(st.lists(st.lists(REGIONS, max_size=3), max_size=6), st.sets(st.integers(0, 5)), st.lists(REGIONS))
def test_find_holders_returns_exactly_the_overlapping_holders(nodes, removed_holders, requested):
    index = RegionIndex()
    for holder, held in enumerate(nodes):
        index.add_holder(holder, compute_lock_keys(held))
    for holder in removed_holders:
        index.remove_holder(holder)
    expected = {holder for holder, held in enumerate(nodes) if has_overlap(held, requested)} - removed_holders
    assert set(index.find_holders(compute_lock_keys(requested))) == expected


@pytest.mark.parametrize("text", ["./src/a.py", "src//a.py", "src/b/../a.py", " src/a.py "])
def test_parse_region_normalizes_path(text):
    assert parse_region(text) == parse_region("src/a.py")


def test_shared_paths_conflict_only_with_whole_repository_lock():
    lockfile = [make_region("deps/uv.lock")]
    assert not has_indexed_conflict(lockfile, lockfile, shared_paths=["deps/"])
    assert has_indexed_conflict(lockfile, [], shared_paths=["deps/"])
    assert has_indexed_conflict([], lockfile, shared_paths=["deps/"])


def test_extend_regions_adds_only_new_regions():
    planned = [
        make_region("old.py", change="delete"),
        make_region("c").model_copy(update={"path": "c#/a.cs"}),
    ]
    merged = extend_regions(planned, ["./old.py", "c#/a.cs", "new/", "new/", "lib.py#A"])
    assert merged == (*planned, make_region("new/"), make_region("lib.py#A"))


def test_out_of_scope_paths_exclude_regions_and_shared_paths():
    changed_paths = ["src/a/m.py", "src/ab.py", "lib.py", "lib.pyi", "uv.lock"]
    assert find_out_of_scope_paths(
        changed_paths, [make_region("src/a/"), make_region("lib.py#A")], ["uv.lock"]
    ) == (
        "src/ab.py",
        "lib.pyi",
    )
    assert find_out_of_scope_paths(changed_paths, []) == ()


def test_find_path_error_accepts_only_literal_paths_inside_repository():
    assert all(map(find_path_error, [" ", "/etc", "~/a", "C:/a", "a\\b", "src/*.py", "..", "a/../../b"]))
    assert not any(map(find_path_error, [".", "..a", "a/../b", "pages/[id].tsx", "-rf"]))
