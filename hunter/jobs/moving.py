"""Taking a job's work out of a zone that will not give its machines back."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from hunter.engine import IMAGING, Plan, labels_of
from hunter.errors import HunterError
from hunter.jobs.assignment import Assignment
from hunter.journal import Tx, copies, hunts, placements
from hunter.model import Hunt, HuntState, Move, Order, Request, Resource, Source, names_and_zones
from hunter.support.tasks import wait_for

LookFirst = Callable[[Resource], Awaitable[bool]]
_LATELY_S = 4 * 3600
_ROUND_S = 120.0  # in which a race has heard from every zone


class Mover:
    """Moves some of a job's machines, which are down and in one zone, together to another.

    Each copy is handed its original's placement and tries as it is kept, so the driver only has to give it a
    worker. Cancelling `run` calls the move off. Whatever happens, no image is left.
    """

    def __init__(self, assignment: Assignment, machines: Sequence[Resource]) -> None:
        self.racing_since: float | None = None
        self._assignment = assignment
        self._context, self._engine = assignment.context, assignment.engine
        self._machines = machines
        self._last: tuple[str, ...] = ()

    def goes_before_a_start(self) -> bool:
        """A zone that keeps preempting goes last, even the machine's own. So does one that broke up a set."""
        since, now = self.racing_since, self._context.clock.monotonic()
        goes_last = len(self._machines) > 1 or self._machines[0].offering.zone in self._last
        return goes_last and (since is None or now - since < _ROUND_S)

    async def run(self, look_first: LookFirst | None = None) -> list[Resource]:
        """The copies, or none if they turn out not to be needed. Raises `HunterError` if it cannot move.

        `look_first` gets a machine with no GPU that has the first one's disk. It says whether to go on.
        """
        moves, job, follower = self._engine.moves, self._assignment.job, self._assignment.follower
        hunt = await self._context.journal.read(hunts.get, job.id)
        request = await self._request(hunt)
        plan = await self._engine.plan(request)
        has_way = bool(plan.offerings or plan.passing)
        if not (has_way or look_first):
            raise HunterError(plan.error or "No other zone has that GPU.")
        follower.warn(f"{names_and_zones(self._machines)} will not start. {IMAGING}")
        self._show("making an image of its disk")
        try:
            async with moves.images(self._machines, request, job.id) as sources:
                if look_first:
                    self._show("reading its disk on a machine with no GPU")
                    async with moves.reader(sources[0], request, job.id) as reader:
                        if not await look_first(reader) or not has_way:
                            return []
                self._show("hunting for a GPU, for a copy of its disk")
                return await self._race(hunt, request, plan, sources)
        finally:
            self._last = ()

    async def _request(self, hunt: Hunt) -> Request:
        """Any tier will do that the request which won the machines allowed."""
        first, journal = self._machines[0], self._context.journal
        request = await self._engine.moves.request(self._machines)
        self._last = await journal.read(placements.unsteady_zones, hunt.id, _LATELY_S)
        if first.hunt_id:
            request = replace(request, tiers=(await journal.read(hunts.request_of, first)).tiers)
        return replace(request, move=Move(first.offering.zone, self._last, hunt.id))

    def _show(self, what: str) -> None:
        for machine in self._machines:
            self._assignment.follower.doing(machine, what)

    async def _race(
        self, hunt: Hunt, request: Request, plan: Plan, sources: Sequence[Source]
    ) -> list[Resource]:
        context, unwanted = self._context, asyncio.Event()

        async def race() -> Hunt:
            row = await context.persist(self._open, hunt, request, plan)
            until = hunt.deadline if hunt.request.run_for_s else None
            self._engine.run_hunt(row, Order(request, until=until), sources=sources)
            while not row.state.ended:
                if await wait_for(unwanted, context.intervals.watch_s):
                    row = await context.persist(hunts.end, row.id, HuntState.CANCELLED)
                else:
                    row = await context.journal.read(hunts.get, row.id)
            self._engine.hunt_changed(row)
            return row

        self.racing_since = context.clock.monotonic()
        task = context.tasks.spawn(f"move for job {hunt.id}", race())
        try:
            row = await asyncio.shield(task)
        finally:
            unwanted.set()
            await asyncio.wait([task])  # so that no copy is kept once the caller has gone on
        if row.state is not HuntState.WON:
            raise HunterError(row.error or f"Hunt {row.id}, which was moving it, was cancelled.")
        return await context.journal.read(copies.won_by, row)

    def _open(self, tx: Tx, job_hunt: Hunt, request: Request, plan: Plan) -> Hunt:
        first = self._machines[0]
        hunt = Hunt(
            text=f"move {' '.join(machine.name for machine in self._machines)} for job {job_hunt.id}",
            request=request,
            owner=first.owner,
            labels=labels_of(first),
            origin=job_hunt.origin,
            wanted=len(self._machines),
            created_at=tx.now,
            deadline=tx.now + self._assignment.timeout_s,
            idle_stop_s=request.idle_stop_s,
            machine_types=plan.machine_types,
            usd_low=plan.usd_low,
            usd_high=plan.usd_high,
            process=self._context.process,
        )
        return hunts.add(tx, hunt, plan.offerings)
