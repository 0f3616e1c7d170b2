"""Finishing what was left unfinished: recovery, sweeps, and waiting until all is settled."""

import asyncio
from collections.abc import Collection

import structlog

from hunter.config import Config
from hunter.engine import Engine, Sweep, sweep
from hunter.errors import HunterError, UnsettledError
from hunter.journal import actions, attempts, machines, processes
from hunter.model import Action, ResourceState
from hunter.service.hunts import Hunts

log = structlog.get_logger()

_BOT_LOCK = "bot"
_DECIDE_S = 30.0


class Upkeep:
    def __init__(self, config: Config, engine: Engine, hunts: Hunts) -> None:
        self._config = config
        self._engine = engine
        self._context = engine.context
        self._journal = engine.context.journal
        self._hunts = hunts

    async def recover(self) -> None:
        """Take over from dead processes. Begin hunts first, so that resumed ones keep their attempts."""
        await self._engine.recover()

    async def look_around(self, *, unmanaged: bool = False) -> Sweep:
        """Strays, doubtful resources and, if asked, other people's GPU machines. Deletes nothing."""
        return await sweep.sweep(self._context, None, unmanaged=unmanaged)

    async def clean_up(self) -> Sweep:
        """Begin to delete all that should be gone, and return what is a person's to decide."""
        await self._engine.recover()
        await self._until_decided()
        found = await sweep.sweep(self._context, self._engine.reaper)
        while await self._journal.write(attempts.prune, self._config.limits.keep_attempts):
            await asyncio.sleep(0.05)  # other processes get their turn at the write lock
        return found

    async def settle(self, hunt_ids: Collection[int] = (), timeout_s: float | None = None) -> None:
        """Wait until all that this process, or these hunts, should be rid of is confirmed gone.

        Raises `UnsettledError`, naming what is left, after `limits.settle_timeout`.
        """
        context = self._context
        give_up_at = context.clock.monotonic() + (
            self._config.limits.settle_timeout if timeout_s is None else timeout_s
        )
        while True:
            written = self._journal.next_write()
            left = await self._journal.read(processes.outstanding, context.process, hunt_ids)
            late = context.clock.monotonic() >= give_up_at
            if left and late:
                raise UnsettledError(self._engine.reaper.describe(left))
            if not left and (late or not self._engine.is_winding_down()):
                return
            dead = await self._journal.read(processes.dead, context.locks) if hunt_ids else []
            if dead:
                await self._engine.recover()
            await context.until_changed(written)

    def keep_recovering(self) -> None:
        """For a process that stays up: go on taking over from those that die."""
        self._engine.repeat("recover", self._context.intervals.recover_s, self._engine.recover)

    async def serve_bot(self) -> None:
        """Become this journal's one bot: resume its hunts, and recover and sweep until the service closes."""
        if not self._context.locks.acquire(_BOT_LOCK):
            raise HunterError(f"Another bot is running on {self._journal.where}. Stop it first.")
        await self._take_over()
        self._engine.repeat("recover", self._context.intervals.recover_s, self._take_over)
        self._engine.repeat("sweep", self._context.intervals.sweep_s, self._sweep)

    def release_bot(self) -> None:
        self._context.locks.release(_BOT_LOCK)

    async def audit(self, limit: int = 100) -> list[Action]:
        """Who did what, oldest first."""
        return await self._journal.read(actions.recent, limit)

    async def _until_decided(self) -> None:
        """What a dead process left long ago takes a look at the cloud to prove surplus or doubtful."""
        context = self._context
        give_up_at = context.clock.monotonic() + min(_DECIDE_S, self._config.limits.settle_timeout)
        while context.clock.monotonic() < give_up_at:
            written = self._journal.next_write()
            left = await self._journal.read(processes.outstanding, context.process, ())
            if all(resource.state is ResourceState.SURPLUS for resource in left):
                return
            await context.until_changed(written)

    async def _take_over(self) -> None:
        await self._hunts.resume_from_slack()
        await self._engine.recover()

    async def _sweep(self) -> None:
        problems = await sweep.refresh(self._context, await self._journal.read(machines.kept))
        for problem in dict.fromkeys(problems + (await self.clean_up()).problems):
            log.warning("sweep.incomplete", problem=problem)
