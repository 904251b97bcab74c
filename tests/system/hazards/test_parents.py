"""Several parents share one daemon: its lanes, its verify slots, and the regions of their targets."""

import queue
from concurrent.futures import ThreadPoolExecutor

from tests.support.fake_agent import TIMEOUT_SECONDS, BlockingHandler, RawReply, build_node, make_build_report
from tests.support.handlers import block_executors, make_scripted_command
from tests.support.harness import make_issue
from tests.support.runs import get_status, list_landed_trees


class BlockingQueueHandler:
    """A handler that blocks each call in its own `BlockingHandler`, and records the peak concurrency."""

    def __init__(self, reply=None):
        self._reply, self._new_handlers, self._active_handlers = reply, queue.Queue(), []
        self.max_concurrency = 0

    def __call__(self, call):
        self._active_handlers.append(handler := BlockingHandler(self._reply))
        self.max_concurrency = max(self.max_concurrency, len(self._active_handlers))
        self._new_handlers.put(handler)
        reply = handler(call)
        self._active_handlers.remove(handler)
        return reply

    def wait_for_next_call(self):
        handler = self._new_handlers.get(timeout=TIMEOUT_SECONDS)
        handler.wait_for_call()
        return handler


def assert_runs_succeed(harness, *runs):
    assert [get_status(harness.wait_for_run(run)) for run in runs] == [("succeeded", None)] * len(runs)
    assert not harness.list_processes()


def test_parents_deliver_concurrently_in_same_and_different_repositories(harness, fake_agent):
    def start_run(parent):
        repo, name, nodes = plans[parent]
        plan = harness.write_plan(*nodes, name=parent, plan=name, repo=repo, target="shared", verify=verify)
        return clients[parent].run(plan)["run"]

    harness.run_git("clone", "--quiet", ".", str(other_repo := harness.root / "other"))
    # ada and bob create the same target concurrently, and ada and cyd use the same plan id.
    plans = {"ada": ("repo", "one", "ab"), "bob": ("repo", "two", "cd"), "cyd": ("other", "one", "ef")}
    clients = {parent: harness.create_client(CRW_PARENT=parent, OWNER=parent) for parent in plans}
    verify = f"git rev-parse 'HEAD^{{tree}}' >> {harness.root}/verified"
    fake_agent.add_rule("build", builds := BlockingQueueHandler())
    with ThreadPoolExecutor() as executor:
        runs = dict(zip(plans, executor.map(start_run, plans), strict=True))
    handlers = [builds.wait_for_next_call() for _ in "abcdef"]

    assert len({handler.call.env["CRW_SLOT"] for handler in handlers}) == 6
    assert all(handler.call.node in plans[handler.call.env["OWNER"]][2] for handler in handlers)
    ps_lines = harness.run_crwctl("ps").stdout.splitlines()
    for handler in handlers:
        handler.unblock_call()
    assert_runs_succeed(harness, *runs.values())

    assert harness.list_files("shared") == {"a.txt", "b.txt", "c.txt", "d.txt"}
    assert harness.run_git("diff", "--name-only", "main", "shared", cwd=other_repo).split() == [
        "e.txt",
        "f.txt",
    ]
    landed_trees = harness.run_git("log", "--walk-reflogs", "--format=%T", "shared").split()
    assert set(landed_trees) <= set((harness.root / "verified").read_text().split())
    assert {row["started_by"]: row["run"] for row in harness.client.ps(all=True)["runs"]} == runs
    assert all(any({parent, run} <= set(line.split()) for line in ps_lines) for parent, run in runs.items())


def test_lane_limit_is_enforced_and_big_run_does_not_starve_small_run(harness, fake_agent):
    harness.write_config(lanes=2)
    fake_agent.add_rule("build", builds := BlockingQueueHandler())
    big_run = harness.start_run(*"abcdef", name="big", cap=3)
    first, second = builds.wait_for_next_call(), builds.wait_for_next_call()
    small_run = harness.start_run("s", name="small")
    harness.wait_for_row(small_run, "verify", "completed")

    start_order = []
    for _ in range(5):
        first.unblock_call()
        first, second = second, builds.wait_for_next_call()
        start_order.append(second.call.node)
    first.unblock_call()
    second.unblock_call()
    assert_runs_succeed(harness, big_run, small_run)

    assert start_order[1:] == list("sdef")  # Only the node that was already waiting precedes "s".
    assert builds.max_concurrency == 2
    assert (len(harness.list_files("bundle/big")), harness.list_files("bundle/small")) == (6, {"s.txt"})


