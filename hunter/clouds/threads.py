"""Blocking calls on threads that never hold up an exit."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, whose threads the interpreter would wait for. Cancelled, the work goes on."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[T] = loop.create_future()

    def hand_back(settle: Callable[..., None], outcome: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lambda: None if future.done() else settle(outcome))

    def run() -> None:
        try:
            hand_back(future.set_result, work())
        except Exception as error:
            hand_back(future.set_exception, error)

    threading.Thread(target=run, name="cloud-call", daemon=True).start()
    return await future
