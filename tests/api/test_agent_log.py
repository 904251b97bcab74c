"""`crwctl log --agent`, through the daemon."""

import json

import pytest

from crwd.api.handlers.agent_log import MAX_ENTRIES, MAX_ENTRY_CHARACTERS
from crwd.errors import Refusal
from tests.support.codex import get_tool_result, make_output_step, make_shell_step
from tests.support.codex_roles import use_codex
from tests.support.fake_agent import BlockingHandler, RawReply, build_node, make_approval, make_build_report
from tests.support.handlers import SECRET, write_agent_output
from tests.support.harness import make_issue
from tests.support.model_server import ModelServer


def make_logging_handler(text, reply):
    def write_and_reply(call):
        write_agent_output(call, text)
        return reply

    return write_and_reply


def list_texts(entries):
    return [entry["text"] for entry in entries]


def test_follow_streams_output_of_every_call_of_node(harness, fake_agent, spawn_crwctl):
    harness.write_config({"unit-check-fallback": {"model": "spare"}}, retry_delays=[0])
    build_handler, crosscheck_handler = BlockingHandler(RawReply(status="unavailable")), BlockingHandler()
    fake_agent.add_rule(
        "build",
        build_handler,
        make_logging_handler("second try\n", {"not": "valid"}),
        make_logging_handler("repaired\n", build_node),
        node="a",
    )
    fake_agent.add_rule("build", make_logging_handler("another node\n", build_node), node="a-b")
    fake_agent.add_rule(
        "review", make_logging_handler("no quota\n", RawReply(status="quota")), node="a", role="unit-check"
    )
    fake_agent.add_rule(
        "review",
        make_logging_handler("no trailing newline", make_approval()),
        node="a",
        role="unit-check-fallback",
    )
    fake_agent.add_rule("crosscheck", crosscheck_handler)
    run = harness.create_client(APP_TOKEN=SECRET).run(harness.write_plan("a", "a-b"))["run"]
    write_agent_output(build_handler.wait_for_call(), f"\x1b[31mred\x07 {SECRET}\nhalf")

    follower = spawn_crwctl("log", run, "--node", "a", "-f", "--agent")
    heading = follower.stdout.readline()
    assert heading.startswith("lane/a/")
    assert heading.endswith(" (command)\n")
    assert follower.stdout.readline() == "  red [redacted]\n"
    harness.kill_daemon()
    write_agent_output(build_handler.call, " and half\n")
    assert follower.stdout.readline() == "  half and half\n"
    build_handler.unblock_call()
    crosscheck_handler.wait_for_call()
    crosscheck_handler.unblock_call()
    remaining_lines = follower.stdout.read().splitlines()
    assert follower.wait() == 0
    assert remaining_lines[1::2] == ["  second try", "  repaired", "  no quota", "  no trailing newline"]
    assert remaining_lines[::2] == [f"{call.step} (command)" for call in fake_agent.list_calls(node="a")[1:]]

    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert list_texts(harness.client.activity(run, "a"))[1:] == [
        "half and half",
        *map(str.strip, remaining_lines[1::2]),
    ]


def test_run_level_output_is_paginated_and_truncated(harness, fake_agent):
    fake_agent.add_rule("design", handler := BlockingHandler())
    run = harness.start_run(make_issue("a"), design=True)
    lines = [f"line {number}" for number in range(MAX_ENTRIES * 2 + 1)]
    write_agent_output(handler.wait_for_call(), "x" * 100_000 + "\n")
    write_agent_output(handler.call, "\n".join([*lines, '{"status": "completed"}', ""]), "stdout")

    page = harness.client.activity_page(run)
    assert (len(page["entries"]), page["more"]) == (MAX_ENTRIES, True)
    output_lines = harness.run_crwctl("log", run, "--agent", "--json").stdout.splitlines()
    assert list_texts(map(json.loads, output_lines)) == ["x" * MAX_ENTRY_CHARACTERS + " [cut]", *lines]

    empty_result = harness.run_crwctl("log", run, "--agent", "--node", "a")
    assert (empty_result.returncode, empty_result.stdout) == (0, "")
    assert "No agent output for node a" in empty_result.stderr
    with pytest.raises(Refusal, match="nobody"):
        list(harness.client.activity(run, "nobody"))


def test_codex_events_are_rendered_as_text(harness):
    handler = BlockingHandler(make_output_step(make_build_report()))
    with ModelServer(
        lambda body: handler(body) if get_tool_result(body) else make_shell_step("touch a.txt")
    ) as model:
        use_codex(harness, model)
        run = harness.start_run("a")
        handler.wait_for_call()
        first_entry = next(
            entry for entry in harness.client.activity(run, "a", follow=True) if "touch" in entry["text"]
        )
        assert (first_entry["backend"], first_entry["text"][0]) == ("codex", "$")
        harness.client.cancel(run)
        harness.wait_for_run(run)
        handler.unblock_call()
