"""The requests of the web page: a whole run, and one node's work."""

import functools
import re
import shlex
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from crwd.api.lookup import RunLookup, require_node
from crwd.api.registry import register_handler
from crwd.api.requests import EnvironmentRequest, PollTimeout, RunRequest, Seq
from crwd.journal.store import JournalReader
from crwd.model.run_spec import RunSpec
from crwd.protocol import responses
from crwd.tools.git.command import GitError
from crwd.tools.git.repository import Repository
from crwd.views.dashboard import build_dashboard
from crwd.views.explanation import explain_node
from crwd.views.node_changes import Change, find_latest_change, list_reviews
from crwd.views.timeline import Timeline

MAX_CACHED_TIMELINES = 8
MAX_DIFF_BYTES = 2**19
MAX_WHY_CHARACTERS = 400
# The fields that have free text. Ids and states are not redacted, even if a password is part of one.
_PROSE_FIELDS = frozenset(
    {"detail", "file", "goal", "patch", "problem", "questions", "story", "summary", "text", "title", "why"}
)
# git quotes a nearby line after a hunk's numbers, and may truncate it in the middle of a secret.
_HUNK_HEADER = re.compile(r"^(@@ [^@\n]* @@).*", re.MULTILINE)


class Board(RunRequest):
    # With `seconds`, the reply waits for a row after `since`.
    since: Seq = 0
    seconds: PollTimeout = 0


@register_handler(Board)
def show_dashboard(runs: RunLookup, request: Board) -> responses.Board:
    run = runs.resolve_run(request)
    if request.seconds:
        runs.wait_for_rows({run: request.since}, request.seconds)
    redact = runs.load_secrets(run).redact_text
    lock, timeline = _get_timeline(runs.journal, run)
    with lock:
        with runs.lock_state(run) as state:
            board: responses.Board = _redact_prose(build_dashboard(state, time.time()), redact)
        board["spans"] = timeline.list_spans(board["seq"])
    for node in board["nodes"]:
        if len(node["why"]) > MAX_WHY_CHARACTERS:
            node["why"] = f"{node['why'][:MAX_WHY_CHARACTERS]}…"
    return board


class NodeWork(RunRequest, EnvironmentRequest):
    node: str


@register_handler(NodeWork)
def show_node_work(runs: RunLookup, request: NodeWork) -> responses.NodeWork:
    run, name = runs.resolve_run(request), request.node
    redact = runs.load_secrets(run).redact_text
    with runs.lock_state(run) as state:
        require_node(state, name)
        node_events = runs.journal.list_node_events(run, name)
        explanation = explain_node(state, name, node_events)
        spec, landing = state.spec, state.nodes[name].landing
    if landing and landing.source_run:
        node_events = runs.journal.list_node_events(landing.source_run, name)
    diff = (
        _build_diff(spec, change, request.variables) if (change := find_latest_change(node_events)) else None
    )
    work: responses.NodeWork = {**explanation, "reviews": list_reviews(node_events), "diff": diff}
    return cast(responses.NodeWork, _redact_prose(work, redact))


@functools.lru_cache(MAX_CACHED_TIMELINES)
def _get_timeline(journal: JournalReader, run: str) -> tuple[threading.Lock, Timeline]:
    return threading.Lock(), Timeline(journal, run)


def _build_diff(spec: RunSpec, change: Change, variables: dict[str, str]) -> responses.Diff:
    command = shlex.join(["git", "-C", spec.repo, "diff", change.base[:12], change.head[:12]])
    try:
        diff = Repository(Path(spec.git_dir), variables).get_diff(change.base, change.head, MAX_DIFF_BYTES)
    except GitError as error:  # The repository may have moved, or `crwctl gc` has deleted the work.
        return {"command": command, "patch": "", "cut": False, "problem": str(error)}
    return {
        "command": command,
        "patch": _HUNK_HEADER.sub(r"\1", diff.text),
        "cut": diff.is_truncated,
        "problem": None,
    }


def _redact_prose(value: Any, redact: Callable[[str], str], is_prose: bool = False) -> Any:
    if isinstance(value, dict):
        return {
            key: _redact_prose(item, redact, is_prose or key in _PROSE_FIELDS) for key, item in value.items()
        }
    if isinstance(value, list):
        return [_redact_prose(item, redact, is_prose) for item in value]
    return redact(value) if is_prose and isinstance(value, str) else value
