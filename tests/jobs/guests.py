"""The insides of simulated machines, as a job's `Link` sees them, with a record of every run."""

import asyncio
import math
from collections import defaultdict
from dataclasses import dataclass

from hunter.errors import HunterError
from hunter.jobs.assignment import Follower
from hunter.jobs.link import Phase, Report, Results, Sign, UnreachableError
from hunter.jobs.options import JobOptions, with_nodes
from hunter.model import Job, Line, Status
from hunter.service.jobs import Checked


@dataclass
class Run:
    machine: str
    item: int | None  # None for the set-up
    env: dict
    began_at: float
    ends_at: float
    exit_code: int
    cut_by: str | None = None  # what ended it early
    fetched: bool = False
    resumed_s: float = 0  # of work that it found in a checkpoint
    saved_s: float = 0  # of work in its checkpoint, once it is cut short
    nth: int = 0  # among its item's tries
    forgets: bool = False  # it leaves no `out`, only `other`

    @property
    def succeeded(self):
        return self.exit_code == 0 and not self.cut_by


class Guests:
    """`behave(item)` gives a run's length and exit code. Take machines down here, so that their runs end."""

    def __init__(self, world, behave=lambda item: (100, 0), follow_s=10, checkpoint_s=None):
        self.checkpoint_s = checkpoint_s
        self.forgets = lambda item: False
        self.ssd_files = False
        self.stays_on = ""
        self.world, self.behave, self.follow_s = world, behave, follow_s
        self.runs = []
        self.named = defaultdict(dict)  # by machine, then name
        self.cut_until = defaultdict(float)  # by machine
        self.driver_at = 0
        self.fetch_error = None
        self.taken = {}  # by machine: how the cloud or a person took it away
        self.losses = []

    def install(self, service, step=None):
        service.jobs.connect = lambda job, machine: _Link(self, job, machine, step)
        return service

    def of(self, item):
        return [run for run in self.runs if run.item == item]

    def running(self):
        return [run for run in self.runs if not run.cut_by and self.world.now < run.ends_at]

    def reboot(self, name, cut_by="rebooted"):
        for run in self.disk_of(name).values():
            if run.cut_by == "killed":
                run.cut_by = cut_by
            if not run.cut_by and self.world.now < run.ends_at:
                run.cut_by, run.saved_s = cut_by, run.resumed_s
                if self.checkpoint_s:
                    run.saved_s += (self.world.now - run.began_at) // self.checkpoint_s * self.checkpoint_s

    def take(self, name, how):
        """`how` is preempted, maintained, stopped or deleted."""
        world = self.world
        for cloud in world.clouds.values():
            if any(each.name == name and each.status is Status.RUNNING for each in cloud.alive(world.now)):
                if how in ("stopped", "maintained") and cloud is not world.gce:
                    return
                acts = {"preempted": cloud.preempt, "deleted": cloud.remove}
                acts |= {"stopped": world.gce.shut_down, "maintained": world.gce.maintain}
                acts[how](name, world.now)
                self.taken[name] = how
                self.losses.append((name, how))
                self.reboot(name)

    def disk_of(self, name):
        """The runs on a machine's disk. A copy begins with its original's."""
        if name not in self.named:
            originals = {each.name: each.copy_of for each in self.world.gce.history(self.world.now)}
            if original := originals.get(name):
                self.named[name] = dict(self.disk_of(original))
        return self.named[name]

    def claim(self, machine):
        """The real watcher takes a job's login for use, so the machine is no longer unclaimed."""
        world, name = self.world, machine.name
        if not self.is_up(machine):
            return
        match machine.offering.provider:
            case "gce":
                world.gce.machine(name, world.now).claimed = True
            case "tpu":
                world.tpu.node(name, world.now).watcher.claimed = True
            case "vast":
                world.vast.named(name, world.now)[0].watcher.claimed = True

    def is_up(self, machine):
        alive = self.world.clouds[machine.offering.provider].alive(self.world.now)
        return any(each.name == machine.name and each.status is Status.RUNNING for each in alive)


