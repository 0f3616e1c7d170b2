"""The simulated Compute Engine, and what a test can do to it behind its API's back."""

from collections.abc import Sequence

from hunter.demo import compute
from hunter.demo.compute import state
from hunter.demo.compute.api import route
from hunter.demo.compute.state import Use
from hunter.demo.timeline import codec
from hunter.model import Status
from tests.simulated.compute import routes
from tests.simulated.compute.api import Api
from tests.simulated.compute.life import Life
from tests.simulated.compute.project import Project
from tests.simulated.compute.quota import Quota
from tests.simulated.compute.state import Settings, State
from tests.simulated.truth import Alive

_STATUSES = {"RUNNING": Status.RUNNING, "STOPPING": Status.STOPPING, "TERMINATED": Status.STOPPED}


class ComputeCloud(compute.ComputeCloud):
    """Answers for any project ID. Every zone is stocked out until `set_stock` or the settings say otherwise.

    `zones` and `gpus` (short names) narrow the catalogue, which makes each read cheaper.
    """

    def __init__(
        self,
        seed=0,
        settings=None,
        *,
        zones=None,
        gpus=None,
    ):
        zone_list, gpu_list = (None if names is None else list(names) for names in (zones, gpus))
        self._open(State(seed, settings or Settings(), zones=zone_list, gpus=gpu_list))

    @classmethod
    def load(cls, text):
        """Raises `ValueError` if `text` is not a dump."""
        loaded = cls(zones=())
        loaded._open(codec(State).validate_json(text))
        return loaded

    @classmethod
    def demo(cls, seed, now):
        """One that behaves as the demo's does."""
        own = {"guest_script": True, "delete_while_creating": False, "keep_history": False}
        made = cls(seed, Settings(**vars(state.Settings()), **own))
        made._life.advance(now)
        return made

    @property
    def settings(self):
        return self._state.settings

    def kind(self, call):
        return routes.kind(route(call))

    def dump(self):
        return codec(State).dump_json(self._state).decode()

    def alive(self, now):
        self._life.advance(now)
        return [
            Alive(m.name, m.zone, _STATUSES.get(m.status, Status.STARTING), m.body.get("labels", {}))
            for m in self._state.machines.values()
        ]

    def history(self, now):
        self._life.advance(now)
        return list(self._state.history.values())

    def images(self, now):
        self._life.advance(now)
        return list(self._state.images.values())

    def machine(self, name, now):
        """Its own record: `body` is what the create sent; `driver_works` and `published` may be set."""
        self._life.advance(now)
        return {machine.name: machine for machine in self._state.machines.values()}[name]

    def set_stock(self, zone, machines, now):
        self._life.advance(now)
        self._life.set_stock(zone, machines)

    def schedule_stock(self, zone, machines, at):
        self._life.schedule(at, "stock", zone, machines)

    def preempt(self, name, now):
        for machine in self._named(name, now):
            self._life.preempt(machine)

    def maintain(self, name, now, for_s=60):
        """Google stops it for maintenance, and starts an on-demand one again after `for_s`."""
        for machine in self._named(name, now):
            if machine.status == "RUNNING":
                self._life.maintain(machine, for_s)

    def shut_down(self, name, now):
        """Somebody stops it in the console, or from inside."""
        for machine in self._named(name, now):
            if machine.status == "RUNNING":
                self._life.halt(machine)

    def remove(self, name, now):
        for machine in self._named(name, now):
            self._life.vanish(machine)

    def set_use(
        self,
        name,
        now,
        *,
        gpu_percent,
        cpu_percent,
        logged_in=False,
        since=None,
    ):
        """From now, or from `since`, on. Until this is called a machine is busy."""
        machine, since = self.machine(name, now), now if since is None else since
        gpus = list(gpu_percent) if isinstance(gpu_percent, Sequence) else [gpu_percent]
        machine.uses = [
            *(use for use in machine.uses if use.since < since),
            Use(since, gpus, cpu_percent, logged_in),
        ]
        machine.claimed |= logged_in or any(gpus)
        self._life.watch(machine)

    def backdate(self, name, by_s, now):
        """Move its creation, last start, last stop and changes of use into the past."""
        machine = self.machine(name, now)
        machine.created_at -= by_s
        machine.started_at = machine.started_at and machine.started_at - by_s
        machine.stopped_at = machine.stopped_at and machine.stopped_at - by_s
        for use in machine.uses:
            use.since -= by_s
        if machine.status == "RUNNING" and machine.run_for_s and machine.started_at:
            ends_at = machine.started_at + machine.run_for_s
            self._life.schedule(ends_at, "terminate", machine.key, machine.turn)

    def _open(self, state):
        self._state = state
        quota = Quota(state)
        self._life = Life(state, quota)
        self._api = Api(self._life, Project(state, quota))

    def _named(self, name, now):
        self._life.advance(now)
        return [machine for machine in self._state.machines.values() if machine.name == name]
