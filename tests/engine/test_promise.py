"""The six rules, one plain case each. tests/torture plays them against each other at random."""

import asyncio

import pytest

from hunter.errors import JournalError, UnsettledError, UsageError
from hunter.model import HuntState, Outcome
from tests.clock import LoopClock
from tests.memory import MemoryDisk
from tests.simulated.network import Fault
from tests.world import ANN, SINGAPORE, begin, ended, snapshot, virtual_time

pytestmark = virtual_time


async def killed_after(world, seconds, text, actor=None):
    async with world.process(crash=True) as service:
        hunt = await begin(service, text, actor)
        await asyncio.sleep(seconds)
    return hunt


@pytest.mark.parametrize(
    "fault",
    [
        Fault("create", "lose_reply", 3),
        Fault("create", "fail_after", 3),
        Fault("create", "drop", 3),
        Fault("create", "arrive_late", 2, delay_s=100),
        Fault("poll", "refuse", 1000),
        Fault("look", "refuse", 20),
        Fault("delete", "refuse", 5),
        Fault("delete", "lose_reply", 2),
    ],
    ids=lambda fault: f"{fault.kind}-{fault.how}",
)
async def test_one_machine_whatever_the_network_does(world, fault):
    world.stock(SINGAPORE)
    world.network.faults.append(fault)
    result = await world.hunt("l4 asia-southeast1")
    assert len(result.machines) == 1
    await world.holds_only(result.machines)


@pytest.mark.parametrize("operation", ["insert", "delete"])
async def test_an_operation_that_fails_may_leave_a_machine(world, operation):
    world.stock(SINGAPORE)
    world.gce.settings.internal_errors[operation] = 2
    await world.holds_only((await world.hunt("l4 asia-southeast1")).machines)


async def test_a_create_without_a_request_id_is_never_sent_twice(world):
    world.tpu.set_stock("europe-west4-a", 1, world.now)
    calls = world.networks["tpu"].watch()
    world.networks["tpu"].faults.append(Fault("create", "arrive_late", delay_s=60))
    result = await world.hunt("tpu-v3-8 europe-west4-a")
    assert sum(seen.kind == "create" for seen in calls) == len(result.machines) == 1


async def test_a_delete_that_keeps_failing_is_named_and_finished_later(world):
    world.stock(SINGAPORE[:2])
    world.set("limits", settle_timeout="1m")
    world.network.faults.append(Fault("delete", "refuse", 10_000))
    async with world.process(crash=True) as service:
        result = await service.hunt("l4 asia-southeast1")
        with pytest.raises(UnsettledError) as raised:
            await service.upkeep.settle()
    [duplicate] = {machine.name for machine in world.alive()} - {result.machines[0].name}
    assert duplicate in str(raised.value)
    world.network.faults.clear()
    await world.cleanup()
    await world.holds_only(result.machines)


async def test_a_refused_delete_is_not_waited_out_like_an_outage(world):
    world.stock(SINGAPORE[:2])
    world.gce.settings.denied = ["compute.instances.delete"]
    async with world.process(crash=True) as service:
        result = await service.hunt("l4 asia-southeast1")
        with pytest.raises(UnsettledError, match=r"compute\.instances\.delete"):
            async with asyncio.timeout(600):
                await service.upkeep.outlast_outage(result.hunt.id)


@pytest.mark.parametrize(("text", "state"), [("", "cancelled"), ("--key k", "paused")])
async def test_a_dead_process_is_cleaned_up_after(world, text, state):
    world.stock(SINGAPORE)
    hunt = await killed_after(world, 5, f"l4 asia-southeast1 {text}")
    async with world.process() as service:
        assert (await snapshot(service, hunt)).orphaned
        await service.upkeep.clean_up()
        assert (await snapshot(service, hunt)).hunt.state == state
    await world.holds_only([])


