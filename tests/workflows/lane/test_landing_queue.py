"""The landing queue and speculative verification, observed through the trees that `verify` runs on."""

import contextlib
import sqlite3
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from crwd.actors.bus import Envelope
from crwd.actors.messages import EnqueueMerge
from crwd.actors.relay.merge_queues import MergeQueues
from crwd.journal.events import RunPaused
from crwd.journal.store import JournalWriter
from crwd.model.merges import Submission
from crwd.model.stops import StatusReason
from tests.support.fake_agent import (
    TIMEOUT_SECONDS,
    BlockingHandler,
    build_node,
    make_approval,
    make_build_report,
    make_rejection,
)
from tests.support.handlers import make_scripted_command
from tests.support.harness import make_issue
from tests.support.processes import wait_for_exit


class FakeVerifier:
    """A `verify` command whose result the test controls. A tree is identified by its `*.txt` file stems."""

    def __init__(self, harness):
        self.trees, self._replies = [], {}
        self.command = f"{make_scripted_command(harness, 'verify')} | grep -q pass"
        harness.fake_agent.add_rule("verify", self._handle_call)

    def set_reply(self, files, reply):
        self._replies[frozenset(files)] = reply
        return reply

    def _handle_call(self, call):
        tree = frozenset(file.stem for file in call.cwd.glob("*.txt"))
        self.trees.append("".join(sorted(tree)))
        is_broken = any(file.read_text() == "broken" for file in call.cwd.glob("*.txt"))
        return self._replies.get(tree) or ("fail" if is_broken else "pass")


@pytest.fixture
def verifier(harness):
    return FakeVerifier(harness)


def list_target_history(harness):
    """Return the nodes in each commit of the target's reflog, oldest first, such as ["", "a", "ab"]."""
    commits = harness.run_git("reflog", "--format=%H", "bundle/plan").split()[::-1]
    return ["".join(sorted(name[0] for name in harness.list_files(commit))) for commit in commits]


def start_blocked_queue(harness, fake_agent, verifier, nodes, **fields):
    """Start `a` and `nodes`, blocking the landing verification of `a` and the review of each of `nodes`."""
    front_verification = verifier.set_reply("a", BlockingHandler("pass"))
    reviews = {node: BlockingHandler() for node in nodes}
    for node, review in reviews.items():
        fake_agent.add_rule("review", review, make_approval(), node=node)
    run = harness.start_run("a", *nodes, verify=verifier.command, verify_node="true", cap=8, **fields)
    front_verification.wait_for_call()
    return run, front_verification, reviews


def test_stacked_batches_are_verified_concurrently_and_land_in_order(harness, fake_agent, verifier):
    harness.write_config(verify_jobs=8)
    run, front_verification, reviews = start_blocked_queue(harness, fake_agent, verifier, "bcd")
    second_verification = verifier.set_reply("ab", BlockingHandler("pass"))
    reviews["b"].unblock_call()
    second_verification.wait_for_call()
    third_verification = verifier.set_reply("abc", BlockingHandler("pass"))
    reviews["c"].unblock_call()
    third_verification.wait_for_call()
    assert list_target_history(harness) == [""]
    for handler in (third_verification, second_verification, front_verification, reviews["d"]):
        handler.unblock_call()
    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert list_target_history(harness) == ["", "a", "ab", "abc", "abcd"]
    assert verifier.trees == ["", "a", "ab", "abc", "abcd"]


