"""A disk follows the GPU. On simulated machines, on virtual time."""
# ruff: noqa: F811

import asyncio
import sqlite3

import pytest

from hunter.errors import NotAllowedError, UsageError
from hunter.jobs.assignment import Assignment, Follower
from hunter.jobs.moving import Mover
from hunter.journal import copies, jobs
from hunter.watch.reports import cost
from tests.jobs.guests import attach, cancel, run
from tests.jobs.test_jobs import ONE, guests, process, running, states  # noqa: F401
from tests.jobs.test_preemption import OUT, Listener, push_out, statuses, trainer  # noqa: F401
from tests.simulated.compute import Delay
from tests.world import ANN, BOB, SINGAPORE, begin, ended, virtual_time

pytestmark = virtual_time
IMAGE_S = 600


@pytest.fixture(autouse=True)
async def _images(world):
    world.gce.settings.image = Delay(IMAGE_S)
    yield
    assert not world.gce.images(world.now + 100)


def images(world):
    return world.gce.images(world.now)


async def until(condition):
    async with asyncio.timeout(7200):
        while not condition():
            await asyncio.sleep(1)


async def stopped_box(world, service, text="l4 asia-southeast1 --parallel 1", actor=None):
    """In a zone that has since sold out."""
    [machine] = (await ended(service, await begin(service, text, actor))).machines
    await service.upkeep.settle()
    await service.machines.stop(machine.name, service.me)
    world.stock([machine.offering.zone], 0)
    return machine


async def test_an_item_goes_on_in_another_zone_and_the_old_machine_goes_once_it_does(world, trainer):
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, follower=(heard := Listener()), fetch=("out",)))
        old, zone = await push_out(world, trainer)
        await asyncio.sleep(300)
        [image], sent = images(world), len(await service.hunts.attempts())
        assert image.body["storageLocations"] == ["asia-southeast1"]
        [listed] = (await service.machines.list()).unsettled
        assert listed.name == image.name and listed.offering.usd_per_hour == pytest.approx(100 * 0.05 / 730)
        await asyncio.sleep(300)
        assert len(await service.hunts.attempts()) == sent, "no start is sent while the image is made"
        new = await running(trainer, 2)
        await asyncio.sleep(200)
        assert statuses(world) == {new: "running"} and not images(world)
        outcome = await task
        report = await service.journal.read(cost.read, cost.last(86400, world.now))
    assert (outcome.exit_code, states(outcome)) == (0, [("done", 0, 2)])
    assert [(ran.machine, ran.resumed_s) for ran in trainer.runs] == [(old, 0), (new, 1200)]
    [copy] = outcome.snapshot.machines
    assert (copy.folder, copy.index) == (old, 0) and copy.offering.zone != zone
    assert any("5 to 10 minutes" in text for text in heard.warnings)
    [row] = [row for row in report.rows if row.accelerator == "image"]
    assert 0 < row.usd == row.disks_usd < 0.01 and not row.hours and not row.duplicates_usd


async def test_a_copy_moves_again_with_the_work_of_both(world, trainer):
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, **OUT))
        first, _ = await push_out(world, trainer)
        second = await running(trainer, 2)
        await asyncio.sleep(30)  # far less than limits.move_after
        trainer.take(second, "preempted")
        world.stock([world.gce.machine(second, world.now).zone], 0)
        third = await running(trainer, 3)
        assert (await service.machines.get(third)).folder == first
        assert (await task).exit_code == 0
    assert [ran.resumed_s for ran in trainer.runs] == [0, 1200, 1200]
    await world.holds_only([])


async def test_less_work_than_move_after_is_not_moved(world, trainer):
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, **OUT))
        await push_out(world, trainer, after_s=200)
        assert (await task).exit_code == 0
    assert not any(created.copy_of for created in world.history())


async def test_the_old_disk_stays_if_its_copy_never_runs_the_item(world, trainer):
    trainer.behave = lambda item: (3600, 0) if item else (5, len(trainer.runs))
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, setup="mount", **OUT))
        await running(trainer)
        await asyncio.sleep(1300)
        del trainer.named[old := trainer.runs[0].machine][next(iter(trainer.named[old]))]  # to run it again
        await push_out(world, trainer, after_s=0)
        outcome = await task
        machine = await service.machines.get(old)
    assert outcome.exit_code == 125 and old in [each.name for each in outcome.old_disks]
    assert list(statuses(world).values()) == ["stopped", "stopped"]
    with pytest.raises(sqlite3.IntegrityError, match="deletes no work"):
        world.disk.db.execute("UPDATE resources SET deleted_by_job = 1 WHERE id = ?", [machine.id])


