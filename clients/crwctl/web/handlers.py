"""The JSON API. Each handler forwards a query to the daemon and returns the response body.

Free text is passed through `printable`, because a browser shows ANSI colour codes and other control
characters as boxes. Ids and commands are returned unchanged.
"""

import json
from collections.abc import Callable

from starlette.datastructures import QueryParams

from crwctl.client import Client
from crwctl.display.text import strip_control_characters

# This also bounds how long the last requests of a closed tab keep their threads.
LONG_POLL_TIMEOUT_SECONDS = 10

type Handler = Callable[[Client, QueryParams], object]


def list_runs(client: Client, query: QueryParams) -> object:
    """List the runs without `goal`, which is user-supplied text that `ps` does not redact."""
    return {"runs": [{**run, "goal": None} for run in client.ps(all="all" in query)["runs"]]}


def get_board(client: Client, query: QueryParams) -> object:
    board = client.board(query["run"], int(query.get("since", 0)), LONG_POLL_TIMEOUT_SECONDS)
    return {
        **board,
        "detail": strip_control_characters(board["detail"]),
        "nodes": [{**node, "why": strip_control_characters(node["why"])} for node in board["nodes"]],
        "asks": [{**ask, "text": strip_control_characters(ask["text"])} for ask in board["asks"]],
        "warning_details": strip_control_characters(board["warning_details"]),
    }


def get_node_work(client: Client, query: QueryParams) -> object:
    work = client.work(query["run"], query["node"])
    return {
        **work,
        "story": strip_control_characters(work["story"]),
        "reviews": strip_control_characters(work["reviews"]),
    }


def get_activity_page(client: Client, query: QueryParams) -> object:
    cursor = json.loads(query.get("cursor", "{}"))
    timeout = LONG_POLL_TIMEOUT_SECONDS if "wait" in query else 0
    page = client.activity_page(query["run"], query.get("node"), cursor, timeout)
    return {**page, "entries": strip_control_characters(page["entries"])}


HANDLERS: dict[str, Handler] = {
    "/api/runs": list_runs,
    "/api/board": get_board,
    "/api/work": get_node_work,
    "/api/activity": get_activity_page,
}
