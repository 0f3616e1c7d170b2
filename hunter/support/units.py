"""Durations and money, as people write and read them."""

import re
from collections.abc import Iterable

from hunter.errors import UsageError

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_WEEK_S = 7 * 86400
_UNIT = r"w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?"
_PART = rf"([0-9]{{1,9}}(?:\.[0-9]{{1,9}})?) ?({_UNIT}) ?"
_LONGEST_S = 3650 * 86400


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `30m`, `1h30m`, `2d` or `2 days`."""
    tidy = text.strip().lower()
    if not re.fullmatch(f"(?:{_PART})+", tidy):
        raise UsageError(f"{text[:40]!r} is not a duration. Give a unit, as in 90s, 30m, 1h30m or 2d.")
    seconds = sum(float(number) * _SECONDS.get(unit[0], _WEEK_S) for number, unit in re.findall(_PART, tidy))
    if seconds > _LONGEST_S:
        raise UsageError(f"{text[:40]!r} is too long. The longest duration is 3650d.")
    return seconds


def find_duration(text: str) -> str | None:
    """The first duration among other words, as it is written there."""
    match = re.search(rf"(?<!\S)(?:{_PART})+(?<! )(?!\S)", text, re.IGNORECASE)
    return match[0] if match else None


def with_periods_in_figures(text: str) -> str:
    """`last week` as `7d`, and `month` as `30d`."""
    days = {"day": 1, "week": 7, "month": 30, "year": 365}
    period = rf"(?i)(?<!\S)(?<![0-9] )(?:(?:this|last|past) )?({'|'.join(days)})(?!\S)"
    return re.sub(period, lambda found: f"{days[found[1].lower()]}d", text)


def format_duration(seconds: float, *, exact: bool = False) -> str:
    """The two largest units, as in `1h30m`; with `exact`, as many as it takes to parse back."""
    left = max(0, round(seconds))
    parts: list[str] = []
    for unit, size in _SECONDS.items():
        amount, left = divmod(left, size)
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return "".join(parts if exact else parts[:2]) or "0s"


def format_usd(usd: float | None) -> str:
    return "unknown" if usd is None else f"${usd:,.2f}"


def format_price(low: float | None, high: float | None = None) -> str:
    """An hourly price, or a range of them."""
    if low is None:
        return "price unknown"
    if high is None or format_usd(high) == format_usd(low):
        return f"{format_usd(low)}/h"
    return f"{format_usd(low)} to {format_usd(high)}/h"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def format_bytes(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size / 1e3:.1f} kB"


def some_of(names: Iterable[str], most: int = 3) -> str:
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(distinct[:most])
    return f"{shown} and {len(distinct) - most} more" if len(distinct) > most else shown
