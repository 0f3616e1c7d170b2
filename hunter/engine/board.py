"""What all the hunts of a process know about each offering: cooldowns, odds and quota."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from random import Random

from hunter.engine.context import Context
from hunter.engine.ledger import Ledger, reaches
from hunter.engine.odds import Odds
from hunter.errors import CloudError, Kind
from hunter.model import Offering, Record

_GROWTH, _LONGEST = 1.25, 2.5  # times retry_after: stock that lasts two minutes must still be noticed
_DRY_FOR_S = 900.0
_PROMISING = 0.8


def cooldown_s(retry_after_s: float, streak: int, random: Random) -> float:
    """The pause after `streak` misses in a row. Jitter keeps zones from falling into step."""
    return retry_after_s * min(_GROWTH ** min(streak - 1, 10), _LONGEST) * random.uniform(1, 1.1)


@dataclass(slots=True, eq=False)
class Probe:
    """A create in flight, for whichever hunt."""

    offering: Offering
    hunt_id: int
    at: float
    timed: bool = True  # false if it was sent by a process that has died since


@dataclass(slots=True)
class _Standing:
    cool_until: float = -math.inf
    missed_at: float = -math.inf
    hit_at: float = -math.inf
    streak: int = 0
    probes: list[Probe] = field(default_factory=list)


class Board:
    """Times here are monotonic."""

    def __init__(self, context: Context) -> None:
        self.odds = Odds()
        self.ledger = Ledger()
        self.in_flight = 0
        self._context = context
        self._standings: dict[str, _Standing] = {}

    def sent(self, probe: Probe) -> None:
        self.in_flight += 1
        self._of(probe.offering).probes.append(probe)

    def over(self, probe: Probe) -> None:
        self.in_flight -= 1
        self._of(probe.offering).probes.remove(probe)

    def learn(self, probe: Probe, error: CloudError | None, around: Iterable[Offering]) -> Record | None:
        """Take in a create's result, which may say something of the offerings `around` it too."""
        clock, offering = self._context.clock, probe.offering
        now, standing = clock.monotonic(), self._of(probe.offering)
        took_s = now - probe.at if probe.timed and not offering.queues else None
        if error is None:
            if probe.at > standing.missed_at:  # or a later create has missed already
                standing.streak, standing.hit_at = 0, now
            return self._record(offering, hit=True, took_s=took_s)
        if error.kind is Kind.QUOTA:
            self.ledger.full(offering, error.scope, now, 2 * self._context.limits.retry_after)
        if error.kind not in (Kind.STOCKOUT, Kind.FAILED, Kind.BUSY):
            return None
        self._cool(offering, probe.at, now)
        if error.kind is not Kind.STOCKOUT:
            return None
        for other in around:
            if other.key != offering.key and reaches(offering, error.scope, other):
                self._cool(other, probe.at, now)
        for zone in error.zones_available:
            self.odds.hint(offering.shape, zone, clock.now())
        return self._record(offering, hit=False, took_s=took_s)

    def chance(self, offering: Offering, sent_at: float) -> float:
        clock, boot_s = self._context.clock, self._context.providers[offering.provider].traits.boot_s
        return self.odds.after(offering, clock.monotonic() - sent_at, boot_s, clock.now())

    def cool_until(self, offering: Offering) -> float:
        return self._of(offering).cool_until

    def missed_since(self, offering: Offering, since: float) -> bool:
        return self._of(offering).missed_at >= since

    def is_dry(self, offering: Offering, now: float) -> bool:
        standing = self._of(offering)
        return standing.streak > 0 and now - standing.missed_at < _DRY_FOR_S

    def is_being_probed(self, offering: Offering, hunt_id: int | None, now: float) -> bool:
        """Whether a create in flight is about to tell if there is stock, so that another would be wasted."""
        standing = self._of(offering)
        if not standing.probes or offering.listed or offering.queues:
            return offering.listed and bool(standing.probes)
        first, dry = standing.probes[0], self.is_dry(offering, now)
        if not dry and (first.hunt_id == hunt_id or now - standing.hit_at < _DRY_FOR_S):
            return False
        usual_s = self.odds.usual(offering.shape, self._context.clock.now()).stockout_s
        return now - first.at < 3 * usual_s and self.chance(offering, first.at) < _PROMISING

    def _cool(self, offering: Offering, sent_at: float, now: float) -> None:
        standing = self._of(offering)
        standing.streak += sent_at >= standing.missed_at or not standing.streak  # one round is one miss
        standing.missed_at = now
        limits, random = self._context.limits, self._context.random
        standing.cool_until = now + cooldown_s(limits.retry_after, standing.streak, random)

    def _record(self, offering: Offering, *, hit: bool, took_s: float | None) -> Record | None:
        if offering.listed:
            return None  # one machine's fate says nothing of the next
        return self.odds.learn(offering, hit=hit, took_s=took_s, now=self._context.clock.now())

    def _of(self, offering: Offering) -> _Standing:
        if offering.key not in self._standings:
            self._standings[offering.key] = _Standing()
        return self._standings[offering.key]
