"""The mark, machines that switch themselves off, and commands that hide nothing."""

import asyncio
import sqlite3
from dataclasses import replace

import pytest

from hunter.clouds.transport import Call
from hunter.demo.compute.guest import metadata
from hunter.errors import HunterError, UnsettledError, UsageError
from hunter.model import Status
from hunter.watch.reports.wording import if_hunter_dies
from tests.simulated.network import Fault
from tests.torture.process import SkewedClock
from tests.world import ANN, SINGAPORE, begin, ended, virtual_time

pytestmark = virtual_time
ZONE, RACE = SINGAPORE[0], "l4 asia-southeast1 --parallel all"


@pytest.fixture(autouse=True)
def guests(world):
    world.gce.settings.guest_script = True
    for zone in SINGAPORE:
        world.gce.set_stock(zone, 9, 0)


def statuses(world):
    return sorted(machine.status for machine in world.alive())


@pytest.mark.parametrize("text", [RACE, "tpu-v3-8 us-central1-b", "l4 vast"])
async def test_a_restored_journal_keeps_the_winner(world, text):
    world.vast.add_host(1, gpu_name="L4")
    world.tpu.set_stock("us-central1-b", 1, world.now)
    async with world.process() as service:
        hunt = await begin(service, text)
        await asyncio.sleep(5)
        world.disk.db.backup(backup := sqlite3.connect(":memory:"))
        [winner] = (await ended(service, hunt)).machines
    backup.backup(world.disk.db)
    await world.cleanup()
    await world.holds_only([winner])


async def test_a_bot_restored_in_mid_hunt_buys_no_other(world):
    async with world.process(crash=True) as service:
        hunt = await begin(service, f"l4 {ZONE} --timeout 1h", ANN)
        await asyncio.sleep(5)
        world.disk.db.backup(backup := sqlite3.connect(":memory:"))
        [winner] = (await ended(service, hunt)).machines
        await service.upkeep.settle()
    backup.backup(world.disk.db)
    async with world.process() as service:
        await service.upkeep.serve_bot()
        assert [each.name for each in (await ended(service, hunt)).machines] == [winner.name]
    assert len(world.history()) == 1


async def test_a_dead_hunters_machines_switch_off_and_are_surplus_however_old(world):
    [kept] = (await world.hunt(f"l4 {ZONE}")).machines
    async with world.process(crash=True) as service:
        await begin(service, RACE)
        await asyncio.sleep(5)
    await asyncio.sleep(1000)
    assert statuses(world) == [Status.RUNNING] + [Status.STOPPED] * 3
    async with world.process(crash=True) as service:
        shown = (await service.machines.list()).unsettled
    assert [(each.status, each.why_off) for each in shown] == [(Status.STOPPED, "unclaimed")] * 3
    await asyncio.sleep(8 * 3600)
    assert not (await world.cleanup()).doubtful
    await world.holds_only([kept])


async def test_a_machine_that_a_person_shut_down_is_doubtful(world):
    async with world.process(crash=True) as service:
        await begin(service, f"l4 {ZONE}")
        await asyncio.sleep(5)
    await asyncio.sleep(100)
    world.gce.shut_down(name := world.alive()[0].name, world.now)
    await asyncio.sleep(8 * 3600)
    assert [each.name for each in (await world.cleanup()).doubtful] == [name]


async def test_a_set_that_is_still_filling_stays_on(world):
    world.set("gce", unclaimed_after="30s")
    creates = iter([None, *[Fault("create", "drop")] * 10])
    world.network.chaos = lambda kind: next(creates, None) if kind == "create" else None
    machines = (await world.hunt(f"l4 {ZONE} --count 2 --same-zone")).machines
    first, second = sorted(each.up_at for each in world.history())
    assert second - first > 30 and [each.stopped_at for each in machines] == [None, None]
    assert statuses(world) == [Status.RUNNING] * 2


