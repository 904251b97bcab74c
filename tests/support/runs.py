"""Common queries and operations on runs."""

import subprocess

import pytest

from crwctl.client import Refusal


def get_status(view):
    return view["state"], view["reason"]


def get_node_statuses(run):
    return {name: get_status(node) for name, node in run["nodes"].items()}


def list_records(harness, run, op, node=None, status="completed"):
    return [row["data"] for row in harness.list_rows(run["run"], op, status, node)]


def get_explanation(harness, run, node):
    """Return the output of `why` for `node`, followed by the commands of its next actions."""
    explanation = harness.client.why(run["run"], node)
    return "\n".join([*explanation["story"], *(action["command"] for action in explanation["next"])])


def resume_run(harness, run, **options):
    harness.client.resume(run["run"], **options)
    return harness.wait_for_run(run["run"])


def answer_open_asks(harness, run):
    for ask in run["asks"]:
        harness.client.answer(run["run"], ask["id"])
    return harness.wait_for_run(run["run"])


def get_refusal_reason(request, *arguments, **options):
    with pytest.raises(Refusal) as exc_info:
        request(*arguments, **options)
    return exc_info.value.reason


def is_ancestor(harness, commit, of="bundle/plan"):
    command = ["git", "merge-base", "--is-ancestor", commit, of]
    return subprocess.run(command, cwd=harness.repo, env=harness.env).returncode == 0


def list_landed_trees(harness):
    """Return the tree of every update of the target branch after its creation, oldest first."""
    return harness.run_git("log", "--walk-reflogs", "--format=%T", "bundle/plan").split()[::-1][1:]
