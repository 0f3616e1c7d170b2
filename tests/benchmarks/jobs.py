"""Jobs: their overhead through a real OpenSSH server on loopback, and long lists on simulated machines."""

import argparse
import asyncio
import itertools
import math
import os
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from random import Random
from statistics import mean, median

from hunter.engine import Intervals
from hunter.jobs.assignment import Follower
from hunter.model import Status
from tests.benchmarks import trial
from tests.benchmarks.tables import table, verdicts
from tests.benchmarks.virtual import simulate
from tests.cli.project import Project, script
from tests.jobs import guests, sshd
from tests.simulated.compute import ComputeCloud, Settings
from tests.world import SINGAPORE, World

_HOUR_S, _ROW_S = 3600, 600
_ITEMS, _WORKERS = 200, 20
_MEAN_LIFE_S = 12 * _HOUR_S  # assumed: the recording has stock, and no preemptions
_RSS = "import resource as r, runpy\ntry: runpy.run_module('hunter', run_name='__main__')\n"
_RSS += "finally: open('rss', 'w').write(str(r.getrusage(r.RUSAGE_SELF).ru_maxrss))"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["ssh", "list", "stock"], help="ssh, list or stock")
    parser.add_argument("--seeds", type=int, default=5, help="days of the recording (%(default)s)")
    args = parser.parse_args()
    rows = [*(over_ssh() if "ssh" in args.parts else ()), *(long_list() if "list" in args.parts else ())]
    if rows:
        print(table(["Measure", "Target", "Measured", "Result"], verdicts(rows)))
    if "stock" in args.parts:
        print(f"\n{on_recorded_stock(args.seeds)}")


def over_ssh():
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(temporary, "here") / "src").mkdir(parents=True)
        for number in range(500):
            (folder / f"{number}.bin").write_bytes(os.urandom(100_000))
        script(folder / "job", "date +%s.%N; date +%s.%N > result")
        (folder.parent / "runs").write_text("x\n" * 20)
        with Project(folder.parent).serving() as project, sshd.serving(Path(temporary, "machine")) as server:
            sshd.route(project, server)
            project.env["PYTHONPATH"] = str(Path(__file__).parents[2])
            small_mb = _run(project, "--workdir src --each runs --fetch result --output got -- ./job")
            times = [float((project.folder / f"got/{n}/log").read_text()) for n in range(1, 21)]
            with closing(sqlite3.connect(project.folder / "hunter.db")) as db:
                [(kept_at,)] = db.execute("SELECT kept_at FROM resources WHERE kept_at")
            large_mb = _run(project, "--fetch big --rm -- truncate -s 2G big")
            assert (project.folder / "hunter-2/big").stat().st_size == 2 << 30
    first_s, gaps = times[0] - kept_at, [later - earlier for earlier, later in itertools.pairwise(times)]
    return [
        (
            "From the win until the command runs, with a 50 MB folder",
            "under 3 s",
            f"{first_s:.2f} s",
            first_s < 3,
        ),
        (
            "Between a worker's items: median, and longest",
            "under 0.5 s",
            f"{median(gaps):.2f} s, {max(gaps):.2f} s",
            max(gaps) < 0.5,
        ),
        (
            "Peak memory with a 2 GB result, and with small ones",
            "within 50 MB",
            f"{large_mb:.0f} MB, {small_mb:.0f} MB",
            large_mb - small_mb < 50,
        ),
    ]


def _run(project, line):
    """Returns the peak memory in MB."""
    child = project.spawn(sys.executable, "-c", _RSS, "run", "l4", "us-central1-a", *line.split())
    _, said = child.communicate()
    assert child.returncode == 0, said
    return int((project.folder / "rss").read_text()) / 1000


class _CpuFollower(Follower):
    def __init__(self):
        self.times = []

    def ended(self, item):
        self.times.append(time.process_time())


def long_list():
    follower = _CpuFollower()

    async def work():
        world, draw = World(), Random(0)
        world.gce.settings.gpu_quota = 200
        world.stock(SINGAPORE, 100)
        machines = guests.Guests(world, lambda item: (draw.uniform(30, 90), 0), follow_s=90)
        async with world.process() as service:
            outcome = await guests.run(
                machines.install(service), "l4 asia-southeast1 --count 100", 10_000, follower
            )
        assert outcome.exit_code == 0 and len(machines.runs) == 10_000 and not world.alive()
        assert len({run.machine for run in machines.runs}) == 100

    simulate(work())
    early, late = ((follower.times[at + 2000] - follower.times[at]) / 2 for at in (1000, 7000))
    what = "CPU per item of 10,000 on 100 simulated workers: early, and late"
    return [(what, "flat", f"{early:.1f} ms, {late:.1f} ms", late < early * 1.25)]


def on_recorded_stock(seeds):
    results = [simulate(_sweep(seed)) for seed in range(seeds)]
    hours, usd, bound_hours, bound_usd, preempted = map(mean, zip(*results, strict=True))
    rows = [
        ["perfect packing", f"{bound_hours:.1f}", f"${bound_usd:,.0f}", "0"],
        [
            "**GPU Hunter**",
            f"{hours:.1f} ({hours / bound_hours:.2f}x)",
            f"${usd:,.0f} ({usd / bound_usd:.2f}x)",
            f"{preempted:.0f}",
        ],
    ]
    return table([f"{_ITEMS} one-hour items on {_WORKERS} Spot H100s", "Hours", "Cost", "Preemptions"], rows)


async def _sweep(seed):
    """The bound has no boots and no preemptions, and pays the lowest price of any zone that had stock."""
    recording, draw = trial.recording(trial.RECORDING), Random(seed)
    stocks = [recording[((48 + 24 * seed) * 6 + n) % len(recording)] for n in range(6 * 24)]
    success, stockout = trial.DELAYS["recorded"]
    world = World(seed, ComputeCloud(seed, Settings(stockout, success), zones=stocks[0], gpus=["h100"]))
    world.intervals, began = Intervals(watch_s=5), world.now
    for n, stock in enumerate(stocks):
        for zone, count in stock.items():
            world.gce.schedule_stock(zone, count, began + n * _ROW_S)
    machines = guests.Guests(world, lambda item: (_HOUR_S, 0), follow_s=45)  # when keep-alives notice

    async def preempt():
        while True:
            await asyncio.sleep(60)
            for machine in world.alive():
                if machine.status is Status.RUNNING and draw.random() < 60 / _MEAN_LIFE_S:
                    machines.take(machine.name, "preempted")

    text = f"h100 --spot --count {_WORKERS}"
    async with world.process() as service:
        offerings = (await service.hunts.plan(service.hunts.parse(text, service.me), service.me)).offerings
        preempting = asyncio.create_task(preempt())
        outcome = await guests.run(machines.install(service), text, _ITEMS, retries=9)
        hours = (world.now - began) / _HOUR_S
        preempting.cancel()
    assert outcome.exit_code == 0 and not world.alive()
    prices = {offering.zone: offering.usd_per_hour for offering in offerings if offering.usd_per_hour}
    billed = [created for created in world.history() if created.up_at]
    usd = sum((c.gone_at - c.up_at) / _HOUR_S * prices.get(c.zone, max(prices.values())) for c in billed)
    cheapest = min(price for zone, price in prices.items() if any(stock[zone] for stock in stocks))
    return hours, usd, math.ceil(_ITEMS / _WORKERS), _ITEMS * cheapest, len(machines.taken)


if __name__ == "__main__":
    main()
