"""The final gate: the milestone's `required_commands` and QA of its `surfaces`."""

import pytest

from tests.support.fake_agent import (
    RawReply,
)
from tests.support.handlers import get_thread


def make_capture_handler(path="shots/home.txt", modified_path=None):
    def capture_page(call):
        call.write_file("shots/home.txt", "The home page\n")
        if modified_path:
            call.write_file(modified_path, "changed\n")
        return {
            "captures": [{"path": path, "kind": "terminal", "shows": "Home"}] if path else [],
            "summary": "As far as I got.",
        }

    return capture_page


def make_qa_judgment(verdict):
    return {"verdict": verdict, "findings": [], "summary": f"It is a {verdict}."}


def test_missing_gate_command_holds_run_until_installed(harness):
    executable = harness.root / "tool"
    assert harness.run_plan("a", required_commands=str(executable))["reason"] == "verify_unavailable"
    executable.symlink_to("/bin/true")
    harness.client.resume("plan")
    assert harness.wait_for_run("plan")["state"] == "succeeded"


def test_low_grade_qa_is_judged_by_executor(harness, fake_agent):
    fake_agent.add_rule("qa", make_capture_handler(), make_qa_judgment("PASS"))
    run = harness.run_plan("a", surfaces="Web")
    assert run["state"] == "succeeded"
    capture_call, judgment_call = fake_agent.list_calls("qa")
    assert (judgment_call.role, judgment_call.thread) == ("executor", get_thread(capture_call))
    assert harness.list_files() == {"a.txt"}
    [capture_path] = harness.list_rows(run["run"], "gate")[0]["data"]["qa"]["captures"]
    with open(capture_path) as file:
        assert file.read() == "The home page\n"


def test_high_grade_qa_uses_worse_of_two_explorer_verdicts(harness, fake_agent):
    def review_captures(call):
        assert call.read_file("shots/home.txt")
        call.write_file("notes.txt", "mine")
        return make_qa_judgment("REVISE" if "Appearance:" in call.prompt else "PASS")

    fake_agent.add_rule("qa", make_capture_handler(), role="executor")
    fake_agent.add_rule("qa", review_captures, role="explorer")
    run = harness.run_plan("a", surfaces="tui", grade="C3")
    assert (run["state"], run["reason"]) == ("escalated", "qa_failed")
    assert len(fake_agent.list_calls("qa", role="explorer")) == 2
    assert run["warnings"] == ["read_only_wrote"]
    saved_ref = harness.list_rows(run["run"], "saved")[0]["data"]["ref"]
    assert harness.run_git("diff", "--name-only", f"{saved_ref}~", saved_ref) == "notes.txt"
    assert not fake_agent.list_calls("crosscheck")


@pytest.mark.parametrize(
    ("reply", "reason", "call_count"),
    [
        (make_capture_handler(path=None), "qa_inconclusive", 1),
        (make_capture_handler(path="/etc/passwd"), "qa_inconclusive", 1),
        (make_capture_handler(path="long" * 99), "qa_inconclusive", 1),
        (make_capture_handler(modified_path="a.txt"), "qa_inconclusive", 1),
        (RawReply(status="overflow"), "final_gate_unsettled", 3),
    ],
    ids=["no capture", "outside checkout", "name too long", "source modified", "context overflow"],
)
def test_qa_without_valid_capture_escalates(harness, fake_agent, reply, reason, call_count):
    fake_agent.add_rule("qa", reply)
    run = harness.run_plan("a", surfaces="desktop")
    assert (run["state"], run["reason"]) == ("escalated", reason)
    assert len(fake_agent.list_calls("qa")) == call_count
    assert ("As far as I got." in run["detail"]) == (reason == "qa_inconclusive")
