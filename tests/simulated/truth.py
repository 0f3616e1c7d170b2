"""What every simulated cloud lets a check see and do behind its API's back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from hunter.clouds.transport import Call
from hunter.demo.network import Cloud
from hunter.model import Status


@dataclass(frozen=True, slots=True)
class Alive:
    name: str
    zone: str
    status: Status
    labels: Mapping[str, str]


@dataclass(slots=True)
class Created:
    """One create that the cloud accepted, and what became of it."""

    name: str
    zone: str
    at: float
    got_capacity: bool = False
    up_at: float | None = None
    delete_asked_at: float | None = None  # through the API
    gone_at: float | None = None
    copy_of: str | None = None  # the machine whose disk it booted from


class SimulatedCloud(Cloud, Protocol):
    def kind(self, call: Call) -> str:
        """create, delete, stop, start, poll (an operation), look (one machine), list (machines) or read."""

    def alive(self, now: float) -> Sequence[Alive]:
        """Everything that exists, in any status."""

    def history(self, now: float) -> Sequence[Created]: ...

    def set_stock(self, zone: str, machines: int, now: float) -> None:
        """How many more machines the zone can give."""

    def plant(self, zone: str, name: str, labels: Mapping[str, str], now: float) -> None:
        """A running machine that somebody else made."""

    def preempt(self, name: str, now: float) -> None: ...

    def remove(self, name: str, now: float) -> None:
        """Somebody deletes it in the cloud's console."""

    def dump(self) -> str:
        """Its whole state as JSON, which its class's `load` reads back."""
