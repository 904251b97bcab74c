"""The lane's handling of each outcome of an executor call."""

import os
import signal
import time

from tests.support.fake_agent import (
    NO_REPLY,
    BlockingHandler,
    RawReply,
    build_node,
    make_approval,
    make_build_report,
    make_exploration,
    make_finding,
    make_rejection,
)
from tests.support.handlers import (
    INVALID_OUTPUT,
    OVERFLOW,
    REFUSED,
    get_prompt_section,
    get_thread,
    kill_wrapper,
    make_file_recorder,
    make_file_writer,
)
from tests.support.harness import make_issue
from tests.support.runs import (
    get_explanation,
    get_node_statuses,
    get_refusal_reason,
    get_status,
    list_records,
    resume_run,
)


def make_research_requester(question, **files):
    files_by_path = {f"{name}.txt": text for name, text in files.items()}
    return make_file_writer(files_by_path, "needs_research", research_question=question)


def test_work_reported_as_failed_is_still_reviewed_and_landed(harness, fake_agent):
    fake_agent.add_rule("build", make_file_writer({"a.txt": "a"}, "failed", gap="One test is red."), node="a")
    fake_agent.add_rule("build", make_file_writer({"b.txt": "b"}, "budget_exhausted"), node="b")
    assert get_status(harness.run_plan("a", "b")) == ("succeeded", None)
    assert harness.list_files() == {"a.txt", "b.txt"}
    assert [call.role for call in fake_agent.list_calls("build")] == ["executor"] * 2
    assert "One test is red." in get_prompt_section(
        fake_agent.list_calls("review", "a")[0], "WHAT ITS AUTHOR REPORTS"
    )


def test_blocked_scope_escalates_releases_regions_and_blocks_successor(harness, fake_agent):
    fake_agent.add_rule(
        "build", make_file_writer({"a.txt": "begun"}, "blocked_scope", gap="api.py must change."), node="a"
    )
    run = harness.run_plan(
        "a", make_issue("b", after="a"), make_issue("c", regions=["a.txt", "c.txt"]), cap=1
    )
    assert get_status(run) == ("escalated", "blocked_scope")
    assert get_node_statuses(run) == {
        "a": ("escalated", "blocked_scope"),
        "b": ("blocked", "predecessor_not_landed"),
        "c": ("landed", None),
    }
    assert harness.list_files() == {"c.txt"}
    assert not fake_agent.list_calls("review", "a")
    [saved_ref] = run["nodes"]["a"]["saved"]
    assert harness.run_git("show", f"{saved_ref}:a.txt") == "begun"
    explanation = get_explanation(harness, run, "a")
    assert all(
        expected in explanation
        for expected in ("api.py must change.", saved_ref, f"retry {run['run']} --allow PATH a")
    )
    assert f"crwctl why {run['run']} a" in get_explanation(harness, run, "b")


def test_explorer_reads_uncommitted_tree_and_executor_thread_continues(harness, fake_agent):
    snapshots = []
    request_research = make_research_requester("Who calls it?", a="second")
    fake_agent.add_rule(
        "build", build_node, request_research, request_research, make_file_writer({"a.txt": "third"})
    )
    fake_agent.add_rule("review", make_rejection(make_finding("Callers break.")), make_approval())
    fake_agent.add_rule("explore", make_file_recorder(snapshots, make_exploration("Only the tests call it.")))
    run = harness.run_plan("a")
    assert get_status(run) == ("succeeded", None)
    [explore_call] = fake_agent.list_calls("explore")
    first_build, *later_builds = fake_agent.list_calls("build")
    assert snapshots == [{"a.txt": "second"}]
    assert explore_call.cwd != first_build.cwd
    assert all(expected in explore_call.prompt for expected in ("Who calls it?", "a.txt", "Callers break."))
    assert [(call.role, call.thread) for call in later_builds] == [("executor", get_thread(first_build))] * 3
    assert all("Only the tests call it." in get_prompt_section(call, "RESEARCH") for call in later_builds[1:])
    assert [(record["rule"], record["decision"]) for record in list_records(harness, run, "decision")] == [
        ("executor", "spawn"),
        ("research", "spawn"),
        ("research", "reuse"),
    ]


