import asyncio
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from hunter.errors import JournalError
from hunter.journal import FileLocks, database, meta, open_journal
from hunter.support.clock import Clock
from tests.world import SINGAPORE, virtual_time


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state" / "hunter.db"


async def test_a_new_journal_is_private_durable_and_keeps_its_identity(path):
    async with open_journal(path, Clock()) as first:
        assert await first.write(lambda tx: tx.value("PRAGMA synchronous")) == 2  # FULL
        assert await first.read(lambda tx: tx.value("PRAGMA journal_mode")) == "wal"
        assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}
    async with open_journal(path, Clock()) as second:
        assert second.uuid == first.uuid


@pytest.mark.parametrize(
    ("sql", "complaint"),
    [
        (None, "not a journal"),
        ("CREATE TABLE recipes (name)", "another program's"),
        (f"PRAGMA application_id = {database.APPLICATION_ID}; PRAGMA user_version = 99", "newer hunter"),
    ],
)
async def test_a_file_that_is_not_ours_to_change_is_refused_untouched(tmp_path, sql, complaint):
    path = tmp_path / "hunter.db"
    if sql:
        with closing(sqlite3.connect(path)) as db:
            db.executescript(sql)
    else:
        path.write_text("shopping list\n" * 100)
    before = path.read_bytes()
    with pytest.raises(JournalError, match=complaint):
        async with open_journal(path, Clock()):
            pass
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


async def test_a_migration_is_applied_whole_or_not_at_all(path, monkeypatch):
    async with open_journal(path, Clock()) as journal:
        await journal.write(meta.put, "key", "1")
    released, step = database.MIGRATIONS, "ALTER TABLE records ADD COLUMN extra;\n"
    monkeypatch.setattr(database, "MIGRATIONS", [*released, f"{step}DROP TABLE nothing;\n"])
    with pytest.raises(JournalError):
        async with open_journal(path, Clock()):
            pass
    monkeypatch.setattr(database, "MIGRATIONS", [*released, step])
    async with open_journal(path, Clock()) as journal:
        assert await journal.read(
            lambda tx: tuple(tx.one("SELECT value, extra FROM meta LEFT JOIN records WHERE key = 'key'"))
        ) == ("1", None)


async def test_a_transaction_is_whole_even_if_its_caller_is_cancelled(path):
    halfway, go_on = threading.Event(), threading.Event()

    def two_steps(tx):
        tx.insert("used_confirmations", token="1")
        halfway.set()
        go_on.wait()
        tx.insert("used_confirmations", token="2")

    def steps(tx):
        return [row[0] for row in tx.all("SELECT * FROM used_confirmations")]

    def fails(tx):
        tx.insert("used_confirmations", token="3")
        raise KeyError

    async with open_journal(path, Clock()) as journal:
        caller = asyncio.create_task(journal.write(two_steps))
        await asyncio.to_thread(halfway.wait)
        assert await journal.read(steps) == []
        caller.cancel()
        go_on.set()
        with pytest.raises(KeyError):
            await journal.write(fails)
        assert await journal.read(steps) == ["1", "2"]


async def test_a_full_disk_is_explained_and_the_journal_works_again_afterwards(path):
    async with open_journal(path, Clock()) as journal:
        await journal.write(lambda tx: tx.value("PRAGMA max_page_count = 1"))
        with pytest.raises(JournalError, match=r"full.*disk has room"):
            await journal.write(meta.put, "key", "x" * 100_000)
        await journal.write(lambda tx: tx.value("PRAGMA max_page_count = 100000"))
        assert await journal.write(meta.put_if_absent, "key", "x")


async def test_many_connections_can_create_and_write_one_journal_at_once(path):
    async def count():
        async with open_journal(path, Clock()) as journal:
            for _ in range(20):
                await journal.write(lambda tx: meta.put(tx, "n", int(meta.get(tx, "n") or 0) + 1))
            return journal.uuid

    assert len(set(await asyncio.gather(*(count() for _ in range(8))))) == 1
    async with open_journal(path, Clock()) as journal:
        assert await journal.read(meta.get, "n") == "160"


def test_a_death_is_noticed_at_once(tmp_path):
    path = tmp_path / "hunter.db"
    script = f"""
import pathlib, sys
from hunter.journal import FileLocks
print(FileLocks(pathlib.Path({str(path)!r})).acquire("it"), flush=True)
sys.stdin.read()
"""
    locks = FileLocks(path)
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        assert child.stdout.readline() == b"True\n"
        assert (locks.is_held("it"), locks.acquire("it")) == (True, False)
        child.kill()
    assert not locks.is_held("it")


@virtual_time
@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE resources SET state = 'surplus', surplus_at = 1 WHERE state = 'kept'",
        "UPDATE resources SET state = 'surplus', surplus_at = 1, kept_at = NULL WHERE state = 'kept'",
        "UPDATE resources SET state = 'pending' WHERE state = 'kept'",
        "UPDATE resources SET state = 'held', surplus_at = NULL, gone_at = NULL WHERE state = 'gone'",
        "UPDATE hunts SET won = won + 1",
        "DELETE FROM resources WHERE state = 'gone'",
    ],
)
async def test_the_schema_itself_keeps_the_promise(world, sql):
    world.stock(SINGAPORE)
    await world.hunt("l4 asia-southeast1")
    with pytest.raises(sqlite3.IntegrityError):
        world.disk.db.execute(sql)


@virtual_time
async def test_old_attempts_are_pruned(world):
    world.set("limits", keep_attempts="1d")
    await world.hunt("l4 asia-southeast1 --once")
    await asyncio.sleep(86400)
    await world.hunt("l4 asia-southeast1-a --once")
    await world.cleanup()
    counts = "SELECT (SELECT count(*) FROM attempts), (SELECT count(*) FROM resources)"
    assert tuple(world.disk.db.execute(counts).fetchone()) == (1, 1)
