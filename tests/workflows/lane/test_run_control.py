"""Run control: pause, resume, cancel, answers, the token budget and conflicts between concurrent runs."""

import shutil

from tests.support.fake_agent import (
    BlockingHandler,
    RawReply,
    build_node,
    make_approval,
    make_audit,
    make_build_report,
    make_design,
    make_rejection,
)
from tests.support.handlers import REFUSED, make_file_writer
from tests.support.harness import make_issue
from tests.support.runs import get_explanation, get_node_statuses, get_refusal_reason, get_status, resume_run


def make_partial_writer(next_handler):
    def write_partial_work(call):
        call.write_file(f"{call.node}.txt", "unfinished")
        return next_handler

    return write_partial_work


def test_pause_stops_all_processes_and_resume_keeps_uncommitted_work(harness, fake_agent):
    fake_agent.add_rule(
        "build", make_partial_writer(blocked_build := BlockingHandler()), make_build_report(), node="a"
    )
    fake_agent.add_rule("review", blocked_review := BlockingHandler(), make_approval(), node="b")
    run_id = harness.start_run("a", "b", "c", cap=2)
    blocked_build.wait_for_call(), blocked_review.wait_for_call()
    assert "a is being built" in get_explanation(harness, {"run": run_id}, "a")
    assert "all 2 lanes" in get_explanation(harness, {"run": run_id}, "c")

    run = harness.client.pause(run_id)
    assert get_status(run) == get_status(harness.client.pause(run_id)) == ("paused", "paused")
    assert not harness.list_processes()
    assert not fake_agent.list_calls(node="c")
    assert "crwctl resume" in get_explanation(harness, run, "c")
    harness.kill_daemon()
    assert get_status(harness.client.show(run_id)) == ("paused", "paused")

    assert get_status(resume_run(harness, run)) == ("succeeded", None)
    assert harness.run_git("show", "bundle/plan:a.txt") == "unfinished"
    assert "interrupted" in fake_agent.list_calls("build", "a")[1].prompt
    assert [call.kind for call in fake_agent.list_calls(node="b")] == ["build", "review", "review"]


def test_cancel_kills_process_tree_saves_work_and_is_terminal(harness, fake_agent):
    # Simulate an agent that leaves a background process running in a separate session.
    command = ["sh", "-c", 'setsid sleep 600 > /dev/null & exec "$@"', "sh", *harness.agent_command]
    harness.write_config({"executor": {"command": command}})
    fake_agent.add_rule("build", make_partial_writer(blocked_build := BlockingHandler()))
    log_path = harness.root / "log"
    run_id = harness.start_run("a", make_issue("b", after="a"), teardown=f"pwd >> {log_path}")
    checkout = blocked_build.wait_for_call().cwd
    assert len(harness.list_processes()) == 3

    run = harness.client.cancel(run_id)
    assert get_status(run) == get_status(harness.client.cancel(run_id)) == ("cancelled", "cancelled")
    assert get_node_statuses(run) == dict.fromkeys("ab", ("cancelled", None))
    assert not harness.list_processes()
    assert not checkout.exists()
    assert str(checkout) in log_path.read_text().split()
    assert [row["status"] for row in harness.list_rows(run_id, "call")] == ["superseded"]
    harness.run_git("gc", "--quiet", "--prune=now")
    [saved_ref] = run["nodes"]["a"]["saved"]
    assert harness.run_git("show", f"{saved_ref}:a.txt") == "unfinished"
    assert saved_ref in get_explanation(harness, run, "a")
    assert (
        get_refusal_reason(harness.client.resume, run_id)
        == get_refusal_reason(harness.client.pause, run_id)
        == "run_ended"
    )
    assert harness.run_crwctl("wait", run_id).returncode == 1


