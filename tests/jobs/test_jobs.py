"""Jobs on simulated machines, on virtual time."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from hunter.engine import Intervals
from hunter.errors import UsageError
from hunter.jobs.assignment import Follower
from hunter.jobs.link import DemoLink
from tests.jobs.guests import Guests, attach, cancel, run
from tests.world import SINGAPORE, virtual_time

pytestmark = virtual_time
ONE = "l4 asia-southeast1 --spot --parallel 1"


@pytest.fixture
async def guests(world):
    world.stock(SINGAPORE)
    world.intervals = Intervals(watch_s=5)
    world.gce.settings.guest_script = True
    return Guests(world)


@asynccontextmanager
async def process(guests, **how):
    async with guests.world.process(**how) as service:
        yield guests.install(service)


async def running(guests, count=1):
    while len(guests.runs) < count:
        await asyncio.sleep(1)
    return guests.runs[-1].machine


def states(outcome):
    return [(item.state, item.exit_code, item.tries) for item in outcome.items]


async def test_a_job_waits_for_the_driver_and_keeps_its_machine_without_rm(world, guests):
    guests.driver_at, guests.behave = world.now + 300, lambda item: (100, 7)
    async with process(guests) as service:
        outcome = await run(service, ONE)
    [ran], hunt = guests.runs, outcome.snapshot.hunt
    assert ran.began_at >= guests.driver_at and ran.fetched
    assert ran.env == {"HUNTER_NAME": ran.machine, "HUNTER_INDEX": "0", "HUNTER_ITEM": "1"}
    assert (outcome.exit_code, states(outcome)) == (7, [("failed", 7, 1)])
    assert (hunt.state, hunt.won, hunt.wanted, hunt.idle_stop_s) == ("won", 1, 1, 3600)
    await world.holds_only(outcome.snapshot.machines)
    assert len(outcome.snapshot.machines) == 1


async def test_without_a_list_each_machine_runs_one_item_however_late_it_comes(world, guests):
    world.stock(SINGAPORE, 0)
    world.stock(SINGAPORE[:1], 1)
    world.gce.schedule_stock(SINGAPORE[1], 1, world.now + 900)
    async with process(guests) as service:
        outcome = await run(service, f"{ONE} --count 2")
    assert [(ran.item, ran.env["HUNTER_INDEX"]) for ran in guests.runs] == [(1, "0"), (2, "1")]
    assert outcome.exit_code == 0 and len({ran.machine for ran in guests.runs}) == 2


async def test_a_list_stops_hunting_and_deletes_each_worker_when_nothing_is_left_for_it(world, guests):
    world.stock(SINGAPORE, 0)
    world.stock(SINGAPORE[:1], 2)
    guests.behave = lambda item: (2000 if item == 1 else 50, int(item == 3))
    async with process(guests) as service:
        task = asyncio.create_task(run(service, f"{ONE} --count 4", 5))
        await running(guests, 5)
        await asyncio.sleep(20)
        created = len(world.history())
        await asyncio.sleep(600)
        assert [each.name for each in world.alive()] == [guests.of(1)[0].machine]
        outcome = await task
    assert len(world.history()) == created and outcome.exit_code == 1 and outcome.usd > 0
    assert [item.number for item in outcome.items if item.state == "failed"] == [3]
    await world.holds_only([])


async def test_a_worker_that_is_still_setting_up_goes_once_the_last_item_is_taken(world, guests):
    setups = iter([10, 5000])
    guests.behave = lambda item: (100 if item else next(setups), 0)
    async with process(guests) as service:
        began = world.now
        assert (await run(service, f"{ONE} --count 2", 2, setup="pip install")).exit_code == 0
        assert world.now - began < 1000
    await world.holds_only([])


async def test_after_a_reboot_it_runs_again_on_the_same_machine_with_no_second_set_up(guests):
    async with process(guests) as service:
        task = asyncio.create_task(run(service, ONE, setup="pip install"))
        guests.reboot(name := await running(guests, 2))
        assert states(await task) == [("done", 0, 2)]
    assert [(ran.machine, ran.item) for ran in guests.runs] == [(name, None), (name, 1), (name, 1)]


@pytest.mark.parametrize("how", ["stopped", "deleted"])
async def test_an_item_whose_machine_somebody_took_is_not_repeated(world, guests, how):
    async with process(guests) as service:
        task = asyncio.create_task(run(service, ONE, 2))
        guests.take(name := await running(guests), how)
        outcome = await task
    assert (outcome.exit_code, states(outcome)) == (1, [("failed", None, 1), ("done", 0, 1)])
    assert [machine.name for machine in outcome.unfetched] == [name] * (how == "stopped")
    await world.holds_only(outcome.unfetched)
    async with process(guests) as service:  # which starts it, and finds that the item had not finished
        assert states(await attach(service)) == states(outcome)
    assert guests.runs[0].fetched == (how == "stopped") and len(guests.runs) == 2
    await world.holds_only([])


async def test_a_stop_and_start_while_nobody_looked_is_not_taken_for_a_reboot(world, guests):
    async with process(guests) as service:
        await run(service, ONE, detach=True)
        guests.take(name := guests.runs[0].machine, "stopped")
        await asyncio.sleep(200)
        await service.machines.start(name, service.me)
        await asyncio.sleep(200)
        assert states(await attach(service)) == [("failed", None, 1)]


async def test_a_runner_that_a_shutdown_killed_is_not_a_failed_item(guests):
    async with process(guests) as service:
        task = asyncio.create_task(run(service, ONE))
        guests.reboot(name := await running(guests), "killed")
        await asyncio.sleep(30)
        guests.take(name, "preempted")
        guests.reboot(await running(guests, 2), "killed")
        [item] = (await task).items
    assert (item.state, item.tries, item.ending) == ("failed", 2, "killed")


async def test_an_unreachable_machine_is_named_kept_and_not_replaced(world, guests):
    async with process(guests) as service:
        task = asyncio.create_task(run(service, ONE, 2))
        guests.cut_until[name := await running(guests)] = (cut_at := world.now) + 2000
        outcome = await task
        assert world.now - cut_at > 1800 and outcome.exit_code == 125 and name in outcome.error
    await world.holds_only(outcome.unfetched)
    async with process(guests) as service:
        assert states(await attach(service)) == [("done", 0, 1)] * 2
    assert {ran.machine for ran in guests.runs} == {name}
    await world.holds_only([])


async def test_results_that_cannot_be_fetched_keep_their_machine(world, guests):
    guests.fetch_error = "Cannot write out: No space left on device."
    async with process(guests) as service:
        outcome = await run(service, ONE, rm=True, fetch=("out",))
    assert outcome.exit_code == 125 and "No space" in outcome.error and len(outcome.unfetched) == 1
    await world.holds_only(outcome.unfetched)
    assert [machine.status for machine in world.alive()] == ["stopped"]


async def test_attach_starts_a_machine_that_stopped_with_results_on_it(world, guests):
    async with process(guests) as service:
        assert states(await run(service, ONE, detach=True)) == [("running", None, 1)]
    await world.cleanup()
    world.gce.set_use(guests.runs[0].machine, world.now, gpu_percent=0, cpu_percent=0)
    await asyncio.sleep(7200)
    assert [machine.status for machine in world.alive()] == ["stopped"]  # by the default --idle-stop
    async with process(guests) as service:
        assert states(await attach(service)) == [("done", 0, 1)]
    assert guests.runs[0].fetched


async def test_results_outlast_a_preemption_of_the_restart_that_was_to_fetch_them(world, guests):
    async with process(guests) as service:
        await run(service, ONE, detach=True)
    await asyncio.sleep(600)
    guests.take(guests.runs[0].machine, "stopped")
    world.gce.settings.preempt_during_create = 1
    world.gce.settings.denied = ["compute.images.create"]  # or they would be read from a copy
    world.set("defaults", timeout="2m")
    async with process(guests) as service:
        assert (await attach(service)).unfetched
    world.gce.settings.preempt_during_create = 0
    async with process(guests) as service:
        assert states(await attach(service)) == [("done", 0, 1)]
    assert [ran.fetched for ran in guests.runs] == [True] and len(world.history()) == 1


async def test_a_machine_that_went_idle_while_this_computer_slept_is_started_again(world, guests):
    async with process(guests) as service:
        task = asyncio.create_task(run(service, f"{ONE} --idle-stop 5m", rm=True))
        guests.cut_until[name := await running(guests)] = world.now + 400
        world.gce.set_use(name, world.now, gpu_percent=0, cpu_percent=0)
        assert states(await task) == [("done", 0, 1)]
        assert "start" in [action.verb for action in await service.upkeep.audit()]
    await world.holds_only([])


async def test_attach_finds_that_a_machine_went_while_nobody_looked(world, guests):
    async with process(guests) as service:
        await run(service, f"{ONE} --count 2", detach=True)
        guests.take(guests.of(1)[0].machine, "deleted")
        guests.take(guests.of(2)[0].machine, "preempted")
        await asyncio.sleep(200)
        await service.machines.list()
        assert states(await attach(service)) == [("failed", None, 1), ("done", 0, 2)]


async def test_attach_rents_nothing_without_the_metadata(world, guests):
    async with process(guests) as service:
        await run(service, f"{ONE} --metadata token=hush", detach=True, has_secrets=True)
        guests.take(guests.runs[0].machine, "preempted")
        world.gce.remove(guests.runs[0].machine, world.now)
        assert "--metadata" in (await attach(service)).error and len(guests.runs) == 1
        assert (await attach(service, secrets=["--metadata=token=hush"])).exit_code == 0
    assert "hush" in str(world.gce.machine(guests.runs[1].machine, world.now).body)
    assert "hush" not in "".join(world.disk.db.iterdump())


async def test_a_failed_set_up_starts_no_item(world, guests):
    guests.behave = lambda item: (10, 3)
    async with process(guests) as service:
        outcome = await run(service, f"{ONE} --count 2", 5, setup="false")
    assert outcome.exit_code == 125 and "exit code 3" in outcome.error and outcome.setup_output
    assert {ran.item for ran in guests.runs} == {None} and len(guests.runs) <= 2
    await world.holds_only([])


async def test_an_interrupt_under_rm_fetches_deletes_and_leaves_the_items_queued(world, guests):
    async with process(guests) as service:
        task = asyncio.create_task(run(service, ONE, 2))
        await running(guests)
        task.cancel()
        await asyncio.wait([task])
    assert (guests.runs[0].cut_by, guests.runs[0].fetched) == ("halted", True)
    await world.holds_only([])
    async with process(guests) as service:
        assert states(await attach(service)) == [("done", 0, 2), ("done", 0, 1)]


@pytest.mark.parametrize("followed", [True, False])
async def test_a_cancel_ends_the_commands_whoever_follows_them(world, guests, followed):
    async with process(guests) as service, process(guests) as other:
        task = asyncio.create_task(run(service, ONE, 2) if followed else run(service, ONE, detach=True))
        await (running(guests) if followed else task)
        outcome = await cancel(other)
        assert {item.state for item in outcome.items} == {"cancelled"} and outcome.exit_code == 130
        assert (await task).cancelled == followed
    assert [(ran.cut_by, ran.fetched) for ran in guests.runs] == [("halted", True)]
    assert len(outcome.snapshot.machines) == (not followed)
    await world.holds_only(outcome.snapshot.machines)


async def test_its_key_runs_only_what_is_not_done(world, guests):
    guests.behave = lambda item: (10, int(item == 2 and not guests.of(2)))
    async with process(guests) as service:
        assert (await run(service, f"{ONE} --key k", 3)).exit_code == 1
        assert (await attach(service)).exit_code == 1
        for other in ({"items": 4}, {"items": 3, "command": ("other",)}, {"items": 3, "fetch": ("out",)}):
            with pytest.raises(UsageError, match="belongs to job 1"):
                await run(service, f"{ONE} --key k", **other)
        with pytest.raises(UsageError, match="belongs to hunt 1"):
            await service.hunt(f"{ONE} --key k")
        for _ in range(2):
            assert (await run(service, f"{ONE} --key k --count 2", 3)).exit_code == 0
    assert [ran.item for ran in guests.runs] == [1, 2, 3, 2]
    await world.holds_only([])


async def test_a_second_process_waits_for_the_first(guests):
    async with process(guests) as service, process(guests) as other:
        task = asyncio.create_task(run(service, ONE, 3))
        await running(guests)
        assert states(await attach(other)) == states(await task) == [("done", 0, 1)] * 3


@pytest.mark.parametrize("restarts", [True, False])
async def test_for_counts_from_the_first_machine(world, guests, restarts):
    guests.behave = lambda item: (1000, 0)
    async with process(guests) as service:
        task = asyncio.create_task(run(service, f"{ONE} --for 30m", 5))
        first = await running(guests)
        await asyncio.sleep(600)
        guests.take(first, "preempted")
        world.stock([world.history()[0].zone], int(restarts))
        assert (await running(guests, 2) == first) == restarts
        machine = await service.machines.get(guests.runs[1].machine, check=True)
        assert machine.expires_at == pytest.approx(guests.runs[0].began_at + 1800, abs=90)
        assert "--for ran out" in (await task).error


async def test_results_can_be_fetched_after_for_has_stopped_a_spot_machine(world, guests):
    guests.behave = lambda item: (10**4, 0)
    async with process(guests) as service:
        assert (await run(service, f"{ONE} --for 30m", rm=True)).unfetched
        guests.reboot(guests.runs[0].machine)
        assert states(await attach(service)) == [("failed", None, 1)] and guests.runs[0].fetched
    await world.holds_only([])


async def test_its_key_reruns_an_item_whose_machine_was_stopped(world, guests):
    async with process(guests) as service:
        task = asyncio.create_task(run(service, f"{ONE} --key k", 2))
        guests.take(await running(guests), "stopped")
        await task
        assert states(await run(service, f"{ONE} --key k", 2)) == [("done", 0, 2), ("done", 0, 1)]
    await world.holds_only([])


async def test_with_no_worker_left_the_timeout_applies_again(world, guests):
    async with process(guests) as service:
        task = asyncio.create_task(run(service, f"{ONE} --timeout 5m"))
        guests.take(await running(guests), "preempted")
        world.stock(SINGAPORE, 0)
        outcome = await task
    assert "No machine came in 5m" in outcome.error and states(outcome) == [("queued", None, 1)]


async def test_a_same_zone_set_is_not_topped_up(world, guests):
    async with process(guests) as service:
        task = asyncio.create_task(run(service, "l4 asia-southeast1-a --spot --count 2 --same-zone"))
        guests.take(name := await running(guests, 2), "preempted")
        world.gce.remove(name, world.now)
        assert "--same-zone" in (await task).error and len(world.history()) == 2


async def test_the_demo_executes_nothing_and_says_so(world, tmp_path):
    class Listener(Follower):
        async def output(self, machine, item, data):
            heard.append(data)

    world.config, heard = {"demo": True}, []
    world.vast.add_host(1, gpu_name="L4")
    async with world.process() as service:
        outcome = await run(service, "l4 vast", follower=Listener(), command=("touch", f"{tmp_path}/ran"))
    assert outcome.exit_code == 0 and b"nothing was executed" in heard[0] and not (tmp_path / "ran").exists()


async def test_a_demo_link_shows_its_output_once_though_a_pod_follows_it_twice():
    async def show(data):
        heard.append(data)

    link, heard = DemoLink(machine=None), []
    await link.start("1.1", ["true"], {}, 1, ())
    reports = [await link.follow("1.1", None, show) for _ in range(2)]
    assert len(heard) == 1 and [report.exit_code for report in reports] == [0, 0]


async def test_a_job_whose_process_died_is_paused_by_a_cleanup_and_not_cancelled(world, guests):
    async with process(guests, crash=True) as service:
        task = asyncio.create_task(run(service, ONE))
        await running(guests)
        world.disk.set_writable(False)  # so that it leaves no word, as after a SIGKILL
        task.cancel()
        await asyncio.wait([task])
    world.disk.set_writable(True)
    await world.cleanup()
    async with process(guests) as service:
        assert (await service.hunts.get([1]))[0].hunt.state == "paused"
        assert states(await attach(service)) == [("done", 0, 1)]


async def test_rm_spares_a_duplicate_that_somebody_adopted(world, guests):
    world.gce.settings.guest_script = False
    async with process(guests, crash=True) as service:
        task = asyncio.create_task(run(service, f"{ONE} --timeout 1d", rm=True))
        await asyncio.sleep(5)
        world.disk.set_writable(False)
        task.cancel()
        await asyncio.wait([task])
    world.disk.set_writable(True)
    await asyncio.sleep(7200)
    [doubtful] = (await world.cleanup()).doubtful
    async with process(guests) as service:
        adopted, _ = await service.machines.adopt(doubtful.name, "bob", service.me)
        await attach(service, doubtful.hunt_id)
    await world.holds_only([adopted])