async def test_a_resumed_hunt_keeps_what_came_up_while_it_was_dead(world):
    world.stock(SINGAPORE, 1)
    hunt = await killed_after(world, 5, "l4 asia-southeast1 --key k")
    await asyncio.sleep(100)
    result = await world.hunt("l4 asia-southeast1 --key k")
    assert (result.hunt.id, len(world.history())) == (hunt.id, 3)
    await world.holds_only(result.machines)


async def test_a_paused_hunt_times_out(world):
    hunt = await killed_after(world, 5, "l4 asia-southeast1 --key k --timeout 1m")
    await asyncio.sleep(100)
    async with world.process() as service:
        await service.upkeep.recover()
        assert (await snapshot(service, hunt)).hunt.state is HuntState.TIMED_OUT


async def test_the_bot_resumes_its_own_hunts_only(world):
    own = await killed_after(world, 5, "l4 asia-southeast1", ANN)
    other = await killed_after(world, 5, "l4 us-east4 --key k")
    world.stock([SINGAPORE[0], "us-east4-a"])
    async with world.process() as bot:
        await bot.upkeep.serve_bot()
        result = await ended(bot, own)
        assert (await snapshot(bot, other)).hunt.state is HuntState.PAUSED
    await world.holds_only(result.machines)


async def test_a_living_hunt_is_left_alone_and_can_be_cancelled_from_outside(world):
    world.stock(SINGAPORE)
    async with world.process() as runner, world.process() as other:
        hunt = await begin(runner, "l4 asia-southeast1")
        await asyncio.sleep(5)
        await other.upkeep.clean_up()
        assert {resource.state for resource in (await snapshot(other, hunt)).unsettled} == {"pending"}
        await other.hunts.cancel(hunt.id, other.me)
        await asyncio.sleep(2)
        assert {resource.state for resource in (await snapshot(other, hunt)).unsettled} == {"surplus"}
        assert all(created.delete_asked_at for created in world.history())
    await world.holds_only([])


async def test_an_owner_that_lives_but_has_gone_silent_is_flagged(world):
    async with world.process() as runner:
        hunt = await begin(runner, "l4 asia-southeast1")
        await asyncio.sleep(100)
        assert (await snapshot(runner, hunt)).silent_s is None
        world.disk.set_writable(False)
        await asyncio.sleep(100)
        assert (await snapshot(runner, hunt)).silent_s == pytest.approx(100, abs=15)
        world.disk.set_writable(True)


async def test_what_ran_unseen_for_an_hour_is_left_to_a_person(world):
    world.stock(SINGAPORE[:2])
    await killed_after(world, 5, "l4 asia-southeast1")
    await asyncio.sleep(7200)
    await world.cleanup()
    used, unused = (await world.cleanup()).doubtful
    assert len(world.alive()) == 2
    async with world.process() as service:
        machine, _ = await service.machines.adopt(used.name, "ann", service.me)
        await service.delete(unused.name)
    await world.holds_only([machine])


async def test_one_cleanup_shows_what_it_has_just_found_doubtful(world):
    world.stock(SINGAPORE[:1])
    await killed_after(world, 5, "l4 asia-southeast1")
    await asyncio.sleep(7200)
    world.network.faults.append(Fault("look", "refuse", 3))
    assert [resource.name for resource in (await world.cleanup()).doubtful] == [world.alive()[0].name]


async def test_a_sweep_reopens_surplus_that_turns_up_after_all(world):
    world.tpu.set_stock("europe-west4-a", 1, world.now)
    world.networks["tpu"].faults.append(Fault("create", "arrive_late", delay_s=1000))
    await world.hunt("tpu-v3-8 europe-west4-a --timeout 10s")
    await asyncio.sleep(1500)
    assert len(world.alive()) == 1
    await world.cleanup()
    await world.holds_only([])


