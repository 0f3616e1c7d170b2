"""One seed's job: it is run through kills, preemptions, maintenance, moving prices and cut lines.

Its items save checkpoints, and some leave no results. `attach` must then finish it.
"""

import asyncio
import sqlite3
from collections import Counter
from contextlib import suppress
from random import Random

from hunter.errors import HunterError, UsageError
from hunter.journal import jobs
from tests.jobs import guests
from tests.simulated.compute import Delay
from tests.torture import weather
from tests.torture.process import Process

_MOST_USD = 0.5
_REQUESTS = [
    f"l4 asia-southeast1 --spot --max-price {_MOST_USD}",
    "l4 asia-southeast1",
    "l4 us-east4 vast --spot",
    "tpu-v3-8 us-central1 --spot",
]
_LOST = ("preempted", "maintained")


class _Process(Process):
    """It can be killed on either side of any transaction, and of any call to a machine."""

    async def _run(self, program):
        self._service = await self.story.world.start(connection=self)
        with suppress(HunterError):
            await program(self.story.guests.install(self._service, self._step))
        with suppress(HunterError):
            await self._service.wind_down()


class JobStory:
    def __init__(self, seed):
        self.draw = draw = Random(seed)
        self.world = weather.make_world(seed, draw)
        self.guests = guests.Guests(self.world, self._behave, checkpoint_s=15)
        self.world.gce.settings.spot_prices["asia-southeast1"] = 0.3
        self.stormy = True
        self.journal_free_at = 0  # nothing else holds its write lock
        self.trace = self.guests.runs
        self.tally = Counter(seeds=1)
        self.processes = []
        self.count, self.items = draw.randint(1, 3), draw.choice([None, 3, 9])
        self.options = {
            "retries": draw.choice([0, 3, None, None]),
            "setup": draw.choice([None, "pip install"]),
        }
        self.options |= {"rm": draw.random() < 0.5, "fetch": draw.choice([(), ("out",), ("out",)])}
        forgotten = draw.choice([(), (), (1,), range(3, 7)])
        self.guests.forgets = lambda item: item in forgotten
        self.request = f"{draw.choice(_REQUESTS)} --count {self.count} --idle-stop never --timeout 20m"
        self._drivers = []
        self.world.gce.settings.image = Delay(draw.choice([5, 40]), 0.4)
        self.world.set("limits", move_after=draw.choice(["1s", "1s", "10m"]))

    async def play(self):
        world, draw = self.world, self.draw
        weather.start_faults(world, draw, weather.LATE_S, self.tally)
        events = {
            self._drive: 6,
            self._kill: 3,
            self._interrupt: 2,
            self._take: 5,
            self._upset: 5,
            self._cleanup: 1,
        }
        events |= {
            self._cancel: 0.2,
            self._fill_disk: 1,
            self._move_price: 1,
            lambda: weather.change(world, draw): 2,
        }
        try:
            self._drive()
            for event in draw.choices(list(events), list(events.values()), k=draw.randint(8, 24)):
                await asyncio.sleep(draw.choice([0.01, 0.3, 4, 12, 25, 60]))
                event()
                self._check_safety()
            if "asia" in self.request:
                await self._strand_a_disk(events)
            outcome = await self._converge()
        finally:
            await self._kill_all()
        self._check_safety()
        self._check_end(outcome)
        runs = [run for run in self.guests.runs if run.item]
        self.tally.update(
            items=len(outcome.items), runs=len(runs), runs_cut=sum(bool(r.cut_by) for r in runs)
        )
        copies = {created.name for created in world.gce.history(world.now) if created.copy_of}
        self.tally.update(copies=len(copies), runs_on_copies=sum(run.machine in copies for run in runs))
        self.tally.update(kills=sum(process.killed for process in self.processes))

    def _behave(self, item):
        return self.draw.choice([0.01, 5, 40, 120]), int(item is not None and item % 4 == 2)

    def _spawn(self, program):
        steps = self.draw.choice([None, self.draw.randint(0, 150), self.draw.randint(0, 900)])
        self.processes.append(_Process(self, f"process {len(self.processes)}", program, steps))
        return self.processes[-1]

    async def _run_or_attach(self, service):
        if await service.journal.read(jobs.every):
            outcome = await guests.attach(service)
        else:
            outcome = await guests.run(service, f"{self.request} --key job", self.items, **self.options)
        self._check_exit_code(outcome)
        return outcome

    def _drive(self):
        async def drive(service):
            self._drivers.append(task := asyncio.ensure_future(self._run_or_attach(service)))
            try:
                await asyncio.wait([task])
            finally:
                while not task.done():  # its process is killed, and its handlers with it
                    task.cancel()
                    await asyncio.sleep(0)
            if not task.cancelled():
                task.result()

        self._spawn(drive)

    def _interrupt(self):
        if living := [task for task in self._drivers if not (task.done() or task.cancelling())]:
            self.draw.choice(living).cancel()

    def _kill(self):
        if living := [process for process in self.processes if not process.ended.done()]:
            self.draw.choice(living).kill()

    def _cancel(self):
        self._spawn(guests.cancel)

    def _cleanup(self):
        self._spawn(lambda service: service.upkeep.clean_up())

    def _machine(self):
        return self.draw.choice([machine.name for machine in self.world.alive()] or ["none"])

    def _take(self):
        self.guests.take(
            self._machine(), self.draw.choice(["preempted"] * 4 + ["maintained", "stopped", "deleted"])
        )

    async def _strand_a_disk(self, events):
        """Chance alone seldom has a disk move, so one is made to, and more events fall on that."""
        self.world.stock(weather.ZONES["gce"], 2)
        self._drive()
        for _ in range(100):
            await asyncio.sleep(2)
            if any(run.item and run.ends_at > self.world.now + 2 for run in self.guests.running()):
                break
        self._push_out()
        for event in self.draw.choices(list(events), list(events.values()), k=6):
            await asyncio.sleep(self.draw.choice([4, 12, 25, 60]))
            event()
            self._check_safety()

    def _push_out(self):
        """A working machine is preempted as its zone sells out, and an image may fail."""
        world = self.world
        working = {run.machine for run in self.guests.running()}
        if machines := [each for each in world.gce.alive(world.now) if each.name in working]:
            machine = self.draw.choice(machines)
            self.guests.take(machine.name, "preempted")
            world.stock(weather.ZONES["gce"], 2)
            world.stock([machine.zone], 0)
            world.gce.settings.internal_errors["image"] = self.draw.choice([0, 0, 0, 1])

    def _move_price(self):
        """The hunter reads prices once a day, so this also ages what it knows."""
        self.world.gce.settings.spot_prices["asia-southeast1"] = self.draw.choice([0.3, 0.45, 0.9])
        with suppress(sqlite3.OperationalError):  # its disk may be full
            self.world.disk.db.execute("DELETE FROM spot_prices")

    def _upset(self):
        if self.draw.random() < 0.3:
            self.guests.reboot(self._machine())
        else:
            self.guests.cut_until[self._machine()] = self.world.now + self.draw.choice([0.05, 20, 200, 2500])

    def _fill_disk(self):
        self.world.disk.set_writable(False)
        asyncio.get_running_loop().call_later(self.draw.uniform(1, 20), self.world.disk.set_writable, True)

    async def _kill_all(self):
        for process in self.processes:
            if not process.ended.done():
                process.kill()
        await asyncio.gather(*(process.ended for process in self.processes))

    async def _converge(self):
        world, self.stormy, outcomes = self.world, False, []
        await self._kill_all()
        weather.stop_faults(world)
        self.guests.cut_until.clear()
        world.gce.settings.spot_prices["asia-southeast1"] = 0.3
        world.disk.db.execute("DELETE FROM spot_prices")
        world.gce.settings.gpu_quota, world.gce.settings.preempt_during_create = 64, 0
        for name, zones in weather.ZONES.items():
            for zone in zones:
                world.clouds[name].set_stock(zone, 9, world.now)
        await asyncio.sleep(weather.LATE_S)

        async def finish(service):
            outcome = await self._run_or_attach(service)
            if outcome.unfetched and outcome.job.fetch:
                self.tally["fetches_put_right"] += 1
                await service.upkeep.settle(timeout_s=900)
                self._check_safety()
                with suppress(UsageError):  # somebody has deleted the machine
                    self._check_exit_code(await guests.attach(service, fetch=["other"]))
            outcomes.append(outcome)
            await service.machines.list()
            await service.upkeep.clean_up()
            await service.upkeep.settle(timeout_s=900)
            outcomes.append(await service.jobs.outcome(1))

        await self._spawn(finish).ended
        assert len(outcomes) == 2, "the last attach did not settle"
        return outcomes[-1]

    def _was_lost(self, run):
        return run.cut_by == "rebooted" or self._disk_is_gone(run)

    def _disk_is_gone(self, run):
        return run.machine.startswith("tpu") and self.guests.taken.get(run.machine) == "preempted"

    def _is_safe(self, run):
        """Whether its work may go, judged from what the machines saw and not from the journal."""
        later = [each for each in self.guests.of(run.item) if each.began_at > run.began_at]
        if self.options["rm"] and not self.options["fetch"]:
            return True
        deleted = {created.name for created in self.world.history() if created.delete_asked_at is not None}
        copies_at_work = {each.machine for each in self.guests.runs if each.item} - deleted
        if any(self._has_work_of(machine, run) for machine in copies_at_work):
            return True
        if not (self.options["fetch"] or self.items):  # nothing was asked back, and nothing may be deleted
            return any(each.fetched and each.succeeded for each in later)
        return run.fetched or any(
            each.fetched and (self._has_work_of(each.machine, run) or each.succeeded) for each in later
        )

    def _has_work_of(self, machine, run):
        return any(each is run for each in self.guests.named[machine].values())

    def _check_safety(self):
        running = Counter(run.item for run in self.guests.running() if run.item)
        assert max(running.values(), default=0) <= 1, f"an item runs twice at once: {running}"
        deleted = {created.name for created in self.world.history() if created.delete_asked_at is not None}
        went_down = {name for name, how in self.guests.losses if how in _LOST}
        for at, run in enumerate(self.guests.runs):
            if run.item and any(later.item == run.item for later in self.guests.runs[at + 1 :]):
                unseen = run.machine in went_down and not run.fetched
                assert self._was_lost(run) or unseen or run.cut_by == "halted", (
                    f"run again for no reason: {run}"
                )
            taken_away = self._disk_is_gone(run) or self.guests.taken.get(run.machine) == "deleted"
            if run.item and run.machine in deleted and not taken_away:
                assert self._is_safe(run), f"deleted unfetched: {run}"

    def _check_exit_code(self, outcome):
        if outcome.exit_code == 0:
            self.tally["successes"] += 1
            for item in outcome.items:
                runs = self.guests.of(item.number)
                assert runs and runs[-1].succeeded and runs[-1].fetched, f"exit 0 is not true of {item}"

    def _check_end(self, outcome):
        assert not outcome.unfetched and len(outcome.items) == (self.items or self.count), outcome.unfetched
        assert not [run for run in self.guests.running() if run.item], "a command is left running"
        went = {
            how: {name for name, each in self.guests.losses if each == how} for how in ("stopped", "deleted")
        }
        for item in outcome.items:
            runs = self.guests.of(item.number)
            assert len(runs) <= item.tries and item.state not in ("queued", "running"), item
            assert not item.unfetched or item.machine in went["deleted"], item
            if item.exit_code is not None:
                assert (runs[-1].exit_code, runs[-1].cut_by) == (item.exit_code, None), item
                assert runs[-1].fetched or item.unfetched or self._disk_is_gone(runs[-1]), item
            elif item.state == "cancelled" or outcome.cancelled:
                assert outcome.cancelled
            elif item.ending in went:
                names = {item.machine, *(run.machine for run in runs)}  # its disk may have moved since
                assert names & self.guests.taken.keys(), item
            else:
                retries = self.options["retries"]
                assert item.state == "failed" and item.tries > (3 if retries is None else retries), item
        self._check_what_is_left(outcome)

    def _check_what_is_left(self, outcome):
        assert not self.world.gce.images(self.world.now), "an image is left"
        left = {machine.name: machine.status for machine in self.world.alive()}
        assert sorted(left) == sorted(each.name for each in outcome.snapshot.machines), f"not shown: {left}"
        if outcome.job.deletes:
            assert left.keys() == {each.name for each in outcome.old_disks}, f"workers are left: {left}"
            assert set(left.values()) <= {"stopped"}, f"an old disk is left running: {left}"
