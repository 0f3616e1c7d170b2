"""Stopping a machine, and hunting for the capacity to start it again. Neither ever deletes."""

import asyncio
import itertools

import structlog

from hunter.engine.board import cooldown_s
from hunter.engine.context import Context, slow_down_if_told
from hunter.engine.tender import outcome_of
from hunter.errors import CloudError, HunterError, Kind
from hunter.journal import Tx, attempts, hunts, machines
from hunter.model import Hunt, Outcome, Resource, Sighting, Status
from hunter.tasks import backoff, wait_for

log = structlog.get_logger()

_HOPELESS = (Kind.REJECTED, Kind.QUOTA_LIMIT)


async def stop(context: Context, machine: Resource, after: Hunt | None) -> Resource:
    """Returns once the cloud shows it stopped. Safe to repeat; the caller bounds the time.

    `after` is the machine's last start when the stop was decided. A later one overrules the stop.
    """
    provider = context.provider_of(machine)
    pauses = backoff(provider.traits.poll_s, 15)
    while True:
        try:
            sighting = await _look(context, machine)
            if sighting.status.down:
                return (await context.persist(machines.observe, [(machine.id, sighting)]))[0]
            if sighting.status is not Status.STOPPING:
                await provider.changes.take()
                latest = await context.journal.read(machines.last_start, machine.id)
                if latest and latest.id != (after and after.id):
                    raise HunterError(
                        f"{machine.name} was not stopped: hunt {latest.id} has started it since."
                    )
                operation = await provider.stop(machine, context.request_id())
                if operation and (failure := await context.follow(machine, operation)):
                    raise failure
        except CloudError as error:
            slow_down_if_told(provider.changes, error)
            if error.kind in _HOPELESS:
                raise
            log.warning("stop.delayed", name=machine.name, error=str(error))
        await asyncio.sleep(next(pauses))


class Start:
    """Tries to start one stopped machine, as attempts of `hunt_id`, until it runs or `unwanted` is set."""

    def __init__(self, context: Context, machine: Resource, hunt_id: int, unwanted: asyncio.Event) -> None:
        self.sent = False  # a start of ours may have taken effect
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
                sighting = await _look(self._context, self._machine)
            except CloudError as error:
                if error.kind in _HOPELESS:
                    raise
                await asyncio.sleep(next(pauses))
                continue
            if sighting.status is Status.RUNNING:
                await self._context.persist(_started, self._machine.id, sighting)
                return sighting
            if not sighting.status.down:
                await asyncio.sleep(next(pauses))
            elif self._unwanted.is_set() or not await self._try_once():
                break
        await self._context.persist(attempts.conclude, self._machine.id, Outcome.ERROR, "It did not start.")
        return None

    async def _try_once(self) -> bool:
        context, machine = self._context, self._machine
        if not await context.persist(machines.begin_start, machine.id, self._hunt_id):
            return False
        await self._provider.changes.take()
        self.sent = True
        log.info("attempt.started", hunt=self._hunt_id, zone=machine.offering.zone, name=machine.name)
        try:
            error = await context.follow(machine, await self._provider.start(machine, context.request_id()))
        except CloudError as refusal:
            slow_down_if_told(self._provider.changes, refusal)
            error = refusal
        if error is None:
            await asyncio.sleep(self._provider.traits.poll_s)
        elif error.kind is Kind.UNKNOWN:
            await context.persist(attempts.conclude, machine.id, Outcome.UNKNOWN, str(error), over=False)
            await asyncio.sleep(context.limits.retry_after)  # even if unwanted: it may yet come up
        else:
            await self._missed(error)
        return True

    async def _missed(self, error: CloudError) -> None:
        context, outcome = self._context, outcome_of(error)
        self.sent = outcome is Outcome.ERROR  # a plain refusal did nothing
        pause_s = cooldown_s(context.limits.retry_after, next(self._streak), context.random)
        why = f"No capacity in {self._machine.offering.zone}." if outcome is Outcome.STOCKOUT else str(error)

        def write(tx: Tx) -> None:
            attempts.conclude(tx, self._machine.id, outcome, str(error))
            hunts.set_waiting(tx, self._hunt_id, why, tx.now + pause_s)

        await context.persist(write)
        log.info(f"attempt.{outcome}", hunt=self._hunt_id, name=self._machine.name)
        if error.kind in _HOPELESS:
            raise error
        await wait_for(self._unwanted, pause_s)


async def _look(context: Context, machine: Resource) -> Sighting:
    if sighting := await context.look(machine):
        return sighting
    await context.persist(machines.vanished, machine.id)
    raise CloudError(Kind.REJECTED, f"{machine.name} no longer exists: it was deleted elsewhere.")


def _started(tx: Tx, resource_id: int, sighting: Sighting) -> None:
    machines.observe(tx, [(resource_id, sighting)])
    attempts.conclude(tx, resource_id, Outcome.WON)
