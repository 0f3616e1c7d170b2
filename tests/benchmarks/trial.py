"""One hunt through the real service, engine and provider, measured by the simulated cloud."""

import asyncio
import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from statistics import mean

from hunter import catalog
from hunter.engine import Intervals
from hunter.journal import hunts
from tests.benchmarks.virtual import simulate
from tests.simulated.compute import ComputeCloud, Delay, Settings
from tests.world import World, begin

RECORDING = Path(__file__).with_name("data") / "h100-stock.csv"
STRATEGIES = {"auto": "", "one": "--parallel 1", "all": "--parallel all --prefer fast"}
DELAYS = {  # of a success, and of a stockout
    "assumed": (Delay(40, 0.25), Delay(10, 0.45)),
    "recorded": (Delay(46, 0.08), Delay(60, 0.45)),
}
_WINDOW_S = 120
_WINDOW_OPENS_S = (240, 330)  # by then the pause between tries is near its longest
_ROW_S, _HOUR_S = 600, 3600
_DAY = 24  # hunts, one an hour
_STAYS = 0.9  # the odds that a zone's stock is still there an hour later
_QUIET = Intervals(_HOUR_S, _HOUR_S, _HOUR_S)  # no other process is there to watch for
_LEARNED = ("records", "timings")  # the journal's tables that one hunt leaves to the next


@dataclass(frozen=True)
class Case:
    request: str
    stocked: int | Path  # so many zones, drawn at random; or a recording
    delays: str = "assumed"
    history: bool = False
    brief: bool = False
    followed: bool = False  # as a front end does, which costs more CPU than the hunt

    @property
    def gpu(self):
        return self.request.split()[0].partition(":")[0]


@dataclass(frozen=True)
class Trial:
    seconds: float | None  # from the request, or from the opening of the window; None without a GPU
    price: float | None  # what is paid, over the cheapest in stock
    duplicates: int
    reads_first: int  # before the first create
    most_writes: int  # in any ten seconds
    report_s: float | None  # from the end of the operation until the follower knew


def run(case, seeds, strategies=tuple(STRATEGIES)):
    """Each strategy's trials. A seed is an hour: it fixes the stock, and every zone's delays."""
    trials = {strategy: [] for strategy in strategies[: 1 if case.followed else None]}
    stocks, learned = [{}], {}
    for seed in range(seeds[0] - _DAY * case.history, seeds[-1] + 1):
        stocks = _stocks(case, seed, stocks[0] if case.history else {})
        known = learned if case.history else {}
        for strategy in trials if seed in seeds else ["auto"]:
            trial, tables = simulate(_hunt(case, strategy, seed, stocks, known))
            learned = tables if strategy == "auto" else learned
            if seed in seeds:
                trials[strategy].append(trial)
    return trials


@cache
def recording(path):
    with path.open() as file:
        return [{z: int(n) for z, n in row.items() if z != "utc"} for row in csv.DictReader(file)]


def _stocks(case, seed, before):
    """Machines by zone: at the start, and every ten minutes after."""
    if isinstance(case.stocked, Path):
        rows, first = recording(case.stocked), seed * _HOUR_S // _ROW_S
        return [rows[(first + n) % len(rows)] for n in range(12)]
    random, zones = Random(f"stock/{seed}"), list(catalog.zones_offering(case.gpu))
    stay = [zone for zone in zones if before.get(zone) and random.random() < _STAYS]
    stay += random.sample([zone for zone in zones if zone not in stay], case.stocked - len(stay))
    return [{zone: 9 * (zone in stay) for zone in zones}]


async def _hunt(case, strategy, seed, stocks, known):
    success, stockout = DELAYS[case.delays]
    world = World(seed, ComputeCloud(seed, Settings(stockout, success), zones=stocks[0], gpus=[case.gpu]))
    world.clock.epoch += seed * _HOUR_S
    world.intervals = Intervals() if case.followed else _QUIET
    if strategy == "all":  # it stands for the limit on speed, so no price may narrow it
        world.set("limits", max_surplus_usd=1000)
    db, text = world.disk.db, f"{case.request} {STRATEGIES[strategy]}"
    for table, rows in known.items():
        for row in rows:
            db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
    async with world.process() as service:
        plan = await service.hunts.plan(service.hunts.parse(text, service.me), service.me)
        await asyncio.sleep(60)  # the catalogue stays warm; the quota readings do not
        calls = world.network.watch()
        began, timeout_s = _put_stock(world, case, stocks, Random(f"window/{seed}"))
        hunt, known_at = await _see_out(service, f"{text} --timeout {timeout_s}s", case.followed)
        await asyncio.sleep(600)
        assert len(world.alive()) == hunt.won, "a duplicate was left behind"
    got = [created for created in world.history() if created.got_capacity]
    stock = stocks[min(int(max(0, hunt.ended_at - began) // _ROW_S), len(stocks) - 1)]
    return Trial(
        seconds=hunt.ended_at - began if hunt.won else None,
        price=_price(plan, stock, [machine.zone for machine in world.alive()]),
        duplicates=sum(created.gone_at is not None for created in got),
        reads_first=[seen.kind for seen in calls].index("create"),
        most_writes=_most_within([seen.at for seen in calls if seen.kind in ("create", "delete")], 10),
        report_s=known_at and known_at - next(created.up_at for created in got if not created.gone_at),
    ), {table: [tuple(row) for row in db.execute(f"SELECT * FROM {table}")] for table in _LEARNED}


def _price(plan, stock, kept_zones):
    """A zone with no known price counts as the dearest."""
    known = {offering.zone: offering.usd_per_hour for offering in plan.offerings if offering.usd_per_hour}
    usd = {offering.zone: known.get(offering.zone, max(known.values())) for offering in plan.offerings}
    least = plan.request.count if plan.request.same_zone else 1
    on_sale = sorted(usd[zone] for zone in usd if stock[zone] >= least for _ in range(stock[zone]))
    if not (kept_zones and on_sale):
        return None
    return mean(usd[zone] for zone in kept_zones) / mean(on_sale[: len(kept_zones)])


def _put_stock(world, case, stocks, random):
    """Returns when the stock appears, and for how long to hunt."""
    if not case.brief:
        for n, stock in enumerate(stocks):
            for zone, machines in stock.items():
                world.gce.schedule_stock(zone, machines, world.now + n * _ROW_S)
        return world.now, 4 * _HOUR_S
    opens_s = random.uniform(*_WINDOW_OPENS_S)
    for zone in filter(stocks[0].get, stocks[0]):
        world.gce.schedule_stock(zone, 1, world.now + opens_s)
        world.gce.schedule_stock(zone, 0, world.now + opens_s + _WINDOW_S)
    return world.now + opens_s, round(opens_s + _WINDOW_S + 100)  # time for the last create to come up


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
