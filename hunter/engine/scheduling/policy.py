"""How wide a hunt races. Pure: it is told the attempts in flight and answers yes or no.

Trying every zone at once is fastest, but on a good day it starts dozens of machines to keep one. Trying one
at a time wastes nothing, but spends a stockout's wait on every empty zone. `auto` launches one more create
for either of two reasons, and counts only the attempts in flight that are as good as the new one or better:

1. Those attempts may well all fail. When stock is scarce each is worth little, so the race widens to every
   zone by itself. The more a duplicate would cost, the more risk is accepted.
2. A spare would save time, because the first of several successes is up sooner than any one. That holds only
   as far as successes vary, only while they start level, and only if the spare could be kept: it is of no
   use where a cheaper attempt is likely to win. A hunt for many machines races only for its last.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from hunter.model import PRICE_MARGIN, Offering, Request

DUPLICATE_S = 120  # for how long a duplicate is reckoned to be billed
_UNKNOWN_USD_PER_HOUR = 100.0  # about the dearest machine there is
_LEAST_RISK, _MOST_RISK = 0.12, 0.3  # that all attempts in flight fail
_MOST_RISK_OF_SETS = 0.45  # even a set that fails leaves duplicates
_RISK_PER_USD = 2.5  # of one duplicate
_MOST_SPARES = 2.0
_SPARES_USD = 0.15  # what the spares may be expected to cost
_STEADY, _ERRATIC = 0.11, 0.18  # the spread of success times that is worth no spare, and the most spares
_UNLIKELY = 0.4  # a spare is launched only if a cheaper win is less likely than this
_MOST_QUEUES = 4  # a queue holds its slot for hours, so its falling odds must not widen the race for ever
# Head starts, in the units of `Prospect.head_start`.
_LEVEL = 0.1  # one round of creates, spread out by the rate limit
_DECISIVE = 2.5  # a sure winner that is this far ahead leaves no spares
_MOST_LEAD = 1.5  # so that, later, a nearly sure one does too


@dataclass(frozen=True, slots=True)
class Prospect:
    """How a launch stands: one create, or one whole --same-zone set."""

    offering: Offering
    chance: float
    head_start: float = 0.0  # its age, in usual stockouts or quarters of a success, whichever is shorter
    spread: float = _ERRATIC  # how much the times of such successes vary

    @property
    def lead(self) -> float:
        return self.chance * min(max(0, self.head_start - _LEVEL) / _DECISIVE, _MOST_LEAD)


@dataclass(frozen=True, slots=True)
class _Outlook:
    """For a hunt's last machine, once each other machine has its likeliest attempt."""

    risk: float  # that none wins
    better: float  # the chance that a clearly better one wins
    winners: float
    lead: float


