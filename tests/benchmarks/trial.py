"""One hunt through the real service, engine and provider, measured by the simulated cloud."""

import asyncio
from dataclasses import dataclass
from random import Random

from hunter import catalog
from hunter.engine import Intervals
from hunter.journal import attempts, hunts
from hunter.sim.compute import ComputeCloud, Delay, Settings
from tests.benchmarks.virtual import simulate
from tests.world import World, begin

STRATEGIES = ("auto", "1", "6", "all")
WINDOW_S = 120
_WINDOW_OPENS_S = (240, 330)  # by then the pause between tries is near its longest
_HOUR_S = 3600
_DAY = 24  # hunts, one an hour
_STAYS = 0.9  # the odds that a zone's stock is still there an hour later
_QUIET = Intervals(_HOUR_S, _HOUR_S, _HOUR_S)  # no other process is there to watch for


@dataclass(frozen=True)
class Case:
    name: str
    stocked: int
    gpu: str = "l4"
    gpus: int = 1
    stockout_s: float = 10
    global_quota: int | None = None
    history: bool = False
    brief: bool = False
    followed: bool = False  # as a front end does, which costs more CPU than the hunt


@dataclass(frozen=True)
class Trial:
    seconds: float | None  # from the request, or from the opening of the window; None without a GPU
    duplicates: int
    duplicates_usd: float
    calls: int
    reads_first: int  # before the first create
    most_writes: int  # in any ten seconds
    report_s: float | None  # from the end of the operation until the follower knew


def run(case, seeds):
    """Each strategy's trials. A seed fixes the stocked zones, and every zone's delays."""
    trials = {strategy: [] for strategy in STRATEGIES[: 1 if case.followed else None]}
    lead_in = range(-_DAY, 0) if case.history else ()
    stocked, records = None, {}
    for hour, seed in enumerate([*lead_in, *seeds]):
        stocked = _deal(case, Random(f"stock/{seed}"), stocked if case.history else None)
        known = records if case.history else {}
        for strategy in trials if seed >= 0 else ["auto"]:
            trial, learned = simulate(_hunt(case, strategy, seed, stocked, hour, known))
            records = learned if strategy == "auto" else records
            if seed >= 0:
                trials[strategy].append(trial)
    return trials


def _deal(case, random, before):
    zones = list(catalog.zones_offering(case.gpu))
    stay = [zone for zone in before or () if random.random() < _STAYS]
    return stay + random.sample([zone for zone in zones if zone not in stay], case.stocked - len(stay))


async def _hunt(case, strategy, seed, stocked, hour, records):
    settings = Settings(stockout=Delay(case.stockout_s, 0.45), global_quota=case.global_quota)
    world = World(seed, ComputeCloud(seed, settings, zones=catalog.zones_offering(case.gpu), gpus=[case.gpu]))
    world.clock.epoch += hour * _HOUR_S
    world.intervals = Intervals() if case.followed else _QUIET
    if strategy == "all":  # it stands for the limit, so no price may narrow it
        world.set("limits", max_surplus_usd=1000)
    text = f"{case.gpu}:{case.gpus} --parallel {strategy}"
    async with world.process() as service:
        plan = await service.hunts.plan(service.hunts.parse(text, service.me), service.me)
        offerings = {offering.zone: offering for offering in plan.offerings}
        await service.journal.write(
            lambda tx: [attempts.save_record(tx, offerings[zone], r) for zone, r in records.items()]
        )
        await asyncio.sleep(60)  # the catalogue stays warm; the quota readings do not
        calls = world.network.watch()
        began, timeout_s = _put_stock(world, case, stocked, Random(f"window/{seed}"))
        hunt, known_at = await _see_out(service, f"{text} --timeout {timeout_s}s", case.followed)
        await asyncio.sleep(600)
        assert len(world.alive()) == hunt.won, "a duplicate was left behind"
        learned = await service.journal.read(attempts.records, plan.offerings[0].shape)
    got = [created for created in world.history() if created.got_capacity]
    duplicates = [created for created in got if created.gone_at]
    prices = {zone: offering.usd_per_hour for zone, offering in offerings.items() if offering.usd_per_hour}
    usd = [prices.get(d.zone, max(prices.values())) * (d.gone_at - d.at) / _HOUR_S for d in duplicates]
    writes = [seen.at for seen in calls if seen.kind in ("create", "delete")]
    return Trial(
        seconds=hunt.ended_at - began if hunt.won else None,
        duplicates=len(duplicates),
        duplicates_usd=sum(usd),
        calls=len(calls),
        reads_first=[seen.kind for seen in calls].index("create"),
        most_writes=_most_within(writes, 10),
        report_s=known_at and known_at - next(created.up_at for created in got if not created.gone_at),
    ), learned


def _put_stock(world, case, stocked, random):
    """Returns when the stock appears, and for how long to hunt."""
    if not case.brief:
        world.stock(stocked)
        return world.now, 4 * _HOUR_S
    opens_s = random.uniform(*_WINDOW_OPENS_S)
    for zone in stocked:
        world.gce.schedule_stock(zone, 1, world.now + opens_s)
        world.gce.schedule_stock(zone, 0, world.now + opens_s + WINDOW_S)
    return world.now + opens_s, round(opens_s + WINDOW_S + 100)  # time for the last create to come up


async def _see_out(service, text, followed):
    """The hunt once it has ended, and when its follower learned that."""
    if followed:
        return (await service.hunt(text)).hunt, service.clock.now()
    hunt = await begin(service, text)
    while not hunt.state.ended:
        await asyncio.sleep(60)
        hunt = await service.journal.read(hunts.get, hunt.id)
    return hunt, None


def _most_within(times, span_s):
    first = most = 0
    for last, at in enumerate(times):
        while times[first] <= at - span_s:
            first += 1
        most = max(most, last - first + 1)
    return most
