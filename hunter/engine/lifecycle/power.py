"""Hunting for the capacity to start a stopped machine again. Nothing here deletes."""

import asyncio
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import structlog

from hunter.clouds.provider import Marks
from hunter.engine.context import Context
from hunter.engine.hunt import ActiveHunt
from hunter.engine.scheduling.availability import cooldown_s
from hunter.engine.scheduling.prices import SpotPrices
from hunter.errors import CloudError, Kind
from hunter.journal import Tx, attempts, copies, hunts, machines, resources
from hunter.model import HUNTER, Cause, Hunt, HuntState, Outcome, Resource, ResourceState, Sighting, Status
from hunter.support.tasks import backoff, wait_for
from hunter.support.units import format_usd

log = structlog.get_logger()

LASTING = (Kind.REJECTED, Kind.QUOTA_LIMIT)
_PASSING = (Kind.UNKNOWN, Kind.BUSY, Kind.THROTTLED, Kind.PASSING)
_PUBLISH_S = 30.0
_LEAST_RUN_S = 60
_PRICE_CHECK_S = 60.0
_HELD_S = 15.0


async def run_start_hunt(context: Context, hunt: ActiveHunt, machine: Resource, start: "Start") -> None:
    """A start that comes up after its hunt has ended is to be stopped again, as whoever ended it expects."""
    timer = context.tasks.spawn(f"deadline {hunt.id}", _end_at_deadline(context, hunt))
    try:
        if await start.run() is None:
            hunt.update(await context.persist(_end_if_overruled, hunt.id, machine.id))
            return
        row, is_late = await context.persist(_won, hunt.id)
        hunt.update(row)
        if start.sent and is_late:
            await context.persist(_undo_start, machine, row, context.process)
    except CloudError as error:
        if hunt.row.request.move and start.missed.is_set():
            await hunt.closed.wait()  # a copy may yet win elsewhere
        cause = Cause.QUOTA if error.kind is Kind.QUOTA_LIMIT else Cause.SETUP
        await context.persist(hunts.end, hunt.id, HuntState.FAILED, cause, str(error))
    finally:
        timer.cancel()


def _end_if_overruled(tx: Tx, hunt_id: int, resource_id: int) -> Hunt:
    machine = resources.get(tx, resource_id)
    if not machine.stays_down:
        return hunts.get(tx, hunt_id)
    why = f"Somebody has since asked for {machine.name} to be stopped or deleted."
    return hunts.end(tx, hunt_id, HuntState.CANCELLED, error=why)


def _undo_start(tx: Tx, before: Resource, hunt: Hunt, process: str) -> None:
    machine = resources.get(tx, before.id)
    is_wanted_since = machine.asked != before.asked and not machine.is_asked_to("stop")
    if machine.state is ResourceState.KEPT and not is_wanted_since:
        why = f"it came up after hunt {hunt.id} had ended"
        machines.ask_to_stop(tx, machine.id, hunt.actor, process, why)


async def _end_at_deadline(context: Context, hunt: ActiveHunt) -> None:
    while not await wait_for(hunt.closed, min(60, max(0, hunt.row.deadline - context.clock.now()))):
        if context.clock.now() >= hunt.row.deadline:
            hunt.update(await context.persist(hunts.expire, hunt.id))


def _won(tx: Tx, hunt_id: int) -> tuple[Hunt, bool]:
    """The hunt, and whether it had ended already."""
    hunt = hunts.get(tx, hunt_id)
    return (hunt, True) if hunt.state.ended else (hunts.set_won(tx, hunt, 1), False)


@dataclass(frozen=True, slots=True)
class Terms:
    """What a restart that nobody typed must keep to."""

    prices: SpotPrices
    max_price: float | None = None
    until: float | None = None  # when its --for runs out, if the cloud would count that anew

    @classmethod
    def of(cls, hunt: Hunt, prices: SpotPrices) -> "Terms":
        """A restricted hunt is held to the price that its caps were checked against."""
        max_price = hunt.usd_high if hunt.restricted else hunt.request.max_price
        return cls(prices, max_price, hunt.deadline if hunt.request.run_for_s else None)


