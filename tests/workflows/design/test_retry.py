"""`crwctl retry`: a new run that continues from the saved work of an ended run."""

import pytest

from crwd.errors import Refusal
from tests.support.fake_agent import BlockingHandler, make_build_report
from tests.support.harness import make_issue


def write_first_half(call):
    call.write_file(f"{call.node}.txt", "The first half.\n")
    return make_build_report("blocked_scope", gap="It needs extra.txt.")


def write_second_half(call):
    call.write_file(f"{call.node}.txt", call.read_file(f"{call.node}.txt") + "The second half.\n")
    return make_build_report()


def get_node_states(run):
    return {name: node["state"] for name, node in run["nodes"].items()}


def test_retry_continues_from_saved_work_without_repeating_design_or_landed_nodes(harness, fake_agent):
    fake_agent.add_rule("build", write_first_half, write_second_half, node="stuck")
    first_run = harness.run_plan("done", "stuck", make_issue("next", after="stuck"), design=True)
    assert get_node_states(first_run) == {"done": "landed", "stuck": "escalated", "next": "blocked"}
    for nodes, allow, error_pattern in [
        (["done"], [], "done is landed"),
        (["next"], [], "comes after stuck"),
        (["nobody"], [], "no node"),
        (["stuck"], ["../outside"], "leaves the repository"),
    ]:
        with pytest.raises(Refusal, match=error_pattern):
            harness.client.retry(first_run["run"], nodes, allow=allow)
    fake_agent.calls.clear()

    result = harness.run_crwctl(
        "retry", first_run["run"], "stuck", "--note", "Go ahead.", "--allow", "extra.txt"
    )
    assert result.returncode == 0, result.stderr
    assert harness.run_git("show", "bundle/plan:stuck.txt") == "The first half.\nThe second half."
    assert harness.list_files() == {"done.txt", "stuck.txt", "next.txt"}
    assert [call.node for call in fake_agent.list_calls("build")] == ["stuck", "next"]
    assert not {call.kind for call in fake_agent.calls} & {"explore", "design", "audit"}
    for expected in ("Go ahead.", "stuck.txt\nextra.txt", "It needs extra.txt."):
        assert expected in fake_agent.list_calls("build")[0].prompt


def test_node_omitted_from_retry_keeps_saved_work_note_and_regions(harness, fake_agent):
    fake_agent.add_rule(
        "build", write_first_half, make_build_report("blocked_scope"), write_second_half, node="a"
    )
    fake_agent.add_rule("build", write_first_half, write_second_half, node="b")
    run = harness.run_plan("a", "b")
    run = harness.wait_for_run(
        harness.client.retry(run["run"], ["a"], note="Go ahead.", allow=["extra.txt"])["run"]
    )
    run = harness.wait_for_run(harness.client.retry(run["run"], ["b"])["run"])
    assert (run["state"], get_node_states(run)) == ("escalated", {"a": "escalated", "b": "landed"})

    assert harness.wait_for_run(harness.client.retry(run["run"], ["a"])["run"])["state"] == "succeeded"
    assert harness.run_git("show", "bundle/plan:a.txt") == "The first half.\nThe second half."
    *_, last_build = builds = fake_agent.list_calls("build", "a")
    assert len(builds) == 3
    assert "Go ahead." in last_build.prompt
    assert "a.txt\nextra.txt" in last_build.prompt


def test_retry_restores_work_interrupted_by_cancel(harness, fake_agent):
    fake_agent.add_rule("build", write_first_half, write_second_half, node="a")
    fake_agent.add_rule("build", blocked_build := BlockingHandler(), write_second_half, node="b")
    run = harness.start_run("a", "b")
    write_first_half(blocked_build.wait_for_call())
    harness.wait_for_row(run, "node", "escalated")
    with pytest.raises(Refusal, match="still running"):
        harness.client.retry(run, ["a"])
    harness.client.cancel(run)

    assert harness.wait_for_run(harness.client.retry(run, ["a"])["run"])["state"] == "succeeded"
    assert harness.run_git("show", "bundle/plan:b.txt") == "The first half.\nThe second half."
