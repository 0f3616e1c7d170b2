"""The App Home tab: one person's hunts and machines."""

from collections.abc import Sequence

from bot.views import hunts, machines
from bot.views.blocks import Block, Press, actions, button, context, divider, header, section
from bot.views.text import when
from hunter.model import Resource, Snapshot

_MOST_HUNTS, _MOST_MACHINES = 10, 18  # a tab may have 100 blocks, and an answer may stand above these


def home(
    viewer: str,
    under_way: Sequence[Snapshot],
    owned: Sequence[Resource],
    boots: machines.BootStates,
    problems: Sequence[str],
    now: float,
    command: str,
) -> list[Block]:
    blocks = [
        actions(button("Start a hunt", Press.FORM, style="primary"), button("Refresh", Press.REFRESH)),
        header("Your machines"),
        context(machines.hourly_cost(owned)) if owned else section(f"None. Try `{command} l4 us`."),
        *machines.unchecked(problems),
    ]
    for machine in owned[:_MOST_MACHINES]:
        blocks += machines.row(machines.as_asked(machine, under_way), boots, viewer, now)
    blocks += _more(len(owned) - _MOST_MACHINES, f"{command} list")
    blocks += [header("Your hunts"), *([] if under_way else [section("None under way.")])]
    for snapshot in under_way[:_MOST_HUNTS]:
        blocks += hunts.row(snapshot, now, viewer)
    blocks += _more(len(under_way) - _MOST_HUNTS, f"{command} status")
    return blocks


def answer(blocks: Sequence[Block], now: float) -> list[Block]:
    """With its time, as it stays while the rest moves on. An ID may appear only once in the tab."""
    without_ids = ({key: value for key, value in block.items() if key != "block_id"} for block in blocks)
    return [*without_ids, context(f"At {when(now, '{time_secs}')}"), divider()]


def as_of(now: float) -> Block:
    return context(f"As of {when(now)}. Prices are list prices without disks.")


def _more(hidden: int, line: str) -> list[Block]:
    return [context(f"And {hidden} more: `{line}` pages through them all.")] if hidden > 0 else []
