import gc
import sys

import pytest


def test_checkout_only_adds_objects_to_user_repository(user, open_lane):
    user.run_script("""
        git config core.splitIndex true; git branch other; echo staged >a.txt; git add a.txt
        echo unstaged >>a.txt; echo untracked >u.txt
    """)
    before = user.read_files()
    lane = open_lane()
    lane.agent.run_script("""
        echo 1 >a.txt; git stash; git branch -f other; git tag v1; git config user.name Bot
        echo 2 >a.txt; git commit -am mine; git gc -q --prune=now; test -z "$(git remote)"
    """)
    commit = lane.repository.create_commit(lane.checkout.snapshot_tree(), [lane.base], "work")
    lane.checkout.reset_files(lane.base, lane.repository.get_tree(commit))

    after = user.read_files()
    assert {name: after[name] for name in after if name in before or ".git/objects/" not in name} == before


@pytest.mark.parametrize(
    "script",
    [
        "git clone -q --bare user clone",
        'git clone -q --depth 1 "file://$PWD/user" clone',
        "git clone -q --sparse user clone",
        "git -C user worktree add -q --detach ../clone",
        "git clone -q --shared user clone",
        "git init -q --object-format=sha256 clone; cd clone; cp -R ../user/* .; git add .; git commit -m x",
        "git clone -q -c core.autocrlf=true -c core.safecrlf=true -c core.ignoreStat=true user clone",
        "git clone -q -c core.fileMode=false -c core.symlinks=false user clone",
    ],
)
def test_checkout_works_for_every_repository_layout(user, tmp_shell, open_lane, script):
    user.commit_files()
    tmp_shell.run_script(script)
    lane = open_lane(tmp_shell.enter_directory("clone"))
    lane.repository.check_usable()
    assert lane.snapshot_changed_paths() == set()
    output = lane.agent.run_script("git log >/dev/null; git status --porcelain; git rev-parse HEAD")
    assert output == lane.base

    lane.agent.run_script("echo c >src/b.txt; chmod +x a.txt; git commit -am mine")

    assert lane.snapshot_changed_paths() == {"src/b.txt", "a.txt"}


def test_smudge_and_clean_filters_are_applied(user, open_lane):
    user.run_script("git config filter.up.smudge 'tr a-z A-Z'; git config filter.up.clean 'tr A-Z a-z'")
    user.commit_files({".gitattributes": "a.txt filter=up\n"})
    lane = open_lane()
    assert lane.agent.run_script("cat a.txt; echo NEW >a.txt") == "A"
    assert user.run_script(f"git cat-file blob {lane.checkout.snapshot_tree()}:a.txt") == "new"


def test_reset_rewrites_files_when_attributes_change(user, lane):
    lane.checkout.reset_files(user.commit_files({".gitattributes": "a.txt eol=crlf\n"}))
    assert lane.agent.read_files()["a.txt"] == b"a\r\n"


def test_submodule_cloned_by_setup_survives_advance_head_but_not_reset(user, with_submodule, open_lane):
    user.run_script("""
        git config -f .gitmodules --rename-section submodule.lib 'submodule.a."b'
        git config -f .gitmodules 'submodule.a."b.url' ../library; git submodule init
    """)
    user.commit_files()
    user.run_script("mv .git/modules ../modules; rm -r lib; mkdir lib")
    lane = open_lane()
    lane.agent.run_script("git submodule update --init")
    lane.checkout.mark_setup_artifacts()

    lane.checkout.advance_head(user.commit_files())
    assert lane.agent.run_script("git status --porcelain; git -C lib show HEAD:f") == "x"
    assert lane.snapshot_changed_paths() == set()

    lane.checkout.reset_files(lane.base)
    assert lane.agent.run_script("git status --porcelain; ls -A lib; test ! -e .git/modules") == ""


def test_reset_to_tree_restores_changes_as_uncommitted(lane):
    lane.agent.run_script("echo z >a.txt; touch new; git stash -u; git stash apply; git branch mine")
    tree = lane.checkout.snapshot_tree()
    original_mtime = (lane.checkout.path / "src/b.txt").stat().st_mtime_ns
    lane.checkout.holder_state = "prepared"
    lane.checkout.reset_files(lane.base)
    lane.checkout.reset_files(lane.base, tree)

    assert lane.agent.run_script("git stash list; git branch -l mine; git status -s") == "M a.txt\n?? new"
    assert lane.checkout.snapshot_tree() == tree
    assert lane.checkout.get_head() == lane.base
    assert lane.checkout.holder_state == ""
    assert (lane.checkout.path / "src/b.txt").stat().st_mtime_ns == original_mtime


def test_reset_removes_untracked_paths_except_keep_paths(open_lane):
    lane = open_lane(keep_paths=["./.venv/", "web/modules"])
    lane.agent.write_files(dict.fromkeys([".venv/x", "web/modules/y", "web/z", "x.log", "cache/deep/x"], ""))
    lane.agent.run_script("chmod -R a-w cache src")
    lane.checkout.reset_files(lane.base)

    assert lane.agent.run_script("git ls-files --others") == ".venv/x\nweb/modules/y"
    assert lane.snapshot_changed_paths() == set()


def test_reset_creates_no_reference_cycle_with_tree_listing(open_lane):
    lane = open_lane()
    listing = lane.repository.list_tree(lane.repository.get_tree(lane.base))
    gc.disable()
    try:
        count_before = sys.getrefcount(listing)
        lane.checkout.reset_files(lane.base)
        count_after = sys.getrefcount(listing)
    finally:
        gc.enable()
    assert count_after == count_before


@pytest.mark.parametrize("path", ["/src", "/a.txt", "/.git", "/web", "/web/modules", ""])
def test_reset_does_not_follow_symlinks(user, tmp_shell, open_lane, path):
    lane = open_lane(keep_paths=["web", "web/modules"])
    tmp_shell.write_files({"outside/b.txt": "original"})
    link = f"{lane.checkout.path}{path}"
    lane.agent.run_script(f"mkdir web; rm -rf {link}; ln -s {tmp_shell.path}/outside {link}")

    lane.checkout.reset_files(user.commit_files({"src/b.txt": "new\n", "a.txt": "new\n"}))

    assert tmp_shell.enter_directory("outside").read_files() == {"b.txt": b"original"}
    assert lane.agent.run_script("git status --porcelain; cat src/b.txt; find . -type l") == "new"


@pytest.mark.parametrize("script", ["", "git checkout -qb x;", "git checkout -qb x; trap 'git gc -q' EXIT;"])
def test_get_head_returns_agent_commit(lane, script):
    head = lane.agent.run_script(f"{script} git commit -q --allow-empty -m mine; git rev-parse HEAD")
    assert lane.checkout.get_head() == head != lane.base
    lane.agent.run_script("rm -rf .git")
    assert lane.checkout.get_head() is None