def test_research_repeats_for_changed_tree_and_third_request_escalates(harness, fake_agent):
    fake_agent.add_rule(
        "build",
        make_research_requester("Why?", a="1"),
        make_research_requester("Why?", a="2"),
        make_research_requester("Why?", a="3"),
    )
    run = harness.run_plan("a")
    assert get_status(run) == ("escalated", "research_limit")
    assert [call.role for call in fake_agent.calls] == ["executor", "explorer"] * 2 + ["executor"]
    assert harness.run_git("show", f"{run['nodes']['a']['saved'][-1]}:a.txt") == "3"


def test_two_explorer_failures_hold_node(harness, fake_agent):
    def write_file_and_answer(call):
        call.write_file("notes.txt", "mine")
        return make_exploration()

    def create_nested_repository(call):
        harness.run_git("init", "--quiet", "vendored", cwd=call.cwd)
        return make_exploration()

    fake_agent.add_rule("build", make_research_requester("Why?"), make_research_requester("How?"), build_node)
    fake_agent.add_rule("explore", OVERFLOW, OVERFLOW, write_file_and_answer, create_nested_repository)
    run = harness.run_plan("a")
    assert get_status(run) == ("held", "null_model")
    assert [call.thread for call in fake_agent.list_calls("explore")] == [None, None]

    run = resume_run(harness, run)
    assert get_status(run) == ("succeeded", None)
    assert [warning["reason"] for warning in run["warning_details"]] == ["read_only_wrote"] * 2
    assert harness.list_files() == {"a.txt"}
    assert len(fake_agent.list_calls("build")) == 3


def test_invalid_output_is_repaired_once_then_new_thread_starts_from_last_commit(harness, fake_agent):
    def write_and_return_invalid_output(call):
        call.write_file("scrap.txt", "scrap")
        return INVALID_OUTPUT

    fake_agent.add_rule("build", write_and_return_invalid_output, build_node, node="a")
    fake_agent.add_rule(
        "build", write_and_return_invalid_output, {**make_build_report(), "extra": 1}, build_node, node="b"
    )
    run = harness.run_plan("a", "b", shared=["scrap.txt"])
    assert get_status(run) == ("succeeded", None)
    first_build, repair_call = fake_agent.list_calls("build", "a")
    assert repair_call.thread == get_thread(first_build)
    assert "not valid" in repair_call.prompt
    *_, new_thread_call = fake_agent.list_calls("build", "b")
    assert (new_thread_call.role, new_thread_call.thread) == ("executor", None)
    assert (
        harness.run_git("diff-tree", "-r", "--name-only", "--no-commit-id", run["nodes"]["b"]["head"])
        == "b.txt"
    )
    [saved_ref] = run["nodes"]["b"]["saved"]
    assert harness.run_git("show", f"{saved_ref}:scrap.txt") == "scrap"
    assert [record["subject"] for record in list_records(harness, run, "decision", "b")] == [
        "b",
        "null_model",
    ]


def test_held_call_resumes_in_same_thread_checkout_and_tier(harness, fake_agent):
    def write_and_report_quota(call):
        call.write_file("begun.txt", "begun")
        return RawReply(status="quota", detail="Out of credit.")

    fake_agent.add_rule("build", write_and_report_quota, RawReply(status="unavailable"), NO_REPLY, build_node)
    run = harness.run_plan("a", make_issue("b", after="a"))
    assert get_node_statuses(run) == {"a": ("held", "quota"), "b": ("pending", None)}
    explanation, interrupted_call = get_explanation(harness, run, "a"), fake_agent.calls[0]
    assert all(
        expected in explanation
        for expected in ("Out of credit.", str(interrupted_call.cwd), f"crwctl resume {run['run']}")
    )
    assert "Waiting for a to land" in get_explanation(harness, run, "b")
    assert harness.run_crwctl("wait", run["run"]).returncode == 3
    for _ in range(2):
        assert get_status(resume_run(harness, run)) == ("held", "unavailable")
    assert get_status(resume_run(harness, run)) == ("succeeded", None)
    assert harness.list_files() == {"a.txt", "begun.txt", "b.txt"}
    for call in fake_agent.list_calls("build", "a")[1:]:
        assert (call.role, call.thread, call.cwd) == (
            "executor",
            get_thread(interrupted_call),
            interrupted_call.cwd,
        )
        assert "interrupted" in call.prompt


