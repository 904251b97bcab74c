"""The design steps that precede the audit: the pinned head, background explorers and done conditions."""

import threading

from tests.support.fake_agent import (
    DEFAULT_HANDLERS,
    TIMEOUT_SECONDS,
    BlockingHandler,
    RawReply,
    make_audit,
    make_decision,
    make_design,
    make_design_entry,
    make_exploration,
    make_question,
    parse_issues_to_plan,
)
from tests.support.handlers import get_thread
from tests.support.harness import make_issue


def test_design_calls_read_pinned_commit_while_target_moves(harness, fake_agent):
    pinned_commit, observations = harness.run_git("rev-parse", "main"), []

    def make_target_updater(reply):
        def update_target(call):
            observations.append(
                (call.kind, harness.run_git("rev-parse", "HEAD", cwd=call.cwd), call.read_file("README.md"))
            )
            harness.commit_files({"README.md": call.step}, branch="bundle/plan")
            call.write_file("README.md", "Modified.\n")
            return reply

        return update_target

    fake_agent.add_rule("explore", make_target_updater(make_exploration()))
    fake_agent.add_rule(
        "design",
        *map(make_target_updater, [make_design("a", questions=[make_question("q1")]), make_design("a")]),
    )
    fake_agent.add_rule("audit", *map(make_target_updater, [make_audit("Too vague."), make_audit()]))
    fake_agent.add_rule("build", blocked_build := BlockingHandler())
    run = harness.start_run("a", design=True)

    assert blocked_build.wait_for_call().read_file("README.md") == fake_agent.list_calls("audit")[-1].step
    expected_kinds = ["explore", "design", "explore", "design", "audit", "design", "audit"]
    assert observations == [(kind, pinned_commit, "A project.\n") for kind in expected_kinds]
    assert all(
        f"READ AT: {pinned_commit}" in call.prompt for call in fake_agent.calls[:-1] if not call.thread
    )
    assert "read_only_wrote" in harness.client.cancel(run)["warnings"]


def test_explorers_run_concurrently_and_prompt_lists_failed_explorer(harness, fake_agent):
    barrier = threading.Barrier(3)

    def make_barrier_handler(reply):
        return lambda call: (barrier.wait(TIMEOUT_SECONDS), reply)[1]

    overflow = RawReply(status="overflow")
    fake_agent.add_rule("explore", make_barrier_handler(make_exploration("Alpha is free.")), node="a")
    fake_agent.add_rule(
        "explore", make_barrier_handler(overflow), make_exploration("Beta is taken."), node="b"
    )
    fake_agent.add_rule("explore", make_barrier_handler(overflow), overflow, node="c")
    fake_agent.add_rule("design", blocked_design := BlockingHandler())
    harness.start_run("a", "b", "c", design=True)

    findings, missing = (
        blocked_design.wait_for_call().prompt.split("## BACKGROUND FINDINGS")[1].split("## MISSING")
    )
    assert "Alpha is free." in findings
    assert "Beta is taken." in findings
    assert "id: c" not in findings
    assert "<data>\nc\n</data>" in missing
    first_call, retry_call = fake_agent.list_calls("explore", "c")
    assert (retry_call.thread, retry_call.prompt) == (None, first_call.prompt)
    assert "Write c" in first_call.prompt
    assert "c.txt" in first_call.prompt


def test_design_escalates_when_all_explorers_return_invalid_output(harness, fake_agent):
    fake_agent.add_rule("explore", {"answer": 42})
    run = harness.run_plan("a", design=True)
    assert (run["state"], run["reason"]) == ("escalated", "null_model")
    assert [(call.kind, bool(call.thread)) for call in fake_agent.calls] == 2 * [
        ("explore", False),
        ("explore", True),
    ]


def test_resume_continues_only_held_explorer(harness, fake_agent):
    fake_agent.add_rule("explore", RawReply(status="quota"), DEFAULT_HANDLERS["explore"], node="b")
    fake_agent.add_rule("design", blocked_design := BlockingHandler())
    run = harness.start_run("a", "b", design=True)
    assert harness.wait_for_run(run)["reason"] == "quota"
    assert not fake_agent.list_calls("design")

    harness.client.resume(run)
    blocked_design.wait_for_call()
    held_call, resumed_call = fake_agent.list_calls("explore", "b")
    assert resumed_call.thread == get_thread(held_call)
    assert len(fake_agent.list_calls("explore", "a")) == 1


def test_done_conditions_run_once_and_results_reach_critic(harness, fake_agent):
    log_path = harness.root / "log"
    failing_command = f"echo ran >> {log_path}; echo nothing is there yet; false"
    fake_agent.add_rule("audit", make_audit("Too vague."), blocked_audit := BlockingHandler())
    run = harness.start_run(
        make_issue("a", done_when=[failing_command, "true"]),
        make_issue("b", done_when=[failing_command, "echo no tests ran", "./not-written-yet"]),
        design=True,
    )

    assert "nothing is there yet" in blocked_audit.wait_for_call().prompt.split("## DONE CONDITIONS")[1]
    assert log_path.read_text() == "ran\n"
    assert [warning["reason"] for warning in harness.client.show(run)["warning_details"]] == [
        "end_condition_failed",
        "end_condition_failed",
        "end_condition_no_tests",
        "end_condition_not_run",
    ]


def test_executor_prompt_is_independent_of_milestone_size(harness, fake_agent):
    def make_design_with_decision_per_node(call):
        nodes = parse_issues_to_plan(call)
        return make_design(
            *(make_design_entry(node, decision_refs=[f"d-{node}"]) for node in nodes),
            decisions=[make_decision(f"d-{node}") for node in nodes],
        )

    def get_first_build_prompt(node_count):
        fake_agent.add_rule("build", blocked_build := BlockingHandler())
        run = harness.start_run(*(f"n{index:03}" for index in range(node_count)), design=True, cap=1)
        prompt = blocked_build.wait_for_call().prompt
        harness.client.cancel(run)
        return prompt

    fake_agent.add_rule("design", make_design_with_decision_per_node)
    small_plan_prompt = get_first_build_prompt(5)
    assert "decision d-n000" in small_plan_prompt
    assert get_first_build_prompt(200) == small_plan_prompt


def test_quota_hold_defers_unstarted_explorers_until_resume(harness, fake_agent):
    harness.write_config(lanes=1)
    fake_agent.add_rule("explore", RawReply(status="quota"), make_exploration())
    run = harness.run_plan("a", "b", "c", design=True)
    assert (run["reason"], len(fake_agent.calls)) == ("quota", 1)
    harness.client.resume(run["run"])
    assert (harness.wait_for_run(run["run"])["state"], len(fake_agent.list_calls("explore"))) == (
        "succeeded",
        4,
    )
