"""The outcomes and exit codes of commands that start a run."""

from tests.clients.helpers import parse_json_output
from tests.support.fake_agent import (
    BlockingHandler,
    RawReply,
    make_finding,
    make_rejection,
)


def test_successful_run_prints_landed_count_and_target(harness):
    result = harness.run_crwctl("run", harness.write_plan("a", "b"))

    assert (result.returncode, result.stderr) == (0, "")
    assert "2 of 2 landed" in result.stdout
    assert "Landed on bundle/plan" in result.stdout


def test_escalated_run_exits_1_and_can_be_retried(harness, fake_agent):
    fake_agent.add_rule("review", make_rejection(make_finding("Off by one.")))
    result = harness.run_crwctl("run", harness.write_plan("a"))
    outcome = result.stdout.partition("Stopped")[2]

    assert result.returncode == 1
    assert "Off by one." in outcome
    assert "crwctl retry" in outcome

    fake_agent.add_rule("review", {"verdict": "verified", "findings": [], "summary": "Fixed."})
    assert (
        parse_json_output(harness.run_crwctl("retry", "plan", "a", "--note", "Count again", "--json"))[
            "state"
        ]
        == "succeeded"
    )
    assert "Count again" in fake_agent.list_calls("build")[-1].prompt


def test_held_run_exits_3_and_answer_closes_its_ask(harness, fake_agent):
    fake_agent.add_rule("review", RawReply(status="refused", detail="Not logged in."), BlockingHandler())
    held = parse_json_output(harness.run_crwctl("run", harness.write_plan("a"), "--json"), 3)
    [ask] = held["asks"]

    assert f"crwctl answer {held['run']} {ask['id']}" in harness.run_crwctl("show", "plan").stdout
    assert parse_json_output(harness.run_crwctl("answer", "plan", ask["id"], "--json"))["asks"] == []


def test_rejected_land_prints_fix_request(harness, fake_agent):
    fake_agent.add_rule("review", make_rejection(make_finding("Off by one.")))
    harness.commit_files({"a.txt": "mine\n"}, branch="mine")
    result = harness.run_crwctl("land", harness.write_plan("a"), "--issue", "a", "--head", "mine")
    fix_section = result.stdout.partition("To fix")[2]

    assert result.returncode == 1
    assert "Off by one." in fix_section
    assert "--fix-round 1" in fix_section
