"""Writing to stdout and stderr from background threads, so that a stalled reader holds nothing up."""

import asyncio
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

_FULL_BYTES = 1 << 20
_DROPPED = b"[Some output was dropped, as nothing was reading it.]\n"

OnError = Callable[[OSError], object]
_queues: dict[int, "_Queue"] = {}  # by descriptor, once started


class _Queue:
    def __init__(self) -> None:
        self.size = 0
        self._items: deque[tuple[int, bytes, OnError | None]] = deque()
        self._changed = threading.Condition()
        self._dropping = False
        threading.Thread(target=self._run, name="output", daemon=True).start()

    def put(self, descriptor: int, data: bytes, on_error: OnError | None, *, droppable: bool) -> None:
        with self._changed:
            drop = droppable and self.size > _FULL_BYTES
            if not (drop and self._dropping):
                self._items.append((descriptor, _DROPPED if drop else data, on_error))
                self.size += len(self._items[-1][1])
            self._dropping = drop
            self._changed.notify_all()

    def drain(self, timeout_s: float | None) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._items, timeout_s)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items)
                descriptor, data, on_error = self._items[0]
            try:
                left = memoryview(data)
                while left:
                    left = left[os.write(descriptor, left) :]
            except OSError as error:
                if on_error:
                    on_error(error)
            with self._changed:
                self._items.popleft()
                self.size -= len(data)
                self._changed.notify_all()


def start() -> None:
    """From now on `write` never blocks. Call `drain` before the process exits or replaces itself."""
    by_file: dict[tuple[int, int], _Queue] = {}  # one terminal or pipe gets one queue, which keeps the order
    for descriptor in {1, 2} - _queues.keys():
        with suppress(OSError):
            file = os.fstat(descriptor)
            key = file.st_dev, file.st_ino
            by_file[key] = by_file.get(key) or _Queue()
            _queues[descriptor] = by_file[key]


def write(file: TextIO, text: str | bytes, on_error: OnError | None = None) -> None:
    """What goes to stderr is dropped while a megabyte is unread. What goes to stdout never is."""
    if (descriptor := _descriptor(file)) in _queues:
        data = text if isinstance(text, bytes) else text.encode(file.encoding, "replace")
        _queues[descriptor].put(descriptor, data, on_error, droppable=descriptor == 2)
        return
    try:
        if isinstance(text, bytes):
            file.buffer.write(text)
        else:
            file.write(text)
        file.flush()
    except OSError as error:
        if on_error:
            on_error(error)


async def room() -> None:
    """For those who write without end: wait while much is still unread."""
    while any(queue.size > _FULL_BYTES / 2 for queue in _queues.values()):
        await asyncio.sleep(0.02)


def drain(timeout_s: float | None = None) -> None:
    for queue in _queues.values():
        queue.drain(timeout_s)


def _descriptor(file: TextIO) -> int:
    """-1 for a stand-in, such as the one through which a live display prints above itself."""
    return file.fileno() if file in (sys.__stdout__, sys.__stderr__) else -1
