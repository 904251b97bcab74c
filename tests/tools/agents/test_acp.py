"""The parts of the Agent Client Protocol that the conformance tests cannot exercise with opencode."""

import json
import signal
import subprocess

import psutil
import pytest

from crwd.model.agent_outputs import BuildReport
from crwd.model.plan import Sandbox
from crwd.model.roles import Role
from crwd.model.usage import Usage
from crwd.tools.agents.acp.backend import AcpBackend
from crwd.tools.agents.acp.extraction import extract_output
from crwd.tools.agents.acp.failures import build_error_reply
from crwd.tools.agents.acp.proxy import CONTINUE_PROMPT
from crwd.tools.agents.acp.request import AccessPolicy
from crwd.tools.agents.backend import Health
from crwd.tools.agents.schema import build_output_schema
from tests.support.fake_agent import make_approval, make_build_report
from tests.tools.agents.acp_script import (
    END_TURN,
    get_permission_outcomes,
    list_request_params,
    make_acp_role,
    make_permission_request,
    make_select_option,
    make_text_update,
    make_update,
    make_usage_update,
)


@pytest.fixture
def role():
    return make_acp_role()


@pytest.fixture
def env(tmp_path):
    return {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}


def test_executor_gets_one_time_permissions_and_continues_after_denial(start_turn, checkout):
    output = json.dumps(make_build_report())
    first_exchange = [
        make_text_update('An example: {"outcome": "failed"}'),
        make_permission_request("inside", "edit", "a.txt"),
        make_permission_request("cache", "edit", str(checkout.parent / "cache/a")),
        make_permission_request("pytest -q", "execute"),
        make_permission_request("permanent", "execute", option_kinds=["allow_always"]),
        make_usage_update(100),
        make_update("tool_call", toolCallId="outside", title="write", kind="edit"),
        make_permission_request("outside", "other", "../a.txt"),
        END_TURN,
    ]
    second_exchange = [
        make_text_update(output[:9]),
        make_text_update(output[9:]),
        make_usage_update(23),
        END_TURN,
    ]
    session = {"sessionId": "s", "configOptions": [make_select_option("model", "small", "large")]}
    efforts = {"configOptions": [make_select_option("thought_level", "low", "high")]}
    methods = {
        "session/new": [[{"result": session}]],
        "session/set_config_option": [[{"result": efforts}]] * 2,
    }
    role = make_acp_role(first_exchange, second_exchange, methods=methods, model="large", effort="high")
    handle = start_turn(role=role, sandbox=Sandbox(writable=("~/cache",)))

    reply = handle.wait_for_reply()
    assert (reply.status, reply.output) == ("completed", make_build_report())
    assert reply.tokens == handle.count_spent_tokens() == 123
    allowed = dict.fromkeys(("inside", "cache", "pytest -q"), "allow_once")
    assert get_permission_outcomes(handle) == allowed | {"permanent": "cancelled", "outside": "reject_once"}
    settings = list_request_params(handle, "session/set_config_option")
    assert [params["value"] for params in settings] == ["large", "high"]
    first, second = (params["prompt"][0]["text"] for params in list_request_params(handle, "session/prompt"))
    assert first.endswith(json.dumps(build_output_schema(BuildReport)))
    assert second == CONTINUE_PROMPT
    assert handle.list_activity()[-2:] == ["refused: edit ../a.txt", output]


def test_reviewer_is_read_only_and_prompt_contains_diff(start_turn, checkout, env):
    (checkout / "a.txt").write_text("before\n")
    for command in ("add a.txt", "-c user.name=T -c user.email=t@example.invalid commit -qm A"):
        subprocess.run(["git", *command.split()], cwd=checkout, env=env, check=True)
    (checkout / "a.txt").write_text("after\n")
    (checkout / "new.txt").touch()
    requests = [make_permission_request(kind, kind, "a.txt") for kind in ("read", "edit", "execute")]
    role = make_acp_role([*requests, make_text_update(json.dumps(make_approval())), END_TURN], effort="high")
    handle = start_turn(role=role, kind="review", sandbox=Sandbox())

    reply = handle.wait_for_reply()
    assert (reply.output, reply.usage, reply.tokens) == (make_approval(), None, None)
    outcomes = get_permission_outcomes(handle)
    assert outcomes == {"read": "allow_once", "edit": "reject_once", "execute": "reject_once"}
    prompt = list_request_params(handle, "session/prompt")[0]["prompt"][0]["text"]
    assert "| -before\n| +after" in prompt
    assert "new.txt" in prompt
    assert "no effort 'high'" in handle.list_activity()[0]


