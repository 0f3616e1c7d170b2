"""The night story's host: the real `Hosting` and `Background`, on a machine that can go down.

Models stand in for what needs a real process: `ssh`, guest/host.sh, and the `drive` command's shell.
"""

import asyncio
import json
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial

from hunter.errors import HunterError, UnsettledError
from hunter.jobs.assignment import Follower
from hunter.jobs.link import UnreachableError
from hunter.model import Status
from hunter.via import Errand
from hunter.via.hosting import Hosting
from hunter.via.ssh import _GIVES_WORK
from tests.torture.process import Process
from tests.via.lab import sent

_TEND_S = 120  # slower than the real keeper, as is the news, to keep a seed cheap
_NEWS_S = 15


class Command(Process):
    """One run of `hunter` on a computer. Its `result` stays None if it is killed, or ends with an error."""

    result = error = None

    async def _run(self, program):
        world = self.story.world
        wires = {name: _Wire(self._step, network) for name, network in world.networks.items()}
        self._service = await world.start(networks=wires, connection=self)
        work = asyncio.create_task(self._see_through(program))
        try:
            await asyncio.wait([work])
        finally:
            while not work.done():  # its handlers die with it
                work.cancel()
                await asyncio.sleep(0)
        work.result()

    async def _see_through(self, program):
        try:
            self.result = await program(self._service, self._step)
        except HunterError as error:
            self.error = error
            with suppress(HunterError):
                await self._service.wind_down()


class _Wire:
    def __init__(self, step, network):
        self._step, self._network = step, network

    async def send(self, call):
        await self._step()
        reply = await self._network.send(call)
        await self._step()
        return reply

    async def close(self):
        pass


class Computer:
    """It has a journal of its own."""

    journal_free_at = 0

    def __init__(self, world):
        self.world = world
        self.stormy = True
        self.processes = []

    def run(self, name, program, steps_to_live=None):
        self.processes.append(Command(self, name, program, steps_to_live))
        return self.processes[-1]

    def living(self):
        return [process for process in self.processes if not process.ended.done()]

    def kill_all(self):
        for process in self.living():
            process.kill()


class Host(Computer):
    def __init__(self, world, guests, draw):
        super().__init__(world)
        self.machine = None  # a supervisor's name, once somebody has logged in
        self.cut_until = self.booting_until = 0
        self.logins = set()
        self.lost_a_driver = False
        self.was_refused = False  # a driver has ended with exit code 5, over an expired login
        self._guests, self._draw = guests, draw
        self._open, self._run_locks = {}, defaultdict(asyncio.Lock)
        self._shells, self._keeper = [], None
        self._is_booted, self._is_busy = True, None

    def is_up(self):
        if self.world.now < self.booting_until:
            return False
        return (
            self.machine is None or self.world.gce.machine(self.machine, self.world.now).status == "RUNNING"
        )

    def go_down(self, for_s=0):
        self.booting_until, self._is_booted = self.world.now + for_s, False
        self.logins.clear()
        self.kill_all()
        for task in self._shells:
            task.cancel()

    async def close(self):
        self.go_down()
        await asyncio.gather(*(process.ended for process in self.processes))
        for result in await asyncio.gather(*self._shells, return_exceptions=True):
            assert not isinstance(result, Exception), repr(result)

    def look(self):
        """Follow its machine up and down, and show a supervisor's watcher whether it is in use."""
        if not self.is_up():
            self.go_down(self.booting_until - self.world.now)
            return
        if not self._is_booted:
            self._is_booted = True
            self._keep()
        is_busy = bool(self.logins) or bool(self._keeper and not self._keeper.done())
        if self.machine and is_busy != self._is_busy:
            self._is_busy = is_busy
            self.world.gce.set_use(
                self.machine, self.world.now, gpu_percent=0, cpu_percent=0, logged_in=is_busy
            )

    def serve(self, errand, hear):
        """The task outlives the connection. Its result is None if the hunter was killed."""

        async def for_work():
            async with self._run_locks[errand.token]:
                self._open[errand.token] = True
                self._keep()
                return await self._hosted(errand, hear)

        is_for_work = self.machine and errand.verb in _GIVES_WORK
        self._shells.append(asyncio.create_task(for_work() if is_for_work else self._hosted(errand, hear)))
        return self._shells[-1]

    def _keep(self):
        async def ignore(news):
            pass

        async def keep():
            while True:
                for token in list(self._open):
                    async with self._run_locks[token]:
                        answer = await self._hosted(Errand("tend", token), ignore)
                        if answer and answer.is_over:
                            del self._open[token]
                if not self._open:
                    return
                await asyncio.sleep(_TEND_S)

        if self._open and (self._keeper is None or self._keeper.done()):
            self._keeper = asyncio.create_task(keep())
            self._shells.append(self._keeper)

    async def _hosted(self, errand, hear):
        async def answer(service, step):
            self._guests.install(service, step)
            service.background._spawn = partial(self._spawn_driver, service._context.locks)
            return await Hosting(service, service._context).ask(errand, hear)

        process = self.run(errand.verb, answer, self._draw.choice([None] * 5 + [self._draw.randint(0, 60)]))
        await asyncio.wait([process.ended])
        return process.result

    def _spawn_driver(self, parents_locks, hunt_id, lock, env):
        child, locks = _Child(), self.world.disk.locks()
        parents_locks.release(lock)
        locks.acquire(lock)

        async def drive(service, step):
            if await _drive(self._guests.install(service, step), hunt_id, child.handed()):
                locks.release(lock)
                try:
                    await service.upkeep.outlast_outage(hunt_id)
                except UnsettledError:
                    self.was_refused = service._context.is_refused()

        def reap(_):
            locks.release(lock)
            child.returncode = -9 if process.killed else int(bool(process.error))
            self.lost_a_driver |= process.killed

        process = self.run("drive", drive, self._draw.choice([None] * 5 + [self._draw.randint(0, 1500)]))
        process.ended.add_done_callback(reap)
        return child


