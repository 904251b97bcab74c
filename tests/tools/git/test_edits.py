"""Recognising a change in the history that real git commands make."""

import pytest

from crwd.policy.delivery_proof import trace_changes
from crwd.tools.git.edits import iter_commit_edits
from crwd.workflows.steps.landing_proof import compute_fingerprint

CHANGES = {
    "text": "seq 100 300 >>numbers; sed -i 5d numbers; echo new >'a \"b\".txt'",
    "binary": "printf '\\0\\1' >image",
    "empty": "touch marker",
    "mode": "chmod +x numbers",
    "deletion": "rm numbers",
    "reorder": "sort -r -o numbers numbers",
    "rename": "git mv numbers renamed",
}
MERGES = {"rebase": "git cherry-pick change", "squash": "git merge -q --squash change; git commit -qm squash"}


@pytest.fixture
def trace_change(user, repository):
    """Return a function that commits a change on a branch, runs `script` on main, and traces the change."""

    def run_and_trace(change, script):
        user.run_script("seq 50 >numbers")
        start = user.commit_files()
        user.run_script(f"git switch -qc change; {change}")
        fingerprint = compute_fingerprint(repository, start, user.commit_files())
        user.run_script(f"git switch -q main; echo other >>a.txt; git commit -qam other; {script}")
        commits = iter_commit_edits(
            repository, repository.get_branch_tip("main"), [start], fingerprint.paths, since=0, max_count=100
        )
        trace = trace_changes({"change": fingerprint}, commits)["change"]
        return "reverted" if trace.reverted_by else "applied" if trace.applied_by else "absent"

    return run_and_trace


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("script", "expected_state"),
    [("true", "absent"), (MERGES["squash"], "applied"), (f"{MERGES['rebase']}; git revert HEAD", "reverted")],
)
def test_every_kind_of_change_is_traced(trace_change, change, script, expected_state):
    assert trace_change(CHANGES[change], script) == expected_state


@pytest.mark.parametrize(
    ("script", "expected_state"),
    [
        ("git revert HEAD; git revert HEAD", "applied"),
        ("git mv new renamed; git commit -qm move", "applied"),
        ("seq 500 600 >new; git commit -qam rewrite", "applied"),
        ("sed -i 1,30d new; git commit -qam trim; git rm -q new; git commit -qm remove", "applied"),
        ("git rm -q new; git commit -qm 'later issue' -m 'Crwd-Plan: plan'", "applied"),
        ("sed -i 1,5s/$/x/ new; git commit -qa --amend -m 'touch up'", "applied"),
        ("sed -i 1,30d new; git commit -qa --amend -m 'a fragment'", "absent"),
        ("git rm -q new; git commit -qm remove", "reverted"),
        ("git revert HEAD; seq 500 600 >new; git add new; git commit -q --amend --no-edit", "reverted"),
        ("sed -i 's/./& /g' new; git commit -qa --amend -m reformat", "applied"),
    ],
)
def test_later_commits_revert_change_only_by_removing_it(trace_change, script, expected_state):
    assert trace_change("seq 101 140 >new", f"{MERGES['rebase']}; {script}") == expected_state


@pytest.mark.parametrize(
    ("change", "script", "expected_state"),
    [
        ("seq 10 >source; seq 500 >lock", "git rm -q lock; git commit -qm remove", "applied"),
        ("seq 10 >source; seq 500 >lock", "git rm -q source; git commit -q --amend -m lock", "absent"),
        ("echo 'limit = 30' >>numbers", "sed -i s/30$/60/ numbers; git commit -qam tune", "applied"),
    ],
)
def test_every_file_of_change_counts(trace_change, change, script, expected_state):
    assert trace_change(change, f"{MERGES['rebase']}; {script}") == expected_state
