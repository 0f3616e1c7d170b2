"""Plain phrases about machines, hunts and what they cost, the same in every front end."""

from collections.abc import Sequence

from hunter import catalog, clouds
from hunter.model import Hunt, Offering, Resource, Sighting, Snapshot, Status
from hunter.support.units import format_duration, format_price, format_usd, plural

SUPERVISOR_LOSS = "Results that are not yet home go with a supervisor, and its runs' machines stay."


def usd_per_hour(machines: Sequence[Resource | Sighting]) -> float:
    """Of those that run and have a known price."""
    return sum(each.offering.usd_per_hour or 0 for each in machines if not each.status.down)


def hourly_cost(machines: Sequence[Resource | Sighting], *, per_day: bool = False) -> str:
    """What those that run cost together, and what the others' disks do."""
    prices = [each.offering.usd_per_hour for each in machines if not each.status.down]
    stopped = [each for each in machines if each.status.down]
    if stopped and not prices:
        return f"none running, {_disks(stopped)}"
    disks = f"; {_disks(stopped)}" if stopped else ""
    if prices and all(price is None for price in prices):
        return f"price unknown{disks}"
    usd = usd_per_hour(machines)
    day = f", {format_usd(usd * 24)} a day" if per_day else ""
    unknown = f", and {prices.count(None)} at an unknown price" if None in prices else ""
    return f"about {format_price(usd)}{day}{unknown}{disks}"


def _disks(stopped: Sequence[Resource | Sighting]) -> str:
    machines = [each.as_resource() if isinstance(each, Sighting) else each for each in stopped]
    rates = [clouds.named(each.offering.provider).disk_usd_per_hour(each) for each in machines]
    if not any(rates):
        return "stopped disks may still be billed"
    return f"{'about' if all(rates) else 'at least'} {format_usd(sum(rates) * 24)} a day for stopped disks"


def counted(billing: Sequence[Resource], noun: str = "machine") -> str:
    """`2 machines`, or `1 machine and 1 more that may be billing`."""
    others = sum(each.condition is not None for each in billing)
    return plural(len(billing) - others, noun) + (f" and {others} more that may be billing" if others else "")


def if_hunter_dies(offerings: Sequence[Offering]) -> str:
    """The rest of a plan's worst case."""
    start = "If the hunter dies or sleeps in mid-race, each machine in flight"
    if not all(each.unclaimed_s for each in offerings):
        limited = all(clouds.named(each.provider).enforces_for for each in offerings)
        or_for = ", or until the cloud ends it under --for" if limited else ""
        return f"{start} may run until `hunter cleanup`{or_for}."
    limit_s = max(each.unclaimed_s or 0 for each in offerings)
    prices = [each.usd_per_hour * limit_s / 3600 for each in offerings if each.usd_per_hour is not None]
    cost = f", for about {format_usd(max(prices))}" if len(prices) == len(offerings) else ""
    does = "deletes itself" if all(each.deletes_unclaimed for each in offerings) else "switches itself off"
    return f"{start} {does} after {format_duration(limit_s)}{cost}."


def tally(snapshot: Snapshot) -> str:
    """`1 of 2 machines`: those won, or while a hunt keeps them alive, those that run."""
    hunt = snapshot.hunt
    if hunt.keeping_since is None or hunt.state.ended:
        return f"{hunt.won} of {plural(hunt.wanted, 'machine')}"
    running = sum(machine.status is Status.RUNNING for machine in snapshot.machines)
    return f"{running} of {plural(hunt.wanted, 'machine')} running"


def could_move(hunt: Hunt) -> bool:
    """Whether it is a start, of a kind of machine that `move` could take to another zone."""
    if hunt.starts is None or hunt.request.move:
        return False
    [choice], [zone] = hunt.request.choices, hunt.request.places
    return catalog.find_gpu(choice.accelerator) is not None and catalog.region_of(zone) in catalog.regions()


def fate(machine: Resource | Sighting) -> str:
    """What happens at its `expires_at`."""
    return {"stop": "will be stopped", "delete": "will be deleted", None: "ends"}[machine.expiry_action]


def duplicates(snapshots: Sequence[Snapshot]) -> str:
    """`2 duplicates deleted, costing about $0.04`"""
    count, usd = sum(each.duplicates for each in snapshots), sum(each.duplicates_usd for each in snapshots)
    if not count:
        return "no duplicates"
    cost = "under $0.01" if usd < 0.005 else f"about {format_usd(usd)}"
    if any(each.duplicates and each.hunt.usd_high is None for each in snapshots):
        cost = "an unknown amount" if usd < 0.005 else f"{format_usd(usd)} or more"
    gone = "" if any(each.spares for each in snapshots) else " deleted"
    return f"{plural(count, 'duplicate')}{gone}, costing {cost}"


def clearing(spares: Sequence[Resource]) -> str:
    """What is being done about attempts that are no longer wanted."""
    if all(each.offering.queues and each.status is not Status.RUNNING for each in spares):
        return f"leaving the queue in {plural(len(spares), 'zone')}"
    return f"deleting {plural(len(spares), 'spare attempt')}"


def race_cost(snapshots: Sequence[Snapshot]) -> str:
    return f"{plural(sum(each.tries for each in snapshots), 'attempt')}, {duplicates(snapshots)}"
