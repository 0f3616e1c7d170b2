"""The demo's machines, which execute nothing and have nothing to fetch."""

import shlex
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from pathlib import Path

from hunter.jobs.link import Phase, Progress, Report, Results, Sink
from hunter.model import Resource


class DemoLink:
    writes_files = False

    def __init__(self, machine: Resource) -> None:
        self.machine = machine
        self._started: dict[str, str] = {}  # the output that each has yet to show

    async def open(
        self, look: Callable[[], Awaitable[Resource]], timeout_s: float, on_wait: Callable[[str], None]
    ) -> None:
        await look()

    async def has_driver(self) -> bool:
        return True

    async def upload(self, unsafe: Collection[str], progress: Progress) -> list[str]:
        return []

    async def start(
        self,
        name: str,
        words: Sequence[str],
        env: Mapping[str, str],
        item: int | None,
        unsafe: Collection[str],
    ) -> None:
        self._started[name] = (
            f"Simulated: nothing was executed. A real machine would run: {shlex.join(words)}\n"
        )

    async def follow(self, name: str, log: Path | None, show: Sink, *, wait: bool = True) -> Report:
        if name not in self._started:
            return Report(Phase.ABSENT)
        if output := self._started[name]:
            self._started[name] = ""
            await show(output.encode(errors="replace"))
        return Report(Phase.EXITED, 0)

    async def stop(self, name: str) -> None:
        """Nothing runs."""

    async def forget(self, name: str) -> None:
        self._started.pop(name, None)

    async def results(self, name: str) -> Results:
        return Results()

    async def fetch(self, name: str, folder: Path, size: int, progress: Progress) -> list[str]:
        return []

    async def stays_on(self) -> str:
        return ""

    async def has_local_ssd_files(self) -> bool:
        return False

    async def close(self) -> None:
        """Nothing is open."""
