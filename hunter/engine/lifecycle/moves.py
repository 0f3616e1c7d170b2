"""Freeing a stopped machine's disk from its zone: an image of it, and machines that boot from the image."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from hunter import clouds
from hunter.clouds.provider import Copies
from hunter.engine.context import Context
from hunter.engine.hunt import ActiveHunt
from hunter.engine.lifecycle import power, sweep
from hunter.engine.lifecycle.resource_task import Loan
from hunter.engine.lifecycle.resource_tasks import ResourceTasks
from hunter.engine.scheduling.plan import Planner
from hunter.errors import CloudError, HunterError, Kind, UsageError
from hunter.journal import hunts
from hunter.model import (
    KEY_LABEL,
    NO_GPU,
    OWNER_LABEL,
    Cause,
    HuntState,
    Move,
    Offering,
    Order,
    Request,
    Resource,
    Source,
    labels_for,
)

IMAGING = "Making an image of its disk, which takes 5 to 10 minutes."
Race = Callable[[], Awaitable[None]]
_IMAGE_TRIES = 4  # Google allows six in an hour
_LASTING = (Kind.REJECTED, Kind.QUOTA, Kind.QUOTA_LIMIT)
_READER_TYPE = "e2-standard-2"
_READER_S = 12 * 3600  # after which the cloud deletes it, should nothing else


def labels_of(machine: Resource) -> tuple[tuple[str, str], ...]:
    """Those that say whose it is, for its image and its copies."""
    return tuple((key, machine.labels[key]) for key in (OWNER_LABEL, KEY_LABEL) if key in machine.labels)


class Moves:
    def __init__(self, context: Context, tasks: ResourceTasks, planner: Planner) -> None:
        self._context = context
        self._tasks = tasks
        self._planner = planner

    def is_possible(self, machine: Resource) -> bool:
        return isinstance(self._context.provider_of(machine), Copies)

    def _provider(self, machine: Resource) -> Copies:
        provider = self._context.provider_of(machine)
        if not isinstance(provider, Copies):
            raise UsageError(f"Only a Compute Engine machine can move, and {machine.name} is not one.")
        return provider

    async def request(self, machines: Sequence[Resource], places: Sequence[str] = ()) -> Request:
        """For copies of these machines of one zone, which move together. Raises `HunterError` if they cannot.

        It has the price limit and the name of the request that won them and, by default, its places.
        """
        first = machines[0]
        [own, *_] = [await self._provider(machine).request_like(machine) for machine in machines]
        like = await self._context.journal.read(hunts.request_of, first)
        return replace(
            own,
            places=tuple(place for place in places or like.places if place not in clouds.places()),
            count=len(machines),
            same_zone=len(machines) > 1,
            max_price=like.max_price,
            idle_stop_s=own.idle_stop_s or like.idle_stop_s,
            parallel=like.parallel,
            prefer=like.prefer,
            name=like.name,
            reservation=like.reservation,
            move=Move(first.offering.zone),
        )

    @asynccontextmanager
    async def images(
        self, machines: Sequence[Resource], request: Request, hunt_id: int
    ) -> AsyncIterator[tuple[Source, ...]]:
        """An image of each stopped machine, deleted after the block. Raises `CloudError` if one fails."""
        async with AsyncExitStack() as loans:
            making = [asyncio.ensure_future(self._image(loans, each, request, hunt_id)) for each in machines]
            try:
                yield tuple(await asyncio.gather(*making))
            finally:
                for task in making:
                    task.cancel()

    async def _image(
        self, loans: AsyncExitStack, machine: Resource, request: Request, hunt_id: int
    ) -> Source:
        context, tries_left = self._context, _IMAGE_TRIES
        while True:
            try:
                machine, _ = await sweep.examine(context, machine.id)
                offering = self._provider(machine).image_of(machine, request.disk_gb or 0)
                image = self._new("image", offering, machine, machine, hunt_id)
                return Source(machine, await self._borrow(loans, image, request))
            except CloudError as error:
                tries_left -= 1
                if error.kind in _LASTING or not tries_left:
                    raise
                await asyncio.sleep(error.retry_after_s or context.limits.retry_after)

    @asynccontextmanager
    async def reader(self, source: Source, like: Request, hunt_id: int) -> AsyncIterator[Resource]:
        """A machine with no GPU that boots from the image, in its region. It is deleted after the block."""
        original = source.machine
        request = Request(
            (NO_GPU,),
            (original.offering.region,),
            machine_type=_READER_TYPE,
            run_for_s=_READER_S,
            then="delete",
            disk_gb=like.disk_gb,
            move=Move(""),
        )
        plan = await self._planner.plan(request)
        failure = HunterError(plan.error or "No zone has a machine with no GPU.")
        async with AsyncExitStack() as loans:
            for plain in plan.offerings:
                offering = self._provider(original).booting_from(plain, source)
                try:
                    new = self._new("reader", offering, original, source.image, hunt_id)
                    reader = await self._borrow(loans, new, request)
                except CloudError as error:
                    failure = error
                else:
                    yield reader
                    return
        raise failure

    def _new(
        self, kind: str, offering: Offering, original: Resource, source: Resource, hunt_id: int
    ) -> Resource:
        context = self._context
        return Resource(
            name=f"{kind}-{hunt_id}-{context.token(6)}",
            project=original.project,
            offering=offering,
            request_id=context.request_id(),
            labels=labels_for(context.journal.uuid, original.owner, hunt_id) | dict(labels_of(original)),
            hunt_id=hunt_id,
            owner=original.owner,
            source_id=source.id,
            folder=original.first_name,
        )

    async def _borrow(self, loans: AsyncExitStack, resource: Resource, request: Request) -> Resource:
        loan = Loan(Order(request))
        loans.callback(loan.returned.set)
        self._tasks.lend(resource, loan)
        return await loan.ready()

    async def copy_while(
        self, starting: Awaitable[None], hunt: ActiveHunt, machine: Resource, start: power.Start, race: Race
    ) -> None:
        """A person's move: once the machine's start has missed, `race` for a copy too."""
        async with asyncio.TaskGroup() as group:
            copying = group.create_task(self._copy(hunt, machine, start, race), name=f"move {machine.name}")
            await starting
            copying.cancel()

    async def _copy(self, hunt: ActiveHunt, machine: Resource, start: power.Start, race: Race) -> None:
        context, request = self._context, hunt.row.request
        await start.missed.wait()
        try:
            await context.persist(hunts.set_waiting, hunt.id, f"{start.obstacle} {IMAGING}", None)
            async with self.images([machine], request, hunt.id) as sources:
                hunt.sources = sources
                await race()
        except HunterError as error:
            why = f"Its disk cannot be moved. {error}"
            hunt.update(await context.persist(hunts.end, hunt.id, HuntState.FAILED, Cause.SETUP, why))
