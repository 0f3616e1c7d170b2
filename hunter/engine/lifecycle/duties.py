"""Carrying out the journal's duties: writing a machine's mark, and stopping a machine."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import structlog

from hunter.clouds.provider import Marks
from hunter.engine.context import Context
from hunter.engine.lifecycle import power
from hunter.errors import CloudError, JournalError, Kind
from hunter.journal import Tx, actions, asks, duties, machines, resources
from hunter.journal.duties import Duty
from hunter.model import HUNTER, Ask, Mark, Resource, Sighting, Status
from hunter.support.tasks import backoff, wait_for

log = structlog.get_logger()

_CLOCKS_DIFFER_S = 60
_RESTART_S = 600  # for a machine to finish switching off, and then for it to be started again


class Duties:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._running: dict[tuple[int, duties.Kind], asyncio.Event] = {}

    def start(self, resource_id: int, kind: duties.Kind) -> None:
        """For a duty that the journal gives to this process. Safe to repeat."""
        if (resource_id, kind) not in self._running:
            self._running[resource_id, kind] = asyncio.Event()
            self._context.tasks.spawn(f"{kind} {resource_id}", self._run(resource_id, kind))
        self._running[resource_id, kind].set()

    async def _run(self, resource_id: int, kind: duties.Kind) -> None:
        context, asked, pauses = self._context, self._running[resource_id, kind], backoff(1, 30)
        while True:
            asked.clear()
            try:
                duty, machine = await context.journal.read(_load, resource_id, kind)
                if duty is None or duty.process != context.process:
                    if asked.is_set():
                        continue
                    del self._running[resource_id, kind]
                    return
                if await self._try(duty, machine):
                    continue
            except JournalError as error:
                log.warning("duty.delayed", kind=kind, error=str(error))
            except Exception:
                log.exception("duty.crashed", kind=kind, resource=resource_id)
            await wait_for(asked, next(pauses))

    async def _try(self, duty: Duty, machine: Resource) -> bool:
        """True if it is worth looking again at once."""
        context, problem = self._context, None
        try:
            if duty.kind == "mark":
                problem = await self._mark(duty, machine)
            elif not await self._stop(duty, machine):
                return False
        except CloudError as error:
            context.slow_down(context.provider_of(machine), "changes", error)
            if duty.kind == "stop" and error.kind in power.LASTING:
                await self._withdraw_stop(machine)
                await context.persist(_refuse_stop, duty, str(error))
                return True
            doing = "stop it" if duty.kind == "stop" else "mark it as handed over"
            await context.note_problem(machine, error, doing)
            return False
        await context.note_problem(machine, None)
        await context.persist(duties.finish, duty, problem)
        return True

    async def _mark(self, duty: Duty, machine: Resource) -> str | None:
        """Returns what its owner must know, if the mark came too late."""
        context, provider = self._context, self._context.provider_of(machine)
        if not isinstance(provider, Marks):
            return None
        mark: Mark = await context.journal.read(machines.mark_of, machine)
        await provider.changes.take()
        try:
            await provider.write_mark(machine, mark)
        except CloudError as error:
            if error.kind is not Kind.NOT_FOUND or await context.look(machine):
                raise
            await context.persist(machines.vanished, machine.id)
            return None
        up_s = context.clock.now() - (machine.started_at or machine.created_at)
        limit_s = machine.offering.unclaimed_s
        if limit_s and up_s > limit_s - _CLOCKS_DIFFER_S and duty.at == machine.kept_at:
            return await self._start_if_switched_off(machine, duty.at)
        return None

    async def _start_if_switched_off(self, machine: Resource, kept_at: float) -> str | None:
        """The machine records why, reads the mark once more, and only then switches off.

        So if there is no record after the mark was written, it stays on.
        """
        context, provider = self._context, self._context.provider_of(machine)
        too_long = asyncio.Event()
        timer = asyncio.get_running_loop().call_later(_RESTART_S, too_long.set)
        try:
            while await context.why_off(machine) == "unclaimed" and (seen := await context.look(machine)):
                if seen.status.down:
                    if machine.hunt_id and (seen.stopped_at or kept_at) > kept_at - _CLOCKS_DIFFER_S:
                        return await self._start_again(machine, machine.hunt_id, too_long)
                    break
                if await wait_for(too_long, 2 * provider.traits.poll_s):
                    break
        finally:
            timer.cancel()
        if machine.offering.deletes_unclaimed and not await context.look(machine):
            await context.persist(machines.vanished, machine.id)
        return None

    async def _start_again(self, machine: Resource, hunt_id: int, too_long: asyncio.Event) -> str | None:
        why, said = "switched itself off before it was marked", ""
        await self._context.persist(actions.add, HUNTER, "start", machine.name, f"it {why}")
        try:
            start = power.Start(self._context, machine, hunt_id, too_long, hunt_is_open=False)
            if await start.run() or not too_long.is_set():  # or else somebody has stopped or deleted it
                return None
        except CloudError as error:
            said = f" The cloud said: {error}"
        return f"It {why}, and did not start again. `start {machine.name}` tries again.{said}"

    async def _stop(self, duty: Duty, machine: Resource) -> bool:
        """True once there is no more to do."""
        context, provider = self._context, self._context.provider_of(machine)
        seen = await power.look(context, machine)
        machine = await context.persist(machines.note_asks, machine.id, seen)
        unpublished = None
        if machine.is_asked_to("stop") and not (seen.mark and seen.mark.ask == machine.asked):
            try:
                await power.publish_ask(context, machine, seen)
                seen = await power.look(context, machine)  # a start that missed the mark shows by now
                await context.persist(machines.note_asks, machine.id, seen)
            except CloudError as error:
                unpublished = error  # which must not hold up the stop
        if seen.status is not Status.STOPPING and not _is_done(duty, seen):
            await provider.changes.take()
            if await context.journal.read(duties.get, machine.id, "stop") != duty:  # an ask has overruled it
                return True
            try:
                operation = await context.power_of(machine).stop(machine, context.request_id())
            except CloudError as error:
                if seen.status is Status.PREEMPTED and error.kind in (Kind.FAILED, Kind.STOCKOUT):
                    raise CloudError(Kind.REJECTED, error.message) from error  # it will stay as it is
                raise
            if operation and (failure := await context.follow(machine, operation)):
                raise failure
            seen = await power.look(context, machine)
        if _is_done(duty, seen):
            await context.persist(machines.observe, [(machine.id, seen)])
        if unpublished:
            raise unpublished
        return _is_done(duty, seen)

    async def _withdraw_stop(self, machine: Resource) -> None:
        """The machine runs on as it was, so its mark must not say that it is stopped."""
        if machine.asked and machine.is_asked_to("stop"):
            machine = replace(machine, asked=Ask("run", machine.asked.at + 1))
            with suppress(CloudError):
                await power.publish_ask(self._context, machine, await power.look(self._context, machine))


def _load(tx: Tx, resource_id: int, kind: duties.Kind) -> tuple[Duty | None, Resource]:
    return duties.get(tx, resource_id, kind), resources.get(tx, resource_id)


def _is_done(duty: Duty, seen: Sighting) -> bool:
    """A restart since the stop means that the machine is wanted. Being outbid is no stop: that resumes."""
    return seen.status is Status.STOPPED or (seen.stopped_at or 0) > duty.at


def _refuse_stop(tx: Tx, duty: Duty, problem: str) -> None:
    machine = resources.get(tx, duty.resource_id)
    if duties.get(tx, machine.id, "stop") == duty:
        machines.set_parked(tx, machine.id, False)
        duties.finish(tx, duty, f"It was not stopped: {problem}")
        if machine.is_asked_to("stop"):
            asks.add(tx, machine, "run")
