"""Rendering next actions as command lines."""

import shlex

import pytest

from crwd.protocol.actions import build_land_fix_action, format_command


@pytest.mark.parametrize(
    ("name", "arguments", "expected_words"),
    [
        ("answer", {"run": "r", "ask": "3"}, ["answer", "r", "3"]),
        ("draft", {"goal": "-x; $(y)", "fresh": True}, ["plan", "draft", "--fresh", "--", "-x; $(y)"]),
        ("recover", {"run": "r", "node": "a", "adopt": False}, ["recover", "r", "--absent", "a"]),
        ("resume", {"run": "r", "token_budget": 5}, ["resume", "r", "--token-budget", "5"]),
        (
            "retry",
            {"run": "r", "nodes": ["a", "-b"], "allow": ["x y"]},
            ["retry", "r", "--allow", "x y", "--", "a", "-b"],
        ),
        ("run", {"plan": "/it's.yaml", "take_over": True}, ["run", "/it's.yaml", "--take-over"]),
        ("why", {"run": "r", "node": "-a"}, ["why", "r", "--", "-a"]),
    ],
)
def test_arguments_survive_shell_and_option_parsing(name, arguments, expected_words):
    assert shlex.split(format_command({"name": name, "arguments": arguments})) == ["crwctl", *expected_words]


def test_land_fix_action_adds_fixer_to_authors():
    assert format_command(build_land_fix_action("p.yaml", "a", ["t1"], 2)) == (
        "crwctl land p.yaml --issue=a --head FIXED_HEAD --author=t1 --author=FIXER_THREAD --fix-round 2"
    )


def test_action_without_required_argument_is_rejected():
    with pytest.raises(ValueError, match="'why' lacks a required argument"):
        format_command({"name": "why", "arguments": {"run": "r"}})
