"""The `notify` command, which receives holds, asks and the final state of a run."""

import json
import os
import select

import pytest

from crwctl.client import Refusal
from tests.support.fake_agent import (
    TIMEOUT_SECONDS,
    BlockingHandler,
    RawReply,
    build_node,
    make_approval,
    make_design,
    make_rejection,
)


class NotificationFifo:
    """A FIFO to which the `notify` command writes one JSON notification per line."""

    def __init__(self, harness):
        self.path = harness.root / "notifications"
        os.mkfifo(self.path)
        self.pipe = open(self.path, "r+b", buffering=0)  # noqa: SIM115

    def read_notification(self):
        assert select.select([self.pipe], [], [], TIMEOUT_SECONDS)[0], "no notice came"
        return json.loads(self.pipe.readline())


@pytest.fixture
def fifo(harness):
    fifo = NotificationFifo(harness)
    yield fifo
    fifo.pipe.close()


def set_notify_command(harness, command, **limits):
    harness.write_config(**limits)
    harness.paths.config.write_text(f"notify = {json.dumps(command)}\n{harness.paths.config.read_text()}")


def test_hold_ask_and_final_state_are_each_notified_once_across_restart(harness, fake_agent, fifo):
    set_notify_command(harness, 'cat > "$FIFO_PATH"')
    shell_syntax = "$(touch pwned); `touch pwned`"
    fake_agent.add_rule(
        "build",
        RawReply(status="quota", detail=shell_syntax),
        RawReply(status="refused", detail="Log in."),
        build_node,
    )
    run = harness.create_client(FIFO_PATH=str(fifo.path)).run(harness.write_plan("a"))["run"]

    hold = fifo.read_notification()
    assert (hold["kind"], hold["run"], hold["node"], hold["until"]) == ("hold", run, "a", None)
    assert shell_syntax in hold["text"]
    assert [action["command"] for action in hold["next"]] == [f"crwctl resume {run}"]
    harness.kill_daemon()
    harness.client.pause(run)
    harness.client.resume(run)

    refusal_hold, ask = fifo.read_notification(), fifo.read_notification()
    assert (refusal_hold["kind"], ask["kind"], ask["reason"]) == ("hold", "ask", "configuration")
    assert refusal_hold["seq"] > hold["seq"]
    harness.client.answer(run, ask["ask"])

    final_notification = fifo.read_notification()
    assert (final_notification["kind"], final_notification["state"], final_notification["reason"]) == (
        "ending",
        "succeeded",
        None,
    )
    assert not list(harness.root.rglob("pwned"))


def test_notify_command_set_mid_run_receives_budget_pause_and_escalation(harness, fake_agent, fifo):
    fake_agent.add_rule("build", blocked_build := BlockingHandler(), build_node)
    fake_agent.add_rule("review", make_rejection())
    run = harness.client.run(harness.write_plan("a"), token_budget=5)["run"]
    blocked_build.wait_for_call()
    set_notify_command(harness, ["tee", str(fifo.path)])
    blocked_build.unblock_call()

    assert fifo.read_notification()["reason"] == "budget_exhausted"
    harness.client.resume(run, 10_000)
    while (notification := fifo.read_notification())["kind"] != "ending":
        pass
    assert (notification["state"], notification["reason"]) == (
        "escalated",
        harness.wait_for_run(run)["reason"],
    )
    assert f"crwctl retry {run} a" in [action["command"] for action in notification["next"]]


def test_automatic_retries_notify_only_on_first_hold_and_on_exhaustion(harness, fake_agent, fifo):
    set_notify_command(harness, ["tee", str(fifo.path)], retry_delays=[0, 0, 0])
    fake_agent.add_rule("build", RawReply(status="unavailable"))
    harness.start_run("a")
    assert [fifo.read_notification()["until"] is None for _ in range(2)] == [False, True]


def test_design_token_warning_is_notified_while_design_continues(harness, fake_agent, fifo):
    set_notify_command(harness, ["tee", str(fifo.path)])
    fake_agent.add_rule("design", RawReply(status="completed", output=make_design("a"), tokens=5_000_000))
    fake_agent.add_rule("audit", blocked_audit := BlockingHandler())
    run = harness.start_run("a", design=True)

    notification = fifo.read_notification()
    assert (notification["kind"], notification["reason"]) == ("warning", "design_loop_tokens")
    assert harness.client.notices({run: 0})["notices"] == [notification]
    blocked_audit.unblock_call()
    assert fifo.read_notification()["kind"] == "ending"
    harness.wait_for_run(run)
    assert [notice["kind"] for notice in harness.client.notices({run: 0})["notices"]] == ["ending"]


@pytest.mark.parametrize("command", ["exec sleep 600", ["no-such-program"]])
def test_hanging_or_missing_notify_command_does_not_affect_run(harness, fake_agent, command):
    set_notify_command(harness, command)
    fake_agent.add_rule("review", RawReply(status="quota"), make_approval())
    run = harness.start_run("a")
    assert harness.wait_for_run(run)["state"] == "held"
    if isinstance(command, list):
        assert harness.wait_for_row(run, "warning")["data"]["reason"] == "notify_failed"
    harness.client.resume(run)
    assert harness.wait_for_run(run)["state"] == "succeeded"


@pytest.mark.parametrize("config_text", ['[limits]\nnotify = "true"', '[notify]\ncommand = "true"'])
def test_notify_key_in_table_is_refused_with_correct_syntax(harness, config_text):
    harness.paths.config.write_text(config_text)
    with pytest.raises(Refusal, match='write notify = "COMMAND" at the top'):
        harness.start_run("a")