class Start:
    """Tries to start one stopped machine, as attempts of `hunt_id`, until it runs or `unwanted` is set.

    It reads the mark before and after each try, and gives way to a stop or a delete asked for anywhere.
    That may leave a stop duty, for the caller to start.
    """

    def __init__(
        self,
        context: Context,
        machine: Resource,
        hunt_id: int,
        unwanted: asyncio.Event,
        *,
        hunt_is_open: bool = True,
        terms: Terms | None = None,
    ) -> None:
        self.obstacle: str | None = None  # why the latest try did not start it
        self.missed = asyncio.Event()  # set along with the first obstacle
        self.is_held_back: Callable[[], bool] = lambda: False
        self._terms = terms
        self._hunt_is_open = hunt_is_open
        self.sent = False  # a start of ours may have taken effect
        self._has_tried = False
        self._context = context
        self._machine = machine
        self._hunt_id = hunt_id
        self._unwanted = unwanted
        self._provider = context.provider_of(machine)
        self._streak = itertools.count(1)

    async def run(self) -> Sighting | None:
        """The running machine, or None if it is left stopped. Raises `CloudError` if it can never start."""
        pauses = backoff(self._provider.traits.poll_s, 15)
        while self.sent or not self._unwanted.is_set():  # once one is sent, its result must be seen
            try:
                sighting = await look(self._context, self._machine)
                machine = await self._context.persist(machines.note_asks, self._machine.id, sighting)
                if machine.is_asked_to("run"):
                    await publish_ask(self._context, machine, sighting)
            except CloudError as error:
                if error.kind in LASTING:
                    raise
                await asyncio.sleep(next(pauses))
                continue
            if self._has_tried and await self._undo_if_overruled(machine, sighting):
                break
            if sighting.status is Status.RUNNING:
                await self._context.persist(_started, self._machine.id, sighting)
                return sighting
            if not sighting.status.down:
                await asyncio.sleep(next(pauses))
            elif self._unwanted.is_set() or machine.stays_down or not await self._try_once():
                break
        await self._context.persist(attempts.conclude, self._machine.id, Outcome.ERROR, "It did not start.")
        return None

    async def _undo_if_overruled(self, machine: Resource, sighting: Sighting) -> bool:
        """Another journal's stop may have found the machine down, just before our start reached it."""
        if machine.parked or not machine.is_asked_to("stop") or sighting.status is Status.STOPPED:
            return False
        why = "it was restarted just as somebody stopped it"
        await self._context.persist(machines.ask_to_stop, machine.id, HUNTER, self._context.process, why)
        return True

    async def _try_once(self) -> bool:
        context, machine = self._context, self._machine
        if await self._is_too_dear():
            await wait_for(self._unwanted, _PRICE_CHECK_S)
            return True

        def record(tx: Tx) -> bool | None:
            if copies.is_being_imaged(tx, machine.id):
                return None
            context.hold_to_budget(tx, self._hunt_id)
            return machines.begin_start(tx, machine.id, self._hunt_id, self._hunt_is_open)

        may_send = None if self.is_held_back() else await context.persist(record)
        if may_send is None:
            await wait_for(self._unwanted, min(context.limits.retry_after, _HELD_S))
            return True
        if not may_send:
            return False
        await self._provider.changes.take()
        self.sent = self._has_tried = True
        log.info("attempt.started", hunt=self._hunt_id, zone=machine.offering.zone, name=machine.name)
        try:
            await self._limit_run()
            operation = await context.power_of(machine).start(machine, context.request_id())
            error = await context.follow(machine, operation)
        except CloudError as refusal:
            context.slow_down(self._provider, "changes", refusal)
            error = refusal
        if error is None:
            await asyncio.sleep(self._provider.traits.poll_s)
        elif error.kind is Kind.UNKNOWN:
            await context.persist(attempts.conclude, machine.id, Outcome.UNKNOWN, str(error), over=False)
            await asyncio.sleep(context.limits.retry_after)  # even if unwanted: it may yet come up
        else:
            await self._missed(error)
        return True

    async def _is_too_dear(self) -> bool:
        if self._terms is None or self._terms.max_price is None:
            return False
        price, most = await self._terms.prices.today(self._machine.offering), self._terms.max_price
        if price is None or price <= most:
            return False
        self.obstacle = f"It now costs {format_usd(price)} an hour, and --max-price is {format_usd(most)}."
        await self._context.persist(hunts.set_waiting, self._hunt_id, self.obstacle, None)
        self.missed.set()
        return True

    async def _limit_run(self) -> None:
        if self._terms and self._terms.until:
            left_s = max(_LEAST_RUN_S, round(self._terms.until - self._context.clock.now()))
            await self._context.power_of(self._machine).limit_run(self._machine, left_s)

    async def _missed(self, error: CloudError) -> None:
        context, outcome = self._context, Outcome.of(error)
        self.sent = outcome is Outcome.ERROR  # a plain refusal did nothing
        pause_s = cooldown_s(context.limits.retry_after, next(self._streak), context.random)
        why = f"No capacity in {self._machine.offering.zone}." if outcome is Outcome.STOCKOUT else str(error)
        self.obstacle = why

        def write(tx: Tx) -> None:
            attempts.conclude(tx, self._machine.id, outcome, str(error))
            hunts.set_waiting(tx, self._hunt_id, why, tx.now + pause_s)

        await context.persist(write)
        self.missed.set()
        log.info(f"attempt.{outcome}", hunt=self._hunt_id, name=self._machine.name)
        if error.kind in LASTING:
            raise error
        await wait_for(self._unwanted, pause_s)


async def look(context: Context, machine: Resource) -> Sighting:
    if sighting := await context.look(machine):
        return sighting
    await context.persist(machines.vanished, machine.id)
    raise CloudError(Kind.REJECTED, f"{machine.name} no longer exists: it was deleted elsewhere.")


async def publish_ask(context: Context, machine: Resource, sighting: Sighting) -> None:
    """Put the latest ask into the mark, for other journals. Raises only an error that may pass."""
    provider = context.provider_of(machine)
    if not isinstance(provider, Marks) or sighting.mark is None or machine.asked in (None, sighting.mark.ask):
        return
    mark = await context.journal.read(machines.mark_of, machine)
    await provider.changes.take()
    try:
        async with asyncio.timeout(_PUBLISH_S):
            await provider.write_mark(machine, replace(mark, ask=machine.asked))
    except TimeoutError:
        raise CloudError(Kind.UNKNOWN, f"The mark of {machine.name} is still being written.") from None
    except CloudError as error:
        context.slow_down(provider, "changes", error)
        if error.kind in _PASSING:
            raise
        log.warning("ask.unpublished", name=machine.name, error=str(error))


def _started(tx: Tx, resource_id: int, sighting: Sighting) -> None:
    machines.observe(tx, [(resource_id, sighting)])
    attempts.conclude(tx, resource_id, Outcome.WON)
