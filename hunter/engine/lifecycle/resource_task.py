"""One resource, from before its create until it is kept or gone.

New attempts and a dead process's leftovers take the same path. Cancelling the task changes nothing in the
cloud, and leaves the journal such that another process can finish the job.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto

import structlog

from hunter.clouds.provider import SwitchesOff
from hunter.engine.context import Context
from hunter.engine.hunt import Launch
from hunter.engine.lifecycle import power
from hunter.engine.lifecycle.create import STALE_TOKEN_S, Create, record_send
from hunter.errors import CloudError, Kind
from hunter.journal import Tx, attempts, copies, duties, hunts, machines, resources, sightings
from hunter.model import CreateResult, Hunt, Order, Outcome, Resource, ResourceState, Sighting, Status
from hunter.support.tasks import backoff, wait_for, wait_for_any

log = structlog.get_logger()

IN_USE_AFTER_S = 3600  # running for this long, it may have been found and used
_FOLLOW_DELETE_S = 600
_LEAST_LEASE_S = 60


class Ending(Enum):
    NOT_SENT = auto()
    KEPT = auto()
    GONE = auto()
    DOUBTFUL = auto()  # left for a person to decide


class Loan:
    """The use of a resource that is never kept, such as an image.

    Its resource's task belongs to the process, so the borrower has only to set `returned`.
    """

    def __init__(self, order: Order) -> None:
        self.order = order
        self.returned = asyncio.Event()
        self._made: asyncio.Future[Resource | CloudError] = asyncio.Future()

    def settle(self, result: Resource | CloudError) -> None:
        if not self._made.done():  # as it is if the borrower has given up
            self._made.set_result(result)
        if isinstance(result, CloudError):
            self.returned.set()

    async def ready(self) -> Resource:
        """Raises `CloudError` if it could not be made."""
        if isinstance(result := await self._made, CloudError):
            raise result
        return result


class ResourceTask:
    """With a `launch` the resource may be kept. Without one it is to be deleted, after any `loan`."""

    def __init__(
        self,
        context: Context,
        resource: Resource,
        order: Order,
        launch: Launch | None = None,
        loan: Loan | None = None,
    ) -> None:
        self.resource = resource
        self.launch = launch
        self.loan = loan
        self.problem: CloudError | None = None  # why it is not gone yet
        self._context = context
        self._order = order
        self._provider = context.provider_of(resource)
        self._reservation = launch.reserve() if launch else None
        # A launch is allowed on the strength of one rate token. A set's other creates may have to wait.
        self._has_token = not resource.id and self._provider.creates.try_take()
        self._has_result = False
        self._create_over = asyncio.Event()  # and its result is in the journal
        self._deletes = 0
        self._has_published = False  # it has tried to, since the latest delete
        self._delete_sent = resource.state is ResourceState.SURPLUS  # so a delete may have met its create
        self._log = log.bind(hunt=resource.hunt_id, zone=resource.offering.zone, name=resource.name)

    async def run(self) -> Ending:
        ending = None
        try:
            is_new = not self.resource.id
            if is_new and not await self._record():
                return Ending.NOT_SENT
            create = Create(self._context, self.resource, self._order, wanted=bool(self.launch or self.loan))
            async with asyncio.TaskGroup() as group:
                # A create cannot be called off, so it is followed to its end beside whatever is done next.
                following = group.create_task(
                    self._follow(create, is_new), name=f"create {self.resource.name}"
                )
                ending = Ending.KEPT if await self._compete() else await self._delete(create)
                following.cancel()
            return ending
        finally:
            self._context.forget_problem(self.resource)
            if self._reservation:
                self._reservation.release(kept=ending is Ending.KEPT)
            if self.launch:
                self.launch.drop()

    # Creating

    async def _record(self) -> bool:
        """Journal the resource before its create is sent. False if it must not be sent."""
        context, launch = self._context, self.launch
        if not self._has_token:
            await self._provider.creates.take()
        if launch is None:
            return await self._record_loan()
        if launch.closed.is_set():
            return False

        def record(tx: Tx) -> Resource | None:
            context.hold_to_budget(tx, launch.hunt.id)
            return copies.record(tx, self.resource, context.process, launch.id)

        began = context.clock.monotonic()
        recorded = await context.persist(record)
        if recorded is None:
            await wait_for(launch.closed, context.intervals.watch_s)  # the hunt has ended: do not spin
            return False
        self.resource = recorded
        if context.clock.monotonic() - began >= STALE_TOKEN_S:
            await self._provider.creates.take()
            await record_send(context, recorded)
        (self._log.debug if launch.is_retry else self._log.info)("attempt.started")
        return True

    async def _record_loan(self) -> bool:
        assert self.loan is not None
        while not self.loan.returned.is_set():
            if recorded := await self._context.persist(
                copies.record_loan, self.resource, self._context.process
            ):
                self.resource = recorded
                return True
            await wait_for(self.loan.returned, self._provider.traits.poll_s)
        return False

    async def _follow(self, create: Create, send: bool) -> None:
        if self.launch or not self.resource.create_over:
            result = await create.run(send=send)
            self._has_result = True
            if isinstance(result, Sighting):
                await self._came_up(result)
            else:
                await self._failed(create, result)
            if self.loan:
                self.loan.settle(self.resource if isinstance(result, Sighting) else result)
        self._create_over.set()

    async def _came_up(self, sighting: Sighting) -> None:
        learned = self._learn(None)

        def write(tx: Tx) -> tuple[Resource, Hunt | None]:
            attempts.save_result(tx, self.resource.offering, learned)
            machines.spare_if_marked(tx, self.resource.id, sighting)
            resource = resources.came_up(tx, self.resource.id, sighting)
            return resource, hunts.get(tx, self.launch.hunt.id) if self.launch and sighting.mark else None

        self.resource, hunt = await self._context.persist(write)
        if hunt and self.launch:
            self.launch.hunt.update(hunt)

    async def _failed(self, create: Create, error: CloudError) -> None:
        outcome, detail = Outcome.of(error), str(error)
        if self._delete_sent and outcome is Outcome.ERROR and create.seen:
            outcome, detail = Outcome.DUPLICATE, "Deleted while it was being created."
            if self.resource.offering.queues and not self.resource.started_at:
                outcome, detail = Outcome.WITHDRAWN, ""
            error = CloudError(Kind.NOT_FOUND, detail)
        learned = self._learn(error)

        def write(tx: Tx) -> Resource:
            attempts.save_result(tx, self.resource.offering, learned)
            resources.create_failed(tx, self.resource.id, outcome, detail)
            if create.unseen_run:
                sightings.add_run(tx, self.resource.id, *create.unseen_run)
            if create.refused:
                return resources.gone(tx, self.resource.id)
            return resources.get(tx, self.resource.id)

        self.resource = await self._context.persist(write)
        expected = outcome in (Outcome.STOCKOUT, Outcome.QUOTA) and self.launch and self.launch.is_retry
        details = {} if outcome is Outcome.STOCKOUT else {"detail": detail}
        (self._log.debug if expected else self._log.info)(f"attempt.{outcome}", **details)

    def _learn(self, error: CloudError | None) -> CreateResult | None:
        if self.launch is None or self._reservation is None:
            return None
        return self.launch.create_ended(self._reservation, error)

    # Keeping

    async def _compete(self) -> bool:
        """Whether the resource is kept. Returns as soon as it cannot be."""
        context, launch = self._context, self.launch
        if self.loan:
            await self.loan.returned.wait()
        if launch is None:
            return False
        await wait_for_any(self._create_over, launch.closed)
        if launch.closed.is_set() or self.resource.state is not ResourceState.HELD:
            launch.drop()
            return False
        now = context.clock.now()
        if reason := launch.came_up(now - (self.resource.started_at or now)):
            self._log.info("attempt.waiting", why=reason)
            await context.persist(hunts.set_waiting, launch.hunt.id, reason, None)
        if self.resource.offering.unclaimed_s and not launch.chosen.is_set():
            leasing = context.tasks.spawn(f"lease {self.resource.name}", self._renew_lease())
            await wait_for_any(launch.chosen, launch.closed)
            leasing.cancel()
        await wait_for_any(launch.chosen, launch.closed)
        if launch.waited and not launch.closed.is_set() and not await self._is_still_running():
            launch.drop()
        if self.resource.source_id and not launch.closed.is_set():
            await self._look_at_original()
        if launch.is_last_to_confirm():
            hunt, kept = await context.persist(copies.keep_launch, self.resource.id)
            for machine in kept:
                log.info("attempt.won", hunt=hunt.id, zone=machine.offering.zone, name=machine.name)
            launch.finish(hunt, kept=bool(kept))
        await launch.closed.wait()
        return launch.kept

    async def _renew_lease(self) -> None:
        """A machine that is held on purpose must not switch itself off. A lease ends if this process does."""
        limit_s = self.resource.offering.unclaimed_s or 0
        while isinstance(self._provider, SwitchesOff):
            await asyncio.sleep(limit_s / 4)
            await self._provider.changes.take()
            until = self._context.clock.now() + max(limit_s, _LEAST_LEASE_S)
            try:
                await self._provider.write_lease(self.resource, until)
            except CloudError as error:
                self._log.warning("lease.delayed", error=str(error))

    async def _look_at_original(self) -> None:
        """A copy does not take the place of a machine that somebody has just stopped, started or deleted."""
        original = await self._context.journal.read(copies.original_of, self.resource)
        with suppress(CloudError):
            sighting = await power.look(self._context, original)
            await self._context.persist(machines.observe, [(original.id, sighting)])

    async def _is_still_running(self) -> bool:
        """A Spot machine may be preempted while it waits. A failed look changes nothing."""
        try:
            latest = await self._context.look(self.resource)
        except CloudError:
            return True
        return latest is not None and latest.status is Status.RUNNING

    # Deleting

    async def _delete(self, create: Create) -> Ending:
        over = self._create_over
        if self._has_result:
            await over.wait()
        elif not over.is_set():
            await self._give_up_if_recent()
            await wait_for(over, self.launch.stockout_likely_for_s() if self.launch else 0)
        pauses = backoff(self._provider.traits.poll_s, 60)
        while (ending := _ending_of(self.resource)) is None:
            was_over = over.is_set()  # before the look: only a look after the create's end counts
            try:
                sighting = await self._context.look_closely(self.resource)
                if sighting is None and was_over:
                    self.resource = await self._context.persist(resources.gone, self.resource.id)
                    if self._delete_sent:
                        self._log.info("resource.gone")
                    continue
                create.seen |= sighting is not None
                if sighting and await self._delete_once(sighting):
                    continue
            except CloudError as error:
                await self._note(error, is_made=was_over or self.resource.kept_at is not None)
            await (asyncio.sleep(next(pauses)) if was_over else wait_for(over, next(pauses)))
        return ending

    async def _give_up_if_recent(self) -> None:
        """An inherited resource is left alone, as only a look can tell whether it was handed over."""
        recent = self._context.clock.now() - self.resource.created_at < IN_USE_AFTER_S
        if recent and self.launch and not self.launch.inherited and self.resource.state in resources.UNKEPT:
            self.resource = await self._context.persist(resources.give_up, self.resource.id)

    async def _delete_once(self, sighting: Sighting) -> bool:
        """Commit to deleting it, then try once. True if it is worth looking again at once."""
        unused = False
        is_unkept = self.resource.state in resources.UNKEPT
        if sighting.status.down and is_unkept and self.resource.offering.unclaimed_s:
            as_seen = replace(self.resource, started_at=sighting.started_at, cloud_id=sighting.cloud_id)
            unused = await self._context.why_off(as_seen) == "unclaimed"
        self.resource = await self._context.persist(_decide, self.resource.id, sighting, unused=unused)
        if self.resource.doubtful:
            self._log.warning("resource.doubtful")
        if self.resource.state is not ResourceState.SURPLUS:
            return True
        if self.resource.offering.is_image and await self._is_image_busy(sighting):
            return False
        if sighting.mark and sighting.mark.ask != self.resource.asked and not self._has_published:
            self._has_published = True
            with suppress(CloudError):  # which must not hold up the delete
                await power.publish_ask(self._context, self.resource, sighting)
            return True  # to read the mark once more
        self._has_published = False
        await self._provider.deletes.take()
        self._delete_sent = True
        self._deletes += 1
        self._log.info("resource.deleting")
        try:
            # A new ID each time: repeating one would only replay a failure.
            operation = await self._provider.delete(self.resource, self._context.request_id())
        except CloudError as error:
            self._context.slow_down(self._provider, "deletes", error)
            raise
        if operation is not None:
            with suppress(TimeoutError):
                async with asyncio.timeout(_FOLLOW_DELETE_S):
                    if failure := await self._context.follow(self.resource, operation):
                        raise failure
        await self._context.note_problem(self.resource, None)
        return self._deletes == 1

    async def _is_image_busy(self, sighting: Sighting) -> bool:
        """An image goes only once it is made, and every create from it is over."""
        is_in_use = await self._context.journal.read(copies.is_in_use, self.resource.id)
        return is_in_use or sighting.status is Status.STARTING

    async def _note(self, error: CloudError, *, is_made: bool) -> None:
        if error.kind is Kind.PROTECTED and is_made:  # a create that may yet fail is nobody's machine
            self._log.warning("delete.withdrawn", error=str(error))
            self.resource = await self._context.persist(_withdraw, self.resource.id, self._context.process)
        elif error.kind is not Kind.NOT_FOUND:
            self.problem = error
            await self._context.note_problem(self.resource, error, "delete it")


def _ending_of(resource: Resource) -> Ending | None:
    endings = {ResourceState.KEPT: Ending.KEPT, ResourceState.GONE: Ending.GONE}
    return Ending.DOUBTFUL if resource.doubtful else endings.get(resource.state)


def _decide(tx: Tx, resource_id: int, sighting: Sighting, *, unused: bool) -> Resource:
    """Make a resource surplus, unless it is marked, or has been up so long that somebody may be using it."""
    machines.observe(tx, [(resource_id, sighting)])
    machines.spare_if_started(tx, resource_id)
    resource = machines.spare_if_marked(tx, resource_id, sighting)
    # A restarted machine's age counts from its creation. Any other's from its start, as it may have queued.
    since = resource.created_at if sighting.stopped_at else sighting.started_at or resource.created_at
    usable = sighting.status in (Status.RUNNING, Status.STOPPED, Status.UNKNOWN)
    if usable and not (unused or resource.is_temporary) and tx.now - since > IN_USE_AFTER_S:
        resource = resources.doubt(tx, resource_id)
    return resource if resource.doubtful else resources.give_up(tx, resource_id)


def _withdraw(tx: Tx, resource_id: int, process: str) -> Resource:
    machine = machines.spare(tx, resource_id, "Somebody has protected it against deletion.")
    if machine.state is ResourceState.KEPT:
        duties.add(tx, resource_id, "mark", process)
    return machine
