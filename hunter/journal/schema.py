"""Applying `migrations/`, which define the journal's tables. A released one is never edited: add another."""

import sqlite3
import uuid
from pathlib import Path

from hunter.errors import JournalError

APPLICATION_ID = 0x47505548  # "GPUH"

_FOLDER = Path(__file__).with_name("migrations")
MIGRATIONS = [(_FOLDER / f"{number}.sql").read_text(encoding="utf-8") for number in (1, 2, 3)]


def version_of(db: sqlite3.Connection, where: str) -> int:
    """The format of a journal, 0 for an empty file. Reads only, and refuses what we must not touch."""
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and (application or tables):
        raise JournalError(f"{where} is another program's database. Set `database` to another file.")
    if version > len(MIGRATIONS):
        raise JournalError(
            f"{where} was written by a newer hunter (format {version}; this one reads up to "
            f"{len(MIGRATIONS)}). Upgrade gpu-hunter."
        )
    return int(version)


def migrate(db: sqlite3.Connection, where: str) -> None:
    """Apply the missing migrations inside the caller's write transaction."""
    for script in MIGRATIONS[version_of(db, where) :]:
        statement = ""
        for line in script.splitlines(keepends=True):  # executescript would commit halfway
            statement += line
            if sqlite3.complete_statement(statement):
                db.execute(statement)
                statement = ""
    db.execute("INSERT OR IGNORE INTO meta VALUES ('uuid', ?)", (str(uuid.uuid4()),))
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
