"""Seeded state with events that happen when someone next looks."""

import heapq
import random
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

from pydantic import TypeAdapter

from hunter.demo.truth import Created

Span = tuple[float, float]  # seconds, drawn evenly between the two


@dataclass(kw_only=True)
class Timeline:
    seed: int = 0
    serial: int = 0
    events: list[tuple[float, int, str, str]] = field(default_factory=list)  # when, serial, what, to whom
    created: list[Created] = field(default_factory=list)

    def dump(self) -> str:
        return self._adapter().dump_json(self).decode()

    @classmethod
    def load(cls, text: str) -> Self:
        loaded: Self = cls._adapter().validate_json(text)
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

    @classmethod
    @cache
    def _adapter(cls) -> TypeAdapter[Any]:
        return TypeAdapter(cls)
