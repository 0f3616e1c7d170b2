"""Runs one task for each resource that this process must see kept or gone."""

import asyncio
from collections.abc import Sequence

import structlog

from hunter.engine.context import Context
from hunter.engine.hunt import Launch
from hunter.engine.lifecycle.duties import Duties
from hunter.engine.lifecycle.resource_task import Ending, Loan, ResourceTask
from hunter.errors import CloudError, Kind
from hunter.journal import Tx, hunts, resources
from hunter.model import Order, Request, Resource, names_and_zones
from hunter.support.tasks import backoff

log = structlog.get_logger()


class ResourceTasks:
    def __init__(self, context: Context, duties: Duties) -> None:
        self._duties = duties
        self._context = context
        self._tasks: dict[str, ResourceTask] = {}

    def ensure_deleted(self, resource: Resource) -> None:
        """For a resource that no hunt wants. Safe to repeat."""
        self.race(resource, None)

    def unsettled(self) -> list[Resource]:
        """From memory, for when the journal cannot be read."""
        return [task.resource for task in self._tasks.values() if task.resource.id]

    def problem(self, resource: Resource) -> CloudError | None:
        """What the cloud last answered when we tried to delete it."""
        task = self._tasks.get(_key(resource))
        return task.problem if task else None

    def describe(self, left: Sequence[Resource]) -> str:
        """For a person who must know what may still be costing money."""
        names = names_and_zones(left)
        problem = next(filter(None, map(self.problem, left)), None)
        cause = f" The cloud said: {problem}" if problem else ""
        return f"Not confirmed gone, and may be costing money: {names}.{cause} `hunter cleanup` carries on."

    def race(self, resource: Resource, launch: Launch | None) -> None:
        """Create a resource, or take up its create. It is kept only if its launch wins."""
        if (key := _key(resource)) in self._tasks:
            if launch:
                launch.drop()
            return
        order = launch.hunt.order_now() if launch else Order(Request(()))
        self._tasks[key] = ResourceTask(self._context, resource, order, launch)
        self._context.tasks.spawn(f"resource {resource.name}", self._run(key))

    def lend(self, resource: Resource, loan: Loan) -> None:
        """Create a resource that is never kept, and delete it once the loan is returned."""
        self._tasks[_key(resource)] = ResourceTask(self._context, resource, loan.order, loan=loan)
        self._context.tasks.spawn(f"resource {resource.name}", self._run(_key(resource)))

    async def _run(self, key: str) -> None:
        """Even a fault of our own must not leave a resource without a task."""
        task, pauses = self._tasks[key], backoff(2, 60)
        is_first = bool(task.launch or task.loan)
        try:
            while True:
                try:
                    if not is_first:
                        row, order = await self._context.journal.read(_load, task.resource.id)
                        task = self._tasks[key] = ResourceTask(self._context, row, order)
                    ending = await task.run()
                    log.debug("resource.settled", name=task.resource.name, ending=ending.name)
                    if ending is Ending.KEPT:
                        self._duties.start(task.resource.id, "mark")
                    return
                except Exception as error:
                    log.exception("resource.crashed", name=task.resource.name)
                    if task.launch:
                        task.launch.hunt.fail(error)
                    if task.loan:
                        task.loan.settle(CloudError(Kind.FAILED, f"The hunter itself failed: {error!r}."))
                    if not task.resource.id:
                        return
                    await asyncio.sleep(0 if is_first else next(pauses))
                    is_first = False
        finally:
            del self._tasks[key]


def _key(resource: Resource) -> str:
    return f"{resource.offering.provider}/{resource.project}/{resource.offering.zone}/{resource.name}"


def _load(tx: Tx, resource_id: int) -> tuple[Resource, Order]:
    resource = resources.get(tx, resource_id)
    return resource, Order(hunts.get(tx, resource.hunt_id).request if resource.hunt_id else Request(()))
