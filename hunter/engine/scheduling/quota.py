"""Quota headroom: the cloud's readings, less what our own attempts hold."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hunter.errors import CloudError, Scope
from hunter.model import Offering, Quota

_REMEMBERED_S = 120.0  # longer than any reading is cached


def reaches(origin: Offering, scope: Scope, other: Offering) -> bool:
    """Whether a refusal of `origin` at this scope applies to `other`."""
    if scope is Scope.OFFERING:
        return origin.key == other.key
    if scope is Scope.ZONE:
        return (origin.provider, origin.zone) == (other.provider, other.zone)
    if scope is Scope.REGION:
        return (origin.provider, origin.region) == (other.provider, other.region)
    return origin.provider == other.provider


@dataclass(slots=True)
class _Ceiling:
    """What a quota error taught: no more machines like this fit than we held when it came."""

    origin: Offering
    error: CloudError
    machines: int
    until: float

    def covers(self, offering: Offering) -> bool:
        return offering.shape == self.origin.shape and reaches(self.origin, self.error.scope, offering)


class QuotaTracker:
    def __init__(self) -> None:
        self._quotas: dict[str, Quota] = {}
        self._others: dict[str, float] = {}  # usage that is not an attempt of ours
        self._held: dict[str, float] = {}
        self._claims: Counter[Offering] = Counter()
        self._released: deque[tuple[float, Offering]] = deque()
        self._ceilings: list[_Ceiling] = []

    def read(self, quotas: Iterable[Quota]) -> None:
        """Take in new readings. They count our attempts too, even those that have ended since."""
        for quota in quotas:
            if quota.key in self._quotas and quota.read_at <= self._quotas[quota.key].read_at:
                continue
            ours = self._held.get(quota.key, 0) + sum(
                dict(offering.needs).get(quota.key, 0)
                for at, offering in self._released
                if at > quota.read_at
            )
            self._quotas[quota.key] = quota
            self._others[quota.key] = max(0, quota.usage - ours)

    def claim(self, offering: Offering) -> None:
        self._claims[offering] += 1
        for key, units in offering.needs:
            self._held[key] = self._held.get(key, 0) + units

    def release(self, offering: Offering, now: float, *, kept: bool) -> None:
        """An attempt is settled. A kept machine goes on using its quota, as anybody's machine does."""
        self._claims[offering] -= 1
        if not self._claims[offering]:
            del self._claims[offering]
        for key, units in offering.needs:
            self._held[key] -= units
        if kept:
            for key, units in offering.needs:
                self._others[key] = self._others.get(key, 0) + units
            for ceiling in self._ceilings:
                if ceiling.covers(offering):
                    ceiling.machines -= 1
        else:
            self._released.append((now, offering))
        while self._released and self._released[0][0] < now - _REMEMBERED_S:
            self._released.popleft()

    def full(self, offering: Offering, error: CloudError, now: float, for_s: float) -> None:
        """The cloud refused an attempt, now released, for quota. Our own next release makes room."""
        ceiling = _Ceiling(offering, error, 0, now + for_s)
        ceiling.machines = self._claimed_under(ceiling)
        self._ceilings = [old for old in self._ceilings if old.until > now] + [ceiling]

    def room(self, offering: Offering, now: float, *, once_ours_end: bool = False) -> float:
        """How many more such machines fit. Infinite where nothing is known, as trying is the way to learn."""
        return min((room for room, _ in self._rooms(offering, now, once_ours_end)), default=math.inf)

    def obstacle(
        self, offering: Offering, machines: int, now: float, *, once_ours_end: bool = False
    ) -> Quota | CloudError | None:
        """The reading or the refusal that says that so many do not fit."""
        return next((why for room, why in self._rooms(offering, now, once_ours_end) if room < machines), None)

    def tightest(self, offering: Offering) -> Quota | None:
        """The known quota with the least room for this offering."""
        rooms = {
            key: (self._quotas[key].limit - self._others[key] - self._held.get(key, 0)) // units
            for key, units in offering.needs
            if units and key in self._quotas
        }
        return self._quotas[min(rooms, key=rooms.__getitem__)] if rooms else None

    def _rooms(
        self, offering: Offering, now: float, once_ours_end: bool
    ) -> Iterator[tuple[float, Quota | CloudError]]:
        for key, units in offering.needs:
            if units and (quota := self._quotas.get(key)):
                used = self._others[key] + (0 if once_ours_end else self._held.get(key, 0))
                yield (quota.limit - used) // units, quota
        for ceiling in self._ceilings:
            if ceiling.until > now and ceiling.covers(offering):
                yield ceiling.machines - (0 if once_ours_end else self._claimed_under(ceiling)), ceiling.error

    def _claimed_under(self, ceiling: _Ceiling) -> int:
        return sum(count for offering, count in self._claims.items() if ceiling.covers(offering))
