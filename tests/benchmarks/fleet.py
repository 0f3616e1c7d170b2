"""A fleet of 950 TPUs fills at the rate limit, and refills after a third are preempted. Simulated."""

import asyncio
from collections import Counter
from dataclasses import dataclass

from hunter.engine import Intervals
from hunter.journal import hunts
from tests.benchmarks.virtual import simulate
from tests.world import World

ROWS = [  # the type, zone, count and tier of each
    ("tpu-v3-8", "europe-west4-a", 250, "spot"),
    ("tpu-v3-8", "europe-west4-a", 15, "on-demand"),
    ("tpu-v3-8", "us-central1-a", 200, "spot"),
    ("tpu-v3-8", "us-central1-b", 150, "spot"),
    ("tpu-v3-8", "us-central1-b", 10, "on-demand"),
    ("tpu-v2-8", "us-central1-b", 50, "spot"),
    ("tpu-v2-8", "us-central1-c", 150, "spot"),
    ("tpu-v2-8", "us-central1-f", 115, "spot"),
    ("tpu-v2-8", "us-central1-f", 10, "on-demand"),
]
_MAX_IN_FLIGHT = 400  # a create a second, each taking up to four minutes, with room to spare
_NOTICED_S = 60  # keep-alive acts on a preemption within this


@dataclass(frozen=True)
class Phase:
    name: str
    machines: int
    creates: int
    first_create_s: float
    per_minute: float  # creates, from the first to the last
    full_s: float


async def keep_full(world, rows):
    """Fill the rows, preempt a third of the machines and see them refilled. Returns both phases."""
    world.set("limits", max_in_flight=_MAX_IN_FLIGHT)
    world.intervals = Intervals(watch_s=60)
    wanted = Counter()
    for _, zone, count, _ in rows:
        wanted[zone] += count
        world.tpu.set_stock(zone, 2 * wanted[zone], world.now)
    texts = [f"{kind} {zone} --count {count} --tier {tier} --keep-alive" for kind, zone, count, tier in rows]
    async with world.process() as service:
        ids = [
            h.id
            for h in await service.hunts.begin(
                [service.hunts.parse(t, service.me) for t in texts], service.me
            )
        ]
        fill = await _until_full(world, service, ids, "Fill", wanted.total())
        spot = [machine for machine in await _machines(service, ids) if machine.offering.tier == "spot"]
        lost = {machine.name for machine in world.random.sample(spot, wanted.total() // 3)}
        for name in sorted(lost):
            world.tpu.preempt(name, world.now)
        refill = await _until_full(world, service, ids, "Refill", len(lost))
        machines = await _machines(service, ids)
    assert Counter(machine.offering.zone for machine in machines) == wanted
    assert lost.isdisjoint(machine.name for machine in machines)
    await world.holds_only(machines)
    for phase in (fill, refill):
        assert phase.per_minute >= 0.95 * service.config.tpu.creates_per_minute, phase
        assert phase.first_create_s <= _NOTICED_S, phase
        assert phase.creates == phase.machines, phase
    return fill, refill


async def _until_full(world, service, ids, name, machines):
    began, before, rate = world.now, len(world.history()), service.config.tpu.creates_per_minute
    await asyncio.sleep(_NOTICED_S)
    while await service.journal.read(lambda tx: any(_is_short(hunts.get(tx, each)) for each in ids)):
        assert world.now - began < 600 + 2 * machines * 60 / rate, f"{name}: it is still not full"
        await asyncio.sleep(10)
    await service.upkeep.settle()
    times = [created.at for created in world.history()[before:]]
    assert all(b - a >= 59.9 for a, b in zip(times, times[round(rate) :], strict=False)), (
        "over the rate limit"
    )
    per_minute = 60 * (len(times) - 1) / (times[-1] - times[0])
    full_at = max(machine.kept_at for machine in await _machines(service, ids))
    return Phase(name, machines, len(times), times[0] - began, per_minute, full_at - began)


def _is_short(hunt):
    return hunt.won < hunt.wanted


async def _machines(service, ids):
    return [machine for snapshot in await service.hunts.get(ids) for machine in snapshot.machines]


def main():
    phases = simulate(keep_full(World(), ROWS))
    print(
        "| Simulated | TPUs | Creates | First create | Creates a minute | Full after |\n" + "| --- " * 6 + "|"
    )
    for p in phases:
        print(
            f"| {p.name} | {p.machines} | {p.creates} | {p.first_create_s:.0f} s | {p.per_minute:.1f} "
            f"| {p.full_s / 60:.1f} min |"
        )


if __name__ == "__main__":
    main()
