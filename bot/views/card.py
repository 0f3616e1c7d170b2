"""The one message that shows a hunt as it goes. A whole channel reads it, so it holds no address."""

from collections import Counter
from collections.abc import Sequence

from bot.views import commands, machines
from bot.views.blocks import (
    Block,
    Message,
    Press,
    actions,
    button,
    context,
    footnote,
    handle,
    section,
    verbatim,
)
from bot.views.text import code, dotted, escape, lines, roughly, when, who
from hunter.model import Cause, Hunt, HuntState, Outcome, Resource, Snapshot, Tier, ZoneState
from hunter.support.units import format_duration, format_price, plural, some_of
from hunter.watch.idle import stopping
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
    Outcome.QUEUED: "Queued",
    Outcome.WITHDRAWN: "Left the queue",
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
_IN_FULL = 4
_CAUSES = {
    Cause.CAPACITY: "no capacity",
    Cause.QUOTA: "not enough quota",
    Cause.SETUP: "a set-up problem",
    Cause.BUDGET: "over budget",
}


def card(snapshot: Snapshot, now: float, boots: machines.BootStates, notes: Sequence[Block] = ()) -> Message:
    hunt = snapshot.hunt
    title = f"{STATES[hunt.state]} {code(hunt.text)} for {who(hunt.owner)}"
    blocks = [section(lines(title, wanted(snapshot)))]
    stops = stopping.of_machines(snapshot.machines, when, now, code)[:_MACHINES_BY_NAME]
    body = lines(
        _machines(snapshot, boots), *stops, commands.summary(snapshot), _zones(snapshot), waiting(hunt, now)
    )
    if body:
        blocks.append(section(body))
    blocks += [context(progress(snapshot, now)), *problems(snapshot), *notes]
    if snapshot.is_under_way:
        has_missed = any(zone.tries > 1 for zone in snapshot.zones) or bool(hunt.waiting)
        move = [button("Move", Press.MOVE, handle(hunt))] if has_missed and wording.could_move(hunt) else []
        blocks.append(actions(*move, cancel(hunt)))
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
    if snapshot.spares and snapshot.hunt.state is not HuntState.HUNTING:
        return wording.clearing(snapshot.spares)
    return wording.duplicates([snapshot]) if snapshot.duplicates and not snapshot.spares else None


def _machines(snapshot: Snapshot, boots: machines.BootStates) -> str:
    shown = [*snapshot.machines, *(each for each in snapshot.unsettled if each.kept_at is not None)]
    gone = snapshot.hunt.won - len(shown)
    deleted = f"{plural(gone, 'machine')} deleted" if gone > 0 else None
    if len(shown) > _MACHINES_BY_NAME:
        states = Counter(machines.state(machine, boots) for machine in shown)
        return lines("*Machines:* " + ", ".join(f"{n} {word}" for word, n in states.most_common()), deleted)
    return lines(
        *(dotted(code(m.name), escape(m.offering.zone), machines.state(m, boots)) for m in shown), deleted
    )


def _zones(snapshot: Snapshot) -> str:
    """A line for each outcome, which stays short however many zones there are."""
    zones = snapshot.zones
    if snapshot.hunt.state in (HuntState.WON, HuntState.MAINTAINING, HuntState.CANCELLED):
        zones = tuple(zone for zone in zones if zone.outcome is Outcome.WITHDRAWN)
    by_name = len(zones) <= _ZONES_BY_NAME
    groups = {label: [z for z in zones if z.outcome is key] for key, label in OUTCOMES.items()}
    return lines(*(f"*{label}:* {_places(group, by_name)}" for label, group in groups.items() if group))


def _places(zones: Sequence[ZoneState], by_name: bool) -> str:
    if by_name:
        return escape(", ".join(zone.zone for zone in zones))
    counts = Counter(zone.region for zone in zones).most_common()
    regions = [f"{region} ({n})" if n > 1 else region for region, n in counts]
    return escape(f"{plural(len(zones), 'zone')} in {some_of(regions, 6)}")


def outcome(snapshot: Snapshot, fresh: Sequence[Resource], command: str, cancelled_by: str | None) -> Message:
    """`fresh` are the machines that the owner has not heard of."""
    hunt, parts = snapshot.hunt, []
    if fresh:
        parts.append(_won(snapshot, fresh, command))
    if hunt.state.ended and (hunt.state is not HuntState.WON or not fresh):
        parts.append(_ended(snapshot, command, cancelled_by))
    return Message(parts[0].text, [block for part in parts for block in part.blocks])


