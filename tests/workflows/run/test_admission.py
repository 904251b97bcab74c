"""Node admission (lanes, regions and ordering) and the contents of a node's checkout."""

from crwd.dag.admission import MAX_HELD_NODES
from tests.support.fake_agent import RawReply, build_node, make_build_report, make_design, make_design_entry
from tests.support.handlers import block_executors, get_thread
from tests.support.harness import make_issue


def unblock_and_assert_success(harness, run, blocked_builds):
    for handler in blocked_builds.values():
        handler.unblock_call()
    final_view = harness.wait_for_run(run)
    assert final_view["state"] == "succeeded", final_view["detail"]


def list_running_node_sets(harness, run):
    """Return the set of running nodes at each `release` row of `run`."""
    running, running_sets = set(), []
    for row in harness.list_rows(run):
        if row["op"] == "release":
            running_sets.append(running := running | {row["node"]})
        elif (row["op"], row["status"]) == ("node", "landed"):
            running = running - {row["node"]}
    return running_sets


def test_free_lane_is_filled_immediately_without_exceeding_cap(harness, fake_agent):
    blocked_builds = block_executors(fake_agent, "slow", "first", "second", "spare")
    run = harness.start_run("spare", "slow", "first", make_issue("second", after="first"), cap=2)
    blocked_builds["slow"].wait_for_call()
    for node in ("first", "second", "spare"):
        blocked_builds[node].wait_for_call()
        blocked_builds[node].unblock_call()
    harness.wait_for_row(run, "node", "landed", node="spare")
    assert harness.list_files() == {"first.txt", "second.txt", "spare.txt"}
    unblock_and_assert_success(harness, run, blocked_builds)
    assert list_running_node_sets(harness, run)[1:] == [
        {"slow", "first"},
        {"slow", "second"},
        {"slow", "spare"},
    ]


def test_regions_and_ordering_from_design_are_enforced(harness, fake_agent):
    directory_entry, symbol_entry = (
        make_design_entry("a", edit_regions=["a.txt", "lib/"]),
        make_design_entry("b", edit_regions=["b.txt", "lib/b.py#f"]),
    )
    fake_agent.add_rule(
        "design",
        make_design(
            directory_entry, symbol_entry, make_design_entry("c"), make_design_entry("d", order_after=["a"])
        ),
    )
    blocked_builds = block_executors(fake_agent, "a")
    run = harness.start_run("a", "b", "c", "d", design=True, cap=4)
    blocked_builds["a"].wait_for_call()
    harness.wait_for_row(run, "node", "landed", node="c")
    assert {call.node for call in fake_agent.list_calls("build")} == {"a", "c"}
    assert "overlap those held by a" in harness.client.why(run, "b")["story"][0]
    unblock_and_assert_success(harness, run, blocked_builds)
    for node in ("b", "d"):
        harness.run_git("cat-file", "-e", f"{harness.client.show(run)['nodes'][node]['head']}:a.txt")


def test_escalated_node_blocks_successors_and_releases_regions(harness, fake_agent):
    fake_agent.add_rule("build", make_build_report("blocked_scope", gap="It needs more."), node="a")
    overlapping_issue = make_issue("other", regions=["a.txt", "other.txt"])
    run = harness.run_plan("a", make_issue("b", after="a"), make_issue("c", after="b"), overlapping_issue)
    assert (run["state"], run["reason"]) == ("escalated", "blocked_scope")
    states = {name: node["state"] for name, node in run["nodes"].items()}
    assert states == {"a": "escalated", "b": "blocked", "c": "blocked", "other": "landed"}
    assert [call.node for call in fake_agent.list_calls("build")] == ["a", "other"]
    assert harness.list_files() == {"other.txt"}


def test_node_waiting_for_regions_yields_only_lane_to_sibling(harness, fake_agent):
    harness.write_config(lanes=1)
    blocked_builds = block_executors(fake_agent, "holder")
    first_run = harness.start_run(
        make_issue("holder", regions=["holder.txt", "x.txt"]), name="older", target="bundle/plan"
    )
    blocked_builds["holder"].wait_for_call()
    second_run = harness.start_run("x", "y", cap=1)
    harness.wait_for_row(second_run, "node", "waiting", node="x")
    blocked_builds["holder"].unblock_call()
    harness.wait_for_row(first_run, "node", "landed")
    unblock_and_assert_success(harness, second_run, blocked_builds)
    assert harness.list_files() == {"holder.txt", "x.txt", "y.txt"}


def test_setup_output_and_copied_files_are_visible_to_agent_and_verify_but_not_committed(harness, fake_agent):
    (harness.repo / ".env").write_text("secret\n")
    file_contents = []
    fake_agent.add_rule(
        "build",
        lambda call: file_contents.append((call.read_file(".env"), call.read_file("made"))) or build_node,
    )
    run = harness.run_plan("a", copy=".env", setup="tr a-z A-Z < .env > made", verify="grep -q SECRET made")
    assert run["state"] == "succeeded", run["detail"]
    assert file_contents == [("secret\n", "SECRET\n")]
    assert harness.list_files() == {"a.txt"}


def test_failed_done_condition_returns_to_executor_thread(harness, fake_agent):
    fake_agent.add_rule(
        "build", build_node, lambda call: call.write_file("a.txt", "done\n") or make_build_report()
    )
    run = harness.run_plan(
        make_issue("a", done_when="grep -x done a.txt || { echo not yet $((6 * 7)); exit 1; }")
    )
    assert run["state"] == "succeeded", run["detail"]
    first_build, fix_call = fake_agent.list_calls("build")
    assert fix_call.thread == get_thread(first_build)
    assert "not yet 42" in fix_call.prompt
    assert harness.run_git("show", "bundle/plan:a.txt") == "done"


def test_outage_holds_at_most_max_held_nodes_and_resume_starts_remainder(harness, fake_agent):
    fake_agent.add_rule("build", RawReply(status="unavailable"))
    node_ids = [f"n{index:02}" for index in range(MAX_HELD_NODES + 2)]
    run = harness.run_plan(*node_ids, cap=1)
    assert (run["state"], len(fake_agent.list_calls("build"))) == ("held", MAX_HELD_NODES)
    assert "so many" in harness.client.why(run["run"], node_ids[-1])["story"][0]
    fake_agent.add_rule("build", build_node)
    harness.client.resume(run["run"])
    assert harness.wait_for_run(run["run"])["landed"] == len(node_ids)
