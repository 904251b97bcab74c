"""A damaged, foreign or newer journal is rejected and left unmodified."""

import contextlib
import sqlite3

import pytest

from crwctl.client import Unreachable
from crwd.journal.errors import JournalError
from crwd.journal.migrations import FORMAT
from crwd.journal.store import JournalReader, JournalWriter
from tests.support.rows import make_text_row

PAGE_BYTES = 4096


@pytest.fixture
def journal(tmp_path):
    """Return the path of a multi-page journal that was closed cleanly."""
    (tmp_path / "state").mkdir()
    with contextlib.closing(JournalWriter(file := tmp_path / "state/journal.sqlite")) as writer:
        writer.commit_batches([[make_text_row("a", "x" * 1000) for _ in range(500)]])
    return file


def read_journal_files(file):
    """Return the bytes of `file` and its WAL. The -shm file is only an index that any reader rebuilds."""
    paths = file, file.with_name(f"{file.name}-wal")
    return [path.read_bytes() if path.exists() else None for path in paths]


def write_to_wal(file, statement):
    """Leave the effect of `statement` only in the WAL of `file`, as a killed daemon would."""
    with contextlib.closing(sqlite3.connect(file.copy(file.with_name("copy")))) as db:
        db.execute(statement)
        file.with_name("copy-wal").copy(f"{file}-wal")


def truncate_file(file, size):
    file.write_bytes(file.read_bytes()[:size])


def write_foreign_database(file, version):
    file.unlink()
    with contextlib.closing(sqlite3.connect(file)) as db:
        db.executescript(f"CREATE TABLE recipes (name); PRAGMA user_version = {version}")


def corrupt_page(file, page):
    with file.open("r+b") as stream:
        stream.seek((page - 1) * PAGE_BYTES)
        stream.write(b"\xee" * PAGE_BYTES)


@pytest.mark.parametrize(
    ("damage_journal", "expected_message"),
    [
        (lambda file: write_to_wal(file, f"PRAGMA user_version = {FORMAT + 1}"), "Upgrade crwd"),
        (lambda file: file.write_text("No database. " * 500), "not a database"),
        (lambda file: truncate_file(file, 0), "is empty"),
        (lambda file: truncate_file(file, 50), "is damaged"),
        (lambda file: truncate_file(file, 20 * PAGE_BYTES), "is damaged"),
        (lambda file: truncate_file(file, -1), "is truncated"),
        (lambda file: (write_to_wal(file, "CREATE TABLE later (a)"), truncate_file(file, 0)), "is empty"),
        (lambda file: (write_to_wal(file, "CREATE TABLE later (a)"), file.unlink()), "only its -wal file"),
        (lambda file: write_foreign_database(file, 0), "other program's database"),
        (lambda file: write_foreign_database(file, FORMAT), "other program's database"),
    ],
)
def test_unusable_journal_is_rejected_and_unmodified(journal, damage_journal, expected_message):
    damage_journal(journal)
    before = read_journal_files(journal)
    with pytest.raises(JournalError, match=expected_message) as exc_info:
        JournalWriter(journal)
    assert str(journal) in str(exc_info.value)
    assert read_journal_files(journal) == before


def test_writer_checks_pages_only_after_reader_detects_corruption(journal):
    intact_bytes, reported_errors = journal.read_bytes(), []
    corrupt_page(journal, page=60)
    JournalWriter(journal).close()

    reader = JournalReader(journal, reported_errors.append)
    with contextlib.closing(reader), pytest.raises(JournalError, match="is damaged") as exc_info:
        list(reader.iter_events("a"))
    assert reported_errors == [exc_info.value]
    with pytest.raises(JournalError, match="is damaged"):
        JournalWriter(journal)

    journal.write_bytes(intact_bytes)
    JournalWriter(journal).close()
    assert not list(journal.parent.glob("*-damaged"))


def test_writer_reports_corrupt_page(journal):
    reported_errors = []
    corrupt_page(journal, page=2)  # The root page of the first table, `rows`.
    writer = JournalWriter(journal, reported_errors.append)
    with contextlib.closing(writer), pytest.raises(JournalError) as exc_info:
        writer.commit_batches([[make_text_row("a")]])
    assert reported_errors == [exc_info.value]


def test_daemon_exits_on_corrupt_page_and_reports_damage(harness):
    run = harness.run_plan("a")["run"]
    harness.client.stop()
    file = harness.paths.journal
    intact_bytes = file.read_bytes()
    with contextlib.closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as db:
        [[page]] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'rows'")
    corrupt_page(file, page)
    before = read_journal_files(file)

    assert harness.client.start()["running"]
    with pytest.raises(Unreachable, match=r"journal\.sqlite is damaged .* Restore it"):
        harness.client.show(run)
    assert read_journal_files(file) == before

    file.write_bytes(intact_bytes)
    assert harness.client.show(run)["state"] == "succeeded"