def _won(snapshot: Snapshot, fresh: Sequence[Resource], command: str) -> Message:
    hunt = snapshot.hunt
    what = f"{code(fresh[0].name)} is" if len(fresh) == 1 else f"{len(fresh)} machines are"
    tally = f" That makes {wording.tally(snapshot)}." if hunt.wanted > 1 else ""
    title = f"🎉 {who(hunt.owner)}, {what} {'yours' if hunt.starts is None else 'running again'}.{tally}"
    blocks = [section(title)]
    if hunt.starts not in (None, fresh[0].id):
        old = escape(hunt.text.split()[1])
        blocks.append(
            section(f"It is a copy. The old machine stays, stopped, until `{command} delete {old}`.")
        )
    if len(fresh) <= _IN_FULL:
        for machine in fresh:
            blocks += _machine(machine, named=len(fresh) > 1)
    else:
        zones = [f"{zone} ({n})" for zone, n in Counter(m.offering.zone for m in fresh).most_common()]
        summary = lines(
            some_of([code(machine.name) for machine in fresh], 10),
            dotted(escape(some_of(zones, 6)), machines.hourly_cost(fresh)),
            *stopping.of_machines(fresh, when, fresh[0].kept_at or 0, code)[:_MACHINES_BY_NAME],
            f"`{command} list` has their SSH lines and buttons.",
        )
        blocks.append(section(summary))
    return Message(title, [*blocks, context(f"Hunt {hunt.id} · {code(hunt.text)}")])


def _machine(machine: Resource, *, named: bool) -> list[Block]:
    private = machines.ssh_shows_address(machine)
    text = lines(
        f"*{code(machine.name)}*" if named else None,
        machines.facts(machine.offering),
        machines.when_it_stops(machine, machine.kept_at or 0),
        None if private else machines.ssh_line(machine),
    )
    show = [button("Show SSH line", Press.SSH, handle(machine))] if private else []
    return [section(text), machines.buttons(machine, *show)]


def _ended(snapshot: Snapshot, command: str, cancelled_by: str | None) -> Message:
    hunt = snapshot.hunt
    which = f"{who(hunt.owner)}, hunt {hunt.id} ({code(hunt.text)})"
    if hunt.state is HuntState.CANCELLED:
        title = f"🚫 {which} was cancelled{f' by {who(cancelled_by)}' if cancelled_by else ''}."
    elif hunt.state is HuntState.WON:
        result = ", so preempted machines are not replaced" if hunt.request.keep_alive else ""
        title = f"🏁 {which} is over{result}."
    else:
        took = roughly((hunt.ended_at or hunt.created_at) - hunt.created_at)
        title = f"❌ {which} ended after {took}: *{_CAUSES[hunt.cause or Cause.SETUP]}*."
    blocks = [section(title), *([verbatim(hunt.error)] if hunt.error else [])]
    kept = f"You keep {plural(len(snapshot.machines), 'machine')}: see `{command} list`."
    if after := lines(kept if snapshot.machines else None, _advice(hunt, command)):
        blocks.append(section(after))
    return Message(title, blocks)


def _advice(hunt: Hunt, command: str) -> str | None:
    log = f"`{command} why {hunt.id}` sums up its attempts."
    if hunt.cause is Cause.CAPACITY and hunt.starts is not None:
        advice = f"It is still stopped. Try `{command} {escape(hunt.text)}` later."
        if wording.could_move(hunt):
            advice += f" `{command} move {escape(hunt.text.split()[1])}` tries other zones too."
        return advice
    if hunt.cause is Cause.CAPACITY:
        longer = format_duration(max(6 * 3600, 2 * ((hunt.ended_at or 0) - hunt.created_at) // 3600 * 3600))
        spot = "" if Tier.SPOT in hunt.request.tiers else " try `spot`,"
        return (
            f"*Next:* add places or another GPU,{spot} or wait longer, as with `timeout={longer}`. "
            f"`{command} stats` shows where and when hunts succeed."
        )
    if hunt.cause is Cause.QUOTA and hunt.state is HuntState.TIMED_OUT:
        return f"*Next:* `{command} quota` shows who holds it. Free some, or ask an admin for more."
    if hunt.cause is Cause.QUOTA:
        return f"*Next:* `{command} quota` shows where there is room. Hunt there, or ask an admin for more."
    if hunt.cause is Cause.SETUP:
        lasting = " Waiting will not help." if hunt.state is HuntState.FAILED else ""
        return f"*Next:* fix that, or ask an admin to run `hunter doctor`.{lasting} {log}"
    return None
