"""`crwctl land`: verification, review and landing of a commit that was created outside a run."""

import json
import shlex
import uuid

from tests.support.fake_agent import (
    BlockingHandler,
    RawReply,
    make_approval,
    make_finding,
    make_minor_finding,
    make_rejection,
)
from tests.support.handlers import INVALID_OUTPUT, get_prompt_section, make_file_recorder
from tests.support.harness import make_issue
from tests.support.runs import (
    answer_open_asks,
    get_node_statuses,
    get_refusal_reason,
    get_status,
    is_ancestor,
    list_records,
    resume_run,
)

TARGET = "bundle/plan"


def land_and_wait(harness, plan, head, node="a", **options):
    return harness.wait_for_run(harness.client.land(plan, node, head, **options)["run"])


def create_codex_thread(harness, model, effort):
    """Write a Codex rollout file for `model` and `effort` in the test's home, and return its thread id."""
    thread = str(uuid.uuid4())
    rollout = harness.root / f"home/.codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-{thread}.jsonl"
    rollout.parent.mkdir(parents=True, exist_ok=True)
    rollout.write_text(
        json.dumps(
            {"type": "turn_context", "payload": {"model": model, "effort": effort}}, separators=(",", ":")
        )
        + "\n"
    )
    return thread


def test_head_is_verified_reviewed_as_range_and_landed_with_one_agent_call(harness, fake_agent):
    snapshots, base = [], harness.run_git("rev-parse", "main")
    head = harness.commit_files({"a.txt": "mine"}, "mine")
    target_commit = harness.commit_files({"theirs.txt": ""}, TARGET)
    fake_agent.add_rule("review", make_file_recorder(snapshots, make_approval(make_minor_finding())))
    authors = [create_codex_thread(harness, " gpt ", "high"), create_codex_thread(harness, "gpt", "high")]
    plan = harness.write_plan(
        make_issue("a", criteria=["It is mine"]), make_issue("b", after="a"), design=True
    )
    run = land_and_wait(harness, plan, "mine", authors=authors)
    assert (*get_status(run), run["warnings"]) == ("succeeded", None, [])
    assert is_ancestor(harness, head)
    assert is_ancestor(harness, target_commit)
    [review] = fake_agent.calls
    assert (review.role, review.base, review.head, snapshots) == (
        "unit-check",
        base,
        head,
        [{"a.txt": "mine"}],
    )
    assert "It is mine" in get_prompt_section(review, "ISSUE")
    assert len(run["nodes"]["a"]["carried"]) == 1
    assert list_records(harness, run, "submit")[0]["pair"] == ["gpt", "high"]

    repeated_run = land_and_wait(harness, plan, "mine")
    assert get_status(repeated_run) == ("escalated", "land_verification_failed")
    assert "changes nothing" in repeated_run["detail"]
    fake_agent.add_rule("review", make_approval())
    remaining_run = harness.run_plan(make_issue("a", criteria=["It is mine"]), make_issue("b", after="a"))
    assert (*get_status(remaining_run), remaining_run["nodes"]["a"]["reused"]) == ("succeeded", None, True)
    assert not fake_agent.list_calls("build", "a")


def test_unknown_authors_and_out_of_scope_paths_only_warn(harness, fake_agent):
    plan = harness.write_plan("a", make_issue("b", after="a"))
    run = land_and_wait(harness, plan, harness.commit_files({"b.txt": "", "stray.txt": ""}, "b"), "b")
    assert (run["state"], set(run["warnings"])) == (
        "succeeded",
        {"land_out_of_scope", "land_authors_unnamed"},
    )
    assert "stray.txt" in get_prompt_section(fake_agent.calls[0], "OUT OF SCOPE")

    fake_agent.add_rule("review", RawReply(status="completed", output=make_approval(), thread="mine"))
    authors = [create_codex_thread(harness, "gpt", "high"), "mine"]
    run = land_and_wait(harness, plan, harness.commit_files({"a.txt": ""}, "a"), authors=authors)
    assert run["state"] == "succeeded"
    assert run["warnings"] == ["land_author_unobserved", "land_author_pair_unrecorded", "review_same_thread"]
    assert list_records(harness, run, "submit")[0]["pair"] is None


