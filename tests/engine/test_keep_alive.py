import asyncio
import itertools

import pytest

from hunter.engine import Intervals
from hunter.model import HuntState, Status
from tests.simulated.compute import Delay
from tests.simulated.network import Fault
from tests.world import begin, ended, snapshot, virtual_time

pytestmark = virtual_time
ZONE, TPU_ZONE = "us-east4-a", "europe-west4-a"


@pytest.fixture(autouse=True)
async def stocked(world):
    world.stock([ZONE], 99)
    world.tpu.set_stock(TPU_ZONE, 99, world.now)
    world.tpu.boot_s = world.tpu.change_s = (10, 10)
    world.intervals = Intervals(watch_s=5)


async def test_a_preempted_machine_is_restarted_with_its_disk(world):
    async with world.process() as service:
        [machine] = (await service.hunt(f"l4 {ZONE} --spot --keep-alive")).machines
        world.gce.preempt(machine.name, world.now)
        await asyncio.sleep(30 + 45)
        assert [(m.name, m.status) for m in world.alive()] == [(machine.name, Status.RUNNING)]
    await world.holds_only([machine])


@pytest.mark.parametrize("text", [f"tpu-v3-8 {TPU_ZONE}", f"l4 {ZONE} --for 1d --then delete"])
async def test_one_that_cannot_be_restarted_is_replaced_in_its_place(world, text):
    async with world.process() as service:
        before = await service.hunt(f"{text} --spot --count 2 --keep-alive")
        lost = before.machines[0]
        world.clouds[lost.offering.provider].preempt(lost.name, world.now)
        await asyncio.sleep(120)
        after = await snapshot(service, before.hunt)
        assert "--keep-alive" in (await service.upkeep.audit())[-1].detail
    assert after.hunt.state is HuntState.MAINTAINING
    assert lost.name not in [machine.name for machine in after.machines]
    assert sorted(machine.index for machine in after.machines) == [0, 1]
    await world.holds_only(after.machines)


@pytest.mark.parametrize("how", ["console", "stop", "preempted, then stop"])
async def test_a_machine_that_a_person_stopped_stays_stopped(world, how):
    async with world.process() as service:
        [machine] = (await service.hunt(f"l4 {ZONE} --spot --keep-alive")).machines
        if how != "stop":
            (world.gce.shut_down if how == "console" else world.gce.preempt)(machine.name, world.now)
        if how != "console":
            await service.machines.stop(machine.name, service.me)
        await asyncio.sleep(300)
        assert [m.status for m in world.alive()] == [Status.STOPPED]


async def test_a_deleted_machine_is_not_replaced_and_the_last_one_ends_the_hunt(world):
    async with world.process() as service:
        result = await service.hunt(f"l4 {ZONE} --spot --keep-alive")
        await service.delete(result.machines[0].name)
        assert (await ended(service, result.hunt)).hunt.state is HuntState.WON
    await world.holds_only([])


async def test_it_backs_off_when_preemption_recurs(world):
    world.gce.settings.spot_life = Delay(5)
    async with world.process() as service:
        await begin(service, f"l4 {ZONE} --spot --keep-alive")
        await asyncio.sleep(1200)
        starts = [attempt.started_at for attempt in await service.hunts.attempts()]
    gaps = [later - earlier for earlier, later in itertools.pairwise(starts)]
    assert gaps == sorted(gaps)
    assert gaps[0] < 45 + 60 < 300 < gaps[-1]


async def test_it_outlasts_the_timeout_and_ends_with_for(world):
    async with world.process() as service:
        result = await service.hunt(f"l4 {ZONE} --spot --keep-alive --timeout 1m --for 10m")
        hunt = (await ended(service, result.hunt)).hunt
    assert (hunt.state, hunt.ended_at - result.machines[0].kept_at) == ("won", pytest.approx(600, abs=1))


async def test_it_lasts_across_a_restart(world):
    text = f"tpu-v3-8 {TPU_ZONE} --spot --count 2 --keep-alive --key fleet"
    async with world.process(crash=True) as service:
        before = await service.hunt(text)
    world.tpu.preempt(before.machines[0].name, world.now)
    async with world.process() as service:
        await begin(service, text)
        await asyncio.sleep(120)
        after = await snapshot(service, before.hunt)
    assert [machine.status for machine in after.machines] == [Status.RUNNING] * 2
    await world.holds_only(after.machines)


@pytest.mark.parametrize("crash", [False, True])
async def test_running_a_fleet_again_replaces_a_lost_machine_once(world, crash):
    text = f"l4 {ZONE} --spot --keep-alive --count 2 --for 8h --then delete --key fleet"
    async with world.process(crash=crash) as service:
        before = await service.hunt(text)
    world.gce.preempt(before.machines[0].name, world.now)
    async with world.process() as service:
        await begin(service, text)
        await asyncio.sleep(300)
    assert len(world.alive()) == 2


async def test_a_fleet_outlasts_a_refusal_that_would_end_another_hunt(world):
    async with world.process() as service:
        result = await service.hunt(f"l4 {ZONE} --spot --keep-alive --for 8h --then delete")
        world.gce.settings.denied = ["compute.instances.create"]
        world.gce.preempt(result.machines[0].name, world.now)
        await asyncio.sleep(100)
        assert "compute.instances.create" in (await snapshot(service, result.hunt)).hunt.waiting
        world.gce.settings.denied = []
        await asyncio.sleep(700)
        assert (await snapshot(service, result.hunt)).hunt.state is HuntState.MAINTAINING


async def test_a_fleet_is_resumed_through_a_bad_minute(world):
    text = f"l4 {ZONE} --spot --keep-alive --count 2 --key fleet"
    async with world.process(crash=True) as service:
        await begin(service, text)
    world.network.faults.append(Fault("read", "refuse", 10_000))
    async with world.process() as service:
        hunt = await begin(service, text)
        await asyncio.sleep(60)
        world.network.faults.clear()
        await asyncio.sleep(150)
        assert (await snapshot(service, hunt)).hunt.state is HuntState.MAINTAINING


async def test_a_restart_does_not_extend_for(world):
    async with world.process() as service:
        [machine] = (await service.hunt(f"l4 {ZONE} --spot --keep-alive --for 10m")).machines
        await asyncio.sleep(400)
        world.gce.preempt(machine.name, world.now)
        await asyncio.sleep(100)
        assert world.alive()[0].status is Status.RUNNING
    await asyncio.sleep(100)
    assert world.alive()[0].status is Status.STOPPED
