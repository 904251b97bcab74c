from concurrent.futures import ThreadPoolExecutor

import pytest

from crwd.tools.git.command import GitError
from crwd.tools.git.repository import to_ref_component
from tests.support.git_helpers import MISSING_COMMIT


def test_find_branch_name_error_rejects_only_invalid_names(user, repository):
    user.run_script("git branch x/y; git symbolic-ref refs/heads/alias refs/heads/main")
    invalid_names = ["", "-f", "a..b", "a b", "HEAD", "@{-1}", "a\0", "x", "main/z", "alias", "n" * 251]
    valid_names = ["main", "x/z", "$(id);", "é"]
    assert [name for name in invalid_names if not repository.find_branch_name_error(name)] == []
    assert [name for name in valid_names if repository.find_branch_name_error(name)] == []


def test_resolve_commit_accepts_only_single_commit_revisions(user, repository):
    head = user.run_script("git tag -am tag v1; git rev-parse HEAD")
    assert {repository.resolve_commit(revision) for revision in ["main", "v1", ":/change", head[:8]]} == {
        head
    }
    unresolvable = ["--all", "^main", "main..main", "main^{tree}", "", "a\0", MISSING_COMMIT, "@{u}"]
    assert {repository.resolve_commit(revision) for revision in unresolvable} == {None}


@pytest.mark.parametrize("script", ["", "git pack-refs --all"])
def test_get_branch_tip_matches_only_exact_branch_name(user, repository, script):
    head = user.run_script(f"git branch x/y; git tag v1; git rev-parse HEAD; {script}")
    assert repository.get_branch_tip("x/y") == head
    assert {repository.get_branch_tip(name) for name in ["x", "v1", "x/y/z", "ma*"]} == {None}


def test_pin_object_removes_stale_lock_and_prevents_gc(user, repository):
    commit = repository.create_commit(repository.get_tree("main"), [], "saved")
    user.write_files({".git/refs/crwd/run/a/head.lock": ""})

    assert repository.pin_object("run", "a/head", commit) == "refs/crwd/run/a/head"

    assert user.run_script("git gc -q --prune=now; git log --format=%s refs/crwd/run/a/head") == "saved"


def test_move_branch_is_compare_and_swap_and_runs_no_hook(user, repository):
    old, new = repository.get_branch_tip("main"), user.commit_files()
    user.write_files({".git/hooks/reference-transaction": "#!/bin/sh\nexit 1\n"})
    user.run_script("chmod +x .git/hooks/*")

    assert not repository.move_branch("target", new, old, "is missing")
    assert repository.move_branch("target", old, None, "start")
    assert not repository.move_branch("target", new, None, "exists")
    with ThreadPoolExecutor() as executor:
        results = executor.map(lambda _: repository.move_branch("target", new, old, "land"), range(4))
    assert sum(results) == 1
    assert user.run_script("git reflog --format=%gs target") == "land\nstart"
    with pytest.raises(GitError, match="update-ref"):
        repository.move_branch("target", MISSING_COMMIT, new, "no such commit")


def test_to_ref_component_returns_distinct_valid_components(repository):
    ids = ["", "-a", "a/b", "a b", "a-b", "..", "a..b", "a.", "a.lock", ".a", "@", "$(id)", "é", "\udce9"]
    ids += ["a\n", "x" * 300, "x" * 301, to_ref_component("a/b")]
    components = {to_ref_component(text) for text in ids}

    assert len(components) == len(ids)
    assert all(len(component.encode()) < 100 and "/" not in component for component in components)
    assert all(repository.pin_object("run", component, "main") for component in components)
    assert to_ref_component("ENG-1.2_b") == "ENG-1.2_b"
