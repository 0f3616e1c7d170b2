"""Quota headroom, and who holds the rest."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from hunter import catalog
from hunter.model import Offering, Quota, Resource, Sighting, Tier

_GLOBAL = "global"


@dataclass(frozen=True, slots=True)
class Headroom:
    place: str  # a region, or "global"
    metric: str
    accelerator: str | None  # None for a limit on all of them together
    spot: bool
    limit: float
    usage: float
    owners: Mapping[str, float]  # held by this journal's resources, most first
    unmanaged: Mapping[str, float]  # by machine name, strays included

    @property
    def free(self) -> float:
        return max(0, self.limit - self.usage)

    @property
    def other(self) -> float:
        """Held by what no listing shows, such as reservations."""
        return max(0, self.usage - sum(self.owners.values()) - sum(self.unmanaged.values()))


@dataclass(frozen=True, slots=True)
class QuotaReport:
    rows: tuple[Headroom, ...]  # by accelerator and place
    problems: tuple[str, ...]
    unlisted: str | None = None  # the accelerator asked about, if its cloud does not list its quota


def headroom(quotas: Sequence[Quota], ours: Iterable[Resource], others: Iterable[Sighting]) -> list[Headroom]:
    """For the quotas, resources and machines of one project."""
    owners = _held(quotas, ((r.owner, r.offering) for r in ours if not r.status.down))
    unmanaged = _held(quotas, ((s.name, s.offering) for s in others if not s.status.down))
    return [
        Headroom(
            quota.place,
            quota.metric,
            quota.accelerator,
            _is_spot(quota),
            quota.limit,
            quota.usage,
            dict(owners[quota.key].most_common()),
            dict(unmanaged[quota.key].most_common()),
        )
        for quota in quotas
        if quota.limit or quota.usage
    ]


def holders(row: Headroom, most: int | None = 4, show: Callable[[str], str] = str) -> str:
    """`ann 4, old-box (unmanaged) 1, others 2`. `show` formats a name."""
    held = [(show(owner), n) for owner, n in row.owners.items()]
    held += [(f"{show(name)} (unmanaged)", n) for name, n in row.unmanaged.items()]
    held.sort(key=lambda holder: -holder[1])
    rest = row.other + sum(amount for _, amount in held[most or len(held) :])
    return ", ".join(f"{name} {amount:g}" for name, amount in [*held[:most], ("others", rest)] if amount)


def _held(quotas: Sequence[Quota], holders: Iterable[tuple[str, Offering]]) -> dict[str, Counter[str]]:
    held: dict[str, Counter[str]] = {quota.key: Counter() for quota in quotas}
    for name, offering in holders:
        for key in dict(offering.needs) or _likely_keys(quotas, offering):
            if key in held:
                held[key][name] += offering.accelerator_count
    return held


def _likely_keys(quotas: Sequence[Quota], offering: Offering) -> list[str]:
    """What a machine made elsewhere draws on. Spot uses the standard quota where it has none of its own."""
    here = [q for q in quotas if (q.place, q.accelerator) == (offering.region, offering.accelerator)]
    spot = [q for q in here if _is_spot(q) and q.limit and offering.tier is not Tier.ON_DEMAND]
    overall = [q for q in quotas if q.place == _GLOBAL and q.accelerator is None]
    return [quota.key for quota in (spot or [q for q in here if not _is_spot(q)]) + overall]


def _is_spot(quota: Quota) -> bool:
    gpu = catalog.find_gpu(quota.accelerator or "")
    return gpu is not None and quota.metric == gpu.spot_quota_metric
