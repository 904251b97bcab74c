import json
import os

import pytest

from crwd.tools.git.checkout import SnapshotError
from crwd.tools.git.checkout.baseline import Baseline
from tests.support.git_helpers import make_repository_script


def test_snapshot_omits_copied_files(user, lane):
    user.write_files({"secret [1]": "key", "src/local/key": "key", "src/b.txt": "the user's edit"})
    lane.checkout.copy_files(user.path, ["secret [1]", "src/"])
    assert lane.agent.run_script("git status --porcelain; cat secret* src/local/key src/b.txt") == "keykeyb"

    lane.agent.run_script("echo more >>'secret [1]'; touch src/local/new; echo c >src/b.txt; git add -f .")

    assert lane.snapshot_changed_paths() == {"src/local/new", "src/b.txt"}
    with pytest.raises(FileNotFoundError):
        lane.checkout.copy_files(user.path, ["missing"])
    with pytest.raises(ValueError, match="not a path"):
        lane.checkout.copy_files(user.path, ["../home"])


@pytest.mark.parametrize("artifact_count", [2, 1001])
def test_snapshot_includes_only_new_files_and_edited_setup_artifacts(lane, create_pool, artifact_count):
    lane.agent.write_files({f"generated/{index}": "" for index in range(artifact_count)} | {"setup.log": ""})
    lane.checkout.mark_setup_artifacts()
    assert lane.agent.run_script("git status --porcelain") == ""
    lane.checkout = create_pool(lane.repository).find_checkout("lane")

    lane.agent.write_files(
        {"generated/0": "edited", "generated/1": "", "generated/new": "", ".gitignore": ""}
    )

    assert "generated/new" in lane.agent.run_script("git status --porcelain --untracked-files=all")
    assert lane.snapshot_changed_paths() == {"generated/0", "generated/new", ".gitignore"}
    lane.checkout.reset_files(lane.base)
    lane.agent.write_files({"generated/0": ""})
    assert lane.snapshot_changed_paths() == {"generated/0"}


def test_file_modified_by_setup_is_included_after_next_modification(lane):
    lane.agent.run_script("echo setup >a.txt; rm src/b.txt")
    lane.checkout.mark_setup_artifacts()
    assert lane.snapshot_changed_paths() == set()
    for text in ("agent", "setup"):
        lane.agent.run_script(f"echo {text} >a.txt")
        assert lane.agent.run_script(f"git show {lane.checkout.snapshot_tree()}:a.txt") == text
    assert lane.snapshot_changed_paths() == {"a.txt"}


@pytest.mark.parametrize("path", ["lib", "vendor"])
def test_repository_created_by_setup_fails_snapshot_only_after_edit(with_submodule, lane, path):
    lane.agent.run_script("git submodule update --init; " + make_repository_script("vendor"))
    lane.checkout.mark_setup_artifacts()
    assert lane.snapshot_changed_paths() == set()
    lane.agent.write_files({f"{path}/f": "edited"})
    with pytest.raises(SnapshotError, match=path):
        lane.checkout.snapshot_tree()


def test_legacy_baseline_treats_every_artifact_as_copied():
    stored = {
        "tree": "1",
        "submodules": ["lib"],
        "attributes": {},
        "litter": ["a"],
        "settled": {"b": "absent"},
    }
    baseline = Baseline.from_json(json.dumps(stored))
    assert (baseline.setup_artifacts, baseline.fingerprints) == (["a"], {"b": "absent"})
    assert baseline.copied_files == ["a"]
    assert Baseline.from_json(baseline.to_json()) == baseline


def test_edited_setup_artifact_is_omitted_while_ignored(lane):
    lane.agent.write_files({"edited.log": "", "other.log": "", "node_modules/x/index.js": ""})
    lane.checkout.mark_setup_artifacts()
    assert lane.snapshot_changed_paths() == set()
    lane.agent.write_files({"edited.log": "edited", "node_modules/x/index.js": "rebuilt"})
    assert lane.snapshot_changed_paths() == set()
    lane.agent.write_files({".gitignore": ""})
    assert lane.snapshot_changed_paths() == {".gitignore", "edited.log"}


@pytest.mark.skipif(os.getuid() == 0, reason="root reads everything")
def test_unreadable_paths_created_by_setup_are_omitted(lane):
    lane.agent.run_script("mkdir database; touch database/x key; chmod 0 database key")
    lane.checkout.mark_setup_artifacts()
    assert lane.snapshot_changed_paths() == set()
    assert lane.checkout.snapshot_saveable_files() == lane.checkout.snapshot_tree()
