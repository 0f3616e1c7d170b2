"""A simulated Compute Engine, with Cloud Monitoring."""

from collections.abc import Mapping
from typing import Self

from hunter import catalog
from hunter.clouds.google import reporter
from hunter.clouds.transport import Call, Reply
from hunter.demo.compute.api import Api, route
from hunter.demo.compute.life import Life
from hunter.demo.compute.project import Project, Quota
from hunter.demo.compute.state import Machine, State, Use
from hunter.demo.network import NotYet
from hunter.demo.timeline import codec

_IDLE_ZONE, _IDLE_TYPE, _IDLE_S = "us-central1-a", "g2-standard-24", 86400


class ComputeCloud:
    """Answers for any project ID."""

    def __init__(self, state: State) -> None:
        quota = Quota(state)
        self._state = state
        self._life = Life(state, quota)
        self._api = Api(self._life, Project(quota))

    @classmethod
    def load(cls, text: str) -> Self:
        """Raises `ValueError` if `text` is not a dump."""
        return cls(codec(State).validate_json(text))

    def handle(self, call: Call, now: float) -> Reply | NotYet:
        self._life.advance(now)
        return self._api.answer(route(call))

    def dump(self) -> str:
        return codec(State).dump_json(self._state).decode()

    def plant(
        self, zone: str, name: str, labels: Mapping[str, str], now: float, machine_type: str = "g2-standard-8"
    ) -> Machine:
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
        self._life.quota.hold(machine)
        self._life.run(machine)
        return machine

    def plant_idle(self, name: str, labels: Mapping[str, str], now: float) -> None:
        """Put in a machine that worked for two hours and has been idle for a day."""
        machine = self.plant(_IDLE_ZONE, name, labels, now, _IDLE_TYPE)
        machine.created_at = machine.started_at = machine.uses[0].since = now - _IDLE_S - 2 * 3600
        machine.uses.append(Use(now - _IDLE_S, gpu_percent=[0], cpu_percent=1))
        items = {reporter.INSTALLED: "on", "enable-guest-attributes": "TRUE"}
        machine.body["metadata"] = {"items": [{"key": key, "value": value} for key, value in items.items()]}
