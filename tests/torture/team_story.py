"""One seed's team: two journals hunt in one project and act on each other's machines, and must then agree."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from hunter.errors import HunterError
from hunter.model import JOURNAL_LABEL, HuntState, Status
from tests.jobs import guests
from tests.torture import weather
from tests.torture.last_word import LastWord
from tests.torture.process import Process
from tests.world import World, begin, ended

_REQUESTS = ["l4 asia-southeast1 --parallel all", "l4 us-east4 --count 2", "tpu-v3-8 us-central1", "l4 vast"]
_KEYED = {"a": _REQUESTS[0], "b": _REQUESTS[1], "c": "l4 us-east4 vast", "d": f"{_REQUESTS[1]} --same-zone"}
_FLEET = "l4 us-east4 --spot --keep-alive"
_VERBS = ["delete", "stop", "stop", "start", "restart", "keep", "keep", "adopt"]
_OWNERS = ("ann", "bob")
_SETTLE_S = 900


@dataclass
class _Host:
    """What a `Process` needs of its story."""

    world: World
    stormy: bool = True
    journal_free_at: float = 0

    def rows(self, sql):
        return self.world.disk.db.execute(sql).fetchall()


class _Process(Process):
    async def _run(self, program):
        self._service = await self.story.world.start(connection=self)
        with suppress(HunterError):
            await program(self._service)
        with suppress(HunterError):
            await self._service.wind_down()


class TeamStory:
    def __init__(self, seed):
        self.draw = draw = Random(seed)
        self.world = weather.make_world(seed, draw)
        self.hosts = [_Host(self.world), _Host(self.world.elsewhere())]
        self.trace = self.world.network.watch()
        self.tally = Counter(seeds=1)
        self.processes = []
        self.handed_over = set()
        self.asked_to_delete = set()
        self.asked_to_stop = set()
        self.adopted = set()
        self.last_word = LastWord(self.world)
        self.guests = guests.Guests(self.world)
        self.guests.behave = lambda item: (draw.choice([60, 200]), 0)

    async def play(self):
        world, draw = self.world, self.draw
        for zone in weather.ZONES["gce"]:
            world.gce.set_stock(zone, draw.choice([1, 9]), world.now)
        weather.start_faults(world, draw, weather.LATE_S, self.tally)
        events = {
            self._run: 7,
            self._job: 1,
            self._act: 12,
            self._preempt: 2,
            self._delete_key: 1,
            self._cleanup: 2,
            self._bot: 1,
            self._kill: 2,
        }
        try:
            draw.choice([self._run, self._job])(self.hosts[0])
            for event in draw.choices(list(events), list(events.values()), k=draw.randint(10, 24)):
                await asyncio.sleep(draw.choice([0.3, 4, 12, 25, 60]))
                self.handed_over |= {run.machine for run in self.guests.runs}
                event(draw.choice(self.hosts))
                self._check_safety()
            await asyncio.sleep(draw.choice([1, 60, 200]))
        finally:
            for process in self.processes:
                process.kill()
            await asyncio.gather(*(process.ended for process in self.processes))
        await self._converge()
        self.tally.update(creates=len(world.history()), handed_over=len(self.handed_over))

    def _spawn(self, host, program):
        steps = self.draw.choice([None, None, self.draw.randint(0, 40), self.draw.randint(0, 200)])
        self.processes.append(_Process(host, f"process {len(self.processes)}", program, steps))
        return self.processes[-1]

    def _run(self, host):
        key, owner = self.draw.choice([None, None, *_KEYED]), self.draw.choice([*_OWNERS, "ann", "ann"])
        text = f"{_KEYED[key]} --key {key}" if key else self.draw.choice([*_REQUESTS, _FLEET, _FLEET, _FLEET])

        async def run(service):
            began_at, old = self.world.now, {machine.name for machine in self.world.alive()}
            is_first = not host.rows(f"SELECT 1 FROM hunts WHERE key = '{key}'")
            hunt = await begin(service, f"{text} --owner {owner} --timeout 3m")
            await service.upkeep.recover()
            async for (snapshot,) in service.hunts.follow([hunt.id]):
                self.handed_over |= {machine.name for machine in snapshot.machines}
            await service.upkeep.settle()
            for machine in snapshot.machines if is_first else ():
                if machine.name in old:  # found by its key
                    word = self.last_word.said(machine.name, "keep")
                    self.last_word.confirm(word)
                    word.said_at = began_at

        self._spawn(host, run)

    def _job(self, host):
        text = self.draw.choice([_REQUESTS[0], _REQUESTS[2], _REQUESTS[3]])
        self._spawn(host, lambda service: guests.run(self.guests.install(service), text, rm=True))

    def _preempt(self, _):
        """Often with no stock left, so that keep-alive is still trying when somebody acts."""
        world = self.world
        sql = "SELECT name FROM resources JOIN hunts ON hunts.id = hunt_id WHERE text LIKE '%--keep-alive%'"
        fleet = {name for host in self.hosts for (name,) in host.rows(sql)}
        for machine in world.gce.alive(world.now):
            if machine.name in fleet and machine.status is Status.RUNNING:
                world.gce.preempt(machine.name, world.now)
                world.gce.set_stock(machine.zone, self.draw.choice([0, 0, 9]), world.now)
                world.gce.schedule_stock(machine.zone, 9, world.now + 200)

    def _act(self, host):
        if not self.handed_over:
            return
        name, for_s = self.draw.choice(sorted(self.handed_over)), self.draw.choice([1, 2, 7]) * 86400
        verb = self.draw.choice(_VERBS)

        async def act(service):
            self.tally["acts_on_team_machines"] += (await service.machines.get(name)).team
            for step in ["stop", "start"] if verb == "restart" else [verb]:
                word = self.last_word.said(name, "keep" if step == "adopt" else step)
                if await self._ask(service, step, name, for_s):
                    self.last_word.confirm(word)

        self._spawn(host, act)

    async def _ask(self, service, verb, name, for_s):
        """Returns whether the command reported that all went well."""
        if verb == "delete":
            self.asked_to_delete.add(name)
            await service.delete(name)
        elif verb == "keep":
            await service.machines.keep(name, for_s, service.me)
            await service.upkeep.settle()
            return not (await service.machines.get(name)).problem
        elif verb == "adopt":
            self.adopted.add(name)
            return (await service.machines.adopt(name, "bob", service.me))[1] is None
        elif verb == "stop":
            self.asked_to_stop.add(name)
            await service.machines.stop(name, service.me)
        else:
            self.asked_to_stop.add(name)  # if it comes up too late
            hunt = await service.machines.start(name, service.me, timeout_s=60)
            return (await ended(service, hunt)).hunt.state is HuntState.WON
        return True

    def _delete_key(self, host):
        owner, key = self.draw.choice(_OWNERS), self.draw.choice(list(_KEYED))

        async def delete(service):
            selection, _ = await service.deleting.with_key(key, owner)
            self.asked_to_delete |= self._made_with(owner, key)
            for name in self._made_with(owner, key):
                self.last_word.said(name, "delete")
            await service.deleting.confirm(await service.deleting.delete(selection, service.me))

        self._spawn(host, delete)

    def _cleanup(self, host):
        self._spawn(host, lambda service: service.upkeep.clean_up())

    def _bot(self, _):
        async def bot(service):
            await service.upkeep.serve_bot()
            await asyncio.Event().wait()

        self._spawn(self.hosts[0], bot)

    def _kill(self, _):
        if living := [process for process in self.processes if not process.ended.done()]:
            self.draw.choice(living).kill()

    def _made_with(self, owner, key):
        """By the journals' own records of their creates, which the label plays no part in."""
        sql = f"""SELECT name FROM attempts JOIN hunts ON hunts.id = hunt_id
                  WHERE verb = 'create' AND owner = '{owner}' AND key = '{key}'"""
        return {name for host in self.hosts for (name,) in host.rows(sql)}

    def _check_safety(self):
        self.last_word.check(self.guests.runs)
        sql = "SELECT name FROM placements JOIN resources ON resources.id = resource_id"
        self.asked_to_delete |= {name for host in self.hosts for (name,) in host.rows(sql)}  # by --rm
        kept = {
            name for host in self.hosts for (name,) in host.rows("SELECT name FROM resources WHERE kept_at")
        }
        deleted = {created.name for created in self.world.history() if created.delete_asked_at is not None}
        unasked = (deleted & (kept | self.handed_over)) - self.asked_to_delete
        assert not unasked, f"handed over, and deleted with nobody asking: {unasked}"
        stops = (seen.call.path.removesuffix("/stop") for seen in self.trace if seen.kind == "stop")
        unasked = {path.rpartition("/")[2] for path in stops} - self.asked_to_stop
        assert not unasked, f"stopped with nobody asking: {unasked}"
        for host in self.hosts:
            twice = host.rows("SELECT name FROM resources GROUP BY name HAVING count(*) > 1")
            assert not twice, f"{twice[0][0]} is in one journal twice"

    async def _converge(self):
        """The faults stop. After one `cleanup` each, all journals must tell the truth, a new one too."""
        world = self.world
        weather.stop_faults(world)
        await asyncio.sleep(weather.LATE_S)
        for host in self.hosts:
            async with host.world.process() as service:
                await service.upkeep.clean_up()
                await service.upkeep.settle(timeout_s=_SETTLE_S)
            await asyncio.sleep(30)
        await asyncio.sleep(300)
        self._check_safety()
        newcomer, views = world.elsewhere(), []
        for each in (*(host.world for host in self.hosts), newcomer):
            async with each.process() as service:
                found = await service.machines.list(team=True)
                for machine in (each for each in found.machines if each.name not in self.adopted):
                    made_here = machine.labels[JOURNAL_LABEL] == service.journal.uuid
                    assert machine.team != (made_here or machine.hunt_id is not None), (
                        f"whose is {machine.name}?"
                    )
            views.append(sorted(map(self._view, found.machines)))
            await asyncio.sleep(5)
        assert [view[:2] for view in views[0]] == sorted((m.name, m.status) for m in world.alive()), (
            "the clouds and `list --team` differ"
        )
        for view in views[:2]:  # the mark gives the end of a `keep` in whole seconds
            same = [a[:3] == b[:3] and abs(a[3] - b[3]) < 1 for a, b in zip(view, views[2], strict=True)]
            assert all(same), f"the journals differ: {views}"
        await self._use_keys(newcomer)

    def _view(self, machine):
        """An `adopt` that is killed may leave the old owner's label."""
        owner = "" if machine.name in self.adopted else machine.owner
        return machine.name, machine.status, owner, machine.quiet_until or 0

    async def _use_keys(self, newcomer):
        world, key = self.world, self.draw.choice(list(_KEYED))
        made = self._made_with("ann", key)
        before = {machine.name for machine in world.alive()}
        wanted = 2 if "--count 2" in _KEYED[key] else 1
        world.gce.settings.gpu_quota = 64
        if len(before & made) >= wanted and key != "d" and not made & self.adopted:
            found = await newcomer.hunt(f"{_KEYED[key]} --key {key} --owner ann --timeout 5m")
            names = {machine.name for machine in found.machines}
            assert len(names) == wanted and names <= made, f"key {key} gave {names}, and not what it had won"
            self.tally["keys_found"] += 1
            await asyncio.sleep(5)
        async with world.elsewhere().process() as service:
            selection, problems = await service.deleting.with_key(key, "ann")
            await service.deleting.delete(selection, service.me)
            await service.upkeep.settle(timeout_s=_SETTLE_S)
        left = {machine.name for machine in world.alive()}
        assert left == before - made, f"`delete --key {key}` left {left} of {before} {problems}"
