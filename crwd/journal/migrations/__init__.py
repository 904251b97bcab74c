"""Numbered upgrades of the journal. Each takes it from one format to the next.

A migration imports no model, since the models change after it is written. It keeps each row's seq, op,
status, step and digest, so that no step runs again.
"""

import sqlite3
from collections.abc import Callable

from crwd.journal.migrations import format_2

# The first entry upgrades format 1.
MIGRATIONS: tuple[Callable[[sqlite3.Connection], None], ...] = (format_2.upgrade_rows,)
FORMAT = len(MIGRATIONS) + 1


def migrate_journal(db: sqlite3.Connection, version: int) -> None:
    """Upgrade `db` from `version` to `FORMAT`, in one transaction."""
    if version == FORMAT:
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        for migration in MIGRATIONS[version - 1 :]:
            migration(db)
        db.execute(f"PRAGMA user_version = {FORMAT}")
