"""Merges without a working tree, and the search for conflict markers."""

import pytest

from crwd.tools.git.command import GitError
from crwd.tools.git.merging import apply_change, find_conflict_markers, merge_commits
from tests.support.git_helpers import MISSING_COMMIT, create_diverged_commits

MARKERS = f"{'<' * 7} HEAD\na\n{'=' * 7}\nb\n{'>' * 7} side\n"


def test_clean_merge_has_no_conflicts(user, repository):
    tip, head = create_diverged_commits(user, {"x": ""}, {"y": "y"})
    tree, conflicts = merge_commits(repository, tip, head)
    assert (repository.list_changed_paths(tip, tree), conflicts) == (("y",), ())
    with pytest.raises(GitError, match="merge-tree"):
        merge_commits(repository, tip, MISSING_COMMIT)


@pytest.mark.parametrize("attributes", ["", "* conflict-marker-size=12\n"])
def test_conflicted_merge_tree_contains_conflict_markers(user, repository, attributes):
    user.commit_files({".gitattributes": attributes})
    tip, head = create_diverged_commits(
        user, {"caf\udce9": "1\n"}, {"caf\udce9": "2\n", "a.txt": "Title\n=======\n"}
    )
    tree, conflicts = merge_commits(repository, tip, head)
    assert conflicts == find_conflict_markers(repository, tip, tree) == (r"caf\xe9",)


def test_markers_that_base_has_or_that_attributes_exempt_are_not_reported(user, repository):
    base = user.commit_files({"kept": MARKERS, "doubled": MARKERS, "resolved": MARKERS})
    files = {"kept": f"new\n{MARKERS.replace('HEAD', 'main')}", "doubled": 2 * MARKERS, "resolved": "a\n"}
    files |= {
        "hidden": MARKERS,
        "fixture": MARKERS,
        ".gitattributes": "fixture conflict-marker-size=9\nhidden -diff\n",
    }
    tree = repository.get_tree(user.commit_files(files))
    assert find_conflict_markers(repository, base, tree) == ("doubled", "hidden")


def test_directory_rename_conflict_without_paths_is_reported(user, repository):
    user.commit_files({"src/c.txt": "c\n"})
    user.run_script("mkdir x y; mv src/b.txt x; mv src/c.txt y")
    assert merge_commits(repository, *create_diverged_commits(user, {}, {"src/new.txt": "new\n"})).conflicts


@pytest.mark.parametrize(
    ("attribute", "expected_text"), [("merge=union", "1\n2"), ("merge=script", "merged"), ("-merge", None)]
)
def test_merge_applies_attributes_of_tip_and_users_driver(user, repository, attribute, expected_text):
    user.commit_files({"src/.gitattributes": f"b.txt {attribute}\n", "tools/merge.sh": 'echo merged >"$1"\n'})
    user.run_script("git config merge.script.driver 'sh tools/merge.sh %A'")
    tip, head = create_diverged_commits(user, {"src/b.txt": "1\n"}, {"src/b.txt": "2\n"})
    user.run_script("git rm -q src/.gitattributes")  # The user's working tree and index do not count.
    tree, conflicts = merge_commits(repository, tip, head)
    assert conflicts == (() if expected_text else ("src/b.txt",))
    assert user.run_script(f"git show {tree}:src/b.txt") == (expected_text or "1")


def test_applied_change_restores_no_commit_that_tip_dropped(user, repository):
    tip, base = repository.get_branch_tip("main"), user.commit_files({"dropped": "x"})
    tree, conflicts = apply_change(repository, base, user.commit_files({"work": "x"}), tip)
    assert (repository.list_changed_paths(tip, tree), conflicts) == (("work",), ())


def test_file_that_tip_deleted_conflicts_and_stays_deleted(user, repository):
    user.run_script("rm a.txt")
    tip, head = create_diverged_commits(user, {}, {"a.txt": "edited\n", "new": ""})
    tree, conflicts = merge_commits(repository, tip, head)
    assert (repository.list_changed_paths(tip, tree), conflicts) == (("new",), ("a.txt",))


def test_longer_markers_of_file_that_both_sides_renamed_are_found(user, repository):
    user.run_script("seq 20 >a.txt; git commit -qam grow; mv a.txt first; sed -i 1s/$/x/ first")
    tip = user.commit_files()
    user.run_script("git checkout -qb side HEAD~; mv a.txt second; sed -i 1s/$/y/ second")
    tree, _ = merge_commits(repository, tip, user.commit_files())
    assert find_conflict_markers(repository, tip, tree) == ("first", "second")
