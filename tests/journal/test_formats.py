"""A journal written by any release opens, whole, in this one."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from hunter.journal import FileLocks, actions, attempts, database, jobs, open_journal, placements, snapshots
from hunter.journal.database import connect
from hunter.service import ssh_keys
from hunter.service.messages import CardState, Messages
from hunter.support.clock import Clock
from hunter.watch.notices import outbox
from hunter.watch.notices.kinds import Rendered
from tests.world import ANN

FORMATS = Path(__file__).with_name("formats")
SCHEMA = "SELECT name, sql FROM sqlite_master ORDER BY name"


@pytest.mark.parametrize("version", sorted(path.stem for path in FORMATS.glob("*.sql")))
async def test_an_old_journal_opens_whole_and_gains_todays_schema(tmp_path, version):
    path = tmp_path / "hunter.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript((FORMATS / f"{version}.sql").read_text())
    async with open_journal(path, Clock()) as journal:
        won, orphaned = await journal.read(snapshots.recent, None, 10, FileLocks(path))
        outcomes = [attempt.outcome for attempt in await journal.read(attempts.recent, None, 10)]
        assert len(await journal.read(actions.recent, 10)) == 2
        odds, timings = await journal.read(attempts.results, "gce/g2-standard-24/l4:2/on-demand")
        assert (odds["asia-southeast1-a"].misses, odds["asia-southeast1-b"].hits) == (1, 1) and timings
        with closing(connect(":memory:")) as fresh:  # so a released migration cannot be edited unnoticed
            assert await journal.read(lambda tx: tx.all(SCHEMA)) == fresh.execute(SCHEMA).fetchall()
    assert (won.hunt.key, won.hunt.request.run_for_s) == ("nightly", 4 * 3600)
    assert [machine.offering.machine_type for machine in won.machines] == ["g2-standard-24"]
    assert (orphaned.orphaned, [resource.state for resource in orphaned.unsettled]) == (True, ["pending"])
    assert outcomes == ["stockout", "won", "duplicate", "pending"]


WARNING = {
    "key": "notice-7",
    "run": 1,
    "issued_at": 5,
    "delivered_at": None,
    "stop_sent_at": None,
    "machines": 1,
}
CARD = {"channel": "C1", "ts": "1.2", "moved": True, "announced": [2], "announcements": 1, "announced_at": 3}
LETTER = {
    "owner": "U0ANN",
    "for_team": False,
    "text": "Hi",
    "blocks": [{}],
    "stale_at": None,
    "warns_of_stop": False,
}
MEMOS = [
    ("idle.ready", "2", 1234.5),
    ("on_ready", "2", True),
    ("idle.samples", "2", [[[10, 1.5]], [[10, 2], [20, 3]]]),
    ("notice.alerted", "2", 1),
    ("notice.told", "U0ANN", "2027-01-15"),
    ("notice.stop", "2", WARNING),
    ("notice", "count", 7),
    ("notice", "round", "2027-01-14"),
    ("notice", "held", {"day": "2027-01-15", "since": 99.5}),
    ("slack_outbox", "notice-7", LETTER),
    ("slack_card", "1", CARD | {"end_told": False}),
    ("slack_mark", "hunt", 1),
    ("slack_question", "abc", {"at": 1e12, "user": "U0ANN", "about": {"text": "l4"}}),
    ("confirmation", "abc", True),
    ("ssh_keys", "U0ANN", ["u0ann:ssh-rsa B", "u0ann:ssh-ed25519 A"]),
    ("demo", "idle machine", True),
]


async def test_every_kind_of_memo_in_format_1_reaches_its_table(tmp_path):
    path = tmp_path / "hunter.db"
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript((FORMATS / "1.sql").read_text())
        db.executemany(
            "INSERT INTO memos VALUES (?, ?, ?)", [(*ids, json.dumps(value)) for *ids, value in MEMOS]
        )
    async with open_journal(path, Clock()) as journal:

        async def rows(sql):
            return [tuple(row) for row in await journal.read(lambda tx: tx.all(sql))]

        assert await rows("SELECT id, ready_at FROM resources WHERE hook_started") == [(2, 1234.5)]
        assert await rows("SELECT * FROM use_samples") == [
            (2, "gpu", 10, 1.5),
            (2, "cpu", 10, 2),
            (2, "cpu", 20, 3),
        ]
        assert await rows("SELECT * FROM told_events") == [(2, "alerted", 1)]
        assert await rows("SELECT * FROM reminders") == [("U0ANN", "2027-01-15")]
        assert await rows("SELECT * FROM stop_warnings") == [(2, *WARNING.values())]
        assert await rows("SELECT * FROM used_confirmations") == [("abc",)]
        assert await rows("SELECT restricted, resumable FROM hunts") == [(0, 0), (1, 1)]
        assert dict(await rows("SELECT * FROM meta WHERE key != 'uuid'")) == {
            "notices": "7",
            "round": "2027-01-14",
            "round_held": "2027-01-15 99.5",
            "demo_planted": "yes",
        }
        assert await journal.read(outbox.waiting) == [Rendered("notice-7", **LETTER)]
        assert await journal.read(ssh_keys.lines, ANN) == ["u0ann:ssh-rsa B", "u0ann:ssh-ed25519 A"]
        assert await Messages(journal).recall(ANN, "abc") == {"text": "l4"}
        cards = await Messages(journal).cards()
    assert (cards[1], list(cards)) == (CardState(**CARD), [1, 2])


def test_no_migration_needs_an_sqlite_newer_than_the_first_release_did():
    """That is 3.32. RHEL 9 and Debian 11 have 3.34."""
    newer = re.compile(r"DROP COLUMN|RETURNING|STRICT;|->>|unixepoch|UPDATE [^;(]* FROM ")
    assert not [found for text in database.MIGRATIONS for found in newer.findall(text)]


async def test_a_list_that_format_2_left_running_opens_whole(tmp_path):
    options = {"command": ["go"], "output": "/got", "items": 3, "each": True, "fetch": ["out"], "env": []}
    with closing(sqlite3.connect(path := tmp_path / "hunter.db")) as db, db:
        db.executescript((FORMATS / "2.sql").read_text())
        [(box,)] = db.execute("SELECT id FROM resources WHERE state = 'kept'")
        db.execute("INSERT INTO jobs VALUES (1, ?, 0)", [json.dumps(options | {"rm": True, "retries": 3})])
        items = [(1, "done", 0, 1, "exited"), (2, "running", None, 2, None), (3, "queued", None, 0, None)]
        db.executemany(f"""INSERT INTO items VALUES (1, ?, '["a b"]', ?, ?, ?, 0, {box}, ?)""", items)
        runs = [(1, 5, "exited"), (2, 6, "rebooted"), (2, None, None)]
        db.executemany(f"INSERT INTO tries VALUES (NULL, 1, ?, {box}, 1, 1, 0, ?, ?)", runs)
    async with open_journal(path, Clock()) as journal:
        job = await journal.read(jobs.get, 1)
        found, stake = await journal.read(jobs.items, 1), await journal.read(placements.stake, job, box)
    assert (job.deletes, job.rm, job.retries, job.fetch) == (True, False, None, ("out",))
    assert [(item.number, item.state, item.exit_code, item.tries, item.ending) for item in found] == items
    assert [each.name for each in stake.unsafe] == ["2.1", "2.2"] and stake.open_try.line.text == "'a b'"


async def test_a_list_that_format_3_left_running_opens_whole(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "hunter.db")) as db:
        db.executescript((FORMATS / "3.sql").read_text())
    async with open_journal(path, Clock()) as journal:
        job = await journal.read(jobs.get, 1)
        [machine] = await journal.read(placements.holding, job.id)
        found, stake = (
            await journal.read(jobs.items, 1),
            await journal.read(placements.stake, job, machine.id),
        )
    assert [item.state for item in found] == ["done", "running", "queued"]
    assert [each.name for each in stake.unsafe] == ["2.1", "2.2"]
