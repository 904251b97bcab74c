"""Each notice is delivered once, across cancelled calls and restarts of the server or the daemon."""

import json
import re
import subprocess

from tests.clients.mcp.client import SERVER_COMMAND, parse_run_id
from tests.support.fake_agent import TIMEOUT_SECONDS, BlockingHandler, RawReply

UNAVAILABLE = RawReply(status="unavailable", detail="The service is down.")


def parse_held_nodes(reply):
    return re.findall(r"^HOLD .*, node (.*)$", reply, re.M)


def test_notices_survive_cancelled_call_and_restarts(harness, fake_agent, create_parent):
    parent = create_parent()
    assert "follows no run" in parent.call_tool("wait")
    handlers = {"a": BlockingHandler(UNAVAILABLE), "b": BlockingHandler(UNAVAILABLE), "c": BlockingHandler()}
    for node, handler in handlers.items():
        fake_agent.add_rule("build", handler, node=node)
    run = parse_run_id(parent.call_tool("run", plan=harness.write_plan("a", "b", "c")))

    cancelled_wait = parent.start_call("wait")
    assert "call wait again" in parent.call_tool("wait", timeout=0.05)
    cancelled_wait.cancel()
    assert "running" in parent.call_tool("show", run=run)
    handlers["a"].unblock_call()
    harness.wait_for_row(run, "hold", node="a")
    assert parse_held_nodes(parent.call_tool("wait")) == ["a"]

    # A pending wait also covers a run that starts later.
    pending_wait = parent.start_call("wait")
    parent.call_tool("show", run=run)
    other_run = parse_run_id(parent.call_tool("run", plan=harness.write_plan("d", name="other")))
    assert parent.wait_for_reply(pending_wait).startswith(f"ENDED\nRun {other_run} of other: succeeded")

    pending_wait = parent.start_call("wait")
    parent.call_tool("show", run=run)
    harness.kill_daemon()
    handlers["b"].unblock_call()
    assert parse_held_nodes(parent.wait_for_reply(pending_wait)) == ["b"]

    successor = create_parent("--wait", "1", mode="legacy")
    assert parse_held_nodes(successor.call_tool("wait", runs=["plan"])) == ["a", "b"]
    assert "call wait again" in successor.call_tool("wait", timeout=100 * TIMEOUT_SECONDS)

    pending_waits = [parent.start_call("wait"), parent.start_call("wait")]
    parent.call_tool("cancel", run=run)
    assert sorted("ENDED" in parent.wait_for_reply(future) for future in pending_waits) == [False, True]


def test_notices_over_reply_limit_arrive_in_next_call(harness, fake_agent, parent):
    fake_agent.add_rule("build", RawReply(status="unavailable", detail="Down. " * 500))
    names = list("abcdef")
    harness.run_plan(*names)
    replies = [parent.call_tool("wait", runs=["plan"])]
    while "more: call wait again" in replies[-1]:
        replies.append(parent.call_tool("wait"))

    assert len(replies) > 1
    assert sorted(node for reply in replies for node in parse_held_nodes(reply)) == names


def test_notice_is_redelivered_if_cancellation_races_with_reply(harness, fake_agent):
    fake_agent.add_rule("build", UNAVAILABLE, node="a")
    fake_agent.add_rule("build", BlockingHandler(), node="b")
    harness.wait_for_row(harness.start_run("a", "b"), "hold")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    with subprocess.Popen([*SERVER_COMMAND, "--wait", "1000"], env=harness.env, **pipes) as server:

        def send_message(method, params, **fields):
            print(
                json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **fields}),
                file=server.stdin,
            )
            server.stdin.flush()

        def read_result():
            return json.loads(server.stdout.readline())["result"]

        host = {"name": "host", "version": "1"}
        send_message(
            "initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": host}, id=1
        )
        assert read_result()["serverInfo"]["name"] == "crwd"
        wait_params = {"name": "wait", "arguments": {"runs": ["plan"]}}
        send_message("tools/call", wait_params, id=2)
        assert parse_held_nodes(read_result()["content"][0]["text"]) == ["a"]
        send_message("notifications/cancelled", {"requestId": 2})
        send_message("tools/call", wait_params, id=3)
        assert parse_held_nodes(read_result()["content"][0]["text"]) == ["a"]

        # A pending wait must not keep the server alive after its host closes stdin.
        send_message("tools/call", wait_params, id=4)
        send_message("tools/call", {"name": "ps"}, id=5)
        read_result()
        server.stdin.close()
        assert server.wait(TIMEOUT_SECONDS) == 0
