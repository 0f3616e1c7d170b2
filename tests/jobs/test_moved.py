"""What a copy inherits, and what becomes of its original. On simulated machines, on virtual time."""
# ruff: noqa: F811

import asyncio

import pytest

from hunter.jobs.options import JobOptions
from hunter.journal import jobs
from tests.jobs.guests import attach, run
from tests.jobs.test_jobs import ONE, guests, process, running  # noqa: F401
from tests.jobs.test_moving import _images, stopped_box, until  # noqa: F401
from tests.jobs.test_preemption import Listener, statuses, trainer  # noqa: F401
from tests.simulated.compute import Delay
from tests.world import SINGAPORE, ended, virtual_time

pytestmark = virtual_time


async def exec_through_a_move(world, trainer, service, name):
    checked = await service.check_exec(name, JobOptions(["train"], fetch=["out"]))
    job = asyncio.ensure_future(service.jobs.run(checked, service.me, heard := Listener()))
    await running(trainer, len(trainer.runs) + 1)
    await asyncio.sleep(60)
    trainer.take(name, "preempted")
    world.stock([world.gce.machine(name, world.now).zone], 0)
    assert (await job).exit_code == 0
    assert "has moved to" in heard.warnings[-1]
    await service.upkeep.settle()
    return trainer.runs[-1].machine


@pytest.mark.parametrize("where", ["here", "elsewhere"])
async def test_keep_alive_leaves_a_machine_that_exec_has_moved(world, trainer, where):
    async with (world if where == "here" else world.elsewhere()).process() as keeper:
        [old] = (await keeper.hunt(f"{ONE} --keep-alive")).machines
        await asyncio.sleep(120)
        async with process(trainer) as service:
            copy = await exec_through_a_move(world, trainer, service, old.name)
        world.stock(SINGAPORE)
        await asyncio.sleep(900)
    assert statuses(world) == {old.name: "stopped", copy: "running"}


async def test_an_earlier_job_does_not_delete_a_machine_that_exec_has_moved(world, trainer):
    async with process(trainer) as service:
        await run(service, ONE, fetch=("out",))
        old = trainer.runs[0].machine
        await service.delete(await exec_through_a_move(world, trainer, service, old))
        assert (await attach(service)).exit_code == 0
        await service.upkeep.settle()
    assert statuses(world) == {old: "stopped"}


async def test_the_old_disk_stays_if_the_cloud_takes_its_copy_before_that_is_at_work(world, trainer):
    async with process(trainer) as service:
        job = asyncio.create_task(run(service, f"{ONE} --for 9h --then delete"))
        await asyncio.sleep(1300)
        trainer.take(old := trainer.runs[0].machine, "stopped")
        world.stock([world.gce.machine(old, world.now).zone], 0)
        await job
        trainer.driver_at = world.now + 1e6
        await service.journal.write(jobs.run_again, await service.journal.read(jobs.get, 1))
        job = asyncio.create_task(attach(service, repeats=True))
        await until(lambda: any(each.name.startswith("l4-2") for each in world.alive()))
        await asyncio.sleep(150)
        [copy] = [each.name for each in world.alive() if each.name.startswith("l4-2")]
        world.stock(SINGAPORE, 0)
        trainer.take(copy, "preempted")
        await asyncio.sleep(600)
        job.cancel()
        await asyncio.wait([job])
    assert statuses(world)[old] == "stopped" and copy not in statuses(world)


async def test_a_copy_has_a_time_limit_if_its_original_had_a_fixed_end(world, trainer):
    async with process(trainer) as service:
        [old] = (await service.hunt(f"{ONE} --keep-alive --for 8h")).machines
        await service.machines.stop(old.name, service.me)
        world.stock([old.offering.zone], 0)
        [copy] = (await service.move(old.name)).machines
    assert copy.expires_at == pytest.approx(copy.started_at + 8 * 3600, abs=60)


@pytest.mark.parametrize("typed", ["", "--idle-stop 2h"])
async def test_a_copy_of_an_older_releases_machine_spares_its_ssd_unless_told(world, trainer, typed):
    world.set("defaults", idle_stop="1h")
    world.stock(["us-central1-a", "us-central1-c"])
    async with process(trainer) as service:
        old = await stopped_box(world, service, f"a100-80gb us-central1 --parallel 1 {typed}")
        world.disk.db.execute("UPDATE resources SET offering = json_remove(offering, '$.spares_ssd')")
        [copy] = (await service.move(old.name)).machines
        seen = await service._context.look(copy)
    assert copy.offering.idle_stop_s and seen.offering.spares_ssd == (not typed)


@pytest.mark.parametrize("where", ["here", "elsewhere"])
async def test_a_key_returns_the_copy_and_not_the_disk_that_was_left(world, trainer, where):
    text = f"{ONE} --key dev"
    async with process(trainer) as service:
        old = await stopped_box(world, service, text)
        [copy] = (await service.move(old.name)).machines
        await service.upkeep.settle()
    await asyncio.sleep(120)
    again = await (world if where == "here" else world.elsewhere()).hunt(text)
    assert [machine.name for machine in again.machines] == [copy.name]


@pytest.mark.parametrize("verb", ["stop", "delete"])
async def test_a_copy_gives_way_to_what_another_journal_asks_as_it_boots(world, trainer, verb):
    world.set("limits", retry_after="30m")  # so that no further start reads the mark in time
    async with process(trainer) as service, world.elsewhere().process() as laptop:
        old = await stopped_box(world, service)
        world.gce.settings.success = Delay(200)
        hunt = await service.machines.move(old.name, service.me)
        await until(lambda: len(world.alive()) > 1)
        await (laptop.delete(old.name) if verb == "delete" else laptop.machines.stop(old.name, laptop.me))
        assert not (await ended(service, hunt)).hunt.won
        await service.upkeep.settle()
    assert statuses(world) == ({} if verb == "delete" else {old.name: "stopped"})


async def test_a_key_returns_the_copy_that_another_journal_made(world, trainer):
    text = f"{ONE} --key dev"
    async with process(trainer) as service:
        old = await stopped_box(world, service, text)
    await asyncio.sleep(120)
    async with world.elsewhere().process() as other:
        [copy] = (await other.move(old.name)).machines
        await other.upkeep.settle()
    await asyncio.sleep(120)
    assert [machine.name for machine in (await world.hunt(text)).machines] == [copy.name]
