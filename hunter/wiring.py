"""Builds a service from a config. Nothing else knows the concrete providers or the simulated clouds."""

import asyncio
import importlib
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from random import SystemRandom
from typing import TYPE_CHECKING, Self

from hunter.clock import Clock
from hunter.config import Config, load
from hunter.config.gce import GceConfig
from hunter.engine import Context
from hunter.engine.dispatcher import labels_for
from hunter.errors import HunterError, UsageError
from hunter.journal import FileLocks, open_journal
from hunter.machines import daily
from hunter.model import Resource
from hunter.provider import Provider
from hunter.providers.gce import GceProvider
from hunter.providers.google_auth import GoogleAuth
from hunter.providers.tpu import TpuProvider
from hunter.providers.vast import Offer, VastProvider
from hunter.service import Service

if TYPE_CHECKING:
    from hunter.sim.demo import Demo

_PLANTED = "forgotten-l4-"


class Hunter(Service):
    """The service, connected to the clouds that a config names. See docs/python.md."""

    def __init__(self, config: Config, context: Context, vast: VastProvider, demo: "Demo | None") -> None:
        super().__init__(config, context)
        self._vast = vast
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
        clock, simulated = Clock(), None
        auth, vast_key = GoogleAuth(), os.environ.get("VAST_API_KEY")
        async with AsyncExitStack() as stack:
            if demo or config.demo:
                from hunter.sim import demo as demos  # a real run never loads the simulator
                from hunter.sim import server

                simulated = await stack.enter_async_context(
                    demos.demo(config.model_copy(update={"demo": True}), clock)
                )
                config, auth, vast_key = simulated.config, GoogleAuth(server.TOKEN), server.TOKEN
            vast = VastProvider.connect(config, vast_key, clock)
            providers: list[Provider] = [
                GceProvider.connect(config, auth, clock),
                TpuProvider.connect(config, auth, clock),
                vast,
            ]
            context = Context(
                await stack.enter_async_context(open_journal(config.database, clock)),
                FileLocks(config.database),
                {provider.name: provider for provider in providers},
                config.limits,
                clock,
                SystemRandom(),
                _searched(config, has_vast_key=bool(vast_key)),
            )
            hunter = cls(config, context, vast, simulated)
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

    @staticmethod
    def warm_up() -> None:
        """Import Google's SDK now. Left until its first use, that stalls the event loop for seconds."""
        importlib.import_module("hunter.providers.gce.clients")

    async def offers(
        self, query: str | None = None, order: str | None = None, disk_gb: int | None = None, limit: int = 64
    ) -> list[Offer]:
        """What Vast.ai has for rent."""
        return await self._vast.offers(query, order, disk_gb, limit)

    async def plant_idle_machine(self, owner: str) -> Resource:
        """In the demo, give someone a machine that has been idle for a day, and make their reminder due.

        While they have that machine, no other is planted.
        """
        if self._demo is None:
            raise UsageError("Only the demo can plant a machine. Add `--demo`.")
        owned = (await self.machines.list(owner, check=False)).machines
        machine = next((each for each in owned if each.name.startswith(_PLANTED)), None)
        if machine is None:
            name = _PLANTED + self._engine.context.token(4)
            self._demo.plant_idle(name, labels_for(self.journal.uuid, owner), self.clock.now())
            machine, _ = await self.machines.adopt(name, owner, self.me)
        await self.journal.write(daily.make_due, owner)
        return machine


def _searched(config: Config, *, has_vast_key: bool) -> tuple[str, ...]:
    """The clouds in which to look for our label even though this journal has made nothing there."""
    names = []
    if config.gce.project:
        names.append("gce")
        # A config that points Compute Engine at a stand-in does not mean the real Cloud TPU.
        if config.gce.endpoint == GceConfig().endpoint or "endpoint" in config.tpu.model_fields_set:
            names.append("tpu")
    if has_vast_key and "vast" in config.model_fields_set:  # a key alone may be there for other tools
        names.append("vast")
    return tuple(names)
