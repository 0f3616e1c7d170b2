"""A simulated process that can be killed on either side of any transaction or cloud call."""

import asyncio
from contextlib import suppress

from hunter.errors import HunterError
from hunter.support.clock import Clock
from tests.torture import checks


class SkewedClock(Clock):
    """The host's wall clock, which may jump while the clouds' does not."""

    def __init__(self, true):
        self.true = true
        self.skew_s = 0.0

    def now(self):
        return self.true.now() + self.skew_s


class Process:
    def __init__(self, story, name, program, steps_to_live=None):
        self.story = story
        self.name = name
        self.killed = False
        self.older_rows = {name for (name,) in story.world.disk.db.execute("SELECT name FROM resources")}
        self.gave_up = False  # it exited with work left, as on a full disk
        self.writes = []  # when it sent each create, delete, stop and start
        self.stalled = False  # so that calls which had their turn may leave all at once
        self._awake = asyncio.Event()
        self._awake.set()
        self._steps_to_live = steps_to_live
        self._program = asyncio.create_task(self._run(program), name=name)
        self._service = None
        self.ended = asyncio.create_task(self._outlive(), name=f"end of {name}")

    def kill(self):
        self.killed = True
        self._program.cancel()
        self.wake()

    def suspend(self, for_s):
        self.stalled = True
        self._awake.clear()
        asyncio.get_running_loop().call_later(for_s, self.wake)

    def wake(self):
        self._awake.set()

    async def run(self, job):
        if (held_s := self.story.journal_free_at - self.story.world.now) > 0 and not self.killed:
            self.stalled = True
            await asyncio.sleep(held_s)
        await self._step()
        result = await self.story.world.disk.run(job)
        await self._step()
        return result

    async def _step(self):
        await self._awake.wait()
        if self._steps_to_live is not None and self.story.stormy and not self.killed:
            self._steps_to_live -= 1
            if self._steps_to_live < 0:
                self.kill()
        if self.killed:  # not even a handler for the cancellation may have any effect
            raise asyncio.CancelledError

    async def _run(self, program):
        world = self.story.world
        networks = {name: _Wire(self, name, network) for name, network in world.networks.items()}
        self._service = await world.start(self.story.host_clock, networks, self)
        with suppress(HunterError):
            await program(self._service)
        try:
            await self._service.wind_down()
        except HunterError:
            self.gave_up = True

    async def _outlive(self):
        await asyncio.wait([self._program])
        self._steps_to_live = None
        if self._service:
            await self._service.close(crash=self.killed)
        if not self._program.cancelled():
            self._program.result()


class _Wire:
    def __init__(self, process, cloud, network):
        self._process, self._cloud, self._network = process, cloud, network

    async def send(self, call):
        process, kind = self._process, self._network.cloud.kind(call)
        await process._step()
        process.story.trace.append((round(process.story.world.now, 3), process.name, call.method, call.path))
        if kind in ("create", "delete", "stop", "start"):
            process.writes.append(process.story.world.now)
            checks.call(process.story, process, self._cloud, kind, call)
        reply = await self._network.send(call)
        await process._step()
        return reply

    async def close(self):
        pass
