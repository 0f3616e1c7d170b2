"""One seed's story: people use the hunter through a storm of faults, and then it must converge."""

import asyncio
from collections import Counter
from contextlib import suppress
from functools import partial
from random import Random

from hunter.errors import HunterError
from hunter.model import HUNT_LABEL, MANAGED_BY
from tests.torture import checks, mishaps, weather
from tests.torture.process import Process, SkewedClock
from tests.world import ANN, PUBLIC_KEY, SINGAPORE, begin

_REQUESTS = [
    "l4 asia-southeast1",
    "l4 asia-southeast1 --parallel all",
    "l4:2 us-east4 --once",
    "l4 asia-southeast1 us-east4 --parallel all",  # Singapore is dearer, so its machines wait
    "l4 asia-southeast1 us-east4 --spot --count 2 --same-zone --parallel all",
    "l4 asia-southeast1-a us-east4 --count 2",
    "l4 asia-southeast1 --count 2 --same-zone",
    "l4 asia-southeast1 --spot",
    "l4 us-east4 --spot --keep-alive --for 5m",
    "l4 us-east4 --flex --for 1d",
    "tpu-v3-8 us-central1 --spot",
    "tpu-v3-8 europe-west4-a --spot --count 2 --keep-alive",
    "l4 vast --count 2",
    "l4 us-east4 vast",
]
_KEYED = [
    "l4 asia-southeast1 --key a",
    "l4 us-east4 --count 2 --key b",
    "l4 asia-southeast1 us-east4 --spot --parallel all --key e",
    "tpu-v3-8 us-central1 --key c",
    "l4 us-east4 --count 2 --spot --keep-alive --for 1h --then delete --key d",
]
_CONVERGE_S = 900