@pytest.mark.parametrize("is_broken", [False, True])
def test_queued_heads_are_batched_and_only_failing_node_returns_to_executor(
    harness, fake_agent, verifier, is_broken
):
    def build_node_d(call):
        call.write_file("d.txt", "broken" if is_broken else "valid")
        return make_build_report()

    fake_agent.add_rule("build", build_node_d, blocked_fix := BlockingHandler(), node="d")
    harness.write_config(verify_jobs=1)
    # `a` holds the only slot, so the other nodes' own verifications are queued ahead of any batch.
    run, front_verification, reviews = start_blocked_queue(harness, fake_agent, verifier, "bcde")
    for node in "bcde":
        reviews[node].unblock_call()
        harness.wait_for_row(run, "commit", node=node)
    front_verification.unblock_call()
    if is_broken:
        assert "VERIFICATION FAILED" in blocked_fix.wait_for_call().prompt
        harness.wait_for_row(run, "node", "landed", node="e")
        assert list_target_history(harness)[-1] == "abce"
        blocked_fix.unblock_call()
    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert len(fake_agent.list_calls("build")) == 5 + is_broken
    assert set(list_target_history(harness)) <= set(verifier.trees)
    if not is_broken:
        assert len(list_target_history(harness)) < 5, "no two heads shared a verification"


def test_batch_stacked_on_failed_batch_is_cancelled_and_reverified(harness, fake_agent, verifier):
    harness.write_config(verify_jobs=8)
    fake_agent.add_rule("build", build_node, blocked_fix := BlockingHandler(), node="a")
    run, front_verification, reviews = start_blocked_queue(harness, fake_agent, verifier, "b")
    stacked_verification = verifier.set_reply("ab", BlockingHandler("pass"))
    reviews["b"].unblock_call()
    cancelled_call = stacked_verification.wait_for_call()
    front_verification.reply = "fail"
    front_verification.unblock_call()
    blocked_fix.wait_for_call()
    harness.wait_for_row(run, "node", "landed", node="b")
    wait_for_exit(cancelled_call.pid)
    assert list_target_history(harness) == ["", "b"]
    stacked_verification.unblock_call()
    blocked_fix.unblock_call()
    assert harness.wait_for_run(run)["state"] == "succeeded"


def test_tree_is_verified_once_concurrently_with_review(harness, fake_agent, verifier):
    speculative_verification = verifier.set_reply("a", BlockingHandler("pass"))
    fake_agent.add_rule("review", blocked_review := BlockingHandler())
    run = harness.start_run(make_issue("a", done_when="test -e a.txt"), verify=verifier.command)
    assert speculative_verification.wait_for_call().cwd != blocked_review.wait_for_call().cwd
    speculative_verification.unblock_call()
    blocked_review.unblock_call()
    assert harness.wait_for_run(run)["state"] == "succeeded"
    ops = [row["op"] for row in harness.list_rows(run, status="completed", node="a") if row["op"] != "call"]
    assert ops[ops.index("check") :][:4] == ["check", "commit", "verify", "accept"]
    assert verifier.trees == ["", "a"]


def test_speculative_verification_of_rejected_tree_is_cancelled_and_not_recorded(
    harness, fake_agent, verifier
):
    speculative_verification = verifier.set_reply("a", BlockingHandler("fail"))
    fake_agent.add_rule("review", blocked_review := BlockingHandler(make_rejection()), make_approval())
    fake_agent.add_rule("build", build_node, blocked_fix := BlockingHandler())
    run = harness.start_run("a", verify=verifier.command)
    cancelled_call = speculative_verification.wait_for_call()
    blocked_review.unblock_call()
    blocked_fix.wait_for_call()
    wait_for_exit(cancelled_call.pid)
    verifier.set_reply("a", "pass")
    blocked_fix.unblock_call()
    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert all(row["data"]["ok"] for row in harness.list_rows(run, "verify", "completed"))


def test_front_of_queue_preempts_speculative_verification(harness, fake_agent, verifier):
    harness.write_config(verify_jobs=2)
    builds, reviews, verifications = (
        {node: BlockingHandler() for node in nodes} for nodes in ("bc", "ab", "bc")
    )
    for node in "bc":
        fake_agent.add_rule("build", builds[node], node=node)
        verifier.set_reply(node, verifications[node]).reply = "pass"
    for node in "ab":
        fake_agent.add_rule("review", reviews[node], node=node)
    run = harness.start_run("a", "b", "c", verify="true", verify_node=verifier.command)
    harness.wait_for_row(run, "turn", "returned", node="a")
    # `b` acquires a speculative slot during its review; `c` acquires the last slot after its review.
    for node in "bc":
        builds[node].unblock_call()
        verifications[node].wait_for_call()
    reviews["a"].unblock_call()
    harness.wait_for_row(run, "node", "landed", node="a")
    wait_for_exit(verifications["b"].call.pid)
    for handler in (*verifications.values(), reviews["b"]):
        handler.unblock_call()
    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert verifier.trees.count("b") == 2


