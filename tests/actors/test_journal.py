"""JournalActor on a real bus: group commit, and long polls for new rows."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from crwd.actors.bus import ActorUnavailableError
from crwd.actors.journal import MAX_GROUP_SIZE, JournalActor
from crwd.actors.messages import JOURNAL, AppendResult, AppendRows, WaitForRows
from crwd.model.base import EMPTY, EmptyResult
from tests.support.actors import run_actor
from tests.support.rows import list_texts, make_cancel_row, make_start_row, make_text_row

LONG_TIMEOUT_SECONDS = 3600


@pytest.fixture(autouse=True)
def journal_actor(bus, writer, reader):
    with run_actor(JournalActor, bus, JOURNAL, writer, reader):
        yield


def append_rows(bus, *rows):
    return bus.send_request(JOURNAL, AppendRows(rows=rows), AppendResult)


def follow_run(bus, reader, run, event_count):
    events = []
    while len(events) < event_count:
        since = events[-1].seq if events else 0
        bus.send_command(JOURNAL, WaitForRows(since={run: since, "idle": 0}, timeout=LONG_TIMEOUT_SECONDS))
        page = reader.read_page(run, since)
        assert page, "the long poll returned without a new row"
        events += page
    return events


def test_appends_queued_during_commit_share_next_commit(bus, writer, reader, monkeypatch):
    group_sizes, commit_batches = [], writer.commit_batches
    texts = list(map(str, range(MAX_GROUP_SIZE + 10)))

    def commit_with_backlog(batches):
        if not group_sizes:
            for text in texts:
                bus.send_message(JOURNAL, AppendRows(rows=[make_text_row("a", text)]))
        group_sizes.append(len(batches))
        return commit_batches(batches)

    monkeypatch.setattr(writer, "commit_batches", commit_with_backlog)
    append_rows(bus, make_text_row("first"))
    assert list_texts(follow_run(bus, reader, "a", len(texts))) == texts
    assert [size for size in group_sizes if size] == [1, MAX_GROUP_SIZE, 10]


def test_append_reports_fenced_and_failed_writes(bus, writer, reader, monkeypatch):
    assert not append_rows(bus, make_start_row("a"), make_cancel_row("a")).is_fenced
    assert append_rows(bus, make_text_row("a")).is_fenced

    def fail_commit(_):
        raise sqlite3.OperationalError("disk I/O error")

    with monkeypatch.context() as patch:
        patch.setattr(writer, "commit_batches", fail_commit)
        with pytest.raises(ActorUnavailableError, match="disk I/O error"):
            append_rows(bus, make_text_row("b", "lost"))
    append_rows(bus, make_text_row("b", "written"))
    assert list_texts(reader.iter_events("b")) == ["written"]


def test_early_and_late_followers_get_every_row_once_in_order(bus, reader):
    thread_count, rows_per_thread = 4, 50
    row_count = thread_count * rows_per_thread

    def write_rows(thread_index):
        for index in range(rows_per_thread):
            append_rows(bus, make_text_row("a", text := f"{thread_index}.{index}"))
            assert text in list_texts(reader.iter_events("a")), "the reply preceded the commit"

    with ThreadPoolExecutor(thread_count + 1) as pool:
        early_events = pool.submit(follow_run, bus, reader, "a", row_count)
        list(pool.map(write_rows, range(thread_count)))
    assert early_events.result() == follow_run(bus, reader, "a", row_count) == list(reader.iter_events("a"))


def test_long_poll_of_idle_run_returns_at_timeout(bus):
    assert bus.send_request(JOURNAL, WaitForRows(since={"idle": 0}, timeout=0.01), EmptyResult) == EMPTY
