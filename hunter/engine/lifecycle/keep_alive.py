"""Keep-alive: bringing back the machines that a cloud took away, and only those."""

from collections.abc import Mapping
from dataclasses import dataclass

import structlog

from hunter.engine.context import Context
from hunter.engine.hunt import ActiveHunt
from hunter.engine.lifecycle import sweep
from hunter.engine.lifecycle.duties import Duties
from hunter.engine.lifecycle.power import Start, Terms
from hunter.engine.lifecycle.resource_tasks import ResourceTasks
from hunter.engine.scheduling.prices import SpotPrices
from hunter.errors import CloudError
from hunter.journal import Tx, machines, resources
from hunter.model import Resource, ResourceState
from hunter.support.tasks import wait_for

log = structlog.get_logger()

_STABLE_S = 900.0  # a machine that lasted this long starts afresh
_LONGEST_PAUSE_S = 600.0


@dataclass(frozen=True, slots=True)
class _Losses:
    count: int
    at: float


class KeepAlive:
    def __init__(
        self,
        context: Context,
        tasks: ResourceTasks,
        duties: Duties,
        hunts: Mapping[int, ActiveHunt],
        prices: SpotPrices,
    ) -> None:
        self._duties = duties
        self._prices = prices
        self._context = context
        self._tasks = tasks
        self._hunts = hunts
        self._restoring: set[int] = set()
        self._losses: dict[tuple[int, int], _Losses] = {}  # by hunt and index

    async def check(self) -> None:
        fleets = {id_: e for id_, e in self._hunts.items() if e.row.request.keep_alive}
        self._losses = {key: losses for key, losses in self._losses.items() if key[0] in fleets}
        if not fleets:
            return
        before = await self._context.journal.read(_machines_of, fleets)
        for hunt_id in fleets.keys() - {machine.hunt_id for machine in before}:
            if not fleets[hunt_id].needed:
                await self._context.journal.write(machines.end_if_empty, hunt_id)
        await sweep.refresh(self._context, [m for m in before if m.state is ResourceState.KEPT])
        after = await self._context.journal.read(lambda tx: [resources.get(tx, m.id) for m in before])
        for machine in after:
            vanished = machine.state is ResourceState.GONE
            down = machine.state is ResourceState.KEPT and machine.status.down
            is_lost = (down or vanished) and not (machine.stays_down or machine.team)
            if is_lost and machine.hunt_id and machine.id not in self._restoring:
                self._restoring.add(machine.id)
                hunt = fleets[machine.hunt_id]
                self._context.tasks.spawn(f"restore {machine.name}", self._restore(hunt, machine))

    async def _restore(self, hunt: ActiveHunt, machine: Resource) -> None:
        provider = self._context.provider_of(machine)
        try:
            # By status alone, a console stop, a shutdown and an expired --for can all look like this.
            if not await self._context.preempted(machine):
                return
            log.warning("machine.preempted", hunt=machine.hunt_id, name=machine.name)
            if await wait_for(hunt.closed, self._pause_s(hunt, machine)):
                return
            if provider.traits.restarts_preempted and machine.state is ResourceState.KEPT:
                terms = Terms.of(hunt.row, self._prices)
                await Start(self._context, machine, hunt.id, hunt.closed, terms=terms).run()
                self._duties.start(machine.id, "stop")  # if a stop met the start
            else:
                await self._replace(hunt, machine)
        except CloudError as error:
            log.warning("keep_alive.delayed", name=machine.name, error=str(error))
        finally:
            self._restoring.discard(machine.id)

    async def _replace(self, hunt: ActiveHunt, machine: Resource) -> None:
        context = self._context
        sighting = await context.look(machine)
        if sighting and not sighting.status.down:
            return
        machine, row = await context.persist(machines.replace_preempted, machine.id, context.process)
        if machine.state is ResourceState.SURPLUS:
            self._tasks.ensure_deleted(machine)
        hunt.update(row)

    def _pause_s(self, hunt: ActiveHunt, machine: Resource) -> float:
        """None the first time; longer each time that the same place in the fleet is lost again soon."""
        key, now = (hunt.id, machine.index), self._context.clock.monotonic()
        last = self._losses.get(key)
        count = last.count + 1 if last and now - last.at < _STABLE_S else 0
        pause_s = min(self._context.limits.retry_after * (2 ** min(count, 10) - 1), _LONGEST_PAUSE_S)
        self._losses[key] = _Losses(count, now + pause_s)
        return float(pause_s)


def _machines_of(tx: Tx, fleets: Mapping[int, ActiveHunt]) -> list[Resource]:
    return [machine for hunt_id in fleets for machine in machines.to_keep_alive(tx, hunt_id)]