async def test_the_image_is_thrown_away_if_the_machine_starts_first(world, trainer):
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, **OUT))
        old, zone = await push_out(world, trainer)
        world.stock(SINGAPORE, 0)
        await asyncio.sleep(3000)  # long past the wait for a disk that cannot move
        assert images(world) and (await service.hunts.get([1]))[0].hunt.state == "maintaining"
        world.stock([zone], 1)
        assert (await task).exit_code == 0
    assert [ran.machine for ran in trainer.runs] == [old, old]
    await world.holds_only([])


async def test_an_image_outlasts_the_creates_from_it(world, trainer):
    world.gce.settings.stockout, world.gce.settings.delete_while_creating = Delay(100), False
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, "l4 asia-southeast1 --spot --parallel all", **OUT))
        _, zone = await push_out(world, trainer)
        world.stock([next(each for each in SINGAPORE if each != zone)], 0)
        await running(trainer, 2)
        await asyncio.sleep(30)
        assert [each.status for each in images(world)] == ["READY"]
        await task


@pytest.mark.parametrize("after_s", [200, 690, 720])
async def test_after_a_kill_cleanup_leaves_no_image_and_attach_goes_on(world, trainer, after_s):
    async with trainer.world.process(crash=True) as service:
        task = asyncio.create_task(run(trainer.install(service), ONE, halts=False, **OUT))
        await push_out(world, trainer)
        await asyncio.sleep(after_s)
        await service.close(crash=True)
        while not task.done():
            task.cancel()
            await asyncio.sleep(0)
    await world.cleanup()
    assert not images(world)
    async with process(trainer) as service:
        assert (await attach(service)).exit_code == 0
    assert trainer.runs[1].resumed_s == 1200
    await world.holds_only([])


@pytest.mark.parametrize("refusal", ["create", "delete", "useReadOnly", "policy"])
async def test_a_refusal_is_told_once_and_the_job_waits_as_before(world, trainer, refusal):
    world.gce.settings.denied = [f"compute.images.{refusal}"]
    world.gce.settings.distrusts_own_images = refusal == "policy"
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, follower=(heard := Listener()), **OUT))
        await push_out(world, trainer)
        second = await running(trainer, 2)
        await asyncio.sleep(1300)
        trainer.take(second, "preempted")
        world.stock([world.gce.machine(second, world.now).zone], 0)
        assert (await task).exit_code == 0
    [told] = [text for text in heard.warnings if "cannot move" in text]
    assert "Fix:" in told and ("trust" if refusal == "policy" else f"compute.images.{refusal}") in told
    assert [ran.resumed_s for ran in trainer.runs] == [0, 0, 0]
    await world.holds_only([])


async def test_a_failed_image_is_made_again(world, trainer):
    world.gce.settings.internal_errors["image"] = 1
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, **OUT))
        await push_out(world, trainer)
        assert (await task).exit_code == 0 and trainer.runs[1].resumed_s == 1200


async def test_a_cancel_calls_the_move_off(world, trainer):
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, **OUT))
        old, _ = await push_out(world, trainer)
        await until(lambda: any(created.copy_of for created in world.history()))
        await cancel(service)
        await task
    assert statuses(world) == {old: "stopped"}


async def test_a_zone_that_has_preempted_twice_goes_last(world, trainer):
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, **OUT))
        old, zone = await push_out(world, trainer)
        world.stock([zone], 1)
        await running(trainer, 2)
        trainer.take(old, "preempted")
        world.stock([zone], 0)
        await until(lambda: images(world))
        world.stock([zone], 1)
        assert await running(trainer, 3) != old
        [_, move] = await service.hunts.recent()
        plan = await service._engine.plan(move.hunt.request)
        assert move.hunt.request.move.last == (zone,) and zone not in [each.zone for each in plan.offerings]
        await task


