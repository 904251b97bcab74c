"""Behaviour specific to the real Claude Code, against a scripted model. See also conformance/."""

import json
import uuid
from dataclasses import replace
from unittest.mock import ANY

import pytest

from crwd.model.plan import Sandbox
from crwd.model.roles import Role
from crwd.model.usage import Usage
from crwd.tools.agents.backend import Author, Reply
from crwd.tools.agents.registry import BACKENDS
from crwd.tools.execution.process import ExitStatus
from tests.support.claude import (
    OVERFLOW_STEP,
    PROGRAM,
    create_env,
    make_error_step,
    make_output_step,
    make_shell_step,
    make_write_step,
)
from tests.support.fake_agent import (
    make_approval,
    make_audit,
    make_build_report,
    make_design,
    make_exploration,
)

CLAUDE = BACKENDS["claude"]
REPORT_STEP = make_output_step(make_build_report())


@pytest.fixture
def role():
    return Role(backend="claude")


@pytest.fixture
def env(tmp_path, model):
    return create_env(tmp_path / "home", model.url)


def test_claude_fills_every_role_without_configuration(harness, model):
    # Identifies a call's kind by a field that is unique to its output schema.
    steps = {
        "inferred": [make_output_step(make_exploration())],
        "decisions": [make_output_step(make_design("a"))],
        "outcome": [make_write_step("a.txt", "built"), REPORT_STEP],
        "misaligned": [make_output_step({"verdict": "ALIGNED", "misaligned": []})],
        "ref": [make_output_step(make_audit())],
        "impact": [make_output_step(make_approval())],
    }
    requested_fields = []

    def choose_step(body):
        [schema] = [
            json.dumps(tool["input_schema"]) for tool in body["tools"] if tool["name"] == REPORT_STEP["tool"]
        ]
        requested_fields.append(field := next(field for field in steps if f'"{field}":' in schema))
        return steps[field].pop(0) if len(steps[field]) > 1 else steps[field][0]

    model.load_script(choose_step)
    harness.env |= create_env(harness.root / "home", model.url, path=harness.env["PATH"])
    harness.paths.config.unlink()
    harness.client = harness.create_client()
    run = harness.run_plan("a", design=True)
    assert run["state"] == "succeeded", run["detail"]
    assert harness.run_git("show", "bundle/plan:a.txt") == "built"
    assert set(requested_fields) == steps.keys()
    assert run["tokens"] == model.tokens


