"""Opening the journal, and running whole transactions on it."""

import asyncio
import os
import sqlite3
import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast

import aiosqlite

from hunter.errors import JournalError
from hunter.journal.locks import FileLocks
from hunter.support.clock import Clock

APPLICATION_ID = 0x47505548  # "GPUH"

_FOLDER = Path(__file__).with_name("migrations")
MIGRATIONS = [(_FOLDER / f"{number}.sql").read_text(encoding="utf-8") for number in (1, 2, 3)]
P = ParamSpec("P")
T = TypeVar("T")

_BUSY_S = 60.0  # other processes hold the write lock for milliseconds; this outlasts a stalled disk
_BUSY_FIX = "Close any other program that has it open, or resume a suspended hunter."
_STALLED_S = 10.0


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


@dataclass(frozen=True, slots=True)
class Tx:
    """An open transaction, and the time at which it began."""

    db: sqlite3.Connection
    now: float

    def run(self, sql: str, *values: object) -> int:
        """Execute, and return how many rows changed."""
        return self.db.execute(sql, values).rowcount

    def all(self, sql: str, *values: object) -> list[sqlite3.Row]:
        return self.db.execute(sql, values).fetchall()

    def one(self, sql: str, *values: object) -> sqlite3.Row | None:
        return next(iter(self.all(sql, *values)), None)

    def value(self, sql: str, *values: object) -> Any:
        row = self.one(sql, *values)
        return row[0] if row else None

    def insert(self, table: str, **columns: object) -> int:
        names, marks = ", ".join(f'"{name}"' for name in columns), ", ".join("?" * len(columns))
        cursor = self.db.execute(f"INSERT INTO {table} ({names}) VALUES ({marks})", tuple(columns.values()))
        return cursor.lastrowid or 0

    def update(self, table: str, row_id: int, **columns: object) -> None:
        changes = ", ".join(f'"{name}" = ?' for name in columns)
        self.run(f"UPDATE {table} SET {changes} WHERE id = ?", *columns.values(), row_id)


