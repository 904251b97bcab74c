"""What the recorder and the tests must do identically: answer calls, act as the owner, read the outcome."""

import os
import shlex
from fnmatch import fnmatchcase

from tests.support.fake_agent import (
    TIMEOUT_SECONDS,
    make_approval,
    make_audit,
    make_build_report,
    make_exploration,
)

MAX_HOLDS = 30
ADOPTED_NODE = "adopted"


def install_program(harness, name, body):
    path = harness.root / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def install_agent(harness):
    """Recordings name `bin/agent`, so that they contain neither the interpreter's path nor the socket's."""
    # An interrupted agent prints a traceback, which has the path of its source file.
    return install_program(harness, "agent", f"exec {shlex.join(harness.agent_command)} 2>/dev/null")


def build_environment(harness, github):
    path = os.pathsep.join([str(harness.root / "bin"), harness.env["PATH"]])
    return {"PATH": path, "CRW_PARENT": "the recorder", **(github.env if github else {})}


def append_step(call, path=None):
    """Every build adds a line, so the final tree shows if the work of any one was lost."""
    file = call.cwd / (path or f"{call.node or 'correction'}.txt")
    with file.open("a") as output:
        print(call.step, file=output)


def build_node(call, outcome="ready_for_review", **fields):
    append_step(call)
    return make_build_report(outcome, **fields)


def create_qa_answer(call):
    if "captures" not in call.schema["properties"]:
        return {"verdict": "PASS", "findings": [], "summary": "It works."}
    call.write_file("screen.log", "The page.\n")
    return {"captures": [{"path": "screen.log", "kind": "log", "shows": "The page."}], "summary": "Captured."}


DEFAULT_ANSWERS = {
    "explore": make_exploration(),
    "audit": make_audit(),
    "build": build_node,
    "review": make_approval(),
    "qa": create_qa_answer,
    "crosscheck": make_approval(),
    "reflect": {"verdict": "ALIGNED", "misaligned": []},
}


def resolve_answer(answers, call):
    """`answers` maps step patterns to an answer or a function of the call. The first match applies."""
    matching = [answer for pattern, answer in answers.items() if fnmatchcase(call.step, pattern)]
    answer = matching[0] if matching else DEFAULT_ANSWERS[call.kind]
    return answer(call) if callable(answer) else answer


def describe_calls(calls):
    return sorted(f"{call.step} {call.kind} {call.role} {call.thread or 'new-thread'}" for call in calls)


def finish_run(client, run, on_hold=lambda reason: None):
    """Wait until `run` has ended, lifting each hold as its owner would. Returns the reasons of the holds."""
    reasons = []
    while (view := wait_until_settled(client, run))["state"] in ("held", "paused"):
        reasons.append(view["reason"])
        assert len(reasons) <= MAX_HOLDS, f"run {run} is still held after {reasons}: {view['detail']}"
        on_hold(view["reason"])
        clear_holds(client, view)
    return reasons


def wait_until_settled(client, run):
    result = client.wait([run], timeout=TIMEOUT_SECONDS)
    assert result["done"], result["runs"][0]
    return result["runs"][0]


def clear_holds(client, view):
    """Each kind of hold gets one request, because the run continues and may end as soon as that arrives."""
    run = view["run"]
    for ask in view["asks"]:
        if ask["kind"] == "design_question":
            client.answer(run, ask["id"], parts=dict.fromkeys(ask["questions"], "Use UTF-8."))
    configuration_asks = [ask for ask in view["asks"] if ask["kind"] == "configuration"]
    unknown_nodes = [name for name, node in view["nodes"].items() if node["reason"] == "dispatch_unknown"]
    if configuration_asks:
        client.answer(run, configuration_asks[0]["id"])
    elif unknown_nodes:
        client.recover(run, unknown_nodes[0], adopt=unknown_nodes[0] == ADOPTED_NODE)
    elif view["reason"] == "budget_exhausted":
        client.resume(run, token_budget=view["token_budget"] * 1000)
    else:
        client.resume(run)


def start_next_run(client, run, command):
    """Collect garbage, then continue from the ended `run`. `command` is "run" or "retry"."""
    assert [report for report in client.gc()["runs"] if report["problem"]] == []
    if command == "run":
        return client.run("../plan.json")["run"]
    escalated = [name for name, node in client.show(run)["nodes"].items() if node["state"] == "escalated"]
    return client.retry(run, escalated, note="Edit the other file too.", allow=["other.txt"])["run"]


def summarize_run(client, run):
    view = client.show(run)
    return {
        "state": view["state"],
        "reason": view["reason"],
        "tokens": view["tokens"],
        "nodes": {name: node["state"] for name, node in view["nodes"].items()},
        "open_asks": [ask["kind"] for ask in view["asks"]],
    }


def read_target_trees(harness):
    branches = harness.run_git("for-each-ref", "--format=%(refname:short)", "refs/heads/bundle").split()
    return {
        branch: {
            path: harness.run_git("show", f"{branch}:{path}") for path in sorted(harness.list_files(branch))
        }
        for branch in branches
    }
