"""Answers about use, spend, quota, odds and the catalogue. Everyone may read them."""

import re

from bot.listeners import words
from bot.listeners.visit import Visit
from bot.views import reports as view
from bot.views import use
from bot.views.machines import keep_s
from bot.views.paging import Listing
from hunter.units import parse_duration

_COST_S, _STATS_S = 7 * 86400, 30 * 86400
_PERIOD = re.compile(r"(?<!\S)(?:(?:--)?since[ =](\S+)|([0-9][0-9.dhms]*)(?!\S))")


async def idle(visit: Visit, text: str) -> Listing:
    everyone, name = words.is_all(text, f"{visit.command} idle"), visit.actor.name
    review = await visit.service.idle.review(
        None if everyone else name, unmanaged=everyone and visit.is_admin
    )
    return use.idle(review, name, visit.may_act_on, visit.service.clock.now(), keep_s(visit.service.config))


async def cost(visit: Visit, text: str) -> Listing:
    period_s, rest = _period(text, _COST_S)
    return view.cost(await visit.service.reports.cost(parse_duration(rest) if rest else period_s))


async def quota(visit: Visit, text: str) -> Listing:
    return view.quota(await visit.service.reports.quota(text or None), visit.command)


async def stats(visit: Visit, text: str) -> Listing:
    period_s, accelerator = _period(text, _STATS_S)
    return view.stats(await visit.service.reports.stats(period_s, accelerator or None), period_s)


async def gpus(visit: Visit, text: str) -> Listing:
    return view.gpus(await visit.service.catalog.lookup(text), visit.command)


def _period(text: str, default_s: float) -> tuple[float, str]:
    """Takes `7d`, `since=7d` or `--since 7d` out of the text."""
    if not (match := _PERIOD.search(text := text.lower())):
        return default_s, text
    return parse_duration(match[1] or match[2]), (text[: match.start()] + text[match.end() :]).strip()
