"""One machine's part in a job: get ready, run items and fetch their results, then leave.

Cancelling a worker changes nothing on its machine, and another can take up from the journal.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import get_args

from hunter import clouds
from hunter.errors import CloudError, HunterError
from hunter.jobs import fetching, lines, nodes, preparing
from hunter.jobs.assignment import Assignment
from hunter.jobs.link import Phase, Report, Sign
from hunter.jobs.reach import DownError, Reach
from hunter.jobs.recovery import Recovery
from hunter.journal import copies, named, placements, sets, tries, use
from hunter.journal.placements import Stake
from hunter.journal.tries import Try
from hunter.model import Ending, Resource, ResourceState, StaysOn
from hunter.support.tasks import backoff, unless
from hunter.support.units import format_price

_HALT_S = 60.0  # for a machine to answer when somebody is waiting for the job to end
_LAST_WORDS = 600  # bytes of a log that say why a command was not started
_LAST_LINES = 4000  # likewise, why a node failed


class Worker:
    def __init__(self, assignment: Assignment, machine: Resource) -> None:
        self.unneeded = asyncio.Event()  # no item is left for it to get ready for
        self._assignment = assignment
        self._context, self._job, self._follower = assignment.context, assignment.job, assignment.follower
        self._own_reach = self._reach = Reach(assignment, machine)  # they differ while it reads a copy
        self._recovery = Recovery(assignment, self._reach, self._read_through)
        self._heard: Counter[int] = Counter()  # of each try's output, in bytes
        self._is_ready = False
        self.is_lost = False  # the cloud took it, and it is not back
        self._to_repeat: int | None = None  # a try that had failed, as its machine stopped

    @property
    def machine(self) -> Resource:
        return self._own_reach.machine

    async def work(self) -> None:
        """Until it has no more to do. Raises `HunterError` if it cannot go on, and may still hold results."""
        attempt = (await self._stake()).open_try
        if attempt and attempt.cut_by is Ending.STOPPED and self._assignment.repeats:
            self._to_repeat = attempt.id
        await self._through_outages(self._work, self._recovery.bring_back)

    async def halt(self, *, restarts: bool = False) -> None:
        """End its command, and fetch what there is. Only with `restarts` is a machine started for that."""
        if not restarts:
            self._reach.patience_s = _HALT_S
        await self._through_outages(self._halt, partial(self._recovery.give_up, restarts=restarts))

    async def fetch_the_rest(self) -> None:
        """For a node, whose results may come to be owed when another's part ends."""
        await self._through_outages(self._fetch_what_is_owed, partial(self._recovery.give_up, restarts=False))

    async def leave(self) -> None:
        """Delete or stop the machine, if the job asks for that. Safe to repeat."""
        if self._job.deletes:
            with suppress(CloudError):  # the delete reads the mark too, but only after the job has ended
                await self._assignment.engine.examine(self.machine)
        stake = await self._stake()
        is_lost = self.is_lost or stake.state == "replaced"
        has_work_alone = any(each.owed or not self._job.rm or self._job.asks_back for each in stake.unsafe)
        # What else is on a disk that is not this job's alone is unknown here.
        others = await self._context.journal.read(named.other_jobs, self._job, self.machine.id)
        has_work_alone = has_work_alone or bool(others or self._job.machine)
        why_not = None
        if has_work_alone and (is_lost or self._job.deletes) and not self.machine.status.down:
            why_not = await self._why_not_stop(stake)
        context, engine = self._context, self._assignment.engine
        machine = await context.persist(
            placements.release,
            self._job,
            self.machine.id,
            context.process,
            is_lost=is_lost,
            may_stop=not why_not,
        )
        if machine.state is ResourceState.SURPLUS:
            engine.ensure_deleted(machine)
        elif machine.parked:
            engine.start_duty(machine.id, "stop")
        elif stake.spared and self._job.deletes and machine.state is ResourceState.KEPT:
            self._follower.warn(f"{machine.name} is not deleted, as somebody has kept or adopted it.")
        elif self._job.deletes and (
            other := await context.journal.read(named.other_user, self._job, machine.id)
        ):
            self._follower.warn(f"{machine.name} is not deleted, as job {other} is using it.")
        elif why_not and machine.state is ResourceState.KEPT:
            cost = format_price(machine.offering.usd_per_hour)
            self._follower.warn(f"{machine.name} has work on it, and is left running at {cost}. {why_not}")

    async def _why_not_stop(self, stake: Stake) -> str | None:
        if reason := clouds.why_not_stop(self.machine):
            return reason
        if stake.hunt.request.then == "delete":
            return "A stop would clear the time limit of --then delete."
        if not self.machine.offering.local_ssd:
            return None
        try:
            async with asyncio.timeout(_HALT_S):
                has_files = await self._reach.link.has_local_ssd_files()
        except (HunterError, TimeoutError):
            return "A stop would wipe its local SSD, which could not be checked."
        finally:
            await self._reach.close()
        return "A stop would wipe the files on its local SSD." if has_files else None

    async def _through_outages(
        self, work: Callable[[], Awaitable[None]], recover: Callable[[Ending], Awaitable[bool]]
    ) -> None:
        while True:
            try:
                return await work()
            except DownError as down:
                how = down.how
            finally:
                await self._reach.close()
            self._is_ready = False
            self.is_lost = how is Ending.PREEMPTED
            if not await recover(how):
                self.is_lost = self.is_lost and not (self.machine.stays_down or self._recovery.was_read)
                return None
            self.is_lost = False

    async def _work(self) -> None:
        while True:
            stake = await self._stake()
            if any(each.id not in self._recovery.fetched for each in stake.owed):
                await self._fetch_what_is_owed()
                continue
            if not (stake.open_try or stake.has_next):
                await self._note_if_it_stays_on()
                return
            attempt = stake.open_try or await self._begin()
            if attempt is None:
                continue
            self._follower.doing(self.machine, "running", attempt.number)
            if stake.open_try and attempt.cut_by is None:
                self._follower.started()  # by an earlier process
            await self._run(attempt)

    async def _note_if_it_stays_on(self) -> None:
        """For the job's ending. A machine that needs its cloud's API to switch off may have been refused."""
        if not self._is_ready or clouds.named(self.machine.offering.provider).enforces_for:
            return
        with suppress(HunterError, TimeoutError):
            async with asyncio.timeout(_HALT_S):
                said = await self._reach.link.stays_on()
            reason = next((each for each in get_args(StaysOn) if each == said), None)
            await self._context.persist(use.note_stays_on, {self.machine.id: reason})

    async def _begin(self) -> Try | None:
        if not await self._get_ready_unless_unneeded():
            return None
        if not self._job.nodes:
            return await self._context.persist(placements.begin_try, self._job, self.machine.id)
        await nodes.start_together(self._assignment, self._reach, self._recovery.fetched, self._why_not_stop)
        return (await self._stake()).open_try

    async def _halt(self) -> None:
        link, job = self._reach.link, self._job
        if attempt := (await self._stake()).open_try:
            self._follower.doing(self.machine, "ending", attempt.number)
            await self._context.persist(tries.note_cut, attempt, Ending.HALTED, None)
            await self._reach.call(link.stop, attempt.name)
            report = await self._copy_log(attempt)
            await self._end(attempt, Ending.EXITED if report.phase is Phase.EXITED else Ending.HALTED, report)
        elif job.setup and not job.deletes and not self._is_ready and not (await self._stake()).unsafe:
            await self._reach.call(link.stop, job.setup_name)
            await self._reach.call(link.forget, job.setup_name)
        await self._fetch_what_is_owed()

    async def _get_ready_unless_unneeded(self) -> bool:
        while not self._is_ready:
            self.unneeded.clear()
            getting_ready = await unless(
                preparing.get_ready(self._assignment, self._reach), self.unneeded.wait()
            )
            if not getting_ready.cancelled():
                getting_ready.result()
                self._is_ready = True
            elif not (await self._stake()).has_next:
                return False
        return True

    async def _start(self, attempt: Try) -> None:
        words = lines.command_for(self._job, attempt.line)
        await preparing.start(self._assignment, self._reach, attempt.name, words, attempt.number)
        await self._context.persist(copies.note_at_work, self.machine.id)
        self._follower.started()

    async def _run(self, attempt: Try) -> None:
        log = await fetching.open_log(self._assignment, self._reach, attempt.number)
        last_words = bytearray()

        async def show(data: bytes) -> None:
            last_words[:] = (last_words + data)[-_LAST_LINES:]
            await self._show(attempt, data)

        # After a boot, a try that never began must wait for the set-up, as a new one does.
        begin = None if attempt.cut_by else partial(self._start, attempt)
        following = preparing.follow(self._assignment, self._reach, attempt.name, begin, log, show)
        if self._job.nodes:
            report, is_halted = await self._follow_node(attempt, following, last_words)
        else:
            report, is_halted = await following, False
            if report.exit_code and self.machine.is_pod:
                await nodes.check_not_lost(self._reach, has_failed=True)
        if report.phase is Phase.REBOOTED:
            self._is_ready = False
            ending = await self._why_it_went_down(attempt)
        elif report.phase is Phase.ABSENT:
            ending = Ending.UNSTARTED
        elif report.phase is Phase.KILLED and (is_halted or attempt.cut_by is Ending.HALTED):
            ending = Ending.HALTED  # perhaps by a process that died before it could record that
        else:
            ending = Ending(report.phase)
        await self._end(attempt, ending, report)
        if report.phase is Phase.UNSTARTED:
            said = " ".join(last_words[-_LAST_WORDS:].decode(errors="replace").split())
            raise HunterError(f"The command was not started. {said or 'The login profile took its place.'}")

    async def _follow_node(
        self, attempt: Try, following: Awaitable[Report], tail: bytearray
    ) -> tuple[Report, bool]:
        """Also returns whether its command was ended here, because of another node's."""
        followed = await unless(following, nodes.until_broken(self._assignment, attempt))
        if followed.cancelled():
            self._follower.doing(self.machine, "ending", attempt.number)
            await self._reach.call(self._reach.link.stop, attempt.name)
        report = await self._copy_log(attempt) if followed.cancelled() else followed.result()
        if report.exit_code != 0:
            await nodes.check_not_lost(self._reach, has_failed=bool(report.exit_code))
        is_first = not await self._context.journal.read(sets.is_broken, self._job, attempt)
        if report.exit_code and is_first and attempt.number > 1:
            await self._follower.output(self.machine, 1, nodes.last_lines(attempt.number - 1, bytes(tail)))
        return report, followed.cancelled()

    async def _why_it_went_down(self, attempt: Try) -> Ending:
        if attempt.cut_by is Ending.STOPPED and attempt.id == self._to_repeat:
            return Ending.HALTED
        if attempt.cut_by:
            return attempt.cut_by
        pauses = backoff(1, 30)
        while True:
            try:
                machine, _ = await self._assignment.engine.examine(self.machine)
                # A reboot does not change when the cloud last started it. A stop and a start do.
                if machine.started_at == attempt.booted_at:
                    return Ending.REBOOTED
                was_taken = await self._context.preempted(replace(machine, started_at=attempt.booted_at))
                return Ending.PREEMPTED if was_taken else Ending.STOPPED
            except CloudError as error:
                self._follower.say(f"Cannot ask why {self.machine.name} restarted; trying again. {error}")
                await asyncio.sleep(next(pauses))

    async def _end(self, attempt: Try, ending: Ending, report: Report) -> None:
        item = await self._context.persist(
            tries.end,
            self._job,
            attempt,
            ending,
            exit_code=report.exit_code,
            cause=preparing.cause_of(report),
            kept_disk=True,
            progressed=Sign.WROTE in report.signs,
        )
        if Sign.LOG_CUT in report.signs:
            self._follower.warn(f"The disk of {self.machine.name} was full, so part of the output is lost.")
        if item.unfetched:
            await self._fetch(replace(attempt, exit_code=report.exit_code))
        else:
            self._follower.ended(item)

    async def _fetch_what_is_owed(self) -> None:
        for attempt in (await self._stake()).owed:
            if attempt.id not in self._recovery.fetched:
                report = await self._copy_log(attempt)  # it may have finished before its machine went down
                await self._fetch(replace(attempt, exit_code=report.exit_code))

    async def _read_through(self, stand_in: Reach) -> None:
        """Learn how its try ended, and fetch what is owed, from a copy of its disk while it is down."""
        self._reach = stand_in
        self._heard.clear()
        try:
            if attempt := (await self._stake()).open_try:
                await self._run(attempt)
            await self._fetch_what_is_owed()
        except DownError as down:
            raise HunterError(f"{stand_in.machine.name}, which was reading it, was {down.how}.") from None
        finally:
            self._reach = self._own_reach
            self._follower.doing(stand_in.machine, None)
            await stand_in.close()

    async def _show(self, attempt: Try, data: bytes) -> None:
        """A copy of a disk has the output from its start, and what was shown already is left out."""
        self._heard[attempt.id] += len(data)
        new = self._heard[attempt.id] - self._assignment.shown.get(attempt.id, 0)
        if new > 0:
            self._assignment.shown[attempt.id] = self._heard[attempt.id]
            await self._follower.output(self.machine, attempt.number, data[-new:])

    async def _copy_log(self, attempt: Try) -> Report:
        log = await fetching.open_log(self._assignment, self._reach, attempt.number)
        show = partial(self._show, attempt)
        return await self._reach.call(self._reach.link.follow, attempt.name, log, show)

    async def _fetch(self, attempt: Try) -> None:
        item = await fetching.fetch(self._assignment, self._reach, attempt)
        self._recovery.fetched.add(attempt.id)
        self._follower.ended(item)

    async def _stake(self) -> Stake:
        return await self._context.journal.read(placements.stake, self._job, self.machine.id)