@pytest.mark.parametrize(("how", "rm"), [("stopped", True), ("preempted", True), ("preempted", False)])
async def test_attach_fetches_through_a_machine_with_no_gpu(world, trainer, how, rm):
    async with process(trainer) as service:
        await run(service, ONE, detach=True, fetch=("out",), rm=rm)
        await asyncio.sleep(3700)
        trainer.take(old := trainer.runs[0].machine, how)
        world.stock(SINGAPORE, 0)
        outcome = await attach(service)
    assert (outcome.exit_code, states(outcome)) == (0, [("done", 0, 1)]) and trainer.runs[0].fetched
    assert statuses(world) == ({} if rm else {old: "stopped"})


async def test_a_set_moves_together(world, trainer):
    async with process(trainer) as service:
        await run(service, "l4 asia-southeast1 --spot --count 2 --same-zone", detach=True, **OUT)
        await asyncio.sleep(1300)
        for ran in trainer.runs:
            trainer.take(ran.machine, "preempted")
        old = (await service.machines.list()).machines
        job = await service.journal.read(jobs.get, 1)
        assignment = Assignment(service._context, service._engine, job, Follower(), None, timeout_s=3600)
        new = await Mover(assignment, old).run()
        assert sorted(each.folder for each in new) == sorted(each.name for each in old)
        assert len({each.offering.zone for each in new} - {old[0].offering.zone}) == 1
        assert (await attach(service)).exit_code == 0
    assert [ran.resumed_s for ran in trainer.runs[2:]] == [1200, 1200]
    await world.holds_only([])


@pytest.mark.parametrize("when", ["imaging", "booting"])
async def test_a_stop_through_another_journal_ends_a_jobs_move(world, trainer, when):
    world.set("limits", retry_after="10m")  # so that no further start reads the mark in time
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, fetch=("out",)))
        old, _ = await push_out(world, trainer)
        await until(lambda: images(world))
        if when == "booting":
            await until(lambda: len(world.alive()) > 1)
        async with world.elsewhere().process() as laptop:
            await laptop.machines.stop(old, laptop.me)
        assert [item.ending for item in (await task).items] == ["stopped"]
    assert statuses(world) == {old: "stopped"} and len(trainer.runs) == 1


async def test_keep_alive_leaves_a_machine_that_another_journal_has_moved(world):
    world.stock(SINGAPORE)
    async with world.process() as service, world.elsewhere().process() as laptop:
        [old] = (await service.hunt("l4 asia-southeast1 --spot --keep-alive --parallel 1")).machines
        await service.upkeep.settle()
        world.gce.preempt(old.name, world.now)
        world.stock([old.offering.zone], 0)
        await asyncio.sleep(60)
        [copy] = (await ended(laptop, await laptop.machines.move(old.name, laptop.me))).machines
        await laptop.upkeep.settle()
        world.stock([old.offering.zone])
        await asyncio.sleep(900)
    assert statuses(world) == {old.name: "stopped", copy.name: "running"}


# A person's move


async def test_move_keeps_owner_key_and_settings_and_the_old_machine(world, trainer):
    text = "l4 asia-southeast1 --spot --key dev --owner bob --disk 200 --metadata topic=vision --for 9h"
    async with process(trainer) as service:
        old = await stopped_box(
            world, service, f"{text} --idle-stop 3h --service-account a@b.iam.gserviceaccount.com"
        )
        [new] = (await service.move(old.name, "asia-southeast1,", "us-east4")).machines
        await service.upkeep.settle()
        seen = await service._context.look(new)
    before, after = (world.gce.machine(each.name, world.now).body for each in (old, new))
    assert statuses(world) == {old.name: "stopped", new.name: "running"}
    assert (seen.mark.owner, seen.mark.key, seen.mark.idle_stop_s, seen.disk_gb) == ("bob", "dev", 10800, 200)
    assert {"key": "topic", "value": "vision"} in after["metadata"]["items"]
    assert all(before[key] == after[key] for key in ("scheduling", "serviceAccounts"))
    assert before["labels"]["hunter-key"] == after["labels"]["hunter-key"]