class _Child:
    returncode = None

    def __init__(self):
        self._has_come = threading.Event()

    def communicate(self, message):
        self._message = message
        self._has_come.set()

    def handed(self):
        assert self._has_come.wait(60)  # on the real clock, so that the parent's thread changes no seed
        return json.loads(self._message)


async def _drive(service, hunt_id, handed):
    """Returns whether it gave up waiting for the cloud to confirm a delete or a stop."""
    [before] = await service.hunts.get([hunt_id])
    request = replace(before.hunt.request, metadata=tuple(map(tuple, handed["metadata"])))
    service.upkeep.keep_recovering()
    gave_up = False
    try:
        await service.jobs.attach(hunt_id, service.me, Follower(), request, repeats=handed["repeats"])
        await service.upkeep.settle([hunt_id])
    except HunterError as error:
        gave_up = isinstance(error, UnsettledError)
    [after] = await service.hunts.get([hunt_id])
    if after.hunt.state.ended:
        await service.background.finish(hunt_id)
    return gave_up


class Line:
    """A laptop's connection to the host. Results are real files at both ends."""

    writes_files = True

    def __init__(self, story, via, step, run, follower):
        self._story, self._host, self._step = story, story.host, step
        self._find_supervisor = (
            partial(via.supervisors.running, follower.say) if run.host == "cloud" else None
        )
        self._measured = {}

    async def open(self):
        host = self._host
        if self not in host.logins:
            if self._find_supervisor:
                await self._wait_for(await self._find_supervisor())
            if host.is_up():
                host.look()
                host.logins.add(self)
                host.look()
        await self._cross()

    async def _wait_for(self, supervisor):
        world, host = self._host.world, self._host
        assert host.machine in (None, supervisor.name), f"a second supervisor: {supervisor.name}"
        while any(each.name == supervisor.name and each.status is Status.STARTING for each in world.alive()):
            await asyncio.sleep(5)
        host.machine = supervisor.name

    async def _cross(self):
        await asyncio.sleep(0.05)
        await self._step()
        if self._host.world.now < self._host.cut_until or self not in self._host.logins:
            await self.close()
            await asyncio.sleep(5)
            raise UnreachableError("Connection timed out.")

    async def ask(self, errand, hear):
        news, is_listening = asyncio.Queue(), True

        async def tell(each):
            if not is_listening:
                raise HunterError("Nobody is listening.")
            news.put_nowait(each)
            await asyncio.sleep(_NEWS_S if each.kind == "stands" else 0)

        await self.open()
        there = self._host.serve(sent(errand), tell)
        self._story.note_sent(errand)
        there.add_done_callback(lambda _: news.put_nowait(None))
        try:
            while each := await news.get():
                await self._cross()
                await hear(each if each.kind == "stands" else sent(each))
        finally:
            is_listening = False
        await self._cross()
        if there.cancelled() or there.result() is None:
            raise UnreachableError("Its hunter was killed.")
        return sent(there.result())

    async def measure(self, item):
        await self.open()
        self._measured = files_in(item.log.parent)
        return len(self._measured) or None

    async def fetch(self, item, folder, wanted, moved):
        await self.open()
        for name, text in files_in(item.log.parent).items():
            if name == "log" or name in wanted or "*" in wanted:
                write(folder / name, text)
                await self._cross()

    async def release(self, item):
        await self.open()
        for name, text in files_in(item.log.parent).items() & self._measured.items():
            self._story.note_released(item.number, name, text)
            (item.log.parent / name).unlink()
        await self._cross()

    async def close(self):
        self._host.logins.discard(self)


def files_in(folder):
    return {path.name: path.read_text() for path in sorted(folder.glob("*")) if path.is_file()}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
