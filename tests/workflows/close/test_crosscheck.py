"""The crosscheck (two concurrent reviews of a milestone) and the correction that follows a rejection."""

import pytest

from tests.support.fake_agent import (
    BlockingHandler,
    RawReply,
    build_node,
    make_approval,
    make_build_report,
    make_exploration,
    make_finding,
    make_minor_finding,
    make_rejection,
)
from tests.support.handlers import get_thread
from tests.support.runs import get_status, list_records
from tests.workflows.close.helpers import list_reviewed_paths


def write_correction(call):
    call.write_file("a.txt", "corrected\n")
    return make_build_report()


def make_per_head_handler(*replies):
    """Return a handler that gives `replies[n]` to both crosscheck reviews of the nth distinct head."""
    head_indexes = {}
    return lambda call: replies[head_indexes.setdefault(call.head, len(head_indexes))]


def edit_and_approve(call):
    call.write_file("a.txt", "reviewer's\n")
    return make_approval()


def test_crosscheck_runs_two_concurrent_reviews_of_full_range_and_reports_them(harness, fake_agent):
    base = harness.run_git("rev-parse", "main")
    fake_agent.add_rule("review", make_approval(make_minor_finding("A <b>nit</b> | here")))
    fake_agent.add_rule(
        "crosscheck",
        first_review := BlockingHandler(),
        second_review := BlockingHandler(make_approval(make_minor_finding("Across both."))),
    )
    run = harness.start_run("a", "b", design=True, criteria=["It all works"])
    calls = first_review.wait_for_call(), second_review.wait_for_call()
    tip = harness.run_git("rev-parse", "bundle/plan")
    assert {(call.base, call.head) for call in calls} == {(base, tip)}
    assert len({call.cwd for call in calls}) == 2
    assert all(harness.run_git("status", "--porcelain", cwd=call.cwd) == "" for call in calls)
    assert sorted("Your part is bugs" in call.prompt for call in calls) == [False, True]
    first_review.unblock_call()
    second_review.unblock_call()
    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert fake_agent.list_calls("reflect")[0].thread == get_thread(fake_agent.list_calls("design")[0])

    report = harness.run_crwctl("show", "plan", "--report").stdout
    for expected in ("2 of 2 issues", tip[:12], "ALIGNED", "Across both.", r"A \<b>nit\</b> \| here"):
        assert expected in report
    assert "| crosscheck | 20 |" in report

    call_count = len(fake_agent.calls)
    assert harness.run_plan("a", "b", design=True, criteria=["It all works"])["state"] == "succeeded"
    assert len(fake_agent.calls) == call_count


@pytest.mark.parametrize("rejecting_aspect", ["criteria", "bugs"])
def test_crosscheck_fails_when_only_one_review_rejects(harness, fake_agent, rejecting_aspect):
    def review_aspect(call):
        aspect = "bugs" if "Your part is bugs" in call.prompt else "criteria"
        return (make_rejection() if aspect == rejecting_aspect else make_approval()) | {"summary": aspect}

    fake_agent.add_rule("crosscheck", review_aspect)
    # The correction changes nothing, so the first crosscheck's verdict is final.
    fake_agent.add_rule("build", build_node, make_build_report())
    run = harness.run_plan("a")
    assert get_status(run) == ("escalated", "crosscheck_pending")
    [crosscheck] = list_records(harness, run, "crosscheck")
    assert (crosscheck["verdict"], crosscheck["summaries"]) == ("needs_changes", ["criteria", "bugs"])
    assert [finding["text"] for finding in run["fix"]["findings"]] == [make_finding()["text"]]


def test_rerun_after_failed_gate_crosschecks_whole_milestone(harness, fake_agent):
    fake_agent.add_rule("review", make_approval(make_minor_finding("Odd ```<b>` name.")), node="a")
    run = harness.run_plan("a", required_commands="test -e b.txt")
    assert (run["state"], run["reason"]) == ("escalated", "final_gate_test_failed")
    assert not fake_agent.list_calls("crosscheck")
    assert harness.run_plan("a", "b", required_commands="test -e b.txt")["state"] == "succeeded"
    assert list_reviewed_paths(harness, fake_agent.list_calls("crosscheck")[0]) == {"a.txt", "b.txt"}
    assert r"| a | P3 | a.txt:1 | Odd \`\`\`\<b>\` name. |" in harness.client.report("plan")["markdown"]


def test_correction_lands_after_passing_gate_and_crosscheck(harness, fake_agent):
    fake_agent.add_rule(
        "crosscheck", make_per_head_handler(make_rejection(make_finding("They do not fit.")), make_approval())
    )
    fake_agent.add_rule(
        "build",
        build_node,
        make_build_report("needs_research", research_question="Who calls it?"),
        write_correction,
    )
    fake_agent.add_rule("explore", make_exploration("Nobody does."))
    fake_agent.add_rule("reflect", RawReply(status="quota"), {"verdict": "ALIGNED", "misaligned": []})
    run = harness.start_run("a", design=True)
    assert harness.wait_for_run(run)["reason"] == "quota"
    harness.client.resume(run)
    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert not harness.list_rows(run, "restart")
    _, research_request, correction_call = fake_agent.list_calls("build")
    assert (research_request.node, "They do not fit." in research_request.prompt) == (None, True)
    assert "Nobody does." in correction_call.prompt
    assert harness.run_git("show", "bundle/plan:a.txt") == "corrected"
    assert fake_agent.list_calls("crosscheck")[-1].head == harness.run_git("rev-parse", "bundle/plan")


