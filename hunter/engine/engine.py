"""One process's engine: its hunts, its background work, and taking over from processes that died."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import structlog

from hunter import clouds
from hunter.engine.context import Context
from hunter.engine.dispatcher import Dispatcher
from hunter.engine.hunt import ActiveHunt
from hunter.engine.lifecycle import power, sweep
from hunter.engine.lifecycle.duties import Duties
from hunter.engine.lifecycle.keep_alive import KeepAlive
from hunter.engine.lifecycle.moves import Moves
from hunter.engine.lifecycle.resource_tasks import ResourceTasks
from hunter.engine.runner import HuntRunner, RaisePrice
from hunter.engine.scheduling import policy
from hunter.engine.scheduling.availability import Availability
from hunter.engine.scheduling.plan import Plan, Planner
from hunter.engine.scheduling.prices import SpotPrices
from hunter.errors import CloudError, HunterError, JournalError
from hunter.journal import duties, hunts, keys, processes, pruning, resources
from hunter.model import Cause, Hunt, HuntState, Offering, Order, Request, Resource, Source, names_and_zones

log = structlog.get_logger()

_NEW_S = 5.0  # a hunt that is older when it begins to run has been run before


class Engine:
    def __init__(self, context: Context, raise_price: RaisePrice) -> None:
        self.registered = False
        self._raise_price = raise_price
        self._context = context
        self._hunts: dict[int, ActiveHunt] = {}
        self._prices = SpotPrices(context)
        self._planner = Planner(context, self._prices)
        self._availability = Availability(context)
        self._duties = Duties(context)
        self._winners = sweep.MarkedWinners(context, self._duties)
        self._tasks = ResourceTasks(context, self._duties)
        self.moves = Moves(context, self._tasks, self._planner)
        self._dispatcher = Dispatcher(context, self._availability, self._tasks, self._hunts)
        self._registering = asyncio.Lock()
        self._revision = 0
        self._trouble_said: str | None = None
        self._has_hunts = asyncio.Event()

    # The process

    async def register_process(self) -> None:
        """Must come before any row names this process. Commands that only read never need it."""
        context = self._context
        async with self._registering:
            if self.registered:
                return
            context.locks.acquire(context.process)
            await self._heartbeat()
            self._revision = await context.journal.read(hunts.revision)
            self.registered = True
        intervals = context.intervals
        keep_alive = KeepAlive(context, self._tasks, self._duties, self._hunts, self._prices)
        context.tasks.spawn("dispatcher", self._dispatcher.run())
        self.repeat("watch", intervals.watch_s, self._watch, when=self._has_hunts)
        self.repeat("heartbeat", intervals.heartbeat_s, self._heartbeat)
        self.repeat("trouble", intervals.heartbeat_s, self._report_trouble)
        self.repeat("keep-alive", intervals.keep_alive_s, keep_alive.check, when=self._has_hunts)
        self.repeat("prune", intervals.sweep_s, self.prune, when=self._has_hunts)

    def repeat(
        self,
        name: str,
        every_s: float,
        job: Callable[[], Awaitable[object]],
        when: asyncio.Event | None = None,
    ) -> None:
        """Run `job` from time to time until the engine closes. One failure does not stop the next run."""

        async def loop() -> None:
            while True:
                await asyncio.sleep(every_s)
                if when:
                    await when.wait()
                try:
                    await job()
                except HunterError as error:
                    log.warning("upkeep.failed", job=name, error=str(error))
                except Exception:
                    log.exception("upkeep.crashed", job=name)

        self._context.tasks.spawn(name, loop())

    async def recover(self) -> None:
        """Delete what dead processes left unkept, and end or pause their hunts."""
        await self.register_process()
        context = self._context
        for process in await context.journal.write(processes.inherit, context.process, context.locks):
            log.info("process.inherited", process=process)
            context.locks.discard(process)
        for resource in await context.journal.read(processes.unsettled, context.process):
            self.ensure_deleted(resource)
        await self._start_duties()

    async def _start_duties(self) -> None:
        for duty in await self._context.journal.read(duties.of_process, self._context.process):
            self.start_duty(duty.resource_id, duty.kind)

    async def prune(self) -> None:
        while await self._context.journal.write(pruning.prune, self._context.limits.keep_attempts):
            await asyncio.sleep(0.05)  # other processes get their turn at the write lock

    async def close(self, *, retire: bool = True) -> None:
        """Stop at once. Whatever is unsettled stays in the journal for the next process to inherit."""
        context = self._context
        await context.tasks.close()
        for provider in context.providers.values():
            await provider.close()
        if self.registered and retire:
            with suppress(JournalError):
                await context.journal.write(processes.retire, context.process)
        context.locks.release(context.process)
        context.locks.discard(context.process)

    async def _heartbeat(self) -> None:
        await self._context.journal.write(processes.heartbeat, self._context.process)

    def trouble(self) -> str | None:
        """What is wrong with the journal, its fix, and what may be running meanwhile. Never waits."""
        if (trouble := self._context.journal.trouble()) and (in_flight := self.unsettled()):
            return f"{trouble} These may be running: {names_and_zones(in_flight)}."
        return trouble

    async def _report_trouble(self) -> None:
        context, trouble = self._context, self.trouble()
        if trouble and trouble != self._trouble_said:
            log.error("journal.trouble", problem=trouble)
        self._trouble_said = trouble
        if context.journal.is_lost:  # what they won from now on would be in no journal
            for hunt in list(self._hunts.values()):
                row = await context.journal.write(hunts.end, hunt.id, HuntState.FAILED, Cause.SETUP, trouble)
                hunt.update(row)

    # Hunts

    async def plan(self, request: Request) -> Plan:
        """Raises `UsageError` for a request that no amount of waiting could fill."""
        return await self._planner.plan(request)

    async def with_live_prices(self, offerings: Sequence[Offering]) -> list[Offering]:
        return await self._prices.apply(offerings)

    def worst_case_usd(self, plan: Plan) -> float:
        """The most that a race's duplicates in flight could cost."""
        return policy.worst_case_usd(plan.request, plan.offerings, self._context.limits.max_surplus_usd)

    def run_hunt(
        self,
        row: Hunt,
        order: Order,
        plan: Plan | None = None,
        taken: Sequence[Resource] = (),
        sources: Sequence[Source] = (),
    ) -> None:
        """Run a hunt whose row names this process, with the attempts taken over from its last one.

        `sources` are the disks that its machines are to boot from, one each.
        """
        hunt = ActiveHunt(row, order, self._availability, self._context.clock)
        hunt.sources = sources
        for resource in taken:
            self._dispatcher.resume(hunt, resource)
        if not row.state.active:
            return
        if older := self._hunts.get(row.id):
            older.close()
        self._hunts[row.id] = hunt
        self._revision = min(self._revision, row.revision)  # it may have been cancelled already
        self._has_hunts.set()
        resumed = plan is None or bool(taken) or hunt.entered_at - hunt.waiting_since > _NEW_S
        log.info("hunt.started", hunt=row.id, request=row.text, owner=row.owner)
        self._context.tasks.spawn(f"hunt {row.id}", self._run(hunt, plan, resumed=resumed))

    def hunt_changed(self, row: Hunt) -> None:
        """Act on a change to a hunt now, rather than when the journal is next read."""
        if hunt := self._hunts.get(row.id):
            hunt.update(row)

    def is_winding_down(self) -> bool:
        """Whether a hunt that has ended still has work to do, such as undoing a start."""
        return any(hunt.closed.is_set() for hunt in self._hunts.values())

    async def _watch(self) -> None:
        """Notice what others did to this process's hunts."""
        since = self._revision
        changed = await self._context.journal.read(hunts.changed_since, since)
        for row in changed:
            self.hunt_changed(row)
        if changed and self._revision == since:
            self._revision = changed[-1].revision

    async def _run(self, hunt: ActiveHunt, plan: Plan | None, *, resumed: bool) -> None:
        context, is_move = self._context, hunt.row.request.move is not None

        async def race() -> None:
            # A hunt that was opened elsewhere would take its first creates for slow ones.
            for cloud in clouds.serving(hunt.row.request):
                if provider := context.providers.get(cloud.name):
                    await provider.warm_up()
            await HuntRunner(context, self._planner, hunt, self._raise_price).run(plan)

        try:
            if hunt.row.starts is None:
                if not is_move and (resumed or keys.outlives_journal(hunt.row)):
                    await self._winners.recover(hunt)
                await race()
            else:
                machine = await context.journal.read(resources.get, hunt.row.starts)
                start = power.Start(context, machine, hunt.id, hunt.closed)
                starting = power.run_start_hunt(context, hunt, machine, start)
                await (self.moves.copy_while(starting, hunt, machine, start, race) if is_move else starting)
                self.start_duty(hunt.row.starts, "stop")
        except Exception as error:
            log.exception("hunt.crashed", hunt=hunt.id)
            hunt.fail(error)
            await self._context.persist(hunts.end, hunt.id, HuntState.FAILED, Cause.SETUP, hunt.crash)
        hunt.close()
        log.info("hunt.ended", hunt=hunt.id, state=str(hunt.row.state))
        if self._hunts.get(hunt.id) is hunt:
            del self._hunts[hunt.id]
        if not self._hunts:
            self._has_hunts.clear()

    # Resources

    def ensure_deleted(self, resource: Resource) -> None:
        """Delete a resource that no hunt wants, and go on until that is confirmed. Safe to repeat."""
        self._tasks.ensure_deleted(resource)

    def delete_problem(self, resource: Resource) -> CloudError | None:
        return self._tasks.problem(resource)

    def describe_unsettled(self, left: Sequence[Resource]) -> str:
        return self._tasks.describe(left)

    def unsettled(self) -> list[Resource]:
        """From memory, for when the journal cannot be read."""
        return self._tasks.unsettled()

    def start_duty(self, resource_id: int, kind: duties.Kind) -> None:
        """Carry out a duty that the journal gives to this process. Safe to repeat."""
        self._duties.start(resource_id, kind)

    def restart(self, machine: Resource, hunt: Hunt, unwanted: asyncio.Event) -> power.Start:
        """For a job's machine, within its --max-price and --for. The caller runs it."""
        terms = power.Terms.of(hunt, self._prices)
        if hunt.state.ended and hunt.request.run_for_s:  # it is started only to be fetched from
            terms = replace(terms, until=self._context.clock.now() + hunt.request.run_for_s)
        return power.Start(self._context, machine, hunt.id, unwanted, hunt_is_open=False, terms=terms)

    async def refresh(self, machines: Sequence[Resource], *, team: bool = False) -> list[str]:
        """Bring the journal up to date on these machines. Returns what could not be checked.

        With `team`, look for new team machines in every project, and not only where these are.
        """
        return await sweep.refresh(self._context, machines, everywhere=team)

    async def examine(self, machine: Resource) -> tuple[Resource, bool]:
        """The machine as the cloud has it now, and whether it was preempted. Raises `CloudError`."""
        return await sweep.examine(self._context, machine.id)

    async def sweep(self, *, unmanaged: bool = False, delete: bool = False) -> sweep.Sweep:
        """Look for our label everywhere. With `delete`, also put right what calls that arrived late did."""
        found = await sweep.sweep(self._context, self._tasks if delete else None, unmanaged=unmanaged)
        await self._start_duties()
        return found
