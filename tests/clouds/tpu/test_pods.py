"""A pod or a Spot node can only be deleted, so no front end offers to stop or start one."""

import asyncio

import pytest

from bot.views.machines import buttons
from hunter.errors import UsageError
from hunter.model import Status
from hunter.watch.notices.kinds import StopWarning
from tests.bot.office import Office
from tests.idle.kit import HOUR, names
from tests.notices.test_notices import Front
from tests.world import World, virtual_time

pytestmark = virtual_time
ZONE = "europe-west4-a"


async def node_and_pod(world):
    world.tpu.set_stock(ZONE, 2, world.now)
    return [(await world.hunt(f"{size} {ZONE} --owner U0ANN")).machines[0] for size in ("v3-8", "v3-32")]


async def test_a_stop_is_refused_before_anything_is_sent_or_recorded():
    world = World()
    node, pod = await node_and_pod(world)
    labels = [[each["text"]["text"] for each in buttons(machine)["elements"]] for machine in (node, pod)]
    assert labels == [["Stop", "Delete"], ["Delete"]]
    async with world.process() as service:
        with pytest.raises(UsageError, match=r"is a TPU pod.*delete it"):
            await service.machines.stop(pod.name, service.me)
        assert "stop" not in [action.verb for action in await service.upkeep.audit()]
        assert (await service.machines.stop(node.name, service.me)).status is Status.STOPPED


async def test_auto_stop_warns_only_of_what_it_can_stop():
    world = World()
    world.set("idle", auto_stop=True, after="1h")
    node, _ = await node_and_pod(world)
    await asyncio.sleep(2 * HOUR)
    [warning] = [notice for notice in await Front(world).run() if isinstance(notice, StopWarning)]
    assert names(warning.assessments) == [node.name]


async def test_a_spot_node_is_neither_stopped_nor_started():
    world = World()
    world.tpu.set_stock(ZONE, 1, world.now)
    [node] = (await world.hunt(f"v3-8 {ZONE} --spot")).machines
    async with world.process() as service:
        with pytest.raises(UsageError, match=r"is a Spot TPU.*delete it"):
            await service.machines.stop(node.name, service.me)
        world.tpu.preempt(node.name, world.now)
        await asyncio.sleep(60)
        with pytest.raises(UsageError, match=r"is a Spot TPU.*hunt for another"):
            await service.machines.start(node.name, service.me)
        preempted = await service.machines.get(node.name)
    for machine in (node, preempted):
        assert [each["text"]["text"] for each in buttons(machine)["elements"]] == ["Delete"]


async def test_the_owner_of_a_preempted_spot_node_is_not_told_to_start_it():
    office = Office(world := World())
    world.tpu.set_stock(ZONE, 1, world.now)
    [node] = (await world.hunt(f"v3-8 {ZONE} --spot --owner U0ANN")).machines
    world.tpu.preempt(node.name, world.now)
    async with office.bot():
        assert "Press Start" not in (await office.ann.sees("cannot be started again")).text
