"""A TPU pod is one machine to the cloud and to the journal, so one link stands for all its hosts."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from hunter.jobs import nodes
from hunter.jobs.link import Link, Phase, Progress, Report, Results, Sink
from hunter.model import Resource
from hunter.support.tasks import gather_whole

T = TypeVar("T")

_LAST_BYTES = 2000
# The pod stands as that one of its hosts which comes first here. A success comes last.
_ENDS_THE_REST = (Phase.REBOOTED, Phase.EXITED, Phase.UNSTARTED)
_ORDER = (*_ENDS_THE_REST, Phase.KILLED, Phase.ABSENT, Phase.RUNNING)


class PodLink:
    def __init__(self, pod: Resource, connect: Callable[[Resource], Link]) -> None:
        self.machine = pod
        self._hosts = [connect(pod.host(rank)) for rank in range(len(pod.hosts))]
        self.writes_files = self._hosts[0].writes_files
        self._followed, self._leader = "", 0
        self._tails: dict[int, bytes] = {}

    async def _each(self, call: Callable[[int, Link], Awaitable[T]]) -> list[T]:
        """All calls have ended by the time that it raises, so they can be repeated."""
        for rank, host in enumerate(self._hosts):
            host.machine = self.machine.host(rank)
        return await gather_whole(call(rank, host) for rank, host in enumerate(self._hosts))

    async def open(
        self, look: Callable[[], Awaitable[Resource]], timeout_s: float, on_wait: Callable[[str], None]
    ) -> None:
        async def look_at(rank: int) -> Resource:
            return (await look()).host(rank)

        await self._hosts[0].open(look, timeout_s, on_wait)  # a first login may make and install the key
        await self._each(lambda rank, host: host.open(partial(look_at, rank), timeout_s, on_wait))

    async def has_driver(self) -> bool:
        return True

    async def upload(self, unsafe: Collection[str], progress: Progress) -> list[str]:
        warnings = await self._each(lambda _, host: host.upload(unsafe, progress))
        return _by_node(warnings)

    async def start(
        self,
        name: str,
        words: Sequence[str],
        env: Mapping[str, str],
        item: int | None,
        unsafe: Collection[str],
    ) -> None:
        addresses = [host.internal_ip or "" for host in self.machine.hosts]

        def env_of(rank: int) -> dict[str, str]:
            told = nodes.variables(rank, addresses, has_gpus=False) if item else {}
            return {**told, **env, "HUNTER_INDEX": str(rank), "HUNTER_NODES": str(len(addresses))}

        await self._each(lambda rank, host: host.start(name, words, env_of(rank), item, unsafe))

    async def follow(self, name: str, log: Path | None, show: Sink, *, wait: bool = True) -> Report:
        """One host is waited for, and the others are only asked. Without `wait` nothing is ended."""
        if name != self._followed:
            self._followed, self._leader, self._tails = name, 0, {}

        async def follow(rank: int, host: Link, *, waits: bool = False) -> Report:
            async def take(data: bytes) -> None:
                self._tails[rank] = (self._tails.get(rank, b"") + data)[-_LAST_BYTES:]
                if rank == 0:
                    await show(data)

            return await host.follow(name, log and log.parent / str(rank + 1) / log.name, take, wait=waits)

        await follow(self._leader, self._hosts[self._leader], waits=wait)
        reports = await self._each(follow)
        if log and self.writes_files:
            with suppress(OSError):
                log.symlink_to(Path("1", log.name))
        running = [rank for rank, report in enumerate(reports) if report.phase is Phase.RUNNING]
        self._leader = min(running, default=0)
        troubled = [rank for rank, report in enumerate(reports) if report.exit_code != 0]
        worst = min(troubled, key=lambda rank: _ORDER.index(reports[rank].phase), default=0)
        if wait and troubled and reports[worst].phase in _ENDS_THE_REST:
            await self._each(lambda rank, host: host.stop(name) if rank in troubled else asyncio.sleep(0))
            await self._each(follow)
            if worst and (tail := self._tails.pop(worst, None)):
                await show(nodes.last_lines(worst, tail))
        return reports[worst]

    async def stop(self, name: str) -> None:
        await self._each(lambda _, host: host.stop(name))

    async def forget(self, name: str) -> None:
        await self._each(lambda _, host: host.forget(name))

    async def results(self, name: str) -> Results:
        found = await self._each(lambda _, host: host.results(name))
        return Results(
            size=sum(each.size for each in found),
            missing=[path for path in found[0].missing if all(path in each.missing for each in found)],
            unreadable=[path for each in found for path in each.unreadable],
            left_out=_by_node([each.left_out for each in found]),
            written=sorted({path for each in found for path in each.written}),
        )

    async def fetch(self, name: str, folder: Path, size: int, progress: Progress) -> list[str]:
        moved: dict[int, int] = {}

        def add_up(rank: int, done: int, _: int) -> None:
            moved[rank] = done
            progress(sum(moved.values()), size)

        return _by_node(
            await self._each(
                lambda rank, host: host.fetch(name, folder / str(rank + 1), size, partial(add_up, rank))
            )
        )

    async def stays_on(self) -> str:
        return await self._hosts[0].stays_on()

    async def has_local_ssd_files(self) -> bool:
        return False

    async def close(self) -> None:
        await self._each(lambda _, host: host.close())


def _by_node(warnings: Sequence[Sequence[str]]) -> list[str]:
    return [f"Node {rank}: {text}" for rank, texts in enumerate(warnings) for text in texts]
