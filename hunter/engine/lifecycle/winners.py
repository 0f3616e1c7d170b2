"""Finding what a hunt has won already, before it creates anything.

A resumed hunt may come from a backup and have won since. One with a key may have won in another journal.
"""

import asyncio
import math

from hunter import clouds
from hunter.engine.context import Context
from hunter.engine.hunt import ActiveHunt
from hunter.engine.lifecycle import sweep
from hunter.engine.lifecycle.duties import Duties
from hunter.errors import CloudError, HunterError, Kind
from hunter.journal import hunts, keys, machines
from hunter.model import Hunt, Resource, Status
from hunter.support.tasks import backoff, wait_for

_SHARED_S = 10.0


class MarkedWinners:
    def __init__(self, context: Context, duties: Duties) -> None:
        self._duties = duties
        self._context = context
        self._turn = asyncio.Lock()
        self._listed_at: dict[str, float] = {}  # by provider

    async def recover(self, hunt: ActiveHunt) -> None:
        context, pauses = self._context, backoff(1, 30)
        while not hunt.closed.is_set() and context.clock.now() < hunt.row.deadline:
            try:
                for cloud in clouds.serving(hunt.row.request):
                    await self._list(cloud.name, hunt.entered_at)
                if keys.outlives_journal(hunt.row):
                    await self._take_over(hunt.row)
                hunt.update(await context.journal.read(hunts.get, hunt.id))
                return
            except HunterError as error:
                why = f"Cannot check what it has won: {error}"
                await context.persist(hunts.set_waiting, hunt.id, why, None)
                await wait_for(hunt.closed, next(pauses))

    async def _list(self, name: str, since: float) -> None:
        """Hunts that begin together share one listing."""
        context = self._context
        async with self._turn:
            if name in context.providers and self._listed_at.get(name, -math.inf) < since - _SHARED_S:
                provider, began = context.providers[name], context.clock.monotonic()
                try:
                    listing = await provider.listing(provider.project)
                    await sweep.recover_marked(context, listing)
                    await sweep.record_team(context, listing)
                except CloudError as error:
                    if error.kind is not Kind.REJECTED:  # or waiting would not help
                        raise
                self._listed_at[name] = began

    async def _take_over(self, hunt: Hunt) -> None:
        context = self._context
        found = await context.journal.read(keys.won_elsewhere, hunt, context.people.names(hunt.owner))
        results = await asyncio.gather(*map(self._is_handed_over, found), return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        if won := [machine.id for machine, result in zip(found, results, strict=True) if result]:
            await context.journal.write(keys.take_over, hunt.id, won)
        for machine_id in won:
            self._duties.start(machine_id, "mark")

    async def _is_handed_over(self, machine: Resource) -> bool:
        """A listing can lag behind a delete, and an unmarked machine may be another journal's surplus."""
        if (sighting := await self._context.look(machine)) is None:
            await self._context.journal.write(machines.vanished, machine.id)
            return False
        await self._context.journal.write(machines.observe, [(machine.id, sighting)])
        if sighting.mark and sighting.status is Status.STOPPING:
            raise HunterError(f"{machine.name} is being stopped or deleted.")
        return sighting.mark is not None
