"""How wide a hunt races. Pure: it is told the attempts in flight and answers yes or no.

Trying every zone at once is fastest, but on a good day it starts dozens of machines to keep one. Trying one
at a time wastes nothing, but spends a stockout's wait on every empty zone. `auto` counts expected winners
instead of attempts: it launches while those in flight are likely to bring fewer machines than the hunt needs,
plus a few spares. When stock is scarce each attempt is worth little, so the race widens to every zone by
itself; when it is plentiful the first few attempts already fill the count.

Spares buy time, because the first of several winners is up sooner than any one. They are duplicates if all
goes well, so a dear machine gets fewer, and a hunt for many machines races only for its last.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from hunter.model import Offering, Request

DUPLICATE_S = 120  # for how long a duplicate is reckoned to be billed
_UNKNOWN_USD_PER_HOUR = 100.0  # about the dearest machine there is
_MOST_SPARES = 2.0
_SPARES_USD = 1.0  # what the spares may be expected to cost
_MOST_QUEUES = 4  # a queue holds its slot for hours, so its falling odds must not widen the race for ever


@dataclass(frozen=True, slots=True)
class Bet:
    """A launch in flight: one create, or one whole --same-zone set."""

    offering: Offering
    chance: float


def duplicate_usd(offering: Offering, request: Request) -> float:
    """What one launch costs if it comes up and is not needed."""
    price = _UNKNOWN_USD_PER_HOUR if offering.usd_per_hour is None else offering.usd_per_hour
    return price * DUPLICATE_S / 3600 * (request.count if request.same_zone else 1)


def has_room(request: Request, needed: int, bets: Sequence[Bet]) -> bool:
    """Whether any further launch could be allowed: a quick test before looking at offerings."""
    if request.parallel == "all":
        return needed > 0
    if request.parallel != "auto":
        return needed > 0 and len(bets) < request.parallel
    return needed > 0 and _winners_for_last(needed, bets) < 1 + _MOST_SPARES


def allows(
    request: Request, needed: int, bets: Sequence[Bet], offering: Offering, max_surplus_usd: float
) -> bool:
    """Whether a hunt that `has_room` and still needs `needed` launches to win should try `offering` too."""
    here = sum(bet.offering.key == offering.key for bet in bets)
    if here >= (1 if offering.listed else needed):
        return False
    if len(bets) < needed:
        return True
    costs = sorted(duplicate_usd(o, request) for o in [offering, *(bet.offering for bet in bets)])
    if sum(costs[needed:]) > max_surplus_usd:  # at worst the cheapest win, and the dearest are duplicates
        return False
    if request.parallel != "auto":
        return True
    if offering.queues:
        return sum(bet.offering.queues for bet in bets) < needed - 1 + _MOST_QUEUES
    return _winners_for_last(needed, bets) < 1 + _spares(offering, request)


def worst_case_usd(request: Request, offerings: Sequence[Offering], max_surplus_usd: float) -> float:
    """The most that the duplicates in flight at any one time could cost."""
    needed = 1 if request.same_zone else request.count
    costs = sorted(duplicate_usd(o, request) for o in offerings for _ in range(1 if o.listed else needed))
    widest = request.parallel if isinstance(request.parallel, int) else len(costs)
    extras = costs[needed:][::-1][: max(0, widest - needed)]
    return min(sum(extras), max_surplus_usd)


def _spares(offering: Offering, request: Request) -> float:
    if offering.listed:
        return -0.5  # a spare would only let a worse offer beat a better one, so wait until that is overdue
    cost = duplicate_usd(offering, request)
    return min(_MOST_SPARES, _SPARES_USD / cost if cost else math.inf)


def _winners_for_last(needed: int, bets: Sequence[Bet]) -> float:
    """The winners to expect from the bets that are left once each other machine has its likeliest."""
    return sum(sorted((bet.chance for bet in bets), reverse=True)[needed - 1 :])
