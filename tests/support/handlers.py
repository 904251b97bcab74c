"""Reusable `FakeAgent` handlers, and functions that inspect their calls."""

import json
import os
import re
import shlex
import signal
from dataclasses import fields

import psutil

from tests.support.fake_agent import NO_REPLY, BlockingHandler, Call, RawReply, build_node, make_build_report

INVALID_OUTPUT = "It all looks fine to me."
OVERFLOW = RawReply(status="overflow")
REFUSED = RawReply(status="refused", detail="Not logged in.")
SECRET = "a-secret-of-the-run"
_FIELDS_SET_BY_AGENT = {"cwd", "pid", "env"}


def make_file_writer(files, outcome="ready_for_review", **fields):
    """Return a build handler that writes `files`, which maps paths to contents."""

    def write_files(call):
        for path, text in files.items():
            call.write_file(path, text)
        return make_build_report(outcome, **fields)

    return write_files


def make_file_recorder(snapshots, then):
    """Return a handler that appends the checkout's .txt files to `snapshots`, and replies with `then`."""

    def record_files(call):
        snapshots.append({file.name: file.read_text() for file in call.cwd.glob("*.txt")})
        return then

    return record_files


def kill_wrapper(call):
    """Kill the agent's wrapper process, so that no exit status is written, as in a power failure."""
    call.write_file(f"{call.node}.txt", "half done\n")
    os.kill(psutil.Process(call.pid).ppid(), signal.SIGKILL)
    return NO_REPLY


def report_mismatch(call):
    return build_node(call) | {"plan_mismatch": f"{call.node} found no such module."}


def block_executors(fake_agent, *nodes):
    """Block the build calls of `nodes`, and map each node to its `BlockingHandler`."""
    handlers = {node: BlockingHandler() for node in nodes}
    for node, handler in handlers.items():
        fake_agent.add_rule("build", handler, node=node)
    return handlers


def write_agent_output(call, text, stream="stderr"):
    """Append `text` to the `stream` file of the agent process of `call`."""
    with open(f"{call.env['CRW_CALL']}/{stream}", "a") as file:
        file.write(text)


def get_thread(call):
    return call.thread or f"thread:{call.step}"


def get_prompt_section(call, title):
    """Return the text under the heading `title` in the prompt of `call`."""
    return re.search(rf"^## {title}\n(.*?)(?=^## |\Z)", call.prompt, re.MULTILINE | re.DOTALL)[1]


def make_scripted_command(harness, kind):
    """Return a shell command that sends a `kind` call to the fake agent, and exits 0 after the reply."""
    request = dict.fromkeys({field.name for field in fields(Call)} - _FIELDS_SET_BY_AGENT) | {"kind": kind}
    return f"echo {shlex.quote(json.dumps(request))} | {shlex.join(harness.agent_command)}"
