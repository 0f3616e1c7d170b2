"""One seed's night: a job on scarce Spot GPUs is handed to a host, and the laptop goes until the morning.

Machines are preempted, disks move, and the host reboots. `attach` must then bring every result home.
"""

import asyncio
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from hunter.engine import Intervals
from hunter.jobs.options import JobOptions
from hunter.journal import remote
from hunter.model import SUPERVISOR_NAME, Job, Line, Status
from hunter.service.jobs import Checked
from hunter.via import Follower, Via
from tests.jobs import guests
from tests.torture import night_host, weather
from tests.torture.job_story import JobStory
from tests.torture.night_host import files_in, write

_PLACES = ["asia-southeast1", "asia-southeast1 us-east4"]
_NIGHT_S = 4 * 3600
_SWITCHES_OFF_S = 1500  # the keeper's last turn, and then the supervisor's 15 idle minutes


class _Link(guests._Link):
    """What it fetches lands on the host's disk, and says which run made it."""

    writes_files = True

    async def follow(self, name, log, show, *, wait=True):
        report = await super().follow(name, log, show, wait=wait)
        if (run := self._runs.get(name)) and run.item:
            write(log, _made_by(run))
        return report

    async def results(self, name):
        return replace(await super().results(name), matches=["out"])

    async def fetch(self, name, folder, size, progress):
        warnings = await super().fetch(name, folder, size, progress)
        if run := self._runs.get(name):
            write(folder / "out", _made_by(run))
        return warnings


class _Guests(guests.Guests):
    def install(self, service, step=None):
        service.jobs.connect = lambda job, machine: _Link(self, job, machine, step)
        return service


def _made_by(run):
    return f"try {run.nth} of item {run.item}, on {run.machine}"


