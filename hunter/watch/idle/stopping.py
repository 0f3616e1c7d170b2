"""When a machine will stop, or that nothing would stop it, and what that loses. Every front end says this."""

from collections.abc import Callable, Sequence

from hunter import clouds
from hunter.model import Offering, Request, Resource, StaysOn
from hunter.support.units import format_duration, some_of
from hunter.watch.reports.wording import fate

NEVER = "Nothing would stop the machine: it has no time limit and no idle stop."
_STAYS_ON: dict[StaysOn, str] = {
    "denied": "its service account may not read or stop it",
    "key": "its container has no working key from Vast.ai",
    "client": "its image has neither curl nor python3",
    "driver": "its GPU driver has failed",
}


def of_plan(request: Request, offerings: Sequence[Offering], idle_stop_s: int | None) -> list[str]:
    """One sentence, unless the kinds of machine differ in this."""
    kinds: dict[str, list[str]] = {}
    for offering in (each.limited(request, idle_stop_s) for each in offerings):
        end = _after_for(offering, "will be deleted" if request.then == "delete" else "will be stopped")
        kinds.setdefault(_text(offering, end, deletes=request.then == "delete"), []).append(_kind(offering))
    if len(kinds) == 1:
        return list(kinds)
    return [f"{some_of(names)}: {text}" for text, names in kinds.items()]


def of_machine(machine: Resource, at: Callable[[float], str], now: float) -> str:
    """Empty if it is down, or is nobody's machine. `at` writes a time, as in `at 14:30`."""
    offering = machine.offering
    if machine.status.down or machine.condition:
        return ""
    ends = [f"{fate(machine)} {at(machine.expires_at)}"] if machine.expires_at else []
    if machine.stays_on:
        rest = f"It {ends[0]}." if ends else "It bills until somebody stops or deletes it."
        return f"It cannot switch itself off, as {_STAYS_ON[machine.stays_on]}. {rest}"
    if not machine.expiry_action:  # or else the cloud has counted --for itself
        ends = _after_for(offering, "will be stopped") + ends
    kept_until = machine.quiet_until or 0
    kept = f", but not before its keep ends {at(kept_until)}" if kept_until > now else ""
    return _text(offering, ends, kept, deletes=bool(machine.expires_at) and machine.expiry_action == "delete")


def of_machines(
    machines: Sequence[Resource], at: Callable[[float], str], now: float, show: Callable[[str], str] = str
) -> list[str]:
    """A line for each group of machines of which the same is to be said. `show` formats a name."""
    groups: dict[str, list[str]] = {}
    for machine in machines:
        groups.setdefault(of_machine(machine, at, now), []).append(show(machine.name))
    return [f"{some_of(names)}: {text}" for text, names in groups.items() if text]


def _after_for(offering: Offering, fate: str) -> list[str]:
    return [f"{fate} after running for {format_duration(offering.run_for_s)}"] if offering.run_for_s else []


def _kind(offering: Offering) -> str:
    return f"{offering.machine_type} ({offering.tier}, {clouds.named(offering.provider).title})"


def _text(offering: Offering, ends: list[str], kept: str = "", *, deletes: bool) -> str:
    ways = list(ends)
    if offering.idle_stop_s:
        idle = f"switches itself off after {format_duration(offering.idle_stop_s)} with no work or login"
        unless = ", unless its local SSD holds files" if offering.spares_ssd else ""
        ways.append(idle + unless + kept)
    if not ways:
        return NEVER
    if deletes and not offering.idle_stop_s:
        loss = "Its disk goes with it."
    elif offering.local_ssd and (ends or not offering.spares_ssd):
        loss = "A stop loses all that is on its local SSD, and keeps its boot disk."
    elif offering.accelerator_count:
        loss = "A stop keeps its disk, but its GPU may not come back."
    else:
        loss = "A stop keeps its disk."
    if deletes and offering.idle_stop_s:
        loss += " Once --idle-stop has stopped it, it is not deleted by --then delete."
    return f"It {', and '.join(ways)}. {loss}"
