"""A simulated cloud's state: what is due to happen, and how it is saved."""

import heapq
import random
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

from pydantic import TypeAdapter

Json = dict[str, Any]
Span = tuple[float, float]  # seconds, drawn evenly between the two


@cache
def codec(state: type) -> TypeAdapter[Any]:
    return TypeAdapter(state)


@dataclass(kw_only=True)
class Timeline:
    seed: int = 0
    serial: int = 0
    events: list[tuple[float, int, str, str]] = field(default_factory=list)  # when, serial, what, to whom

    def dump(self) -> str:
        state: type = type(self)
        return codec(state).dump_json(self).decode()

    @classmethod
    def load(cls, text: str) -> Self:
        state: type = cls
        loaded: Self = codec(state).validate_json(text)
        return loaded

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
