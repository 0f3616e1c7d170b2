"""The new message that tells an owner of machines won, or of why the hunt is over. Edits notify nobody."""

from collections import Counter
from collections.abc import Sequence

from bot.views import machines
from bot.views.blocks import Block, Message, Press, button, context, handle, section, verbatim
from bot.views.text import code, dotted, escape, lines, roughly, who
from hunter.model import Cause, Hunt, HuntState, Resource, Snapshot, Tier
from hunter.support.units import format_duration, plural, some_of
from hunter.watch.reports import wording

_IN_FULL = 4
_CAUSES = {Cause.CAPACITY: "no capacity", Cause.QUOTA: "not enough quota", Cause.SETUP: "a set-up problem"}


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
    if len(fresh) <= _IN_FULL:
        for machine in fresh:
            blocks += _machine(machine, named=len(fresh) > 1)
    else:
        zones = [f"{zone} ({n})" for zone, n in Counter(m.offering.zone for m in fresh).most_common()]
        summary = lines(
            some_of([code(machine.name) for machine in fresh], 10),
            dotted(escape(some_of(zones, 6)), machines.hourly_cost(fresh)),
            f"`{command} list` has their SSH lines and buttons.",
        )
        blocks.append(section(summary))
    return Message(title, [*blocks, context(f"Hunt {hunt.id} · {code(hunt.text)}")])


def _machine(machine: Resource, *, named: bool) -> list[Block]:
    private = machines.ssh_shows_address(machine)
    text = lines(
        f"*{code(machine.name)}*" if named else None,
        dotted(machines.facts(machine.offering), machines.expiry(machine) or "no time limit"),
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
        return f"It is still stopped, with its disk whole. Try `{command} {escape(hunt.text)}` later."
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
