"""The close sequence: restarts when the target moves, the journal audit and the reflection."""

import contextlib
import sqlite3

import pytest

from tests.support.fake_agent import (
    BlockingHandler,
    RawReply,
    make_approval,
    make_decision,
    make_design,
    make_design_entry,
    make_rejection,
)


def delete_completed_rows(harness, op):
    with contextlib.closing(sqlite3.connect(harness.paths.journal)) as journal, journal:
        journal.execute("DELETE FROM rows WHERE op = ? AND status = 'completed'", [op])


def test_held_close_resumes_at_new_tip_without_reviewing_old_tip_again(harness, fake_agent):
    def commit_and_resume(file_name):
        tip = harness.commit_files({file_name: "x"}, branch="bundle/plan")
        harness.client.resume("plan")
        return tip, harness.wait_for_run("plan")

    fake_agent.add_rule("crosscheck", RawReply(status="quota"), RawReply(status="quota"), make_approval())
    run = harness.run_plan("a", required_commands="test -e fixed.txt || no-such-tool")
    assert run["reason"] == "verify_unavailable"
    first_tip, run = commit_and_resume("fixed.txt")
    assert run["reason"] == "quota"
    second_tip, run = commit_and_resume("more.txt")
    assert run["state"] == "succeeded"
    assert [call.head for call in fake_agent.list_calls("crosscheck")] == [
        first_tip,
        first_tip,
        second_tip,
        second_tip,
    ]


def test_rejection_of_superseded_tip_starts_no_correction(harness, fake_agent):
    fake_agent.add_rule("crosscheck", blocked_review := BlockingHandler(make_rejection()), make_approval())
    run = harness.start_run("a")
    blocked_review.wait_for_call()
    harness.commit_files({"other.txt": "x"}, branch="bundle/plan")
    blocked_review.unblock_call()
    assert (harness.wait_for_run(run)["state"], len(fake_agent.list_calls("build"))) == ("succeeded", 1)


@pytest.mark.parametrize(("update_count", "reason"), [(1, None), (4, "final_gate_unsettled")])
def test_target_update_restarts_close_up_to_limit(harness, fake_agent, update_count, reason):
    commits = []

    def update_target_and_approve(call):
        if call.step.endswith("bugs/opinion") and len(commits) < update_count:
            commits.append(harness.commit_files({f"other{len(commits)}.txt": "x"}, branch="bundle/plan"))
        return make_approval()

    fake_agent.add_rule("crosscheck", update_target_and_approve)
    assert harness.run_plan("a")["reason"] == reason
    assert fake_agent.list_calls("crosscheck")[-1].head == commits[min(update_count, 3) - 1]


def test_rewritten_target_fails_close_with_landing_lost(harness, fake_agent):
    fake_agent.add_rule("crosscheck", blocked_review := BlockingHandler(), make_approval())
    run = harness.start_run("a")
    blocked_review.wait_for_call()
    harness.run_git("update-ref", "refs/heads/bundle/plan", "main")
    blocked_review.unblock_call()
    assert harness.wait_for_run(run)["reason"] == "landing_lost"


@pytest.mark.parametrize(("op", "reason"), [("gate", "close_unverified"), ("check", "audit_mismatch")])
def test_close_escalates_when_journal_lacks_gate_or_review_row(harness, fake_agent, op, reason):
    fake_agent.add_rule("crosscheck", blocked_review := BlockingHandler(), make_approval())
    run = harness.start_run("a")
    blocked_review.wait_for_call()
    delete_completed_rows(harness, op)
    blocked_review.unblock_call()
    run = harness.wait_for_run(run)
    assert (run["state"], run["reason"]) == ("escalated", reason)


def test_misaligned_reflection_keeps_close_and_proposes_correction(harness, fake_agent):
    initial_design = make_design(
        make_design_entry("a", decision_refs=["d1"]), decisions=[make_decision("d1")]
    )
    fake_agent.add_rule(
        "design", initial_design, make_design(decisions=[make_decision("d2", "Move it to JSON.")])
    )
    misalignment = {"decision_id": "d1", "observed": "It is XML.", "affected_nodes": ["a"], "evidence": []}
    fake_agent.add_rule("reflect", {"verdict": "MISALIGNED", "misaligned": [misalignment]})
    run = harness.run_plan("a", design=True)
    assert (run["state"], run["reason"]) == ("escalated", "replan_correction")
    assert "Move it to JSON." in run["detail"]
    assert "It is XML." in fake_agent.list_calls("design")[1].prompt
    assert len(fake_agent.list_calls("audit")) == 2
    assert harness.list_rows(run["run"], "close", "completed")
    assert harness.list_files() == {"a.txt"}


def test_invalid_reflection_output_escalates(harness, fake_agent):
    fake_agent.add_rule("reflect", "Fine.")
    run = harness.run_plan("a", design=True)
    assert (run["state"], run["reason"]) == ("escalated", "null_model")
