"""Sanitizing and wrapping of printed text."""

import json
import re

import click
from rich.cells import cell_len

from tests.clients.helpers import UNSAFE_TEXT, run_in_terminal
from tests.support.fake_agent import (
    RawReply,
    make_build_report,
    make_decision,
    make_design,
    make_finding,
    make_rejection,
)
from tests.support.harness import make_issue


def test_control_characters_from_plans_and_agents_are_removed(harness, fake_agent, spawn_crwctl):
    def write_unsafe_text(call):
        call.write_file("a.txt", UNSAFE_TEXT)
        return make_build_report(summary=UNSAFE_TEXT)

    forged_section = f"{UNSAFE_TEXT}\nNext"
    fake_agent.add_rule("design", make_design("a", "b", decisions=[make_decision("d1", UNSAFE_TEXT)]))
    fake_agent.add_rule("build", write_unsafe_text, node="a")
    fake_agent.add_rule("review", make_rejection(make_finding(forged_section, file=forged_section)), node="a")
    fake_agent.add_rule("review", RawReply(status="refused", detail=forged_section), node="b")
    drafted_issue = make_issue("c", title=UNSAFE_TEXT, description=forged_section, criteria=[], after=[])
    fake_agent.add_rule(
        "draft",
        {
            "name": "c",
            "title": UNSAFE_TEXT,
            "criteria": [],
            "issues": [drafted_issue],
            "assumptions": [forged_section],
        },
    )
    harness.commit_files({"a.txt": UNSAFE_TEXT}, branch="mine")
    echo_command = ["sh", "-c", 'printf "%s\\n" "$0" >&2; exec "$@"', UNSAFE_TEXT, *harness.agent_command]
    harness.write_config({"default": {"backend": "command", "command": echo_command}})
    plan = harness.write_plan(make_issue("a", title=UNSAFE_TEXT), "b", design=True)
    _, live = run_in_terminal(spawn_crwctl, "run", plan, CRW_PARENT=UNSAFE_TEXT, columns=200)
    commands = [
        ["ps"],
        ["check", plan],
        ["role", "list"],
        ["wait", "plan"],
        ["show", "plan"],
        ["show", "plan", "--design"],
        ["log", "plan"],
        ["log", "plan", "--agent", "--node", "a"],
        ["why", "plan", "a"],
        ["why", "plan", "b"],
        ["land", plan, "--issue", "a", "--head", "mine", "--take-over"],
        ["plan", "draft", "A goal", "--verify", "true"],
        ["check", UNSAFE_TEXT],
        ["ps", UNSAFE_TEXT],
    ]
    for arguments in commands:
        _, output = run_in_terminal(spawn_crwctl, *arguments, TERM="dumb", columns=200)

        assert "bold]plain" in output, arguments
        assert output.replace("\r\n", "").isprintable(), arguments
        assert output.count("\nNext") <= 1, arguments
    # Only the live view's own colour and cursor sequences may remain.
    assert re.sub(r"\x1b\[([\d;]*m|\?25[hl]|2K|1A)|\r\n|\r(?=\x1b)", "", live).isprintable()
    as_json = harness.run_crwctl("show", "plan", "--json").stdout
    assert as_json.strip().isprintable()
    assert json.loads(as_json)["nodes"]["a"]["title"] == UNSAFE_TEXT


def test_output_wraps_in_narrow_terminal_but_not_in_pipe(harness, fake_agent, spawn_crwctl):
    title = "Read amounts with a currency sign and thousands separators as whole cents"
    fake_agent.add_rule("review", make_rejection(make_finding(title)), node="amounts")
    harness.run_plan(
        make_issue("amounts", title=title),
        make_issue("日付", title="銀行が使うすべての日付形式を読み取り残りは拒否する"),
    )
    narrow_output = {}
    for arguments in (["ps"], ["show", "plan"], ["why", "plan", "amounts"], ["run", "--help"]):
        narrow_output[arguments[0]] = output = click.unstyle(
            run_in_terminal(spawn_crwctl, *arguments, columns=40)[1]
        )
        # Paths, refs and commands are never wrapped, so that they can be copied.
        wrappable_lines = [line for line in output.splitlines() if "/" not in line]

        assert max(map(cell_len, wrappable_lines)) <= 40, output
    piped = harness.run_crwctl("show", "plan", COLUMNS="40").stdout

    assert narrow_output["ps"].split()[:5] == [
        "RUN",
        "PLAN",
        "STATE",
        "LANDED",
        harness.client.show("plan")["run"],
    ]
    assert "".join(narrow_output["show"].split()) == "".join(piped.split())
    assert title in piped
    assert "  amounts  escalated" in piped
    assert "  日付     landed" in piped
    assert str(harness.repo) in harness.run_crwctl("ps", COLUMNS="40").stdout
