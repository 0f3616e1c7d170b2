"""A journal and process locks without files or threads, for simulations on virtual time."""

import asyncio
import sqlite3
import uuid
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from hunter.journal import Journal
from hunter.journal.database import Connection, connect
from hunter.support.clock import Clock

T = TypeVar("T")


@cache
def _migrated() -> sqlite3.Connection:
    return connect(":memory:")


def _new_journal() -> sqlite3.Connection:
    """A copy of an empty one, as migrating takes longer than most tests."""
    db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    _migrated().backup(db)
    db.row_factory = sqlite3.Row
    db.execute("PRAGMA foreign_keys = ON")
    db.execute("UPDATE meta SET value = ? WHERE key = 'uuid'", (str(uuid.uuid4()),))
    return db


class MemoryDisk:
    """Outlives the simulated processes that use it."""

    def __init__(self) -> None:
        self.db = _new_journal()
        self._locks: set[str] = set()

    async def journal(self, clock: Clock, connection: Connection | None = None) -> Journal:
        journal = Journal("memory", clock, connection or self, connection or self)
        await journal.load_uuid()
        return journal

    async def run(self, job: Callable[[sqlite3.Connection], T]) -> T:
        # As with a real journal, other tasks run on either side of a commit.
        await asyncio.sleep(0)
        result = job(self.db)
        await asyncio.sleep(0)
        return result

    def locks(self) -> "MemoryLocks":
        return MemoryLocks(self._locks)

    def set_writable(self, writable: bool) -> None:
        self.db.execute(f"PRAGMA query_only = {not writable}")


class MemoryLocks:
    """One process's view of locks that all share."""

    def __init__(self, held: set[str]) -> None:
        self._held = held
        self._own: set[str] = set()

    def acquire(self, name: str) -> bool:
        if name in self._held:
            return False
        self._held.add(name)
        self._own.add(name)
        return True

    def release(self, name: str) -> None:
        if name in self._own:
            self._own.remove(name)
            self._held.remove(name)

    def is_held(self, name: str) -> bool:
        return name in self._held

    def descriptor(self, name: str) -> str:
        return name

    def discard(self, name: str) -> None:
        """There is no file to tidy away."""
