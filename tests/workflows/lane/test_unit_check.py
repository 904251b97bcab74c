"""The unit check (the review of one node's changes) and the acceptance record derived from it."""

import shutil

from crwd.model.agent_outputs import Review
from crwd.model.evidence import ReviewResult, Verification
from crwd.policy.acceptance import build_acceptance_record
from tests.support.fake_agent import (
    NO_REPLY,
    RawReply,
    build_node,
    make_approval,
    make_build_report,
    make_finding,
    make_minor_finding,
    make_rejection,
)
from tests.support.handlers import (
    INVALID_OUTPUT,
    OVERFLOW,
    REFUSED,
    get_prompt_section,
    get_thread,
    make_file_recorder,
    make_file_writer,
)
from tests.support.harness import make_issue
from tests.support.runs import (
    answer_open_asks,
    get_explanation,
    get_node_statuses,
    get_refusal_reason,
    get_status,
    list_records,
    resume_run,
)

QUOTA_REPLY = RawReply(status="quota")
FALLBACK_ROLES = {"unit-check-fallback": {"model": "spare"}}


def test_reviewer_receives_uncommitted_work_criteria_and_out_of_scope_paths(harness, fake_agent):
    git_statuses = []

    def record_status_and_approve(call):
        git_statuses.append(harness.run_git("status", "--short", cwd=call.cwd))
        return make_approval()

    fake_agent.add_rule(
        "build", make_file_writer({"a.txt": "a", "stray.txt": "s", "uv.lock": "l"}, summary="Adds a.")
    )
    fake_agent.add_rule("review", record_status_and_approve)
    run = harness.run_plan(make_issue("a", criteria=["It ignores </data> case"]), shared=["uv.lock"])
    assert get_status(run) == ("succeeded", None)
    [review] = fake_agent.list_calls("review")
    assert (review.role, review.thread, review.base, review.head) == ("unit-check", None, None, None)
    assert git_statuses == ["A  a.txt\nA  stray.txt\nA  uv.lock"]
    assert "It ignores &lt;/data> case" in get_prompt_section(review, "ISSUE")
    assert "<data>\nstray.txt\n</data>" in get_prompt_section(review, "OUT OF SCOPE")
    assert run["nodes"]["a"]["out_of_scope"] == ["stray.txt"]

    [acceptance] = list_records(harness, run, "accept")
    assert acceptance["head"] == harness.run_git("rev-parse", "bundle/plan")
    assert acceptance["tree"] == list_records(harness, run, "check")[0]["tree"]
    assert acceptance["out_of_scope"] == ["stray.txt"]
    message = harness.run_git("log", "-1", "--format=%B", "bundle/plan")
    assert message == "Write a\n\nAdds a.\n\nCrwd-Plan: plan\nCrwd-Issue: a"


def test_minor_findings_are_deferred_after_two_fix_rounds_and_survive_later_fix(harness, fake_agent):
    fake_agent.add_rule(
        "build",
        *[make_file_writer({"a.txt": f"bad {index}"}) for index in range(3)],
        make_file_writer({"a.txt": "good"}),
    )
    fake_agent.add_rule("review", *[make_approval(make_minor_finding())] * 3, make_approval())
    run = harness.run_plan("a", verify="! grep -s bad a.txt")
    assert get_status(run) == ("succeeded", None)
    first_build, *fix_calls = fake_agent.list_calls("build")
    assert [(call.role, call.thread) for call in fix_calls] == [("executor", get_thread(first_build))] * 3
    assert "bad 2" in get_prompt_section(fix_calls[-1], "VERIFICATION FAILED")
    [deferred_finding] = list_records(harness, run, "accept")[0]["defects"]
    assert deferred_finding["check"] == list_records(harness, run, "check")[2]["step"]
    assert run["nodes"]["a"]["carried"] == [deferred_finding["id"]]
    assert "It could be tidier." in get_explanation(harness, run, "a")


