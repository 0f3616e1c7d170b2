"""What all the hunts of a process know about each offering: cooldowns, odds and quota."""

import asyncio
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from random import Random

from hunter.engine.context import Context
from hunter.engine.scheduling.odds import Odds
from hunter.engine.scheduling.policy import Prospect
from hunter.engine.scheduling.quota import QuotaTracker, reaches
from hunter.errors import CloudError, Kind
from hunter.model import CreateResult, Offering

_GROWTH, _LONGEST = 1.25, 2.5  # times retry_after: stock that lasts two minutes must still be noticed
_RECENT_S = 900.0
_PROMISING = 0.8
_TOO_OLD = 0.1  # the share of stockouts that are slower still
_LONGEST_PROBE = 3  # how long other hunts wait for one create's result, in usual stockouts
_FIRST_STOCKOUT_S = 10.0  # until one has been seen: short, so that nothing waits long on a guess
_LONG_RUNNING_S = 300.0
_REMEMBERED_S = 86400.0  # a marketplace's offers come and go without end


def cooldown_s(retry_after_s: float, streak: int, random: Random) -> float:
    """The pause after `streak` misses in a row. Jitter keeps zones from falling into step."""
    return retry_after_s * min(_GROWTH ** min(streak - 1, 10), _LONGEST) * random.uniform(1, 1.1)


@dataclass(slots=True, eq=False)
class Reservation:
    """What one create holds: a slot until it ends, and quota until its resource is kept or gone."""

    availability: "Availability"
    offering: Offering
    hunt_id: int
    at: float
    timed: bool  # false if it was sent by a process that has died since
    _holds_quota: bool = True

    def release(self, *, kept: bool) -> None:
        self.availability.free_slot(self)
        if self._holds_quota:
            self._holds_quota = False
            self.availability.free_quota(self.offering, kept=kept)


@dataclass(slots=True)
class _OfferingState:
    cool_until: float = -math.inf
    missed_at: float = -math.inf
    first_miss_sent_at: float = -math.inf  # in the latest round
    hit_at: float = -math.inf
    streak: int = 0
    error: CloudError | None = None  # of the latest miss
    in_flight: list[Reservation] = field(default_factory=list)

    def is_stale(self, now: float) -> bool:
        return not self.in_flight and now - max(self.cool_until, self.hit_at) > _REMEMBERED_S


_UNTRIED = _OfferingState()  # only read