def test_interrupted_session_loads_without_replay_and_only_in_same_checkout(start_turn, checkout):
    (other_checkout := checkout / "other").mkdir()
    tool_call = make_update("tool_call", toolCallId="1", title="x", status="in_progress")
    interrupted = start_turn(role=make_acp_role([tool_call]))
    while not interrupted.list_activity():
        assert not interrupted.process.wait_for_exit(0.05)
    [proxy] = (
        process
        for wrapper in psutil.Process().children()
        if str(interrupted.process.directory) in wrapper.cmdline()
        for process in wrapper.children()
    )
    assert proxy.cmdline()[-1].endswith("proxy.pyz")
    proxy.send_signal(signal.SIGINT)
    thread = interrupted.wait_for_reply().thread
    assert list_request_params(interrupted, "session/cancel") == [{"sessionId": "s"}]

    replay = [make_text_update(json.dumps(make_build_report())), make_usage_update(500), {"result": {}}]
    role = make_acp_role(
        [make_usage_update(7), END_TURN],
        handshake={"agentCapabilities": {"loadSession": True}},
        methods={"session/load": [replay]},
    )
    same = start_turn(role=role, thread=thread)
    moved = start_turn(role=role, thread=thread, checkout=other_checkout)
    reply = same.wait_for_reply()
    assert (reply.output, reply.tokens, reply.thread) == ("", 7, thread)
    assert list_request_params(same, "session/load")[0]["sessionId"] == "s"
    moved.wait_for_reply()
    assert list_request_params(moved, "session/load")[0]["sessionId"] != "s"


def test_usage_updates_are_summed_by_model(run_turn):
    counts = {"inputTokens": 100, "outputTokens": 10, "cachedReadTokens": 30, "cachedWriteTokens": 10}
    updates = [
        make_usage_update(110, "large", **counts),
        make_usage_update(9, "small", outputTokens=2),
        make_usage_update(110, "large", **counts),
        make_usage_update(5),
    ]
    reply = run_turn(role=make_acp_role([*updates, END_TURN]))
    assert reply.usage == (
        Usage(model="large", input_tokens=200, cached_tokens=60, output_tokens=20),
        Usage(model="small", output_tokens=2, unclassified_tokens=7),
        Usage(unclassified_tokens=5),
    )
    assert reply.tokens == 234


def test_proxy_output_without_usage_key_counts_as_unclassified(start_turn):
    """A proxy that an older release started reports only `tokens`."""
    handle = start_turn(role=make_acp_role([END_TURN]))
    handle.process.wait()
    handle.process.stdout.write_text('{"stop": "end_turn", "message": "", "tokens": 12}\n')
    assert handle.wait_for_reply().usage == (Usage(unclassified_tokens=12),)


@pytest.mark.parametrize(
    ("fields", "status", "detail"),
    [
        ({"role": make_acp_role(), "thread": "s"}, "thread_lost", "cannot continue"),
        ({"role": make_acp_role(model="large")}, "refused", "no model option to select 'large'"),
        ({"role": make_acp_role([{"exit": 7}])}, "unavailable", "status 7"),
        ({"role": Role(backend="acp", command=("absent",))}, "refused", "Cannot start absent"),
    ],
)
def test_unusable_agent_is_classified(run_turn, fields, status, detail):
    reply = run_turn(**fields)
    assert reply.status == status
    assert detail in reply.detail


def test_health_check_opens_no_session():
    handshake = {
        "agentInfo": {"name": "scripted", "version": "1.2"},
        "agentCapabilities": {"auth": {"status": {}}},
        "authMethods": [{"id": "key", "name": "Key", "description": "Run `scripted login`"}],
    }
    methods = {"auth/status": [[{"result": {"state": "unauthenticated"}}]], "session/new": [[{"exit": 1}]]}
    health = AcpBackend().check_health(make_acp_role(handshake=handshake, methods=methods), {})
    assert health == Health("1.2", False, "Run `scripted login`")


@pytest.mark.parametrize(
    ("error", "status"),
    [
        ({"code": -32000}, "refused"),
        ({"code": -32000, "stage": "resume"}, "refused"),
        ({"code": -32002, "stage": "resume"}, "thread_lost"),
        ({"code": -32003}, "quota"),
        ({"code": -32004, "message": "No quota for the overloaded"}, "unavailable"),
        ({"code": -32602, "stage": "configure"}, "refused"),
        ({"code": -32603, "data": {"errorName": "ContextOverflowError"}}, "overflow"),
        ({"code": [], "message": "Who knows \ud800"}, "unavailable"),
    ],
)
def test_error_event_is_classified(error, status):
    assert build_error_reply(error).status == status


def test_access_policy_resolves_symlinks_and_denies_git_directory_and_network(tmp_path):
    (checkout := tmp_path / "checkout").mkdir()
    (checkout / "out").symlink_to(tmp_path)
    access = AccessPolicy(checkout=checkout, writable=(".",))
    assert access.is_allowed("move", ["a", str(checkout / "b/c")])
    for paths in ([], ["out/a"], ["a", "../a"], [".git/config"], ["a\0"], [f"{checkout}-2/a"]):
        assert not access.is_allowed("edit", paths), paths
    assert not any(access.is_allowed(kind, ["a"]) for kind in ("fetch", "switch_mode", "other"))
    assert AccessPolicy(checkout=checkout, network=True).is_allowed("fetch", [])


def test_output_is_extracted_from_prose_unless_ambiguous():
    schema, first, second = {"required": ["verdict"]}, '{"verdict": {"a": "}"}}', '{"verdict": 2}'
    assert extract_output(f'With {{"b": 1}} and {{"x, so:\n```json\n{first}\n```', schema) == json.loads(
        first
    )
    assert extract_output('{"lacking": 1}', schema) == {"lacking": 1}
    for text in ("Done.", f"{first} and not {second}", '{"a":' * 10_000):
        assert extract_output(text, schema) == text
