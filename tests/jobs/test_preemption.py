"""A job whose machine is taken away goes on from its own disk. On simulated machines, on virtual time."""

import asyncio

import pytest

from hunter.engine import Intervals
from hunter.jobs.assignment import Follower
from tests.jobs.guests import attach, cancel, run
from tests.jobs.test_jobs import ONE, guests, process, running, states  # noqa: F401
from tests.simulated.network import Fault
from tests.world import SINGAPORE, virtual_time

pytestmark = virtual_time
OUT = {"fetch": ("out",), "rm": True}


@pytest.fixture
def trainer(guests):  # noqa: F811
    """An hour's work, with a checkpoint every ten minutes."""
    guests.behave, guests.checkpoint_s, guests.follow_s = lambda item: (3600 if item else 5, 0), 600, 60
    guests.world.intervals = Intervals(watch_s=20, heartbeat_s=60)
    return guests


@pytest.fixture
def unmoved(world):
    world.set("limits", move_after="9d")


def statuses(world):
    return {machine.name: machine.status for machine in world.alive()}


async def push_out(world, trainer, after_s=1300):
    """Preempt the first run, and sell out its zone."""
    name = await running(trainer)
    await asyncio.sleep(after_s)
    trainer.take(name, "preempted")
    zone = world.gce.machine(name, world.now).zone
    world.stock([zone], 0)
    return name, zone


class Listener(Follower):
    def __init__(self):
        self.warnings = []

    def warn(self, text):
        self.warnings.append(text)


@pytest.mark.parametrize(
    ("text", "how"),
    [(ONE, "preempted"), ("l4 asia-southeast1 --parallel 1", "maintained"), ("l4 vast --spot", "preempted")],
)
async def test_an_item_goes_on_from_its_checkpoint(world, trainer, text, how):
    world.vast.add_host(1, gpu_name="L4")
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, text, follower=(heard := Listener()), **OUT))
        name = await running(trainer)
        await asyncio.sleep(1300)
        trainer.take(name, how)
        await asyncio.sleep(200)
        world.vast.set_stock("vast-1", 1, world.now)
        outcome = await task
    assert (outcome.exit_code, states(outcome)) == (0, [("done", 0, 2)])
    assert [(ran.machine, ran.resumed_s) for ran in trainer.runs] == [(name, 0), (name, 1200)]
    assert "Its disk is kept" in heard.warnings[0]
    await world.holds_only([])


async def test_maintenance_that_nobody_saw_is_not_taken_for_a_persons_stop(world, trainer):
    async with process(trainer) as service:
        await run(service, "l4 asia-southeast1 --parallel 1", detach=True)
        trainer.take(trainer.runs[0].machine, "maintained")
        await asyncio.sleep(600)
        assert states(await attach(service)) == [("done", 0, 2)]


async def test_a_stop_after_maintenance_is_a_persons(world, trainer):
    async with process(trainer) as service:
        await run(service, "l4 asia-southeast1 --parallel 1", detach=True)
        trainer.take(name := trainer.runs[0].machine, "maintained")
        await asyncio.sleep(600)
        machine = await service.machines.get(name)
        assert await service._context.provider_of(machine).preempted(machine)
        await service.machines.stop(name, service.me)
        assert not await service._context.provider_of(machine).preempted(machine)


@pytest.mark.usefixtures("unmoved")
async def test_a_sold_out_zone_is_waited_for_as_long_as_the_work_took(world, trainer):
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, **OUT))
        name, zone = await push_out(world, trainer)
        await asyncio.sleep(1100)
        assert len(world.history()) == 1
        world.stock([zone], 1)
        assert (await task).exit_code == 0
    assert [(ran.machine, ran.resumed_s) for ran in trainer.runs] == [(name, 0), (name, 1200)]


@pytest.mark.parametrize("rm", [True, False])
@pytest.mark.usefixtures("unmoved")
async def test_after_that_it_starts_afresh_and_the_old_disk_stays_until_it_has_succeeded(world, trainer, rm):
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, fetch=("out",), rm=rm))
        old, _ = await push_out(world, trainer)
        lost_at, new = world.now, await running(trainer, 2)
        assert 1300 < world.now - lost_at < 1600 and trainer.runs[1].env["HUNTER_INDEX"] == "0"
        await asyncio.sleep(3000)
        assert statuses(world) == {old: "stopped", new: "running"}
        assert (await task).exit_code == 0
    await asyncio.sleep(100)
    assert statuses(world) == ({} if rm else {new: "running"})