class _Link:
    writes_files = False

    def __init__(self, guests, job, machine, step):
        self._job = job
        self.machine, self._guests, self._step = machine, guests, step
        self._runs = guests.disk_of(machine.name)

    async def _cross(self):
        """One way of a call. A cut on the way back leaves the call done, and its caller not knowing."""
        await asyncio.sleep(0.02)
        if self._step:
            await self._step()
        guests = self._guests
        if guests.world.now < guests.cut_until[self.machine.name] or not guests.is_up(self.machine):
            raise UnreachableError("Connection timed out.")

    async def open(self, look, timeout_s, on_wait):
        give_up_at = self._guests.world.now + timeout_s
        while True:
            await look()
            try:
                return await self._cross()
            except UnreachableError as error:
                if self._guests.world.now >= give_up_at:
                    raise HunterError(f"Could not log in: {error}") from None
            await asyncio.sleep(10)

    async def has_driver(self):
        await self._cross()
        return self._guests.world.now >= self._guests.driver_at

    async def upload(self, unsafe, progress):
        await self._cross()
        return []

    async def start(self, name, words, env, item, unsafe):
        await self._cross()
        self._guests.claim(self.machine)
        if name not in self._runs:
            now, (seconds, code) = self._guests.world.now, self._guests.behave(item)
            run = Run(self.machine.name, item, dict(env), now, now + seconds, code)
            before = [each for each in self._runs.values() if each.item][-1:]  # the folder is the last item's
            if item and before and before[0].item == item:
                run.resumed_s = min(before[0].saved_s, seconds)
                run.ends_at -= run.resumed_s
            run.forgets = self._guests.forgets(item)
            run.nth = int(name.rpartition(".")[2]) if item else 0
            self._runs[name] = run
            self._guests.runs.append(run)
        await self._cross()

    async def follow(self, name, log, show, *, wait=True):
        await self._cross()
        run = self._runs.get(name)
        if run and not run.cut_by and wait:
            await asyncio.sleep(min(self._guests.follow_s, max(0, run.ends_at - self._guests.world.now)))
            await self._cross()
        if run is None:
            return Report(Phase.ABSENT)
        if run.cut_by == "rebooted":
            return Report(
                Phase.REBOOTED, signs=frozenset([Sign.WROTE] if run.saved_s > run.resumed_s else [])
            )
        if run.cut_by:
            return Report(Phase.KILLED)
        if self._guests.world.now < run.ends_at:
            return Report(Phase.RUNNING)
        await show(f"item {run.item} ends\n".encode())
        return Report(Phase.EXITED, run.exit_code)

    async def stop(self, name):
        await self._cross()
        run = self._runs.setdefault(name, Run(self.machine.name, None, {}, 0, math.inf, 0))
        if not run.cut_by and self._guests.world.now < run.ends_at:
            run.cut_by = "halted"
        await self._cross()

    async def forget(self, name):
        await self._cross()
        self._runs.pop(name, None)

    def _missing(self, name):
        return ["out"] if name in self._runs and self._runs[name].forgets and "out" in self._job.fetch else []

    def _last_in_folder(self, name):
        """A try that never began has the folder as its item's last try left it."""
        item = name.rpartition(".")[0]
        begun = [run for each, run in self._runs.items() if run.item and each.rpartition(".")[0] == item]
        run = self._runs.get(name)
        return run if run and run.item else next(reversed(begun), None)

    async def results(self, name):
        await self._cross()
        return Results(missing=self._missing(name), written=["other"])

    async def fetch(self, name, folder, size, progress):
        await self._cross()
        if self._guests.fetch_error:
            raise HunterError(self._guests.fetch_error)
        await self._cross()
        if run := self._last_in_folder(name):
            together = [each for each in self._guests.runs if each.item and each.nth == run.nth]
            together = together if self._job.nodes else [run]
            is_whole = len(together) == (self._job.nodes or 1)
            nobody_has_it = is_whole and all(each.forgets and each.succeeded for each in together)
            run.fetched = run.fetched or not (self._missing(name) and nobody_has_it)
        return []

    async def stays_on(self):
        await self._cross()
        return self._guests.stays_on

    async def has_local_ssd_files(self):
        await self._cross()
        return self._guests.ssd_files

    async def close(self):
        pass


async def run(service, text, items=None, follower=None, detach=False, command=("train",), halts=True, **job):
    """What `run` does, with no files. With `items`, the job is a list of that many."""
    request = service.hunts.parse(text, service.me)
    request = with_nodes(request, JobOptions(command, nodes=job.get("nodes")))
    lines = {n + 1: Line((str(n),), str(n)) if items else Line() for n in range(items or request.count)}
    job = Job(command, "/results", 1 if "nodes" in job else len(lines), each=bool(items), **job)
    checked = Checked(request, JobOptions(command), job, lines, None, None)
    if not detach:
        return await service.jobs.run(checked, service.me, follower or Follower(), lambda: halts)
    leaver = _Leaver(request.count)
    leaver.work = asyncio.create_task(service.jobs.run(checked, service.me, leaver, lambda: False))
    await asyncio.wait([leaver.work])
    return await service.jobs.outcome(leaver.job.id) if leaver.work.cancelled() else leaver.work.result()


class _Leaver(Follower):
    """Leaves a job with no process, once so many of its commands have started."""

    def __init__(self, commands):
        self.left = commands

    def began(self, job):
        self.job = job

    def started(self):
        self.left -= 1
        if not self.left:
            self.work.cancel()


async def attach(service, hunt_id=1, secrets=(), **how):
    request = service.hunts.with_secrets((await service.hunts.get([hunt_id]))[0].hunt, secrets, service.me)
    return await service.jobs.attach(hunt_id, service.me, Follower(), request, **how)


async def cancel(service, hunt_id=1):
    await service.hunts.cancel(hunt_id, service.me)
    return await service.jobs.end(hunt_id, service.me, Follower())