class Connection(Protocol):
    async def run(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """Run `job` whole or not at all, even if the caller is cancelled meanwhile."""


class _ThreadedConnection(aiosqlite.Connection):
    """A transaction is one job on aiosqlite's thread.

    Awaiting statement by statement would let tasks share a transaction, let a cancelled one leave it open,
    and hold other processes off the write lock for as long as this event loop is busy.
    """

    async def run(self, job: Callable[[sqlite3.Connection], T]) -> T:
        result: T = await self._execute(job, self._conn)  # type: ignore[no-untyped-call]
        return result


class Journal:
    def __init__(self, where: str, clock: Clock, writer: Connection, reader: Connection) -> None:
        self.where = where
        self.uuid = ""
        self._clock = clock
        self._writer = writer
        self._reader = reader
        self._written = asyncio.Event()
        self._waiting_since: list[float] = []  # of each write under way
        self._write_error: JournalError | None = None
        self._inode = _inode(where)

    @property
    def is_lost(self) -> bool:
        """Whether its file was deleted or replaced. This process can still use it, but no other will."""
        return self._inode is not None and _inode(self.where) != self._inode

    def trouble(self) -> str | None:
        """What is wrong with it just now, with the fix. Never waits."""
        if self.is_lost:
            fix = (
                "Restart the hunter, with a backup if there is one. `hunter cleanup` then lists its machines."
            )
            return f"The journal {self.where} was deleted or replaced. {fix}"
        if self._waiting_since and self._clock.monotonic() - self._waiting_since[0] > _STALLED_S:
            return f"Another process is holding the journal {self.where}, or its disk hangs. {_BUSY_FIX}"
        return str(self._write_error) if self._write_error else None

    async def write(self, job: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `job` as one transaction, on disk before this returns. If cancelled, it may still commit."""

        def changing(tx: Tx) -> tuple[T, bool]:
            before = tx.db.total_changes
            result = job(tx, *args, **kwargs)
            return result, tx.db.total_changes > before

        began = self._clock.monotonic()
        self._waiting_since.append(began)
        try:
            result, changed = await self._transact(self._writer, "BEGIN IMMEDIATE", changing)
        except JournalError as error:
            self._write_error = error
            raise
        finally:
            self._waiting_since.remove(began)
        if changed:  # a transaction that changes nothing succeeds even on a full disk
            self._write_error = None
        self._written.set()
        self._written = asyncio.Event()
        return result

    async def read(self, job: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `job` on one consistent view, without waiting for any writer."""
        return await self._transact(self._reader, "BEGIN", lambda tx: job(tx, *args, **kwargs))

    def next_write(self) -> asyncio.Event:
        """Set by this process's next write. Take it before reading, so that none is missed."""
        return self._written

    async def load_uuid(self) -> None:
        self.uuid = await self.read(lambda tx: tx.value("SELECT value FROM meta WHERE key = 'uuid'"))

    async def _transact(self, connection: Connection, begin: str, job: Callable[[Tx], T]) -> T:
        def whole(db: sqlite3.Connection) -> T:
            with explained(self.where), _transaction(db, begin):
                return job(Tx(db, self._clock.now()))

        return await connection.run(whole)


def _inode(path: str) -> int | None:
    with suppress(OSError):
        return Path(path).stat().st_ino
    return None


@contextmanager
def _transaction(db: sqlite3.Connection, begin: str) -> Iterator[None]:
    db.execute(begin)
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.rollback()


@contextmanager
def explained(where: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise  # our own fault, which no retry or operator can fix
    except (sqlite3.DatabaseError, OSError) as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            fix = (
                "Set `database` to another file or restore a backup; `cleanup` then lists machines as strays."
            )
            raise JournalError(f"{where} is not a journal, or is damaged ({error}). {fix}") from error
        if name.startswith("SQLITE_BUSY"):
            raise JournalError(f"Another process is holding the journal {where}. {_BUSY_FIX}") from error
        fix = "Check that its disk has room, and that the file and its folder can be written."
        raise JournalError(f"Cannot use the journal {where}: {error}. {fix}") from error


def connect(path: Path | str) -> sqlite3.Connection:
    """A connection to a journal in the current format, made or migrated if need be."""
    where = str(path)
    with explained(where):
        if isinstance(path, Path) and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        db = sqlite3.connect(path, timeout=_BUSY_S, isolation_level=None, check_same_thread=False)
        try:
            db.row_factory = sqlite3.Row
            version = version_of(db, where)
            if 0 < version < len(MIGRATIONS) and isinstance(path, Path):
                _require_unused(db, path)
            _use_wal(db)
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA fullfsync = ON")  # macOS does not reach the disk without it
            db.execute("PRAGMA foreign_keys = ON")
            if version < len(MIGRATIONS):
                with _transaction(db, "BEGIN IMMEDIATE"):
                    migrate(db, where)
        except BaseException:
            db.close()
            raise
    return db


def _require_unused(db: sqlite3.Connection, path: Path) -> None:
    """A migration would pull the tables from under an older hunter that is still at work."""
    locks = FileLocks(path)
    pids = [
        str(pid) for process, pid in db.execute("SELECT id, pid FROM processes") if locks.is_held(process)
    ]
    if pids and version_of(db, str(path)) < len(MIGRATIONS):  # another may have just migrated it
        raise JournalError(
            f"An older hunter is still using {path} (process {', '.join(pids)}), so this one cannot "
            "upgrade it. Let that finish, or stop it, and try again."
        )


def _use_wal(db: sqlite3.Connection) -> None:
    # This switch ignores the busy timeout, and several processes may be opening a new journal at once.
    give_up = time.monotonic() + _BUSY_S
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > give_up:
                raise
            time.sleep(0.02)


async def _open(path: Path) -> _ThreadedConnection:
    # Connected first, as aiosqlite leaves its thread behind when a connection fails.
    db = await asyncio.to_thread(connect, path)
    return _ThreadedConnection(lambda: db, iter_chunk_size=64)


@asynccontextmanager
async def open_journal(path: Path, clock: Clock) -> AsyncIterator[Journal]:
    async with await _open(path) as writer, await _open(path) as reader:
        journal = Journal(str(path), clock, cast(Connection, writer), cast(Connection, reader))
        await journal.load_uuid()
        yield journal
