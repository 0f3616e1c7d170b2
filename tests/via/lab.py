"""A host on virtual time: the real `Hosting` with a journal of its own, behind a line that can be cut."""

import asyncio
import json
from contextlib import suppress

from hunter.errors import HunterError
from hunter.jobs.link import UnreachableError
from hunter.jobs.options import JobOptions
from hunter.journal import hunts, processes
from hunter.model import Job, Line
from hunter.service.jobs import Checked
from hunter.via import Follower, Via
from hunter.via.host import decode, encode
from hunter.via.hosting import Hosting


class Lab:
    def __init__(self, world, guests):
        self.world, self.guests = world.elsewhere(), guests
        self.cut_until = 0
        self.loses = lambda errand: False  # whether an answer is lost on its way back
        self.fetch_error = None
        self.fetched, self.released = [], []
        self._processes = set()

    def via(self, laptop):
        via = Via(laptop, laptop._context)
        via.connect = lambda run, follower: _Line(self)
        return via

    async def reboot(self):
        for task in self._processes:
            task.cancel()
        await asyncio.gather(*self._processes, return_exceptions=True)
        self._processes.clear()

    def process(self, work):
        """It outlives whoever started it."""

        async def run():
            async with self.world.process(crash=True) as service:
                service.background.start = lambda *args, **how: self._start_driver(service, *args, **how)
                try:
                    return await work(self.guests.install(service))
                finally:
                    for name in list(service._context.locks._own):
                        service._context.locks.release(name)

        self._processes.add(task := asyncio.create_task(run()))
        return task

    async def ask(self, errand, hear=None):
        return await self.process(lambda service: Hosting(service, service._context).ask(errand, hear))

    async def _start_driver(self, starter, hunt_id, secrets=None, *, env=None, prefix="", repeats=False):
        async def drive(service):
            if not service._context.locks.acquire(processes.background_lock(hunt_id)):
                return
            with suppress(HunterError):
                if before.items:
                    await service.jobs.attach(hunt_id, service.me, Follower(), secrets, repeats=repeats)
                else:
                    await service.hunts.take_up(hunt_id, secrets or before.hunt.request, service.me)
                    await service.upkeep.recover()
                    async for _ in service.hunts.follow([hunt_id]):
                        pass
                await service.upkeep.settle([hunt_id])
            await service.background.finish(hunt_id)

        [before] = await starter.hunts.get([hunt_id])
        if not before.driven:
            await starter.journal.write(hunts.set_background, hunt_id, True)
            self.process(drive)
            await asyncio.sleep(1)


def sent(message):
    [fields] = json.loads(encode(message)).values()
    return decode(type(message), fields)


class _Line:
    writes_files = False

    def __init__(self, lab):
        self._lab = lab

    async def open(self):
        await asyncio.sleep(0.05)
        if self._lab.world.now < self._lab.cut_until:
            raise UnreachableError("Connection timed out.")

    async def ask(self, errand, hear):
        news = asyncio.Queue()
        await self.open()
        there = self._lab.process(
            lambda service: Hosting(service, service._context).ask(sent(errand), news.put)
        )
        while not (there.done() and news.empty()):
            await self.open()
            while not news.empty():
                await hear(sent(news.get_nowait()))
            await asyncio.wait([there], timeout=1)
        if there.cancelled() or self._lab.loses(errand):
            raise UnreachableError("The connection was closed.")
        return sent(there.result())

    async def measure(self, item):
        await self.open()
        return None if (item.number, item.tries) in self._lab.released else 1

    async def fetch(self, item, folder, wanted, moved):
        await self.open()
        if self._lab.fetch_error:
            raise HunterError(self._lab.fetch_error)
        self._lab.fetched.append((item.number, item.tries))

    async def release(self, item):
        await self.open()
        self._lab.released.append((item.number, item.tries))

    async def close(self):
        pass


async def hand_over(via, text, items=None, **job):
    """What `run --via lab --async` does, with no files. With `items`, it is a list of that many."""
    request, checked = via._service.hunts.parse(text, via._service.me), None
    if items:
        lines = {n: Line((str(n),), str(n)) for n in range(1, items + 1)}
        job = Job(("train",), "/results", items, each=True, **job)
        checked = Checked(request, JobOptions(job.command, output=job.output), job, lines, None, None)
    run, _ = await via.hand_over("lab", request, checked, Follower())
    return run


async def attach(via, number=1, follower=None):
    follower = follower or Follower()
    run = await via.find("lab", number, follower)
    return await via.follow(run, await via.ask(run, "look", follower), follower)
