import psutil
import pytest

from crwd.tools.execution.process import find_processes_by_variable
from crwd.tools.git.command import GitError
from tests.support.git_helpers import MISSING_COMMIT, create_diverged_commits


def test_ancestry_queries_handle_diverged_orphan_and_missing_commits(user, repository):
    base = repository.get_branch_tip("main")
    tip, head = create_diverged_commits(user, {"x": ""}, {"y": ""})
    orphan = repository.create_commit(repository.get_tree(base), [], "orphan")

    assert [repository.is_ancestor(commit, tip) for commit in (base, head, MISSING_COMMIT)] == [
        True,
        False,
        False,
    ]
    assert [repository.find_merge_base(commit, tip) for commit in (head, orphan)] == [base, None]
    with pytest.raises(GitError, match="merge-base"):
        repository.is_ancestor(base, MISSING_COMMIT)


def test_list_changed_paths_includes_both_paths_of_rename(user, repository):
    user.run_script("git config diff.renames true; mv a.txt 'caf\udce9 x'")
    old, new = repository.get_branch_tip("main"), user.commit_files()
    assert repository.list_changed_paths(old, new) == ("a.txt", r"caf\xe9 x")


def test_create_commit_signs_when_gpgsign_is_enabled(user, repository):
    user.run_script("""
        ssh-keygen -q -t ed25519 -N '' -f ~/key; git config user.signingKey ~/key
        git config gpg.format ssh; git config commit.gpgSign yes
    """)
    commit = repository.create_commit(repository.get_tree("main"), [], "signed")
    assert "gpgsig" in user.run_script(f"git cat-file commit {commit}")


def test_signing_timeout_kills_signer_and_raises_error(user, tmp_shell, repository, monkeypatch):
    monkeypatch.setattr("crwd.tools.git.repository.SIGNING_TIMEOUT_SECONDS", 0.3)
    tmp_shell.write_files({"home/gpg": "#!/bin/sh\nsleep 600\n"})
    user.run_script("chmod +x ~/gpg; git config gpg.program ~/gpg; git config commit.gpgSign true")
    tree = repository.get_tree("main")

    with pytest.raises(GitError, match="signing timed out"):
        repository.create_commit(tree, [], "blocked")

    test_processes = find_processes_by_variable("HOME", user.env["HOME"])
    assert psutil.wait_procs(test_processes, timeout=30)[1] == []
    user.run_script("git config commit.gpgSign false")
    assert repository.resolve_commit(repository.create_commit(tree, [], "unsigned"))
