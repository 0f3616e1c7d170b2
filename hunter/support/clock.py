"""Time, passed in so that simulations can run it fast and make it jump."""

import asyncio
import time


class Clock:
    """Wall time for what is journalled; the event loop's time for every wait."""

    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return asyncio.get_running_loop().time()


class LoopClock(Clock):
    """Wall time that follows the event loop, which may be a virtual one. Change `epoch` to jump."""

    def __init__(self, epoch: float = 1_800_000_000.0) -> None:
        self.epoch = epoch

    def now(self) -> float:
        return self.epoch + self.monotonic()
