"""`crwctl plan update`, with and without a design."""

import pytest

from crwd.errors import Refusal
from tests.support.fake_agent import (
    BlockingHandler,
    make_build_report,
    make_design,
    make_design_entry,
    make_question,
    parse_issues_to_plan,
)
from tests.support.harness import make_issue


def make_dependent_issue(name, **fields):
    return make_issue(name, after="a", **fields)


def test_update_without_design_applies_immediately(harness, fake_agent):
    fake_agent.add_rule("build", blocked_build := BlockingHandler(), node="a")
    run = harness.start_run("a", make_dependent_issue("changed"), make_dependent_issue("dropped"))
    blocked_build.wait_for_call()

    for issues, fields, error_pattern in [
        ([make_issue("a", title="Another"), "b"], {}, "has started: a"),
        (["b"], {}, "has started: a"),
        (["a"], {"verify": "false"}, "changes verify"),
        (["a"], {"design": True}, "changes design"),
        (["a"], {"plan": "another"}, "not 'another'"),
    ]:
        with pytest.raises(Refusal, match=error_pattern):
            harness.client.update_plan(run, harness.write_plan(*issues, **fields))
    updated_plan = harness.write_plan(
        "a", make_dependent_issue("changed", description="In French."), "added", name="copy"
    )
    assert harness.run_crwctl("plan", "update", run, updated_plan).returncode == 0
    harness.wait_for_row(run, "node", "landed", node="added")
    blocked_build.unblock_call()

    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert harness.list_files() == {"a.txt", "changed.txt", "added.txt"}
    assert "In French." in fake_agent.list_calls("build", "changed")[0].prompt
    assert not fake_agent.list_calls("design")
    with pytest.raises(Refusal, match="has ended"):
        harness.client.update_plan(run, updated_plan)


def test_added_and_changed_nodes_start_only_after_replan(harness, fake_agent):
    revised_design = make_design(
        make_design_entry("changed", approach="Translate it."),
        make_design_entry("added", edit_regions=["a.txt"]),
    )
    initial_design = make_design(
        "a", "changed", "dropped", questions=[make_question("name", "authority: product")]
    )
    fake_agent.add_rule("design", initial_design, blocked_design := BlockingHandler(revised_design))
    fake_agent.add_rule("build", blocked_build := BlockingHandler(), node="a")
    run = harness.start_run(
        "a", make_dependent_issue("changed"), make_dependent_issue("dropped"), design=True
    )
    blocked_build.wait_for_call()
    harness.client.answer(run, "ask-1", "Call it Fred.")

    updated_plan = harness.write_plan(
        "a", make_dependent_issue("changed", description="In French."), "added", design=True
    )
    harness.client.update_plan(run, updated_plan)
    assert parse_issues_to_plan(blocked_design.wait_for_call()) == ["changed", "added"]
    for expected in ("added: added", "changed: changed", "dropped: dropped", "Call it Fred."):
        assert expected in blocked_design.call.prompt
    blocked_design.unblock_call()
    assert harness.wait_for_row(run, "signal", "refresh")["data"]["reasons"] == ["slice_change"]
    blocked_build.unblock_call()

    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert harness.list_files() == {"a.txt", "changed.txt", "added.txt"}
    assert "Translate it." in fake_agent.list_calls("build", "changed")[0].prompt
    # The revised design gave `added` a region that `a` held, so `added` was built on top of `a`.
    assert harness.run_git("log", "--format=%H", "-1", "bundle/plan", "--", "a.txt") in harness.run_git(
        "rev-list", harness.client.show(run)["nodes"]["added"]["head"]
    )


def test_update_during_initial_design_is_replanned_before_any_node_starts(harness, fake_agent):
    fake_agent.add_rule(
        "design",
        blocked_design := BlockingHandler(),
        make_design(make_design_entry("a", approach="Translate it.")),
    )
    fake_agent.add_rule("build", blocked_build := BlockingHandler())
    run = harness.start_run("a", design=True)
    blocked_design.wait_for_call()
    harness.client.update_plan(
        run, harness.write_plan(make_issue("a", description="In French."), design=True)
    )
    blocked_design.unblock_call()
    assert "In French." in blocked_build.wait_for_call().prompt
    assert "Translate it." in blocked_build.call.prompt


def test_dropping_one_node_keeps_design_for_run_and_retry(harness, fake_agent):
    fake_agent.add_rule(
        "build",
        blocked_build := BlockingHandler(make_build_report("blocked_scope")),
        retried_build := BlockingHandler(),
        node="a",
    )
    run = harness.start_run("a", *map(make_dependent_issue, "bcd"), design=True)
    blocked_build.wait_for_call()
    harness.client.update_plan(run, harness.write_plan("a", *map(make_dependent_issue, "bc"), design=True))
    harness.wait_for_row(run, "signal", "continue")
    blocked_build.unblock_call()
    assert list(harness.wait_for_run(run)["nodes"]) == ["a", "b", "c"]

    harness.client.retry(run, ["a"])
    retried_build.wait_for_call()
    assert (len(fake_agent.list_calls("design")), len(fake_agent.list_calls("explore"))) == (1, 4)


def test_fourth_replan_escalates_with_replan_limit(harness, fake_agent):
    fake_agent.add_rule("build", blocked_build := BlockingHandler(), node="a")
    run = harness.start_run("a", make_dependent_issue("b"), design=True)
    blocked_build.wait_for_call()
    signal_statuses = (
        row["status"] for row in harness.create_client().log(run, follow=True) if row["op"] == "signal"
    )
    for index, expected_status in enumerate([*3 * ["refresh"], "halt"]):
        harness.client.update_plan(
            run, harness.write_plan("a", make_dependent_issue("b", title=f"Take {index}"), design=True)
        )
        assert next(signal_statuses) == expected_status
    blocked_build.unblock_call()

    final_view = harness.wait_for_run(run)
    assert (final_view["state"], final_view["reason"]) == ("escalated", "replan_limit")
    assert harness.list_files() == {"a.txt"}
    assert len(fake_agent.list_calls("design")) == 4


def test_update_rejects_node_landed_in_earlier_run(harness, fake_agent):
    harness.run_plan("old")
    fake_agent.add_rule("build", blocked_build := BlockingHandler(), node="a")
    run = harness.start_run("a")
    blocked_build.wait_for_call()
    with pytest.raises(Refusal, match="old landed in an earlier run"):
        harness.client.update_plan(run, harness.write_plan("a", "old"))