async def test_a_late_mark_fails_the_command_and_the_next_process_starts_the_machine(world):
    world.gce.settings.denied = ["compute.instances.setMetadata"]
    async with world.process(crash=True) as service:
        await service.hunt(f"l4 {ZONE}")
        with pytest.raises(UnsettledError, match=r"switches itself off in .*setMetadata"):
            await service.upkeep.settle(timeout_s=30)
    await asyncio.sleep(1000)
    assert statuses(world) == [Status.STOPPED]
    world.gce.settings.denied = []
    await world.cleanup()
    await asyncio.sleep(3600)
    assert statuses(world) == [Status.RUNNING]


async def test_idle_stop_waits_for_keep_and_keep_alive_leaves_it_stopped(world):
    async with world.process() as service:
        [machine] = (await service.hunt(f"l4 {ZONE} --spot --keep-alive --idle-stop 5m")).machines
        await service.machines.keep(machine.name, 3600, service.me)
        world.gce.set_use(machine.name, world.now, gpu_percent=0, cpu_percent=0)
        await asyncio.sleep(3500)
        assert statuses(world) == [Status.RUNNING]
        await asyncio.sleep(1000)
        [listed] = (await service.machines.list()).machines
    assert (statuses(world), listed.why_off) == ([Status.STOPPED], "idle")


async def test_idle_stop_rules_out_what_cannot_enforce_it(world):
    world.vast.add_host(1, gpu_name="L4")
    async with world.process() as service:

        async def plan(text):
            return await service.hunts.plan(service.hunts.parse(text, service.me), service.me)

        with pytest.raises(UsageError, match="omit --idle-stop"):
            await plan("tpu-v3-8 us-central1 --spot --idle-stop 1h")
        mixed = await plan(f"l4 vast {ZONE} --idle-stop 1h")
        assert set(mixed.providers) == {"gce", "vast"}
        assert "off after 15m, for about $0.2" in if_hunter_dies(mixed.offerings)
        assert "local SSD" in " ".join((await plan("h100:8 us-central1 --idle-stop 1h")).notes)


async def test_deletion_protection_withdraws_a_delete(world):
    [machine] = (await world.hunt(f"l4 {ZONE}")).machines
    world.gce.machine(machine.name, world.now).protected = True
    async with world.process() as service:
        with pytest.raises(HunterError, match="protected it against deletion"):
            await service.delete(machine.name)
    world.gce.machine(machine.name, world.now).protected = False
    await world.cleanup()
    await world.holds_only([machine])


async def test_cleanup_does_not_call_all_gone_while_another_process_cannot_delete(world):
    world.gce.settings.denied = ["compute.instances.delete"]
    async with world.process(crash=True) as racing, world.process() as other:
        await racing.hunt(RACE)
        await asyncio.sleep(30)
        assert len((await other.machines.list()).billing) == len(world.alive()) == 3
        with pytest.raises(UnsettledError, match=r"compute\.instances\.delete"):
            await other.upkeep.require_attended()


async def test_the_next_process_finishes_a_stop(world):
    [machine] = (await world.hunt(f"l4 {ZONE}")).machines
    world.network.chaos = lambda kind: Fault(kind, "drop") if kind == "stop" else None
    async with world.process(crash=True) as service:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(service.machines.stop(machine.name, service.me), 1)
    world.network.chaos = lambda kind: None
    assert statuses(world) == [Status.RUNNING]
    await world.cleanup()
    assert statuses(world) == [Status.STOPPED]


@pytest.mark.parametrize("lacks", ["stock", "quota"])
async def test_a_machine_that_cannot_start_after_a_late_mark_says_so_and_is_left(world, lacks):
    world.set("gce", unclaimed_after="20s")
    world.gce.settings.denied = ["compute.instances.setMetadata"]
    async with world.process(crash=True) as service:
        [machine] = (await service.hunt(f"l4 {ZONE}")).machines
        await asyncio.sleep(100)
    world.gce.settings.denied, world.gce.settings.gpu_quota = [], 0 if lacks == "quota" else 9
    world.stock([machine.offering.zone], 0 if lacks == "stock" else 9)
    async with world.process() as service:
        await service.upkeep.recover()
        await service.upkeep.settle(timeout_s=900)
        [down] = (await service.machines.list()).machines
        assert down.status is Status.STOPPED and f"`start {down.name}` tries again" in down.problem
        assert ("NVIDIA_L4" in down.problem) == (lacks == "quota")
        assert [action.verb for action in await service.upkeep.audit()].count("start") == 1
        world.gce.settings.gpu_quota = 9
        world.stock([machine.offering.zone])
        await ended(service, await service.machines.start(down.name, service.me))
        assert [each.problem for each in (await service.machines.list()).machines] == [None]


