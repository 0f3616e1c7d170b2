"""Two versions on one host."""

import sqlite3
from contextlib import closing

import pytest

from hunter.errors import JournalError
from hunter.journal import FileLocks
from hunter.journal.database import APPLICATION_ID, MIGRATIONS, connect


def test_a_journal_is_not_migrated_under_an_older_hunter(tmp_path):
    path = tmp_path / "hunter.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"{MIGRATIONS[0]}; INSERT INTO processes VALUES ('old', 77, 0);")
        db.executescript(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1")
    (locks := FileLocks(path)).acquire("old")
    with pytest.raises(JournalError, match="process 77"):
        connect(path)
    locks.release("old")
    connect(path).close()
