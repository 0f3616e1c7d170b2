"""Sending one create, and finding out what came of it however many calls go unanswered."""

import asyncio
import math
from contextlib import suppress

import structlog

from hunter.clouds.provider import HasOperations
from hunter.engine.context import Context
from hunter.errors import CloudError, Kind
from hunter.journal import attempts, resources
from hunter.model import Order, Outcome, Resource, ResourceState, Sighting, Status, Tier
from hunter.support.tasks import backoff

log = structlog.get_logger()

_MAY_HAVE_HAPPENED = (Kind.UNKNOWN, Kind.EXISTS)
_LONGEST_CREATE_S = 1800.0  # for one that never shows in a look
STALE_TOKEN_S = 1.0  # tokens held up by the journal for longer would all be spent at once
_LARGEST_JUMP_S = 86400.0
_SWITCHED_OFF = "The machine came up while the hunter was away, and has switched itself off."
_STILL_CHANGING = (Status.STARTING, Status.STOPPING, Status.UNKNOWN)


async def record_send(context: Context, resource: Resource) -> None:
    """Journal the time of a send that is about to go, and whose rate token is in hand."""
    began = context.clock.monotonic()
    await context.persist(resources.resending, resource.id)
    if context.clock.monotonic() - began >= STALE_TOKEN_S:
        await context.provider_of(resource).creates.take()


class Create:
    """Cancelling it changes nothing in the cloud; a new one carries on from the journal's row."""

    def __init__(self, context: Context, resource: Resource, order: Order, *, wanted: bool) -> None:
        self.seen = resource.cloud_id is not None  # once seen, its absence means that the create is over
        self.refused = False  # the only send was turned down, so nothing can exist
        self.unseen_run: tuple[float, float] | None = None  # of a machine that came and went unseen
        self._context = context
        self._resource = resource
        self._order = order
        self._wanted = wanted
        self._provider = context.provider_of(resource)
        self._operation = resource.operation
        self._succeeded = False
        self._no_machine = "No machine came of the create."
        self._late_s = self._provider.traits.late_s  # after which finding nothing is proof
        # Waits run on the monotonic clock. The wall clock may have jumped since another process sent the
        # create, so the wait for a late one begins afresh unless the send was very long ago.
        now, wall = context.clock.monotonic(), context.clock.now()
        self._first_sent = now - max(0, wall - resource.created_at)
        self._last_sent = now - max(0, wall - resource.sent_at - _LARGEST_JUMP_S)

    async def run(self, *, send: bool) -> Sighting | CloudError:
        """The running machine, or why there is none. Even a failure may leave something to delete."""
        if send and (refusal := await self._send_first()):
            self.refused = True
            return refusal
        pauses = backoff(self._provider.traits.poll_s, 30)
        while True:
            if self._operation is None:
                await self._find()
            unfinished = None if self._succeeded else self._operation
            if unfinished is not None and (failure := await self._follow(unfinished)):
                return failure
            try:
                if result := await self._look():
                    return result
            except CloudError as error:
                log.debug("look.failed", name=self._resource.name, error=str(error))
                await self._context.note_problem(self._resource, error, "tell whether it is running")
            else:
                await self._context.note_problem(self._resource, None)
                if self._operation is None and not self.seen and await self._resend():
                    continue
            await asyncio.sleep(next(pauses))

    async def _follow(self, operation: str) -> CloudError | None:
        self._late_s = self._provider.traits.late_s
        try:
            error = (await self._context.poll(self._resource, operation)).error
        except CloudError as failed_poll:
            if failed_poll.kind is not Kind.NOT_FOUND:
                self._late_s = _LONGEST_CREATE_S  # it was accepted, and may well be going on
            return None
        if error:
            self._context.slow_down(self._provider, "creates", error)
        self._succeeded = error is None
        return error

    def _limit_s(self) -> float:
        """For how long it runs if nobody claims it."""
        return min(self._resource.offering.unclaimed_s or math.inf, self._order.request.run_for_s or math.inf)

    def _has_run_out(self) -> bool:
        return self._context.clock.now() - self._resource.sent_at >= self._limit_s()

    async def _send_first(self) -> CloudError | None:
        if error := await self._send():
            if error.kind not in _MAY_HAVE_HAPPENED:
                return error
            self._no_machine += f" {error}"
            log.warning("attempt.unanswered", name=self._resource.name, error=str(error))
            await self._context.persist(
                attempts.conclude, self._resource.id, Outcome.UNKNOWN, str(error), over=False
            )
        return None

    async def _resend(self) -> bool:
        """Only an accepted resend settles anything: a refusal says nothing of the earlier send."""
        if self._context.clock.monotonic() - self._first_sent >= self._provider.traits.resend_s:
            return False
        if not self._wanted:  # this resend lacks the hunt's scripts, so what it makes must never be kept
            resource = await self._context.persist(resources.give_up, self._resource.id)
            if resource.state is not ResourceState.SURPLUS:
                return False
        await self._provider.creates.take()
        await record_send(self._context, self._resource)
        return await self._send() is None

    async def _send(self) -> CloudError | None:
        try:
            operation = await self._provider.create(self._resource, self._order)
        except CloudError as error:
            self._context.slow_down(self._provider, "creates", error)
            if error.kind in _MAY_HAVE_HAPPENED:
                self._last_sent = self._context.clock.monotonic()
            return error
        self._last_sent = self._context.clock.monotonic()
        await self._answered(operation)
        return None

    async def _find(self) -> None:
        if not isinstance(self._provider, HasOperations):
            return
        with suppress(CloudError):
            if operation := await self._provider.find(self._resource):
                await self._answered(operation)

    async def _answered(self, operation: str) -> None:
        self._operation = operation
        await self._context.persist(resources.answered, self._resource.id, operation)

    async def _look(self) -> Sighting | CloudError | None:
        # Both are read before the look, which must come after the moment that they describe.
        seen = self.seen
        too_late = self._context.clock.monotonic() - self._last_sent > self._late_s
        sighting = await self._context.look(self._resource)
        if sighting is None:
            if seen:
                return CloudError(Kind.PASSING, "The machine went away before it was running.")
            sent_at = self._resource.sent_at
            if too_late and self._succeeded and self._has_run_out():
                self.unseen_run = sent_at, sent_at + self._limit_s()
                return CloudError(Kind.PASSING, _SWITCHED_OFF)
            return CloudError(Kind.PASSING, self._no_machine) if too_late else None
        self.seen = True
        if sighting.status is Status.RUNNING:
            return sighting
        stopped_at_once = self._succeeded and sighting.status is Status.STOPPING
        if sighting.status in _STILL_CHANGING and not stopped_at_once:
            return None
        if self._has_run_out():
            return CloudError(Kind.PASSING, _SWITCHED_OFF)
        kind = Kind.PASSING if self._resource.offering.tier is Tier.SPOT else Kind.FAILED
        return CloudError(kind, f"The machine was {sighting.status} as soon as it was made.")
