"""Everyday calls on a journal with a million attempts, against one with none. The cloud is simulated."""

import argparse
import asyncio
import math
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path
from statistics import median

from hunter import catalog
from hunter.engine import Intervals
from hunter.journal import Tx, open_journal, pruning
from hunter.journal.database import connect
from hunter.support.clock import Clock
from tests.benchmarks.tables import table, verdicts
from tests.benchmarks.virtual import simulate
from tests.clock import LoopClock
from tests.memory import MemoryDisk
from tests.simulated.compute import ComputeCloud, Delay, Settings
from tests.world import ANN, SINGAPORE, World, begin, ended

CALLS = {
    "`status`": lambda service: service.hunts.recent(),
    "`/gpu status`": lambda service: service.hunts.recent(ANN.name, 5),
    "`list`": lambda service: _list(service),
    "Recovery, every 30 s": lambda service: _recover(service),
    "Notices, every 30 s": lambda service: service.notices.issue_due(),
    "The sweep, every 5 min": lambda service: service.upkeep.clean_up(),
    "The idle review, every 10 min": lambda service: service.idle.review(),
    "Starting a hunt": lambda service: begin(service, "l4", ANN),
}
_SLOWEST = 1.5
_ROUNDS = 101
_RECENT, _LIVE = 20, 3  # hunts, as many as `status` shows, and the machines that are left of them
_SOLD_OUT_S = 120  # before each old hunt wins
_DAY_S = 86400
_MEASURED_S = 7200  # twice over; the second stretch gives the rate
_SPAN_S = 80 * _DAY_S  # of the old hunts: none is due for pruning
_COPIED = ("actions", "hunts", "hunt_zones", "resources", "attempts", "runs")
_REFERENCES = {"hunt_id": "hunts", "resource_id": "resources", "delete_action": "actions"}


async def _list(service):
    await service.idle.readiness((await service.machines.list()).machines)


async def _recover(service):
    await service.hunts.resume_all()
    await service.upkeep.recover()


def _world(path=None):
    settings = Settings(Delay(10), Delay(40), Delay(30))
    world = World(gce=ComputeCloud(0, settings, zones=catalog.zones_offering("l4"), gpus=["l4"]))
    if path:
        world.disk.db = connect(path)
    return world


async def _old_hunt(path):
    """A real hunt that goes round 44 zones, wins, and has its machine deleted."""
    world = _world(path)
    world.gce.schedule_stock(SINGAPORE[0], 1, world.now + _SOLD_OUT_S)
    async with world.process() as service:
        await service.delete((await service.hunt("l4")).machines[0].name)
    world.disk.db.close()


async def _sold_out_day():
    """One hunt finds every zone sold out. Returns a day's attempts, and bytes before and after pruning."""
    world, made, sizes = _world(), [], []
    world.intervals = Intervals(60, 60, 60)
    async with world.process() as service:
        await begin(service, "l4")
        for _ in range(2):
            await asyncio.sleep(_MEASURED_S)
            made.append(len(world.history()))
            sizes.append(_bytes_in_use(world.disk.db))
    while pruning.prune(Tx(world.disk.db, math.inf), 0):
        pass
    left, scale = _bytes_in_use(world.disk.db) - _bytes_in_use(MemoryDisk().db), _DAY_S / _MEASURED_S
    return (made[1] - made[0]) * scale, (sizes[1] - sizes[0]) * (scale - 1) + sizes[0], left * scale / 2


def _multiply(path, template, wanted):
    """Fill a new journal with copies of the template's hunt. Returns how many hunts and attempts it has."""
    with closing(connect(path)) as db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA foreign_keys = OFF; PRAGMA cache_size = -200000")
        db.execute("ATTACH ? AS one", (str(template),))
        sizes = {name: db.execute(f"SELECT count(*) FROM one.{name}").fetchone()[0] for name in _COPIED}
        copies = math.ceil(wanted / sizes["attempts"])
        for name in _COPIED:
            columns = [row["name"] for row in db.execute(f"PRAGMA table_info({name})")]
            values = ", ".join(_shifted(name, column, sizes, copies) for column in columns)
            db.execute(
                f"""WITH RECURSIVE copy(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM copy WHERE n + 1 < ?)
                    INSERT INTO main.{name} SELECT {values} FROM copy CROSS JOIN one.{name}""",
                (copies,),
            )
        db.execute("BEGIN")  # or each row waits for the disk
        while pruning.prune(Tx(db, LoopClock().epoch), math.inf):  # as the bot does every few minutes
            pass
        db.execute("COMMIT")
    return copies, copies * sizes["attempts"]


