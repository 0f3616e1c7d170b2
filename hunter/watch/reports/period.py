"""The stretch of time that a report covers. Dates and months are in `idle.timezone`."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from hunter.errors import UsageError
from hunter.support.text import quote
from hunter.support.units import format_duration, parse_duration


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
    """`2026-12`."""
    return _month_of(_midnight(text, "%Y-%m", "a month, such as 2026-12", now, timezone), now)


def since(text: str, now: float, timezone: str) -> Period:
    """`7d` or `2026-12-01`."""
    if not re.match(r"\s*[0-9]+[-/]", text):
        return last(parse_duration(text), now)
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
