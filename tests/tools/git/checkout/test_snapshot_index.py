import os
import subprocess

import pytest

from crwd.tools.git.checkout import SnapshotError
from tests.support.git_helpers import make_repository_script


def test_snapshot_of_unmodified_checkout_equals_its_tree(user, with_submodule, open_lane):
    user.run_script(
        "echo x >kept.log; git add -f kept.log; ln -s nonexistent link; printf '\\0\\377' >bin; chmod +x bin"
    )
    user.commit_files({"dos.txt": "line\r\n"})
    user.run_script("echo '*.txt text' >.gitattributes; git add .gitattributes; git commit -m attributes")
    lane = open_lane()

    assert lane.snapshot_changed_paths() == set()
    lane.agent.write_files({"dos.txt": "other\r\n", "kept.log": "y\n"})
    assert lane.snapshot_changed_paths() == {"dos.txt", "kept.log"}


@pytest.mark.parametrize(
    ("script", "expected_paths"),
    [
        ("echo z >a.txt; echo x >x.log", {"a.txt"}),
        ("rm -r src", {"src/b.txt"}),
        ("rm a.txt; mkdir a.txt; touch a.txt/x", {"a.txt", "a.txt/x"}),
        ("rm -r src; touch src", {"src", "src/b.txt"}),
        ("mv src lib; ln -s lib src", {"src", "src/b.txt", "lib/b.txt"}),
        ("rm -r src; ln -s /nonexistent src", {"src", "src/b.txt"}),
        ("rm a.txt; mkfifo a.txt", {"a.txt"}),
        ("touch -- -x ':(glob)*' 'caf\udce9' 'a\nb'", {"-x", ":(glob)*", r"caf\xe9", "a\nb"}),
        ("git update-index --assume-unchanged a.txt; echo z >a.txt", {"a.txt"}),
        ("echo new >.git/info/exclude; touch new", {"new"}),
        ("rm -rf .git; touch new", {"new"}),
        ("git init -q src; touch src/new", {"src/new"}),
    ],
)
def test_snapshot_includes_changes_and_reset_reverts_them(lane, script, expected_paths):
    original_files = lane.read_work_files()
    lane.agent.run_script(script)
    assert lane.snapshot_changed_paths() == expected_paths
    assert lane.snapshot_changed_paths() == expected_paths

    lane.checkout.reset_files(lane.base)

    assert lane.read_work_files() == original_files
    assert lane.agent.run_script("git status --porcelain --ignored") == ""


def test_snapshot_ignores_fsmonitor_that_reports_no_changes(user, tmp_shell, open_lane):
    tmp_shell.write_files({"home/monitor": "#!/bin/sh\nprintf 'token\\0'\n"})
    user.run_script(
        "chmod +x ~/monitor; git config core.fsmonitor ~/monitor; git config core.untrackedCache true"
    )
    lane = open_lane()
    lane.agent.write_files({"a.txt": "z\n", "src/new": ""})
    assert lane.snapshot_changed_paths() == {"a.txt", "src/new"}


@pytest.mark.parametrize(
    ("script", "path"),
    [
        ("touch lib/new", "lib"),
        (make_repository_script("vendor"), "vendor"),
        ("rm a.txt; " + make_repository_script("a.txt"), "a.txt"),
        ("mkdir .GIT; touch .GIT/x", ".GIT/x"),
    ],
)
def test_snapshot_error_names_path_that_cannot_be_stored(with_submodule, lane, script, path):
    lane.agent.run_script(script)
    with pytest.raises(SnapshotError, match=path):
        lane.checkout.snapshot_tree()
    lane.checkout.reset_files(lane.base)
    assert lane.snapshot_changed_paths() == set()


@pytest.mark.skipif(os.getuid() == 0, reason="root reads everything")
def test_snapshot_fails_on_unreadable_directory(lane):
    lane.agent.run_script("mkdir secret; touch secret/x; chmod 0 secret")
    with pytest.raises(SnapshotError, match="secret"):
        lane.checkout.snapshot_tree()
    lane.checkout.reset_files(lane.base)
    assert lane.snapshot_changed_paths() == set()


@pytest.mark.parametrize("corruption_script", ["touch index.lock", "echo junk >index"])
def test_snapshot_and_reset_recover_from_stale_lock_or_corrupt_index(lane, corruption_script):
    lane.agent.run_script(f"touch new; cd ..; {corruption_script}")
    assert lane.snapshot_changed_paths() == {"new"}
    lane.agent.run_script(f"cd ..; {corruption_script}")
    lane.checkout.reset_files(lane.base)
    assert lane.snapshot_changed_paths() == set()


def test_reset_waits_for_orphaned_git_process(lane):
    env = lane.agent.env | {"GIT_INDEX_FILE": str(lane.checkout.directory / "index")}
    script = "touch ../index.lock; echo; sleep 0.3; touch late; rm ../index.lock"
    argv = ["sh", "-ec", script]
    with subprocess.Popen(argv, cwd=lane.checkout.path, env=env, stdout=subprocess.PIPE) as orphan:
        orphan.stdout.readline()
        lane.checkout.reset_files(lane.base)
    assert (orphan.returncode, lane.snapshot_changed_paths()) == (0, set())


def test_snapshot_is_rebuilt_after_gc_prunes_it(user, lane):
    lane.agent.write_files({"new": "work"})
    lane.checkout.snapshot_tree()
    user.run_script("git gc -q --prune=now")

    ref = lane.repository.pin_object("run", "saved", lane.checkout.snapshot_tree())

    assert user.run_script(f"git gc -q --prune=now; git show {ref}:new") == "work"


def test_saveable_files_include_nested_repositories_as_ordinary_files(lane):
    lane.agent.run_script(f"""
        {make_repository_script("vendor")}; {make_repository_script("vendor/inner")}; git init -q empty
        mkdir .GIT; touch .GIT/x vendor/x.log new
    """)
    tree = lane.checkout.snapshot_saveable_files()
    assert lane.repository.list_changed_paths(lane.base, tree) == ("new", "vendor/f", "vendor/inner/f")
    with pytest.raises(SnapshotError, match="vendor"):
        lane.checkout.snapshot_tree()