def test_verify_slot_limit_is_enforced_in_fifo_order(harness, fake_agent):
    harness.write_config(verify_jobs=1)
    harness.run_git("clone", "--quiet", ".", str(harness.root / "other"))
    fake_agent.add_rule("verify", verifications := BlockingQueueHandler(make_build_report()))
    builds = block_executors(fake_agent, *"asb")
    plan_fields = {"verify_node": make_scripted_command(harness, "verify")}
    big_run = harness.start_run("a", "b", name="big", **plan_fields)
    small_run = harness.start_run("s", name="small", repo="other", **plan_fields)
    for handler in builds.values():
        handler.wait_for_call()

    builds["a"].unblock_call()
    first = verifications.wait_for_next_call()
    for run, name in ((small_run, "s"), (big_run, "b")):
        builds[name].unblock_call()
        harness.wait_for_row(run, "commit", "completed", name)
    first.unblock_call()
    second = verifications.wait_for_next_call()
    assert (second.call.cwd / "s.txt").exists()
    second.unblock_call()
    verifications.wait_for_next_call().unblock_call()
    assert_runs_succeed(harness, big_run, small_run)
    assert verifications.max_concurrency == 1


def test_runs_with_overlapping_regions_are_serialized_across_restart(harness, fake_agent):
    def append_node_id(call):
        for path in regions[call.node]:
            call.write_file(path, f"{call.read_file(path)}{call.node}")
        return make_build_report()

    regions = {"a": "x", "b": "xy", "c": "y", "d": "yx", "e": "xy"}
    a, b, c, d, e = (make_issue(name, regions=list(paths)) for name, paths in regions.items())
    harness.commit_files({"x": "", "y": ""})
    fake_agent.add_rule("build", append_node_id)
    fake_agent.add_rule("build", x_holder := BlockingHandler(append_node_id), node="a")
    fake_agent.add_rule("build", y_holder := BlockingHandler(append_node_id), node="c")
    run_one = harness.start_run(a, b | {"after": "a"}, name="one", target="bundle/plan")
    run_two = harness.start_run(c, d | {"after": "c"}, name="two", target="bundle/plan")
    x_holder.wait_for_call()
    y_holder.wait_for_call()
    run_three = harness.start_run(e, name="three", target="bundle/plan")
    harness.wait_for_row(run_three, "node", "waiting")

    harness.kill_daemon()
    harness.client.start()
    x_holder.unblock_call()
    harness.wait_for_row(run_one, "node", "waiting", "b")
    assert len(fake_agent.list_calls("build")) == 2
    y_holder.unblock_call()
    assert_runs_succeed(harness, run_one, run_two, run_three)

    # If two nodes had held a file concurrently, one would have conflicted and been built twice.
    assert sorted(call.node for call in fake_agent.list_calls("build")) == list("abcde")
    x, y = (harness.run_git("show", f"bundle/plan:{path}") for path in "xy")
    assert (x[:2], y[:2], sorted(x[2:]), sorted(y[2:])) == ("ae", "ce", ["b", "d"], ["b", "d"])
    assert len(list_landed_trees(harness)) == 5


def test_run_is_held_despite_circular_region_wait_with_another_run(harness, fake_agent):
    fake_agent.add_rule("build", RawReply(status="quota"), build_node, node="a")
    fake_agent.add_rule("build", first := BlockingHandler(), node="first")
    run_one = harness.start_run("a", "first", make_issue("b", after="first"), name="one", target="shared")
    harness.wait_for_row(run_one, "hold", "raised")
    run_two = harness.start_run(
        make_issue("both", regions=["a.txt", "b.txt", "both.txt"]), name="two", target="shared"
    )
    harness.wait_for_row(run_two, "node", "waiting")
    first.unblock_call()
    assert harness.wait_for_run(run_one)["reason"] == "quota"
    harness.client.resume(run_one)
    assert [harness.wait_for_run(run)["state"] for run in (run_one, run_two)] == ["succeeded"] * 2
