"""`show` and `wait`."""

import re

from tests.clients.helpers import parse_json_output
from tests.support.fake_agent import (
    BlockingHandler,
    make_design,
    make_question,
)


def test_show_prints_question_once_and_names_crosscheck_step(harness, fake_agent):
    fake_agent.add_rule(
        "design",
        make_design("a", questions=[make_question(f"q{number}") for number in range(7)]),
        make_design("a"),
    )
    fake_agent.add_rule("crosscheck", blocked_crosscheck := BlockingHandler())
    harness.start_run("a", design=True)
    blocked_crosscheck.wait_for_call()
    output = harness.run_crwctl("show", "plan").stdout

    assert output.partition("\nNext")[0].count("What of q6?") == 1
    assert re.search("Doing +crosscheck\n", output)


def test_control_commands_set_state_and_wait_exit_code(harness, blocked_build):
    run = parse_json_output(
        harness.run_crwctl("run", harness.write_plan("a"), "--detach", "--json", CRW_PARENT="a parent")
    )["run"]
    blocked_build.wait_for_call()
    timed_out = harness.run_crwctl("wait", run, "--timeout", "0.1", "--json")

    assert parse_json_output(timed_out, 3)["started_by"] == "a parent"
    assert "Timed out" in timed_out.stderr
    assert parse_json_output(harness.run_crwctl("run", harness.write_plan("a"), "--detach", "--json"))[
        "attached"
    ]
    assert (
        parse_json_output(harness.run_crwctl("plan", "update", run, harness.write_plan("a", "b"), "--json"))[
            "run"
        ]
        == run
    )
    assert parse_json_output(harness.run_crwctl("pause", run, "--json"))["state"] == "paused"
    assert harness.run_crwctl("wait", run).returncode == 3
    assert parse_json_output(harness.run_crwctl("resume", run, "--json"))["state"] == "running"
    assert parse_json_output(harness.run_crwctl("cancel", run, "--json"))["state"] == "cancelled"
    assert harness.run_crwctl("wait", run).returncode == 1


def test_wait_returns_first_run_with_any_and_otherwise_all(harness, blocked_build):
    blocked_run, finished_run = harness.start_run("a"), harness.start_run("b", name="other")

    assert (
        parse_json_output(harness.run_crwctl("wait", blocked_run, finished_run, "--any", "--json"))["run"]
        == finished_run
    )
    blocked_build.unblock_call()
    assert [
        view["run"]
        for view in parse_json_output(harness.run_crwctl("wait", blocked_run, finished_run, "--json"))
    ] == [
        blocked_run,
        finished_run,
    ]
