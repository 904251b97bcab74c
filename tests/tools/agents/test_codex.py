"""Behaviour specific to the real Codex, against a scripted model. See also conformance/."""

import os
import shutil
import socket
import subprocess
import threading
import uuid
from importlib.metadata import version
from pathlib import Path

import pytest

from crwd.model.plan import Sandbox
from crwd.model.roles import Role
from crwd.model.usage import Usage
from crwd.tools.agents.backend import Author, Health, Reply
from crwd.tools.agents.registry import BACKENDS
from crwd.tools.execution.process import ExitStatus
from tests.support.codex import (
    KEY_VARIABLE,
    MODEL,
    create_codex_env,
    get_tool_result,
    get_user_text,
    make_output_step,
    make_quota_step,
    make_shell_step,
    make_write_step,
)
from tests.support.fake_agent import TIMEOUT_SECONDS

CODEX = BACKENDS["codex"]
RESET_TIME = 4_000_000_000


def test_prompt_and_schema_reach_model_unchanged(start_turn, model):
    handle = start_turn(prompt="--a long prompt ✓ " * 20_000)
    handle.process.wait()
    assert get_user_text(model.requests[0]) == handle.turn.prompt
    assert model.requests[0]["text"]["format"]["schema"] == handle.turn.schema


@pytest.mark.parametrize(("step", "output"), [({"text": "Done!"}, "Done!"), ({"empty": True}, None)])
def test_non_json_output_is_returned_unparsed(run_turn, model, step, output):
    model.load_script([step])
    reply = run_turn()
    assert (reply.status, reply.output) == ("completed", output)


def test_resumed_thread_receives_all_settings_and_reports_only_its_usage(start_turn, model, tmp_path):
    model.load_script([make_output_step("first")])
    first = start_turn(prompt="Remember the walrus.")
    first_reply = first.wait_for_reply()
    other_checkout = tmp_path / "elsewhere"
    other_checkout.mkdir()
    model.load_script([make_write_step("b.txt", "b"), make_output_step("second") | {"usage": (700, 0, 7)}])
    second = start_turn(
        thread=first_reply.thread,
        checkout=other_checkout,
        sandbox=Sandbox(),
        role=Role(backend="codex", model=MODEL, effort="high"),
        schema={"type": "string"},
    )
    usage = Usage(model=MODEL, input_tokens=800, cached_tokens=40, output_tokens=17)
    assert second.wait_for_reply() == Reply("completed", "second", first_reply.thread, (usage,))
    assert usage.total_tokens == model.tokens
    request = model.requests[0]
    assert "walrus" in str(request["input"])
    assert (request["reasoning"]["effort"], request["text"]["format"]["schema"]) == (
        "high",
        {"type": "string"},
    )
    assert (other_checkout / "b.txt").exists()
    assert first.wait_for_reply() == first_reply


def test_compaction_after_model_change_is_attributed_to_previous_model(run_turn, model):
    thread = run_turn().thread
    model.load_script([make_output_step("summary") | {"usage": (500, 0, 5)}, make_output_step("second")])
    reply = run_turn(thread=thread, role=Role(backend="codex", model="gpt-6.2-sol"))
    assert [request["model"] for request in model.requests] == [MODEL, "gpt-6.2-sol"]
    assert (reply.output, reply.tokens) == ("second", model.tokens)
    assert reply.usage == (
        Usage(model=MODEL, input_tokens=500, output_tokens=5),
        Usage(model="gpt-6.2-sol", input_tokens=100, cached_tokens=40, output_tokens=10),
    )


def test_sub_agent_tokens_are_counted(run_turn, model):
    child_used_tokens = threading.Event()

    def choose_step(body):
        if get_user_text(body) == "Help.":
            if get_tool_result(body) is None:
                return make_shell_step("true")
            child_used_tokens.set()
            return {"drop": True}
        if len(model.requests) == 1:
            arguments = {"message": "Help.", "fork_context": True}
            return {"tool": "spawn_agent", "namespace": "multi_agent_v1", "args": arguments}
        child_used_tokens.wait(TIMEOUT_SECONDS)
        return make_output_step("done")

    model.load_script(choose_step)
    reply = run_turn()
    assert child_used_tokens.is_set()
    assert (reply.output, reply.tokens) == ("done", model.tokens)
    assert [(usage.model, usage.unclassified_tokens) for usage in reply.usage] == [(MODEL, 0)]


@pytest.mark.parametrize("thread", ["not-a-uuid", "--last"])
def test_non_uuid_thread_is_lost_without_model_request(run_turn, model, thread):
    reply = run_turn(thread=thread)
    assert (reply.status, reply.thread, model.requests) == ("thread_lost", None, [])


def test_archived_thread_is_lost_but_has_author(run_turn, env):
    thread = run_turn().thread
    subprocess.run(["codex", "archive", thread], env=env, check=True, stdin=subprocess.DEVNULL)
    assert run_turn(thread=thread).status == "thread_lost"
    assert CODEX.find_author(thread, env).model == MODEL


FAILURES = {
    "rate limit": ({"status": 429}, "quota"),
    "rate limit in the stream": ({"fail": {"code": "rate_limit_exceeded", "message": "slow"}}, "quota"),
    "bad request": ({"status": 400, "error": {"message": "no"}}, "refused"),
    "unknown model": ({"status": 404, "error": {"code": "model_not_found", "message": "no"}}, "refused"),
    "server error": ({"status": 500}, "unavailable"),
}


