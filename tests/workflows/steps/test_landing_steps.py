"""The steps of `crwd.workflows.lane.landing`, without a daemon."""

from unittest.mock import Mock

import pytest

from crwd.journal.replay import StepHistory, StepLog, StepScope
from crwd.model.merges import Landed, MergeCandidate, MergeConflict, MergeFailedVerification, Submission
from crwd.model.stops import StopError
from crwd.workflows.lane.executor import TurnInput
from crwd.workflows.lane.landing import MAX_MERGE_REPAIRS, accept_head, land_submission, repair_merge
from tests.policy.evidence import BLOCKING_FINDING, MINOR_FINDING, make_review_result, make_verification

CONFLICT = MergeConflict(candidate=MergeCandidate(tip="tip", tree="tree", conflicts=("a.txt",)))
FAILED_MERGE = MergeFailedVerification(
    candidate=MergeCandidate(tip="tip", tree="tree", commit="merge"),
    verification=make_verification(ok=False, failure="exit 1", output="Output."),
)


@pytest.fixture
def steps():
    return StepScope(StepLog("run", "lane/a", "a", StepHistory([]), Mock(), Mock()), "lane/a")


def test_acceptance_is_not_replayed_for_other_evidence(steps):
    accept_head(steps, make_verification(), [make_review_result(MINOR_FINDING)], (), ())
    review = make_review_result(MINOR_FINDING, BLOCKING_FINDING, step="check@2")
    with pytest.raises(StopError) as raised:
        accept_head(steps, make_verification(), [review], (), (), sub_tasks_done=2)
    failure = raised.value.failure
    assert (failure.reason, failure.findings, failure.sub_tasks_done) == (
        "premerge_blocked",
        (BLOCKING_FINDING,),
        2,
    )


def test_each_head_is_enqueued_once(steps):
    context = Mock(**{"services.enqueue_merge.side_effect": [CONFLICT, Landed()]})
    first, second = (Submission(node="a", title="", text_digest="", head=head, base=None) for head in "12")
    outcomes = [land_submission(context, steps, submission) for submission in (first, first, second)]
    assert outcomes == [CONFLICT, CONFLICT, Landed()]
    context.services.enqueue_merge.assert_called_with(second)


@pytest.mark.parametrize(
    ("rejection", "expected_turn"),
    [
        (CONFLICT, TurnInput(is_rebased=True, conflicts=("a.txt",))),
        (FAILED_MERGE, TurnInput(is_rebased=True, failure="exit 1", output="Output.")),
    ],
)
def test_rejected_merge_is_repaired_up_to_limit(rejection, expected_turn):
    executor = Mock()
    assert repair_merge(executor, rejection, MAX_MERGE_REPAIRS - 1, 0) == expected_turn
    with pytest.raises(StopError) as raised:
        repair_merge(executor, rejection, MAX_MERGE_REPAIRS, 2)
    failure = raised.value.failure
    assert (failure.reason, failure.output, failure.sub_tasks_done) == (
        "land_conflict",
        expected_turn.output,
        2,
    )
    executor.reset_base.assert_called_once_with(rejection.candidate)
