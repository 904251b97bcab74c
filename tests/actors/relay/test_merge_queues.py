"""`MergeQueues` with mock jobs, whose results the tests deliver in the order that they choose."""

from collections import defaultdict
from functools import partial
from unittest.mock import Mock

import pytest

from crwd.actors.bus import ActorUnavailableError
from crwd.actors.messages import BatchMerged, BatchResult, EnqueueMerge, MergeReply
from crwd.actors.relay import merge_queues
from crwd.dag.landing_queue import MAX_LOST_RACES, SlotRequest
from crwd.journal import events
from crwd.model.merges import (
    BatchMerge,
    Landed,
    Landing,
    MergeCandidate,
    MergeConflict,
    MergeFailedVerification,
    RefMove,
    Submission,
)
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import PAUSE, Failure, RunFenced
from tests.journal.memory_journal import MemoryJournal
from tests.journal.state.payloads import ESCALATION, LANDING, OWNER_HOLD, PAUSE_CAUSE, REF_MOVE
from tests.policy.evidence import make_verification

LANDED = MergeReply(outcome=Landed())
HOST_FAILURE = Failure(StopReason.HOST_ERROR, "")


def make_submission(node):
    return Submission(node=node, title="", text_digest="text", head=f"head-{node}", base=None)


class FakeRelay:
    """Drives the queues of a run with running nodes "a" and "b". The commit of a batch is its job name."""

    def __init__(self):
        self.journal = MemoryJournal()
        self.state = self.journal.state
        self.runtime = Mock(append_rows=Mock(wraps=self.journal.append_rows))
        self.queues = merge_queues.MergeQueues(self.runtime, {"run": self.state})
        self.jobs, self.replies = {}, defaultdict(list)
        for node in "ab":
            self.journal.assign_node(node)

    def create_job(self, bus, context, name, limits):
        job = self.jobs[name] = Mock()
        job.name = name
        job.build_failed_result.return_value = BatchResult(run="run", job=name, failure=HOST_FAILURE)
        return job

    def enqueue_nodes(self, nodes):
        for node in nodes:
            envelope = Mock(send_reply=partial(self._record_reply, node))
            self.queues.enqueue_submission(
                envelope, EnqueueMerge(run="run", submission=make_submission(node))
            )

    def merge_batch(self, job, conflicts=None, clashes=()):
        [target] = self.queues.collect_slot_requests()
        self.queues.start_batch(target, job)
        submissions, _ = self.jobs[job].start_verification.call_args.args
        merged = (
            submission for submission in submissions if submission.node not in (*(conflicts or ()), *clashes)
        )
        landings = {submission.node: Landing.from_submission(submission, job) for submission in merged}
        merge = BatchMerge(
            tip="tip", commit=job, landings=landings, conflicts=conflicts or {}, clashes=clashes
        )
        self.queues.handle_batch_merge(BatchMerged(run="run", job=job, merge=merge))

    def send_result(self, job, **fields):
        self.queues.enqueue_result(BatchResult(run="run", job=job, **fields))
        self.queues.process_results()

    def pass_verification(self, job):
        self.send_result(job, verification=make_verification(commit=job))

    def finish_ref_move(self, job):
        self.send_result(job, landings=self.jobs[job].start_ref_move.call_args.args[0].landings)

    def _record_reply(self, node, reply):
        self.replies[node].append(reply)


@pytest.fixture
def relay(monkeypatch):
    relay = FakeRelay()
    monkeypatch.setattr(merge_queues, "BatchJob", relay.create_job)
    return relay


def test_verified_batch_journals_intent_and_then_landings(relay):
    relay.enqueue_nodes("aba")
    relay.merge_batch("job")
    relay.jobs["job"].start_verification.assert_called_once_with(list(map(make_submission, "ab")), None)
    relay.pass_verification("job")
    landings = {node: Landing(head=f"head-{node}", commit="job", text_digest="text") for node in "ab"}
    assert relay.state.slots["move", "job"].payload == RefMove(tip="tip", commit="job", landings=landings)
    assert not relay.replies
    relay.finish_ref_move("job")
    assert (relay.state.nodes.landings, relay.state.slots) == (landings, {})
    assert relay.replies == {"a": [LANDED], "b": [LANDED]}
    assert not relay.queues.collect_slot_requests()


def test_speculative_batch_lands_only_after_front_batch(relay):
    for node, job in [("a", "front"), ("b", "next")]:
        relay.enqueue_nodes(node)
        relay.merge_batch(job)
    relay.jobs["next"].start_verification.assert_called_once_with([make_submission("b")], "front")
    assert list(map(relay.queues.is_behind_front, ["front", "next", "unknown"])) == [False, True, False]
    relay.pass_verification("next")
    relay.pass_verification("front")
    assert not relay.queues.collect_slot_requests()
    relay.jobs["next"].start_ref_move.assert_not_called()
    relay.finish_ref_move("front")
    relay.finish_ref_move("next")
    assert relay.replies == {"a": [LANDED], "b": [LANDED]}


def test_preempted_batch_is_halted_and_its_late_pass_is_ignored(relay):
    relay.enqueue_nodes("a")
    relay.merge_batch("job")
    relay.queues.preempt_batch("job")
    relay.jobs["job"].halt_job.assert_called_once()
    relay.pass_verification("job")
    assert (relay.state.slots, relay.replies) == ({}, {})
    assert relay.queues.collect_slot_requests()


