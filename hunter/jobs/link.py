"""What a job needs of one machine. `ssh.SshLink` is the real one, and `DemoLink` the demo's."""

import shlex
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from hunter.errors import HunterError
from hunter.model import Resource

Sink = Callable[[bytes], Awaitable[None]]
Progress = Callable[[int, int], None]  # bytes moved, and bytes in all


class UnreachableError(HunterError):
    """The connection failed. That says nothing of the machine, nor of whether the call took effect."""


class SilentError(HunterError):
    """There has been no answer for too long. What was asked may have been done."""


class Phase(StrEnum):
    ABSENT = "absent"  # never started
    RUNNING = "running"
    EXITED = "exited"
    UNSTARTED = "unstarted"  # its runner ended before the command itself began
    REBOOTED = "rebooted"  # it had not ended when the machine went down
    KILLED = "killed"  # its runner is gone, and left no exit code


class Sign(StrEnum):
    """What the machine noticed about a run."""

    WROTE = "wrote"  # to its folder, before a reboot
    LOG_CUT = "cut"
    DISK_FULL = "full"
    OUT_OF_MEMORY = "oom"


@dataclass(frozen=True, slots=True)
class Report:
    phase: Phase
    exit_code: int | None = None
    signs: frozenset[Sign] = frozenset()


@dataclass(frozen=True, slots=True)
class Results:
    """What there is to fetch of one run. Paths are relative to its folder."""

    size: int = 0
    matches: Sequence[str] = ()  # of the paths to fetch
    missing: Sequence[str] = ()  # the paths to fetch that matched nothing
    unreadable: Sequence[str] = ()
    left_out: Sequence[str] = ()  # a sentence for each kind of link that is not sent
    written: Sequence[str] = ()  # some of what the run wrote, if a path is missing


class Link(Protocol):
    """Every call is safe to repeat. Any `HunterError` but `UnreachableError` would only happen again.

    A `name` stands for one run of one command on this machine. `unsafe` names the runs whose results must be
    set aside, and not erased, when the folder is put back for another.
    """

    machine: Resource  # as last seen, since its address can change
    writes_files: bool  # on this computer

    async def open(
        self, look: Callable[[], Awaitable[Resource]], timeout_s: float, on_wait: Callable[[str], None]
    ) -> None:
        """Wait for the first login, which has its own ways to fail. Later calls connect again as needed."""

    async def has_driver(self) -> bool: ...

    async def upload(self, unsafe: Collection[str], progress: Progress) -> list[str]:
        """What the machine lacks of the job's folder. Returns any warnings."""

    async def start(
        self,
        name: str,
        words: Sequence[str],
        env: Mapping[str, str],
        item: int | None,
        unsafe: Collection[str],
    ) -> None:
        """Start it detached, unless it was ever started. With no `item` it is the set-up's text."""

    async def follow(self, name: str, log: Path | None, show: Sink, *, wait: bool = True) -> Report:
        """Pass on the output that this link has not yet passed on, after a short wait for news."""

    async def stop(self, name: str) -> None:
        """End it and its children, leaving no exit code."""

    async def forget(self, name: str) -> None:
        """So that the name can be started again."""

    async def results(self, name: str) -> Results: ...

    async def fetch(self, name: str, folder: Path, size: int, progress: Progress) -> list[str]:
        """Return once the results and the log are on disk here, with any warnings. Raises if some are not."""

    async def has_local_ssd_files(self) -> bool: ...

    async def stays_on(self) -> str:
        """Why the machine's watcher cannot switch it off. Empty if it has not said so."""

    async def close(self) -> None: ...


class DemoLink:
    """The demo's machines, which execute nothing and have nothing to fetch."""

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
