"""A fake model for `command` agents. A handler function in the test's process answers each call."""

import json
import re
import socketserver
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import override

TIMEOUT_SECONDS = 60


@dataclass
class Call:
    kind: str
    role: str
    model: str | None
    effort: str | None
    step: str
    node: str | None
    thread: str | None
    prompt: str
    schema: dict
    base: str | None
    head: str | None
    cwd: Path
    pid: int
    env: dict

    def write_file(self, path, text):
        (self.cwd / path).parent.mkdir(parents=True, exist_ok=True)
        (self.cwd / path).write_text(text)

    def read_file(self, path):
        return (self.cwd / path).read_text()


class RawReply(dict):
    """A complete reply line of the `command` protocol. Any other handler result is only its `output`."""


NO_REPLY = object()  # The agent exits without printing a reply line.


def make_build_report(outcome="ready_for_review", **fields):
    null_fields = {"gap": None, "research_question": None, "plan_mismatch": None}
    return {"outcome": outcome, "files": [], "verification": [], "summary": "Done.", **null_fields, **fields}


def make_finding(text="It is wrong.", severity="P1", impact="core_function", file="a.txt", line=1):
    return {"severity": severity, "impact": impact, "file": file, "line": line, "text": text}


def make_minor_finding(text="It could be tidier."):
    return make_finding(text, "P3", "minor_separable")


def make_approval(*findings):
    return {"verdict": "verified", "findings": list(findings), "summary": "Read it all."}


def make_rejection(*findings):
    return {"verdict": "needs_changes", "findings": list(findings or [make_finding()]), "summary": "Not yet."}


def make_exploration(answer="Nothing stands in the way."):
    return {"answer": answer, "evidence": ["README.md:1"], "verified": [], "inferred": [], "unknown": []}


def make_audit(*findings):
    """Return an audit with one P1 finding for each text in `findings`, or an approval if there is none."""
    return {
        "verdict": "needs_changes" if findings else "approved",
        "findings": [{"ref": "d1", "severity": "P1", "finding": text, "evidence": []} for text in findings],
        "summary": "Audited.",
    }


def make_design_entry(node, **fields):
    return {
        "node": node,
        "size_fit": "executor",
        "size_reason": "It is small.",
        "edit_regions": [f"{node}.txt"],
        "approach": f"Write {node}.txt.",
        "tests_first": [],
        "done_condition": "The file exists.",
        "decision_refs": [],
        "order_after": [],
        "sub_tasks": None,
        **fields,
    }


def make_decision(name, change="Use plain text."):
    return {"id": name, "change": change, "evidence": [], "alternatives": [], "assumptions": []}


def make_question(name, scope="The repository."):
    return {"id": name, "question": f"What of {name}?", "scope": scope, "files_needed": []}


def make_design(*entries, decisions=(), questions=(), dispositions=None):
    """Return a design. Each of `entries` is a design entry or a node id."""
    return {
        "decisions": list(decisions),
        "issues": [make_design_entry(entry) if isinstance(entry, str) else entry for entry in entries],
        "open_questions": list(questions),
        "risks": [],
        "dispositions": dispositions,
    }


def parse_issues_to_plan(call):
    section = call.prompt.partition("## ISSUES TO PLAN")[2].partition("\n## ")[0]
    return re.findall(r"^id: (.+)$", section, re.MULTILINE)


def build_node(call):
    call.write_file(f"{call.node}.txt", f"{call.step}\n")
    return make_build_report()


DEFAULT_HANDLERS = {
    "explore": lambda call: make_exploration(),
    "design": lambda call: make_design(*parse_issues_to_plan(call)),
    "audit": lambda call: make_audit(),
    "build": build_node,
    "review": lambda call: make_approval(),
    "crosscheck": lambda call: make_approval(),
    "reflect": lambda call: {"verdict": "ALIGNED", "misaligned": []},
}


class BlockingHandler:
    """A handler that blocks until `unblock_call`, and then returns `reply` or the default reply."""

    def __init__(self, reply=None):
        self.reply, self.call = reply, None
        self._called, self._unblocked = threading.Event(), threading.Event()

    def __call__(self, call):
        self.call = call
        self._called.set()
        self._unblocked.wait()
        return self.reply or DEFAULT_HANDLERS[call.kind]

    def wait_for_call(self):
        assert self._called.wait(TIMEOUT_SECONDS), f"no call within {TIMEOUT_SECONDS} s"
        return self.call

    def unblock_call(self):
        self._unblocked.set()


class FakeAgent(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, path):
        super().__init__(str(path), _CallRequestHandler)
        self.calls, self.errors, self._rules, self._lock = [], [], [], threading.Lock()

    def add_rule(self, kind, *replies, node=None, role=None):
        """Answer matching calls with `replies` in order, repeating the last. The newest matching rule wins.

        A reply is an output dict, a `RawReply`, `NO_REPLY`, or a function that maps the call to a reply.
        """
        self._rules.insert(0, (kind, node, role, list(replies)))

    def list_calls(self, kind=None, node=None, role=None):
        return [call for call in self.calls if _matches_filters(call, kind, node, role)]

    def handle_call(self, call):
        with self._lock:
            self.calls.append(call)
            matching = (replies for *filters, replies in self._rules if _matches_filters(call, *filters))
            replies = next(matching, None) or [DEFAULT_HANDLERS[call.kind]]
            reply = replies.pop(0) if len(replies) > 1 else replies[0]
        while callable(reply):
            reply = reply(call)
        if reply is NO_REPLY:
            return ""
        message = {"thread": call.thread or f"thread:{call.step}", "tokens": 10}
        message |= reply if isinstance(reply, RawReply) else {"status": "completed", "output": reply}
        return json.dumps(message) + "\n"


def _matches_filters(call, kind, node, role):
    return kind in (None, call.kind) and node in (None, call.node) and role in (None, call.role)


class _CallRequestHandler(socketserver.StreamRequestHandler):
    @override
    def handle(self):
        if not (payload := self.rfile.read()):
            return  # The agent was killed before it sent its request.
        request = json.loads(payload)
        try:
            self.wfile.write(
                self.server.handle_call(Call(**request | {"cwd": Path(request["cwd"])})).encode()
            )
        except ConnectionError:
            pass  # The agent was killed while it waited for the reply.
        except Exception as error:
            self.server.errors.append(error)