def test_unsaveable_work_holds_node_and_checkout_survives_cancel(harness, fake_agent):
    def create_nested_repository(call):
        call.write_file(f"{call.node}/work.txt", "precious")
        harness.run_git("init", "--quiet", call.node, cwd=call.cwd)
        return make_build_report()

    fake_agent.add_rule("build", create_nested_repository)
    run = harness.run_plan("a", "b")
    assert get_node_statuses(run) == dict.fromkeys("ab", ("held", "work_unsaveable"))
    build_a, build_b = (fake_agent.list_calls("build", name)[0] for name in "ab")
    shutil.rmtree(build_a.cwd / "a/.git")
    assert get_node_statuses(resume_run(harness, run))["a"] == ("landed", None)
    assert harness.list_files() == {"a/work.txt"}
    assert harness.client.cancel(run["run"])["nodes"]["b"]["saved"][-1] == str(build_b.cwd)
    assert build_b.read_file("b/work.txt") == "precious"


def test_invalid_stale_or_duplicate_answer_leaves_run_unchanged(harness, fake_agent):
    fake_agent.add_rule("build", REFUSED, REFUSED, build_node)
    run = harness.run_plan("a")["run"]
    answer_ask = harness.client.answer
    answer_ask(run, "ask-1", "Logged in.")
    held_view = harness.wait_for_run(run)
    assert [ask["id"] for ask in held_view["asks"]] == ["ask-2"]

    answer_ask(run, "ask-1", "Logged in.")
    assert get_refusal_reason(answer_ask, run, "ask-1", "Something else.") == "already_applied"
    assert get_refusal_reason(answer_ask, run, "ask-9") == "unknown_ask"
    assert get_refusal_reason(answer_ask, run, "ask-2", parts={"abc": "Yes."}) == "unknown_question"
    assert get_refusal_reason(answer_ask, "no-such-run", "ask-2") == "unknown_run"
    harness.write_config({"executor": {"command": ["no-such-agent"]}})
    assert get_refusal_reason(answer_ask, run, "ask-2") == "agent_missing"
    assert harness.client.show(run) == held_view

    harness.write_config()
    harness.client.cancel(run)
    assert get_refusal_reason(answer_ask, run, "ask-2") == "run_ended"
    assert len(fake_agent.calls) == 2


def test_design_question_accepts_only_nonblank_answer_to_latest_ask(harness, fake_agent):
    def make_design_with_question(text):
        question = {"id": "q", "question": text, "scope": "authority: the product", "files_needed": []}
        return make_design("a", questions=[question])

    fake_agent.add_rule("design", make_design_with_question("Red?"), make_design_with_question("Blue?"))
    fake_agent.add_rule("audit", make_audit("Think again."), make_audit())
    fake_agent.add_rule("build", blocked_build := BlockingHandler())
    run = harness.start_run("a", design=True)
    blocked_build.wait_for_call()
    assert get_refusal_reason(harness.client.answer, run, "ask-1", "Yes.") == "stale_ask"
    assert get_refusal_reason(harness.client.answer, run, "ask-2", " ") == "answer_missing"
    assert [ask["id"] for ask in harness.client.show(run)["asks"]] == ["ask-2"]
    assert harness.client.answer(run, "ask-2", "Neither.")["asks"] == []


def test_repeated_lane_actor_failure_holds_only_its_node(harness, fake_agent):
    fake_agent.add_rule("review", RawReply(status="quota"), make_approval(), node="a")
    fake_agent.add_rule("review", RawReply(status="quota"), make_approval(), node="b")
    run = harness.run_plan("a", "b")
    note_path = fake_agent.list_calls("build", "a")[0].cwd.with_name("note")
    original_note = note_path.read_text()
    note_path.write_text("damaged")
    assert get_node_statuses(resume_run(harness, run)) == {
        "a": ("held", "actor_failed"),
        "b": ("landed", None),
    }
    assert "Traceback" in harness.paths.log.read_text()
    harness.paths.log.write_text("")

    note_path.write_text(original_note)
    assert get_status(resume_run(harness, run)) == ("succeeded", None)
    assert len(fake_agent.list_calls("build")) == 2


