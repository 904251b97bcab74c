"""The real Codex program as a parent agent, inside its sandbox."""

import shlex
import subprocess

import pytest

from tests.clients.mcp.client import SERVER_COMMAND, parse_next_actions
from tests.support.codex import (
    create_codex_env,
    get_mcp_result,
    get_tool_result,
    make_mcp_step,
    make_output_step,
    make_shell_step,
    make_write_step,
)
from tests.support.fake_agent import build_node, make_build_report
from tests.support.handlers import REFUSED
from tests.support.harness import CRWCTL
from tests.support.model_server import ModelServer


def make_server_config(*forwarded_variables):
    server = {
        "command": SERVER_COMMAND[0],
        "args": SERVER_COMMAND[1:],
        "env_vars": forwarded_variables,
        "default_tools_approval_mode": "approve",
        "required": True,
        "startup_timeout_sec": 60,
    }
    return {"crwd": server}


def run_codex(harness, model, *options, **settings):
    env = harness.env | create_codex_env(
        harness.root / "home", model.url, path=harness.env["PATH"], **settings
    )
    command = ["codex", "exec", *options, "Deliver the plan."]
    result = subprocess.run(command, cwd=harness.repo, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    assert result.returncode == 0, result.stderr


def test_codex_delivers_plan_through_mcp_server(harness, fake_agent):
    fake_agent.add_rule("build", REFUSED, build_node, node="b")
    harness.write_plan("a", "b")
    harness.client.start()
    called_tools = []

    def choose_next_call(body):
        """Call the first next action of each reply."""
        if not (reply := get_mcp_result(body)):
            tool, arguments = "run", {"plan": "../plan.json"}
        elif called_tools[-1] == "show":
            return {"text": "Delivered."}
        else:
            tool, arguments = parse_next_actions(reply)[0]
        called_tools.append(tool)
        return make_mcp_step("crwd", tool, **arguments)

    with ModelServer(choose_next_call) as model:
        run_codex(harness, model, mcp_servers=make_server_config("CRW_HOME", "GIT_CONFIG_NOSYSTEM"))

    assert called_tools[0] == "run"
    assert called_tools[-4:] == ["wait", "answer", "wait", "show"]
    assert harness.list_files() == {"a.txt", "b.txt"}
    run = harness.client.show("plan")
    assert (run["state"], run["started_by"].split()[0]) == ("succeeded", "Codex")


def test_server_started_by_executor_exposes_no_tools(harness):
    steps = [
        make_mcp_step("crwd", "cancel", run="plan"),
        make_write_step("a.txt", "a"),
        make_output_step(make_build_report()),
    ]
    with ModelServer(steps) as model:
        env = create_codex_env(
            harness.root / "home",
            model.url,
            path=harness.env["PATH"],
            mcp_servers=make_server_config("CRW_HOME"),
        )
        harness.write_config({"executor": {"backend": "codex"}})
        run = harness.wait_for_run(harness.create_client(**env).run(harness.write_plan("a"))["run"])

    assert run["state"] == "succeeded"
    assert "unsupported" in get_tool_result(model.requests[1])


@pytest.mark.parametrize("sandbox", ["read-only", "workspace-write"])
def test_sandboxed_crwctl_exits_4_and_suggests_mcp(harness, sandbox):
    harness.client.start()
    with ModelServer([make_shell_step(shlex.join([*CRWCTL, "ps"])), {"text": "It failed."}]) as model:
        run_codex(harness, model, "--sandbox", sandbox)

    output = get_tool_result(model.requests[-1])
    assert "exited with code 4" in output
    assert f"Cannot reach the state directory {harness.paths.state}" in output
    assert "`crwctl mcp`" in output
