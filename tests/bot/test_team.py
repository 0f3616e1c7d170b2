"""The bot looks after the machines of laptops and CI runners."""

import asyncio
from collections import Counter
from datetime import UTC, datetime

import pytest

from bot.delivery.writer import Pace
from hunter.engine import Intervals
from hunter.model import Status
from hunter.watch.idle.judge import Use
from tests.benchmarks.load import plant_team
from tests.bot.office import ZONE
from tests.world import virtual_time

pytestmark = virtual_time
HOUR, DAY = 3600, 86400


@pytest.fixture(autouse=True)
def slow_days(world, office):
    world.intervals = Intervals(watch_s=60, heartbeat_s=HOUR, keep_alive_s=HOUR, recover_s=DAY, sweep_s=HOUR)
    office.pace = Pace(notices_s=1200, boots_s=HOUR)
    world.clock.epoch = datetime(2027, 3, 24, 0, tzinfo=UTC).timestamp()
    world.set("idle", alert_usd=10_000)
    world.set("people", ann="U0ANN")
    world.gce.set_stock(ZONE, 9, world.clock.epoch)


async def from_a_laptop(laptop):
    return (await laptop.hunt(f"l4 {ZONE} --owner ann")).machines[0].name


async def test_its_owner_is_reminded_once_a_day_and_the_buttons_work(office, world):
    laptop = world.elsewhere()
    async with office.bot():
        name = await from_a_laptop(laptop)
        office.make_idle(name, 3 * DAY)
        await asyncio.sleep(DAY)
        reminder = await office.ann.sees(name, channel=office.ann.dm)
        assert office.public() == [reminder]
        await office.bob.sees("Only its owner", since=(await office.bob.type(f"/gpu stop {name}")).mark)
        await office.ann.press(reminder, "Keep 2d", "No reminders")
        async with laptop.process() as service:
            assert not (await service.idle.preview()).idle
        await office.ann.press(reminder, "Delete", "is deleted")
    assert office.names() == []


async def test_list_and_caps_cover_it_from_the_start(office, world):
    name = await from_a_laptop(world.elsewhere())
    world.set("caps", machines_per_person=1)
    async with office.bot():
        await office.ann.sees("cap", since=(await office.ann.type(f"/gpu l4 {ZONE}")).mark)
        newer = await from_a_laptop(world.elsewhere())
        assert name in (await office.ann.sees(newer, since=(await office.ann.type("/gpu list")).mark)).text


@pytest.mark.parametrize(("covered", "status"), [(False, Status.RUNNING), (True, Status.STOPPED)])
async def test_auto_stop_covers_it_only_if_a_setting_says_so(office, world, covered, status):
    world.set("idle", auto_stop=True, auto_stop_team=covered)
    office.make_idle(await from_a_laptop(world.elsewhere()), DAY)
    async with office.bot():
        await asyncio.sleep(6 * HOUR)
    assert [each.status for each in world.alive()] == [status]


async def test_a_review_makes_no_call_for_each_team_machine_that_is_at_work(world):
    plant_team(world.gce, [ZONE], 30, world.now)
    async with world.process() as service:
        await service.upkeep.serve_bot()
        calls = world.network.watch()
        review = await service.idle.review()
        await service.idle.readiness([each.machine for each in review.assessments])
    assert Counter(each.use for each in review.assessments) == {Use.BUSY: 27, Use.IDLE: 3}
    assert len({seen.call.path for seen in calls if "getGuestAttributes" in seen.call.path}) == 3


async def test_those_who_list_at_once_share_a_listing(world):
    async with world.process() as service:
        calls = world.network.watch()
        await asyncio.gather(*(service.machines.list(team=True) for _ in range(20)))
    assert sum(seen.kind == "list" for seen in calls) <= 2
