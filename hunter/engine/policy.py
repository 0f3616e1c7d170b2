"""How wide a hunt races. Pure: it is told the attempts in flight and answers yes or no.

Trying every zone at once is fastest, but on a good day it starts dozens of machines to keep one. Trying one
at a time wastes nothing, but spends a stockout's wait on every empty zone. `auto` counts expected winners
instead of attempts: it launches while those in flight are likely to bring fewer machines than the hunt needs,
plus a few spares. When stock is scarce each attempt is worth little, so the race widens to every zone by
itself; when it is plentiful the first few attempts already fill the count.

Spares buy time, because the first of several winners is up sooner than any one. That holds only while they
start level: a late launch can hardly overtake a likely winner, so the spares shrink as such a one pulls
ahead. They are duplicates if all goes well, so a dear machine gets fewer, and a hunt for many machines races
only for its last.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from hunter.model import Offering, Request

DUPLICATE_S = 120  # for how long a duplicate is reckoned to be billed
_UNKNOWN_USD_PER_HOUR = 100.0  # about the dearest machine there is
_MOST_SPARES = 2.0
_SPARES_USD = 1.0  # what the spares may be expected to cost
_MOST_QUEUES = 4  # a queue holds its slot for hours, so its falling odds must not widen the race for ever
# Head starts, in usual stockouts: the one time that a hunt learns early.
_LEVEL = 0.1  # one volley, spread out by the rate limit
_DECISIVE = 2.5  # a sure winner that is this far ahead leaves no spares
_MOST_LEAD = 1.5  # so that, later, a nearly sure one does too


@dataclass(frozen=True, slots=True)
class Bet:
    """The prospects of a launch in flight: one create, or one whole --same-zone set."""

    chance: float
    head_start: float = 0.0  # its age, in usual stockouts

    @property
    def lead(self) -> float:
        return self.chance * min(max(0, self.head_start - _LEVEL) / _DECISIVE, _MOST_LEAD)


@dataclass(frozen=True)
class Race:
    """One hunt at one moment."""

    request: Request
    needed: int  # launches that must still win
    in_flight: Sequence[Offering]
    bets: Iterable[Bet]  # one for each in flight; read once at most, and only when a spare is in question
    max_surplus_usd: float

    def has_room(self) -> bool:
        """Whether any further launch could be allowed: a quick test before looking at offerings."""
        if not self.needed:
            return False
        if self.request.parallel == "auto":
            return len(self.in_flight) < self.needed or self._is_short(_MOST_SPARES)
        return self.request.parallel == "all" or len(self.in_flight) < self.request.parallel

    def allows(self, offering: Offering) -> bool:
        """Whether a race that `has_room` should try `offering` too."""
        if self._tries[offering.key] >= (1 if offering.listed else self.needed):
            return False
        if len(self.in_flight) < self.needed:
            return True
        if self.request.parallel == "auto" and not self._is_worth_a_spare(offering):
            return False
        costs = sorted(duplicate_usd(each, self.request) for each in (offering, *self.in_flight))
        return sum(costs[self.needed :]) <= self.max_surplus_usd  # at worst the cheapest win

    def _is_worth_a_spare(self, offering: Offering) -> bool:
        if offering.queues:
            return sum(each.queues for each in self.in_flight) < self.needed - 1 + _MOST_QUEUES
        if offering.listed:  # a spare would only let a worse offer beat a better one
            return self._for_last[0] < 0.5
        cost = duplicate_usd(offering, self.request)
        return self._is_short(min(_MOST_SPARES, _SPARES_USD / cost if cost else math.inf))

    def _is_short(self, spares: float) -> bool:
        winners, lead = self._for_last
        return winners < 1 + spares * (1 - lead)

    @cached_property
    def _tries(self) -> Counter[str]:
        return Counter(offering.key for offering in self.in_flight)

    @cached_property
    def _for_last(self) -> tuple[float, float]:
        """The winners to expect, and their lead, once each other machine has its likeliest bet."""
        left = sorted(self.bets, key=lambda bet: bet.chance, reverse=True)[self.needed - 1 :]
        return sum(bet.chance for bet in left), sum(bet.lead for bet in left)


def duplicate_usd(offering: Offering, request: Request) -> float:
    """What one launch costs if it comes up and is not needed."""
    price = _UNKNOWN_USD_PER_HOUR if offering.usd_per_hour is None else offering.usd_per_hour
    return price * DUPLICATE_S / 3600 * (request.count if request.same_zone else 1)


def worst_case_usd(request: Request, offerings: Sequence[Offering], max_surplus_usd: float) -> float:
    """The most that the duplicates in flight at any one time could cost."""
    needed = 1 if request.same_zone else request.count
    costs = sorted(duplicate_usd(o, request) for o in offerings for _ in range(1 if o.listed else needed))
    widest = request.parallel if isinstance(request.parallel, int) else len(costs)
    extras = costs[needed:][::-1][: max(0, widest - needed)]
    return min(sum(extras), max_surplus_usd)