def test_resumed_thread_receives_all_settings(start_turn, model, env, tmp_path):
    model.load_script([REPORT_STEP])
    first = start_turn(prompt="Remember the walrus.")
    first_reply = first.wait_for_reply()
    assert f"--session-id={first_reply.thread}" in first.spec.argv
    (other_checkout := tmp_path / "elsewhere").mkdir()
    model.load_script([make_write_step("b.txt", "b"), make_output_step({"n": 2}) | {"usage": (700, 0, 7)}])
    second = start_turn(
        thread=first_reply.thread,
        checkout=other_checkout,
        sandbox=Sandbox(),
        role=Role(backend="claude", model="claude-opus-4-6", effort="max"),
        schema={"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]},
        env=env | {"CLAUDE_CODE_EFFORT_LEVEL": "low"},
    )
    reply = second.wait_for_reply()
    assert reply == Reply("completed", {"n": 2}, first_reply.thread, usage=ANY)
    assert reply.tokens == model.tokens
    request = model.requests[0]
    assert "walrus" in str(request["messages"])
    assert (request["model"], request["output_config"]["effort"]) == ("claude-opus-4-6", "max")
    assert (other_checkout / "b.txt").exists()
    assert first.wait_for_reply() == first_reply

    assert CLAUDE.find_author(f" {first_reply.thread.upper()}\n", env) == Author("claude-opus-4-6", "max")
    for text in ("*", "", first_reply.thread[:-1] + "?", str(uuid.uuid4())):
        assert CLAUDE.find_author(text, env) is None


def test_prompt_is_sent_verbatim_with_project_instructions(run_turn, model, checkout):
    (checkout / "private.txt").write_text("the narwhal")
    (checkout / "CLAUDE.md").write_text("Mind the walrus.")
    model.load_script([REPORT_STEP])
    prompt = "/clear @private.txt " + "--a long prompt ✓ " * 10_000 + "End."
    assert run_turn(prompt=prompt).output == make_build_report()
    request_text = json.dumps(model.requests, ensure_ascii=False)
    assert (prompt in request_text, "walrus" in request_text, "narwhal" in request_text) == (
        True,
        True,
        False,
    )


def test_persistently_invalid_output_is_completed_without_output(run_turn, model):
    model.load_script([make_output_step({"outcome": "splendid"})])
    reply = run_turn()
    assert (reply.status, reply.output, reply.tokens) == ("completed", None, model.tokens)
    assert "outcome" in reply.detail


def test_non_uuid_thread_is_lost_without_model_request(run_turn, model):
    reply = run_turn(thread="--continue")
    assert (reply.status, reply.thread, model.requests) == ("thread_lost", None, [])


FAILURES = {
    "rate limit": (make_error_step(429, "rate_limit_error"), "quota"),
    "no credit": (make_error_step(400, "invalid_request_error", "Your credit balance is too low"), "quota"),
    "bad request": (make_error_step(400, "invalid_request_error"), "refused"),
    "unknown model": (make_error_step(404, "not_found_error", "model: none"), "refused"),
    "request too large": (make_error_step(413, "request_too_large"), "overflow"),
    "overload": (make_error_step(529, "overloaded_error"), "unavailable"),
}


@pytest.mark.parametrize(("step", "status"), FAILURES.values(), ids=FAILURES)
def test_api_error_is_classified(run_turn, model, step, status):
    model.load_script([step])
    reply = run_turn()
    assert (reply.status, reply.retry_at) == (status, None)
    assert reply.detail


def test_usage_has_model_token_classes_and_cost_of_this_turn_only(run_turn, model):
    role = Role(backend="claude", model="claude-opus-4-6")
    thread = run_turn(role=role).thread
    model.load_script(
        [make_shell_step("ls") | {"usage": (1000, 400, 10)}, REPORT_STEP | {"usage": (2000, 0, 20)}]
    )
    [usage] = run_turn(role=role, thread=thread).usage
    # The server reports 300 of the 400 cached tokens as cache reads, and 100 as cache writes.
    # This model's list prices per million tokens: input $5, cache write $6.25, cache read $0.50, output $25.
    expected = Usage(model=role.model, input_tokens=3000, cached_tokens=300, output_tokens=30)
    assert usage.model_copy(update={"cost_usd": None}) == expected
    assert usage.cost_usd == pytest.approx((2600 * 5 + 100 * 6.25 + 300 * 0.5 + 30 * 25) / 1e6)


def test_usage_of_unknown_model_has_no_cost(run_turn, model):
    model.load_script([REPORT_STEP])
    reply = run_turn(role=Role(backend="claude", model="custom-model"))
    assert reply.usage == (Usage(model="custom-model", input_tokens=100, cached_tokens=30, output_tokens=10),)


def test_compaction_tokens_are_counted(run_turn, model):
    model.load_script(
        [
            make_shell_step("ls"),
            make_shell_step("pwd"),
            OVERFLOW_STEP,
            {"text": "<summary>So far so good.</summary>"},
            REPORT_STEP,
        ]
    )
    reply = run_turn()
    assert "So far so good." in str(model.requests[-1]["messages"][0])
    assert (reply.output, reply.tokens) == (make_build_report(), model.tokens)


def test_only_accepted_output_survives_kill(start_turn, model):
    model.load_script([make_output_step({"outcome": "splendid"}), {"drop": True}, REPORT_STEP])
    handle = start_turn()
    complete_reply = handle.wait_for_reply()
    assert (complete_reply.output, complete_reply.tokens) == (make_build_report(), model.tokens)
    lines = handle.process.stdout.read_text().splitlines(keepends=True)
    accepted_index = next(index for index, line in enumerate(lines) if "provided successfully" in line)
    for line_count in range(len(lines)):
        handle.process.stdout.write_text("".join(lines[:line_count]) + lines[line_count][:40])
        reply = CLAUDE.read_reply(handle.turn, handle.process, ExitStatus("signalled", 9))
        expected = (
            ("completed", make_build_report()) if line_count > accepted_index else ("unavailable", None)
        )
        assert (reply.status, reply.output, reply.thread) == (*expected, complete_reply.thread)
    # Only the result event has the cost.
    usage = tuple(usage.model_copy(update={"cost_usd": None}) for usage in complete_reply.usage)
    assert reply == replace(complete_reply, usage=usage)


def test_incompatible_program_is_refused_with_version(run_turn):
    program = """[ "$1" = --version ] && echo '9.1.0 (Claude Code)' || echo '{"type":"result"}'"""
    newer = run_turn(role=Role(backend="claude", command=("sh", "-c", program, "sh")))
    assert (newer.status, "Claude Code 9.1.0" in newer.detail) == ("refused", True)
    older = run_turn(role=Role(backend="claude", command=("claude", "--no-such-option")))
    assert (older.status, "lacks an option" in older.detail) == ("refused", True)
    assert run_turn(role=Role(backend="claude", command=("no-such-claude",))).status == "refused"


def test_health_check_makes_no_model_request(role, env, model):
    health = CLAUDE.check_health(role, env)
    assert health.version in PROGRAM.with_suffix(".version").read_text()
    assert health.logged_in
    logged_out = CLAUDE.check_health(role, env | {"ANTHROPIC_API_KEY": "", "PATH": str(PROGRAM.parent)})
    assert (logged_out.logged_in, logged_out.remedy) == (False, "claude auth login")
    assert "socat" in logged_out.warning
    assert not model.requests
