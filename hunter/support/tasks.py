"""Owning background tasks, and the small waits that asyncio lacks."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import structlog

from hunter.errors import HunterError

T = TypeVar("T")
log = structlog.get_logger()


class Tasks:
    """Holds named tasks. Unlike in a `TaskGroup`, one that crashes is reported and the others go on."""

    def __init__(self) -> None:
        self._tasks: dict[asyncio.Task[Any], None] = {}  # ordered, so that simulations replay exactly

    def spawn(self, name: str, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work, name=name)
        self._tasks[task] = None
        task.add_done_callback(self._finished)
        return task

    async def finish(self, name: str, work: Coroutine[Any, Any, T]) -> T:
        """Await `work`, which goes on to its end even if the caller is cancelled."""

        async def caught() -> T | HunterError:
            try:
                return await work
            except HunterError as error:  # the caller's to handle, and no crash
                return error

        result = await asyncio.shield(self.spawn(name, caught()))
        if isinstance(result, HunterError):
            raise result
        return result

    async def close(self) -> None:
        while tasks := list(self._tasks):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        del self._tasks[task]
        if not task.cancelled() and (error := task.exception()):
            log.error("task.crashed", task=task.get_name(), exc_info=error)


async def wait_for(event: asyncio.Event, timeout_s: float | None) -> bool:
    """Wait until `event` is set or the time is up, and say whether it is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            await event.wait()
    return event.is_set()


async def wait_for_any(*events: asyncio.Event) -> None:
    if not any(event.is_set() for event in events):
        waits = [asyncio.ensure_future(event.wait()) for event in events]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()


async def gather_whole(works: Iterable[Awaitable[T]]) -> list[T]:
    """As `asyncio.gather`, but all of them have ended by the time that it raises."""
    tasks = [asyncio.ensure_future(work) for work in works]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


async def in_thread(work: Callable[..., T], *args: object) -> T:
    """A slow disk must not hold up the hunt. A cancelled caller waits, as it may close the file next."""
    task = asyncio.ensure_future(asyncio.to_thread(work, *args))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise


def backoff(first_s: float, longest_s: float) -> Iterator[float]:
    """Pauses that grow by half each time, without end."""
    while True:
        yield first_s
        first_s = min(first_s * 1.5, max(first_s, longest_s))


async def unless(work: Awaitable[T], interruption: Awaitable[object]) -> "asyncio.Future[T]":
    """Returns `work` once it has ended, or has been cancelled because the other ended first."""
    working, interrupting = asyncio.ensure_future(work), asyncio.ensure_future(interruption)
    try:
        await asyncio.wait([working, interrupting], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        interrupting.cancel()
        await asyncio.gather(working, interrupting, return_exceptions=True)
    if not interrupting.cancelled():
        interrupting.result()
    return working
