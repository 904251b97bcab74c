"""Reuse of designs and landed nodes when a plan is run again."""

import pytest

from crwd.errors import Refusal
from tests.support.fake_agent import (
    BlockingHandler,
    build_node,
    make_build_report,
    make_decision,
    make_design,
    make_design_entry,
    parse_issues_to_plan,
)
from tests.support.harness import make_issue


def drain_agent_calls(fake_agent):
    """Clear the recorded calls, and return the design-phase and build calls as sorted "kind node" labels."""
    calls = [call for call in fake_agent.calls if call.kind in ("explore", "design", "audit", "build")]
    fake_agent.calls.clear()
    return sorted(f"{call.kind} {call.node or ''}".strip() for call in calls)


def test_unchanged_milestone_reuses_design_and_only_nodes_reachable_from_target(harness, fake_agent):
    fake_agent.add_rule("build", make_build_report("blocked_scope"), build_node, node="b")
    issues = "a", make_issue("b", after="a")
    first_run = harness.run_plan(*issues, design=True)
    drain_agent_calls(fake_agent)

    second_run = harness.run_plan(*issues, design=True)
    assert (second_run["state"], drain_agent_calls(fake_agent)) == ("succeeded", ["build b"])
    assert {name: node["reused"] for name, node in second_run["nodes"].items()} == {"a": True, "b": False}
    assert f"reused from run {first_run['run']}" in harness.client.design(second_run["run"])["markdown"]

    tip = harness.run_git("rev-parse", "bundle/plan")
    assert (harness.run_plan(*issues, design=True)["state"], drain_agent_calls(fake_agent)) == (
        "succeeded",
        [],
    )
    assert harness.run_git("rev-parse", "bundle/plan") == tip

    harness.run_git("branch", "--force", "bundle/plan", first_run["nodes"]["a"]["head"])
    run_after_reset = harness.run_plan(*issues, design=True)
    assert (run_after_reset["state"], drain_agent_calls(fake_agent)) == ("succeeded", ["build b"])
    (warning,) = run_after_reset["warning_details"]
    assert (warning["reason"], warning["detail"].split()[0]) == ("integration_unproven", "b")
    assert harness.list_files() == {"a.txt", "b.txt"}


def test_changed_milestone_is_redesigned_only_for_unlanded_nodes(harness, fake_agent):
    def make_uniform_design(*nodes, approach, change):
        entries = (make_design_entry(node, approach=approach, decision_refs=["d1"]) for node in nodes)
        return make_design(*entries, decisions=[make_decision("d1", change)])

    fake_agent.add_rule(
        "design",
        make_uniform_design("a", "lost", approach="The old way.", change="Use tabs."),
        make_uniform_design("a", "lost", "new", approach="The new way.", change="Use spaces."),
    )
    first_run = harness.run_plan("a", make_issue("lost", after="a"), design=True)
    landed_head = first_run["nodes"]["a"]["head"]
    harness.run_git("branch", "--force", "bundle/plan", landed_head)
    drain_agent_calls(fake_agent)

    second_run = harness.run_plan(
        make_issue("a", title="WRITE a", after="new"), make_issue("lost", after="a"), "new", design=True
    )
    assert second_run["state"] == "succeeded"
    assert set(second_run["warnings"]) == {"integration_unproven", "landed_issue_changed"}
    (design_call,), (audit_call,) = fake_agent.list_calls("design"), fake_agent.list_calls("audit")
    assert parse_issues_to_plan(design_call) == ["lost", "new"]
    assert f"a: head {landed_head}, source run {first_run['run']}" in design_call.prompt
    assert "lost" in design_call.prompt.split("## INTEGRATION UNPROVEN")[1].split("##")[0]
    assert "The old way." in audit_call.prompt
    assert "Use spaces." not in audit_call.prompt
    assert "Use tabs." in fake_agent.list_calls("build", "new")[0].prompt
    assert drain_agent_calls(fake_agent) == [
        "audit",
        "build lost",
        "build new",
        "design",
        "explore lost",
        "explore new",
    ]


def test_node_landed_without_design_is_omitted_from_later_design(harness, fake_agent):
    harness.run_plan("a")
    fake_agent.add_rule(
        "design", make_design(make_design_entry("a", decision_refs=["missing"], order_after=["b"]), "b")
    )
    run = harness.run_plan("a", "b", design=True)
    assert run["state"] == "succeeded"
    assert "### a" not in harness.client.design(run["run"])["markdown"]


def test_design_is_not_reused_after_node_lands_under_different_design(harness, fake_agent):
    fake_agent.add_rule(
        "design",
        make_design("a", "b"),
        make_design(make_design_entry("a", approach="Another way.")),
        make_design("b"),
    )
    fake_agent.add_rule("build", make_build_report("blocked_scope"), build_node, node="a")
    fake_agent.add_rule("build", blocked_build := BlockingHandler(), node="b")
    harness.run_plan("a", make_issue("b", after="a"), design=True)
    harness.run_plan("a", design=True)

    run = harness.start_run("a", make_issue("b", after="a"), design=True)
    blocked_build.wait_for_call()
    assert len(fake_agent.list_calls("design")) == 3
    assert "Another way." in harness.client.design(run)["markdown"]


def test_issue_edited_after_landing_is_redesigned_when_rebuilt(harness, fake_agent):
    fake_agent.add_rule(
        "design",
        make_design("a", make_design_entry("b", order_after=["a"])),
        blocked_design := BlockingHandler(),
    )
    b_head = harness.run_plan("a", "b", design=True)["nodes"]["b"]["head"]
    assert harness.list_files(f"{b_head}^") == {"a.txt"}
    edited_issues = make_issue("a", title="WRITE a", after="b"), "b"
    assert harness.run_plan(*edited_issues, design=True)["state"] == "succeeded"

    harness.run_git("branch", "--force", "bundle/plan", "main")
    harness.start_run(*edited_issues, design=True)
    assert parse_issues_to_plan(blocked_design.wait_for_call()) == ["a", "b"]


def test_successive_runs_select_next_milestone(harness, fake_agent):
    milestones = [
        {"id": "m1", "title": "First", "issues": [make_issue("a")]},
        {"id": "m2", "title": "Second", "issues": [make_issue("b", after="a")]},
    ]
    with pytest.raises(Refusal, match="is not landed"):
        harness.client.run(harness.write_plan(milestones=milestones, design=True), milestone="m2")

    runs = [harness.run_plan(milestones=milestones, design=True) for _ in range(2)]
    assert [(run["milestone"], run["state"]) for run in runs] == [("m1", "succeeded"), ("m2", "succeeded")]
    assert [parse_issues_to_plan(call) for call in fake_agent.list_calls("design")] == [["a"], ["b"]]
    assert harness.list_files() == {"a.txt", "b.txt"}
