"""Upgrading the recorded journals of format 1."""

import contextlib
import json
import sqlite3

import pytest

from crwd.journal.errors import MigrationError
from crwd.journal.events import CallEnded
from crwd.journal.migrations import FORMAT
from crwd.journal.step_types import LandStep
from crwd.journal.store import JournalReader, JournalWriter
from crwd.model.base import get_adapter
from tests.journal.formats.recordings import list_journals, query_journal
from tests.support.rows import CALL_RESULT

KEPT_COLUMNS = "SELECT seq, at, run, node, op, status, step, digest FROM rows"
FORMAT_1_JOURNALS = list_journals(1)


def dump_journal(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return [*db.iterdump(), *db.execute("PRAGMA user_version")]


def test_migrated_rows_keep_their_columns_and_store_every_field(tmp_path):
    run_kinds = set()
    for index, recording in enumerate(FORMAT_1_JOURNALS):
        path = recording.write_journal(tmp_path / str(index))
        columns, runs = query_journal(path, KEPT_COLUMNS), query_journal(path, "SELECT * FROM runs")
        JournalWriter(path).close()

        assert query_journal(path, "PRAGMA user_version") == [(FORMAT,)]
        assert query_journal(path, KEPT_COLUMNS) == columns
        assert query_journal(path, "SELECT * FROM runs") == runs
        with contextlib.closing(JournalReader(path)) as reader:
            run_kinds |= {reader.get_start_event(run).payload.kind for run, *_ in runs}
            for event in (event for run, *_ in runs for event in reader.iter_events(run)):
                expected = get_adapter(event.payload_type).dump_python(event.payload, mode="json")
                assert json.loads(event.data) == expected, (recording.name, event.op, event.status)
    assert run_kinds == {"milestone", "draft", "land", "sync"}


@pytest.mark.parametrize(
    "sabotage",
    [
        "CREATE TRIGGER fail BEFORE UPDATE ON rows WHEN new.op = 'call' BEGIN SELECT raise(FAIL, 'x'); END",
        "UPDATE rows SET data = '{' WHERE seq = (SELECT max(seq) FROM rows WHERE op = 'call')",
    ],
)
def test_failed_migration_changes_nothing(journal_path, sabotage):
    FORMAT_1_JOURNALS[0].write_journal(journal_path)
    with contextlib.closing(sqlite3.connect(journal_path)) as db:
        db.executescript(sabotage)
    original = dump_journal(journal_path)
    with pytest.raises(MigrationError, match="could not be upgraded from format 1"):
        JournalWriter(journal_path)
    assert dump_journal(journal_path) == original


def migrate_payload(journal_path, event_type, payload):
    """Migrate a journal whose only row has the format 1 `payload`, and return the decoded result."""
    JournalWriter(journal_path).close()
    with contextlib.closing(sqlite3.connect(journal_path, autocommit=True)) as db:
        statement = "INSERT INTO rows (at, run, op, status, data) VALUES (0, 'run', ?, 'completed', ?)"
        db.execute(statement, [event_type.stored_op, json.dumps(payload)])
        db.execute("PRAGMA user_version = 1")
    JournalWriter(journal_path).close()
    [[data]] = query_journal(journal_path, "SELECT data FROM rows")
    return event_type.decode_payload(data)


CANDIDATE = {"tip": "tip", "tree": "tree"}
FAILED_VERIFICATION = {"step": "verify", "commit": "commit", "tree": "tree", "ok": False}


@pytest.mark.parametrize(
    ("payload", "expected_outcome"),
    [
        ({}, "landed"),
        ({"rejection": {"candidate": CANDIDATE | {"conflicts": ["a.txt"]}}}, "conflict"),
        ({"rejection": {"candidate": CANDIDATE}}, "target_rewritten"),
        ({"rejection": {"candidate": CANDIDATE, "verification": FAILED_VERIFICATION}}, "verification_failed"),
    ],
)
def test_migrated_landing_keeps_its_outcome(journal_path, payload, expected_outcome):
    assert migrate_payload(journal_path, LandStep, payload).outcome == expected_outcome


@pytest.mark.parametrize(("tokens", "expected_totals"), [(0, []), (7, [7])])
def test_migrated_call_has_usage_only_if_it_used_tokens(journal_path, tokens, expected_totals):
    payload = CALL_RESULT.model_dump(mode="json", exclude_defaults=True) | {"tokens": tokens}
    call = migrate_payload(journal_path, CallEnded, payload)
    assert [usage.total_tokens for usage in call.usage] == expected_totals
