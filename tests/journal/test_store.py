"""The journal's file: order, transactions, durability and the fence."""

import contextlib
import sqlite3

import pytest

from crwd.journal import events
from crwd.journal.store import PAGE_SIZE, JournalWriter
from crwd.model.base import EMPTY
from crwd.model.records import RunTotals, SavedWork
from crwd.model.stops import Escalation
from tests.support.rows import (
    CALL_RESULT,
    list_texts,
    make_cancel_row,
    make_start_row,
    make_step_start_row,
    make_text_row,
)

SYNCHRONOUS_FULL = 2


def test_events_are_read_in_order_across_pages_and_after_reopening(journal_path, writer, reader):
    texts = list(map(str, range(2 * PAGE_SIZE)))
    writer.commit_batches([[make_text_row(run, text) for run in "ab"] for text in texts])
    writer.close()
    with contextlib.closing(JournalWriter(journal_path)) as reopened:
        [last_seq] = reopened.commit_batches([[make_text_row("b")]])
    stored = list(reader.iter_events("a"))
    assert list_texts(stored) == texts
    assert list(reader.iter_events("a", since=stored[PAGE_SIZE].seq)) == stored[PAGE_SIZE + 1 :]
    assert reader.get_last_seq("b") == last_seq > stored[-1].seq


def test_every_commit_syncs_the_write_ahead_log(writer):
    # In WAL mode only FULL syncs at each commit. With NORMAL or OFF, a power loss can drop acknowledged rows.
    settings = [writer._db.execute(f"PRAGMA {name}").fetchone() for name in ("journal_mode", "synchronous")]
    assert settings == [("wal",), (SYNCHRONOUS_FULL,)]


def test_new_epoch_fences_older_run_within_same_commit(writer, reader):
    writer.commit_batches([[make_start_row("old")], [make_start_row("other", plan="other")]])
    take_over = events.RunTakenOver.create_row("old", Escalation(reason="epoch_lost", detail=""))
    last_seqs = writer.commit_batches(
        [
            [make_step_start_row("old")],
            [take_over, make_start_row("new")],
            [make_text_row("old")],
            [make_step_start_row("new")],
            [make_step_start_row("other")],
        ]
    )
    assert [seq is None for seq in last_seqs] == [False, False, True, False, False]
    assert [event.status for event in reader.iter_events("old")] == ["started", "started", "stopped"]
    epochs = [(run.id, run.epoch, run.final_state) for run in reader.list_plan_runs("plan", "/repo/.git")]
    assert epochs == [("new", 2, None), ("old", 1, "stopped")]


def test_ended_run_may_record_only_calls_saved_work_and_cleanup(writer, reader):
    writer.commit_batches([[make_start_row("a")], [make_cancel_row("a")]])
    call = events.CallEnded.create_row("a", CALL_RESULT)
    assert writer.commit_batches([[call, make_step_start_row("a")]]) == [None]
    assert writer.commit_batches([[events.RunSucceeded.create_row("a", EMPTY)]]) == [None]
    assert ([run.id for run in reader.list_active_runs()], reader.list_finished_runs()) == (["a"], [])

    saved = events.WorkSaved.create_row("a", SavedWork(why="cancelled", ref="refs/crwd/a"))
    totals = RunTotals(state="cancelled", reason="cancelled", landed=0, nodes=1, tokens=0)
    writer.commit_batches([[call, saved], [events.CleanupCompleted.create_row("a", totals)]])
    assert [event.op for event in reader.iter_events("a")] == ["run", "run", "call", "saved", "sweep"]
    assert (reader.list_active_runs(), [run.id for run in reader.list_finished_runs()]) == ([], ["a"])


def test_second_live_run_of_plan_is_rolled_back(writer, reader):
    writer.commit_batches([[make_start_row("a")]])
    with pytest.raises(sqlite3.IntegrityError):
        writer.commit_batches([[make_text_row("b"), make_start_row("b")]])
    assert writer.commit_batches([[make_text_row("a")]]) == [2]
    assert list(reader.iter_events("b")) == []


def test_event_queries_return_only_matching_rows_of_run(writer, reader):
    other_node = events.NodeResumed.create_row("a", EMPTY, node="other")
    cached_pass = events.PassRecorded.create_row("a", EMPTY, node="node", digest="key")
    writer.commit_batches(
        [[make_text_row("b"), make_start_row("a"), other_node, cached_pass, make_text_row("b")]]
    )
    assert (reader.get_start_event("a").seq, reader.get_last_event("a").seq) == (2, 4)
    assert reader.list_node_events("a", "node") == [reader.find_cached_pass("a", "key")]
    assert reader.find_cached_pass("a", "other key") is reader.find_cached_pass("b", "key") is None


def test_run_queries_select_by_end_prefix_plan_and_age(writer, reader):
    writer.commit_batches([[make_start_row("a1"), make_cancel_row("a1"), make_start_row("a2")]])
    writer.commit_batches([[make_start_row("b1", plan="other")]])
    assert (reader.has_ended("a1"), reader.has_ended("a2")) == (True, False)
    assert [run.id for run in reader.find_runs_by_prefix("a")] == ["a1", "a2"]
    assert [run.id for run in reader.list_newest_plan_runs("plan")] == ["a2"]
    assert [run.id for run in reader.list_recent_runs(2)] == ["b1", "a2"]