@pytest.mark.parametrize(("step", "status"), FAILURES.values(), ids=FAILURES)
def test_api_error_is_classified_and_keeps_thread_and_tokens(run_turn, model, step, status):
    model.load_script([make_shell_step("true"), step])
    reply = run_turn()
    assert (reply.status, reply.tokens, reply.retry_at) == (status, model.tokens, None)
    assert reply.thread
    assert reply.detail


def test_quota_reply_has_reset_time_and_no_earlier_output(run_turn, model):
    thread = run_turn().thread
    model.load_script([make_quota_step(RESET_TIME)])
    reply = run_turn(thread=thread)
    assert (reply.status, reply.retry_at, reply.thread) == ("quota", RESET_TIME, thread)
    assert (reply.output, reply.tokens) == (None, None)


def test_refused_connection_has_bounded_retries(run_turn, tmp_path):
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        reply = run_turn(
            env=create_codex_env(
                tmp_path / "unreachable", f"http://127.0.0.1:{unlistened_socket.getsockname()[1]}"
            )
        )
    assert reply.status == "unavailable"
    assert "time limit" not in reply.detail


def test_oversized_prompt_is_overflow(run_turn):
    assert run_turn(prompt="x" * (2**20 + 1)).status == "overflow"


def test_broken_installation_is_refused(run_turn, env):
    assert run_turn(role=Role(backend="codex", command=("no-such-codex",))).status == "refused"
    assert run_turn(env={name: value for name, value in env.items() if value != "dummy"}).status == "refused"
    Path(env["CODEX_HOME"], "config.toml").write_text("model = [")
    assert run_turn().status == "refused"


def test_output_is_recovered_from_rollout_after_kill(start_turn, model):
    model.load_script([make_output_step("kept")])
    handle = start_turn()
    complete_reply = handle.wait_for_reply()
    handle.process.stdout.write_text(handle.process.stdout.read_text().splitlines()[0] + '\n{"type":"item.co')
    assert CODEX.read_reply(handle.turn, handle.process, ExitStatus("signalled", 9)) == complete_reply
    assert complete_reply.output == "kept"


@pytest.mark.parametrize(
    ("step", "status", "output"),
    [(make_output_step("kept"), "completed", "kept"), (make_quota_step(RESET_TIME), "quota", None)],
)
def test_stdout_events_are_used_if_rollout_is_missing(start_turn, model, env, step, status, output):
    model.load_script([step])
    handle = start_turn()
    handle.process.wait()
    shutil.rmtree(Path(env["CODEX_HOME"], "sessions"))
    reply = handle.wait_for_reply()
    assert (reply.status, reply.output, reply.tokens) == (status, output, None)


def test_unknown_output_format_is_refused_with_version(run_turn):
    program = """[ "$1" = --version ] && echo codex-cli 9.1.0 || echo '{"type": "turn.over"}'"""
    reply = run_turn(role=Role(backend="codex", command=("sh", "-c", program, "sh")))
    assert reply.status == "refused"
    assert "Codex 9.1.0" in reply.detail


def test_health_check_makes_no_model_request(role, env, model):
    installed_version = version("openai-codex-cli-bin")
    assert CODEX.check_health(role, env) == Health(installed_version, True, f"export {KEY_VARIABLE}=KEY")
    assert CODEX.check_health(role, env | {KEY_VARIABLE: ""}).logged_in is False
    Path(env["CODEX_HOME"], "config.toml").write_text('cli_auth_credentials_store = "file"')
    assert CODEX.check_health(role, env) == Health(installed_version, False, "codex login")
    Path(env["CODEX_HOME"], "auth.json").write_text('{"OPENAI_API_KEY": "dummy"}')
    assert CODEX.check_health(role, env).logged_in
    assert CODEX.check_health(Role(backend="codex", command=("no-such-codex",)), env).version is None
    assert not model.requests


def test_role_command_replaces_executable(run_turn):
    role = Role(backend="codex", command=("sh", "-c", 'echo banner; exec codex "$@"', "sh"))
    reply = run_turn(role=role)
    assert (CODEX.get_program(role), reply.status, bool(reply.thread)) == ("sh", "completed", True)


def test_author_is_found_in_any_time_zone(run_turn, env):
    for zone in ("AAA-14", "AAA+12"):
        thread = run_turn(
            role=Role(backend="codex", model="a-model", effort="low"), env=env | {"TZ": zone}
        ).thread
        assert CODEX.find_author(f" {thread.upper()}\n", env) == Author("a-model", "low")
    for text in (
        "*",
        "",
        f"../{thread}",
        thread[:-1] + "?",
        str(uuid.uuid4()),
        "f" * 8 + "-ffff-7" + thread[15:],
    ):
        assert CODEX.find_author(text, env) is None


def test_session_directories_of_other_days_are_not_listed(run_turn, env, monkeypatch):
    old_directory = Path(env["CODEX_HOME"], "sessions/2020/01/01")
    old_directory.mkdir(parents=True)
    listed_directories, listdir = [], os.listdir
    monkeypatch.setattr(
        os, "listdir", lambda directory: listed_directories.append(directory) or listdir(directory)
    )
    assert run_turn().tokens
    assert listed_directories
    assert old_directory not in listed_directories


@pytest.mark.parametrize(
    ("fields", "field"),
    [({"model": ""}, "model"), ({"model": "a\0b"}, "model"), ({"effort": "very high"}, "effort")],
)
def test_invalid_model_or_effort_is_rejected(fields, field):
    assert CODEX.find_role_error(Role(backend="codex", **fields))[0] == field
    assert CODEX.find_role_error(Role(backend="codex", model="vendor/model:1.0", effort="xhigh")) is None