@dataclass(frozen=True)
class Race:
    """One hunt at one moment."""

    request: Request
    needed: int  # launches that must still win
    in_flight: Sequence[Offering]
    read_prospects: Callable[[], Sequence[Prospect]]  # of those in flight; called only to weigh a spare
    max_surplus_usd: float
    _outlooks: dict[object, _Outlook] = field(default_factory=dict)

    def has_room(self) -> bool:
        """Whether any further launch could be allowed: a quick test before looking at offerings."""
        width = self.request.parallel
        return self.needed > 0 and (isinstance(width, str) or len(self.in_flight) < width)

    def allows(self, new: Prospect, *, retry: bool = False, sole_best: bool = False) -> bool:
        """Whether a race that `has_room` should launch `new` too.

        A `retry` has missed already, so its price alone is no reason to try it again. The `sole_best`
        offering may get a second create, as a spare in any other zone could not be kept.
        """
        offering, auto = new.offering, self.request.parallel == "auto"
        tries = self._tries[offering.key]
        most_tries = self.needed
        if offering.listed:
            most_tries = 1
        elif auto and sole_best:
            most_tries = max(self.needed, 2)
        if tries >= most_tries:
            return False
        if len(self.in_flight) < self.needed:
            return True
        if auto and not self._is_worth_it(new, retry=retry, new_chance=tries < self.needed):
            return False
        costs = sorted(duplicate_usd(each, self.request) for each in (offering, *self.in_flight))
        return sum(costs[self.needed :]) <= self.max_surplus_usd  # at worst the cheapest win

    def _is_worth_it(self, new: Prospect, *, retry: bool, new_chance: bool) -> bool:
        offering = new.offering
        if offering.queues:
            return sum(each.queues for each in self.in_flight) < self.needed - 1 + _MOST_QUEUES
        if offering.listed:  # a spare would only let a worse offer beat a better one
            return self._outlook(None).winners < 0.5
        outlook = self._outlook(None if retry or self.request.prefer == "fast" else offering)
        cost = duplicate_usd(offering, self.request)
        most_risk = _MOST_RISK_OF_SETS if self.request.same_zone else _MOST_RISK
        accepted_risk = min(max(cost * _RISK_PER_USD, _LEAST_RISK), most_risk)
        if new_chance and outlook.risk > accepted_risk:
            return True
        spares = _spares_worth_having(new.spread, cost) * (1 - outlook.lead)
        could_be_kept = outlook.better < _UNLIKELY
        expected_winners = outlook.winners + new.chance / 2  # half of it, so as to round to the nearest
        return spares > 0 and could_be_kept and expected_winners < 1 + spares

    @cached_property
    def _tries(self) -> Counter[str]:
        return Counter(offering.key for offering in self.in_flight)

    @cached_property
    def _prospects(self) -> list[Prospect]:
        return sorted(self.read_prospects(), key=lambda each: each.chance, reverse=True)

    def _outlook(self, new: Offering | None) -> _Outlook:
        """Of the attempts that `new` would not be kept in place of. With None, of them all."""
        key = new and (new.rank, new.usd_per_hour)
        if key not in self._outlooks:
            rivals = [each for each in self._prospects if not (new and new.beats(each.offering))]
            rivals = rivals[self.needed - 1 :]
            margin = PRICE_MARGIN * self.needed  # one dearer machine among many adds little to the bill
            risk, none_better, seen = 1.0, 1.0, Counter[str]()
            for each in rivals:
                seen[each.offering.key] += 1
                if seen[each.offering.key] <= self.needed:  # a zone's own spare meets the same stock
                    risk *= 1 - each.chance
                    # A marketplace's host may take many minutes to fail, so it rules out no spare elsewhere.
                    if new and not each.offering.listed and each.offering.beats(new, margin):
                        none_better *= 1 - each.chance
            winners, lead = sum(each.chance for each in rivals), sum(each.lead for each in rivals)
            self._outlooks[key] = _Outlook(risk, 1 - none_better, winners, lead)
        return self._outlooks[key]


def _spares_worth_having(spread: float, duplicate_cost: float) -> float:
    """More as the times of successes vary more, and no more than can be afforded."""
    unsteadiness = (spread - _STEADY) / (_ERRATIC - _STEADY)
    useful = _MOST_SPARES * min(max(0, unsteadiness), 1)
    affordable = _SPARES_USD / duplicate_cost if duplicate_cost else math.inf
    return min(useful, affordable)


def duplicate_usd(offering: Offering, request: Request) -> float:
    """What one launch costs if it comes up and is not needed."""
    price = _UNKNOWN_USD_PER_HOUR if offering.usd_per_hour is None else offering.usd_per_hour
    return price * DUPLICATE_S / 3600 * (request.count if request.same_zone else 1)


def worst_case_usd(request: Request, offerings: Sequence[Offering], max_surplus_usd: float) -> float:
    """The most that the duplicates in flight at any one time could cost."""
    needed = 1 if request.same_zone else request.count
    costs = sorted(duplicate_usd(o, request) for o in offerings for _ in range(1 if o.listed else needed))
    if request.parallel == "auto" and offerings and offerings[0].beats(offerings[-1]):
        costs = sorted(costs + costs[-1:])  # one zone may get a spare of its own
    widest = request.parallel if isinstance(request.parallel, int) else len(costs)
    extras = costs[needed:][::-1][: max(0, widest - needed)]
    return min(sum(extras), max_surplus_usd)
