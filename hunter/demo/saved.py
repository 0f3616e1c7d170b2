"""A simulated cloud kept in a file, so that it outlasts a command and several can share it."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from hunter.clouds.transport import Call, Reply
from hunter.demo.network import NotYet
from hunter.demo.truth import SimulatedCloud

C = TypeVar("C", bound=SimulatedCloud)


class Saved(Generic[C]):
    def __init__(self, path: Path, load: Callable[[str], C], make: Callable[[], C]) -> None:
        self._path = path
        self._load = load
        self._make = make
        self._cloud: C | None = None
        self._text = ""

    def kind(self, call: Call) -> str:
        if self._cloud is None:
            self._cloud = self._make()
        return self._cloud.kind(call)

    def handle(self, call: Call, now: float) -> Reply | NotYet:
        with self.open() as cloud:
            return cloud.handle(call, now)

    @contextmanager
    def open(self) -> Iterator[C]:
        """The cloud, to this process alone until the block ends. Do not await inside it."""
        with self._path.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            text = self._path.read_text() if self._path.exists() else ""
            if self._cloud is None or text != self._text:
                try:
                    self._cloud = self._load(text)
                except ValueError:  # new, or from a version that kept other things: only a demo is lost
                    self._cloud = self._make()
            yield self._cloud
            self._text = self._cloud.dump()
            if self._text != text:
                fresh = self._path.with_suffix(".new")
                fresh.write_text(self._text)
                fresh.replace(self._path)
