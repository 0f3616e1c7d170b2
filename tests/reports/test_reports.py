import asyncio

import pytest

from hunter.errors import UsageError
from hunter.journal import attempts, use
from hunter.watch.reports.quota import holders
from hunter.watch.reports.tables import spent
from tests.idle.kit import DAY, HOUR, ZONE, plant, rest, set_time, small_world, win, work
from tests.simulated.network import Fault
from tests.world import virtual_time

pytestmark = virtual_time
world_fixture = small_world
L4_2_USD = 2.0


async def test_cost_counts_running_time_in_the_period_and_its_idle_share(world):
    name = await win(world, "ann", idle=False)
    async with world.process() as service:
        await asyncio.sleep(10 * HOUR)
        rest(world, name)
        for _ in range(2):  # overlapping looks count once
            await asyncio.sleep(7 * HOUR)
            await service.idle.review()
        work(world, name)
        await asyncio.sleep(4 * HOUR)
        world.gce.shut_down(name, world.now)
        await asyncio.sleep(10 * HOUR)
        whole, lately = [
            (await service.reports.cost(service.reports.since(f"{hours * HOUR}s"))).total
            for hours in (100, 20)
        ]
        assert (await service.reports.cost(service.reports.since(f"{HOUR}s"))).total.hours == 0
        assert (await service.reports.cost(service.reports.since(f"{DAY}s"), "bob")).rows == ()
    assert (whole.usd, whole.idle_share) == pytest.approx((28 * L4_2_USD, 0.5), rel=0.02)
    assert (lately.usd, lately.idle_share) == pytest.approx((10 * L4_2_USD, 0.6), rel=0.02)


async def test_cost_by_owner_and_gpu_with_duplicates_and_unknown_prices(world):
    world.stock(["us-central1-b"])
    raced = await world.hunt("l4:2 us-central1 --parallel all --owner ann")
    await win(world, "bob", "h100:8")
    world.disk.db.execute(
        "UPDATE resources SET offering = json_remove(offering, '$.usd_per_hour') WHERE owner = 'bob'"
    )
    await asyncio.sleep(HOUR)
    async with world.process() as service:
        cost = await service.reports.cost(service.reports.since(f"{DAY}s"))
    ann, bob = cost.by_owner
    assert [row.accelerator for row in cost.by_gpu] == ["l4", "h100"]
    assert raced.duplicates == 1 and ann.duplicates_usd == pytest.approx(raced.duplicates_usd)
    assert (spent(bob), bob.idle_share) == ("unknown", None)
    assert spent(cost.total) == f"${ann.usd + bob.disks_usd:.2f} + unknown"


async def test_quota_says_who_holds_what(world):
    world.gce.settings.global_quota = 32
    world.gce.settings.preemptible_quota = 8
    await win(world, "ann")
    await win(world, "bob", "l4 --spot")
    world.gce.shut_down(await win(world, "bob"), world.now)
    plant(world, "old-box")
    plant(world, "adopted")
    await asyncio.sleep(HOUR)
    async with world.process() as service:
        await service.machines.adopt("adopted", "ann", service.me)
        quotas = await service.reports.quota("L4")
    assert [(row.place, row.spot, row.free, holders(row)) for row in quotas.rows] == [
        ("global", False, 27, "ann 3, bob 1, old-box (unmanaged) 1"),
        ("us-central1", False, 60, "ann 3, old-box (unmanaged) 1"),
        ("us-central1", True, 7, "bob 1"),
    ]


async def test_what_no_listing_shows_is_held_by_others(world):
    plant(world, "old-box")
    world.network.chaos = lambda kind: Fault(kind, "drop") if kind == "list" else None
    async with world.process() as service:
        quotas = await service.reports.quota("l4")
    assert [holders(row) for row in quotas.rows] == ["others 1"] and quotas.problems


async def test_stats_by_zone_and_local_hour(world):
    world.set("idle", timezone="Asia/Kolkata")
    await world.hunt("l4 us-central1-b --once")
    set_time(world, "2027-03-01 08:45", "Asia/Kolkata")
    await world.hunt("l4 us-central1 --parallel all")
    set_time(world, "2027-03-01 21:05", "Asia/Kolkata")
    await world.hunt("l4 us-central1-b --once")
    async with world.process() as service:
        stats = await service.reports.stats(DAY)
        assert not (await service.reports.stats(DAY, "h100")).by_gpu
        with pytest.raises(UsageError, match="period is empty"):
            await service.reports.stats(0)

    def counts(table):
        return [(key, odds.hits, odds.tries) for key, odds in table.items()]

    assert counts(stats.by_zone) == [(("l4", ZONE), 1, 1), (("l4", "us-central1-b"), 0, 2)]
    assert counts(stats.by_hour) == [(("l4", 8), 1, 2), (("l4", 21), 0, 1)]
    assert stats.by_gpu["l4"].wait_s == pytest.approx(40, abs=5)


async def test_no_report_reads_a_whole_table(world):
    journal, statements = await world.disk.journal(world.clock), []
    world.disk.db.set_trace_callback(statements.append)
    await journal.read(use.billed, 0, 1, 60)
    await journal.read(use.existed, 0, 1)
    for query in (attempts.by_zone, attempts.by_time, attempts.waits):
        await journal.read(query, 0)
    world.disk.db.set_trace_callback(None)
    queries = [sql for sql in statements if "SELECT" in sql]
    steps = [row[3] for sql in queries for row in world.disk.db.execute(f"EXPLAIN QUERY PLAN {sql}")]
    assert len(queries) == 5 and [step for step in steps if step.startswith("SCAN")] == []
