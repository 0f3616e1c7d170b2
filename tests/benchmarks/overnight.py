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
from hunter.engine import Intervals
from hunter.model import IMAGE, Status
from tests.benchmarks import trial
from tests.benchmarks.tables import table
from tests.benchmarks.virtual import simulate
from tests.jobs import guests
from tests.simulated.compute import ComputeCloud, Delay, Settings
from tests.world import World

_HOUR_S, _ROW_S = 3600, 600
_WORK_S, _CHECKPOINT_S = 20 * _HOUR_S, 600
_ROWS_AHEAD = 6 * 24 * 6
_REQUEST = "h100 --spot us"
_DISK_GB = 100
_IMAGE_S = 600
_WAYS = {  # what each adds to the request, its limits.move_after, and its --retries
    "move": ("", "10m", None),
    "wait": ("", "30d", None),
    "afresh": ("--for 6d --then delete", "30d", 999),
}


@dataclass(frozen=True)
class Night:
    finished: bool
    time: float  # over the bound, as is the next
    cost: float
    losses: int
    moves: int
    fresh_starts: int


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stock", type=Path, default=trial.RECORDING, help="a recording, as in data/")
    parser.add_argument("--starts", type=int, default=56, help="spread over the recording (%(default)s)")
    parser.add_argument(
        "--life", type=float, nargs="+", default=[12, 4], help="a machine's mean life in hours"
    )
    parser.add_argument("--ways", nargs="+", choices=_WAYS, default=list(_WAYS), help="after a preemption")
    args = parser.parse_args()
    with multiprocessing.Pool() as pool:
        rows = [
            [f"{life:g} h", way, *_figures(pool.map(partial(_play, args, life, way), range(args.starts), 1))]
            for life in args.life
            for way in args.ways
        ]
    headers = ["Finished", "Mean time", "Worst time", "Mean cost", "Preemptions", "Moves", "Fresh starts"]
    print(table(["Mean life", "After a preemption", *headers], rows))


def _figures(nights):
    """The ratios are of the jobs that finished within six days, and the counts are means over all."""
    done = [night for night in nights if night.finished]
    ratios = ["", "", ""]
    if done:
        times, costs = [night.time for night in done], [night.cost for night in done]
        ratios = [f"{ratio:.2f}x" for ratio in (mean(times), max(times), mean(costs))]
    counts = zip(*((night.losses, night.moves, night.fresh_starts) for night in nights), strict=True)
    return [f"{len(done)} of {len(nights)}", *ratios, *(f"{mean(each):.1f}" for each in counts)]


def _play(args, life, way, seed):
    recording = trial.recording(args.stock)
    first = seed * len(recording) // args.starts
    rows = (recording[(first + n) % len(recording)] for n in range(_ROWS_AHEAD))
    stocks = [{zone: count for zone, count in row.items() if zone.startswith("us-")} for row in rows]
    return simulate(_night(seed, stocks, life * _HOUR_S, *_WAYS[way]))


async def _night(seed, stocks, life_s, options, move_after, retries):
    success, stockout = trial.DELAYS["recorded"]
    settings = Settings(stockout, success, image=Delay(_IMAGE_S))
    world = World(seed, ComputeCloud(seed, settings, zones=stocks[0], gpus=["h100"]))
    world.set("limits", move_after=move_after)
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
        machines.install(service)
        outcome = await guests.run(service, f"{_REQUEST} {options}", fetch=("out",), rm=True, retries=retries)
        took_s = world.now - began
        await service.upkeep.settle()
        task.cancel()
    assert outcome.exit_code != 0 or not world.alive(), "a machine is left"
    assert not world.gce.images(world.now), "an image is left"
    bound_s, bound_usd = _bound(stocks, prices)
    used = {run.machine for run in machines.runs}
    moves = sum(bool(each.copy_of) for each in world.gce.history(world.now) if each.name in used)
    return Night(
        outcome.exit_code == 0,
        took_s / bound_s,
        weather.usd / bound_usd,
        len(machines.losses),
        moves,
        len(used) - moves - 1,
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
            images_gb = sum(image.disk_gb for image in world.gce.images(world.now))
            self.usd += catalog.disk_price(images_gb, IMAGE) * self._STEP_S / _HOUR_S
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
