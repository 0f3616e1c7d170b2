"""A journal written by any release opens, whole, in this one."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from hunter.clock import Clock
from hunter.journal import FileLocks, actions, attempts, open_journal, schema, snapshots
from hunter.journal.database import connect

FORMATS = Path(__file__).with_name("formats")
SCHEMA = "SELECT name, sql FROM sqlite_master ORDER BY name"


@pytest.mark.parametrize("version", range(1, len(schema.MIGRATIONS) + 1))
async def test_an_old_journal_opens_whole_and_gains_todays_schema(tmp_path, version):
    path = tmp_path / "hunter.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript((FORMATS / f"{version}.sql").read_text())
    async with open_journal(path, Clock()) as journal:
        won, orphaned = await journal.read(snapshots.recent, None, 10, FileLocks(path))
        outcomes = [attempt.outcome for attempt in await journal.read(attempts.recent, None, 10)]
        assert len(await journal.read(actions.recent, 10)) == 2
        with closing(connect(":memory:")) as fresh:  # so a released migration cannot be edited unnoticed
            assert await journal.read(lambda tx: tx.all(SCHEMA)) == fresh.execute(SCHEMA).fetchall()
    assert (won.hunt.key, won.hunt.request.run_for_s) == ("nightly", 4 * 3600)
    assert [machine.offering.machine_type for machine in won.machines] == ["g2-standard-24"]
    assert (orphaned.orphaned, [resource.state for resource in orphaned.unsettled]) == (True, ["pending"])
    assert outcomes == ["stockout", "won", "duplicate", "pending"]
