"""Conventions that all commands share."""

import pytest

from crwd import __version__
from tests.clients.helpers import iter_commands, parse_json_output
from tests.support.harness import make_issue


def test_commands_print_both_json_and_text(harness):
    plan = harness.write_plan("a", make_issue("b", regions=["a.txt"]), design=True)
    run = parse_json_output(harness.run_crwctl("--json", "run", plan))["run"]
    expected_by_command = {
        ("check", plan): "never runs in parallel with",
        ("ps",): run,
        ("show", run): "Write b",
        ("show", run, "--design"): "Write a.txt.",
        ("why", run, "a"): "landed",
        ("wait", run): "2 of 2 landed",
        ("daemon", "status"): "is running",
        ("--version",): __version__,
    }
    for arguments, expected in expected_by_command.items():
        assert isinstance(parse_json_output(harness.run_crwctl(*arguments, "--json")), dict)
        assert expected in harness.run_crwctl(*arguments).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ["show", "nothing"],
        ["run", "missing.yaml"],
        ["run", "plan.yaml", "--cap", "0"],
        ["run", "plan.yaml", "--cap", str(2**70)],
        ["recover", "run", "node"],
        ["answer", "run", "ask", "--answer-for", "no-text"],
        ["role", "set", "critic", "--command", "'open"],
        ["shw"],
    ],
    ids=" ".join,
)
def test_bad_input_exits_2_with_json_error(harness, arguments):
    result = harness.run_crwctl(*arguments, "--json")
    error = parse_json_output(result, 2)

    assert (error["state"], error["reason"]) == ("refused", error["error"]["reason"])
    assert error["error"]["message"] in result.stderr


def test_ps_does_not_import_slow_modules(harness):
    harness.client.start()
    profile = harness.run_crwctl("ps", "--json", PYTHONPROFILEIMPORTTIME="1").stderr
    imported = {line.rpartition("|")[2].strip() for line in profile.splitlines()}

    assert "zmq" in imported
    assert not imported & {"asyncio", "git", "psutil", "pydantic", "rich", "subprocess", "tomlkit"}


def test_every_command_has_json_option_and_example():
    for command in iter_commands():
        assert "Example" in command.help, command.name
        assert any("--json" in option.opts for option in command.params), command.name
