"""Which processes are alive, by locks that the operating system drops the moment their holder dies."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Protocol

from hunter.errors import JournalError


class Locks(Protocol):
    def acquire(self, name: str) -> bool:
        """Hold `name` until `release` or death. False if another holds it."""

    def release(self, name: str) -> None: ...

    def is_held(self, name: str) -> bool: ...

    def descriptor(self, name: str) -> int:
        """Of a lock that is held. A child that inherits it holds the lock too, until it ends."""

    def discard(self, name: str) -> None:
        """Tidy away a name that will never be acquired again."""


@asynccontextmanager
async def holding(locks: Locks, name: str) -> AsyncIterator[None]:
    """Waits for whoever has it."""
    while not locks.acquire(name):
        await asyncio.sleep(0.1)
    try:
        yield
    finally:
        locks.release(name)


class FileLocks:
    """`flock` on files beside the journal. A child process inherits only one that is passed to it."""

    def __init__(self, journal: Path) -> None:
        real = journal.resolve()  # two paths to one journal must share their locks
        self._folder = real.with_name(f"{real.name}.locks")
        self._held: dict[str, int] = {}

    def acquire(self, name: str) -> bool:
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            descriptor = os.open(self._folder / name, os.O_CREAT | os.O_RDWR, 0o600)
            if _try_lock(descriptor, fcntl.LOCK_EX):
                self._held[name] = descriptor
                return True
        except OSError as error:
            fix = "The journal's folder must be writable, and on a local disk."
            raise JournalError(f"Cannot take a lock in {self._folder}: {error.strerror}. {fix}") from error
        os.close(descriptor)
        return False

    def release(self, name: str) -> None:
        if name in self._held:
            os.close(self._held.pop(name))

    def descriptor(self, name: str) -> int:
        return self._held[name]

    def is_held(self, name: str) -> bool:
        try:
            with (self._folder / name).open("rb") as file:
                return not _try_lock(file.fileno(), fcntl.LOCK_SH)
        except FileNotFoundError:
            return False
        except OSError:
            return True  # unknown is not dead

    def discard(self, name: str) -> None:
        with suppress(OSError):
            (self._folder / name).unlink()


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
