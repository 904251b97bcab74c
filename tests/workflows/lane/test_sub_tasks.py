"""A node that the architect split into sub-tasks."""

from tests.support.fake_agent import make_approval, make_design, make_design_entry, make_rejection
from tests.support.handlers import (
    OVERFLOW,
    get_prompt_section,
    get_thread,
    make_file_recorder,
    make_file_writer,
)
from tests.support.harness import make_issue
from tests.support.runs import get_node_statuses, get_status, list_records

SPLIT_ISSUE = make_issue("a", regions=["s1.txt", "s2.txt", "s3.txt"])


def make_split_entry(*names):
    sub_tasks = [
        {
            "id": name,
            "summary": f"Write {name}.",
            "edit_regions": [f"{name}.txt"],
            "done_condition": f"{name}.txt exists.",
            "after": [],
        }
        for name in names
    ]
    return make_design_entry("a", size_fit="split", edit_regions=SPLIT_ISSUE["regions"], sub_tasks=sub_tasks)


def list_commit_subjects(harness):
    return harness.run_git("log", "--reverse", "--format=%s", "main..bundle/plan").splitlines()


def test_sub_tasks_run_in_order_on_one_thread_and_are_reviewed_as_one_range(harness, fake_agent):
    fake_agent.add_rule("design", make_design(make_split_entry("s1", "s2", "s3")))
    fake_agent.add_rule(
        "build",
        make_file_writer({"s1.txt": "1", "s3.txt": "early"}),
        make_file_writer({"s2.txt": "2"}, "failed", gap="The second is shaky."),
        make_file_writer({"s3.txt": "3"}),
        make_file_writer({"s3.txt": "fixed"}),
    )
    fake_agent.add_rule("review", make_rejection(), make_approval())
    run = harness.run_plan(SPLIT_ISSUE, design=True)
    assert get_status(run) == ("succeeded", None)
    lane_calls = [call for call in fake_agent.list_calls(node="a") if call.kind != "explore"]
    assert [call.kind for call in lane_calls] == ["build"] * 3 + ["review", "build", "review"]
    first_build, *later_builds = fake_agent.list_calls("build")
    assert {call.thread for call in later_builds} == {get_thread(first_build)}
    assert all(
        expected in later_builds[0].prompt for expected in ("s1 (done)", "s2 (to do)", "s2.txt exists.")
    )
    assert "The second is shaky." in get_prompt_section(later_builds[1], "REPORTED FAILED")
    assert list_commit_subjects(harness) == ["Write a"]

    commits = list_records(harness, run, "commit")
    assert [commit["out_of_scope"] for commit in commits] == [["s3.txt"], [], [], []]
    reviewed_heads = [commit["commit"] for commit in commits[2:]]
    base = harness.run_git("rev-parse", "main")
    assert [(call.base, call.head) for call in fake_agent.list_calls("review", "a")] == [
        (base, head) for head in reviewed_heads
    ]
    assert "The second is shaky." in fake_agent.list_calls("review")[0].prompt
    completed_ops = [row["op"] for row in harness.list_rows(run["run"], status="completed", node="a")]
    assert [op for op in completed_ops if op in ("verify", "check")][:4] == ["verify", "check"] * 2


def test_new_thread_starts_at_first_incomplete_sub_task(harness, fake_agent):
    def write_and_overflow(call):
        call.write_file("s2.txt", "half")
        return OVERFLOW

    snapshots = []
    fake_agent.add_rule("design", make_design(make_split_entry("s1", "s2")))
    second_sub_task = make_file_recorder(snapshots, make_file_writer({"s2.txt": "2"}))
    fake_agent.add_rule(
        "build",
        make_file_writer({"s1.txt": "1"}),
        write_and_overflow,
        second_sub_task,
        make_file_writer({"s2.txt": "again"}),
    )
    fake_agent.add_rule(
        "build", make_file_recorder(snapshots, make_file_writer({"s2.txt": "strong"})), role="executor-t1"
    )
    fake_agent.add_rule("review", make_rejection(), make_rejection(), make_approval())
    run = harness.run_plan(SPLIT_ISSUE, design=True)
    assert get_status(run) == ("succeeded", None)
    _, _, new_thread_call, _, next_tier_call = fake_agent.list_calls("build")
    assert (new_thread_call.thread, next_tier_call.thread) == (None, None)
    assert snapshots == [{"s1.txt": "1"}, {"s1.txt": "1", "s2.txt": "again"}]
    assert all(
        expected in get_prompt_section(new_thread_call, "SUB-TASKS")
        for expected in ("s1 (done)", "s2 (to do)")
    )
    assert "to do" not in get_prompt_section(next_tier_call, "SUB-TASKS")
    assert harness.run_git("show", f"{run['nodes']['a']['saved'][0]}:s2.txt") == "half"


def test_bundle_split_node_escalates_without_build(harness, fake_agent):
    fake_agent.add_rule(
        "design",
        make_design(
            make_design_entry("a", size_fit="bundle_split", size_reason="It is three projects."), "b"
        ),
    )
    run = harness.run_plan("a", "b", design=True)
    assert get_node_statuses(run) == {"a": ("escalated", "size_split"), "b": ("landed", None)}
    assert "It is three projects." in run["detail"]
    assert not fake_agent.list_calls("build", "a")
    assert list_records(harness, run, "decision", "a")[0]["decision"] == "refuse"
