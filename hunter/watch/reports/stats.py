"""Where and when attempts have found capacity."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from statistics import median
from typing import TypeVar
from zoneinfo import ZoneInfo

from hunter.journal import Tx, attempts

K = TypeVar("K")


@dataclass(frozen=True, slots=True)
class HitRate:
    tries: int  # attempts that ended in a machine or a stockout
    hits: int  # duplicates included
    wait_s: float | None  # the median time from asking to the first machine

    @property
    def hit_rate(self) -> float | None:
        return self.hits / self.tries if self.tries else None


@dataclass(frozen=True, slots=True)
class Stats:
    since: float
    timezone: str
    by_gpu: Mapping[str, HitRate]
    by_zone: Mapping[tuple[str, str], HitRate]  # by accelerator and zone; each accelerator's best first
    by_hour: Mapping[tuple[str, int], HitRate]  # by accelerator and hour of day in `timezone`


def read(tx: Tx, period_s: float, accelerator: str | None, timezone: str) -> Stats:
    since, zone_info = tx.now - period_s, ZoneInfo(timezone)
    zones = [row for row in attempts.by_zone(tx, since) if accelerator in (None, row[0])]
    times = [row for row in attempts.by_time(tx, since) if accelerator in (None, row[0])]
    waits = [wait for wait in attempts.waits(tx, since) if accelerator in (None, wait.accelerator)]

    def hour(at: float) -> int:
        return datetime.fromtimestamp(at, zone_info).hour

    by_gpu = _odds(
        ((gpu, tries, hits) for gpu, _, tries, hits in zones), ((w.accelerator, w.seconds) for w in waits)
    )
    by_zone = _odds(
        (((gpu, zone), tries, hits) for gpu, zone, tries, hits in zones),
        (((w.accelerator, w.zone), w.seconds) for w in waits),
    )
    by_hour = _odds(
        (((gpu, hour(at)), tries, hits) for gpu, at, tries, hits in times),
        (((w.accelerator, hour(w.asked_at)), w.seconds) for w in waits),
    )
    best_first = sorted(by_zone.items(), key=lambda item: (item[0][0], -_score(item[1]), item[0][1]))
    return Stats(
        since, timezone, dict(sorted(by_gpu.items())), dict(best_first), dict(sorted(by_hour.items()))
    )


def _odds(counts: Iterable[tuple[K, int, int]], waits: Iterable[tuple[K, float]]) -> dict[K, HitRate]:
    tried: Counter[K] = Counter()
    hit: Counter[K] = Counter()
    waited: defaultdict[K, list[float]] = defaultdict(list)
    for key, tries, hits in counts:
        tried[key] += tries
        hit[key] += hits
    for key, seconds in waits:
        waited[key].append(seconds)
    return {
        key: HitRate(tried[key], hit[key], median(waited[key]) if key in waited else None)
        for key in {*tried, *waited}
    }


def _score(odds: HitRate) -> float:
    """Nine hits in ten rank above one in one."""
    return odds.hits / (odds.tries + 1)
