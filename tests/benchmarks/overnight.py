"""One 20-hour job on a Spot H100, at many start times of a recording of Google's stock. All is simulated."""

import argparse
import asyncio
import multiprocessing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from statistics import mean

from hunter import catalog
from hunter.demo.compute import ComputeCloud, Settings
from hunter.engine import Intervals
from hunter.model import Status
from tests.benchmarks import trial
from tests.benchmarks.tables import table
from tests.benchmarks.virtual import simulate
from tests.jobs import guests
from tests.world import World

_HOUR_S, _ROW_S = 3600, 600
_WORK_S, _CHECKPOINT_S = 20 * _HOUR_S, 600
_ROWS_AHEAD = 6 * 24 * 6
_REQUEST = "h100 --spot us"
_DISK_GB = 100


@dataclass(frozen=True)
class Night:
    finished: bool
    time: float  # over the bound, as is the next
    cost: float
    losses: int
    fresh_starts: int


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stock", type=Path, default=trial.RECORDING, help="a recording, as in data/")
    parser.add_argument("--starts", type=int, default=56, help="spread over the recording (%(default)s)")
    parser.add_argument("--life", type=float, default=12, help="a machine's mean life in hours (%(default)s)")
    args = parser.parse_args()
    with multiprocessing.Pool() as pool:
        nights = pool.map(partial(_play, args), range(args.starts), 1)
    done = [night for night in nights if night.finished]
    row = [
        f"{len(done)} of {len(nights)}",
        f"{mean(night.time for night in done):.2f}x",
        f"{max(night.time for night in done):.2f}x",
        f"{mean(night.cost for night in done):.2f}x",
        f"{mean(night.losses for night in nights):.1f}",
        sum(night.fresh_starts for night in nights),
    ]
    print(table(["Finished", "Mean time", "Worst time", "Mean cost", "Preemptions", "Fresh starts"], [row]))


def _play(args, seed):
    recording = trial.recording(args.stock)
    first = seed * len(recording) // args.starts
    rows = (recording[(first + n) % len(recording)] for n in range(_ROWS_AHEAD))
    stocks = [{zone: count for zone, count in row.items() if zone.startswith("us-")} for row in rows]
    return simulate(_night(seed, stocks, args.life * _HOUR_S))


async def _night(seed, stocks, life_s):
    success, stockout = trial.DELAYS["recorded"]
    world = World(seed, ComputeCloud(seed, Settings(stockout, success), zones=stocks[0], gpus=["h100"]))
    world.intervals, began = (
        Intervals(watch_s=20, heartbeat_s=600, keep_alive_s=3600, sweep_s=3600),
        world.now,
    )
    for n, stock in enumerate(stocks):
        for zone, count in stock.items():
            world.gce.schedule_stock(zone, count, began + n * _ROW_S)
    # Keep-alives notice a lost machine after 45 s.
    machines = guests.Guests(world, lambda item: (_WORK_S, 0), follow_s=45, checkpoint_s=_CHECKPOINT_S)
    async with world.process() as service:
        plan = await service.hunts.plan(service.hunts.parse(_REQUEST, service.me), service.me)
        prices = {each.zone: each.usd_per_hour for each in plan.offerings if each.usd_per_hour}
        weather = Weather(world, machines, stocks, prices, life_s, Random(seed))
        task = asyncio.create_task(weather.run())
        outcome = await guests.run(machines.install(service), _REQUEST, fetch=("out",), rm=True)
        took_s = world.now - began
        await service.upkeep.settle()
        task.cancel()
    assert outcome.exit_code != 0 or not world.alive(), "a machine is left"
    bound_s, bound_usd = _bound(stocks, prices)
    fresh_starts = len({run.machine for run in machines.runs}) - 1
    return Night(
        outcome.exit_code == 0, took_s / bound_s, weather.usd / bound_usd, len(machines.losses), fresh_starts
    )


class Weather:
    """Preempts machines, and adds up the bill from the simulated cloud's own state."""

    _STEP_S = 20

    def __init__(self, world, machines, stocks, prices, life_s, draw):
        self.usd = 0
        self._world, self._machines, self._stocks = world, machines, stocks
        self._prices, self._life_s, self._draw = prices, life_s, draw

    async def run(self):
        world, began = self._world, self._world.now
        while True:
            await asyncio.sleep(self._STEP_S)
            stock = self._stocks[min(int((world.now - began) // _ROW_S), len(self._stocks) - 1)]
            for machine in world.alive():
                self.usd += self._usd_per_hour(machine) * self._STEP_S / _HOUR_S
                is_unlucky = self._draw.random() < self._STEP_S / self._life_s
                if machine.status is Status.RUNNING and (is_unlucky or not stock[machine.zone]):
                    self._machines.take(machine.name, "preempted")

    def _usd_per_hour(self, machine):
        disk = catalog.disk_price(_DISK_GB, None)
        if machine.status in (Status.RUNNING, Status.STOPPING):
            return disk + self._prices.get(machine.zone, max(self._prices.values()))
        return disk


def _bound(stocks, prices):
    """No boots and no preemptions: it works whenever any zone has stock, at the lowest price of those."""
    left_s, usd = _WORK_S, 0
    for n, stock in enumerate(stocks, 1):
        if in_stock := [prices.get(zone, max(prices.values())) for zone, count in stock.items() if count]:
            left_s -= _ROW_S
            usd += min(in_stock) * _ROW_S / _HOUR_S
        if left_s <= 0:
            return n * _ROW_S, usd
    raise SystemExit("The recording has too little stock for the job.")


if __name__ == "__main__":
    main()
