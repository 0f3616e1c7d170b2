"""What every simulated cloud lets a check see and do behind its API's back."""

import heapq
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Protocol, Self

from pydantic import TypeAdapter

from hunter.demo.network import Cloud
from hunter.model import Status

Span = tuple[float, float]  # seconds, drawn evenly between the two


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


@cache
def codec(state: type) -> TypeAdapter[Any]:
    return TypeAdapter(state)


@dataclass(kw_only=True)
class Timeline:
    seed: int = 0
    serial: int = 0
    events: list[tuple[float, int, str, str]] = field(default_factory=list)  # when, serial, what, to whom
    created: list[Created] = field(default_factory=list)

    def dump(self) -> str:
        state: type = type(self)
        return codec(state).dump_json(self).decode()

    @classmethod
    def load(cls, text: str) -> Self:
        state: type = cls
        loaded: Self = codec(state).validate_json(text)
        return loaded

    def history(self, now: float) -> list[Created]:
        self.advance(now)
        return self.created

    def advance(self, now: float) -> None:
        while self.events and self.events[0][0] <= now:
            at, _, what, subject = heapq.heappop(self.events)
            self._happen(what, subject, at)

    def _happen(self, what: str, subject: str, at: float) -> None:
        raise NotImplementedError

    def _schedule(self, what: str, subject: str, now: float, span: Span) -> None:
        heapq.heappush(self.events, (now + self._random().uniform(*span), self._next(), what, subject))

    def _next(self) -> int:
        self.serial += 1
        return self.serial

    def _random(self) -> random.Random:
        """Drawn from the seed and a counter, so that there is no generator to save."""
        return random.Random(self.seed << 32 | self._next())
