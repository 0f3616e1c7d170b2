"""The guards on marks and stops, one test for each."""

import asyncio
import sqlite3
from contextlib import suppress
from types import SimpleNamespace

import pytest

from hunter.clouds.transport import Reply
from hunter.demo.compute.guest import fields
from hunter.errors import CloudError, UnsettledError
from hunter.journal import duties, machines
from hunter.model import Status
from tests.simulated.network import Fault
from tests.torture.process import SkewedClock
from tests.world import ANN, begin, ended, virtual_time

pytestmark = virtual_time
ZONE = "us-central1-a"
ONE, SET_METADATA = f"l4 {ZONE}", "compute.instances.setMetadata"


@pytest.fixture(autouse=True)
def guests(world):
    world.gce.settings.guest_script = True
    world.gce.set_stock(ZONE, 9, 0)


def statuses(world):
    return [machine.status for machine in world.alive()]


def mark(world, machine):
    return fields(world.gce.machine(machine.name, world.now), "hunter-mark")


def back_up(world):
    world.disk.db.backup(backup := sqlite3.connect(":memory:"))
    return lambda: backup.backup(world.disk.db)


async def left_unmarked(world):
    world.gce.settings.denied = [SET_METADATA]
    async with world.process(crash=True) as service:
        [machine] = (await service.hunt(ONE)).machines
    world.gce.settings.denied = []
    return machine


async def test_a_refused_stop_is_said_once_and_not_tried_again(world):
    [machine] = (await world.hunt(ONE)).machines
    world.gce.settings.denied = ["compute.instances.stop"]
    async with world.process() as service:
        with pytest.raises(CloudError, match=r"was not stopped.*compute\.instances\.stop"):
            await service.machines.stop(machine.name, service.me)
        assert not (await service.machines.get(machine.name)).parked
        world.gce.settings.denied = []
        await asyncio.sleep(120)
        assert statuses(world) == [Status.RUNNING]
        await service.machines.keep(machine.name, 3600, service.me)  # does not give up for the old refusal
        assert "keep" in mark(world, machine)


async def test_a_stop_that_keeps_failing_fails_the_command_on_any_cloud(world):
    world.vast.add_host(1, gpu_name="L4")
    [machine] = (await world.hunt("l4 vast")).machines
    world.networks["vast"].faults.append(Fault("stop", "refuse", 999))
    world.set("limits", settle_timeout="50s")
    async with world.process(crash=True) as service, world.process(crash=True) as other:
        with pytest.raises(UnsettledError, match="Cannot stop it"):
            await service.machines.stop(machine.name, service.me)
        with pytest.raises(UnsettledError, match="not confirmed stopped"):
            await other.upkeep.settle([machine.hunt_id], timeout_s=1)


async def test_a_stop_that_is_dropped_during_its_look_is_not_sent(world):
    [machine] = (await world.hunt(ONE)).machines
    async with world.process() as service:
        with suppress(TimeoutError):
            await asyncio.wait_for(service.machines.stop(machine.name, service.me), 0.02)
        await (await world.disk.journal(world.clock)).write(duties.drop, machine.id, "stop")
        await asyncio.sleep(120)
    assert statuses(world) == [Status.RUNNING]


async def test_a_clock_that_is_behind_does_not_take_an_old_stop_for_this_one(world):
    [machine] = (await world.hunt(ONE)).machines
    (clock := SkewedClock(world.clock)).skew_s = -7200
    service = await world.start(clock)
    try:
        await service.machines.stop(machine.name, service.me)
        await ended(service, await service.machines.start(machine.name, service.me))
        await service.machines.stop(machine.name, service.me)
    finally:
        await service.close()
    assert statuses(world) == [Status.STOPPED]


async def test_a_duty_that_another_process_took_over_is_left_to_it(world):
    [machine] = (await world.hunt(ONE)).machines
    world.gce.settings.denied = [SET_METADATA]
    async with world.process(crash=True) as service:
        await service.machines.keep(machine.name, 3600, service.me)
        await (await world.disk.journal(world.clock)).write(duties.add, machine.id, "mark", "another")
        await asyncio.sleep(60)
        world.gce.settings.denied = []
        await asyncio.sleep(60)
    assert "keep" not in mark(world, machine)


async def test_a_keep_made_as_the_last_one_ends_is_written_too(world):
    async def slow_for_duties(job):
        result = await world.disk.run(job)
        await asyncio.sleep(5 * asyncio.current_task().get_name().startswith("mark"))
        return result

    [machine] = (await world.hunt(ONE)).machines
    service = await world.start(connection=SimpleNamespace(run=slow_for_duties))
    try:
        await service.machines.keep(machine.name, 60, service.me)
        await asyncio.sleep(7)
        until = (await service.machines.keep(machine.name, 7200, service.me)).quiet_until
    finally:
        await service.close()
    assert int(mark(world, machine)["keep"]) == round(until)


async def test_a_mark_for_a_machine_that_has_gone_is_given_up(world):
    world.gce.remove((await left_unmarked(world)).name, world.now)
    await world.cleanup()
    await world.holds_only([])


async def test_a_not_found_from_a_mark_proves_nothing(world):
    machine = await left_unmarked(world)
    text = f"The resource 'projects/acme-ml/zones/{ZONE}/instances/{machine.name}' was not found"
    missing = Reply(404, {"error": {"message": text, "errors": [{"reason": "notFound", "message": text}]}})
    world.network.faults.append(Fault("mark", "refuse", reply=missing))
    async with world.process() as service:
        await service.upkeep.recover()
    assert mark(world, machine)
    await world.holds_only([machine])