async def test_a_namesake_of_a_deleted_machine_is_a_stray_and_stays(world):
    world.stock(SINGAPORE[:1])
    [machine] = (await world.hunt("l4 asia-southeast1")).machines
    async with world.process() as service:
        await service.delete(machine.name)
    world.gce.plant(machine.offering.zone, machine.name, machine.labels, world.now)
    assert [stray.name for stray in (await world.cleanup()).strays] == [machine.name]
    assert len(world.alive()) == 1


async def test_another_journals_machines_are_strays_and_go_only_by_name(world):
    world.stock(SINGAPORE[:1])
    [machine] = (await world.hunt("l4 asia-southeast1")).machines
    world.gce.plant(SINGAPORE[0], "production", {}, world.now)
    world.disk = MemoryDisk()
    assert [stray.name for stray in (await world.cleanup()).strays] == [machine.name]
    assert len(world.alive()) == 2
    async with world.process() as service:
        with pytest.raises(UsageError, match="no machine named"):
            await service.delete("production")
        await service.delete(machine.name)
    assert [each.name for each in world.alive()] == ["production"]


async def test_no_create_goes_out_that_the_journal_cannot_record(world):
    world.disk.set_writable(False)
    async with world.process(crash=True) as service:
        with pytest.raises(JournalError, match="disk has room"):
            await service.hunt("l4 asia-southeast1")
    assert not world.history()


async def test_a_journal_that_fails_midway_names_what_may_be_running(world):
    world.stock(SINGAPORE[:1])
    async with world.process(crash=True) as service:
        hunt = await begin(service, "l4 asia-southeast1")
        await asyncio.sleep(5)
        world.disk.set_writable(False)
        with pytest.raises(UnsettledError) as raised:
            await ended(service, hunt)
    assert len(world.history()) == 3
    assert world.alive()[0].name in str(raised.value)
    world.disk.set_writable(True)
    await world.cleanup()
    await world.holds_only([])


async def test_a_fault_of_our_own_ends_the_hunt_and_leaks_nothing(world):
    world.stock(SINGAPORE)
    surprises = iter([KeyError("surprise")])

    def surprise(seen):
        if seen.kind == "poll" and (error := next(surprises, None)):
            raise error

    world.network.watchers.append(surprise)
    result = await world.hunt("l4 asia-southeast1-a")
    assert (result.hunt.state, "surprise" in result.hunt.error) == (HuntState.FAILED, True)
    await world.holds_only([])


async def test_an_unanswered_create_shows_as_unknown_until_it_is_resolved(world):
    world.network.faults.append(Fault("create", "drop", 3))
    async with world.process() as service:
        hunt = await begin(service, "l4 asia-southeast1-a --once")
        await asyncio.sleep(1)
        assert [attempt.outcome for attempt in await service.hunts.attempts()] == [Outcome.UNKNOWN]
        await ended(service, hunt)
        assert [attempt.outcome for attempt in await service.hunts.attempts()] == [Outcome.STOCKOUT]


async def test_failed_polls_and_an_empty_look_do_not_end_an_accepted_create(world):
    world.tpu.set_stock("europe-west4-a", 1, world.now)
    world.tpu.list_lag_s, world.tpu.boot_s = 300, (300, 300)
    async with world.process() as service:
        hunt = await begin(service, "tpu-v3-8 europe-west4-a --once")
        await asyncio.sleep(1)
        world.networks["tpu"].faults.append(Fault("poll", "refuse", 10_000))
        result = await ended(service, hunt)
    await world.holds_only(result.machines)
    assert len(result.machines) == 1


async def test_a_clock_that_jumps_after_a_death_does_not_cut_short_the_wait_for_a_late_create(world):
    world.tpu.set_stock("europe-west4-a", 1, world.now)
    world.networks["tpu"].faults.append(Fault("create", "arrive_late", delay_s=60))
    await killed_after(world, 5, "tpu-v3-8 europe-west4-a")
    service = await world.start(LoopClock(world.clock.epoch + 7200))
    await service.upkeep.recover()
    await service.wind_down()
    await service.close()
    await world.holds_only([])