async def test_a_clock_that_is_behind_does_not_call_off_a_stop(world):
    [machine] = (await world.hunt(f"l4 {ZONE}")).machines
    (clock := SkewedClock(world.clock)).skew_s = -7200
    service = await world.start(clock)
    try:
        await service.machines.stop(machine.name, service.me)
    finally:
        await service.close()
    assert statuses(world) == [Status.STOPPED]


async def test_an_inherited_stop_leaves_a_machine_that_has_been_started_since(world):
    [machine] = (await world.hunt(f"l4 {ZONE}")).machines
    async with world.process(crash=True) as service:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(service.machines.stop(machine.name, service.me), 1)
    await asyncio.sleep(600)
    async with world.elsewhere().process() as service:
        await ended(service, await service.machines.start(machine.name, service.me))
    await world.cleanup()
    assert statuses(world) == [Status.RUNNING]


async def test_an_outbid_machine_that_is_stopped_does_not_resume(world):
    host = world.vast.add_host(1, gpu_name="L4")
    [machine] = (await world.hunt("l4 vast --spot")).machines
    world.vast.preempt(machine.name, world.now)
    async with world.process() as service:
        await service.machines.stop(machine.name, service.me)
    world.vast.set_stock(host.zone, 1, world.now)
    await asyncio.sleep(600)
    assert statuses(world) == [Status.STOPPED]


async def test_an_old_duplicate_that_somebody_has_just_restarted_is_doubtful(world):
    async with world.process(crash=True) as service:
        await begin(service, f"l4 {ZONE}")
        await asyncio.sleep(5)
    await asyncio.sleep(8 * 3600)
    name = world.alive()[0].name
    path = f"/compute/v1/projects/acme-ml/zones/{ZONE}/instances/{name}/start"
    assert world.gce.handle(Call("POST", path), world.now).status == 200
    await asyncio.sleep(300)
    assert [each.name for each in (await world.cleanup()).doubtful] == [name]


async def test_a_refused_delete_is_still_trouble_after_another_process_stops_it(world):
    [machine] = (await world.hunt(f"l4 {ZONE}")).machines
    world.gce.settings.denied = ["compute.instances.delete"]
    async with world.process(crash=True) as bot, world.process() as other:
        with pytest.raises(UnsettledError):
            await bot.delete(machine.name)
        await other.machines.stop(machine.name, other.me)
        await asyncio.sleep(90)
        assert "compute.instances.delete" in "".join(await bot.upkeep.cloud_trouble())


async def test_a_protected_duplicate_is_marked_and_sent_no_command(world):
    world.set("slack", allow_commands=True)
    async with world.process() as service:
        request = replace(service.hunts.parse(RACE, ANN), command="./train")
        [hunt] = await service.hunts.begin([request], ANN)
        await asyncio.sleep(5)
        for each in world.history():
            world.gce.machine(each.name, world.now).protected = True
        await ended(service, hunt)
    await asyncio.sleep(3600)
    assert statuses(world) == [Status.RUNNING] * 3
    written = [metadata(world.gce.machine(each.name, world.now)) for each in world.alive()]
    assert sum("hunter-command" in items for items in written) == 1


@pytest.mark.parametrize("other", ["--owner bob", "--key k"])
async def test_a_copy_of_the_journal_gives_no_machine_to_another_hunt_with_its_id(world, other):
    await world.cleanup()
    world.disk.db.backup((copy := world.elsewhere()).disk.db)
    own = await world.hunt(f"l4 {ZONE}")
    [theirs] = (await copy.hunt(f"l4 {ZONE} {other}")).machines
    await world.cleanup()
    async with world.process() as service:
        assert (await service.deleting.of_hunt(theirs.hunt_id)).resources == own.machines
        assert (await service.machines.get(theirs.name)).owner == theirs.owner
