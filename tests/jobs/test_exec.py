"""Jobs on a machine that somebody named. On simulated machines, on virtual time."""

# ruff: noqa: F811

import asyncio

import pytest

from hunter.errors import HunterError, UsageError
from hunter.jobs.options import JobOptions
from tests.bot.office import Office
from tests.jobs.test_jobs import ONE, guests, process, running  # noqa: F401
from tests.jobs.test_preemption import Listener, push_out, statuses, trainer  # noqa: F401
from tests.world import SINGAPORE, virtual_time

pytestmark = virtual_time


async def win_dev(guests):
    world = guests.world
    world.set("defaults", timeout="10m")
    return (await world.hunt(f"{ONE} --name dev --key Nightly")).machines[0]


async def test_a_stopped_machine_is_started_and_a_list_leaves_it_running(world, tmp_path, guests):
    dev = await win_dev(guests)
    async with process(guests) as service:
        await service.machines.stop(dev.name, service.me)
        (tmp_path / "runs").write_text("a\nb\n")
        items = await service.exec("dev", ["train"], each=tmp_path / "runs")
        assert [(item.state, item.machine) for item in items] == [("done", dev.name)] * 2
        await asyncio.sleep(300)
        assert statuses(world) == {dev.name: "running"} and len(world.history()) == 1


async def test_nothing_is_rented_for_a_machine_that_does_not_start(world, guests):
    dev = await win_dev(guests)
    async with process(guests) as service:
        await service.machines.stop(dev.name, service.me)
        world.stock([dev.offering.zone], 0)
        with pytest.raises(HunterError, match="could not be started"):
            await service.exec("dev", ["train"], rm=True)
        assert statuses(world) == {dev.name: "stopped"}


async def test_rm_deletes_after_earlier_jobs_unless_their_results_are_not_here(world, guests):
    dev = await win_dev(guests)
    async with process(guests) as service:
        await service.exec("dev", ["train"])
        guests.forgets = lambda item: True
        with pytest.raises(HunterError, match="no out to fetch"):
            await service.exec("dev", ["train"], fetch=["out"])
        await service.exec("dev", ["train"], rm=True)
        await asyncio.sleep(300)
        assert statuses(world) == {dev.name: "stopped"}
        await service.jobs.attach(3, service.me, Listener(), fetch=["other"])
        await service.exec("dev", ["train"], rm=True)
        await world.holds_only([])


async def test_rm_deletes_nothing_if_the_command_never_ran(world, guests):
    dev = await win_dev(guests)
    async with process(guests) as service:
        guests.behave = lambda item: (1, 1)
        with pytest.raises(HunterError, match="--setup failed"):
            await service.exec("dev", ["train"], setup="false", rm=True)
        await world.holds_only([dev])


async def test_rm_leaves_a_machine_that_another_job_is_using(world, guests):
    dev = await win_dev(guests)
    async with process(guests) as service:
        guests.behave = lambda item: (1000, 0)
        long = asyncio.ensure_future(service.exec("dev", ["train"]))
        await running(guests)
        guests.behave, listener = lambda item: (1, 0), Listener()
        checked = await service.check_exec("dev", JobOptions(["true"], rm=True))
        assert (await service.jobs.run(checked, service.me, listener)).exit_code == 0
        assert listener.warnings == [f"{dev.name} is not deleted, as job 2 is using it."]
        assert (await long)[0].state == "done" and statuses(world) == {dev.name: "running"}


async def test_it_runs_on_a_machine_of_another_journal_by_its_name_or_key(world, guests):
    dev = await win_dev(guests)
    await asyncio.sleep(120)  # for listings to show it
    async with world.elsewhere().process() as other:
        for name in ("dev", "Nightly", dev.name):
            assert (await guests.install(other).exec(name, ["train"]))[0].machine == dev.name


async def test_a_short_name_must_fit_just_one_of_ones_own(world, guests):
    dev = await win_dev(guests)
    async with process(guests) as service:
        await world.hunt(f"{ONE} --name dev --owner bob")
        assert await service.machines.short_names(service.me) in (["dev", "Nightly"], ["Nightly", "dev"])
        [second] = (await world.hunt(f"{ONE} --name dev")).machines
        assert await service.machines.short_names(service.me) == ["Nightly"]
        with pytest.raises(UsageError, match="fits several"):
            await service.machines.full_name("dev", service.me)
        world.gce.remove(second.name, world.now)
        await asyncio.sleep(120)
        assert await service.machines.full_name("dev", service.me) == dev.name
        with pytest.raises(UsageError, match="no machine named"):
            await service.delete("dev")


async def test_slack_takes_a_short_name_but_not_to_delete(world):
    world.stock(SINGAPORE)
    office = Office(world)
    [machine] = (await world.hunt(f"{ONE} --name dev --owner U0ANN")).machines
    async with office.bot():
        assert machine.name in (await office.ann.ask("/gpu stop Dev")).text
        assert "no machine named" in (await office.bob.ask("/gpu stop dev")).text
        assert "no machine named" in (await office.ann.ask("/gpu delete dev")).text


async def test_after_a_move_both_machines_stay_and_are_named(world, trainer):
    dev = await win_dev(trainer)
    world.set("defaults", timeout="2h")
    async with process(trainer) as service:
        checked = await service.check_exec("dev", JobOptions(["train"], fetch=["out"]))
        job = asyncio.ensure_future(service.jobs.run(checked, service.me, Listener()))
        await push_out(world, trainer, after_s=60)
        outcome = await job
    copy = trainer.runs[-1].machine
    await asyncio.sleep(300)
    assert outcome.exit_code == 0 and statuses(world) == {dev.name: "stopped", copy: "running"}
    assert {machine.name for machine in outcome.snapshot.machines} == {dev.name, copy}


async def test_the_job_that_rented_a_machine_does_not_delete_it_once_exec_has_moved_it(world, trainer):
    world.set("defaults", timeout="2h")
    async with process(trainer) as service:
        [item] = await service.run(f"{ONE} --name dev", ["train"])
        trainer.runs.clear()
        job = asyncio.ensure_future(service.exec("dev", ["train"]))
        await push_out(world, trainer, after_s=60)
        await job
        await service.jobs.attach(1, service.me, Listener())
        await asyncio.sleep(300)
    assert statuses(world) == {item.machine: "stopped", trainer.runs[-1].machine: "running"}


async def test_two_jobs_on_a_machine_that_moves_share_one_copy(world, trainer):
    dev = await win_dev(trainer)
    world.set("defaults", timeout="2h")
    async with process(trainer) as first, process(trainer) as second:
        jobs = asyncio.gather(first.exec("dev", ["train"]), second.exec("dev", ["train"]))
        await push_out(world, trainer, after_s=60)
        [one], [other] = await jobs
        await asyncio.sleep(300)
    assert (one.state, other.state, other.machine) == ("done", "done", one.machine)
    assert statuses(world) == {dev.name: "stopped", one.machine: "running"}


async def test_a_machine_is_not_deleted_under_the_exec_of_another_journal(world, guests):
    async with process(guests) as service, world.elsewhere().process() as other:
        guests.behave = lambda item: (1000, 0)
        first = asyncio.ensure_future(service.run(f"{ONE} --name dev", ["train"], rm=True))
        await running(guests)
        await asyncio.sleep(120)  # for listings to show it
        guests.behave = lambda item: (2000, 0)
        [item] = await guests.install(other).exec("dev", ["train"], rm=True)
        await first
        assert item.state == "done"
        await asyncio.sleep(300)
    assert world.alive() == []