async def test_a_late_mark_does_not_start_what_a_person_shut_down(world):
    world.gce.shut_down((await left_unmarked(world)).name, world.now)
    await asyncio.sleep(1000)
    await world.cleanup()
    assert statuses(world) == [Status.STOPPED]


async def test_a_keep_does_not_start_what_has_just_switched_itself_off(world):
    machine = await left_unmarked(world)
    while statuses(world) != [Status.STOPPED]:
        await asyncio.sleep(10)
    async with world.process() as service:
        await service.machines.keep(machine.name, 3600, service.me)
    assert statuses(world) == [Status.STOPPED]


async def test_a_protected_duplicate_that_switched_itself_off_stays_off(world):
    async with world.process(crash=True) as service:
        await begin(service, ONE)
        await asyncio.sleep(5)
    await asyncio.sleep(1200)
    world.gce.machine(world.alive()[0].name, world.now).protected = True
    await world.cleanup()
    assert statuses(world) == [Status.STOPPED]


async def test_a_failed_mark_is_only_a_warning_where_nothing_switches_off(world):
    world.set("gce", unclaimed_after="never")
    world.gce.settings.denied = [SET_METADATA]
    async with world.process() as service:
        await service.hunt(ONE)
        await asyncio.wait_for(service.upkeep.settle(), 10)
        assert await service.upkeep.cloud_trouble() == []


async def test_a_machine_that_is_to_be_deleted_is_not_marked(world):
    machine = await left_unmarked(world)
    world.gce.settings.denied = ["compute.instances.delete"]
    async with world.process(crash=True) as service:
        with pytest.raises(UnsettledError):
            await service.delete(machine.name)
        await service.upkeep.recover()
        await asyncio.sleep(10)
    assert not mark(world, machine)


async def test_a_mark_does_not_save_what_a_person_deletes(world):
    [machine] = (await world.hunt(ONE)).machines
    async with world.process() as service:
        await service.delete(machine.name)
    assert not world.alive()


async def restored_in_mid_hunt(world):
    async with world.process() as service:
        hunt = await begin(service, f"{ONE} --timeout 1h", ANN)
        await asyncio.sleep(5)
        restore = back_up(world)
        await ended(service, hunt)
    restore()
    return hunt


async def test_a_restored_bot_finds_the_mark_without_a_listing(world):
    await restored_in_mid_hunt(world)
    world.network.faults.append(Fault("list", "drop", 99))
    async with world.process() as service:
        await service.hunts.resume_all()
        await asyncio.sleep(30)
        assert "spare" in [action.verb for action in await service.upkeep.audit()]


async def test_an_inherited_attempt_is_not_given_up_without_a_look(world):
    hunt = await restored_in_mid_hunt(world)
    world.network.chaos = lambda kind: Fault(kind, "drop")
    async with world.process(crash=True) as service:
        await service.hunts.resume_all()
        await service.hunts.cancel(hunt.id, ANN)
        await asyncio.sleep(10)
        assert [each.state for each in (await service.upkeep.open_work())[1]] == ["pending"]


async def test_a_restored_hunt_gets_its_later_machines_with_their_indexes(world):
    world.stock([ZONE], 0)
    async with world.process() as service:
        hunt = await begin(service, f"{ONE} --count 2 --timeout 1h", ANN)
        restore = back_up(world)
        world.stock([ZONE])
        first, second = sorted((await ended(service, hunt)).machines, key=lambda each: each.index)
    world.gce.remove(first.name, world.now)
    restore()
    await world.cleanup()
    async with world.process() as service:
        [found] = (await service.machines.list()).machines
    assert (found.name, found.hunt_id, found.index) == (second.name, hunt.id, 1)


async def test_a_restored_journal_lists_a_later_machine_and_gives_it_to_no_newer_hunt(world):
    await world.cleanup()
    restore = back_up(world)
    [old] = (await world.hunt(ONE)).machines
    restore()
    await asyncio.sleep(600)
    [new] = (await world.hunt(ONE)).machines
    async with world.process() as service:
        listed = (await service.machines.list(team=True)).machines
    assert {each.name: each.hunt_id for each in listed} == {old.name: None, new.name: old.hunt_id}


async def test_another_journals_marked_machine_is_not_taken_back(world):
    await world.elsewhere().hunt(ONE)
    async with world.process() as service:
        [stray] = (await service.upkeep.find_others()).strays
    assert (
        await (await world.elsewhere().disk.journal(world.clock)).write(machines.recover_marked, stray)
        is None
    )


async def test_a_stop_that_a_preempted_tpu_refuses_is_not_repeated(world):
    world.tpu.set_stock("us-central1-b", 1, world.now)
    async with world.process() as service:
        [machine] = (await service.hunt("tpu-v3-8 us-central1-b")).machines
        world.tpu.preempt(machine.name, world.now)
        with pytest.raises(CloudError, match=r"was not stopped.*PREEMPTED"):
            await service.machines.stop(machine.name, service.me)


async def test_a_stop_whose_operation_fails_is_said_and_sent_again(world):
    async with world.process() as service:
        [machine] = (await service.hunt(ONE)).machines
        world.gce.settings.internal_errors = {"stop": 999}
        stopping = asyncio.create_task(service.machines.stop(machine.name, service.me))
        await asyncio.sleep(90)
        assert "Cannot stop it" in (await service.machines.get(machine.name)).problem
        world.gce.settings.internal_errors = {}
        assert (await stopping).status is Status.STOPPED
