"""One read that serves every caller waiting for it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from hunter.errors import CloudError
from hunter.support.rate import Bucket

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class _Reading(Generic[T]):
    serial: int
    began_at: float
    result: T | CloudError


class SharedRead(Generic[T]):
    """Runs no task: the first caller in line reads for all, and if it is cancelled the next one does."""

    def __init__(self, read: Callable[[], Awaitable[T]], pace: Bucket | None = None) -> None:
        self._read = read
        self._pace = pace
        self._turn = asyncio.Lock()
        self._begun = 0
        self._latest: _Reading[T] | None = None

    async def get(self, max_age_s: float = 0.0) -> T:
        """The outcome of a read begun after this call, or of a good one begun less than `max_age_s` ago."""
        now = asyncio.get_running_loop().time
        begun, oldest = self._begun, now() - max_age_s

        def usable() -> _Reading[T] | None:
            if (latest := self._latest) is None or latest.serial > begun:
                return latest
            recent = max_age_s > 0 and latest.began_at > oldest
            return latest if recent and not isinstance(latest.result, CloudError) else None

        if (reading := usable()) is None:
            async with self._turn:
                reading = usable() or await self._lead()
        if isinstance(reading.result, CloudError):
            raise reading.result
        return reading.result

    async def _lead(self) -> _Reading[T]:
        if self._pace:
            await self._pace.take()  # before the read counts as begun: all who come meanwhile share it
        self._begun += 1
        began_at = asyncio.get_running_loop().time()
        try:
            self._latest = _Reading(self._begun, began_at, await self._read())
        except CloudError as error:
            self._latest = _Reading(self._begun, began_at, error)
        return self._latest
