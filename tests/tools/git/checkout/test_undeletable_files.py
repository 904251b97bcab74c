import pytest

from tests.support.undeletable import make_undeletable


@pytest.mark.parametrize("path", ["data/x", "src/b.txt", ".git/hooks/x", "cache/x"])
def test_reset_retires_working_directory(user, open_lane, create_pool, path):
    lane = open_lane(keep_paths=["cache"])
    lane.agent.write_files({path: "container", "secret": "key"})
    checkout, old_path, pool = lane.checkout, lane.checkout.path, create_pool(lane.repository)

    with make_undeletable(old_path / path):
        checkout.advance_head(lane.base)
        checkout.reset_files(lane.base)
        checkout.remove_kept_paths()

        assert pool.find_checkout("lane").path == checkout.path != old_path
        assert user.enter_directory(checkout.path).run_script("git status -s --ignored; cat src/*") == "b"
        assert not (old_path / "secret").exists()
        pool.remove_checkouts()
        assert list(user.enter_directory(checkout.directory).read_files()) == [f"{old_path.name}/{path}"]
