"""A value that is read from the cloud now and then, once for all who ask at the same time."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import structlog

from hunter.errors import CloudError
from hunter.support.clock import Clock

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