@pytest.mark.parametrize(
    ("correction_reply", "second_review", "verify"),
    [
        (write_correction, make_rejection(make_finding("Still.")), "true"),
        (write_correction, make_approval(), "! grep -s corrected a.txt"),
        (make_build_report(), make_approval(), "true"),
    ],
    ids=["rejected again", "gate failure", "empty diff"],
)
def test_failed_correction_does_not_land(harness, fake_agent, correction_reply, second_review, verify):
    fake_agent.add_rule(
        "crosscheck", make_per_head_handler(make_approval(make_finding(severity="P2")), second_review)
    )
    fake_agent.add_rule("build", build_node, correction_reply)
    run = harness.run_plan("a", verify=verify)
    assert (run["state"], run["reason"]) == ("escalated", "crosscheck_pending")
    assert harness.run_git("rev-parse", "bundle/plan") == run["nodes"]["a"]["head"]
    assert len(run["fix"]["findings"]) == 1
    assert len(fake_agent.list_calls("build")) == 2
    if correction_reply is write_correction:
        assert [harness.run_git("show", f"{ref}:a.txt") for ref in run["saved"]] == ["corrected"]


@pytest.mark.parametrize(
    ("reply", "reason", "call_count"),
    [
        ("Looks fine.", "crosscheck_no_verdict", 4),
        (RawReply(status="overflow"), "crosscheck_failed", 2),
        (edit_and_approve, "crosscheck_failed", 2),
    ],
)
def test_crosscheck_without_verdict_escalates(harness, fake_agent, reply, reason, call_count):
    fake_agent.add_rule("crosscheck", reply)
    run = harness.run_plan("a")
    assert (run["state"], run["reason"]) == ("escalated", reason)
    assert len(fake_agent.list_calls("crosscheck")) == call_count


def test_only_held_or_refused_crosscheck_review_is_retried(harness, fake_agent):
    fake_agent.add_rule(
        "crosscheck", make_approval(), RawReply(status="quota"), RawReply(status="refused"), make_approval()
    )
    run = harness.run_plan("a")
    assert (run["state"], run["reason"]) == ("held", "quota")
    harness.client.resume("plan")
    run = harness.wait_for_run("plan")
    assert (run["state"], run["reason"]) == ("held", "crosscheck_refused")
    harness.client.answer("plan", run["asks"][0]["id"])
    assert harness.wait_for_run("plan")["state"] == "succeeded"
    assert len(fake_agent.list_calls("crosscheck")) == 4


def test_correction_that_reports_blocked_scope_is_explained_in_escalation_and_report(harness, fake_agent):
    fake_agent.add_rule("crosscheck", make_rejection())
    fake_agent.add_rule(
        "build", build_node, make_build_report("blocked_scope", gap="Needs the vendor's SDK.")
    )
    run = harness.run_plan("a")
    assert get_status(run) == ("escalated", "crosscheck_pending")
    assert "reported blocked_scope: Needs the vendor's SDK." in run["detail"]
    report = harness.client.report("plan")["markdown"]
    assert "| the correction | 1 of 1 | blocked_scope | Needs the vendor's SDK. |" in report


def list_earlier_findings(call):
    section = call.prompt.partition("## BLOCKING FINDINGS OF EARLIER CROSSCHECKS")[2].partition("</data>")[0]
    return [line.rpartition(": ")[2] for line in section.splitlines() if line.startswith("- [")]


def test_blocking_findings_reach_crosschecks_after_correction_and_in_later_runs(harness, fake_agent):
    fake_agent.add_rule(
        "crosscheck",
        make_per_head_handler(
            make_rejection(make_finding("Drops rows."), make_minor_finding()),
            make_rejection(make_finding("Drops columns.")),
            make_approval(),
            make_approval(),
        ),
    )
    fake_agent.add_rule("build", build_node, write_correction, build_node)
    assert harness.run_plan("a")["reason"] == "crosscheck_pending"
    # The rejected work stays on the target although the plan no longer lists its issue.
    assert harness.run_plan("fix")["state"] == "succeeded"
    assert "| P1 | a.txt:1 | Drops columns. |" in harness.client.report("plan")["markdown"]
    assert harness.run_plan("unrelated")["state"] == "succeeded"
    assert list(map(list_earlier_findings, fake_agent.list_calls("crosscheck"))) == [
        findings
        for findings in ([], ["Drops rows."], ["Drops rows.", "Drops columns."], [])
        for _ in range(2)
    ]


def test_earlier_pass_is_not_reused_after_one_review_of_failed_crosscheck_blocked(harness, fake_agent):
    assert harness.run_plan("a")["state"] == "succeeded"
    fake_agent.add_rule(
        "crosscheck", make_rejection(make_finding("Drops rows.")), RawReply(status="overflow")
    )
    assert harness.run_plan("a", criteria="Keeps every row")["reason"] == "crosscheck_failed"
    fake_agent.add_rule("crosscheck", make_approval())
    for _ in range(2):  # The second run reuses the pass that has judged the finding.
        assert harness.run_plan("a")["state"] == "succeeded"
        new_calls = fake_agent.list_calls("crosscheck")[4:]
        assert list(map(list_earlier_findings, new_calls)) == [["Drops rows."]] * 2


def test_blocking_finding_reaches_crosscheck_of_restarted_close(harness, fake_agent):
    blocked_review = BlockingHandler(make_rejection(make_finding("Drops rows.")))
    fake_agent.add_rule("crosscheck", blocked_review, make_approval())
    run = harness.start_run("a")
    blocked_review.wait_for_call()
    harness.commit_files({"user.txt": "mine\n"}, branch="bundle/plan")
    blocked_review.unblock_call()
    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert list(map(list_earlier_findings, fake_agent.list_calls("crosscheck")[2:])) == [["Drops rows."]] * 2
