"""Estimated spend, of running time and disks at list prices, and how it stands against the budgets."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from hunter import clouds
from hunter.config import Config
from hunter.errors import UsageError
from hunter.journal import Tx, use
from hunter.model import Resource
from hunter.support.text import quote
from hunter.support.units import format_duration, parse_duration, with_periods_in_figures

_LEAST_BILLED_S = 60


@dataclass(frozen=True, slots=True)
class Period:
    since: float
    until: float  # never later than now
    words: str  # as in "Nothing ran in December 2026"


def last(seconds: float, now: float) -> Period:
    if seconds <= 0:
        raise UsageError("The period is empty. Give one such as 24h or 7d.")
    return Period(now - seconds, now, f"in the last {format_duration(seconds)}")


def this_month(now: float, timezone: str) -> Period:
    return _month_of(datetime.fromtimestamp(now, ZoneInfo(timezone)), now)


def month(text: str, now: float, timezone: str) -> Period:
    """`2026-12`, `this` or `last`."""
    if text == "this":
        return this_month(now, timezone)
    if text == "last":
        return _month_of(datetime.fromtimestamp(this_month(now, timezone).since - 1, ZoneInfo(timezone)), now)
    return _month_of(_midnight(text, "%Y-%m", "a month, such as 2026-12", now, timezone), now)


def since(text: str, now: float, timezone: str) -> Period:
    """`7d` or `2026-12-01`."""
    if not re.match(r"\s*[0-9]+[-/]", text):
        return last(parse_duration(with_periods_in_figures(text)), now)
    day = _midnight(text, "%Y-%m-%d", "a date, such as 2026-12-01", now, timezone)
    return Period(day.timestamp(), now, f"since {day:%Y-%m-%d}")


def _month_of(day: datetime, now: float) -> Period:
    first = datetime(day.year, day.month, 1, tzinfo=day.tzinfo)
    following = (first + timedelta(days=31)).replace(day=1)
    return Period(first.timestamp(), min(following.timestamp(), now), f"in {first:%B %Y}")


def _midnight(text: str, form: str, wanted: str, now: float, timezone: str) -> datetime:
    try:
        day = datetime.strptime(text.strip(), form).replace(tzinfo=ZoneInfo(timezone))
    except ValueError:
        raise UsageError(f"{quote(text)} is not {wanted}.") from None
    if day.timestamp() > now:
        raise UsageError(f"{quote(text)} has not begun yet in {timezone}. Give an earlier one.")
    return day


@dataclass(frozen=True, slots=True)
class Spend:
    """The dollars leave out `unpriced_hours`. In a sum over owners or accelerators, that field is empty."""

    owner: str
    accelerator: str
    hours: float  # machine-hours
    unpriced_hours: float
    usd: float
    idle_usd: float
    duplicates_usd: float
    disks_usd: float = 0  # a part of `usd`, as the two above are

    @property
    def idle_share(self) -> float | None:
        return self.idle_usd / self.usd if self.usd > self.disks_usd else None

    @property
    def duplicates_share(self) -> float | None:
        return self.duplicates_usd / self.usd if self.usd > self.disks_usd else None


@dataclass(frozen=True, slots=True)
class Cost:
    since: float
    until: float
    rows: tuple[Spend, ...]  # by owner and accelerator, dearest first
    problems: tuple[str, ...]  # machines that could not be checked count as last seen
    period: str = ""  # in words

    @property
    def by_owner(self) -> tuple[Spend, ...]:
        return _summed(self.rows, lambda row: (row.owner, ""))

    @property
    def by_gpu(self) -> tuple[Spend, ...]:
        return _summed(self.rows, lambda row: ("", row.accelerator))

    @property
    def total(self) -> Spend:
        return _sum("", "", self.rows)


def read(tx: Tx, period: Period, owner: str | None = None, problems: tuple[str, ...] = ()) -> Cost:
    since, until = period.since, period.until
    runs = use.billed(tx, since, until, _LEAST_BILLED_S)
    parts = [*map(_spend, runs), *_disks(use.existed(tx, since, until))]
    rows = _summed((p for p in parts if owner in (None, p.owner)), lambda row: (row.owner, row.accelerator))
    return Cost(since, until, rows, problems, period.words)


def _disks(lives: Iterable[tuple[Resource, float]]) -> Iterator[Spend]:
    by_name = {cloud.name: cloud for cloud in clouds.every()}
    for resource, seconds in lives:
        cloud = by_name.get(resource.offering.provider)
        if cloud and (usd := cloud.disk_usd_per_hour(resource) * seconds / 3600):
            yield Spend(resource.owner, resource.offering.accelerator, 0, 0, usd, 0, 0, disks_usd=usd)


def _spend(run: use.Billed) -> Spend:
    resource = run.resource
    hours = run.seconds / 3600
    price = resource.offering.usd_per_hour
    usd = hours * (price or 0)
    if resource.offering.is_image:
        return Spend(resource.owner, resource.offering.accelerator, 0, 0, usd, 0, 0, disks_usd=usd)
    return Spend(
        resource.owner,
        resource.offering.accelerator,
        hours,
        unpriced_hours=hours if price is None else 0,
        usd=usd,
        idle_usd=run.idle_s / 3600 * (price or 0),
        duplicates_usd=usd if resource.kept_at is None and not resource.is_temporary else 0,
    )


def _summed(rows: Iterable[Spend], key: Callable[[Spend], tuple[str, str]]) -> tuple[Spend, ...]:
    groups: dict[tuple[str, str], list[Spend]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    sums = (_sum(*names, tuple(group)) for names, group in sorted(groups.items()))
    return tuple(sorted(sums, key=lambda row: -row.usd))


def _sum(owner: str, accelerator: str, rows: tuple[Spend, ...]) -> Spend:
    amounts = ("hours", "unpriced_hours", "usd", "idle_usd", "duplicates_usd", "disks_usd")
    return Spend(owner, accelerator, **{name: sum(getattr(row, name) for row in rows) for name in amounts})


@dataclass(frozen=True, slots=True)
class Budget:
    owner: str  # empty for the team's
    month: str  # as in "in December 2026"
    usd: float
    spent_usd: float

    @property
    def is_spent(self) -> bool:
        return self.spent_usd >= self.usd


def budgets(tx: Tx, config: Config, owner: str | None = None) -> list[Budget]:
    """Those that are set: this owner's, or else those of all who have spent anything, and then the team's."""
    caps = config.caps
    anyones = [caps.usd_per_month_per_person, *(own.usd_per_month for own in caps.people.values())]
    if caps.usd_per_month_team is None and all(usd is None for usd in anyones):
        return []
    period = this_month(tx.now, config.idle.timezone)
    report = read(tx, period)
    spent = {row.owner: row.usd for row in report.by_owner if row.owner}
    names = [owner] if owner else spent
    found = [(name, caps.allowance(name).usd_per_month, spent.get(name, 0)) for name in names]
    found.append(("", caps.usd_per_month_team, report.total.usd))
    return [Budget(name, period.words, usd, used) for name, usd, used in found if usd is not None]