class NightStory(JobStory):
    def __init__(self, seed):
        super().__init__(seed)
        draw, world = self.draw, self.world
        self.guests = _Guests(world, self._behave, follow_s=60, checkpoint_s=15)
        self.trace = self.guests.runs
        self.via = draw.choice(["cloud", "cloud", "cloud", "lab"])
        self.items = draw.choice([None, None, 4])
        self.count = draw.choice([1, 1, 2])
        self.options = {"retries": None, "fetch": ("out",), "rm": not self.items or draw.random() < 0.5}
        self.has_secrets = draw.random() < 0.15
        self.request = f"l4 {draw.choice(_PLACES)} --spot --count {self.count} --timeout 3h"
        self.request += " --metadata A=1" * self.has_secrets
        world.set("supervisor", service_account="supervisor@acme-ml.iam.gserviceaccount.com")
        world.set("limits", retry_after="60s", settle_timeout="3m")
        world.intervals = Intervals(watch_s=15, heartbeat_s=40, keep_alive_s=120, recover_s=120, sweep_s=900)
        world.stock(weather.ZONES["gce"], 0)
        self.laptop = night_host.Computer(world)
        self.host = night_host.Host(world.elsewhere(), self.guests, draw)
        self.released = []

    async def play(self):
        with TemporaryDirectory() as folder:
            self.home = Path(folder, "laptop")
            self.host.world.config["database"] = f"{folder}/hunter.db"
            watching = asyncio.create_task(self._watch_host())
            try:
                await self._evening()
                await self._night()
                await self._morning()
            finally:
                watching.cancel()
                self.laptop.kill_all()
                await self.host.close()
                await asyncio.gather(*(process.ended for process in self.laptop.processes))
            left = [path for path in Path(folder, "via").rglob("*") if path.is_file()]
            assert not left, f"results are left on the host: {left}"
        self._count_up()

    async def _evening(self):
        """The command may be killed, and the user may then repeat it, ask `status`, or go to bed."""
        draw = self.draw
        weather.start_faults(self.world, draw, weather.LATE_S, self.tally)
        if draw.random() < 0.15:  # chance alone seldom leaves a new supervisor without its mark
            self.world.gce.settings.denied = ["compute.instances.setMetadata"]
        for _ in range(draw.choice([1, 3, 3, 3])):
            if self._run():
                break
            if draw.random() < 0.2:
                asyncio.get_running_loop().call_later(draw.uniform(0, 40), self._upset_host)
            await self._type(self._hand_over, draw.choice([None, draw.randint(0, 60), draw.randint(0, 250)]))
            self.world.gce.settings.denied = []
            if draw.random() < 0.3:
                await self._type(lambda via: via.away())

    async def _night(self):
        draw, world = self.draw, self.world
        events = {self._restock: 3, self._take: 2, self._upset: 1, self._upset_host: 2, self._look_in: 0.5}
        events[lambda: weather.change(world, draw)] = 1
        await asyncio.sleep(draw.choice([0, 60, 200]))
        self._restock()
        for _ in range(draw.randint(1, 3)):
            await self._until(lambda: any(run.item for run in self.guests.running()), 240)
            await asyncio.sleep(draw.choice([1, 20, 40]))
            self._push_out()
            for event in draw.choices(list(events), list(events.values()), k=draw.randint(1, 4)):
                await asyncio.sleep(draw.choice([0.3, 4, 12, 25, 60]))
                event()
                self._check_safety()
        self._calm()
        # Nothing starts a driver again on a plain host, or one that needs secrets anywhere.
        await self._until(lambda: self._waits_for_attach() or self._is_dark(), _NIGHT_S)
        self._check_safety()
        if not self._waits_for_attach():
            assert self._is_dark(), f"still on in the morning: {self._statuses()}"
            assert not world.gce.images(world.now), "an image is left in the morning"
            self.tally["nights_that_ended_dark"] += 1

    async def _morning(self):
        draw, host = self.draw, self.host
        if not self._run() and draw.random() < 0.5:
            await self._type(lambda via: via.away())
        if not self._run():
            await self._type(self._hand_over, must_work=True)
        for _ in range(draw.choice([0, 1, 2])):
            if draw.random() < 0.4:
                asyncio.get_running_loop().call_later(draw.choice([1, 16, 25, 40]), self._upset_host)
            await self._type(self._attach, draw.randint(0, 200))
            self._check_safety()
        await asyncio.sleep(300)
        outcome = await self._type(self._attach, must_work=True)
        self._check_home(outcome)
        released = len(self.released)
        if draw.random() < 0.3:
            again = await self._type(self._attach, must_work=True)
            assert (again.exit_code, len(self.released)) == (outcome.exit_code, released), "it came twice"
            self._check_home(again)
        assert await self._type(lambda via: via.away(), must_work=True) == [], "`status` says it is not home"
        await self._until(self._is_dark, _SWITCHES_OFF_S)
        self._check_safety()
        self._check_end(outcome)
        assert host.machine or self.via != "cloud"

    # The laptop

    def _start(self, work, steps_to_live=None):
        async def program(service, step):
            via = Via(service, service._context)
            via.connect = partial(night_host.Line, self, via, step)
            return await work(via)

        return self.laptop.run("laptop", program, steps_to_live)

    async def _type(self, work, steps_to_live=None, must_work=False):
        process = self._start(work, steps_to_live)
        await process.ended
        assert not (must_work and process.error), f"in fair weather: {process.error}"
        return process.result

    def note_sent(self, errand):
        """Chance alone seldom kills the laptop between a hand-over and its answer."""
        if errand.verb == "start" and self.host.stormy and self.draw.random() < 0.3:
            self.tally["hand_overs_unanswered"] += 1
            self.laptop.kill_all()

    def _run(self):
        """The run that the laptop knows to have begun."""
        rows = self.world.disk.db.execute("SELECT * FROM remote_runs WHERE id IS NOT NULL").fetchall()
        assert len(rows) <= 1, "it was handed over twice"
        return remote.Run(**rows[0]) if rows else None

    def _parsed(self, via):
        return via._service.hunts.parse(self.request, via._service.me)

    async def _hand_over(self, via):
        request, numbers = self._parsed(via), range(1, (self.items or self.count) + 1)
        lines = {n: Line((str(n),), str(n)) if self.items else Line() for n in numbers}
        job = Job(("train",), str(self.home), len(lines), each=bool(self.items), **self.options)
        job = replace(job, has_secrets=self.has_secrets)
        checked = Checked(request, JobOptions(job.command, output=job.output), job, lines, None, None)
        await via.hand_over(via.host_for(request, self.via), request, checked, Follower())

    async def _attach(self, via):
        follower = Follower()
        run = await via.find(self.via, self._run().id, follower)
        before = await via.ask(run, "look", follower)
        answer = await via.follow(run, before, follower, self._parsed(via))
        self._check_exit_code(answer.outcome)
        return answer.outcome

    def _look_in(self):
        if self._run():
            self._start(self._attach, self.draw.randint(0, 100))

    # What happens meanwhile

    def _behave(self, item):
        return self.draw.choice([5, 60, 150]), int(self.draw.random() < 0.1)

    def _machine(self):
        return self.draw.choice([name for name in self._statuses() if not _is_supervisor(name)] or ["none"])

    def _restock(self):
        self.world.stock([self.draw.choice(weather.SINGAPORE)], 1)

    def _take(self):
        self.guests.take(self._machine(), self.draw.choice(["preempted"] * 4 + ["maintained"]))

    def _upset(self):
        if self.draw.random() < 0.3:
            self.guests.reboot(self._machine())
        else:
            self.guests.cut_until[self._machine()] = self.world.now + self.draw.choice([0.05, 20, 200])

    def _upset_host(self):
        host, how = self.host, self.draw.choice(["reboot", "reboot", "maintenance", "cut"])
        if how == "cut":
            host.cut_until = self.world.now + self.draw.choice([1, 30, 200])
        elif host.is_up():
            self.tally["reboots"] += 1
            host.go_down(for_s=30)
            if how == "maintenance" and host.machine:
                self.world.gce.maintain(host.machine, self.world.now)

    def _calm(self):
        self.laptop.kill_all()
        self.host.stormy, self.host.cut_until = False, 0
        weather.stop_faults(self.world)
        self.world.gce.settings.gpu_quota, self.world.gce.settings.preempt_during_create = 64, 0
        self.world.stock(weather.ZONES["gce"])

    async def _watch_host(self):
        while True:
            self.host.look()
            for name in filter(_is_supervisor, self._statuses().keys() - {self.host.machine}):
                self.world.gce.set_use(name, self.world.now, gpu_percent=0, cpu_percent=0, since=0)
            await asyncio.sleep(20)

    async def _until(self, condition, most_s):
        for _ in range(0, most_s, 10):
            await asyncio.sleep(10)
            if condition():
                return

    # The checks

    def _statuses(self):
        return {machine.name: machine.status for machine in self.world.gce.alive(self.world.now)}

    def _waits_for_attach(self):
        if self.via == "cloud":
            return self.host.lost_a_driver and self.has_secrets
        return self.host.lost_a_driver or self.host.was_refused

    def _is_dark(self):
        is_off = set(self._statuses().values()) <= {Status.STOPPED}
        return is_off and not self.host.living() and self.world.now > self.host.booting_until + 60

    def _folder(self, number):
        return self.home / str(number) if self.items or self.count > 1 else self.home

    def note_released(self, number, name, text):
        assert files_in(self._folder(number)).get(name) == text, f"deleted on the host, and not home: {text}"
        assert name == "log" or text not in self.released, f"it came home twice: {text}"
        self.released += [text] * (name != "log")

    def _check_exit_code(self, outcome):
        super()._check_exit_code(outcome)
        if outcome.exit_code == 0:
            self._check_home(outcome)

    def _check_home(self, outcome):
        for item in outcome.items:
            if item.exit_code is not None:
                made, found = _made_by(self.guests.of(item.number)[-1]), files_in(self._folder(item.number))
                assert found == {"log": made, "out": made}, f"item {item.number} has {found}, not {made}"

    def _check_what_is_left(self, outcome):
        """The disk of a preempted item is kept until that succeeds."""
        assert not self.world.gce.images(self.world.now), "an image is left"
        kept = [machine.name for machine in outcome.old_disks if outcome.exit_code]
        kept += [self.host.machine] if self.via == "cloud" else []
        assert self._statuses() == dict.fromkeys(kept, Status.STOPPED), f"left: {self._statuses()}"

    def _count_up(self):
        runs = [run for run in self.guests.runs if run.item]
        copies = {created.name for created in self.world.history() if created.copy_of}
        self.tally.update(
            results=len(self.released),
            preemptions=sum(how == "preempted" for _, how in self.guests.losses),
            runs_on_copies=sum(run.machine in copies for run in runs),
            laptop_deaths=sum(process.killed for process in self.laptop.processes),
            host_deaths=sum(process.killed for process in self.host.processes),
        )


def _is_supervisor(name):
    return name.startswith(SUPERVISOR_NAME)
