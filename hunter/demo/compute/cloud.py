"""The simulated Compute Engine, and what a test can do to it behind its API's back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from hunter import catalog
from hunter.clouds.transport import Call, Reply
from hunter.demo.compute import quota
from hunter.demo.compute.api import Api
from hunter.demo.compute.life import Life
from hunter.demo.compute.project import Project
from hunter.demo.compute.routes import route
from hunter.demo.compute.state import Delay, Image, Luck, Machine, Settings, State, Use
from hunter.demo.network import NotYet
from hunter.demo.truth import Alive, Created, codec
from hunter.model import Status

_STATUSES = {"RUNNING": Status.RUNNING, "STOPPING": Status.STOPPING, "TERMINATED": Status.STOPPED}
_SCARCE = ("h100", "h100-mega", "h200", "b200")


class ComputeCloud:
    """Answers for any project ID. Every zone is stocked out until `set_stock` or the settings say otherwise.

    `zones` and `gpus` (short names) narrow the catalogue, which makes each read cheaper.
    """

    def __init__(
        self,
        seed: int = 0,
        settings: Settings | None = None,
        *,
        zones: Iterable[str] | None = None,
        gpus: Iterable[str] | None = None,
    ) -> None:
        zone_list, gpu_list = (None if names is None else list(names) for names in (zones, gpus))
        self._open(State(seed, settings or Settings(), zone_list, gpu_list))

    @classmethod
    def load(cls, text: str) -> Self:
        """Raises `ValueError` if `text` is not a dump."""
        cloud = cls(zones=())
        cloud._open(codec(State).validate_json(text))
        return cloud

    @classmethod
    def demo(cls, seed: int, now: float) -> Self:
        """A quick cloud where most requests succeed. L4s in Singapore always give a miss and two hits."""
        settings = Settings(
            stockout=Delay(1.2, 0.3),
            success=Delay(3, 0.2),
            delete=Delay(1, 0.1),
            preemptible_quota=1024,  # some GPUs have no other
            image=Delay(3),
            driver_s=0,
            guest_script=True,
            scripted={
                "asia-southeast1-a/l4": (False, 1.2),
                "asia-southeast1-b/l4": (True, 3.0),
                "asia-southeast1-c/l4": (True, 3.0),
            },
            luck={gpu.name: Luck(0.6, misses=2 if gpu.name in _SCARCE else 0) for gpu in catalog.gpus()},
            region_quota={"asia-southeast1": 1024},
            operation_memory_s=900,
            delete_while_creating=False,  # so that a duplicate comes up before it goes
            keep_history=False,
        )
        cloud = cls(seed, settings)
        cloud._life.advance(now)
        return cloud

    @property
    def settings(self) -> Settings:
        return self._state.settings

    def kind(self, call: Call) -> str:
        return route(call).route[0]

    def handle(self, call: Call, now: float) -> Reply | NotYet:
        self._life.advance(now)
        return self._api.answer(route(call))

    def dump(self) -> str:
        return codec(State).dump_json(self._state).decode()

    def alive(self, now: float) -> Sequence[Alive]:
        self._life.advance(now)
        return [
            Alive(m.name, m.zone, _STATUSES.get(m.status, Status.STARTING), m.body.get("labels", {}))
            for m in self._state.machines.values()
        ]

    def history(self, now: float) -> Sequence[Created]:
        self._life.advance(now)
        return list(self._state.history.values())

    def images(self, now: float) -> list[Image]:
        self._life.advance(now)
        return list(self._state.images.values())

    def machine(self, name: str, now: float) -> Machine:
        """Its own record: `body` is what the create sent; `driver_works` and `published` may be set."""
        self._life.advance(now)
        return {machine.name: machine for machine in self._state.machines.values()}[name]

    def set_stock(self, zone: str, machines: int, now: float) -> None:
        self._life.advance(now)
        self._life.set_stock(zone, machines)

    def schedule_stock(self, zone: str, machines: int, at: float) -> None:
        self._life.schedule(at, "stock", zone, machines)

    def plant(
        self, zone: str, name: str, labels: Mapping[str, str], now: float, machine_type: str = "g2-standard-8"
    ) -> None:
        """A type without built-in GPUs makes a machine with none."""
        self._life.advance(now)
        shape = catalog.find_shape(machine_type)
        body = {
            "name": name,
            "machineType": machine_type,
            "labels": dict(labels),
            "disks": [{"initializeParams": {"diskSizeGb": "100"}}],
            "networkInterfaces": [{"accessConfigs": [{"type": "ONE_TO_ONE_NAT"}]}],
        }
        gpus = (
            (shape.accelerator, shape.accelerator_count, shape.local_ssd_gb > 0) if shape else ("", 0, False)
        )
        machine = Machine(self._life.new_id(), name, zone, None, *gpus, body, now)
        self._state.machines[machine.key] = machine
        quota.hold(self._state, machine)
        self._life.run(machine)

    def preempt(self, name: str, now: float) -> None:
        for machine in self._named(name, now):
            self._life.preempt(machine)

    def maintain(self, name: str, now: float, for_s: float = 60) -> None:
        """Google stops it for maintenance, and starts an on-demand one again after `for_s`."""
        for machine in self._named(name, now):
            if machine.status == "RUNNING":
                self._life.maintain(machine, for_s)

    def shut_down(self, name: str, now: float) -> None:
        """Somebody stops it in the console, or from inside."""
        for machine in self._named(name, now):
            if machine.status == "RUNNING":
                self._life.halt(machine)

    def remove(self, name: str, now: float) -> None:
        for machine in self._named(name, now):
            self._life.vanish(machine)

    def set_use(
        self,
        name: str,
        now: float,
        *,
        gpu_percent: float | Sequence[float],
        cpu_percent: float,
        logged_in: bool = False,
        since: float | None = None,
    ) -> None:
        """From now, or from `since`, on. Until this is called a machine is busy."""
        machine, since = self.machine(name, now), now if since is None else since
        gpus = list(gpu_percent) if isinstance(gpu_percent, Sequence) else [gpu_percent]
        machine.uses = [
            *(use for use in machine.uses if use.since < since),
            Use(since, gpus, cpu_percent, logged_in),
        ]
        machine.claimed |= logged_in or any(gpus)
        self._life.watch(machine)

    def backdate(self, name: str, by_s: float, now: float) -> None:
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

    def _open(self, state: State) -> None:
        self._state = state
        self._life = Life(state)
        self._api = Api(self._life, Project(state))

    def _named(self, name: str, now: float) -> list[Machine]:
        self._life.advance(now)
        return [machine for machine in self._state.machines.values() if machine.name == name]
