"""Smoke tests of a complete run."""

from tests.support.fake_agent import BlockingHandler, build_node, make_approval, make_rejection
from tests.support.handlers import get_thread
from tests.support.harness import make_issue


def test_designed_plan_lands_all_nodes(harness, fake_agent):
    run = harness.run_plan("a", make_issue("b", after="a"), "c", design=True)
    assert (run["state"], run["reason"]) == ("succeeded", None), run["detail"]
    assert harness.list_files() == {"a.txt", "b.txt", "c.txt"}
    assert [call.kind for call in fake_agent.calls[:5]] == ["explore"] * 3 + ["design", "audit"]
    assert run["tokens"] == 10 * len(fake_agent.calls)
    assert not harness.list_processes()


def test_review_finding_returns_to_same_executor_thread(harness, fake_agent):
    fake_agent.add_rule("review", make_rejection(), make_approval())
    assert harness.run_plan("a")["state"] == "succeeded"
    first_build, fix_call = fake_agent.list_calls("build")
    assert (first_build.thread, fix_call.thread) == (None, get_thread(first_build))
    assert "It is wrong." in fix_call.prompt
    assert harness.run_git("show", "bundle/plan:a.txt") == fix_call.step


def test_restarted_daemon_adopts_in_flight_call(harness, fake_agent):
    fake_agent.add_rule("build", blocked_build := BlockingHandler(build_node))
    run = harness.start_run("a")
    blocked_build.wait_for_call()
    harness.kill_daemon()
    harness.client.ps()
    blocked_build.unblock_call()
    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert [call.kind for call in fake_agent.calls] == ["build", "review", "crosscheck", "crosscheck"]
