"""The design audit loop, its round and token limits, and the rendered design document."""

import pytest

from crwd.errors import Refusal
from tests.support.fake_agent import (
    NO_REPLY,
    BlockingHandler,
    RawReply,
    make_audit,
    make_decision,
    make_design,
    make_design_entry,
    make_question,
)
from tests.support.handlers import get_thread


def test_architect_receives_findings_and_critic_receives_dispositions(harness, fake_agent):
    dispositions = [
        {"finding": "r1.1", "disposition": "folded", "reason": "Named the encoding."},
        {"finding": "r1.2", "disposition": "rebutted", "reason": "No caller | needs it."},
    ]
    approved_design = make_design(
        make_design_entry(
            "a", decision_refs=["d1"], approach="Write <b>UTF-8</b>.", edit_regions=["a/__init__.py"]
        ),
        decisions=[make_decision("d1")],
    )
    revised_design = make_design("a", questions=[make_question("q1")], dispositions=dispositions)
    fake_agent.add_rule("design", make_design("a"), revised_design, approved_design)
    fake_agent.add_rule("audit", make_audit("No encoding.", "No index.", "No test."), make_audit())
    fake_agent.add_rule("build", blocked_build := BlockingHandler())
    run = harness.start_run("a", design=True)

    assert "Write <b>UTF-8</b>." in blocked_build.wait_for_call().prompt
    initial_call, revision_call, _ = fake_agent.list_calls("design")
    assert revision_call.thread == get_thread(initial_call)
    assert "r1.2 P1 on d1: No index." in revision_call.prompt
    first_audit, second_audit = fake_agent.list_calls("audit")
    assert (second_audit.role, second_audit.thread) == ("critic", None)
    assert "## PRIOR FINDINGS" not in first_audit.prompt
    assert "No encoding.\nthe architect: folded: Named the encoding." in second_audit.prompt
    assert "No test.\nthe architect: not reported" in second_audit.prompt

    markdown = harness.run_crwctl("show", run, "--design").stdout
    assert "**d1.** Use plain text." in markdown
    assert "### a: Write a\n\n**Approach.** Write \\<b>UTF-8\\</b>." in markdown
    assert "`a/__init__.py`" in markdown
    assert "### Round 1: needs changes" in markdown
    assert "| r1.2 | P1 | d1 | No index. | rebutted: No caller \\| needs it. |" in markdown
    assert "### Round 2: approved" in markdown


def test_design_rule_violations_override_critic_approval_in_all_rounds(harness, fake_agent):
    fake_agent.add_rule(
        "design",
        make_design("a", "a"),
        make_design(make_design_entry("a", order_after=["b"]), make_design_entry("b", order_after=["a"])),
        make_design(make_design_entry("a", edit_regions=["../elsewhere"]), "b"),
    )
    run = harness.run_plan("a", "b", design=True)

    assert (run["state"], run["reason"]) == ("escalated", "design_audit_rounds")
    assert "leaves the repository" in run["detail"]
    assert run["warnings"] == ["design_loop_cap"]
    verdicts = [row["data"] for row in harness.list_rows(run["run"], "verdict", "completed")]
    assert [{violation["rule"] for violation in verdict["design_rules"]} for verdict in verdicts] == [
        {"planned_once"},
        {"no_cycle"},
        {"regions_inside"},
    ]
    assert (len(fake_agent.list_calls("design")), len(fake_agent.list_calls("build"))) == (3, 0)
    assert "null (no dispositions reported)" in fake_agent.list_calls("audit")[1].prompt
    assert "**Not approved.**" in harness.client.design(run["run"])["markdown"]


def test_shared_thread_and_exceeded_token_cap_only_warn(harness, fake_agent):
    def make_shared_thread_reply(output, tokens):
        return RawReply(status="completed", output=output, thread="one", tokens=tokens)

    fake_agent.add_rule("design", make_shared_thread_reply(make_design("a"), 3_000_000))
    fake_agent.add_rule("audit", make_shared_thread_reply(make_audit("Too vague."), 2_000_000), make_audit())
    run = harness.run_plan("a", design=True)
    assert run["state"] == "succeeded"
    assert [warning["reason"] for warning in run["warning_details"]] == [
        "design_loop_tokens",
        "design_loop_cap",
        "review_same_thread",
    ]


def test_token_cap_derived_from_small_budget_persists_after_budget_increase(harness, fake_agent):
    fake_agent.add_rule("design", RawReply(status="completed", output=make_design("a"), tokens=1_000))
    fake_agent.add_rule("build", blocked_build := BlockingHandler())
    run = harness.client.run(harness.write_plan("a", design=True), token_budget=1_000)["run"]
    assert harness.wait_for_run(run)["reason"] == "budget_exhausted"

    harness.client.resume(run, token_budget=1_000_000)
    blocked_build.wait_for_call()
    warnings = [warning["reason"] for warning in harness.client.show(run)["warning_details"]]
    assert warnings.count("design_loop_tokens") == 1
    assert len(fake_agent.list_calls("design")) == 1


def test_incomplete_or_inconsistent_audit_does_not_approve_design(harness, fake_agent):
    inconsistent_audit = make_audit("It loses data.") | {"verdict": "approved"}
    fake_agent.add_rule("audit", NO_REPLY, RawReply(status="refused"), inconsistent_audit)
    run = harness.start_run("a", design=True)
    assert harness.wait_for_run(run)["reason"] == "unavailable"
    with pytest.raises(Refusal, match="no design yet"):
        harness.client.design(run)

    harness.client.resume(run)
    (ask,) = harness.wait_for_run(run)["asks"]
    assert ask["kind"] == "configuration"

    harness.client.answer(run, ask["id"])
    final_view = harness.wait_for_run(run)
    assert (final_view["state"], final_view["reason"]) == ("escalated", "null_model")
    assert [call.kind for call in fake_agent.calls] == ["explore", "design", *4 * ["audit"]]


def test_new_architect_thread_receives_full_context(harness, fake_agent):
    initial_design = make_design(make_design_entry("a", approach="Carve it in stone."))
    fake_agent.add_rule(
        "design", initial_design, RawReply(status="refused"), blocked_design := BlockingHandler()
    )
    fake_agent.add_rule("audit", make_audit("Too slow."))
    run = harness.start_run("a", design=True)
    harness.client.answer(run, harness.wait_for_run(run)["asks"][0]["id"])

    new_thread_call = blocked_design.wait_for_call()
    assert new_thread_call.thread is None
    for expected in (
        "You are the architect",
        "title: Write a",
        "Carve it in stone.",
        "r1.1 P1 on d1: Too slow.",
    ):
        assert expected in new_thread_call.prompt