def test_transient_error_is_retried_until_retry_delays_are_exhausted(harness, fake_agent):
    harness.write_config(retry_delays=[0, 0])
    fake_agent.add_rule("build", NO_REPLY, NO_REPLY, build_node, node="a")
    fake_agent.add_rule("build", NO_REPLY, node="b")
    assert get_node_statuses(harness.run_plan("a", "b")) == {
        "a": ("landed", None),
        "b": ("held", "unavailable"),
    }
    assert len(fake_agent.list_calls("build", "b")) == 3


def test_quota_hold_defers_all_calls_until_reset_time(harness, fake_agent):
    reset_times, call_times = [], []

    def report_quota(_):
        reset_times.append(time.time() + 1.5)
        return RawReply(status="quota", retry_at=reset_times[0])

    def record_time_and_build(call):
        call_times.append(time.time())
        return build_node

    fake_agent.add_rule("build", report_quota, record_time_and_build)
    run = harness.run_plan("a", "b", "c", cap=1)
    assert get_status(run) == ("succeeded", None)
    assert [call.role for call in fake_agent.list_calls("build")] == ["executor"] * 4
    assert min(call_times) >= reset_times[0]


def test_killed_agent_and_call_timeout_both_hold_node(harness, fake_agent):
    def kill_agent(call):
        os.kill(call.pid, signal.SIGKILL)
        return NO_REPLY

    fake_agent.add_rule("build", kill_agent, BlockingHandler())
    run = harness.run_plan("a")
    assert get_status(run) == ("held", "unavailable")
    harness.write_config(call_timeout=0.2)
    assert get_status(resume_run(harness, run)) == ("held", "time_limit")
    assert not harness.list_processes()


def test_call_without_exit_status_is_not_resent_until_recovered(harness, fake_agent):
    snapshots = []
    fake_agent.add_rule("build", kill_wrapper, node="a")
    fake_agent.add_rule("build", kill_wrapper, make_file_recorder(snapshots, build_node), node="b")
    run = harness.run_plan("a", "b")
    assert get_node_statuses(resume_run(harness, run)) == dict.fromkeys("ab", ("held", "dispatch_unknown"))
    assert len(fake_agent.calls) == 2
    explanation = get_explanation(harness, run, "a")
    assert all(
        expected in explanation
        for expected in (str(fake_agent.list_calls("build", "a")[0].cwd), "--adopt", "--absent")
    )
    assert get_refusal_reason(harness.client.recover, run["run"], "c", adopt=True) == "unknown_node"

    harness.client.recover(run["run"], "a", adopt=True)
    assert get_refusal_reason(harness.client.recover, run["run"], "a", adopt=False) == "nothing_to_recover"
    harness.client.recover(run["run"], "b", adopt=False)
    run = harness.wait_for_run(run["run"])
    assert get_status(run) == ("succeeded", None)
    assert [call.kind for call in fake_agent.list_calls(node="a")] == ["build", "review"]
    assert harness.run_git("show", "bundle/plan:a.txt") == "half done"
    assert "b.txt" not in snapshots[0]
    assert harness.run_git("show", f"{run['nodes']['b']['saved'][0]}:b.txt") == "half done"


def test_refused_call_opens_ask_and_new_thread_uses_updated_role(harness, fake_agent):
    fake_agent.add_rule(
        "build", make_file_writer({"a.txt": "first"}, summary="Wrote the first draft."), REFUSED, build_node
    )
    fake_agent.add_rule("review", make_rejection(), make_approval())
    run = harness.run_plan("a")
    assert get_status(resume_run(harness, run)) == ("held", "refused")
    [ask] = run["asks"]
    assert (ask["kind"], ask["node"]) == ("configuration", "a")
    assert "Not logged in." in ask["text"]
    assert f"crwctl answer {run['run']} {ask['id']}" in get_explanation(harness, run, "a")

    assert harness.run_crwctl("role", "set", "executor", "--model", "another").returncode == 0
    harness.client.answer(run["run"], ask["id"])
    assert get_status(harness.wait_for_run(run["run"])) == ("succeeded", None)
    *_, new_thread_call = builds = fake_agent.list_calls("build")
    assert [call.model for call in builds] == [None, None, "another"]
    assert (new_thread_call.role, new_thread_call.thread) == ("executor", None)
    assert "Write a" in get_prompt_section(new_thread_call, "ISSUE")
    assert "Wrote the first draft." in get_prompt_section(new_thread_call, "WORK SO FAR")
    assert "It is wrong." in get_prompt_section(new_thread_call, "REVIEW FINDINGS")
