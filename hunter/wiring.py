"""Builds a service from a config: opens the journal and connects each cloud, or the simulated ones."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from random import SystemRandom
from typing import TYPE_CHECKING, Self

from hunter import clouds
from hunter.clouds.reading import load
from hunter.config import Config
from hunter.engine import Context
from hunter.errors import HunterError, UsageError
from hunter.journal import FileLocks, Tx, meta, open_journal, remote
from hunter.model import Resource, labels_for
from hunter.service import Service
from hunter.support.clock import Clock
from hunter.via import Via
from hunter.watch.notices import daily

if TYPE_CHECKING:
    from hunter.demo.serving import Demo

_PLANTED = "forgotten-l4-"


class Hunter(Service):
    """The service, connected to the clouds that a config names. See docs/python.md."""

    def __init__(self, config: Config, context: Context, demo: "Demo | None") -> None:
        super().__init__(config, context)
        self.via = Via(self, context)
        self._demo = demo

    @classmethod
    @asynccontextmanager
    async def open(
        cls, config: Config | str | Path | None = None, *, demo: bool = False, wind_down: bool = True
    ) -> AsyncIterator[Self]:
        """Open the journal and connect. With no `config`, looks for one as the command line does.

        On the way out it ends its hunts and waits until their duplicates are confirmed gone, or raises
        `UnsettledError`. With `wind_down=False` that is the caller's to do, or else the next process's.
        """
        if not isinstance(config, Config):
            config = await asyncio.to_thread(load, Path(config) if config else None, demo=demo)
        clock = Clock()
        simulated = None
        credentials = clouds.Credentials()
        used = clouds.every()
        async with AsyncExitStack() as stack:
            if demo or config.demo:
                from hunter.demo import serving as demos

                simulated = await stack.enter_async_context(
                    demos.demo(config.model_copy(update={"demo": True}), clock)
                )
                config, credentials = simulated.config, demos.CREDENTIALS
                used = [cloud for cloud in used if cloud.name in demos.CLOUDS]
            journal = await stack.enter_async_context(open_journal(config.database, clock))
            away = {name for run in await journal.read(remote.every) for name in run.clouds.split()}
            context = Context(
                journal,
                FileLocks(config.database),
                {cloud.name: cloud.connect(config, clock, credentials) for cloud in used},
                config.limits,
                clock,
                SystemRandom(),
                tuple(
                    cloud.name for cloud in used if cloud.name in away or cloud.is_set_up(config, credentials)
                ),
            )
            hunter = cls(config, context, simulated)
            stack.push_async_callback(hunter.close)
            try:
                yield hunter
            except BaseException:
                if wind_down:
                    with suppress(HunterError):  # the caller's own error is the one to report
                        await hunter.wind_down()
                raise
            if wind_down:
                await hunter.wind_down()

    async def plant_idle_machine(self, owner: str) -> Resource | None:
        """In the demo, give someone a machine that has been idle for a day, and make their reminder due.

        Each gets one only, so that a newcomer who deletes it finds it gone. Returns it if it is new.
        """
        if self._demo is None:
            raise UsageError("Only the demo can plant a machine. Add `--demo`.")
        machine = None
        if await self.journal.write(_is_newcomer, owner):
            name = _PLANTED + self._context.token(4)
            self._demo.plant_idle(name, labels_for(self.journal.uuid, owner), self.clock.now())
            machine, _ = await self.machines.adopt(name, owner, self.me)
        await self.journal.write(daily.make_due, owner)
        return machine


def _is_newcomer(tx: Tx, owner: str) -> bool:
    """True only the first time that it is asked about this owner."""
    known = (meta.get(tx, "demo_planted") or "").splitlines()
    meta.put(tx, "demo_planted", "\n".join(dict.fromkeys([*known, owner])))
    return owner not in known