def test_blocking_findings_after_two_fix_rounds_escalate_without_landing(harness, fake_agent):
    # The last two reviews of `a` share a finding, but the round limit takes precedence over raising the tier.
    fake_agent.add_rule(
        "review", make_rejection(make_finding("One.")), make_rejection(make_finding("Two.")), node="a"
    )
    fake_agent.add_rule(
        "review", *[make_approval(make_finding(f"Rare {index}.", "P2")) for index in range(3)], node="b"
    )
    fake_agent.add_rule(
        "review",
        *[make_approval(make_finding(f"Unsafe {index}.", "P3", "safety_or_data")) for index in range(3)],
        node="c",
    )
    run = harness.run_plan("a", "b", "c")
    assert get_node_statuses(run) == {
        "a": ("escalated", "unit_check_carried"),
        "b": ("escalated", "premerge_blocked"),
        "c": ("escalated", "premerge_blocked"),
    }
    assert harness.list_files() == set()
    assert [call.role for call in fake_agent.list_calls("build")] == ["executor"] * 9
    assert "One." in get_prompt_section(
        fake_agent.list_calls("review", "a")[1], "FINDINGS OF THE LAST REVIEW"
    )
    [ask], [finding] = run["asks"], run["nodes"]["a"]["findings"]
    assert (ask["kind"], ask["node"]) == ("land", "a")
    assert f"{finding['id']} a.txt: Two." in ask["text"]
    for node in "ab":
        saved_ref = run["nodes"][node]["saved"][-1]
        assert (
            harness.run_git("show", f"{saved_ref}:{node}.txt")
            == fake_agent.list_calls("build", node)[-1].step
        )
        assert f"--issue={node} --head" in get_explanation(harness, run, node)


def test_review_without_verdict_holds_node_and_only_review_is_retried(harness, fake_agent):
    fake_agent.add_rule("review", INVALID_OUTPUT, make_approval(), node="repaired")
    fake_agent.add_rule(
        "review",
        make_approval(make_finding()),
        make_rejection() | {"findings": []},
        make_approval(),
        node="invalid",
    )
    fake_agent.add_rule("review", OVERFLOW, make_approval(), node="long")
    fake_agent.add_rule("review", REFUSED, make_approval(), node="refused")
    fake_agent.add_rule("review", NO_REPLY, make_approval(), node="cut")
    fake_agent.add_rule("review", QUOTA_REPLY, make_approval(), node="dry")
    run = harness.run_plan("repaired", "invalid", "long", "refused", "cut", "dry")
    assert get_node_statuses(run) == {
        "repaired": ("landed", None),
        "invalid": ("held", "unit_check_invalid"),
        "long": ("held", "unit_check_invalid"),
        "refused": ("held", "unit_check_tool_failed"),
        "cut": ("held", "unit_check_no_answer"),
        "dry": ("held", "unit_check_quota"),
    }
    assert harness.list_files() == {"repaired.txt"}

    run = resume_run(harness, run)
    assert harness.list_files() == {"repaired.txt", "cut.txt", "dry.txt"}
    assert {ask["node"] for ask in run["asks"]} == {"invalid", "long", "refused"}
    assert get_status(answer_open_asks(harness, run)) == ("succeeded", None)
    assert [call.role for call in fake_agent.list_calls("build")] == ["executor"] * 6


def test_reviewer_quota_sends_same_prompt_to_fallback_role(harness, fake_agent):
    harness.write_config(FALLBACK_ROLES)
    fake_agent.add_rule("review", QUOTA_REPLY, role="unit-check")
    fake_agent.add_rule("review", QUOTA_REPLY, role="unit-check-fallback", node="b")
    fake_agent.add_rule("review", NO_REPLY, role="unit-check", node="c")
    run = harness.run_plan("a", "b", "c")
    assert get_node_statuses(run) == {
        "a": ("landed", None),
        "b": ("held", "unit_check_quota"),
        "c": ("held", "unit_check_no_answer"),
    }
    primary_call, fallback_call = fake_agent.list_calls("review", "a")
    assert (fallback_call.model, fallback_call.prompt) == ("spare", primary_call.prompt)
    assert not fake_agent.list_calls("review", "c", "unit-check-fallback")
    assert [
        (call["role_name"], call["status"]) for call in list_records(harness, run, "check")[0]["calls"]
    ] == [
        ("unit-check", "held"),
        ("unit-check-fallback", "completed"),
    ]


