"""The four evidence types (`a` to `d`) that move a node to the next executor tier."""

from tests.support.fake_agent import (
    build_node,
    make_approval,
    make_build_report,
    make_finding,
    make_rejection,
)
from tests.support.handlers import (
    OVERFLOW,
    get_prompt_section,
    get_thread,
    make_file_recorder,
    make_file_writer,
)
from tests.support.runs import get_explanation, get_status, list_records


def list_build_roles(fake_agent):
    return [call.role for call in fake_agent.list_calls("build")]


def test_same_finding_in_two_reviews_raises_tier_regardless_of_line(harness, fake_agent):
    snapshots = []
    fake_agent.add_rule(
        "build",
        make_file_writer({"a.txt": "weak"}),
        make_file_writer({"a.txt": "weaker"}, summary="I tried."),
    )
    fake_agent.add_rule("build", make_file_recorder(snapshots, build_node), role="executor-t1")
    fake_agent.add_rule(
        "review", make_rejection(make_finding(line=1)), make_rejection(make_finding(line=9)), make_approval()
    )
    run = harness.run_plan("a")
    assert get_status(run) == ("succeeded", None)
    assert list_build_roles(fake_agent) == ["executor", "executor", "executor-t1"]
    next_tier_call = fake_agent.list_calls("build")[-1]
    assert (next_tier_call.thread, snapshots) == (None, [{}])
    assert "It is wrong." in get_prompt_section(next_tier_call, "REVIEW FINDINGS")
    assert all(
        expected in get_prompt_section(next_tier_call, "WORK SO FAR")
        for expected in ("set aside", "I tried.")
    )
    [tier_record] = list_records(harness, run, "tier")
    review_steps = [check["step"] for check in list_records(harness, run, "check")]
    assert tier_record["evidence"] == {"letter": "a", "steps": review_steps[:2]}
    assert tier_record["head"] == harness.run_git("rev-parse", "main")
    harness.run_git("gc", "--quiet", "--prune=now")
    assert harness.run_git("show", f"{run['nodes']['a']['saved'][0]}:a.txt") == "weaker"


def test_two_failed_verifications_raise_tier_from_last_commit(harness, fake_agent):
    snapshots = []
    fake_agent.add_rule("build", make_file_writer({"a.txt": "bad 1"}), make_file_writer({"a.txt": "bad 2"}))
    fake_agent.add_rule("build", make_file_recorder(snapshots, build_node), role="executor-t1")
    run = harness.run_plan("a", verify="! grep -s bad a.txt")
    assert get_status(run) == ("succeeded", None)
    assert [call.kind for call in fake_agent.list_calls(node="a")] == ["build", "review"] * 3
    first_build, fix_call, next_tier_call = fake_agent.list_calls("build")
    assert (fix_call.thread, next_tier_call.role, snapshots) == (
        get_thread(first_build),
        "executor-t1",
        [{"a.txt": "bad 2"}],
    )
    assert "bad 2" in get_prompt_section(next_tier_call, "VERIFICATION FAILED")
    [tier_record] = list_records(harness, run, "tier")
    assert tier_record["evidence"]["letter"] == "b"
    assert harness.run_git("show", f"{tier_record['head']}:a.txt") == "bad 2"
    assert tier_record["tree"] == harness.run_git("rev-parse", f"{tier_record['head']}^{{tree}}")


def test_two_consecutive_overflows_raise_tier_and_two_more_exhaust_tiers(harness, fake_agent):
    fake_agent.add_rule("build", OVERFLOW, build_node, OVERFLOW)
    fake_agent.add_rule("review", make_rejection())
    run = harness.run_plan("a")
    assert get_status(run) == ("escalated", "tiers_exhausted")
    assert list_build_roles(fake_agent) == ["executor"] * 4 + ["executor-t1"] * 2
    assert list_records(harness, run, "tier")[0]["evidence"]["letter"] == "c"
    assert list_records(harness, run, "decision")[-1] == {"rule": "tier", "decision": "owner", "subject": "c"}
    assert harness.list_files() == set()


def test_four_rejected_reviews_raise_tier(harness, fake_agent):
    fake_agent.add_rule("build", build_node, OVERFLOW, build_node, OVERFLOW, build_node)
    # Findings with the same `text` but a different `file` are distinct.
    fake_agent.add_rule(
        "review", *[make_rejection(make_finding(file=f"{index}.txt")) for index in range(4)], make_approval()
    )
    run = harness.run_plan("a")
    assert get_status(run) == ("succeeded", None)
    assert list_build_roles(fake_agent) == ["executor"] * 6 + ["executor-t1"]
    assert list_records(harness, run, "tier")[0]["evidence"]["letter"] == "d"


def test_empty_diff_reported_as_success_exhausts_tiers_without_landing(harness, fake_agent):
    fake_agent.add_rule("build", make_build_report())
    run = harness.run_plan("a")
    assert get_status(run) == ("escalated", "tiers_exhausted")
    assert [call.role for call in fake_agent.calls] == ["executor"] * 2 + ["executor-t1"] * 2
    assert harness.run_git("rev-parse", "bundle/plan") == harness.run_git("rev-parse", "main")
    assert "is empty" in fake_agent.calls[1].prompt
    assert "is empty" in get_explanation(harness, run, "a")
