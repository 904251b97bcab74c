import pytest

from tests.support.programs import require_program

COMMIT = "echo work >a.txt; git commit -qam work"


@pytest.mark.parametrize(
    ("script", "expected_kinds"),
    [
        ("echo work >a.txt; git stash; echo work >a.txt; touch new; git stash -u", ["stashed"] * 2),
        (f"git commit --allow-empty -m first; {COMMIT}", ["committed"]),
        (f"{COMMIT}; git reset --hard HEAD~", ["committed"]),
        (f"git switch main; {COMMIT}; git switch -d HEAD~; rm -r .git/logs", ["committed"]),
        (
            f"git switch -c x; {COMMIT}; git switch -d HEAD~; rm -r .git/logs; git repack -adq; git gc",
            ["committed"],
        ),
        (f"git worktree add -d ../other; cd ../other; {COMMIT}", ["committed"]),
        ("git commit --allow-empty -m first; echo work >a.txt; git stash", ["stashed"]),
        ("git repack -adq; git pack-refs --all", []),
        ("echo work >a.txt; git stash; git stash pop; git branch x; git tag -am x v1; git checkout main", []),
    ],
)
def test_commits_are_imported_without_loading_agent_config(user, lane, script, expected_kinds):
    user.commit_files({"later": ""})
    lane.agent.run_script(f"({script}); echo '[malformed' >.git/config")

    tips = lane.checkout.agent_commits.find_tips()
    lane.checkout.agent_commits.import_commits(tips, lane.base)
    lane.checkout.reset_files(lane.base)

    assert list(tips.values()) == expected_kinds
    for commit in tips:
        assert user.run_script(f"git rev-list --objects --quiet {commit}; git show {commit}:a.txt") == "work"
    assert lane.checkout.agent_commits.find_tips() == {}


def test_stash_survives_advance_head(user, lane):
    lane.agent.run_script("echo work >a.txt; git stash")
    lane.checkout.advance_head(user.commit_files())
    assert lane.agent.run_script("git stash pop -q; cat a.txt") == "work"


def test_lfs_objects_of_a_stash_are_imported(user, open_lane):
    require_program("git-lfs", user.env["PATH"])
    user.run_script("git lfs install --local; git lfs track '*.bin'")
    user.commit_files()
    lane = open_lane()
    lane.agent.run_script("echo content >x.bin; git stash -u")

    [stash] = lane.checkout.agent_commits.find_tips()
    lane.checkout.agent_commits.import_commits([stash], lane.base)

    assert user.run_script(f"git stash apply {stash} >/dev/null; cat x.bin") == "content"
