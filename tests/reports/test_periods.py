import asyncio

import pytest

from hunter.errors import UsageError
from tests.idle.kit import DAY, HOUR, set_time, small_world, win
from tests.world import virtual_time

pytestmark = virtual_time
world_fixture = small_world


async def test_a_run_is_split_where_the_month_turns_in_the_teams_time_zone(world):
    world.set("idle", timezone="America/New_York")
    set_time(world, "2026-12-31 14:00", "America/New_York")
    await win(world)
    await asyncio.sleep(30 * HOUR)
    async with world.process() as service:
        reports = service.reports
        periods = [*map(reports.month, ("2026-11", "2026-12", "this")), reports.since("2027-01-01")]
        found = [await reports.cost(period) for period in periods]
    assert [round(cost.total.hours) for cost in found] == [0, 10, 20, 20]
    assert found[0].rows == ()
    assert found[1].total.disks_usd == pytest.approx(found[2].total.disks_usd / 2, 0.02)
    assert [cost.period for cost in found[2:]] == ["in January 2027", "since 2027-01-01"]


async def test_a_disk_costs_while_its_machine_is_stopped_and_until_it_is_deleted(world):
    name = await win(world, request="l4 --disk 730 --disk-type pd-ssd")
    async with world.process() as service:
        await service.machines.stop(name, service.me)
    await asyncio.sleep(2 * DAY)
    async with world.process() as service:
        await service.delete(name)
    await asyncio.sleep(DAY)
    async with world.process() as service:
        total = (await service.reports.cost(service.reports.since(f"{2 * DAY}s"))).total
        assert (await service.reports.cost(service.reports.since(f"{HOUR}s"))).rows == ()
    assert (total.hours, total.usd, total.disks_usd) == pytest.approx((0, 24 * 0.17, 24 * 0.17), 0.01)


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("month", "2026-13", "such as 2026-12"),
        ("month", "december", "such as 2026-12"),
        ("month", "9999-12", "not begun"),
        ("since", "2026-02-30", "such as 2026-12-01"),
        ("since", "1/12/2026", "such as 2026-12-01"),
        ("since", "0s", "empty"),
    ],
)
async def test_a_bad_period_gets_its_fix(world, kind, text, message):
    async with world.process() as service:
        with pytest.raises(UsageError, match=message):
            getattr(service.reports, kind)(text)
