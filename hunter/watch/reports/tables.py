"""Spend, quota and odds as people read them. Each is laid out once, and a terminal or Slack prints it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from hunter.support.units import format_duration, format_usd, plural
from hunter.watch.reports.cost import Cost, Spend
from hunter.watch.reports.quota import Headroom, QuotaReport, holders
from hunter.watch.reports.stats import HitRate, Stats

_BEST_ZONES = 8
_BAR = 10
_SHADES = "░▒▓█"


@dataclass(frozen=True, slots=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    # For a printer that cannot put a person in a column: how to write each cell in a sentence.
    phrases: Sequence[str] = ()
    optional: Sequence[str] = ()  # the columns that a narrow screen drops, first to last


@dataclass(frozen=True, slots=True)
class Page:
    title: str
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Style:
    """How a front end writes what is its own."""

    person: Callable[[str], str]
    command: Callable[[str, str], str]  # from its name and one argument


def cost(report: Cost, style: Style) -> Page:
    if not report.rows:
        return Page(f"Nothing ran {report.period}.")
    notes = []
    if hours := report.total.unpriced_hours:
        amount = f"{hours:,.1f}" if hours >= 0.1 else "Under 0.1"
        notes.append(f"{amount} machine-hours have no known price. [prices] can set one.")
    notes.append("An estimate at list prices, with disks, without network or discounts.")
    headers = ["SPEND", "HOURS", "DISKS", "IDLE", "DUPLICATES"]
    phrases = ["{}", "{}", "{} h", "{} on disks", "{} idle", "{} duplicates"]
    by_owner = [[style.person(row.owner), *_spend(row)] for row in report.by_owner]
    by_gpu = [[row.accelerator, *_spend(row)] for row in report.by_gpu]
    tables = [
        Table(["OWNER", *headers], by_owner, "By owner", phrases),
        Table(["GPU", *headers], by_gpu, "By GPU", phrases),
    ]
    return Page(f"Spend {report.period}: {spent(report.total)}.", tables, notes)


def spent(spend: Spend) -> str:
    if not spend.unpriced_hours:
        return format_usd(spend.usd)
    return f"{format_usd(spend.usd)} + unknown" if spend.usd > spend.disks_usd else "unknown"


def _spend(row: Spend) -> list[str]:
    return [
        spent(row),
        f"{row.hours:,.1f}",
        format_usd(row.disks_usd) if row.disks_usd >= 0.005 else "",
        _share(row.idle_share) if row.idle_usd else "",
        _share(row.duplicates_share) if row.duplicates_usd else "",
    ]


def quota(report: QuotaReport, style: Style, *, in_full: bool) -> Page:
    """Unless `in_full`, the regions where nothing is in use share one row for each GPU."""
    rows = []
    for name, group in groupby(report.rows, _quota_name):
        unused = []
        for row in group:
            if in_full or row.usage:
                held_by = holders(row, show=style.person)
                rows.append([name, row.place, f"{row.free:g} of {row.limit:g}", held_by])
            else:
                unused.append(row)
        if unused:
            rows.append([name, *_all_free(unused)])
    notes = ["Quota is permission, not capacity."]
    if len(rows) < len(report.rows):
        notes.append(f"For one GPU's every region: {style.command('quota', 'GPU')}")
    if report.unlisted:
        notes.append(
            f"Google does not list the quota for {report.unlisted}. Its console shows it, under Quotas."
        )
    elif not in_full:
        notes.append("Quotas of TPUs and the newest GPUs show only in the cloud's console.")
    if not rows and not report.unlisted:
        return Page("No such quota above zero could be read.", (), notes)
    phrases = ["{}", "{}", "{} free", "held by {}"]
    return Page("GPU quota", [Table(["GPU", "WHERE", "FREE", "HELD BY"], rows, phrases=phrases)], notes)


def _quota_name(row: Headroom) -> str:
    name = row.accelerator or "all GPUs"
    return f"{name} spot" if row.spot else name


def _all_free(rows: Sequence[Headroom]) -> list[str]:
    low, high = min(row.limit for row in rows), max(row.limit for row in rows)
    limits = f"{low:g}" if low == high else f"{low:g} to {high:g}"
    where = rows[0].place if len(rows) == 1 else plural(len(rows), "unused region")
    return [where, f"all {limits}", ""]


def stats(report: Stats, period_s: float, style: Style, *, in_full: bool) -> Page:
    """Unless `in_full`, only the best zones are named, and the hours are one line of shades."""
    period = format_duration(period_s)
    if not report.by_gpu:
        return Page(f"No attempts in the last {period}, so there are no odds yet.")
    tables, notes = [], []
    for gpu, overall in report.by_gpu.items():
        title = f"{gpu}: {plural(overall.hits, 'hit')} in {plural(overall.tries, 'attempt')}"
        title += f" ({_share(overall.hit_rate)})"
        if overall.wait_s is not None:
            title += f", waiting {format_duration(overall.wait_s)}"
        zones = [_odds(zone, odds) for (name, zone), odds in report.by_zone.items() if name == gpu]
        if not in_full and len(zones) > _BEST_ZONES:
            notes.append(f"{plural(len(zones) - _BEST_ZONES, 'more zone')}: {style.command('stats', gpu)}")
            zones = zones[:_BEST_ZONES]
        tables.append(Table(["ZONE", "TRIES", "HITS", "WAIT", "RATE", ""], zones, title))
        tables.append(_hours(report, gpu, in_full=in_full))
    notes.append("Hit rate: · none, ░ under 25%, ▒ under 50%, ▓ under 75%, █ more.")
    notes.append("A wait is the median time from asking to the first machine.")
    return Page(f"Where and when attempts found capacity, last {period}", tables, notes)


def _hours(report: Stats, gpu: str, *, in_full: bool) -> Table:
    hours = {hour: odds for (name, hour), odds in report.by_hour.items() if name == gpu}
    if in_full:
        rows = [_odds(f"{hour:02}:00", odds) for hour, odds in hours.items()]
        return Table([f"HOUR ({report.timezone})", "TRIES", "HITS", "WAIT", "RATE", ""], rows)
    shades = "".join(_shade(hours[hour].hit_rate if hour in hours else None) for hour in range(24))
    return Table([f" 0     6     12    18     h, {report.timezone}"], [[f"[{shades}]"]])


def _odds(label: str, odds: HitRate) -> list[str]:
    bar = _shade(odds.hit_rate) * max(1, round((odds.hit_rate or 0) * _BAR))
    wait = "" if odds.wait_s is None else format_duration(odds.wait_s)
    return [label, str(odds.tries), str(odds.hits), wait, _share(odds.hit_rate), bar]


def _share(fraction: float | None) -> str:
    if fraction is None:
        return "-"
    return "under 1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"


def _shade(hit_rate: float | None) -> str:
    """One character, darker for better odds: a dot for no hits, and a space for no tries."""
    if not hit_rate:
        return " " if hit_rate is None else "·"
    return _SHADES[min(int(hit_rate * len(_SHADES)), len(_SHADES) - 1)]
