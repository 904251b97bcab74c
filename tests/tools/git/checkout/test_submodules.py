import pytest

from crwd.tools.git.checkout import SnapshotError
from tests.support.git_helpers import make_repository_script


def test_submodules_are_populated_recursively_from_user_objects(user, tmp_shell, with_submodule, open_lane):
    tmp_shell.run_script(make_repository_script("inner"))
    old_commit = user.run_script("git rev-parse HEAD")
    user.run_script(f"cd lib; git submodule add -q {tmp_shell.path}/inner deep/inner; git commit -m inner")
    user.commit_files()
    tmp_shell.run_script("rm -rf library inner")
    before = user.read_files()
    lane = open_lane(keep_paths=["lib/cache"])
    script = "git submodule update --init --recursive; git status -s; cat lib/deep/inner/f"
    assert lane.agent.run_script(script) == "x"
    assert lane.agent.run_script("git submodule status --recursive") == user.run_script(
        "git submodule status --recursive"
    )
    original_stat = (lane.checkout.path / "lib/f").stat()

    lane.agent.run_script("cd lib; touch cache new; cd deep/inner; echo y >f; git commit -am edit")
    assert lane.checkout.list_modified_files() == ["lib/deep/inner", "lib/deep/inner/f"]
    lane.checkout.reset_files(lane.base)
    assert lane.agent.run_script("git -C lib ls-files --others; cat lib/deep/inner/f") == "cache\nx"
    lane.checkout.remove_kept_paths()
    assert lane.agent.run_script(script) == "x"
    assert (lane.checkout.path / "lib/f").stat().st_mtime_ns == original_stat.st_mtime_ns
    lane.checkout.reset_files(old_commit)
    assert lane.agent.run_script("git status -s; ls lib") == "f"
    assert user.read_files() == before


def test_submodule_with_embedded_git_directory_is_populated(user, open_lane):
    user.run_script(f"{make_repository_script('lib')}; git submodule add -q ./lib lib; git commit -m lib")
    assert open_lane().agent.run_script("cat lib/f") == "x"


def test_submodule_whose_commit_is_missing_stays_empty(user, with_submodule, open_lane):
    user.run_script(f"git update-index --cacheinfo 160000,{'1' * 40},lib; git commit -m newer")
    lane = open_lane()
    assert (lane.agent.run_script("ls -A lib"), lane.snapshot_changed_paths()) == ("", set())


@pytest.mark.parametrize("script", ["echo y >f", "echo y >f; git stash", "git commit --allow-empty -m mine"])
def test_work_in_submodule_fails_snapshot_but_by_products_do_not(with_submodule, lane, script):
    lane.agent.write_files({"lib/__pycache__/f.pyc": "", "new": ""})
    tree = lane.checkout.snapshot_tree()
    lane.agent.run_script(f"cd lib; {script}")
    with pytest.raises(SnapshotError, match="lib"):
        lane.checkout.snapshot_tree()
    assert lane.checkout.snapshot_saveable_files() == tree
