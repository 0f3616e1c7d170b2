import asyncio

import pytest

from hunter.errors import UnsettledError, UsageError
from hunter.model import HuntState, Status
from tests.world import begin, ended, virtual_time

pytestmark = virtual_time
ZONE = "us-east4-a"


@pytest.fixture
async def service(world):
    world.stock([ZONE])
    async with world.process(crash=True) as service:
        yield service


async def win(service, text=f"l4 {ZONE}"):
    return (await service.hunt(text)).machines[0]


async def test_start_hunts_for_the_same_machine(world, service):
    machine = await win(service)
    assert (await service.machines.stop(machine.name, service.me)).status is Status.STOPPED
    world.stock([ZONE], 0)
    world.gce.schedule_stock(ZONE, 1, world.now + 100)
    result = await ended(service, await service.machines.start(machine.name, service.me))
    assert [(m.name, m.status) for m in result.machines] == [(machine.name, Status.RUNNING)]
    outcomes = [attempt.outcome for attempt in await service.hunts.attempts(result.hunt.id)]
    assert outcomes == ["stockout"] * 3 + ["won"]


@pytest.mark.parametrize("how", ["timeout", "cancel in flight"])
async def test_a_start_that_does_not_win_leaves_it_stopped_and_whole(world, service, how):
    machine = await win(service)
    await service.machines.stop(machine.name, service.me)
    world.stock([ZONE], int(how != "timeout"))
    hunt = await service.machines.start(machine.name, service.me, timeout_s=100)
    await asyncio.sleep(5)
    if how != "timeout":
        await service.hunts.cancel(hunt.id, service.me)
    assert (await ended(service, hunt)).hunt.won == 0
    await service.upkeep.settle()
    assert [(m.name, m.status) for m in world.alive()] == [(machine.name, Status.STOPPED)]


async def test_list_follows_the_cloud_but_not_into_an_unreachable_zone(world, service):
    removed, stopped = await win(service), await win(service)
    world.stock(["us-east4-c"])
    hidden = await win(service, "l4 us-east4-c")
    world.gce.remove(removed.name, world.now)
    world.gce.shut_down(stopped.name, world.now)
    world.gce.settings.unreachable = ["us-east4-c"]
    await asyncio.sleep(60)
    found = await service.machines.list()
    assert [(m.name, m.status) for m in found.machines] == [
        (stopped.name, "stopped"),
        (hidden.name, "running"),
    ]
    assert hidden.name in found.problems[0]


async def test_adopting_makes_a_machine_ours_to_list_and_delete(world, service):
    world.gce.plant(ZONE, "notebook", {"team": "ml"}, world.now)
    _, warning = await service.machines.adopt("notebook", "U0BOB", service.me)
    assert (warning, world.alive()[0].labels["team"]) == (None, "ml")
    assert [m.name for m in (await service.machines.list("U0BOB")).machines] == ["notebook"]
    with pytest.raises(UsageError, match="already"):
        await service.machines.adopt("notebook", "U0ANN", service.me)
    await service.delete("notebook")
    assert not world.alive()


async def test_a_prefix_goes_by_the_journal_and_cancels_the_hunts(world, service):
    world.gce.plant(ZONE, "sweep-of-a-colleague", {}, world.now)
    fleet = await service.hunt(f"l4 {ZONE} --name sweep --count 2 --spot --keep-alive")
    waiting, other = await begin(service, "l4 us-east4-c --name sweep-b"), await win(service)
    selection = await service.deleting.with_prefix("sweep")
    assert [hunt.id for hunt in selection.hunts] == [fleet.hunt.id, waiting.id]
    await service.deleting.confirm(await service.deleting.delete(selection, service.me))
    assert (await ended(service, waiting)).hunt.state is HuntState.CANCELLED
    await service.upkeep.settle()
    assert sorted(m.name for m in world.alive()) == [other.name, "sweep-of-a-colleague"]


async def test_a_refused_delete_is_said_at_once(world, service):
    machine = await win(service)
    world.gce.settings.denied = ["compute.instances.delete"]
    began = world.now
    with pytest.raises(UnsettledError, match=r"compute\.instances\.delete"):
        await service.delete(machine.name)
    assert world.now - began < 5


@pytest.mark.parametrize("typed", [slice(None, 4), slice(1, None)])
async def test_a_misspelt_name_gets_a_suggestion(service, typed):
    machine = await win(service)
    with pytest.raises(UsageError, match=f"Did you mean {machine.name}"):
        await service.delete(machine.name[typed])


async def test_later_calls_go_to_the_stored_project(world, service):
    machine = await win(service)
    world.set("gce", project="another-project")
    calls = world.network.watch()
    async with world.process() as later:
        await later.delete(machine.name)
    assert {seen.call.path.split("/")[4] for seen in calls} == {"acme-ml"}


async def test_an_index_is_given_out_again_only_to_a_replacement(world, service):
    world.stock([ZONE], 1)
    text = f"l4 {ZONE} --count 2 --key shards"
    hunt = await begin(service, text)
    await asyncio.sleep(50)
    await service.delete((await service.machines.list()).machines[0].name)
    assert [machine.index for machine in (await ended(service, hunt)).machines] == [1]
    world.stock([ZONE], 1)
    assert [machine.index for machine in (await service.hunt(text)).machines] == [1, 0]


@pytest.mark.parametrize("gap_s", [0, 3, 20])
async def test_a_cancelled_start_does_not_undo_a_later_one(world, service, gap_s):
    machine = await win(service)
    await service.machines.stop(machine.name, service.me)
    first = await service.machines.start(machine.name, service.me)
    await asyncio.sleep(5)
    await service.hunts.cancel(first.id, service.me)
    await asyncio.sleep(gap_s)
    await service.machines.start(machine.name, service.me)
    calls = world.network.watch()
    await asyncio.sleep(200)
    assert [m.status for m in world.alive()] == [Status.RUNNING]
    assert "stop" not in {seen.kind for seen in calls}
