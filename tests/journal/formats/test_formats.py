import json
from functools import partial

import pytest

from tests.journal.formats import driver
from tests.journal.formats.recordings import JOURNAL, JournalOnlyRecording, list_recordings, query_journal
from tests.journal.formats.scenarios import SCENARIOS
from tests.support.fake_agent import NO_REPLY

ROW_COLUMNS = ("run", "seq", "op", "status", "node", "step")


def read_stored_rows(harness):
    return query_journal(harness.root / JOURNAL, f"SELECT {', '.join(ROW_COLUMNS)} FROM rows ORDER BY seq")


def read_logged_rows(client, runs):
    rows = sorted((row for run in runs for row in client.log(run)), key=lambda row: row["seq"])
    return [tuple(row[column] for column in ROW_COLUMNS) for row in rows]


def handle_call(harness, answers, expected_calls, call):
    """An unexpected call cancels the live runs, so that the test fails on the calls and not on a timeout."""
    if driver.describe_calls([call])[0] in expected_calls:
        return driver.resolve_answer(answers, call)
    client = harness.create_client()
    for summary in client.ps()["runs"]:
        if summary["state"] == "running":
            client.cancel(summary["run"])
    return NO_REPLY


def check_views(client, run):
    view = client.show(run)
    assert view["run"] == run
    assert client.board(run)
    assert client.report(run)["markdown"]
    for node in view["nodes"]:
        assert client.why(run, node)["node"] == node
    if view["goal"] and view["state"] == "succeeded":
        assert "drafted-issue" in client.save_draft(run, verify="true", force=True)["text"]


@pytest.mark.parametrize("recording", list_recordings(), ids=lambda recording: recording.name)
def test_a_recorded_run_finishes_as_it_did_in_its_release(harness, fake_agent, recording, request):
    expected, scenario = recording.expected, SCENARIOS[recording.scenario]
    github = request.getfixturevalue("github") if scenario.uses_github else None
    recording.restore_files(harness.root, github.env["GITHUB_API_URL"] if github else "")
    for pull in expected["pulls"]:
        github.add_pull(**pull)
    driver.install_agent(harness)
    driver.install_program(harness, "checkpoint", "echo passed")
    fake_agent.add_rule(None, partial(handle_call, harness, scenario.answers, expected["calls"]))
    stored_rows = read_stored_rows(harness)
    runs = list(dict.fromkeys(run for run, *_ in stored_rows))
    client, run = harness.create_client(**driver.build_environment(harness, github)), expected["run"]

    check_views(client, run)
    if command := expected.get("command"):
        runs.append(run := driver.start_next_run(client, run, command))
    holds = driver.finish_run(client, run)

    assert driver.describe_calls(fake_agent.calls) == expected["calls"]
    assert holds == expected["holds"]
    assert [driver.summarize_run(client, run) for run in runs] == expected["runs"]
    assert driver.read_target_trees(harness) == expected["trees"]
    if github:
        assert [github.get_head(pull) for pull in github.pulls] == [
            harness.run_git("rev-parse", "bundle/plan")
        ]

    logged_rows = read_logged_rows(client, runs)
    assert logged_rows[: len(stored_rows)] == stored_rows
    # A step is superseded if its digest has changed, even where that repeats no call.
    assert [row for row in logged_rows[len(stored_rows) :] if "superseded" in row] == []
    for run in runs:
        check_views(client, run)
    assert [report for report in client.gc()["runs"] if report["problem"]] == []


def test_a_run_finishes_from_its_journal_and_repository_alone(harness, fake_agent):
    recording = JournalOnlyRecording()
    driver.install_agent(harness)
    harness.run_git("fetch", "--quiet", "--update-head-ok", str(recording.bundle), "+refs/*:refs/*")
    (harness.root / JOURNAL).parent.mkdir()
    recording.write_journal(harness.root / JOURNAL, harness.root)
    stored_rows = read_stored_rows(harness)
    [run] = {run for run, *_ in stored_rows}
    run_directory = harness.root / "crw/state/runs" / run
    run_directory.mkdir(parents=True)
    (run_directory / "environment").write_text(json.dumps(harness.env))

    assert driver.finish_run(harness.client, run) == ["quota"]

    assert harness.client.show(run)["state"] == "succeeded"
    assert harness.list_files() == {"landed.txt", "fixed.txt", "held.txt", "last.txt"}
    assert harness.run_git("show", "bundle/plan:fixed.txt") == "lane/fixed/t0/r1/build"
    assert sorted(call.node for call in fake_agent.list_calls("build")) == ["held", "last"]
    assert sorted(call.node for call in fake_agent.list_calls("review")) == ["fixed", "held", "last"]
    assert {call.kind for call in fake_agent.calls} == {"build", "review", "crosscheck", "reflect"}
    assert "Write landed.txt." in harness.client.design(run)["markdown"]
    assert read_logged_rows(harness.client, [run])[: len(stored_rows)] == stored_rows
    check_views(harness.client, run)