class Story:
    """Its own notes of who asked for what, and who was told what, are what the checks go by."""

    def __init__(self, seed):
        self.draw = draw = Random(seed)
        self.world = weather.make_world(seed, draw)
        self.host_clock = SkewedClock(self.world.clock)
        self.very_late = draw.random() < 0.15
        self.jumps = draw.random() < 0.15
        self.stormy = True
        self.trace = []
        self.tally = Counter(seeds=1)
        self.processes = []
        self.foreign = set()
        self.handed_over = {}  # by name: its hunt
        self.asked_to_delete = set()
        self.asked_to_stop = set()
        self.violations = []  # seen inside a process, where an assertion would only crash that
        self.taken_away = set()  # deleted or preempted in the cloud
        self.cancelled = set()
        self.sent = {}  # by name: the process that first sent its create, and its hunt
        self.waited = set()  # hunts in which a machine waited for a cheaper one
        self.runners = {}  # by hunt: the processes that began or followed it
        self.places = {}  # by hunt
        self.protected = set()  # against deletion, in the cloud's console
        self.unclaimed = set()  # deleted after switching themselves off
        self.journal_free_at = 0.0
        self.restored = False
        self._bot = None

    async def play(self):
        world, draw = self.world, self.draw
        for name, labels in (("production", {}), ("colleague", dict([MANAGED_BY]) | {"hunter-journal": "x"})):
            for cloud, zones in weather.ZONES.items():
                world.clouds[cloud].plant(zones[-1], f"{name}-{cloud}", labels, world.now)
        self.foreign = {machine.name for machine in world.alive()}
        weather.start_faults(
            world, draw, weather.VERY_LATE_S if self.very_late else weather.LATE_S, self.tally
        )
        events = {
            self._run: 8,
            self._ask_bot: 3,
            self._cancel: 2,
            self._act_on_machine: 5,
            self._cleanup: 2,
            self._kill: 2,
            self._interfere: 3,
            self._change_weather: 4,
            self._spoil_host: 1,
            **{partial(event, self): weight for event, weight in mishaps.EVENTS.items()},
        }
        restores, backup = draw.random() < 0.1, None
        try:
            self._run()
            for event in draw.choices(list(events), list(events.values()), k=draw.randint(6, 16)):
                await asyncio.sleep(draw.choice([0.01, 0.3, 4, 12, 25]))
                event()
                checks.safety(self)
                if restores and (backup is None or draw.random() < 0.2):
                    backup = mishaps.back_up(self)
            if backup:
                await mishaps.restore(self, backup)
                self.tally["restores"] += 1
                return
            if draw.random() < 0.25:
                await self._blackout()
            await self._converge()
        finally:
            await self.kill_all()
        checks.afterwards(self)
        self.tally.update(
            hunts=len(self.runners),
            creates=len(world.history()),
            deletes=sum(created.delete_asked_at is not None for created in world.history()),
            handed_over=len(self.handed_over),
            waits=len(self.waited),
            kills=sum(process.killed for process in self.processes),
        )

    def spawn(self, name, program):
        steps = self.draw.choice([None, None, self.draw.randint(0, 60), self.draw.randint(0, 300)])
        self.processes.append(Process(self, f"{name} {len(self.processes)}", program, steps))
        return self.processes[-1]

    def _request(self, choices):
        return f"{self.draw.choice(choices)} --timeout {self.draw.choice(['30s', '90s', '3m'])}"

    async def _watch(self, service, hunt, process):
        self.runners.setdefault(hunt.id, []).append(process)
        self.places[hunt.id] = hunt.request.places
        async for (snapshot,) in service.hunts.follow([hunt.id]):
            if "is up. Waiting" in (snapshot.hunt.waiting or ""):
                self.waited.add(hunt.id)
            if hunt.starts is None:
                self.handed_over |= {machine.name: hunt.id for machine in snapshot.machines}

    def _run(self):
        text = self._request(self.draw.choice([_REQUESTS, _REQUESTS, _KEYED]))

        async def run(service):
            hunt = await begin(service, text)
            await service.upkeep.recover()
            await self._watch(service, hunt, process)
            await service.upkeep.settle([hunt.id])
            checks.run_left_nothing(self, hunt)

        process = self.spawn("run", run)

    def _ask_bot(self):
        if self._bot is None or self._bot[0].ended.done():
            inbox = asyncio.Queue()

            async def hunt(service, text):
                with suppress(HunterError):
                    if "vast" in text:
                        await service.ssh_keys.add(ANN, PUBLIC_KEY)
                    await self._watch(service, await begin(service, text, ANN), process)

            async def bot(service):
                await service.upkeep.serve_bot()
                async with asyncio.TaskGroup() as group:
                    while True:
                        group.create_task(hunt(service, await inbox.get()))

            process = self.spawn("bot", bot)
            self._bot = process, inbox
        self._bot[1].put_nowait(self._request(_REQUESTS))

    def _cancel(self):
        if self.runners:
            hunt_id = self.draw.choice(list(self.runners))
            self.cancelled.add(hunt_id)
            self.spawn("cancel", lambda service: service.hunts.cancel(hunt_id, service.me))

    def _act_on_machine(self):
        if not self.handed_over:
            return
        name, verb = self.draw.choice(list(self.handed_over)), self.draw.choice(["delete", "stop", "restart"])

        async def act(service):
            if verb == "delete":
                self.asked_to_delete.add(name)
                return await service.delete(name)
            self.asked_to_stop.add(name)
            await service.machines.stop(name, service.me)
            if verb == "restart":
                hunt = await service.machines.start(name, service.me, timeout_s=60)
                self.cancelled.add(hunt.id)  # a stop or a delete may end it
                await self._watch(service, hunt, process)
            return None

        process = self.spawn(verb, act)

    def _cleanup(self):
        async def cleanup(service):
            before = checks.running(self)
            checks.nothing_left_out(self, before, (await service.machines.list()).billing)
            await service.upkeep.clean_up()

        self.spawn("cleanup", cleanup)

    def _kill(self):
        if living := [process for process in self.processes if not process.ended.done()]:
            self.draw.choice(living).kill()

    def _interfere(self):
        """A cloud, or somebody in its console, acts on one of our machines."""
        cloud = self.world.clouds[self.draw.choice(["gce", "gce", "tpu", "vast"])]
        if ours := [each.name for each in cloud.alive(self.world.now) if each.name not in self.foreign]:
            name = self.draw.choice(ours)
            act = self.draw.choice([cloud.preempt, cloud.preempt, cloud.remove, self.world.gce.shut_down])
            if act != self.world.gce.shut_down:
                self.taken_away.add(name)
            act(name, self.world.now)

    def _change_weather(self):
        weather.change(self.world, self.draw)

    def _spoil_host(self):
        if self.jumps:
            self.host_clock.skew_s += self.draw.choice([-7200, -120, 120, 7200])
        else:
            self.world.disk.set_writable(False)
            asyncio.get_running_loop().call_later(
                self.draw.uniform(1, 20), self.world.disk.set_writable, True
            )

    async def kill_all(self):
        for process in self.processes:
            if not process.ended.done():
                process.kill()
        await asyncio.gather(*(process.ended for process in self.processes))

    async def _blackout(self):
        await self.kill_all()
        await asyncio.sleep(checks.longest_unclaimed_s(self))
        checks.nothing_unclaimed_runs(self)
        await asyncio.sleep(7200)

    async def _calm(self):
        """With no help from a cleanup, a new hunt must win and settle, and the living must delete."""
        world, since, results = self.world, self.world.now, []
        world.gce.settings.gpu_quota = 64
        world.stock(SINGAPORE, 0)
        for zone in SINGAPORE:
            world.gce.schedule_stock(zone, 99, since + 15)

        async def run(service):
            hunt = await begin(service, "l4 asia-southeast1 --timeout 10m")
            await self._watch(service, hunt, process)
            await service.upkeep.settle(timeout_s=_CONVERGE_S)
            results.extend(m.name for m in world.alive() if m.labels.get(HUNT_LABEL) == str(hunt.id))

        process = self.spawn("calm run", run)
        await asyncio.gather(process.ended, asyncio.sleep(150))
        assert len(results) == 1, f"a hunt in fair weather ended with {results}"
        checks.living_processes_delete(self, since)

    async def _converge(self):
        """The faults stop. Hunts get a while to finish; then all die, and one `cleanup` must mend it all."""
        self.stormy = False
        weather.stop_faults(self.world)
        for process in self.processes:
            process.wake()
        await (self._calm() if self.draw.random() < 0.3 else asyncio.sleep(self.draw.choice([1, 30])))
        checks.safety(self)
        await self.kill_all()
        await asyncio.sleep(weather.VERY_LATE_S if self.very_late else self.draw.choice([0, 20]))

        async def recover(service):
            await service.upkeep.recover()
            await service.upkeep.settle(timeout_s=_CONVERGE_S)
            await asyncio.sleep(600)
            checks.safety(self)  # before any sweep, which would hide a resource that was wrongly given up
            doubtful = [resource.name for resource in (await service.upkeep.clean_up()).doubtful]
            checks.doubtful(self, doubtful)
            self.asked_to_delete.update(doubtful)
            await service.deleting.delete(await service.deleting.named(doubtful, service.me), service.me)
            await service.upkeep.settle(timeout_s=_CONVERGE_S)
            await asyncio.sleep(3 * 3600)  # past every deadline, wherever the clock has jumped to
            self.host_clock.skew_s = 86400 * self.jumps
            await service.upkeep.recover()
            listed = await service.machines.list()
            checks.converged(self, listed.machines, await service.hunts.recent(limit=1000))
            done.set()

        done = asyncio.Event()
        await self.spawn("last cleanup", recover).ended
        assert done.is_set(), "the last cleanup did not settle"
