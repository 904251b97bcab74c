"""Tracks the runs that a parent follows, and which of their notices it has received."""

import time
from collections import deque
from collections.abc import Sequence

import anyio

from crwctl.mcp import replies
from crwctl.mcp.async_client import call_daemon
from crwctl.mcp.text import MAX_PAGE_CHARACTERS, count_characters
from crwd.protocol.responses import Notice, RunView

MAX_ENDED_RUNS = 5
MAX_UNDOABLE_REPLIES = 32


class Subscriptions:
    """Used only on the event loop. A run's cursor advances only when the reply with its notice is built."""

    def __init__(self) -> None:
        # By run id: the seq of the last delivered notice.
        self._cursors: dict[str, int] = {}
        self._ended_runs: list[str] = []
        # The request id of each recent reply, with the cursors from before that reply.
        self._undo_log: deque[tuple[str, dict[str, int]]] = deque(maxlen=MAX_UNDOABLE_REPLIES)
        self._active_polls: set[anyio.CancelScope] = set()

    def add_run(self, run_id: str) -> None:
        if run_id not in self._cursors:
            self._cursors[run_id] = 0
            self._interrupt_polls()

    def revert_delivery(self, request_id: str) -> None:
        """Mark the notices in the reply to `request_id` as undelivered.

        A cancellation can race with the reply, which the host then discards.
        """
        for replied_id, previous_cursors in self._undo_log:
            if replied_id == request_id:
                for run_id, seq in previous_cursors.items():
                    self._cursors[run_id] = min(seq, self._cursors[run_id])
                self._ended_runs = [run_id for run_id in self._ended_runs if run_id not in previous_cursors]
                self._interrupt_polls()

    async def wait_for_notices(
        self, runs: Sequence[str], timeout_seconds: float, request_id: str
    ) -> list[str]:
        """Format the next notices of `runs`, or of all followed runs. If there are none, format statuses."""
        deadline = time.monotonic() + timeout_seconds
        if not (runs or self._cursors):
            return ["This server follows no run yet. Start one, or give `runs`: ps lists them."]
        views = await _fetch_views(runs or self._list_followed_runs())
        for run_id in views:
            self.add_run(run_id)
        requested_ids = list(views) if runs else []
        while True:
            run_ids = requested_ids or self._list_followed_runs()
            # No new notice can arrive if every run has ended or is waiting for its parent.
            is_idle = all(run_id in views and views[run_id]["settled"] for run_id in run_ids)
            remaining_seconds = 0 if is_idle else max(0, deadline - time.monotonic())
            notices = await self._poll_notices(run_ids, remaining_seconds)
            # List the runs again, since one may have been added during the poll.
            views = await _fetch_views(requested_ids or self._list_followed_runs())
            # A concurrent wait may have delivered some of the notices.
            undelivered = [notice for notice in notices or () if notice["seq"] > self._cursors[notice["run"]]]
            if undelivered:
                return self._deliver_notices(undelivered, views, request_id)
            if notices is not None and not remaining_seconds:
                return list(replies.format_statuses(list(views.values())))

    def _interrupt_polls(self) -> None:
        for scope in self._active_polls:
            scope.cancel()

    def _list_followed_runs(self) -> list[str]:
        expired_ids = set(self._ended_runs[:-MAX_ENDED_RUNS])
        return [run_id for run_id in reversed(self._cursors) if run_id not in expired_ids]

    async def _poll_notices(self, run_ids: Sequence[str], timeout_seconds: float) -> list[Notice] | None:
        """Return the next notices, or None if the poll was interrupted because the subscriptions changed."""
        since = {run_id: self._cursors[run_id] for run_id in run_ids}
        with anyio.CancelScope() as scope:
            self._active_polls.add(scope)
            try:
                result = await call_daemon(
                    lambda client: client.notices(since, timeout_seconds), read_only=True
                )
                return result["notices"]
            finally:
                self._active_polls.remove(scope)
        return None

    def _deliver_notices(
        self, notices: list[Notice], views: dict[str, RunView], request_id: str
    ) -> list[str]:
        """Format as many `notices` as fit in a reply, and advance their cursors. The rest stay pending."""
        # An ending includes everything that its run still needs, so it supersedes the run's other notices.
        ended_ids = {notice["run"] for notice in notices if notice["kind"] == "ending"}
        notices = [
            notice for notice in notices if notice["kind"] == "ending" or notice["run"] not in ended_ids
        ]
        previous_cursors = {notice["run"]: self._cursors[notice["run"]] for notice in notices}
        self._undo_log.append((request_id, previous_cursors))
        lines: list[str] = []
        for index, notice in enumerate(notices):
            notice_lines = replies.format_notice(notice, views[notice["run"]])
            if lines and count_characters(lines) + count_characters(notice_lines) > MAX_PAGE_CHARACTERS:
                return [*lines, f"[{len(notices) - index:,} more: call wait again.]"]
            lines += [*notice_lines, ""]
            self._cursors[notice["run"]] = notice["seq"]
            if notice["kind"] == "ending":
                self._ended_runs.append(notice["run"])
        active_count = sum(not view["settled"] for view in views.values())
        return [*lines, f"Runs still at work: {active_count}."]


async def _fetch_views(runs: Sequence[str]) -> dict[str, RunView]:
    result = await call_daemon(lambda client: client.wait(runs, timeout=0), read_only=True)
    return {view["run"]: view for view in result["runs"]}
