"""Answers about use, spend, quota, odds and the catalogue. Everyone may read them."""

import re

from bot.listeners.interaction import Interaction, is_all
from bot.views import reports as view
from bot.views import use
from bot.views.blocks import Pages
from bot.views.machines import keep_s
from hunter.service import catalog_page
from hunter.support.units import find_duration, parse_duration, with_periods_in_figures
from hunter.watch.reports import tables

_STATS_S = 30 * 86400
_MONTH = re.compile(r"(?:(?P<which>this|last) |--)?month(?:[ =](?P<given>.+))?|(?P<bare>[0-9]+-[0-9]+)")
_SINCE = re.compile(r"(?<!\S)(?:(?:--)?since[ =]|last )")


async def idle(interaction: Interaction, text: str) -> Pages:
    everyone, name = is_all(text, f"{interaction.command} idle"), interaction.actor.name
    review = await interaction.service.idle.review(
        None if everyone else name, unmanaged=everyone and interaction.is_admin
    )
    now = interaction.service.clock.now()
    return use.idle(review, name, interaction.may_act_on, now, keep_s(interaction.service.config))


async def cost(interaction: Interaction, text: str) -> Pages:
    reports, text = interaction.service.reports, text.lower() or "7d"
    if month := _MONTH.fullmatch(text):
        period = reports.month(month["given"] or month["which"] or month["bare"] or "this")
    else:
        period = reports.since(_SINCE.sub("", text))
    found = await reports.cost(period)
    return view.report(tables.cost(found, view.style(interaction.command)), found.problems)


async def quota(interaction: Interaction, text: str) -> Pages:
    found = await interaction.service.reports.quota(text or None)
    page = tables.quota(found, view.style(interaction.command), in_full=bool(text))
    return view.report(page, found.problems)


async def stats(interaction: Interaction, text: str) -> Pages:
    text = with_periods_in_figures(_SINCE.sub("", text.lower()))
    period = find_duration(text) or next((word for word in text.split() if word.isdecimal()), "")
    period_s = parse_duration(period) if period else _STATS_S
    accelerator = text.replace(period, "").strip()
    found = await interaction.service.reports.stats(period_s, accelerator or None)
    style = view.style(interaction.command)
    return view.report(tables.stats(found, period_s, style, in_full=bool(accelerator)))


async def gpus(interaction: Interaction, text: str) -> Pages:
    found = await interaction.service.catalog.lookup(text)
    return view.report(catalog_page.page(found, view.style(interaction.command)))
