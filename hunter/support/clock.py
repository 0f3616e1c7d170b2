"""Time, passed in so that simulations can run it fast, and pacing calls by it."""

import asyncio
import time

# Calls bunch up between the bucket and the wire, so a burst stays well under one second's worth.
_BURST_S = 0.6
_ROUNDING = 1e-6


class Clock:
    """Wall time for what is journalled; the event loop's time for every wait."""

    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return asyncio.get_running_loop().time()


class Bucket:
    """Deletes and reads `take`, and queue. New creates `try_take`, so they get only what is left."""

    def __init__(self, per_second: float, burst: float | None = None) -> None:
        self.per_second = per_second
        self.within: Bucket | None = None  # a wider limit that each call counts against too
        self._burst = max(1.0, per_second * _BURST_S if burst is None else burst)
        self._tokens = self._burst
        self._at: float | None = None
        self._waiting = 0
        self._turn = asyncio.Lock()

    def available(self) -> int:
        """How many times `try_take` would succeed now."""
        own = max(0, int(self._level() + _ROUNDING) - self._waiting)
        return min(own, self.within.available()) if self.within else own

    def wait_s(self) -> float:
        """Seconds until `try_take` can succeed, if nobody else comes."""
        own_s = (1 + self._waiting - self._level()) / self.per_second
        return max(own_s, self.within.wait_s() if self.within else 0.0)

    def try_take(self) -> bool:
        if not self.available():
            return False
        self._tokens -= 1
        return self.within.try_take() if self.within else True

    async def take(self) -> None:
        self._waiting += 1
        try:
            async with self._turn:
                while (short := 1 - self._level()) > _ROUNDING:
                    await asyncio.sleep(max(short / self.per_second, 0.001))
                if self.within:
                    await self.within.take()
                self._tokens = self._level() - 1
        finally:
            self._waiting -= 1

    def pause(self, seconds: float) -> None:
        """Give nothing out for this long, because the service said to slow down."""
        self._tokens = min(self._level(), 1 - seconds * self.per_second)

    def _level(self) -> float:
        now = asyncio.get_running_loop().time()
        if self._at is not None:
            self._tokens = min(self._burst, self._tokens + (now - self._at) * self.per_second)
        self._at = now
        return self._tokens