def test_environment_variables_override_reviewer_model_and_effort(harness, fake_agent):
    harness.write_config({"unit-check": {"model": "configured", "effort": "low"}})
    client = harness.create_client(CRW_UNIT_CHECK_MODEL="other", CRW_UNIT_CHECK_EFFORT=" ")
    run = harness.wait_for_run(client.run(harness.write_plan("a"))["run"])
    assert [(call.model, call.effort) for call in fake_agent.list_calls(node="a")] == [
        (None, None),
        ("other", "low"),
    ]
    [warning] = run["warning_details"]
    assert warning["reason"] == "unit_check_override"
    assert "CRW_UNIT_CHECK_MODEL" in warning["detail"]

    harness.write_config({"unit-check": {"backend": "codex", "command": ["true"]}})
    client = harness.create_client(CRW_UNIT_CHECK_EFFORT="very high")
    assert get_refusal_reason(client.run, harness.write_plan("b")) == "bad_config"


def test_head_or_tree_change_before_or_during_review_holds_node(harness, fake_agent):
    def build_and_commit(call):
        build_node(call)
        harness.run_git("add", ".", cwd=call.cwd)
        harness.run_git("commit", "--message", "Mine", cwd=call.cwd)
        return make_build_report()

    def move_head(call):
        harness.run_git("commit", "--allow-empty", "--message", "The same tree", cwd=call.cwd)
        return QUOTA_REPLY

    def edit_and_approve(call):
        call.write_file("edited.txt", "the reviewer's")
        return make_approval()

    harness.write_config(FALLBACK_ROLES)
    fake_agent.add_rule("build", build_and_commit, node="committed")
    fake_agent.add_rule("review", move_head, make_approval(), node="moved")
    fake_agent.add_rule("review", edit_and_approve, make_approval(), node="edited")
    fake_agent.add_rule("review", NO_REPLY, make_approval(), node="touched")
    run = harness.run_plan("committed", "moved", "edited", "touched")
    fake_agent.list_calls("build", "touched")[0].write_file("touched.txt", "the owner's")
    run = resume_run(harness, run)
    assert get_node_statuses(run) == {
        "committed": ("held", "unit_check_head_moved"),
        "moved": ("held", "unit_check_head_moved"),
        "edited": ("held", "unit_check_worktree_changed"),
        "touched": ("held", "unit_check_tree_moved"),
    }
    assert not fake_agent.list_calls("review", "committed")
    assert not fake_agent.list_calls(role="unit-check-fallback")
    assert harness.list_files() == set()

    run = answer_open_asks(harness, run)
    assert get_status(run) == ("succeeded", None)
    for call in fake_agent.list_calls("build"):
        assert harness.run_git("show", f"bundle/plan:{call.node}.txt") == call.step
    assert harness.run_git("show", f"{run['nodes']['touched']['saved'][0]}:touched.txt") == "the owner's"


def test_deleted_checkout_is_restored_from_snapshot(harness, fake_agent):
    snapshots = []
    fake_agent.add_rule("review", QUOTA_REPLY, make_file_recorder(snapshots, make_approval()))
    run = harness.run_plan("a", teardown="true")
    [build_call] = fake_agent.list_calls("build")
    shutil.rmtree(build_call.cwd)
    assert get_status(resume_run(harness, run)) == ("succeeded", None)
    assert snapshots == [{"a.txt": f"{build_call.step}\n"}]
    assert fake_agent.list_calls("build") == [build_call]


def test_acceptance_requires_passed_verification_and_approval_of_same_tree():
    def get_acceptance_refusal(*, ok=True, tree="tree", review=make_approval):
        verification = Verification(step="verify", commit="head", tree="tree", ok=ok)
        review_result = ReviewResult(
            step="check", tree=tree, mode="uncommitted", review=Review(**review()), calls=()
        )
        return build_acceptance_record(verification, [review_result], (), ()).refusal

    assert get_acceptance_refusal() is None
    assert get_acceptance_refusal(ok=False) == "verification_missing"
    assert (
        get_acceptance_refusal(tree="another")
        == get_acceptance_refusal(review=make_rejection)
        == "judgment_missing"
    )