@pytest.mark.parametrize("final_state", ["succeeded", "cancelled"])
def test_restart_kills_and_tears_down_in_flight_batch(harness, fake_agent, verifier, final_state):
    teardown_marker = harness.root / "torn-down"
    run, front_verification, _ = start_blocked_queue(
        harness, fake_agent, verifier, "", teardown=f"test ! -e service || touch {teardown_marker}"
    )
    front_verification.call.write_file("service", "")
    verifier.set_reply("a", "pass")
    harness.kill_daemon()
    if final_state == "cancelled":  # Simulate a crash immediately after a pause was journaled.
        with contextlib.closing(JournalWriter(harness.paths.journal)) as journal:
            journal.commit_batches([[RunPaused.create_row(run, StatusReason(reason="paused", detail=""))]])
        harness.client.cancel(run)
    assert harness.wait_for_run(run)["state"] == final_state
    wait_for_exit(front_verification.call.pid)
    assert teardown_marker.exists()
    assert (list_target_history(harness), len(fake_agent.list_calls("review"))) == (
        ["", "a"] if final_state == "succeeded" else [""],
        1,
    )


@contextlib.contextmanager
def fail_journal_inserts(harness, op, status):
    """Make the journal reject rows with this `op` and `status` until the context exits."""
    with contextlib.closing(sqlite3.connect(harness.paths.journal)) as journal:
        journal.execute(
            f"CREATE TRIGGER refuse BEFORE INSERT ON rows WHEN NEW.op = '{op}' AND NEW.status = '{status}' "
            f"BEGIN SELECT RAISE(ABORT, 'no {status} row'); END"
        )
        yield
        journal.execute("DROP TRIGGER refuse")


def wait_for_log_text(harness, text):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while text not in harness.paths.log.read_text():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_landing_survives_journal_failure_before_and_after_ref_update(harness, fake_agent, verifier):
    run, front_verification, _ = start_blocked_queue(harness, fake_agent, verifier, "")
    with fail_journal_inserts(harness, "turn", "move"):
        front_verification.unblock_call()
        assert harness.wait_for_run(run)["reason"] == "host_error"
        assert list_target_history(harness) == [""]
    with fail_journal_inserts(harness, "node", "landed"):
        harness.client.resume(run)
        wait_for_log_text(harness, "no landed row")
    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert (list_target_history(harness), len(harness.list_rows(run, "node", "landed"))) == (["", "a"], 1)
    assert verifier.trees == ["", "a"]


def test_host_error_during_batch_releases_checkout(harness, fake_agent, verifier):
    run, front_verification, _ = start_blocked_queue(harness, fake_agent, verifier, "")
    Path(front_verification.call.env["CRW_CALL"], "stdout").unlink()
    front_verification.unblock_call()
    assert harness.wait_for_run(run)["reason"] == "host_error"
    assert not list(harness.paths.get_run_directory(run).glob("checkouts/verify-*/holder"))


def test_duplicate_landing_request_is_enqueued_once():
    target = "repository", "branch"
    queues = MergeQueues(runtime=None, runs={"run": SimpleNamespace(delivery=SimpleNamespace(target=target))})
    submission = Submission(node="a", title="", text_digest="", head="head", base=None)
    request = EnqueueMerge(run="run", submission=submission)
    for _ in range(2):
        queues.enqueue_submission(Envelope(request), request)
    assert queues._queues[target].create_batch().entries == [("run", "a")]
