"""`crwctl plan draft`: generating a plan file from a goal."""

import json
import signal

from crwd.tools.plan_file import read_plan
from tests.support.fake_agent import TIMEOUT_SECONDS, BlockingHandler, RawReply
from tests.support.handlers import get_thread
from tests.support.runs import get_refusal_reason

GOAL = "Add search"


def make_draft_issue(name, **fields):
    defaults = {"description": "$(touch pwned)", "criteria": [], "regions": [f"{name}.txt"], "after": []}
    return {"id": name, "title": f"Write {name}", **defaults, **fields}


def make_draft(*issues):
    metadata = {"name": "Full Search!", "title": "Search", "criteria": []}
    return {**metadata, "issues": list(issues), "assumptions": ["It is small.\nverify: touch pwned"]}


VALID_DRAFT = make_draft(make_draft_issue("a"), make_draft_issue("b", after=["a"]))


def test_draft_merges_into_edited_template_is_cached_and_runs(harness, fake_agent):
    harness.client.init(verify=["test -f README.md"])
    plan_path = harness.repo / "plan.yaml"
    edited_template = (
        plan_path.read_text().partition("issues:")[0] + "design: false\ncopy: README.md\ntarget: mine\n"
    )
    plan_path.write_text(f"{edited_template}setpu: x\n")
    assert get_refusal_reason(harness.client.draft, GOAL) == "file_exists"
    assert get_refusal_reason(harness.client.draft, GOAL, force=True) == "bad_plan"
    assert not fake_agent.calls
    plan_path.write_text(edited_template)

    invalid_draft = make_draft(
        make_draft_issue("a", after=["b"]),
        make_draft_issue("b", after=["a", "x"], regions=["/etc"]),
        make_draft_issue("b"),
    )
    fake_agent.add_rule("draft", make_draft(), invalid_draft, VALID_DRAFT)
    result = harness.run_crwctl("plan", "draft", GOAL, "--force")
    assert result.returncode == 0, result.stderr
    assert "It is small." in result.stdout
    assert "crwctl run plan.yaml" in result.stdout
    first_call, second_call, third_call = fake_agent.calls
    assert (first_call.role, second_call.thread, third_call.thread) == (
        "architect",
        *[get_thread(first_call)] * 2,
    )
    assert "`issues` is empty" in second_call.prompt
    assert all(
        error in third_call.prompt for error in ("duplicate id", "unknown issue `x`", "a cycle", "absolute")
    )
    assert harness.run_git("branch", "--format=%(refname:short)") == "main"

    plan = read_plan(plan_path)
    project = plan.project
    assert (plan.id, plan.design, project.target, project.copied) == (
        "full-search",
        False,
        "mine",
        ("README.md",),
    )
    assert project.verify == ("test -f README.md",)
    cached_result = harness.run_crwctl("plan", "draft", f" {GOAL}\n", "-o", "-", "--like", "plan.yaml")
    (other_plan_path := harness.root / "other.yaml").write_text(cached_result.stdout)
    assert read_plan(other_plan_path).milestones == plan.milestones
    assert read_plan(other_plan_path).project == project.model_copy(update={"target": "bundle/full-search"})
    assert len(fake_agent.calls) == 3

    run = harness.client.ps()["runs"][0]["run"]
    assert harness.client.gc()["runs"][0]["freed"]
    assert "ended **succeeded**" in (report := harness.client.report(run)["markdown"])
    assert "| b | Write b | a | b.txt |" in report
    assert harness.client.show(run)["next"][0]["command"] == f"crwctl plan draft --run {run}"
    assert harness.client.save_draft(run, output="-")["issues"] == {"a": "Write a", "b": "Write b"}

    delivery = harness.wait_for_run(harness.client.run("plan.yaml")["run"])
    assert (delivery["state"], harness.list_files("mine")) == ("succeeded", {"a.txt", "b.txt"})
    assert get_refusal_reason(harness.client.save_draft, delivery["run"], output="-") == "no_draft"

    for options in ({"fresh": True}, {}):
        view = harness.client.draft(GOAL, output="-", **options)
        assert (view["attached"], harness.wait_for_run(view["run"])["state"]) == (False, "succeeded")
        harness.commit_files({"README.md": view["run"]})
    assert len(fake_agent.list_calls("draft")) == 5


def test_sigint_and_daemon_crash_do_not_repeat_draft_call(harness, fake_agent, spawn_crwctl):
    fake_agent.add_rule("draft", blocked_draft := BlockingHandler(reply=VALID_DRAFT))
    harness.client.start()
    process = spawn_crwctl("plan", "draft", GOAL, "--json", "--verify=true")
    assert "drafting" in process.stderr.readline()
    assert blocked_draft.wait_for_call().read_file("README.md") == "A project.\n"
    process.send_signal(signal.SIGINT)
    view, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    run = json.loads(view)["run"]
    assert f"crwctl plan draft --run {run} --verify=true" in stderr

    concurrent_run = harness.run_plan({"id": "everywhere", "title": "Has no regions"})
    assert (concurrent_run["state"], concurrent_run["warnings"]) == ("succeeded", [])
    assert get_refusal_reason(harness.client.update_plan, run, harness.write_plan("a")) == "bad_update"
    assert get_refusal_reason(harness.client.save_draft, run) == "no_draft"
    harness.kill_daemon()
    harness.commit_files({"later.txt": ""})
    assert harness.client.draft(GOAL)["run"] == run
    blocked_draft.unblock_call()

    result = harness.run_crwctl("plan", "draft", "--run", run, "--verify=true", "--json")
    assert json.loads(result.stdout)["text"] == (harness.repo / "plan.yaml").read_text()
    assert len(fake_agent.list_calls("draft")) == 1


def test_draft_run_supports_hold_answer_escalation_and_cancel(harness, fake_agent):
    # A draft needs only the architect role, so an unusable executor must not prevent it.
    missing_agent = {"backend": "command", "command": ["no-such-program"]}
    harness.write_config({"executor": missing_agent})
    draft_with_command = make_draft(make_draft_issue("a", done_when="touch pwned"))
    cyclic_draft = make_draft(make_draft_issue("a", after=["a"]))
    fake_agent.add_rule(
        "draft", RawReply(status="unavailable"), RawReply(status="refused"), draft_with_command, cyclic_draft
    )

    result = harness.run_crwctl("plan", "draft", GOAL, "--json")
    view = json.loads(result.stdout)
    run = view["run"]
    assert (result.returncode, view["reason"], view["goal"]) == (3, "unavailable", GOAL)
    harness.client.resume(run)
    (ask,) = harness.wait_for_run(run)["asks"]
    harness.client.answer(run, ask["id"])
    view = harness.wait_for_run(run)
    assert (view["state"], view["reason"], len(fake_agent.calls)) == ("escalated", "draft_invalid", 6)
    assert "done_when" in fake_agent.calls[3].prompt
    assert "a cycle" in view["detail"]
    assert [action["command"] for action in view["next"]] == ["crwctl plan draft 'Add search'"]
    assert get_refusal_reason(harness.client.retry, run, ["a"]) == "not_escalated"

    fake_agent.add_rule("draft", blocked_draft := BlockingHandler(reply=VALID_DRAFT))
    run = harness.client.draft(GOAL)["run"]
    blocked_draft.wait_for_call()
    assert harness.client.cancel(run)["state"] == "cancelled"
    assert not harness.list_processes()
    assert not (harness.repo / "plan.yaml").exists()
