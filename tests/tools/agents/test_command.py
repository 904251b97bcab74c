import json
import tracemalloc

import pytest

from crwd.model.roles import Role
from crwd.model.usage import Usage
from crwd.tools.agents.backend import Reply
from crwd.tools.agents.output import MAX_LINE_BYTES
from crwd.tools.agents.registry import BACKENDS

PRINT_REPLY = """echo '{"status": "completed", "output": 1}'"""


def make_shell_role(text, **fields):
    return Role(backend="command", command=("sh", "-c", text), **fields)


@pytest.fixture
def parse_stdout(run_turn, checkout):
    """Return the reply for a program that prints `stdout`, which is a string or a JSON value."""

    def parse_stdout(stdout, **fields):
        (checkout / "stdout").write_text(stdout if isinstance(stdout, str) else json.dumps(stdout))
        return run_turn(role=make_shell_role("cat stdout"), **fields)

    return parse_stdout


def test_program_receives_request_on_stdin_in_checkout(run_turn, checkout):
    role = make_shell_role("cat > request", model="m", effort="e")
    run_turn(
        role=role,
        kind="review",
        role_name="unit-check",
        thread="t",
        schema={},
        base="b",
        head="h",
        prompt="✓",
    )
    assert json.loads((checkout / "request").read_text()) == {
        "kind": "review",
        "role": "unit-check",
        "model": "m",
        "effort": "e",
        "step": "build/1",
        "node": "index",
        "thread": "t",
        "prompt": "✓",
        "schema": {},
        "base": "b",
        "head": "h",
    }


def test_reply_is_last_non_blank_line(parse_stdout):
    output = {"text": "x" * 300_000}
    line = json.dumps({"status": "completed", "output": output, "thread": "new", "tokens": 0})
    stdout = '{"status": "refused"}\n' + line + "\r\n \n" * 50_000
    assert parse_stdout(stdout, thread="old") == Reply("completed", output, "new", usage=())


def test_reported_tokens_are_unclassified_usage(parse_stdout):
    assert parse_stdout({"status": "completed", "tokens": 12}).usage == (Usage(unclassified_tokens=12),)


def test_quota_reply_keeps_request_thread(parse_stdout):
    reply = parse_stdout({"status": "quota", "retry_at": 2_000_000_000, "detail": "later"}, thread="old")
    assert reply == Reply("quota", thread="old", retry_at=2_000_000_000, detail="later")


@pytest.mark.parametrize("exit_command", ["exit 3", "kill -9 $$"])
def test_reply_is_accepted_regardless_of_exit_status(run_turn, exit_command):
    assert run_turn(role=make_shell_role(f"{PRINT_REPLY}; {exit_command}")) == Reply("completed", 1)


@pytest.mark.parametrize(
    "stdout",
    ["", '{"status": "completed"}\nbye', "[]", '{"status": []}', '{"status": "thread_lost"}', "[" * 100_000],
    ids=lambda stdout: stdout[:30],
)
def test_invalid_last_line_is_unavailable(parse_stdout, stdout):
    reply = parse_stdout(stdout, thread="old")
    assert (reply.status, reply.thread) == ("unavailable", "old")


def test_missing_reply_reports_exit_status_and_stderr(run_turn):
    reply = run_turn(role=make_shell_role("echo out of cheese >&2; exit 3"))
    assert "exited with status 3" in reply.detail
    assert "out of cheese" in reply.detail


def test_missing_program_is_refused(run_turn):
    reply = run_turn(role=Role(backend="command", command=("no-such-agent",)))
    assert reply.status == "refused"
    assert "no-such-agent" in reply.detail
    assert BACKENDS["command"].find_role_error(Role(backend="command"))[0] == "command"


@pytest.mark.parametrize(
    "invalid_value",
    [-1, 2**64, 10**400, float("nan"), float("inf"), True, [1], "\ud800", "\0"],
    ids=lambda value: ascii(value)[:20],
)
def test_invalid_optional_fields_are_dropped(parse_stdout, invalid_value):
    stdout = {"status": "quota", "tokens": invalid_value, "retry_at": invalid_value, "thread": invalid_value}
    assert parse_stdout(stdout) == Reply("quota")


def test_lone_surrogates_are_replaced(parse_stdout):
    reply = parse_stdout({"status": "completed", "output": {"a": ["\ud800"]}, "detail": "\udfff"})
    assert (reply.output, reply.detail) == ({"a": ["?"]}, "?")


@pytest.mark.parametrize(
    ("last_command", "status"), [(f"echo; {PRINT_REPLY}", "completed"), ("true", "unavailable")]
)
def test_output_just_below_limit_is_parsed_in_bounded_memory(start_turn, last_command, status):
    handle = start_turn(
        role=make_shell_role(f"dd if=/dev/null bs=1048576 seek=127; printf x; {last_command}")
    )
    handle.process.wait()
    assert handle.process.stdout.stat().st_size > 127 * 2**20
    tracemalloc.start()
    try:
        assert handle.wait_for_reply().status == status
        assert tracemalloc.get_traced_memory()[1] < 6 * MAX_LINE_BYTES
    finally:
        tracemalloc.stop()
