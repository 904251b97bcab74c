"""Merging heads and moving the target, in a real repository and without a daemon."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from crwd.journal.replay import StepHistory, StepLog, StepScope
from crwd.model.merges import MergeCandidate, RefMove, Submission
from crwd.model.plan import Project
from crwd.model.stops import StopError
from crwd.workflows.steps import merge
from crwd.workflows.steps.merge import merge_batch, merge_head, move_target, update_target


@pytest.fixture
def context(repository, monkeypatch):
    monkeypatch.setattr(merge, "build_merge_message", lambda _context, node, _title: f"Merge {node}")
    project = Project(repo="", target="target", verify=())
    return SimpleNamespace(
        run_id="run", repository=repository, project=project, services=Mock(), slot_limits=None
    )


@pytest.fixture
def base(user):
    """The first commit, at which the target starts."""
    return user.run_script("git branch target; git rev-parse HEAD")


@pytest.fixture
def commit_file(user):
    def create_commit(parent, path, text="new"):
        script = f"git checkout -q --detach {parent}; echo {text} >{path}; git add .; git commit -qm change"
        return user.run_script(f"{script}; git rev-parse HEAD")

    return create_commit


def make_submission(head, base, node="a", **fields):
    return Submission(node=node, title="Fix #1", text_digest="", head=head, base=base, **fields)


def list_files(user, tree):
    return user.run_script(f"git ls-tree --name-only {tree} new-head new-tip dropped").split()


def test_head_on_tip_is_fast_forwarded_and_landed_head_changes_nothing(
    context, repository, base, commit_file
):
    head = commit_file(base, "new-head")
    tip = commit_file(head, "new-tip")
    for onto, commit in [(base, head), (tip, tip)]:
        expected = MergeCandidate(tip=onto, tree=repository.get_tree(commit), commit=commit)
        assert merge_head(context, make_submission(head, base), onto) == expected


@pytest.mark.parametrize("is_base_known", [True, False])
def test_diverged_head_gets_pinned_merge_commit(context, user, base, commit_file, is_base_known):
    head, tip = commit_file(base, "new-head"), commit_file(base, "new-tip")
    candidate = merge_head(context, make_submission(head, base if is_base_known else None), tip)
    assert list_files(user, candidate.commit) == ["new-head", "new-tip"]
    parents, subject = user.run_script(f"git show -s --format=%P%n%s {candidate.commit}").splitlines()
    assert parents == f"{tip} {head}"
    assert subject == "Merge a"
    assert list(context.repository.list_pins("run").values()) == [candidate.commit]


@pytest.mark.parametrize("has_tip_moved", [True, False])
def test_squashed_head_lands_as_one_commit_with_its_message(context, user, base, commit_file, has_tip_moved):
    head = commit_file(commit_file(base, "new-head", "rejected"), "new-head")
    tip = commit_file(base, "new-tip") if has_tip_moved else base
    batch = merge_batch(context, [make_submission(head, base, message="change")], tip)
    assert user.run_script(f"git show --name-only --format='%P %s' {batch.commit}").split() == [
        tip,
        "change",
        "new-head",
    ]
    assert (batch.landings["a"].head, batch.landings["a"].delivered_head) == (head, batch.commit)


def test_change_that_target_already_has_adds_no_commit(context, base, commit_file):
    head, tip = commit_file(base, "new-head"), commit_file(commit_file(base, "new-tip"), "new-head")
    assert merge_head(context, make_submission(head, base, message="change"), tip).commit == tip


def test_commit_dropped_from_target_is_not_restored(context, user, base, commit_file):
    dropped = commit_file(base, "dropped")
    head, tip = commit_file(dropped, "new-head"), commit_file(base, "new-tip")
    user.run_script("git config commit.gpgSign true; git config gpg.program false")
    candidate = merge_head(context, make_submission(head, dropped), tip)
    assert (candidate.tip, candidate.commit, candidate.conflicts) == (tip, None, ())
    assert list_files(user, candidate.tree) == ["new-head", "new-tip"]
    [pinned] = context.repository.list_pins("run").values()
    assert context.repository.get_tree(pinned) == candidate.tree


def test_change_that_needs_dropped_commit_conflicts(context, base, commit_file):
    dropped = commit_file(base, "dropped")
    head = commit_file(dropped, "dropped", "edited")
    assert merge_head(context, make_submission(head, dropped), base).conflicts == ("dropped",)


def test_conflict_is_with_target_only_if_nothing_is_ahead_of_head(context, user, base, commit_file):
    tip, head = commit_file(base, "a.txt", "tip"), commit_file(base, "a.txt", "head")
    user.run_script(f"git branch -f target {tip}")
    conflicting, clean = make_submission(head, base), make_submission(commit_file(tip, "new-head"), tip, "b")

    front = merge_batch(context, [conflicting, clean], None)
    assert (front.tip, front.commit, front.clashes) == (tip, clean.head, ())
    assert (front.conflicts["a"].commit, front.conflicts["a"].conflicts) == (None, ("a.txt",))
    for submissions, base_commit in [([clean, conflicting], None), ([conflicting], clean.head)]:
        batch = merge_batch(context, submissions, base_commit)
        assert (batch.commit, batch.conflicts, batch.clashes) == (clean.head, {}, ("a",))


def test_target_moves_only_from_expected_tip_and_idempotently(context, repository, base, commit_file):
    first, second = commit_file(base, "first"), commit_file(base, "second")
    successor = commit_file(first, "successor")
    for tip, commit, expected_result, expected_tip in [
        (base, first, True, first),
        (base, second, False, first),
        (first, successor, True, successor),
        (base, first, True, successor),
    ]:
        assert update_target(context, RefMove(tip=tip, commit=commit, landings={}), "land") == expected_result
        assert repository.get_branch_tip("target") == expected_tip


def test_checked_out_target_is_not_moved(context, user, repository, base, commit_file):
    move = RefMove(tip=base, commit=commit_file(base, "new-head"), landings={})
    user.run_script("git checkout -q target")
    with pytest.raises(StopError) as raised:
        update_target(context, move, "land")
    assert (raised.value.failure.reason, repository.get_branch_tip("target")) == ("target_checked_out", base)


def test_move_step_journals_its_intent_once_per_commit(context, repository, base, commit_file):
    steps = StepScope(StepLog("run", "close", None, StepHistory([]), Mock(), Mock()), "close")
    first, second = commit_file(base, "first"), commit_file(base, "second")
    results = [move_target(context, steps, base, commit, "close") for commit in (first, first, second)]
    assert (results, repository.get_branch_tip("target")) == ([True, True, False], first)
    claims = [call.args[0] for call in context.services.acquire_slot.call_args_list]
    assert [(claim.slot_type, claim.move.commit) for claim in claims] == [("move", first), ("move", second)]