class Availability:
    """Times here are monotonic."""

    def __init__(self, context: Context) -> None:
        self.odds = Odds({name: each.traits.boot_s for name, each in context.providers.items()})
        self.quota = QuotaTracker()
        self.changed = asyncio.Event()  # the dispatcher should look again
        self.in_flight = 0
        self.queued = 0  # of those
        self._context = context
        self._states: dict[str, _OfferingState] = {}
        self._tidy_at = -math.inf

    def reserve(self, offering: Offering, hunt_id: int, at: float, *, timed: bool = True) -> Reservation:
        create = Reservation(self, offering, hunt_id, at, timed)
        self.in_flight += 1
        if offering.queues:
            self.queued += 1
        self.quota.claim(offering)
        self._changeable(offering).in_flight.append(create)
        if (now := self._context.clock.monotonic()) >= self._tidy_at:
            self._tidy_at = now + _REMEMBERED_S
            self._states = {key: each for key, each in self._states.items() if not each.is_stale(now)}
        return create

    def free_slot(self, create: Reservation) -> None:
        if create in (in_flight := self._of(create.offering).in_flight):
            in_flight.remove(create)
            self.in_flight -= 1
            if create.offering.queues:
                self.queued -= 1
            self.changed.set()

    def free_quota(self, offering: Offering, *, kept: bool) -> None:
        self.quota.release(offering, self._context.clock.monotonic(), kept=kept)
        self.changed.set()

    def learn(
        self, create: Reservation, error: CloudError | None, around: Iterable[Offering]
    ) -> CreateResult | None:
        """Free a create's slot and take in its result, which may bear on the offerings `around` it too."""
        self.free_slot(create)
        if error and error.kind is Kind.QUOTA:
            create.release(kept=False)  # it never held any
        clock, offering = self._context.clock, create.offering
        now, state = clock.monotonic(), self._changeable(offering)
        took_s = now - create.at if create.timed and not offering.queues else None
        if error is None:
            if create.at > state.missed_at:  # or a later create has missed already
                state.streak, state.hit_at = 0, now
            return self._record(offering, hit=True, took_s=took_s)
        if error.kind is Kind.NOT_FOUND and took_s is not None:
            # Deleted while it was being created. A create that had outlived the usual stockout had capacity,
            # and leaving those out would make the odds look far worse than they are.
            stockout = self.odds.usual(offering, clock.now()).stockout
            sure = stockout.samples and stockout.share_slower(took_s) < _TOO_OLD
            return self._record(offering, hit=True, took_s=None) if sure else None
        if error.kind is Kind.QUOTA:
            self.quota.full(offering, error, now, 2 * self._context.limits.retry_after)
        if error.kind not in (Kind.STOCKOUT, Kind.FAILED, Kind.PASSING, Kind.BUSY):
            return None
        self._cool(offering, error, create.at, now)
        for other in around:
            if other.key != offering.key and reaches(offering, error.scope, other):
                self._cool(other, error, create.at, now)
        if error.kind is not Kind.STOCKOUT:
            return None
        for zone in error.zones_available:
            self.odds.hint(offering.shape, zone, clock.now())
        return self._record(offering, hit=False, took_s=took_s)

    def prospect(self, offering: Offering, age_s: float = 0.0, creates: int = 1) -> Prospect:
        now, wall = self._context.clock.monotonic(), self._context.clock.now()
        ahead = now - age_s < self._of(offering).first_miss_sent_at
        chance = self.odds.after(offering, age_s, wall, creates, ahead=ahead)
        success = self.odds.usual(offering, wall).success
        if offering.queues or offering.listed:
            return Prospect(offering, chance)
        head_start = age_s / min(self.stockout_s(offering), success.median_s / 4)
        return Prospect(offering, chance, head_start, success.spread)

    def stockout_s(self, offering: Offering) -> float:
        stockout = self.odds.usual(offering, self._context.clock.now()).stockout
        return stockout.median_s if stockout.samples else _FIRST_STOCKOUT_S

    def long_running(self, now: float) -> int:
        """How many slots are not about to come free."""
        creates = (create for state in self._states.values() for create in state.in_flight)
        return sum(create.offering.queues or now - create.at > _LONG_RUNNING_S for create in creates)

    def cool_until(self, offering: Offering) -> float:
        return self._of(offering).cool_until

    def missed_since(self, offering: Offering, since: float) -> bool:
        return self._of(offering).missed_at >= since

    def is_sold_out(self, offering: Offering, now: float) -> bool:
        return self._of(offering).streak > 0 and self.is_scarce(offering, now)

    def latest_miss(self, offering: Offering, now: float) -> CloudError | None:
        """Whichever hunt met it, unless it is old or a create has succeeded since."""
        return self._of(offering).error if self.is_sold_out(offering, now) else None

    def is_scarce(self, offering: Offering, now: float) -> bool:
        return now - self._of(offering).missed_at < _RECENT_S

    def is_being_probed(self, offering: Offering, hunt_id: int | None, now: float) -> bool:
        """Whether a create in flight is about to tell if there is stock, so that another would be wasted."""
        state = self._of(offering)
        if not state.in_flight or offering.listed or offering.queues:
            return offering.listed and bool(state.in_flight)
        first, sold_out = state.in_flight[0], self.is_sold_out(offering, now)
        if not sold_out and (first.hunt_id == hunt_id or now - state.hit_at < _RECENT_S):
            return False
        overdue = now - first.at >= _LONGEST_PROBE * self.stockout_s(offering)
        return not overdue and self.prospect(offering, now - first.at).chance < _PROMISING

    def _cool(self, offering: Offering, error: CloudError, sent_at: float, now: float) -> None:
        state = self._changeable(offering)
        if sent_at >= state.missed_at or not state.streak:  # a new round
            state.streak += 1
            state.first_miss_sent_at = sent_at
        else:
            state.first_miss_sent_at = min(sent_at, state.first_miss_sent_at)
        state.missed_at, state.error = now, error
        limits, random = self._context.limits, self._context.random
        state.cool_until = now + cooldown_s(limits.retry_after, state.streak, random)

    def _record(self, offering: Offering, *, hit: bool, took_s: float | None) -> CreateResult | None:
        if offering.listed:
            return None  # one machine's fate says nothing of the next
        return self.odds.learn(offering, hit=hit, took_s=took_s, now=self._context.clock.now())

    def _of(self, offering: Offering) -> _OfferingState:
        return self._states.get(offering.key, _UNTRIED)

    def _changeable(self, offering: Offering) -> _OfferingState:
        return self._states.setdefault(offering.key, _OfferingState())
