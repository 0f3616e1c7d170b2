"""A job's machine has gone down: note what that means for its item, and bring it back if that is right.

A preempted machine is started again, so that its item goes on from its own disk. If that misses, the disk
is moved too. One that cannot move is waited for as long as its work would take to redo. After that a
replacement is hunted too, and the item goes to whichever is ready first.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from hunter import clouds
from hunter.engine import Start
from hunter.errors import CloudError, HunterError
from hunter.jobs import nodes, stopped
from hunter.jobs.assignment import Assignment
from hunter.jobs.moving import Mover
from hunter.jobs.reach import Reach
from hunter.journal import Tx, copies, jobs, placements, resources, tries
from hunter.journal.placements import Stake
from hunter.model import Ending, Item, Job, Resource, ResourceState, names_and_zones
from hunter.support.units import format_duration

_FIRST_ANSWER_S = 300.0  # a start that has no answer this long after the wait is over counts as a miss


class Recovery:
    def __init__(
        self, assignment: Assignment, reach: Reach, read_through: Callable[[Reach], Awaitable[None]]
    ) -> None:
        """`read_through` settles the machine's tries by way of another that has a copy of its disk."""
        self.was_read = False  # in that way, during its latest wait
        self._read_through = read_through
        self.fetched: set[int] = set()  # the tries whose results this process has tried to fetch
        self._assignment = assignment
        self._context, self._job, self._follower = assignment.context, assignment.job, assignment.follower
        self._reach = reach

    @property
    def _machine(self) -> Resource:
        return self._reach.machine

    async def bring_back(self, how: Ending) -> bool:
        """Returns whether the machine is up again. Raises `HunterError` if its results are out of reach."""
        if await self._is_disk_gone(how):
            return False
        if how is Ending.PREEMPTED:
            goes_on = await self._note_preempted()
        else:
            goes_on = await self._note_stopped()
        return goes_on and await self._restart(how)

    async def give_up(self, how: Ending, *, restarts: bool) -> bool:
        """The job is being ended. With `restarts`, the machine is brought back for what is on it."""
        if await self._is_disk_gone(how):
            return False
        self._tell(await self._context.persist(_halt_unseen, self._job, self._machine, how))
        return restarts and bool((await self._stake()).owed) and await self._restart(how)

    async def _is_disk_gone(self, how: Ending) -> bool:
        machine = self._machine
        can_restart = self._context.provider_of(machine).traits.restarts_preempted
        if how is Ending.DELETED:
            self._follower.warn(f"{machine.name} was deleted.")
            self._tell(await self._context.persist(placements.note_deleted, self._job, machine.id))
            return True
        if how is Ending.PREEMPTED and not (can_restart and machine.state is ResourceState.KEPT):
            self._follower.warn(f"{machine.name} was preempted, and the cloud took its disk too.")
            for item in await self._context.persist(tries.note_destroyed, self._job, machine.id):
                self._tell(item)
            return True
        return False

    async def _note_preempted(self) -> bool:
        """Returns whether to start it again."""
        attempt, machine = (await self._stake()).open_try, self._machine
        if attempt is None:
            return True
        await self._context.persist(tries.note_cut, attempt, Ending.PREEMPTED, machine.stopped_at)
        # If the machine went down while nobody was following, its command may have finished first.
        is_spent = self._job.retries is not None and not tries.has_retries_left(self._job, attempt)
        if is_spent and self._reach.was_up and attempt.cut_by is None:
            self._follower.warn(
                f"{machine.name} was preempted, and --retries allows no more. Its disk is kept."
            )
            self._tell(await self._context.persist(tries.end, self._job, attempt, Ending.PREEMPTED))
            return False
        return True

    async def _note_stopped(self) -> bool:
        """Returns whether to start it again. A person's stop stands, if this process saw it happen."""
        stake, machine = await self._stake(), self._machine
        has_work = bool(stake.open_try or self._has_own_item(stake) or self._is_owed(stake))
        if has_work and (machine.why_off or not self._reach.was_up):
            if attempt := stake.open_try:
                await self._context.persist(tries.note_cut, attempt, Ending.STOPPED, machine.stopped_at)
            return True
        await self._leave_stopped()
        return False

    async def _leave_stopped(self) -> None:
        self._follower.warn(f"{self._machine.name} was stopped.")
        self._tell(await self._context.persist(placements.note_stopped, self._job, self._machine))

    async def _restart(self, how: Ending) -> bool:
        context, job, machine = self._context, self._job, self._machine
        stake = await self._stake()
        if not self._is_wanted(stake, is_patient=True):
            self._follower.warn(f"{machine.name} was {how}.")
            return False
        patience_s = await context.journal.read(placements.work_at_stake_s, job, machine)
        self.was_read = False
        is_worth_moving = self._is_worth_moving(stake, patience_s)
        in_set = job.nodes > 0 and not self._is_owed(stake) and stake.hunt.state.active
        mover = Mover(self._assignment, [machine]) if is_worth_moving and not in_set else None
        self._announce(how, stake, None if is_worth_moving else patience_s)
        if how is Ending.STOPPED:
            await context.persist(placements.ask_to_start, job, machine)
        unwanted = asyncio.Event()
        start = self._assignment.engine.restart(machine, stake.hunt, unwanted)
        move = partial(self._move, mover, start)
        if in_set:
            move = partial(nodes.move_together, self._assignment, machine, start, is_worth_it=is_worth_moving)
        moving = asyncio.create_task(self._try_to(move), name=f"move {machine.name}")

        def holds_item() -> bool:
            """A fresh start would only compete with the copy, unless the request has other ways."""
            has_other_ways = (
                len(stake.hunt.request.choices) > 1 or len(clouds.serving(stake.hunt.request)) > 1
            )
            if in_set:
                return self._assignment.crew.move_goes_first is not None
            if mover is None:  # its results may be being copied, which ends its try
                return start.missed.is_set() and not moving.done()
            return not moving.done() and not (has_other_ways and mover.racing_since)

        waiting = self._time_wait(start, unwanted, patience_s, holds_item)
        timer = asyncio.create_task(waiting, name=f"wait {machine.name}")
        try:
            is_up = await start.run() is not None
        except CloudError as error:
            is_up, start.obstacle = False, str(error)
            if start.missed.is_set():  # it will never start here, but its disk may still move
                await asyncio.wait([moving, timer], return_when=asyncio.FIRST_COMPLETED)
        finally:
            timer.cancel()
            moving.cancel()
            self._assignment.crew.missed.discard(machine.id)
            await asyncio.gather(timer, moving, return_exceptions=True)
        self._assignment.engine.start_duty(machine.id, "stop")  # if a stop or a copy met the start
        self._reach.machine = await context.journal.read(resources.get, machine.id)
        if is_up:
            await context.persist(placements.reclaim, job, machine.id)
            return True
        return await self._did_not_start(start)

    def _is_worth_moving(self, stake: Stake, work_s: float) -> bool:
        if not self._assignment.engine.moves.is_possible(self._machine):
            return False
        # Nothing else can stand in for a machine that was named.
        is_long = work_s >= self._context.limits.move_after or self._job.machine is not None
        return self._has_unread(stake) or (is_long and self._needs_gpu(stake))

    def _has_unread(self, stake: Stake) -> bool:
        """Whether its disk has results that are owed, or a try that may have finished unseen."""
        attempt = stake.open_try
        is_unseen = attempt is not None and (attempt.cut_by is Ending.STOPPED or not self._reach.was_up)
        return is_unseen or self._is_owed(stake)

    def _needs_gpu(self, stake: Stake) -> bool:
        return stake.hunt.state.active and bool(stake.open_try or stake.claim)

    async def _move(self, mover: Mover | None, start: Start) -> None:
        async def look_first(reader: Resource) -> bool:
            await self._read_through(Reach(self._assignment, reader))
            self.was_read = True
            return self._needs_gpu(await self._stake())

        if mover is None:
            await self._copy_from_stopped(start)
            return
        start.is_held_back = mover.goes_before_a_start
        await start.missed.wait()
        await mover.run(look_first if self._has_unread(await self._stake()) else None)

    async def _copy_from_stopped(self, start: Start) -> None:
        if not self._has_unread(await self._stake()):
            return
        await start.missed.wait()
        try:
            if reach := await stopped.reach(self._assignment, self._machine):
                await self._read_through(reach)
                self.was_read = True
        except HunterError as error:
            self._follower.warn(f"Cannot copy from {self._machine.name} while it is stopped. {error}")

    async def _try_to(self, move: Callable[[], Awaitable[None]]) -> None:
        try:
            await move()
        except HunterError as error:
            self._follower.doing(self._machine, "starting the machine")
            if not self._assignment.refusals:  # once is enough
                self._follower.warn(
                    f"The disk of {self._machine.name} cannot move, so it is waited for. {error}"
                )
            self._assignment.refusals.append(str(error))

    def _announce(self, how: Ending, stake: Stake, patience_s: float | None) -> None:
        name = self._machine.name
        number = stake.open_try.number if stake.open_try else stake.claim
        self._follower.doing(self._machine, "starting the machine", number)
        if how is Ending.STOPPED:
            why = "has stopped with results on it" if stake.unsafe else "is stopped"
            self._follower.say(f"Starting {name}, which {why}.")
        elif self._job.machine:
            self._follower.warn(f"{name} was preempted. Its disk is kept: starting it again.")
        elif self._is_owed(stake):
            self._follower.warn(
                f"{name} was preempted. Its disk is kept: starting it again to fetch its results."
            )
        else:
            then = "If its zone is sold out, the disk moves to another."
            if patience_s is not None:
                then = (
                    f"If it is not back in {format_duration(patience_s)}, which is how long it had worked, "
                    "another machine may start afresh."
                )
            self._follower.warn(
                f"{name} was preempted. Its disk is kept: starting it again, to go on in the same folder. "
                + then
            )

    async def _time_wait(
        self, start: Start, unwanted: asyncio.Event, patience_s: float, holds_item: Callable[[], bool]
    ) -> None:
        """Offer its place to others once patience is over, and end the wait when it has no use."""
        context, is_patient = self._context, True
        began = context.clock.monotonic()
        while True:
            await asyncio.sleep(context.intervals.watch_s)
            overdue_s = context.clock.monotonic() - began - patience_s
            has_missed = start.obstacle is not None or overdue_s > _FIRST_ANSWER_S
            if is_patient and overdue_s >= 0 and has_missed and not holds_item():
                is_patient = False
                await context.persist(placements.offer, self._job, self._machine.id)
                self._follower.say(
                    f"{self._machine.name} has not started yet. {start.obstacle or ''}".strip()
                )
            is_late = overdue_s > self._assignment.timeout_s
            if is_late or not self._is_wanted(await self._stake(), is_patient=is_patient):
                unwanted.set()
                return

    def _is_wanted(self, stake: Stake, *, is_patient: bool) -> bool:
        if self._has_unread(stake):
            return True
        if stake.open_try:
            return not stake.hunt.state.ended
        return stake.has_next and (is_patient or self._has_own_item(stake))

    def _has_own_item(self, stake: Stake) -> bool:
        """Whether a queued item is for this machine, and not for any."""
        return stake.claim is not None or (stake.has_next and bool(self._job.machine or self._job.nodes))

    def _is_owed(self, stake: Stake) -> bool:
        return any(each.id not in self.fetched for each in stake.owed)

    async def _did_not_start(self, start: Start) -> bool:
        machine = self._machine
        if machine.state is not ResourceState.KEPT:
            await self._is_disk_gone(Ending.DELETED)
            return False
        copy = await self._context.journal.read(copies.copy_of, machine)
        if machine.stays_down and not copy:
            await self._leave_stopped()
            return False
        await self._context.persist(placements.offer, self._job, machine.id)
        stake = await self._stake()
        if copy:
            self._follower.warn(f"The disk of {machine.name} has moved to {names_and_zones([copy])}.")
        elif stake.state == "replaced":
            self._follower.warn(f"Another machine starts afresh. {machine.name} is kept until that succeeds.")
        elif stake.open_try and stake.claim:
            self._follower.warn(f"{machine.name} did not start. {start.obstacle or ''}".strip())
        elif stake.open_try or self._is_owed(stake) or (self._job.machine and stake.has_next):
            raise HunterError(f"It could not be started. {start.obstacle or ''}".strip())
        return False

    async def _stake(self) -> Stake:
        return await self._context.journal.read(placements.stake, self._job, self._machine.id)

    def _tell(self, item: Item | None) -> None:
        if item:
            self._follower.ended(item)


def _halt_unseen(tx: Tx, job: Job, machine: Resource, how: Ending) -> Item | None:
    """After a mere interrupt the try stays open, for `attach` to find out whether it had finished."""
    attempt = tries.open_on(tx, job, machine.id)
    if attempt is None:
        return None
    tries.note_cut(tx, attempt, how, machine.stopped_at)
    if jobs.is_cancelled(tx, job.id) or (job.rm and not job.asks_back):
        return tries.end(tx, job, attempt, Ending.HALTED)
    return None
