"""Reaching one machine. An unreachable machine is not a dead one: only the cloud can say that."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import ParamSpec, TypeVar

from hunter.errors import CloudError, HunterError
from hunter.jobs.assignment import Assignment
from hunter.jobs.link import Link, SilentError, UnreachableError
from hunter.model import Ending, Resource, Status
from hunter.support.tasks import backoff
from hunter.support.units import format_duration

P = ParamSpec("P")
T = TypeVar("T")

UNREACHABLE_S = 1800.0


class DownError(Exception):
    """The cloud says that the machine is preempted, stopped or deleted."""

    def __init__(self, how: Ending) -> None:
        self.how = how


class Reach:
    def __init__(self, assignment: Assignment, machine: Resource) -> None:
        self.machine = machine
        self.link: Link = assignment.connect(assignment.job, machine)
        self.patience_s = UNREACHABLE_S
        self.was_up = False  # this process has seen the machine running
        self._assignment = assignment
        self._say = assignment.follower.say
        self._logged_in = False

    async def call(self, call: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Make one of the link's calls, again and again until it gets through."""
        await self.log_in()
        clock, pauses, give_up_at = self._assignment.context.clock, backoff(0.5, 10), None
        while True:
            began = clock.monotonic()
            try:
                return await call(*args, **kwargs)
            except UnreachableError as error:
                now = clock.monotonic()
                await self.look()
                was_long = now - began > self.patience_s  # so it worked for most of that time
                if give_up_at is None or was_long:
                    give_up_at = now + self.patience_s
                    self._say(f"Lost the connection to {self.machine.name}; trying again. {error}")
                if now >= give_up_at:
                    raise SilentError(f"No answer for {format_duration(self.patience_s)}: {error}") from None
            await asyncio.sleep(next(pauses))

    async def log_in(self) -> None:
        if self._logged_in:
            return
        try:
            await self.link.open(self.look, self.patience_s, self._say_why_waiting)
        except HunterError as error:
            await self.look()
            raise SilentError(str(error)) from error
        self._logged_in = True
        self.was_up = True  # even if every look has failed

    async def look(self) -> Resource:
        """Raises `DownError` on the cloud's word alone. A failed look decides nothing."""
        with suppress(CloudError):
            self.machine, preempted = await self._assignment.engine.examine(self.machine)
            self.link.machine = self.machine
            if preempted:
                raise DownError(Ending.PREEMPTED)
            if not self.machine.is_in_service:
                raise DownError(Ending.DELETED)
            if self.machine.status.down or self.machine.parked:  # a stop may be on its way
                raise DownError(Ending.STOPPED)
            self.was_up = self.was_up or self.machine.status is Status.RUNNING
        if self.machine.status is Status.STOPPING or self.machine.status.down:
            return replace(self.machine, status=Status.UNKNOWN)  # so that a login waits to learn why
        return self.machine

    async def close(self) -> None:
        self._logged_in = False
        await self.link.close()

    def _say_why_waiting(self, why: str) -> None:
        self._say(f"Waiting for {self.machine.name}. {why}")