@pytest.mark.parametrize(("fetch", "stays"), [(("out",), True), ((), False)])
@pytest.mark.usefixtures("unmoved")
async def test_if_it_then_fails_the_old_disk_stays_unless_nothing_was_wanted(world, trainer, fetch, stays):
    trainer.behave = lambda item: (3600, len(trainer.runs))
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, fetch=fetch, rm=True))
        old, _ = await push_out(world, trainer)
        outcome = await task
    assert outcome.exit_code == 1 and [each.name for each in outcome.old_disks] == [old] * stays
    assert statuses(world) == ({old: "stopped"} if stays else {})


@pytest.mark.usefixtures("unmoved")
async def test_an_old_machine_that_a_person_has_started_is_theirs(world, trainer):
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, f"{ONE} --idle-stop never", **OUT))
        old, zone = await push_out(world, trainer)
        await running(trainer, 2)
        await asyncio.sleep(300)
        world.stock([zone], 1)
        await service.machines.start(old, service.me)
        assert (await task).exit_code == 0
    assert statuses(world) == {old: "running"}


async def replace_during_maintenance(world, trainer, service):
    """Returns the job, and the old machine, which is still down."""
    task = asyncio.create_task(run(service, "l4 asia-southeast1 --parallel 1 --idle-stop never", **OUT))
    old = await running(trainer)
    await asyncio.sleep(100)
    zone = world.gce.machine(old, world.now).zone
    world.gce.maintain(old, world.now, for_s=99_999)
    trainer.reboot(old)
    world.stock([zone], 0)
    await running(trainer, 2)
    await asyncio.sleep(1200)
    world.stock([zone], 1)
    return task, old


async def start_in_console(service, name):
    context = service._context
    await context.providers["gce"].start(await service.machines.get(name), context.request_id())


@pytest.mark.parametrize("also", [None, "a person's start", "unreadable records"])
@pytest.mark.usefixtures("unmoved")
async def test_an_old_machine_that_only_google_has_restarted_is_still_deleted(world, trainer, also):
    async with process(trainer) as service:
        task, old = await replace_during_maintenance(world, trainer, service)
        if also == "a person's start":
            await start_in_console(service, old)
            await asyncio.sleep(120)
            world.gce.maintain(old, world.now)
        else:
            world.gce._life.come_back(world.gce.machine(old, world.now))
        await asyncio.sleep(300)
        world.gce.settings.denied = ["compute.zoneOperations.list"] * (also == "unreadable records")
        assert (await task).exit_code == 0
        await service.upkeep.settle()
    assert statuses(world) == ({old: "running"} if also else {})


@pytest.mark.usefixtures("unmoved")
async def test_googles_restart_does_not_call_off_a_delete_that_an_outage_held_up(world, trainer):
    async with process(trainer) as service:
        task, old = await replace_during_maintenance(world, trainer, service)
        world.network.chaos = lambda kind: Fault(kind, "drop")
        await task
        world.gce._life.come_back(world.gce.machine(old, world.now))
        await asyncio.sleep(200)
        world.network.chaos = lambda kind: None
        await world.holds_only([])


@pytest.mark.usefixtures("unmoved")
async def test_a_persons_delete_of_an_old_machine_outranks_their_earlier_start(world, trainer):
    async with process(trainer) as service:
        task, old = await replace_during_maintenance(world, trainer, service)
        await start_in_console(service, old)
        world.network.chaos = lambda kind: Fault(kind, "drop")
        await task
        deleting = asyncio.create_task(service.delete(old))
        await asyncio.sleep(5)
        world.network.chaos = lambda kind: None
        await deleting
        await world.holds_only([])


@pytest.mark.usefixtures("unmoved")
async def test_a_replacement_goes_if_the_old_machine_is_back_first(world, trainer):
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, fetch=("out",)))
        old, zone = await push_out(world, trainer)
        while not (staged := [c.name for c in world.history()[1:] if c.got_capacity]):
            await asyncio.sleep(5)
        [new] = staged
        trainer.cut_until[new] = world.now + 900
        await asyncio.sleep(100)
        world.stock([zone], 1)
        assert (await task).exit_code == 0
    assert statuses(world) == {old: "running"} and trainer.runs[1].resumed_s == 1200


async def test_an_outbid_machine_that_is_given_up_is_stopped(world, trainer):
    for number in (1, 2):
        world.vast.add_host(number, gpu_name="L4")
    trainer.behave = lambda item: (3600, len(trainer.runs))
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, "l4 vast --spot --parallel 1", **OUT))
        trainer.take(old := await running(trainer), "preempted")
        world.vast.set_stock(zone := world.history()[0].zone, 0, world.now)
        await task
    world.vast.set_stock(zone, 1, world.now)
    await asyncio.sleep(600)
    assert statuses(world) == {old: "stopped"}


