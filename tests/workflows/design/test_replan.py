"""Replan signals, and the replan that executors' `plan_mismatch` reports trigger."""

from tests.support.fake_agent import (
    BlockingHandler,
    RawReply,
    make_audit,
    make_decision,
    make_design,
    make_design_entry,
    make_question,
    parse_issues_to_plan,
)
from tests.support.handlers import get_thread, report_mismatch
from tests.support.harness import make_issue


def start_run_with_mismatches(harness, fake_agent):
    """Start a run in which `a` and `b` report a plan mismatch before `c` starts."""
    fake_agent.add_rule("build", report_mismatch, node="a")
    fake_agent.add_rule("build", report_mismatch, node="b")
    return harness.start_run("a", "b", make_issue("c", after=["a", "b"]), design=True)


def get_node_revisions(harness, run):
    return {row["node"]: row["data"]["revision"] for row in harness.list_rows(run, "release", "granted")}


def list_replan_signals(harness, run):
    signal_rows = [row for row in harness.list_rows(run, "signal") if row["status"] != "continue"]
    return [(row["status"], row["data"]["reasons"]) for row in signal_rows]


def test_two_mismatches_replan_only_unstarted_nodes(harness, fake_agent):
    def make_uniform_design(approach, *nodes, decision):
        entries = (
            make_design_entry(node, approach=approach, decision_refs=[decision["id"]]) for node in nodes
        )
        return make_design(*entries, decisions=[decision])

    fake_agent.add_rule(
        "design",
        make_uniform_design(
            "The old way.", "a", "b", "slow", "late", decision=make_decision("d1", "Use tabs.")
        ),
        blocked_design := BlockingHandler(
            make_uniform_design("The new way.", "slow", "late", decision=make_decision("d1", "Use spaces."))
        ),
        make_uniform_design("The new way.", "late", decision=make_decision("d2", "Use spaces.")),
    )
    fake_agent.add_rule("build", report_mismatch, node="a")
    fake_agent.add_rule("build", report_mismatch, node="b")
    fake_agent.add_rule("build", slow_build := BlockingHandler(), node="slow")
    fake_agent.add_rule("build", late_build := BlockingHandler(), node="late")
    run = harness.start_run(
        "a", make_issue("b", after="a"), "slow", make_issue("late", after="b"), design=True
    )

    replan_call = blocked_design.wait_for_call()
    assert replan_call.thread == get_thread(fake_agent.list_calls("design")[0])
    assert parse_issues_to_plan(replan_call) == ["late"]
    assert "a found no such module." in replan_call.prompt
    assert (replan_call.cwd / "a.txt").exists()
    harness.wait_for_row(run, "node", "landed", node="b")
    assert "late" not in get_node_revisions(harness, run)
    blocked_design.unblock_call()

    assert "The new way." in late_build.wait_for_call().prompt
    assert "Use tabs." not in late_build.call.prompt
    revision_prompt = fake_agent.list_calls("design")[-1].prompt
    assert "on slow: Design rule ledger_drift" in revision_prompt
    assert "on d1: Design rule ledger_drift" in revision_prompt
    assert "b found no such module." in fake_agent.list_calls("audit")[-1].prompt
    slow_build.unblock_call()
    late_build.unblock_call()

    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert harness.list_files() == {"a.txt", "b.txt", "slow.txt", "late.txt"}
    assert get_node_revisions(harness, run) == {"a": 0, "b": 0, "slow": 0, "late": 1}
    assert list_replan_signals(harness, run) == [("refresh", ["plan_mismatch"])]
    assert len(fake_agent.list_calls("build", "slow")) == 1
    assert len(fake_agent.list_calls("explore")) == 4
    markdown = harness.client.design(run)["markdown"]
    assert "### slow: Write slow\n\n**Approach.** The old way." in markdown
    assert "### late: Write late\n\n**Approach.** The new way." in markdown


def test_mismatches_trigger_no_replan_after_all_nodes_started(harness, fake_agent):
    fake_agent.add_rule("build", report_mismatch)
    run = harness.run_plan("a", make_issue("b", after="a"), design=True)
    assert run["state"] == "succeeded"
    assert {row["status"] for row in harness.list_rows(run["run"], "signal")} == {"continue"}
    assert len(fake_agent.list_calls("design")) == 1


def test_daemon_kill_during_replan_repeats_no_call(harness, fake_agent):
    design_with_question = make_design("a", "b", "c", questions=[make_question("q1")])
    fake_agent.add_rule(
        "design",
        design_with_question,
        make_design("a", "b", "c"),
        blocked_design := BlockingHandler(design_with_question),
        make_design("c"),
    )
    fake_agent.add_rule("audit", make_audit(), blocked_audit := BlockingHandler())
    run = start_run_with_mismatches(harness, fake_agent)
    for handler in (blocked_design, blocked_audit):
        handler.wait_for_call()
        harness.kill_daemon()
        harness.client.ps()
        handler.unblock_call()

    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert harness.list_files() == {"a.txt", "b.txt", "c.txt"}
    call_counts = {kind: len(fake_agent.list_calls(kind)) for kind in ("design", "audit", "build", "review")}
    assert call_counts == {"design": 4, "audit": 2, "build": 3, "review": 3}
    # q1 is explored twice: an answer for the initial design's head is not reused at the replan's head.
    assert sum("What of q1?" in call.prompt for call in fake_agent.list_calls("explore")) == 2
    assert [row["data"]["number"] for row in harness.list_rows(run, "ledger")] == [0, 1]
    assert not harness.list_processes()


def test_refused_replan_holds_run_and_failed_replan_escalates(harness, fake_agent):
    fake_agent.add_rule("design", make_design("a", "b", "c"), RawReply(status="refused"), make_design("c"))
    fake_agent.add_rule("audit", make_audit(), make_audit("Still wrong."))
    run = start_run_with_mismatches(harness, fake_agent)
    held_view = harness.wait_for_run(run)
    assert (held_view["state"], held_view["nodes"]["c"]["state"]) == ("held", "pending")

    harness.client.answer(run, held_view["asks"][0]["id"])
    final_view = harness.wait_for_run(run)
    assert (final_view["state"], final_view["reason"]) == ("escalated", "design_audit_rounds")
    assert list_replan_signals(harness, run) == [("halt", ["plan_mismatch"])]
    assert harness.list_files() == {"a.txt", "b.txt"}
    assert not fake_agent.list_calls("build", "c")
    new_thread_call = fake_agent.list_calls("design")[2]
    assert new_thread_call.thread is None
    for expected in ("You are the architect", "Write c.txt.", "b found no such module.", "## ISSUES TO PLAN"):
        assert new_thread_call.prompt.count(expected) == 1


def test_cancel_terminates_replan_without_new_revision(harness, fake_agent):
    fake_agent.add_rule("design", make_design("a", "b", "c"), blocked_design := BlockingHandler())
    run = start_run_with_mismatches(harness, fake_agent)
    blocked_design.wait_for_call()
    assert harness.client.cancel(run)["settled"]
    assert not harness.list_processes()
    assert len(harness.list_rows(run, "ledger")) == 1
