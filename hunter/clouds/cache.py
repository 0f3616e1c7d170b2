"""Reads that serve every caller who waits for them, and values that are kept for a while."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import structlog

from hunter.errors import CloudError
from hunter.support.clock import Bucket, Clock

T = TypeVar("T")

_FAILURE_S = 5.0  # so that a thousand hunts do not each repeat a read that has just failed
log = structlog.get_logger()


class Cached(Generic[T]):
    """With `stale_ok`, a failed refresh gives the last value. Runs no task: the first caller reads."""

    def __init__(
        self, load: Callable[[], Awaitable[T]], ttl_s: float, clock: Clock, *, stale_ok: bool = True
    ) -> None:
        self._load = load
        self._ttl_s = ttl_s
        self._clock = clock
        self._stale_ok = stale_ok
        self._held: T | CloudError | None = None
        self._until = -math.inf
        self._lock = asyncio.Lock()

    @property
    def fresh(self) -> bool:
        return self._clock.monotonic() < self._until

    async def get(self) -> T:
        if not self.fresh:
            await self.refresh()
        if isinstance(self._held, CloudError):
            raise self._held.with_traceback(None)
        assert self._held is not None
        return self._held

    async def refresh(self) -> None:
        """Read it unless it is fresh. A failure is kept for `get`."""
        async with self._lock:
            if self.fresh:
                return
            try:
                self._held, ttl_s = await self._load(), self._ttl_s
            except CloudError as error:
                ttl_s = _FAILURE_S
                if self._stale_ok and self._held is not None and not isinstance(self._held, CloudError):
                    log.warning("cache.refresh_failed", error=str(error))
                else:
                    self._held = error
            self._until = self._clock.monotonic() + ttl_s

    def expire(self, within_s: float = 0.0) -> None:
        self._until = min(self._until, self._clock.monotonic() + within_s)


@dataclass(frozen=True, slots=True)
class _Reading(Generic[T]):
    serial: int
    began_at: float
    result: T | CloudError


class SharedRead(Generic[T]):
    """Runs no task. The first caller in line reads for all; if cancelled, the next caller takes over."""

    def __init__(self, read: Callable[[], Awaitable[T]], pace: Bucket | None = None) -> None:
        self._read = read
        self._pace = pace
        self._turn = asyncio.Lock()
        self._begun = 0
        self._latest: _Reading[T] | None = None

    async def get(self, max_age_s: float = 0.0) -> T:
        """The outcome of a read begun after this call, or of a successful read newer than `max_age_s`."""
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