def _shifted(name, column, sizes, copies):
    """SQL for a column's value in the nth copy."""
    if counted := {**_REFERENCES, "id": name, "revision": "hunts"}.get(column):
        return f"{column} + n * {sizes[counted]}"
    if column in ("at", "deadline") or column.endswith("_at"):
        return f"{column} - {_DAY_S} - ({copies} - n) * {_SPAN_S / copies}"
    return "replace(name, '-1-', '-' || (n + 1) || '-')" if column == "name" else f'"{column}"'


async def _recent_hunts(path):
    """Returns the world that they leave, and its time."""
    world = _world(path)
    world.stock(SINGAPORE[:1], _RECENT)
    async with world.process() as service:
        for n in range(_RECENT):
            won = await ended(service, await begin(service, "l4 asia-southeast1", ANN if n < _LIVE else None))
            if n >= _LIVE:
                await service.delete(won.machines[0].name)
    world.disk.db.close()
    return world, world.now


class _Disk(MemoryDisk):
    """Gives a world's process a real journal, with its threads and its syncs."""

    def __init__(self, path, stack):
        super().__init__()
        self._path, self._stack = path, stack

    async def journal(self, clock, connection=None):
        return await self._stack.enter_async_context(open_journal(self._path, clock))


class _Clock(Clock):
    """Real time, going on from where virtual time stopped."""

    def __init__(self, now):
        self._ahead_s = now - time.time()

    def now(self):
        return time.time() + self._ahead_s


async def _on_real_time(stack, path, world, now):
    world.disk, world.clock = _Disk(path, stack), _Clock(now)
    world.stock(SINGAPORE[:1], 0)
    world.gce.settings.stockout = Delay(0.001)
    world.set("limits", writes_per_second=1e6, reads_per_second=1e6)
    for network in world.networks.values():
        network.clock, network.latency_s = world.clock, 0
    service = await stack.enter_async_context(world.process())
    service._context.searched = ("gce",)  # Cloud TPU is listed once a second at most
    return service


async def _measure(journals):
    """Each call's median CPU seconds on each journal. They take turns, so that both meet the same noise."""
    async with AsyncExitStack() as stack:
        services = [await _on_real_time(stack, path, *left) for path, left in journals.items()]
        medians = {}
        for name, call in CALLS.items():
            rounds = [[await _cpu_s(service, call) for service in services] for _ in range(_ROUNDS)]
            medians[name] = [median(column) for column in zip(*rounds, strict=True)]
        return medians


async def _cpu_s(service, call):
    began = time.process_time()
    await call(service)
    took_s = time.process_time() - began
    for snapshot in await service.hunts.recent(limit=0):
        await service.hunts.cancel(snapshot.hunt.id, ANN)
        await asyncio.sleep(0.05)  # for its task to end
    return took_s


def _bytes_in_use(db):
    pages, free, size = db.execute(
        "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    ).fetchone()
    return (pages - free) * size


def report(medians, hunts, made, day):
    rows = [
        (
            name,
            f"{1000 * none:.2f} ms",
            f"{1000 * full:.2f} ms",
            f"{full / none:.2f}x",
            full <= _SLOWEST * none,
        )
        for name, (none, full) in medians.items()
    ]
    columns = [
        "Simulated",
        "No old attempts",
        f"{made:,} in {hunts:,} hunts",
        "Ratio",
        f"At most {_SLOWEST}x",
    ]
    attempts, written, left = day
    room = [
        (f"Written by {attempts:,.0f} attempts", f"{written / 1e6:.1f} MB", "15 MB", written <= 15e6),
        ("Left after pruning", f"{left / 1e6:.2f} MB", "1 MB", left < 1e6),
    ]
    room_columns = ["A sold-out day", "Simulated", "At most", "Result"]
    return f"{table(columns, verdicts(rows))}\n\n{table(room_columns, verdicts(room))}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=1_000_000, help="1.2 kB of disk each (%(default)s)")
    wanted = parser.parse_args().attempts
    if wanted < 1:
        parser.error("--attempts must be 1 or more")
    with tempfile.TemporaryDirectory() as folder:
        template, none, full = (Path(folder, f"{name}.db") for name in ("template", "none", "full"))
        simulate(_old_hunt(template))
        hunts, made = _multiply(full, template, wanted)
        medians = asyncio.run(_measure({path: simulate(_recent_hunts(path)) for path in (none, full)}))
        print(report(medians, hunts, made, simulate(_sold_out_day())))


if __name__ == "__main__":
    main()
