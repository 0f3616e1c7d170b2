"""Whatever ran is costed, seen or not."""

import asyncio

import pytest

from hunter.engine import Intervals
from hunter.model import HuntState
from tests.service.test_asks import ONE, act
from tests.service.test_team import EACH_CLOUD, HOUR, stock, won  # noqa: F401
from tests.world import begin, ended, virtual_time

pytestmark = virtual_time


@pytest.fixture(autouse=True)
def watchers(world):
    world.gce.settings.guest_script = world.tpu.guest_script = world.vast.guest_script = True
    world.tpu.forget_operation_s = 24 * HOUR


async def total(service):
    return (await service.reports.cost(service.reports.since("1d"))).total


class Lid:
    """A network whose calls wait while the laptop is closed."""

    def __init__(self, network, awake):
        self._network, self._awake = network, awake

    async def send(self, call):
        await self._awake.wait()
        return await self._network.send(call)

    async def close(self):
        pass


async def test_a_machine_that_ran_and_switched_itself_off_unseen_is_costed(world):
    async with world.process(crash=True) as service:
        await begin(service, ONE)
        await asyncio.sleep(5)
    await asyncio.sleep(2 * HOUR)
    async with world.process() as service:
        assert (await total(service)).hours == pytest.approx(0.25, abs=0.02)
        await service.upkeep.clean_up()
        await service.upkeep.settle()
        spent = await total(service)
        assert spent.hours == pytest.approx(0.25, abs=0.02)
        assert (await service.hunts.get([1]))[0].duplicates_usd == pytest.approx(spent.duplicates_usd)


@pytest.mark.parametrize("text", EACH_CLOUD[1:])
@pytest.mark.parametrize("was_seen", [True, False])
async def test_with_no_stop_time_an_unclaimed_machine_counts_until_its_limit(world, text, was_seen):
    async with world.process(crash=True) as service:
        await begin(service, f"{text} --parallel 1")
        while not world.alive():
            await asyncio.sleep(1)
        await asyncio.sleep(1)
    if was_seen:
        await asyncio.sleep(600)
        async with world.process() as service:
            await service.machines.list()
    await asyncio.sleep(2 * HOUR)
    async with world.process() as service:
        await service.upkeep.clean_up()
        await service.upkeep.settle(timeout_s=HOUR)
        assert (await total(service)).hours == pytest.approx(0.25, abs=0.02)


async def test_a_run_between_two_looks_is_costed(world):
    [name] = await won(world)
    await act(world, "stop", name)
    async with world.process() as service:
        before = (await total(service)).hours
    await act(laptop := world.elsewhere(), "start", name)
    await asyncio.sleep(2 * HOUR)
    await act(laptop, "stop", name)
    async with world.process() as service:
        for _ in range(2):
            assert (await total(service)).hours - before == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize(
    "text", ["l4 us-central1", "l4 us-central1 --for 10m --then delete", *EACH_CLOUD[1:]]
)
async def test_a_hunt_that_wakes_to_find_its_machines_off_goes_on_and_counts_them(world, text):
    world.stock([f"us-central1-{letter}" for letter in "abc"])
    world.intervals = Intervals(watch_s=30, heartbeat_s=300, keep_alive_s=300)
    awake = asyncio.Event()
    awake.set()
    service = await world.start(networks={name: Lid(each, awake) for name, each in world.networks.items()})
    try:
        hunt = await begin(service, f"{text} --parallel all --timeout 5h")
        await asyncio.sleep(12)
        awake.clear()
        await asyncio.sleep(2 * HOUR)
        slept_through = len(world.history())
        awake.set()
        assert (await ended(service, hunt)).hunt.state is HuntState.WON
        await service.upkeep.settle(timeout_s=HOUR)
        assert 0 < slept_through * 10 / 60 <= (await total(service)).hours < 1.5
        details = [attempt.detail for attempt in await service.hunts.attempts()][:slept_through]
        assert all("switched itself off" in detail for detail in details), details
    finally:
        await service.close()