def test_invalid_arguments_are_refused_without_creating_run_or_ref(harness):
    plan = harness.write_plan("a")
    for head in ("nowhere", "", "--all", "main:README.md", "main..main"):
        assert get_refusal_reason(harness.client.land, plan, "a", head) == "head_unresolved"
    for fix_round in ("-1", "1.5", "one", ""):
        assert (
            get_refusal_reason(harness.client.land, plan, "a", "main", fix_round=fix_round)
            == "fix_round_invalid"
        )
    assert get_refusal_reason(harness.client.land, plan, "b", "main") == "unknown_node"
    result = harness.run_crwctl("land", plan, "--issue", "a", "--head", "nowhere")
    assert (result.returncode, "nowhere" in result.stderr) == (2, True)
    assert harness.client.ps()["runs"] == []
    assert harness.run_git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_findings_return_fix_request_until_rounds_are_exhausted(harness, fake_agent):
    fake_agent.add_rule(
        "review", make_rejection(), make_approval(make_finding(severity="P2")), make_rejection()
    )
    head, base = harness.commit_files({"a.txt": "0"}, "mine"), harness.run_git("rev-parse", "main")
    plan = harness.write_plan(make_issue("a", criteria=["It is right"]))
    run = land_and_wait(harness, plan, "mine", authors=["first"])
    assert (*get_status(run), run["asks"]) == ("escalated", "land_review_needs_changes", [])
    fix_request = run["fix"]
    assert (fix_request["diff"], fix_request["criteria"]) == (f"git diff {base}..{head}", ["It is right"])
    assert fix_request["findings"] == [make_finding() | {"id": run["nodes"]["a"]["findings"][0]["id"]}]

    harness.commit_files({"a.txt": "1"}, "mine")
    command = fix_request["land"].replace("FIXED_HEAD", "mine").replace("FIXER_THREAD", "second")
    result = harness.run_crwctl(*shlex.split(command)[1:], "--json")
    fix_request = json.loads(result.stdout)["fix"]
    assert (result.returncode, fix_request["fix_round"]) == (1, 2)
    assert "--author=first --author=second" in fix_request["land"]

    run = land_and_wait(harness, plan, "mine", fix_round=2)
    assert get_status(run) == ("escalated", "land_fix_rounds")
    assert ([ask["kind"] for ask in run["asks"]], run.get("fix")) == (["land_fix_rounds"], None)
    assert harness.list_files() == set()
    assert {call.kind for call in fake_agent.calls} == {"review"}


def test_failing_or_conflicting_head_escalates_without_executor_call(harness, fake_agent):
    plan = harness.write_plan("a", verify="! cat *.txt | sort | uniq -d | grep port")
    harness.commit_files({"taken.txt": "port 80\n"}, TARGET)
    failing_run = land_and_wait(harness, plan, harness.commit_files({"a.txt": "port 1\nport 1\n"}, "red"))
    assert (*get_status(failing_run), fake_agent.calls) == ("escalated", "land_verification_failed", [])
    assert "port 1" in failing_run["detail"]
    failing_merge_run = land_and_wait(harness, plan, harness.commit_files({"a.txt": "port 80\n"}, "clashing"))
    assert get_status(failing_merge_run) == ("escalated", "land_verification_failed")
    conflicting_run = land_and_wait(
        harness, plan, harness.commit_files({"taken.txt": "port 81\n"}, "conflicting")
    )
    assert get_status(conflicting_run) == ("escalated", "land_conflict")
    unrelated_history_run = land_and_wait(
        harness, plan, harness.run_git("commit-tree", "-m", "A root", "red^{tree}")
    )
    assert get_status(unrelated_history_run) == ("escalated", "land_conflict")
    assert harness.list_files() == {"taken.txt"}
    assert not fake_agent.list_calls("build")


def test_held_land_locks_node_until_completed_or_cancelled(harness, fake_agent):
    fake_agent.add_rule(
        "review",
        RawReply(status="quota"),
        RawReply(status="quota"),
        INVALID_OUTPUT,
        INVALID_OUTPUT,
        make_approval(),
    )
    plan = harness.write_plan("a", "b")
    first_head, second_head = (harness.commit_files({"a.txt": name}, name) for name in ("first", "second"))
    held_run = land_and_wait(harness, plan, first_head)
    assert get_status(held_run) == ("held", "unit_check_quota")
    assert land_and_wait(harness, plan, first_head)["run"] == held_run["run"]
    assert get_refusal_reason(harness.client.land, plan, "a", second_head) == "land_node_held"
    assert (
        get_refusal_reason(harness.client.land, plan, "b", second_head)
        == get_refusal_reason(harness.client.run, plan)
        == "plan_live_run"
    )

    harness.client.cancel(held_run["run"])
    run = resume_run(harness, land_and_wait(harness, plan, second_head))
    assert get_status(run) == ("held", "unit_check_invalid")
    assert get_status(answer_open_asks(harness, run)) == ("succeeded", None)
    assert harness.run_git("rev-parse", TARGET) == second_head


def test_land_stops_live_run_only_with_take_over(harness, fake_agent):
    fake_agent.add_rule("build", blocked_build := BlockingHandler())
    live_run_id, head = harness.start_run("a"), harness.commit_files({"a.txt": "mine"}, "mine")
    blocked_build.wait_for_call()
    assert get_refusal_reason(harness.client.land, harness.write_plan("a"), "a", head) == "land_node_held"
    assert get_node_statuses(harness.client.show(live_run_id)) == {"a": ("running", None)}

    run = land_and_wait(harness, harness.write_plan("a"), head, take_over=True)
    assert (run["state"], run["warnings"][0]) == ("succeeded", "plan_live_run")
    assert get_status(harness.wait_for_run(live_run_id)) == ("stopped", "epoch_lost")
    assert harness.run_git("rev-parse", TARGET) == head
    assert not harness.list_processes()