def test_failed_verification_rejects_head_without_moving_target(relay):
    relay.enqueue_nodes("a")
    relay.merge_batch("job")
    failed = make_verification(ok=False, commit="job")
    relay.send_result("job", verification=failed)
    candidate = MergeCandidate(tip="tip", tree=failed.tree, commit="job")
    outcome = MergeFailedVerification(candidate=candidate, verification=failed)
    assert relay.replies == {"a": [MergeReply(outcome=outcome)]}
    relay.jobs["job"].start_ref_move.assert_not_called()


@pytest.mark.parametrize("is_verified", [False, True])
def test_failure_of_job_is_sent_to_its_lane(relay, is_verified):
    relay.enqueue_nodes("a")
    relay.merge_batch("job")
    if is_verified:
        relay.pass_verification("job")
    relay.send_result("job", failure=HOST_FAILURE)
    assert (relay.replies, relay.state.nodes.landings) == ({"a": [MergeReply(failure=HOST_FAILURE)]}, {})


def test_conflict_with_target_is_rejected_and_conflict_with_queue_is_requeued(relay):
    candidate = MergeCandidate(tip="tip", tree="tree", conflicts=("a.txt",))
    relay.enqueue_nodes("ab")
    relay.merge_batch("job", conflicts={"a": candidate}, clashes=("b",))
    assert relay.replies == {"a": [MergeReply(outcome=MergeConflict(candidate=candidate))]}
    relay.merge_batch("retry")
    relay.jobs["retry"].start_verification.assert_called_once_with([make_submission("b")], None)


def test_lost_race_is_retried_up_to_limit(relay):
    relay.enqueue_nodes("a")
    for job in map(str, range(MAX_LOST_RACES)):
        assert not relay.replies
        relay.merge_batch(job)
        relay.pass_verification(job)
        relay.send_result(job)
    assert [reply.failure.reason for reply in relay.replies["a"]] == ["target_moving"]


@pytest.mark.parametrize("error", [RunFenced, ActorUnavailableError])
def test_target_is_not_moved_unless_intent_is_journaled(relay, error):
    relay.enqueue_nodes("a")
    relay.merge_batch("job")
    relay.runtime.append_rows.side_effect = [None, error]
    relay.pass_verification("job")
    relay.jobs["job"].start_ref_move.assert_not_called()
    assert relay.replies == {"a": [MergeReply(failure=HOST_FAILURE)]}


def test_landing_is_retried_and_unreported_until_it_is_journaled(relay, monkeypatch):
    monkeypatch.setattr(merge_queues, "time", clock := Mock(**{"monotonic.return_value": 100}))
    relay.enqueue_nodes("a")
    relay.merge_batch("job")
    relay.pass_verification("job")
    relay.runtime.append_rows.side_effect = ActorUnavailableError
    relay.finish_ref_move("job")
    relay.runtime.append_rows.side_effect = None
    relay.queues.process_results()
    assert not relay.replies
    clock.monotonic.return_value = relay.queues.retry_at
    relay.queues.process_results()
    assert (relay.replies, list(relay.state.nodes.landings)) == ({"a": [LANDED]}, ["a"])
    assert relay.queues.retry_at is None


@pytest.mark.parametrize(
    ("event_type", "payload", "node", "expected_reply"),
    [
        (events.RunPaused, PAUSE_CAUSE, None, MergeReply(failure=PAUSE)),
        (events.RunCancelled, ESCALATION, None, MergeReply(failure=PAUSE)),
        (events.HoldRaised, OWNER_HOLD, "a", MergeReply(failure=PAUSE)),
        (events.NodeLanded, LANDING, "a", LANDED),
    ],
)
def test_batch_of_stopped_lane_is_halted_and_never_lands(relay, event_type, payload, node, expected_reply):
    relay.enqueue_nodes("a")
    relay.merge_batch("job")
    relay.journal.add_event(event_type, payload, node=node)
    assert not relay.queues.collect_slot_requests()
    relay.jobs["job"].halt_job.assert_called_once()
    relay.pass_verification("job")
    relay.jobs["job"].start_ref_move.assert_not_called()
    assert relay.replies == {"a": [expected_reply]}
    assert (relay.journal.events[-1].op == "turn") == (event_type is not events.RunCancelled)


def test_ref_move_in_flight_completes_for_stopped_lane(relay):
    relay.enqueue_nodes("a")
    relay.merge_batch("job")
    relay.pass_verification("job")
    relay.journal.add_event(events.HoldRaised, OWNER_HOLD, node="a")
    relay.queues.collect_slot_requests()
    relay.finish_ref_move("job")
    assert relay.replies == {"a": [LANDED]}


def test_recovery_finishes_ref_move_before_next_batch_and_cancels_other_jobs(relay):
    relay.journal.add_event(events.VerifySlotAcquired, step="step", path="lane/a")
    relay.journal.add_event(events.VerifySlotAcquired, step="verify")
    relay.journal.add_event(events.RefMoveStarted, REF_MOVE, step="move")
    relay.queues.recover_jobs(relay.state)
    assert list(relay.jobs) == ["verify", "move"]
    relay.jobs["verify"].start_cancellation.assert_called_once()
    relay.jobs["move"].start_ref_move.assert_called_once_with(REF_MOVE)
    relay.enqueue_nodes("a")
    assert not relay.queues.collect_slot_requests()
    relay.finish_ref_move("move")
    expected_request = SlotRequest("run", speculative=False, bisecting=False)
    assert relay.queues.collect_slot_requests() == {relay.state.delivery.target: expected_request}
