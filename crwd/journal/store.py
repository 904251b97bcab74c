"""The journal's file: one SQLite database, of which JournalActor is the only writer."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import crwd.journal.step_types  # noqa: F401  # Registers the events of steps.
from crwd.journal.errors import MigrationError
from crwd.journal.events import AnyEvent, CleanupEnded, PassRecorded, RunEnded, RunStarted
from crwd.journal.integrity import DamageHandler, check_integrity, detect_corruption
from crwd.journal.migrations import FORMAT, migrate_journal
from crwd.journal.rows import PendingRow, get_event_type
from crwd.model.run_spec import LandSpec, SyncSpec

PAGE_SIZE = 1000

# `rows` is the journal. `runs` is an index of it, which changes in the same transactions.
SCHEMA = f"""
BEGIN;
CREATE TABLE rows (
    seq INTEGER PRIMARY KEY, at REAL NOT NULL, run TEXT NOT NULL, node TEXT, op TEXT NOT NULL,
    status TEXT NOT NULL, path TEXT, step TEXT, digest TEXT, data TEXT NOT NULL
);
CREATE INDEX rows_of_run ON rows (run, seq);
CREATE INDEX rows_of_path ON rows (run, path, seq) WHERE path IS NOT NULL;
CREATE INDEX passes ON rows (digest) WHERE op = 'pass';
CREATE TABLE runs (
    id TEXT NOT NULL UNIQUE, git_dir TEXT NOT NULL, plan TEXT NOT NULL, milestone TEXT NOT NULL,
    lands_head INTEGER NOT NULL, epoch INTEGER NOT NULL, ending TEXT, swept INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX epochs ON runs (plan, git_dir, epoch);
CREATE UNIQUE INDEX one_live_run_a_plan ON runs (plan, git_dir) WHERE ending IS NULL;
CREATE INDEX unswept ON runs (swept) WHERE swept = 0;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class RunRecord(NamedTuple):
    """A row of the `runs` table."""

    id: str
    git_dir: str
    plan: str
    milestone: str
    lands_head: bool
    epoch: int
    final_state: str | None
    is_cleaned_up: bool


class JournalWriter:
    def __init__(self, path: Path, on_damage: DamageHandler | None = None) -> None:
        """Open the journal at `path`. Create it if it is absent, and migrate it if its format is older."""
        check_integrity(path, FORMAT)
        if not path.exists():
            _create_journal(path)
        self._detect_corruption = partial(detect_corruption, path, on_damage)
        self._db = sqlite3.connect(path, check_same_thread=False)
        self._db.execute("PRAGMA journal_mode = WAL")  # A restored copy may be in another mode.
        self._db.execute("PRAGMA synchronous = FULL")
        [[version]] = self._db.execute("PRAGMA user_version")
        try:
            with self._detect_corruption():
                migrate_journal(self._db, version)
        except (sqlite3.Error, LookupError, ValueError) as error:
            self._db.close()
            raise MigrationError(path, version, error) from error

    def commit_batches(self, batches: Sequence[Sequence[PendingRow]]) -> list[int | None]:
        """Write `batches` in one transaction. Return the last seq of each, or None for one that is fenced."""
        with self._detect_corruption(), self._db:
            return [None if any(map(self._is_fenced, rows)) else self._insert_rows(rows) for rows in batches]

    def close(self) -> None:
        # The checkpoint leaves a single file. If it fails, the WAL still holds every row.
        with contextlib.suppress(sqlite3.Error):
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self._db.close()

    def _is_fenced(self, row: PendingRow) -> bool:
        """Return whether the run of `row` has ended, which taking its plan's next epoch also does."""
        query = "SELECT 1 FROM runs WHERE id = ? AND ending IS NOT NULL"
        return not row.event_type.is_allowed_after_end and bool(self._db.execute(query, [row.run]).fetchone())

    def _insert_rows(self, rows: Sequence[PendingRow]) -> int | None:
        seq = None
        for row in rows:
            seq = self._db.execute(
                "INSERT INTO rows "
                "VALUES (NULL, :at, :run, :node, :op, :status, :path, :step, :digest, :data)",
                {"at": time.time(), **vars(row)},
            ).lastrowid
            self._update_run_index(row)
        return seq

    def _update_run_index(self, row: PendingRow) -> None:
        event_type = row.event_type
        if event_type is RunStarted:
            spec = RunStarted.decode_payload(row.data)
            self._db.execute(
                "INSERT INTO runs (id, git_dir, plan, milestone, lands_head, epoch) "
                "SELECT ?1, ?2, ?3, ?4, ?5, coalesce(max(epoch), 0) + 1 "
                "FROM runs WHERE git_dir = ?2 AND plan = ?3",
                [row.run, spec.git_dir, spec.plan, spec.milestone, isinstance(spec, LandSpec | SyncSpec)],
            )
        elif issubclass(event_type, RunEnded):
            self._db.execute("UPDATE runs SET ending = ? WHERE id = ?", [row.status, row.run])
        elif issubclass(event_type, CleanupEnded):
            self._db.execute("UPDATE runs SET swept = 1 WHERE id = ?", [row.run])


def _create_journal(path: Path) -> None:
    """Create the file atomically, so that an empty one can only be damaged."""
    temporary = path.with_name(f"{path.name}-new")
    temporary.write_bytes(b"")
    with contextlib.closing(sqlite3.connect(temporary)) as db:
        db.executescript(SCHEMA)
        db.execute("PRAGMA journal_mode = WAL")
    temporary.replace(path)


class JournalReader:
    """Reads what is durable, from any thread."""

    def __init__(self, path: Path, on_damage: DamageHandler | None = None) -> None:
        self._detect_corruption = partial(detect_corruption, path, on_damage)
        self._db = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, check_same_thread=False)
        self._lock = threading.Lock()

    def close(self) -> None:
        self._db.close()

    def read_page(self, run: str, since: int) -> list[AnyEvent]:
        return self._select_events(f"run = ? AND seq > ? ORDER BY seq LIMIT {PAGE_SIZE}", run, since)

    def iter_events(self, run: str, since: int = 0) -> Iterator[AnyEvent]:
        while True:
            page = self.read_page(run, since)
            yield from page
            if len(page) < PAGE_SIZE:
                return
            since = page[-1].seq

    def list_path_events(self, run: str, path: str) -> list[AnyEvent]:
        return self._select_events("run = ? AND path = ? ORDER BY seq", run, path)

    def list_node_events(self, run: str, node: str) -> list[AnyEvent]:
        return self._select_events("run = ? AND node = ? ORDER BY seq", run, node)

    def list_events[Kind: AnyEvent](self, run: str, event_type: type[Kind]) -> list[Kind]:
        statuses = event_type.stored_statuses
        condition = f"run = ? AND op = ? AND status IN ({', '.join('?' * len(statuses))})"
        query = f"SELECT * FROM rows WHERE {condition} ORDER BY seq"
        return [event_type(*row) for row in self._run_query(query, run, event_type.stored_op, *statuses)]

    def get_start_event(self, run: str) -> RunStarted:
        return RunStarted(*self._run_query("SELECT * FROM rows WHERE run = ? ORDER BY seq LIMIT 1", run)[0])

    def get_last_event(self, run: str) -> AnyEvent:
        return self._select_events("run = ? ORDER BY seq DESC LIMIT 1", run)[0]

    def get_last_seq(self, run: str) -> int:
        """Return 0 if there is no such run."""
        return int(self._run_query("SELECT coalesce(max(seq), 0) FROM rows WHERE run = ?", run)[0][0])

    def find_cached_pass(self, run: str, key: str) -> PassRecorded | None:
        rows = self._run_query(
            "SELECT * FROM rows WHERE op = 'pass' AND digest = ? AND +run = ? LIMIT 1", key, run
        )
        return PassRecorded(*rows[0]) if rows else None

    def list_active_runs(self) -> list[RunRecord]:
        """Return the runs that are live, or whose cleanup has not finished."""
        return self._select_runs("swept = 0 ORDER BY rowid")

    def list_finished_runs(self) -> list[RunRecord]:
        return self._select_runs("swept = 1 ORDER BY rowid")

    def list_recent_runs(self, max_count: int) -> list[RunRecord]:
        return self._select_runs("1 ORDER BY rowid DESC LIMIT ?", max_count)

    def find_runs_by_prefix(self, prefix: str) -> list[RunRecord]:
        return self._select_runs("id >= ? AND id < ? LIMIT 5", prefix, prefix + "~")

    def list_plan_runs(self, plan: str, git_dir: str) -> list[RunRecord]:
        """Return the runs of `plan` in one repository, newest first."""
        return self._select_runs("plan = ? AND git_dir = ? ORDER BY epoch DESC", plan, git_dir)

    def list_plan_runs_elsewhere(self, plan: str, git_dir: str, max_count: int) -> list[RunRecord]:
        """Return the runs of `plan` in repositories other than `git_dir`, newest first."""
        return self._select_runs(
            "plan = ? AND git_dir != ? ORDER BY rowid DESC LIMIT ?", plan, git_dir, max_count
        )

    def list_newest_plan_runs(self, plan: str) -> list[RunRecord]:
        """Return the newest run of `plan` in each repository that has a plan of that name."""
        newest = "SELECT git_dir, max(epoch) FROM runs WHERE plan = ?1 GROUP BY git_dir"
        return self._select_runs(f"plan = ?1 AND (git_dir, epoch) IN ({newest})", plan)

    def has_ended(self, run: str) -> bool:
        return bool(self._select_runs("id = ? AND ending IS NOT NULL", run))

    def _select_events(self, condition: str, *values: object) -> list[AnyEvent]:
        rows = self._run_query(f"SELECT * FROM rows WHERE {condition}", *values)
        return [get_event_type(*row[4:6])(*row) for row in rows]

    def _select_runs(self, condition: str, *values: object) -> list[RunRecord]:
        return list(map(RunRecord._make, self._run_query(f"SELECT * FROM runs WHERE {condition}", *values)))

    def _run_query(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._lock, self._detect_corruption():
            return self._db.execute(query, values).fetchall()
