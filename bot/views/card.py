"""The one message that shows a hunt as it goes. A whole channel reads it, so it holds no address."""

from collections import Counter
from collections.abc import Sequence

from bot.views import commands, machines
from bot.views.blocks import Block, Message, Press, actions, button, context, footnote, handle, section
from bot.views.text import code, dotted, escape, lines, roughly, when, who
from hunter.model import Hunt, HuntState, Outcome, Snapshot, ZoneState
from hunter.support.units import format_price, plural, some_of
from hunter.watch.reports import wording

STATES = {
    HuntState.HUNTING: "🔎 *Hunting*",
    HuntState.MAINTAINING: "🔁 *Keeping alive*",
    HuntState.PAUSED: "⏸️ *Paused*",
    HuntState.WON: "✅ *Won*",
    HuntState.TIMED_OUT: "⌛ *Gave up on*",
    HuntState.FAILED: "❌ *Failed*",
    HuntState.CANCELLED: "🚫 *Cancelled*",
}
OUTCOMES: dict[Outcome | None, str] = {
    Outcome.WON: "Won",
    Outcome.PENDING: "Trying",
    Outcome.UNKNOWN: "No answer yet",
    Outcome.DUPLICATE: "Came up late",
    Outcome.STOCKOUT: "No capacity",
    Outcome.QUOTA: "No quota",
    Outcome.REJECTED: "Refused",
    Outcome.ERROR: "Error",
    None: "Not tried",
}
_ZONES_BY_NAME = 8
_MACHINES_BY_NAME = 5


def card(snapshot: Snapshot, now: float, boots: machines.BootStates, notes: Sequence[Block] = ()) -> Message:
    hunt = snapshot.hunt
    title = f"{STATES[hunt.state]} {code(hunt.text)} for {who(hunt.owner)}"
    blocks = [section(lines(title, wanted(snapshot)))]
    if body := lines(
        _machines(snapshot, boots), commands.summary(snapshot), _zones(snapshot), waiting(hunt, now)
    ):
        blocks.append(section(body))
    blocks += [context(progress(snapshot, now)), *problems(snapshot), *notes]
    if not hunt.state.ended:
        blocks.append(actions(cancel(hunt)))
    return Message(title, blocks)


def problems(snapshot: Snapshot) -> list[Block]:
    return [footnote(f"⚠️ {' '.join(snapshot.problems)}")] if snapshot.problems else []


def cancel(hunt: Hunt) -> Block:
    return button("Cancel", Press.CANCEL, handle(hunt))


def wanted(snapshot: Snapshot) -> str:
    hunt = snapshot.hunt
    price = format_price(hunt.usd_low, hunt.usd_high)
    return dotted(
        wording.tally(snapshot) if hunt.wanted > 1 or hunt.state is HuntState.MAINTAINING else None,
        escape(some_of(hunt.machine_types, 3)),
        f"{price} each" if hunt.wanted > 1 and hunt.usd_low is not None else price,
    )


def waiting(hunt: Hunt, now: float) -> str | None:
    if not hunt.waiting:
        return None
    due = hunt.next_try_at
    return escape(hunt.waiting) + (f" Next try at {when(due, '{time_secs}')}." if due and due > now else "")


def progress(snapshot: Snapshot, now: float) -> str:
    hunt = snapshot.hunt
    took = roughly((hunt.ended_at or now) - hunt.created_at)
    has_end = not hunt.state.ended and hunt.deadline < float("inf")
    return dotted(
        f"Hunt {hunt.id}",
        f"took {took}" if hunt.state.ended else f"{took} so far",
        plural(snapshot.tries, "attempt"),
        f"{'until' if hunt.keeping_since else 'gives up'} {when(hunt.deadline)}" if has_end else None,
        _duplicates(snapshot),
    )


def moved(channel: str) -> Block:
    """Why a message came as a DM."""
    return context(f"I cannot post in <#{channel}>, so this is a DM. In a channel, `/invite` me first.")


def _duplicates(snapshot: Snapshot) -> str | None:
    if snapshot.unsettled and snapshot.hunt.state is not HuntState.HUNTING:
        return f"deleting {plural(len(snapshot.unsettled), 'spare attempt')}"
    return wording.duplicates([snapshot]) if snapshot.duplicates and not snapshot.unsettled else None


def _machines(snapshot: Snapshot, boots: machines.BootStates) -> str:
    if len(snapshot.machines) > _MACHINES_BY_NAME:
        states = Counter(machines.state(machine, boots) for machine in snapshot.machines)
        return "*Machines:* " + ", ".join(f"{count} {word}" for word, count in states.most_common())
    return lines(
        *(dotted(code(m.name), escape(m.offering.zone), machines.state(m, boots)) for m in snapshot.machines)
    )


def _zones(snapshot: Snapshot) -> str:
    """A line for each outcome, which stays short however many zones there are."""
    if snapshot.hunt.state in (HuntState.WON, HuntState.MAINTAINING, HuntState.CANCELLED):
        return ""
    by_name = len(snapshot.zones) <= _ZONES_BY_NAME
    groups = {label: [z for z in snapshot.zones if z.outcome is key] for key, label in OUTCOMES.items()}
    return lines(*(f"*{label}:* {_places(zones, by_name)}" for label, zones in groups.items() if zones))


def _places(zones: Sequence[ZoneState], by_name: bool) -> str:
    if by_name:
        return escape(", ".join(zone.zone for zone in zones))
    counts = Counter(zone.region for zone in zones).most_common()
    regions = [f"{region} ({n})" if n > 1 else region for region, n in counts]
    return escape(f"{plural(len(zones), 'zone')} in {some_of(regions, 6)}")
