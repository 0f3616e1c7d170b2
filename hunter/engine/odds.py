"""The chance that a create gets capacity, learned from every hunt's attempts and kept across restarts."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, replace

from hunter.model import Offering, Record

_HALF_LIFE_S = 12 * 3600.0
_CARRY = 0.5  # each result halves the weight of those before it: the latest word on a zone counts most
_PRIOR_WEIGHT = 0.25  # of the shape's hit rate, against an offering's own record
_HINT_ODDS, _HINT_S = 0.8, 300.0
_LISTED_ODDS = 0.9
_STOCKOUT_S = 10.0  # until one has been seen
_STOCKOUT_SPREAD = 0.7  # of its logarithm; wide, as the usual time is itself a guess
_QUICKEST_FIRST = 0.5  # the first stockouts seen are the quickest of their volley: by this much, for one
_OVERDUE = 3.0  # times the usual success
_FRESH_S = 60.0  # records fade too slowly to be summed more often


@dataclass(frozen=True, slots=True)
class Usual:
    """What is usual for a shape, across its zones."""

    hit_rate: float
    stockout_s: float
    success_s: float | None
    by_zone: Mapping[str, float]  # the odds where there is a record
    at: float


class Odds:
    def __init__(self) -> None:
        self._records: dict[str, dict[str, Record]] = {}  # by shape, then zone
        self._usual: dict[str, Usual] = {}
        self._hinted_at: dict[tuple[str, str], float] = {}

    def knows(self, shape: str) -> bool:
        return shape in self._records

    def load(self, shape: str, records: Mapping[str, Record]) -> None:
        self._records[shape] = dict(records) | self._records.get(shape, {})
        self._usual.pop(shape, None)

    def learn(self, offering: Offering, *, hit: bool, took_s: float | None, now: float) -> Record:
        records = self._records.setdefault(offering.shape, {})
        old = records.get(offering.zone, Record())
        carry = _CARRY * _fade(old, now)
        new = replace(old, hits=old.hits * carry + hit, misses=old.misses * carry + (not hit), at=now)
        if took_s is not None:
            new = replace(new, hit_s=took_s) if hit else replace(new, miss_s=took_s)
        records[offering.zone] = new
        self._usual.pop(offering.shape, None)
        self._hinted_at.pop((offering.shape, offering.zone), None)
        return new

    def hint(self, shape: str, zone: str, now: float) -> None:
        """The cloud said that this zone has capacity."""
        self._hinted_at[shape, zone] = now

    def usual(self, shape: str, now: float) -> Usual:
        usual = self._usual.get(shape)
        if usual is None or not 0 <= now - usual.at < _FRESH_S:
            usual = self._usual[shape] = _usual(self._records.get(shape, {}), now)
        return usual

    def before(self, offering: Offering, now: float) -> float:
        """The chance that a create sent now gets capacity."""
        if offering.listed:
            return _LISTED_ODDS
        usual = self.usual(offering.shape, now)
        odds = usual.by_zone.get(offering.zone, usual.hit_rate)
        if now - self._hinted_at.get((offering.shape, offering.zone), -math.inf) < _HINT_S:
            return max(odds, _HINT_ODDS)
        return odds

    def after(self, offering: Offering, age_s: float, boot_s: float, now: float) -> float:
        """The chance for a create that has gone `age_s` without a result.

        It rises as the create outlives the usual stockout, and falls again once it is overdue.
        """
        usual, odds = self.usual(offering.shape, now), self.before(offering, now)
        if offering.listed:
            odds = 1.0  # it was there to be had, so there is no stockout to wait for
        elif not offering.queues and age_s > 0:
            spreads = math.log(age_s / usual.stockout_s) / _STOCKOUT_SPREAD
            odds /= odds + (1 - odds) * math.erfc(spreads / math.sqrt(2)) / 2
        due_s = _OVERDUE * max(usual.success_s or boot_s, usual.stockout_s)
        return odds * min(1.0, due_s / max(age_s, 1e-9)) ** 2


def _fade(record: Record, now: float) -> float:
    return math.exp2(-max(0.0, now - record.at) / _HALF_LIFE_S)


def _usual(records: Mapping[str, Record], now: float) -> Usual:
    faded = [
        (zone, _fade(record, now), record.hits, record.hits + record.misses)
        for zone, record in records.items()
    ]
    # Each zone has one vote, however often it was tried; one made-up hit and miss give 0.5 with no data.
    votes = sum(fade * hits / tries for _, fade, hits, tries in faded)
    hit_rate = (1 + votes) / (2 + sum(fade for _, fade, _, _ in faded))
    misses = [record.miss_s for record in records.values() if record.miss_s]
    successes = [record.hit_s for record in records.values() if record.hit_s]
    return Usual(
        hit_rate,
        statistics.median(misses) * (1 + _QUICKEST_FIRST / len(misses)) if misses else _STOCKOUT_S,
        statistics.median(successes) if successes else None,
        {
            zone: (hits * fade + hit_rate * _PRIOR_WEIGHT) / (tries * fade + _PRIOR_WEIGHT)
            for zone, fade, hits, tries in faded
        },
        now,
    )
