"""One process's engine: its hunts, its background work, and taking over from processes that died."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import structlog

from hunter.engine import power
from hunter.engine.context import Context
from hunter.engine.dispatcher import Dispatcher
from hunter.engine.entrant import Entrant
from hunter.engine.keeper import Keeper
from hunter.engine.plan import Plan, Planner
from hunter.engine.reaper import Reaper
from hunter.engine.steering import Steering
from hunter.errors import CloudError, HunterError, JournalError, Kind
from hunter.journal import Tx, actions, hunts, processes, resources
from hunter.model import Actor, Cause, Hunt, HuntState, Order, Resource
from hunter.tasks import wait_for

log = structlog.get_logger()


class Engine:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.planner = Planner(context)
        self.reaper = Reaper(context)
        self.dispatcher = Dispatcher(context, self.reaper)
        self._enlisting = asyncio.Lock()
        self.enlisted = False
        self._revision = 0
        self._has_hunts = asyncio.Event()

    async def enlist(self) -> None:
        """Must come before any row names this process. Commands that only read never need it."""
        context = self.context
        async with self._enlisting:
            if self.enlisted:
                return
            context.locks.acquire(context.process)
            await context.journal.write(processes.heartbeat, context.process)
            self._revision = await context.journal.read(hunts.revision)
            self.enlisted = True
        intervals = context.intervals
        context.tasks.spawn("dispatcher", self.dispatcher.run())
        self.repeat("watch", intervals.watch_s, self._watch, when=self._has_hunts)
        self.repeat("heartbeat", intervals.heartbeat_s, self._heartbeat, when=self._has_hunts)
        self.repeat(
            "keep-alive",
            intervals.keep_alive_s,
            Keeper(self.dispatcher, self.reaper).check,
            when=self._has_hunts,
        )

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

        self.context.tasks.spawn(name, loop())

    def enter(
        self, hunt: Hunt, order: Order, plan: Plan | None = None, taken: Sequence[Resource] = ()
    ) -> None:
        """Run a hunt whose row names this process, with the attempts taken over from its last one."""
        clock = self.context.clock
        now = clock.monotonic()
        entrant = Entrant(hunt, order, now, now - max(0, clock.now() - hunt.created_at))
        for resource in taken:
            self.dispatcher.rejoin(entrant, resource)
        if not hunt.state.active:
            return
        if older := self.dispatcher.entrants.get(hunt.id):
            older.close()
        self.dispatcher.entrants[hunt.id] = entrant
        self._revision = min(self._revision, hunt.revision)  # it may have been cancelled already
        self._has_hunts.set()
        log.info("hunt.started", hunt=hunt.id, request=hunt.text, owner=hunt.owner)
        self.context.tasks.spawn(f"hunt {hunt.id}", self._run(entrant, plan))

    def is_winding_down(self) -> bool:
        """Whether a hunt that has ended still has work to do, such as undoing a start."""
        return any(entrant.closed.is_set() for entrant in self.dispatcher.entrants.values())

    def notice(self, hunt: Hunt) -> None:
        """Act on a change to a hunt now, rather than when the journal is next read."""
        if entrant := self.dispatcher.entrants.get(hunt.id):
            entrant.update(hunt, self.context.clock.monotonic())

    async def _watch(self) -> None:
        """Notice what others did to this process's hunts."""
        since = self._revision
        changed = await self.context.journal.read(hunts.changed_since, since)
        for hunt in changed:
            self.notice(hunt)
        if changed and self._revision == since:
            self._revision = changed[-1].revision

    async def recover(self) -> None:
        """Reap what dead processes left unkept, and end or pause their hunts."""
        await self.enlist()
        context = self.context
        for process in await context.journal.write(processes.inherit, context.process, context.locks):
            log.info("process.inherited", process=process)
            context.locks.discard(process)
        for resource in await context.journal.read(processes.unsettled, context.process):
            self.reaper.reap(resource)

    async def close(self, *, retire: bool = True) -> None:
        """Stop at once. Whatever is unsettled stays in the journal for the next process to inherit."""
        context = self.context
        await context.tasks.close()
        for provider in context.providers.values():
            await provider.close()
        if self.enlisted and retire:
            with suppress(JournalError):
                await context.journal.write(processes.retire, context.process)
        context.locks.release(context.process)
        context.locks.discard(context.process)

    async def _heartbeat(self) -> None:
        await self.context.journal.write(processes.heartbeat, self.context.process)

    async def _run(self, entrant: Entrant, plan: Plan | None) -> None:
        hunt_id = entrant.hunt.id
        try:
            if entrant.hunt.starts is None:
                await Steering(self.dispatcher, self.planner, entrant).run(plan)
            else:
                await self._start_machine(entrant, entrant.hunt.starts)
        except Exception as error:
            log.exception("hunt.crashed", hunt=hunt_id)
            entrant.fail(error)
            await self.context.persist(hunts.end, hunt_id, HuntState.FAILED, Cause.SETUP, entrant.crash)
        entrant.close()
        log.info("hunt.ended", hunt=hunt_id, state=str(entrant.hunt.state))
        if self.dispatcher.entrants.get(hunt_id) is entrant:
            del self.dispatcher.entrants[hunt_id]
        if not self.dispatcher.entrants:
            self._has_hunts.clear()

    async def _start_machine(self, entrant: Entrant, resource_id: int) -> None:
        """A start that comes up after its hunt has ended is stopped again, as whoever ended it expects."""
        context, hunt_id = self.context, entrant.hunt.id
        machine = await context.journal.read(resources.get, resource_id)
        start = power.Start(context, machine, hunt_id, entrant.closed)
        timer = context.tasks.spawn(f"deadline {hunt_id}", self._expire(entrant))
        try:
            if await start.run() is None:
                return
            hunt = await context.persist(_won_start, hunt_id)
            entrant.update(hunt, context.clock.monotonic())
            if start.sent and hunt.state.ended and not hunt.won:
                await self._undo_start(machine, hunt)
        except CloudError as error:
            cause = Cause.QUOTA if error.kind is Kind.QUOTA_LIMIT else Cause.SETUP
            await context.persist(hunts.end, hunt_id, HuntState.FAILED, cause, str(error))
        finally:
            timer.cancel()

    async def _undo_start(self, machine: Resource, hunt: Hunt) -> None:
        try:
            await power.stop(self.context, machine, after=hunt)
        except HunterError as error:
            log.warning("start.not_undone", name=machine.name, error=str(error))
        else:
            actor, why = Actor(hunt.owner, hunt.origin), f"it came up after hunt {hunt.id} had ended"
            await self.context.persist(actions.add, actor, "stop", machine.name, why)

    async def _expire(self, entrant: Entrant) -> None:
        clock = self.context.clock
        while not await wait_for(entrant.closed, min(60, max(0, entrant.hunt.deadline - clock.now()))):
            if clock.now() >= entrant.hunt.deadline:
                entrant.update(await self.context.persist(hunts.expire, entrant.hunt.id), clock.monotonic())


def _won_start(tx: Tx, hunt_id: int) -> Hunt:
    hunt = hunts.get(tx, hunt_id)
    return hunt if hunt.state.ended else hunts.set_won(tx, hunt, 1)
