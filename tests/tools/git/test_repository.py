import pytest

from crwd.errors import RepositoryError
from crwd.tools.git.repository import Repository


def test_from_directory_discovers_linked_worktrees_and_bare_repositories(user, tmp_shell):
    user.run_script("git worktree add -q --detach ../linked; git clone -q --bare . ../bare")
    linked, bare = tmp_shell.enter_directory("linked"), tmp_shell.enter_directory("bare")
    head = linked.commit_files()
    repository = linked.enter_directory("src").open_repository()

    assert repository.git_dir == user.path / ".git"
    assert repository.list_worktrees() == [user.path, linked.path]
    assert repository.find_top_level(linked.path / "src") == linked.path
    assert [repository.get_current_branch(shell.path) for shell in (user, linked)] == ["main", None]
    assert repository.resolve_commit("HEAD", linked.path) == head != repository.resolve_commit("HEAD")
    assert bare.open_repository().list_worktrees() == []
    assert bare.open_repository().find_top_level(bare.path) is None
    assert bare.open_repository().find_branch_usage("main") is None


def test_worktree_of_separate_git_directory_is_listed(user):
    user.run_script("git init -q --separate-git-dir ../separate")
    assert user.open_repository().list_worktrees() == [user.path]
    assert user.open_repository().find_branch_usage("main").startswith("checked out")


@pytest.mark.parametrize(
    ("script", "expected_text"),
    [
        ("", "not a directory"),
        ("mkdir repo", "not a git repository"),
        ("git init -q repo", "no commit yet"),
        ("git clone -q user repo; git config --global --unset user.email", "user.email"),
    ],
)
def test_unusable_repository_is_rejected(user, tmp_shell, script, expected_text):
    tmp_shell.run_script(script)
    with pytest.raises(RepositoryError, match=expected_text) as error:
        tmp_shell.enter_directory("repo").open_repository().check_usable()
    assert error.value.reason == "bad_repository"


@pytest.mark.parametrize("files", [{}, {"bin/git": "#!/bin/sh\necho git version 2.37.9\n"}])
def test_missing_or_old_git_is_rejected(tmp_shell, files):
    tmp_shell.write_files(files)
    tmp_shell.run_script("chmod -R u+x .")
    with pytest.raises(RepositoryError, match=r"2\.38 or newer"):
        Repository.from_directory(tmp_shell.path, {"PATH": str(tmp_shell.path / "bin")})


def test_partial_clone_is_rejected_with_working_remedy(user, tmp_shell):
    user.commit_files({"a.txt": "newer\n"})
    user.run_script(
        'git config uploadpack.allowFilter true; git clone -q --filter=blob:none "file://$PWD" ../partial'
    )
    partial = tmp_shell.enter_directory("partial")
    with pytest.raises(RepositoryError, match="partial clone") as error:
        partial.open_repository().check_usable()

    partial.run_script(str(error.value).split("`")[1])

    partial.open_repository().check_usable()


@pytest.mark.parametrize("worktree_name", ["user", "linked"])
@pytest.mark.parametrize(
    ("script", "expected_text"),
    [
        ("", "checked out"),
        (
            "git symbolic-ref refs/heads/x refs/heads/target; git symbolic-ref HEAD refs/heads/x",
            "checked out",
        ),
        ("! git rebase --exec false HEAD~", "being rebased"),
        (
            "git checkout -b top; git commit --allow-empty -mx; ! git rebase --update-refs -x false main",
            "being rebased",
        ),
        ("git bisect start HEAD HEAD~2", "being bisected"),
    ],
)
def test_find_branch_usage_reports_operation_and_worktree(
    user, tmp_shell, repository, worktree_name, script, expected_text
):
    user.run_script("git worktree add -q --detach ../linked")
    worktree = tmp_shell.enter_directory(worktree_name)
    assert repository.find_branch_usage("target") is None
    worktree.run_script(
        f"git checkout -b target; for n in 1 2; do echo $n >a.txt; git commit -am $n; done; {script}"
    )
    assert repository.find_branch_usage("target") == f"{expected_text} in {worktree.path}"
