"""Working out what people should be told now. What has been told is in the journal, never in memory."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import structlog

from hunter.clouds.provider import Audits
from hunter.config import Config
from hunter.engine import Context
from hunter.errors import CloudError, HunterError, JournalError, Kind
from hunter.journal import Tx, machines
from hunter.model import Resource, Status
from hunter.service.idle import Idle
from hunter.service.machines import Machines
from hunter.watch.idle import wording
from hunter.watch.idle.findings import Assessment, Review
from hunter.watch.notices import acts, auto_stop, changes, daily, events, outbox
from hunter.watch.notices.changes import Change, Explanation
from hunter.watch.notices.kinds import Addresser, Digest, Notice, Reminder

log = structlog.get_logger()

_LOOK_S = 600  # between readings of every machine's use
_RETRY_S = 120  # after a cloud did not answer
_ANSWER_S = 2  # for which a round waits to learn why a machine changed
_GATHER_S = 1  # between looks at the audit, however busy the journal is


class Notices:
    def __init__(self, config: Config, context: Context, idle: Idle, lifecycle: Machines) -> None:
        self._whole_config, self._config = config, config.idle
        self._context = context
        self._journal = context.journal
        self._idle = idle
        self._lifecycle = lifecycle
        self._caught_up = False  # with what happened while no process was issuing notices
        self._turn = asyncio.Lock()
        self._look_at = self._retry_at = -math.inf
        self._asking: dict[Change, asyncio.Task[Explanation]] = {}

    async def until_news(self, timeout_s: float) -> None:
        """Wait that long, or until somebody acts on another's machine: its owner should hear at once."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                waiting = None  # acts that are untold already failed to be issued, so only new ones count
                while True:
                    written = self._journal.next_write()
                    with suppress(JournalError):
                        untold = len(await self._journal.read(acts.due, self._context.people))
                        if waiting is not None and untold > waiting:
                            return
                        waiting = untold
                    await asyncio.sleep(_GATHER_S)
                    await written.wait()

    async def waiting(self) -> list[Notice]:
        """The outbox. A warning of a stop is held back until its machines have been judged afresh."""
        found = await self._journal.read(outbox.waiting)
        return [notice for notice in found if self._caught_up or not outbox.warns_of_stop(notice)]

    async def is_worth_sending(self, notice: Notice) -> bool:
        return await self._journal.read(outbox.is_current, notice, self._config)

    async def done(self, notice: Notice, *, delivered: bool) -> None:
        """Take it out of the outbox. `idle.auto_stop` counts its grace period from a delivery."""
        await self._journal.write(outbox.remove, notice.key, delivered=delivered)

    async def issue_due(self) -> list[Notice]:
        """Put what is due in the outbox, and return that. Call it at start-up, and then every 30 s or so."""
        async with self._turn:
            round_due = await self._journal.read(daily.is_due, self._config)
            review = await self._review(round_due)
            explanations = await self._explanations()

            def write(tx: Tx) -> tuple[list[Notice], list[Assessment]]:
                addresser, kept = Addresser(tx), machines.kept(tx)
                daily.begin(tx, self._config)
                notices = events.expiring(tx, kept, addresser)
                notices += auto_stop.stopped(tx, kept, addresser) + events.switched_off(tx, kept, addresser)
                people, default_for_s = self._context.people, self._whole_config.defaults.run_for
                notices += changes.tell(tx, explanations, addresser, people, default_for_s)
                notices += acts.tell(tx, addresser, people)
                to_stop = []
                if review:
                    running = _as_they_are_now(review.assessments, kept)
                    if round_due:
                        notices += daily.issue(tx, review, addresser, self._config)
                    notices += events.alerts(tx, running, _reminded_of(notices), addresser, self._config)
                    notices += auto_stop.warn(tx, running, addresser, self._config)
                    notices += events.budget_warnings(tx, addresser, self._whole_config)
                    to_stop = auto_stop.take_due(tx, running, self._config)
                    events.forget_all_but(tx, [*kept, *changes.lately_vanished(tx)])
                for notice in notices:
                    outbox.add(tx, notice)
                return notices, to_stop

            notices, to_stop = await self._journal.write(write)
            if review and not (round_due and await self._journal.read(daily.is_due, self._config)):
                self._retry_at = -math.inf
        self._caught_up = True
        for notice in notices:
            log.info("notice.issued", kind=type(notice).__name__, key=notice.key, owner=notice.owner)
        for each in to_stop:
            self._context.tasks.spawn(f"auto-stop {each.machine.name}", self._stop(each))
        return notices

    async def _review(self, round_due: bool) -> Review | None:
        """None unless it is time to read the cloud, and it can be read."""
        now = self._context.clock.monotonic()
        if now < self._retry_at or (now < self._look_at and not round_due):
            return None
        self._look_at, self._retry_at = now + _LOOK_S, now + _RETRY_S
        review = await self._idle.review(unmanaged=round_due)
        if review.blind:
            log.warning("notices.delayed", problems=list(review.problems))
            return None
        return review

    async def _explanations(self) -> dict[Change, Explanation]:
        """The explanations that have arrived. A slow answer is not waited for: a later round uses it."""
        found = await self._journal.read(changes.unexplained)
        for change in self._asking.keys() - set(found):
            self._asking.pop(change).cancel()
        spawn = self._context.tasks.spawn
        if new := {each: spawn("explain", self._ask(each)) for each in found if each not in self._asking}:
            self._asking |= new
            await asyncio.wait(new.values(), timeout=_ANSWER_S)
        done = {change: task for change, task in self._asking.items() if task.done()}
        return {change: Explanation() if task.exception() else task.result() for change, task in done.items()}

    async def _ask(self, change: Change) -> Explanation:
        machine, provider = change.machine, self._context.provider_of(change.machine)
        preempted = None
        while True:
            try:
                if change.may_be_preemption and preempted is None:
                    preempted = await self._context.preempted(machine)
                needs_name = change.verb and not (preempted and change.tells_preemption)
                if not (needs_name and isinstance(provider, Audits)):
                    return Explanation(preempted)
                return Explanation(preempted, await provider.accounts(machine))
            except CloudError as error:
                log.warning("change.unexplained", name=machine.name, error=str(error))
                if error.kind is Kind.REJECTED and (preempted is not None or not change.may_be_preemption):
                    return Explanation(preempted)  # a notice can do without a name
            await asyncio.sleep(_RETRY_S)

    async def _stop(self, assessment: Assessment) -> None:
        try:
            await self._lifecycle.stop(
                assessment.machine.name, acts.AUTO_STOP, wording.idleness(assessment), automatic=True
            )
        except HunterError as error:
            log.warning("auto_stop.failed", name=assessment.machine.name, error=str(error))


def _as_they_are_now(assessments: Sequence[Assessment], kept: Sequence[Resource]) -> list[Assessment]:
    """A machine may have been kept, stopped or deleted while the cloud was being read."""
    running = {machine.id: machine for machine in kept if machine.status is Status.RUNNING}
    return [replace(a, machine=running[a.machine.id]) for a in assessments if a.machine.id in running]


def _reminded_of(notices: Sequence[Notice]) -> set[int]:
    found = [notice.findings for notice in notices if isinstance(notice, Reminder)]
    found += [each for notice in notices if isinstance(notice, Digest) for each in notice.findings]
    return {each.machine.id for findings in found for each in findings.idle}
