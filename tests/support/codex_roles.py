"""A `ModelServer` script for runs in which the real Codex fills every role."""

import re
from typing import NamedTuple

from tests.support.codex import (
    create_codex_env,
    get_tool_result,
    get_user_text,
    is_review,
    make_output_step,
    make_review_step,
)
from tests.support.fake_agent import DEFAULT_HANDLERS, make_build_report

# Identifies a call's kind by a field that is unique to its output schema.
KIND_BY_OUTPUT_FIELD = {
    "inferred": "explore",
    "decisions": "design",
    "outcome": "build",
    "misaligned": "reflect",
    "findings": "audit",
}


class Request(NamedTuple):
    """One request to the model."""

    kind: str
    node: str | None
    thread: str
    prompt: str
    # The tool output that ends the request, if any.
    tool_result: str | None


def parse_request(body):
    if is_review(body):
        kind = "review"
    else:
        fields = body["text"]["format"]["schema"]["properties"]
        kind = next(kind for field, kind in KIND_BY_OUTPUT_FIELD.items() if field in fields)
    prompts = (
        part["text"] for item in body["input"] if item.get("role") == "user" for part in item["content"]
    )
    node_match = re.search(r"^## ISSUE\n.*\nid: (.+)$", "\n".join(prompts), re.MULTILINE)
    return Request(
        kind,
        node_match and node_match[1],
        body["prompt_cache_key"],
        get_user_text(body),
        get_tool_result(body),
    )


class ScriptedRoles:
    """An executor makes the tool call that `edit(request)` returns, and every other role approves.

    Each keyword in `handlers` overrides a call kind's handler: a function from `Request` to a step.
    """

    def __init__(self, edit, **handlers):
        self.requests = []
        self._edit = edit
        self._handlers = {"build": self._handle_build, "review": lambda _: make_review_step(), **handlers}

    def __call__(self, body):
        self.requests.append(request := parse_request(body))
        handler = self._handlers.get(request.kind)
        return handler(request) if handler else make_output_step(DEFAULT_HANDLERS[request.kind](request))

    def _handle_build(self, request):
        return self._edit(request) if request.tool_result is None else make_output_step(make_build_report())

    def list_requests(self, kind, node=None):
        return [request for request in self.requests if request.kind == kind and node in (None, request.node)]


def use_codex(harness, model):
    """Put Codex on the PATH of `harness`, and use the default roles. Call before the daemon starts."""
    harness.env |= create_codex_env(harness.root / "home", model.url, path=harness.env["PATH"])
    harness.paths.config.unlink()
    harness.client = harness.create_client()