async def test_an_adopted_machine_moves_within_its_region(world, trainer):
    world.stock([*SINGAPORE[1:], "us-east4-a"])
    world.stock(SINGAPORE[:1], 0)
    world.gce.plant(SINGAPORE[0], "old-box", {"team": "vision"}, world.now)
    async with process(trainer) as service:
        await service.machines.adopt("old-box", "ann", service.me)
        await service.machines.stop("old-box", service.me)
        snapshot = await service.move("old-box")
    [new] = snapshot.machines
    assert {zone.region for zone in snapshot.zones} == {"asia-southeast1"} and new.owner == "ann"
    assert world.gce.machine(new.name, world.now).body["labels"]["team"] == "vision"
    assert not new.offering.stops_when_idle


async def test_an_old_machine_that_comes_up_late_is_stopped(world, trainer):
    async with process(trainer) as service:
        old = await stopped_box(world, service)
        hunt = await service.machines.move(old.name, service.me)
        await until(lambda: any(created.copy_of for created in world.history()))
        world.gce.settings.success = Delay(200)
        world.stock([old.offering.zone], 1)
        await until(lambda: world.gce.machine(old.name, world.now).status == "STAGING")
        [new] = (await ended(service, hunt)).machines
        await asyncio.sleep(400)
    assert statuses(world) == {old.name: "stopped", new.name: "running"}


@pytest.mark.parametrize("seen", [True, False])
async def test_an_image_older_than_the_disks_last_run_is_never_used(world, trainer, seen):
    async with process(trainer) as service:
        old = await stopped_box(world, service)
        world.stock(SINGAPORE, 0)
        hunt = await service.machines.move(old.name, service.me)
        await asyncio.sleep(IMAGE_S + 100)
        if seen:  # by the journal alone
            values = old.id, world.now - 2, world.now - 1
            world.disk.db.execute(
                "INSERT INTO runs (resource_id, started_at, ended_at) VALUES (?, ?, ?)", values
            )
        else:
            world.gce.machine(old.name, world.now).started_at = world.now
        await asyncio.sleep(20)
        world.stock(set(SINGAPORE) - {old.offering.zone})
        hunt = (await ended(service, hunt)).hunt
    assert hunt.state == "failed" and "has run since" in hunt.error
    assert statuses(world) == {old.name: "stopped"}


async def test_move_refuses_what_cannot_move(world, trainer):
    world.vast.add_host(1, gpu_name="L4")
    async with process(trainer) as service:
        [up] = (await service.hunt("l4 asia-southeast1")).machines
        [rented] = (await service.hunt("l4 vast")).machines
        await service.machines.stop(rented.name, service.me)
        box = await stopped_box(world, service)
        for words, said in [
            ([up.name], "Stop it"),
            ([rented.name], "Compute Engine"),
            ([box.name, "vast"], "within"),
        ]:
            with pytest.raises(UsageError, match=said):
                await service.move(*words)
        world.gce.machine(box.name, world.now).body["disks"].append({"source": "disks/datasets"})
        with pytest.raises(UsageError, match="datasets"):
            await service.move(box.name)
        assert not await service.journal.read(copies.is_being_imaged, box.id)


async def test_caps_and_ownership_apply_as_to_a_start(world, trainer):
    world.set("caps", machines_per_person=1, usd_per_hour_per_person=1.5)
    async with process(trainer) as service:
        old = await stopped_box(world, service, actor=ANN)
        with pytest.raises(NotAllowedError, match="owner"):
            await service.machines.move(old.name, BOB)
        start = await service.machines.start(old.name, ANN)
        await asyncio.sleep(60)
        hunt = await service.machines.move(old.name, ANN)
        assert (await ended(service, start)).hunt.state == "cancelled"
        assert [each.owner for each in (await ended(service, hunt)).machines] == [ANN.name]
        with pytest.raises(NotAllowedError, match="cap"):
            await service.machines.move(old.name, ANN)


async def test_another_journals_image_is_a_stray_that_a_person_can_delete(world, trainer):
    async with world.process(crash=True) as service:
        old = await stopped_box(world, service)
        world.stock(SINGAPORE, 0)
        await service.machines.move(old.name, service.me)
        await asyncio.sleep(IMAGE_S + 100)
    async with world.elsewhere().process() as service:
        [image] = (await service.upkeep.clean_up()).untracked
        assert image.offering.is_image and images(world)
        with pytest.raises(UsageError, match="No GPU machine"):
            await service.machines.adopt(image.name, "ann", service.me)
        await service.delete(image.name)
