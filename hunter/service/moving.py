"""`move`: a start that also hunts other zones, with a copy of the machine's disk."""

from collections.abc import Sequence
from dataclasses import replace

from hunter import clouds
from hunter.engine import Engine, Plan, labels_of
from hunter.errors import UsageError
from hunter.model import Actor, Hunt, Resource
from hunter.request.targets import read_targets


async def plan(engine: Engine, machine: Resource, typed: Sequence[str], actor: Actor) -> Plan:
    """Where a copy could go. Raises `UsageError` if the machine cannot move."""
    if machine.is_supervisor:
        raise UsageError(f"{machine.name} is a supervisor, and a copy would drive its runs a second time.")
    if not machine.status.down:
        raise UsageError(
            f"{machine.name} is {machine.status}, and only a stopped machine can move. Stop it first."
        )
    _, places = read_targets(" ".join(["any", *typed]))
    if typed and (not places or set(places) & set(clouds.places())):
        raise UsageError("A disk moves only within Compute Engine. Name zones or regions, such as us.")
    request = await engine.moves.request([machine], places)
    found = replace(await engine.plan(request), request=request)
    return found.priced() if actor.restricted else found


def widened(start: Hunt, machine: Resource, elsewhere: Plan) -> Hunt:
    """A start, made a move. It stays a start if no other zone is open to the machine."""
    if not (elsewhere.offerings or elsewhere.passing):
        return start
    both = replace(elsewhere, offerings=(machine.offering, *elsewhere.offerings))
    return replace(
        start,
        text=" ".join(["move", machine.name, *elsewhere.request.places]),
        request=elsewhere.request,
        labels=labels_of(machine),
        idle_stop_s=elsewhere.request.idle_stop_s,
        usd_low=both.usd_low,
        usd_high=both.usd_high,
    )
