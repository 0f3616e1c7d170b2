"""Private answers about hunts: a plan, their status, and what came of their attempts."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from bot.views import card, commands, machines
from bot.views.blocks import (
    Block,
    Message,
    Pages,
    Press,
    actions,
    button,
    context,
    footnote,
    in_sections,
    say,
    section,
    verbatim,
)
from bot.views.text import code, dotted, escape, lines, when, who
from hunter.model import Attempt, Outcome, Request, Snapshot
from hunter.request import describe
from hunter.service import Plan
from hunter.support.units import format_price, format_usd, plural, some_of
from hunter.watch.reports.wording import if_hunter_dies


def plan(request: Request, found: Plan, worst_case_usd: float) -> Pages:
    zones: dict[str, list[str]] = defaultdict(list)
    for offering in found.offerings:
        price = format_price(offering.usd_per_hour)
        zones[dotted(f"*{price}*", machines.hardware(offering), offering.tier)].append(offering.zone)
    skipped = found.skipped_by_reason
    rows = [[verbatim(f"⚠️ This hunt would not start. {found.error}")]] if found.error else []
    rows += in_sections([f"{kind}: {escape(some_of(names, 4))}" for kind, names in zones.items()], 8)
    rows += [[footnote(f"Skipped {some_of(places, 10)}: {reason}")] for reason, places in skipped.items()]
    rows += [[footnote(note)] for note in found.notes]
    count = plural(len({offering.zone for offering in found.offerings}), "zone")
    worst = f"Duplicates could cost at most {format_usd(worst_case_usd)}."
    dead = [footnote(if_hunter_dies(found.offerings))] if found.offerings else []
    return Pages(
        f"*Plan for* {code(describe(request))}: {plural(request.count, 'machine')}, from {count}",
        rows,
        [context(f"Nothing was created. {worst}"), *dead],
    )


def left_out(found: Plan) -> str | None:
    if not found.unpriced:
        return None
    return f"It leaves out what has no known price, in {escape(some_of(found.unpriced, 6))}."


def row(snapshot: Snapshot, now: float, viewer: str, *, may_act: bool = True) -> list[Block]:
    hunt = snapshot.hunt
    whose = "" if hunt.owner == viewer else f" for {who(hunt.owner)}"
    title = f"{card.STATES[hunt.state]} {code(hunt.text)}{whose}"
    text = section(lines(title, card.wanted(snapshot), commands.summary(snapshot), card.waiting(hunt, now)))
    if may_act and snapshot.is_under_way:
        text["accessory"] = card.cancel(hunt)
    return [text, context(card.progress(snapshot, now)), *card.problems(snapshot)]


def one(snapshot: Snapshot, now: float, viewer: str, *, admin: bool) -> Pages:
    hunt = snapshot.hunt
    blocks = row(snapshot, now, viewer, may_act=admin or hunt.owner == viewer)
    return Pages(f"*Hunt {hunt.id}*", [blocks + ([verbatim(hunt.error)] if hunt.error else [])])


def status(snapshots: Sequence[Snapshot], now: float, viewer: str, *, admin: bool) -> Pages:
    """Those under way first, then the newest."""
    ordered = sorted(snapshots, key=lambda each: (not each.is_under_way, -each.hunt.id))
    under_way = sum(each.is_under_way for each in snapshots)
    return Pages(
        f"*{plural(under_way, 'hunt')} under way*" if under_way else "No hunts under way.",
        [row(each, now, viewer, may_act=admin or each.hunt.owner == viewer) for each in ordered],
    )


def why(snapshot: Snapshot, attempts: Sequence[Attempt], now: float) -> Pages:
    hunt = snapshot.hunt
    title = lines(f"{card.STATES[hunt.state]} {code(hunt.text)}", card.waiting(hunt, now))
    rows = [[verbatim(hunt.error)]] if hunt.error else []
    by_outcome: dict[Outcome, list[Attempt]] = defaultdict(list)
    for attempt in reversed(attempts):
        by_outcome[attempt.outcome].append(attempt)
    rows += [[section(_summed_up(group))] for group in by_outcome.values()]
    order = f"the latest {len(attempts)}, newest first" if len(attempts) < snapshot.tries else "newest first"
    return Pages(title, rows, [context(dotted(card.progress(snapshot, now), order))])


def repeat_question(text: str, hunt_id: int, token: str) -> Message:
    return say(
        f"Hunt {hunt_id} is already looking for {code(text)}. Start a second hunt, and pay for both?",
        actions(button("Start another", Press.HUNT_AGAIN, token, "primary"), machines.dismiss()),
    )


def _summed_up(newest_first: Sequence[Attempt]) -> str:
    last, counts = newest_first[0], Counter(attempt.zone for attempt in newest_first)
    zones = [f"{zone} ({n})" if n > 1 else zone for zone, n in counts.items()]
    return lines(
        dotted(
            f"*{card.OUTCOMES[last.outcome]}*",
            plural(len(newest_first), "attempt"),
            f"last {when(last.started_at, '{date_short_pretty} at {time_secs}')}",
        ),
        escape(some_of(zones, 6)),
        code(last.detail) if last.detail and last.outcome is not Outcome.STOCKOUT else None,
    )
