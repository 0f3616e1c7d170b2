"""The chance that a create gets capacity, and how long it takes. Learned from attempts, and journalled."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hunter.model import KEPT_TIMINGS, CreateResult, Offering, ZoneRecord

_HALF_LIFE_S = 12 * 3600.0
_CARRY = 0.5  # each result halves the weight of those before it, so the latest counts most
_PRIOR_WEIGHT = 0.25  # of the shape's hit rate, against an offering's own record
_HINT_ODDS, _HINT_S = 0.8, 300.0
_LISTED_ODDS = 0.9
_OVERDUE = 3.0  # times the usual result: by then the create may be stuck, whatever the stock
_FRESH_S = 60.0  # records fade too slowly to be summed more often

# Times are taken to be log-normal, and a spread is the deviation of their logarithm.
_STOCKOUT_S = 25.0  # until one has been seen; they are known to take from a few seconds to two minutes
_SUCCESS_SPREAD, _STOCKOUT_SPREAD = 0.25, 0.5  # until several have been seen
_PRIOR_SAMPLES = 2
_ENOUGH_SAMPLES = 6  # of successes, before a create is held to be too old for one
_OUTLIER = 1.0  # one stuck create must not make all of them look erratic
_QUICKEST_FIRST = 0.5  # the first stockouts seen are the quickest of their round: by this much, for one
_SLOWER_PER_GPU = 0.6  # 8 GPUs were recorded to take five times as long as one


@dataclass(frozen=True, slots=True)
class Timing:
    """How long one kind of result takes."""

    median_s: float
    spread: float
    samples: int

    def share_slower(self, age_s: float) -> float:
        """The share of results that take longer. The tails are wide, and wider with few samples."""
        spread = math.hypot(1.3 * self.spread, 0.6 / max(self.samples, 0.6))
        return 1 / (1 + math.pow(max(age_s, 0) / self.median_s, 1.7 / spread))


@dataclass(frozen=True, slots=True)
class Usual:
    """What is usual for a shape, across its zones."""

    hit_rate: float
    stockout: Timing
    success: Timing
    by_zone: Mapping[str, float]  # the odds where there is a record
    at: float


class Odds:
    def __init__(self, boot_s: Mapping[str, float]) -> None:
        """`boot_s` is each provider's usual time for a successful create."""
        self._boot_s = boot_s
        self._records: dict[str, dict[str, ZoneRecord]] = {}  # by shape, then zone
        self._seconds: dict[tuple[str, bool], list[float]] = {}  # by shape, and whether it was a success
        self._usual: dict[str, Usual] = {}
        self._hinted_at: dict[tuple[str, str], float] = {}

    def knows(self, shape: str) -> bool:
        return shape in self._records

    def load(
        self, shape: str, records: Mapping[str, ZoneRecord], times: Sequence[tuple[bool, float]]
    ) -> None:
        self._records[shape] = dict(records) | self._records.get(shape, {})
        for hit in (True, False):
            self._seconds.setdefault((shape, hit), [])[:0] = [s for kind, s in times if kind == hit]
        self._usual.pop(shape, None)

    def learn(self, offering: Offering, *, hit: bool, took_s: float | None, now: float) -> CreateResult:
        records = self._records.setdefault(offering.shape, {})
        old = records.get(offering.zone, ZoneRecord())
        carry = _CARRY * _fade(old, now)
        records[offering.zone] = ZoneRecord(old.hits * carry + hit, old.misses * carry + (not hit), now)
        if took_s:
            seconds = self._seconds.setdefault((offering.shape, hit), [])
            seconds[:] = [*seconds, took_s][-KEPT_TIMINGS:]
        self._usual.pop(offering.shape, None)
        self._hinted_at.pop((offering.shape, offering.zone), None)
        return CreateResult(records[offering.zone], hit, took_s)

    def hint(self, shape: str, zone: str, now: float) -> None:
        """The cloud said that this zone has capacity."""
        self._hinted_at[shape, zone] = now

    def usual(self, offering: Offering, now: float) -> Usual:
        usual = self._usual.get(offering.shape)
        if usual is None or not 0 <= now - usual.at < _FRESH_S:
            usual = self._usual[offering.shape] = self._sum_up(offering, now)
        return usual

    def before(self, offering: Offering, now: float) -> float:
        """The chance that a create sent now gets capacity."""
        if offering.listed:
            return _LISTED_ODDS
        usual = self.usual(offering, now)
        odds = usual.by_zone.get(offering.zone, usual.hit_rate)
        if now - self._hinted_at.get((offering.shape, offering.zone), -math.inf) < _HINT_S:
            return max(odds, _HINT_ODDS)
        return odds

    def after(
        self, offering: Offering, age_s: float, now: float, creates: int = 1, *, ahead: bool = False
    ) -> float:
        """The chance for so many creates in one zone that have all gone `age_s` without a stockout.

        It rises with age where stockouts are the quicker result, and falls where successes are. A create
        that was sent `ahead` of the zone's stockouts may have had the last of its stock.
        """
        usual, odds = self.usual(offering, now), self.before(offering, now)
        if ahead:
            odds = max(odds, 0.5)
        if offering.listed:
            odds = 1.0  # it was there to be had, so there is no stockout to wait for
        elif not offering.queues:
            known = usual.success.samples >= _ENOUGH_SAMPLES
            hit = odds * (usual.success.share_slower(age_s) if known else 1)
            failing = (creates + 1) / 2  # a zone that cannot fill a set may still fill some of it
            odds = hit / (hit + (1 - odds) * usual.stockout.share_slower(age_s) ** failing)
        due_s = _OVERDUE * max(usual.success.median_s, usual.stockout.median_s)
        return odds * min(1.0, due_s / max(age_s, 1e-9)) ** 2

    def _sum_up(self, offering: Offering, now: float) -> Usual:
        faded = [
            (zone, _fade(record, now), record.hits, record.hits + record.misses)
            for zone, record in self._records.get(offering.shape, {}).items()
        ]
        # Each zone has one vote, however often it was tried; one made-up hit and miss give 0.5 with no data.
        votes = sum(fade * hits / tries for _, fade, hits, tries in faded)
        hit_rate = (1 + votes) / (2 + sum(fade for _, fade, _, _ in faded))
        successes, stockouts = (self._seconds.get((offering.shape, hit), []) for hit in (True, False))
        stockouts = [seconds * (1 + _QUICKEST_FIRST / len(stockouts)) for seconds in stockouts]
        gpus = 1 if offering.listed else offering.accelerator_count
        boot_s = self._boot_s[offering.provider] * max(1, _SLOWER_PER_GPU * gpus)
        return Usual(
            hit_rate,
            _timing(stockouts, _STOCKOUT_S, _STOCKOUT_SPREAD),
            _timing(successes, boot_s, _SUCCESS_SPREAD),
            {
                zone: (hits * fade + hit_rate * _PRIOR_WEIGHT) / (tries * fade + _PRIOR_WEIGHT)
                for zone, fade, hits, tries in faded
            },
            now,
        )


def _fade(record: ZoneRecord, now: float) -> float:
    return math.exp2(-max(0.0, now - record.at) / _HALF_LIFE_S)


def _timing(seconds: Sequence[float], guess_s: float, guess_spread: float) -> Timing:
    if not seconds:
        return Timing(guess_s, guess_spread, 0)
    median_s = statistics.median(seconds)
    squares = sum(min(abs(math.log(each / median_s)), _OUTLIER) ** 2 for each in seconds)
    variance = (squares + _PRIOR_SAMPLES * guess_spread**2) / (len(seconds) - 1 + _PRIOR_SAMPLES)
    return Timing(median_s, math.sqrt(variance), len(seconds))
