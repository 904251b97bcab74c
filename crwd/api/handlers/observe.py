"""The requests that read runs."""

import time

from pydantic import Field

from crwd.api.lookup import RunLookup, require_node
from crwd.api.registry import register_handler
from crwd.api.requests import CwdRequest, PollTimeout, RunRequest, Seq, Text
from crwd.journal.events import CleanupEnded
from crwd.journal.store import PAGE_SIZE
from crwd.model.base import Model
from crwd.protocol import responses
from crwd.views.documents import render_design, render_report
from crwd.views.explanation import explain_node
from crwd.views.log import build_row_view
from crwd.views.notifications import build_notice, needs_owner
from crwd.views.run import build_final_summary, build_summary, get_reported_totals

RECENT_RUN_COUNT = 10
MAX_RUNS = 1000
MAX_NOTICES_PER_RUN = 100


class Ps(Model):
    all: bool = False


@register_handler(Ps)
def list_runs(runs: RunLookup, request: Ps) -> responses.Runs:
    journal = runs.journal
    records = [
        *journal.list_recent_runs(MAX_RUNS if request.all else RECENT_RUN_COUNT),
        *reversed(journal.list_active_runs()),
    ]
    return {"runs": [_summarize_run(runs, run) for run in dict.fromkeys(record.id for record in records)]}


def _summarize_run(runs: RunLookup, run: str) -> responses.RunSummary:
    if isinstance(last_event := runs.journal.get_last_event(run), CleanupEnded):
        return build_final_summary(runs.journal.get_start_event(run), last_event)
    with runs.lock_state(run) as state:
        return build_summary(state)


class Show(RunRequest):
    pass


@register_handler(Show)
def show_run(runs: RunLookup, request: Show) -> responses.RunView:
    return runs.build_view(runs.resolve_run(request))


class ShowDesign(RunRequest):
    pass


@register_handler(ShowDesign)
def show_design(runs: RunLookup, request: ShowDesign) -> responses.Document:
    with runs.lock_state(runs.resolve_run(request)) as state:
        return {"run": state.id, "markdown": render_design(runs.journal, state)}


class ShowReport(RunRequest):
    pass


@register_handler(ShowReport)
def show_report(runs: RunLookup, request: ShowReport) -> responses.Document:
    with runs.lock_state(runs.resolve_run(request)) as state:
        return {"run": state.id, "markdown": render_report(runs.journal, state)}


class Why(RunRequest):
    node: str


@register_handler(Why)
def show_explanation(runs: RunLookup, request: Why) -> responses.Story:
    with runs.lock_state(runs.resolve_run(request)) as state:
        require_node(state, request.node)
        return explain_node(state, request.node, runs.journal.list_node_events(state.id, request.node))


class Wait(CwdRequest):
    runs: tuple[Text, ...] = Field(min_length=1, max_length=MAX_RUNS)
    any: bool = False
    seconds: PollTimeout = 0


@register_handler(Wait)
def wait_for_runs(runs: RunLookup, request: Wait) -> responses.Waited:
    ids = [runs.resolve_name(name, request.cwd) for name in request.runs]
    deadline = time.monotonic() + request.seconds
    while True:
        runs.wait_until_idle(ids, deadline - time.monotonic(), any_run=request.any)
        views = [runs.build_view(run) for run in ids]
        is_done = (any if request.any else all)(view["settled"] for view in views)
        if is_done or time.monotonic() >= deadline:
            return {"done": is_done, "runs": views}


class Notices(CwdRequest):
    # By run: the seq of the last notice that the client has received.
    since: dict[Text, Seq] = Field(min_length=1, max_length=MAX_RUNS)
    seconds: PollTimeout = 0


@register_handler(Notices)
def wait_for_notices(runs: RunLookup, request: Notices) -> responses.Notices:
    since = {runs.resolve_name(name, request.cwd): seq for name, seq in request.since.items()}
    deadline, active_seqs = time.monotonic() + request.seconds, dict(since)
    while True:
        notices: list[responses.Notice] = []
        for run in list(active_seqs):
            with runs.lock_state(run) as state:
                due = [
                    event for event in state.notices if event.seq > since[run] and needs_owner(state, event)
                ]
                del due[MAX_NOTICES_PER_RUN:]
                notices += (build_notice(state, event) for event in due)
                since[run], active_seqs[run] = due[-1].seq if due else since[run], state.seq
                if state.is_cleaned_up:
                    del active_seqs[run]
        if notices or not active_seqs or (remaining := deadline - time.monotonic()) <= 0:
            return {
                "notices": sorted(notices, key=lambda notice: notice["seq"]),
                "since": since,
                "live": list(active_seqs),
            }
        runs.wait_for_rows(active_seqs, remaining)


class Log(RunRequest):
    since: Seq = 0
    node: str | None = None
    seconds: PollTimeout = 0


@register_handler(Log)
def read_log(runs: RunLookup, request: Log) -> responses.LogPage:
    run = runs.resolve_run(request)
    with runs.lock_state(run) as state:
        if request.node is not None:
            require_node(state, request.node)
        is_complete = state.is_cleaned_up
    if request.seconds and not is_complete:
        runs.wait_for_rows({run: request.since}, request.seconds)
    with runs.lock_state(run) as state:
        # No row is newer than the state, so a client that stops on `ended` has missed none.
        page = [event for event in runs.journal.read_page(run, request.since) if event.seq <= state.seq]
        has_more = len(page) == PAGE_SIZE
        return {
            "run": run,
            "rows": [build_row_view(event) for event in page if request.node in (None, event.node)],
            "seq": page[-1].seq if page else request.since,
            "more": has_more,
            "state": get_reported_totals(state).state,
            "settled": state.is_idle and not has_more,
            "ended": state.is_cleaned_up and not has_more,
        }
