"""Checks that a file is a journal which this release may write to. None of them changes the file."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

from crwd.journal.errors import JournalDamagedError, JournalTooNewError

type DamageHandler = Callable[[JournalDamagedError], object]

_CORRUPTION_CODES = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB


def check_integrity(path: Path, max_version: int) -> None:
    """Raise unless `path` is absent or usable. It reads one page, or all if damage was detected before."""
    wal, damage_marker = _get_sibling(path, "-wal"), _get_sibling(path, "-damaged")
    has_wal = wal.exists() and wal.stat().st_size > 0
    if not path.exists():
        if has_wal:
            raise JournalDamagedError(path, "only its -wal file is left")
        return
    if not path.stat().st_size:
        raise JournalDamagedError(path, "the file is empty")
    # A writable connection would checkpoint the WAL into the file when it closed.
    uri = f"{path.as_uri()}?{'mode=ro' if has_wal else 'immutable=1'}"
    with detect_corruption(path), contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
        [[version]] = db.execute("PRAGMA user_version")
        if version > max_version:
            raise JournalTooNewError(path, version, max_version)
        tables = {name for [name] in db.execute("SELECT name FROM sqlite_master")}
        if version < 1 or not tables >= {"rows", "runs"}:
            raise JournalDamagedError(path, "the file is another program's database")
        [[page_size]] = db.execute("PRAGMA page_size")
        if not has_wal and path.stat().st_size % page_size:
            raise JournalDamagedError(path, "the file is truncated")
        if damage_marker.exists():
            [[report]] = db.execute("PRAGMA integrity_check(1)")
            if report != "ok":
                raise JournalDamagedError(path, report.splitlines()[-1])
    damage_marker.unlink(missing_ok=True)


@contextlib.contextmanager
def detect_corruption(path: Path, on_damage: DamageHandler | None = None) -> Iterator[None]:
    """Raise `JournalDamagedError` for a corrupt page.

    With `on_damage`, first leave a marker, which makes the next start check every page, and call it.
    """
    try:
        yield
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _CORRUPTION_CODES:
            raise
        damage = JournalDamagedError(path, str(error))
        if on_damage:
            with contextlib.suppress(OSError):
                _get_sibling(path, "-damaged").touch()
            on_damage(damage)
        raise damage from error


def _get_sibling(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)