async def test_an_item_that_had_finished_is_fetched_and_not_run_again(world, trainer):
    async with process(trainer) as service:
        await run(service, ONE, detach=True, fetch=("out",), retries=0)
        await asyncio.sleep(3700)
        trainer.take(trainer.runs[0].machine, "preempted")
        assert states(await attach(service)) == [("done", 0, 1)]
    assert [ran.fetched for ran in trainer.runs] == [True]


@pytest.mark.parametrize(
    ("retries", "work_s", "tries"), [(None, 700, 34), (None, 100, 4), (1, 700, 2), (0, 700, 1)]
)
async def test_only_by_default_is_a_try_that_made_progress_free(world, trainer, retries, work_s, tries):
    trainer.behave = lambda item: (10**6, 0)
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, retries=retries, fetch=("out",)))
        for count in range(1, tries + 1):
            name = await running(trainer, count)
            await asyncio.sleep(work_s)
            trainer.take(name, "preempted")
            world.stock(SINGAPORE)
        outcome = await task
    assert (outcome.exit_code, states(outcome)) == (125, [("failed", None, tries)])
    assert list(statuses(world)) == [name]


async def test_after_progress_short_lives_are_free_too(world, trainer):
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, **OUT))
        for count, work_s in enumerate([100, 100, 700, 100, 100, 100, 100], 1):
            name = await running(trainer, count)
            await asyncio.sleep(work_s)
            trainer.take(name, "preempted")
        assert states(await task) == [("done", 0, 8)]


@pytest.mark.parametrize("text", ["tpu-v3-8 us-central1 --spot", f"{ONE} --for 9h --then delete"])
async def test_where_the_cloud_takes_the_disk_the_item_starts_afresh(world, trainer, text):
    world.tpu.set_stock("us-central1-b", 9, world.now)
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, text, **OUT))
        trainer.take(await running(trainer), "preempted")
        assert states(await task) == [("done", 0, 2)]
    assert [ran.env["HUNTER_INDEX"] for ran in trainer.runs] == ["0", "0"]
    await world.holds_only([])


async def test_a_lost_item_of_a_list_is_kept_for_its_own_machine(world, trainer):
    trainer.behave = lambda item: (3600 if item == 1 else 100 if item else 300, 0)
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, f"{ONE} --count 2", 30, setup="mount"))
        await running(trainer, 3)
        await asyncio.sleep(700)
        trainer.take(name := trainer.of(1)[0].machine, "preempted")
        del trainer.named[name][next(iter(trainer.named[name]))]  # so that its set-up runs again
        assert (await task).exit_code == 0
    assert [(ran.machine, ran.resumed_s) for ran in trainer.of(1)] == [(name, 0), (name, 600)]


@pytest.mark.usefixtures("unmoved")
async def test_a_restart_obeys_max_price(world, trainer):
    prices = world.gce.settings.spot_prices
    prices["asia-southeast1"], trainer.behave, trainer.follow_s = 0.3, lambda item: (26 * 3600, 0), 3600
    world.intervals = Intervals(120, heartbeat_s=3600, keep_alive_s=3600, recover_s=3600, sweep_s=3600)
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, f"{ONE} --max-price 0.4", **OUT))
        name = await running(trainer)
        prices["asia-southeast1"] = 0.5
        await asyncio.sleep(25 * 3600)  # prices are read once a day
        trainer.take(name, "preempted")
        await asyncio.sleep(3 * 3600)
        assert statuses(world) == {name: "stopped"}
        assert "--max-price is $0.40" in (await service.hunts.get([1]))[0].hunt.waiting
        prices["asia-southeast1"] = 0.35
        assert (await task).exit_code == 0 and trainer.runs[1].machine == name


async def test_a_stop_during_the_wait_is_obeyed(world, trainer):
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, **OUT))
        name, zone = await push_out(world, trainer)
        await asyncio.sleep(200)
        await service.machines.stop(name, service.me)
        world.stock([zone], 1)
        assert states(await task) == [("failed", None, 1)]
    assert statuses(world) == {name: "stopped"}


async def test_a_cancel_during_the_wait_keeps_the_disk_for_attach(world, trainer):
    async with process(trainer) as service:
        task = asyncio.create_task(run(service, ONE, **OUT))
        name, zone = await push_out(world, trainer)
        await asyncio.sleep(200)
        assert [each.name for each in (await cancel(service)).unfetched] == [name] and (await task).cancelled
        world.stock([zone], 1)
        assert not (await attach(service)).unfetched
    assert [ran.fetched for ran in trainer.runs] == [True]
    await world.holds_only([])