def test_token_budget_includes_reviews_warns_pauses_and_survives_restart(harness, fake_agent):
    fake_agent.add_rule(
        "review", RawReply(status="completed", output=make_rejection(), tokens=70), make_approval()
    )
    fake_agent.add_rule(
        "build", build_node, RawReply(status="completed", output=make_build_report(), tokens=20), node="a"
    )
    fake_agent.add_rule(
        "build", lambda call: RawReply(status="completed", output=build_node(call), tokens=None), node="b"
    )
    run = harness.wait_for_run(
        harness.client.run(harness.write_plan("a", make_issue("b", after="a")), token_budget=100)["run"]
    )
    assert (*get_status(run), run["tokens"]) == ("paused", "budget_exhausted", 100)
    assert "80 of its 100" in run["warning_details"][0]["detail"]
    assert run["warnings"] == ["budget_warning"]
    assert "--token-budget" in get_explanation(harness, run, "a")

    harness.kill_daemon()
    assert get_refusal_reason(harness.client.resume, run["run"]) == "budget_exhausted"
    assert get_refusal_reason(harness.client.resume, run["run"], token_budget=100) == "budget_exhausted"
    assert len(fake_agent.calls) == 3
    run = resume_run(harness, run, token_budget=1000)
    assert (*get_status(run), run["unmeasured_calls"]) == ("succeeded", None, 1)
    assert len(fake_agent.list_calls("build", "a")) == 2


def test_second_run_attaches_or_is_refused_unless_take_over_is_set(harness, fake_agent):
    fake_agent.add_rule("build", make_partial_writer(blocked_build := BlockingHandler()), build_node)
    old_run_id = harness.start_run("a")
    blocked_build.wait_for_call()
    assert harness.start_run("a") == old_run_id
    changed_plan = harness.write_plan("a", "b")
    assert get_refusal_reason(harness.client.run, changed_plan) == "plan_changed"

    new_run = harness.wait_for_run(harness.client.run(changed_plan, take_over=True)["run"])
    assert (*get_status(new_run), new_run["warnings"]) == ("succeeded", None, ["plan_live_run"])
    stopped_run = harness.wait_for_run(old_run_id)
    assert get_status(stopped_run) == ("stopped", "epoch_lost")
    assert harness.run_git("show", f"{stopped_run['nodes']['a']['saved'][0]}:a.txt") == "unfinished"
    assert not harness.list_processes()


def test_held_node_locks_regions_against_other_runs_on_same_target(harness, fake_agent):
    fake_agent.add_rule("build", RawReply(status="quota"), make_file_writer({"a.txt": "first"}), node="a")
    fake_agent.add_rule(
        "build", lambda call: make_file_writer({"a.txt": f"{call.read_file('a.txt')} second"}), node="b"
    )
    holding_run = harness.run_plan("a")
    waiting_run_id = harness.start_run(
        make_issue("b", regions=["a.txt"]), name="second", target="bundle/plan"
    )
    harness.wait_for_row(waiting_run_id, "node", "waiting")
    assert get_node_statuses(harness.client.show(waiting_run_id)) == {"b": ("pending", "edit_overlap")}
    assert f"a of run {holding_run['run']}" in get_explanation(harness, {"run": waiting_run_id}, "b")

    other_target_run = harness.run_plan(make_issue("c", regions=["a.txt", "c.txt"]), name="third")
    assert (*get_status(other_target_run), other_target_run["warnings"]) == (
        "succeeded",
        None,
        ["overlap_across_targets"],
    )
    assert not fake_agent.list_calls(node="b")
    assert (
        get_status(resume_run(harness, holding_run))
        == get_status(harness.wait_for_run(waiting_run_id))
        == ("succeeded", None)
    )
    assert harness.run_git("show", "bundle/plan:a.txt") == "first second"
