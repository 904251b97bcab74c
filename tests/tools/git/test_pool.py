import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from crwd.tools.git.pool import CheckoutPool
from crwd.tools.git.repository import Repository


def test_new_pool_finds_existing_leases(repository, create_pool):
    holder = "lane/a b\n\0" * 1000
    first = create_pool(repository).lease_checkout("agent", holder)
    first.holder_state = "prepared\n"

    pool = create_pool(repository)

    assert pool.list_leases() == {holder: first}
    assert pool.find_checkout(holder) == first
    assert pool.find_checkout("other") is None
    assert pool.lease_checkout("agent", holder).holder_state == "prepared\n"


def test_released_checkout_is_reused_only_for_same_purpose(repository, create_pool):
    pool = create_pool(repository)
    first = pool.lease_checkout("agent", "a")
    first.holder_state = "prepared"
    pool.release_checkout(first)

    assert pool.lease_checkout("verify", "b").path != first.path
    reused = pool.lease_checkout("agent", "c")
    assert (reused.path, reused.holder_state) == (first.path, "")
    pool.release_checkout(first)
    assert pool.find_checkout("c") == reused


def test_concurrent_leases_across_pools_get_distinct_slots(repository, create_pool):
    pools = [create_pool(repository, run_id) for run_id in "ab"]

    def lease_checkout(index):
        return pools[index % 2].lease_checkout("agent", str(index))

    with ThreadPoolExecutor(8) as executor:
        checkouts = list(executor.map(lease_checkout, range(16)))
    assert sorted(checkout.slot for checkout in checkouts) == list(range(16))


def test_remove_checkouts_frees_slots_and_deletes_directories(repository, create_pool):
    pool, other_pool = create_pool(repository), create_pool(repository, "other")
    excluded, removed = pool.lease_checkout("agent", "a"), pool.lease_checkout("read", "b")
    other_pool.lease_checkout("agent", "busy")
    removed.reset_files(repository.get_branch_tip("main"))
    (removed.path / "src").chmod(0o500)

    pool.remove_checkouts([excluded])
    pool.remove_checkouts([excluded])

    assert list(excluded.directory.parent.iterdir()) == [excluded.directory]
    assert [other_pool.lease_checkout("agent", holder).slot for holder in "xyz"] == [0, 1, 3]


def test_slot_of_deleted_run_directory_is_reused(repository, create_pool):
    shutil.rmtree(create_pool(repository).lease_checkout("agent", "a").directory.parent)
    assert create_pool(repository, "next").lease_checkout("agent", "a").slot == 0


@pytest.mark.parametrize(("name", "prefix"), [("My Shop.v2", "my-shop-v2"), ("_ü", "repository")])
def test_working_directories_have_distinct_compose_project_names(user, tmp_path, name, prefix):
    repository = Repository(user.path.rename(tmp_path / name) / ".git", user.env)
    pools = [
        CheckoutPool(repository, tmp_path / home / "run", tmp_path / home / "slots", ()) for home in "ab"
    ]
    names = {pool.lease_checkout("agent", holder).path.name for pool in pools for holder in "xy"}
    assert len(names) == 4
    assert all(re.fullmatch(rf"{prefix}-[0-9a-f]+-[01]", name) for name in names)


def test_checkout_of_earlier_release_is_adopted(repository, create_pool):
    checkout = create_pool(repository).lease_checkout("agent", "a")
    (checkout.directory / "name").unlink()
    legacy_path = checkout.path.rename(checkout.directory / "work")
    assert create_pool(repository).find_checkout("a").path == legacy_path


def test_retained_checkout_is_neither_leased_nor_removed(repository, create_pool):
    pool = create_pool(repository)
    retained = pool.lease_checkout("agent", "a")
    pool.retain_checkout(retained)
    pool.release_checkout(retained)
    assert pool.lease_checkout("agent", "b") != retained
    pool.remove_checkouts()
    assert list(retained.directory.parent.iterdir()) == [retained.directory]
