"""The `Reply` that each backend returns for one process of its real program."""

import uuid

import pytest

from crwd.model.plan import Sandbox
from tests.support.fake_agent import make_build_report
from tests.support.model_server import TURN_TIMEOUT_SECONDS, BlockingScript

# A test runs up to two turns.
pytestmark = pytest.mark.timeout(3 * TURN_TIMEOUT_SECONDS)


def get_expected_tokens(vendor, model):
    return None if "tokens" in vendor.unsupported else model.tokens


@pytest.fixture
def run_failing_turn(vendor, model, run_turn):
    """Return the status of a turn that fails after an edit. Assert that it keeps its thread and tokens."""

    def run_failing_turn(error_step):
        model.load_script([vendor.make_write_step("a.txt", "begun"), error_step])
        reply = run_turn(sandbox=Sandbox())
        assert (reply.output, reply.tokens, reply.retry_at) == (
            None,
            get_expected_tokens(vendor, model),
            None,
        )
        assert reply.thread
        assert reply.detail
        return reply.status

    return run_failing_turn


def test_authentication_failure_is_refused(vendor, run_failing_turn):
    assert run_failing_turn(vendor.unauthenticated_step) == "refused"


def test_exceeded_context_window_is_overflow(vendor, run_failing_turn):
    assert run_failing_turn(vendor.overflow_step) == "overflow"


def test_dropped_stream_is_unavailable(vendor, run_failing_turn):
    if reason := vendor.unsupported.get("dropped_stream"):
        pytest.skip(reason)
    assert run_failing_turn({"drop": True}) == "unavailable"


def test_unknown_thread_is_lost_without_model_request(model, run_turn):
    reply = run_turn(thread=str(uuid.uuid4()))
    assert (reply.status, reply.thread, model.requests) == ("thread_lost", None, [])


def test_stopped_turn_is_measured_and_resumable(vendor, model, start_turn, run_turn):
    has_live_tokens = "live_tokens" not in vendor.unsupported
    with BlockingScript(vendor.make_write_step("walrus.txt", "begun")) as script:
        model.load_script(script)
        handle = start_turn(sandbox=Sandbox())
        script.wait_until_blocked()
        assert handle.count_spent_tokens() == (model.tokens if has_live_tokens else None)
        handle.process.stop()
        stopped = handle.wait_for_reply()
    assert stopped.status == "unavailable"
    assert not has_live_tokens or stopped.tokens == model.tokens

    model.load_script([vendor.make_output_step(make_build_report())])
    resumed = run_turn(thread=stopped.thread)
    assert (resumed.output, resumed.thread) == (make_build_report(), stopped.thread)
    assert resumed.tokens == get_expected_tokens(vendor, model)
    assert "Do the work." in str(model.requests[0])


def test_read_only_role_cannot_write(vendor, model, run_turn, checkout):
    writes = [vendor.make_write_step("a.txt", "x"), vendor.make_shell_step("touch b.txt")]
    model.load_script([*writes, vendor.make_output_step(make_build_report())])
    assert run_turn(kind="explore", role_name="explorer").output == make_build_report()
    assert [path.name for path in checkout.iterdir()] == [".git"]


def test_activity_lists_edits_and_commands(vendor, model, start_turn):
    tool_calls = [vendor.make_write_step("walrus.txt", "x"), vendor.make_shell_step("git status")]
    model.load_script([*tool_calls, vendor.make_output_step(make_build_report())])
    handle = start_turn(sandbox=Sandbox())
    handle.process.wait()
    activity = "\n".join(handle.list_activity())
    assert "walrus.txt" in activity
    assert "git status" in activity
