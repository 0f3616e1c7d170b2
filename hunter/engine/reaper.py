"""The resources that this process must see kept or gone, one task each."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import structlog

from hunter.engine.context import Context
from hunter.engine.tender import Tender
from hunter.errors import CloudError
from hunter.journal import Tx, hunts, resources
from hunter.model import Order, Request, Resource, names_and_zones
from hunter.tasks import backoff

log = structlog.get_logger()


class Reaper:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._tenders: dict[str, Tender] = {}

    def problem(self, resource: Resource) -> CloudError | None:
        """What the cloud last answered when we tried to get rid of it."""
        tender = self._tenders.get(_key(resource))
        return tender.problem if tender else None

    def describe(self, left: Sequence[Resource]) -> str:
        """For a person who must know what may still be costing money."""
        names = names_and_zones(left)
        problem = next(filter(None, map(self.problem, left)), None)
        cause = f" The cloud said: {problem}" if problem else ""
        return f"Not confirmed gone, and may be costing money: {names}.{cause} `hunter cleanup` carries on."

    def tended(self) -> list[Resource]:
        """From memory, for when the journal cannot be read."""
        return [tender.resource for tender in self._tenders.values()]

    def reap(self, resource: Resource) -> None:
        """Get rid of a resource that no race wants, unless a task is on it already."""
        self.assign(resource, lambda: self.see_off(resource.id))

    def assign(self, resource: Resource, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        key = _key(resource)

        def finished(_: object) -> None:
            del self._tasks[key]
            self._tenders.pop(key, None)

        if key not in self._tasks:
            self._tasks[key] = self._context.tasks.spawn(f"tend {resource.name}", work())
            self._tasks[key].add_done_callback(finished)

    async def run(self, tender: Tender, *, send: bool = False) -> None:
        self._tenders[_key(tender.resource)] = tender
        await tender.run(send=send)

    async def see_off(self, resource_id: int) -> None:
        """Tend from the journal's row. Even a fault of our own must not leave a resource without a task."""
        for pause_s in backoff(2, 60):
            try:
                resource, order = await self._context.journal.read(_load, resource_id)
                return await self.run(Tender(self._context, resource, order))
            except Exception:
                log.exception("tender.crashed", resource=resource_id)
                await asyncio.sleep(pause_s)
        return None


def _key(resource: Resource) -> str:
    return f"{resource.offering.provider}/{resource.project}/{resource.offering.zone}/{resource.name}"


def _load(tx: Tx, resource_id: int) -> tuple[Resource, Order]:
    resource = resources.get(tx, resource_id)
    return resource, Order(hunts.get(tx, resource.hunt_id).request if resource.hunt_id else Request(()))
