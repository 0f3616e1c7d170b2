"""Each check that stands between a late or mistaken caller and somebody's machine, met head on."""

import asyncio
from dataclasses import replace

import pytest

from hunter.clouds.transport import Reply
from hunter.errors import CloudError, UnsettledError, UsageError
from hunter.journal import hunts, machines, resources
from hunter.model import HuntState, ResourceState, Status
from hunter.service.deleting import Selection
from tests.simulated.network import Fault
from tests.simulated.vast import VastCloud
from tests.world import ANN, PUBLIC_KEY, SINGAPORE, begin, ended, snapshot, virtual_time

pytestmark = virtual_time
ZONE = SINGAPORE[0]


async def in_flight(world, service, text=f"l4 {ZONE}"):
    """A hunt, and its first resource while that is being created."""
    world.stock([ZONE])
    hunt = await begin(service, text)
    await asyncio.sleep(5)
    return hunt, (await snapshot(service, hunt)).unsettled[0]


async def left_doubtful(world, text):
    world.stock(SINGAPORE)
    async with world.process(crash=True) as service:
        hunt = await begin(service, text)
        await asyncio.sleep(5)
    await asyncio.sleep(7200)
    return hunt, (await world.cleanup()).doubtful


@pytest.mark.parametrize("change", ["state = 'cancelled', ended_at = 1", "state = 'paused'", "won = 1"])
async def test_nothing_is_kept_for_a_hunt_that_has_ended_or_is_full(world, change):
    async with world.process(crash=True) as service:
        await in_flight(world, service)
        world.disk.db.execute(
            f"UPDATE hunts SET {change}"
        )  # with no new revision, so the engine does not know
        await asyncio.sleep(60)
        assert await service.journal.read(machines.kept) == []
        assert world.history()[0].delete_asked_at


@pytest.mark.parametrize("change", ["process = 'another'", "state = 'paused'"])
async def test_no_create_is_sent_for_a_hunt_that_this_process_no_longer_runs(world, change):
    async with world.process(crash=True) as service:
        await begin(service, f"l4 {ZONE}")
        await asyncio.sleep(20)
        world.disk.db.execute(f"UPDATE hunts SET {change}")
        await asyncio.sleep(120)
    assert len(world.history()) == 1


async def test_a_name_is_never_recorded_twice(world):
    async with world.process() as service:
        hunt, resource = await in_flight(world, service)
        assert await service.journal.write(resources.record, resource, hunt.process, "x") is None


async def test_a_set_is_not_kept_once_one_of_it_is_given_up(world):
    async with world.process() as service:
        hunt, first = await in_flight(world, service, f"l4 {ZONE} --count 2 --same-zone")
        other = (await snapshot(service, hunt)).unsettled[1]
        world.disk.db.execute("UPDATE resources SET state = 'held'")
        await service.journal.write(resources.give_up, other.id)
        assert (await service.journal.write(resources.keep_launch, first.id))[1] == []


async def test_a_preempted_machine_that_runs_again_is_not_replaced(world):
    zone = "europe-west4-a"
    world.tpu.set_stock(zone, 9, world.now)
    async with world.process() as service:
        [machine] = (await service.hunt(f"tpu-v3-8 {zone} --spot --keep-alive")).machines
        provider = service._context.providers["tpu"]
        preempted, look = provider.preempted, provider.look

        async def back_after_the_verdict(resource):
            async def running(resource):
                return replace(await look(resource), status=Status.RUNNING)

            verdict = await preempted(resource)
            provider.look = running
            return verdict

        provider.preempted = back_after_the_verdict
        world.tpu.preempt(machine.name, world.now)
        await asyncio.sleep(300)
        assert [each.name for each in await service.journal.read(machines.kept)] == [machine.name]


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE resources SET parked = true",
        "UPDATE hunts SET process = 'another'",
        "UPDATE hunts SET state = 'cancelled'",
        'UPDATE resources SET "index" = -1',
    ],
)
async def test_a_machine_is_replaced_only_by_its_own_running_hunt_and_never_once_a_person_stopped_it(
    world, change
):
    world.stock([ZONE])
    async with world.process(crash=True) as service:
        result = await service.hunt(f"l4 {ZONE} --spot --keep-alive")
        world.disk.db.execute(change)
        machine, _ = await service.journal.write(
            machines.replace_preempted, result.machines[0].id, result.hunt.process
        )
    assert machine.state is ResourceState.KEPT


async def test_what_was_adopted_since_the_preview_is_spared(world):
    _, [doubtful] = await left_doubtful(world, f"l4 {ZONE}")
    world.gce.plant(ZONE, "lost", {"managed-by": "gpu-hunter"}, world.now)
    async with world.process() as service:
        shown = await service.deleting.named([doubtful.name, "lost"], service.me)
        adopted = [
            (await service.machines.adopt(name, "bob", service.me))[0] for name in (doubtful.name, "lost")
        ]
        assert await service.deleting.delete(shown, service.me) == []
    await world.holds_only(adopted)


async def test_ownership_is_checked_again_when_the_delete_is_confirmed(world):
    world.stock([ZONE])
    async with world.process() as service:
        [machine] = (await service.hunt(f"l4 {ZONE}")).machines
        with pytest.raises(UsageError, match="Only its owner"):
            await service.deleting.delete(Selection((replace(machine, owner=ANN.name),)), ANN)


@pytest.mark.parametrize("restart", [False, True])
async def test_a_slack_hunt_never_pays_more_than_the_price_that_its_caps_were_checked_against(world, restart):
    world.set("slack", allow_vast=True)
    world.vast.add_host(1, gpu_name="L4", dph_base=0.3).sniped = True
    async with world.process(crash=True) as service:
        await service.ssh_keys.add(ANN, PUBLIC_KEY)
        hunt = await begin(service, "l4 vast --timeout 20m", ANN)
        world.vast.add_host(2, gpu_name="L4", dph_base=9)
        if not restart:
            await ended(service, hunt)
    async with world.process() as service:
        await service.upkeep.serve_bot()
        assert (await ended(service, hunt)).machines == ()


async def test_a_refused_stop_leaves_the_machine_to_keep_alive(world):
    world.stock([ZONE])
    async with world.process() as service:
        [machine] = (await service.hunt(f"l4 {ZONE} --spot --keep-alive")).machines
        world.gce.settings.denied = ["compute.instances.stop"]
        with pytest.raises(CloudError):
            await service.machines.stop(machine.name, service.me)
        world.gce.preempt(machine.name, world.now)
        await asyncio.sleep(200)
    assert [each.status for each in world.alive()] == [Status.RUNNING]


async def test_adopting_all_that_an_open_hunt_wanted_ends_it(world):
    hunt, doubtful = await left_doubtful(world, f"l4 {ZONE} --count 2 --key k")
    async with world.process() as service:
        world.stock(SINGAPORE, 0)
        await begin(service, f"l4 {ZONE} --count 2 --key k")
        await asyncio.sleep(1)
        world.disk.db.execute("UPDATE hunts SET state = 'hunting', ended_at = NULL, won = 0")
        for resource in doubtful:
            await service.journal.write(machines.hand_over, resource.id, "bob")
        assert (await service.journal.read(hunts.get, hunt.id)).state is HuntState.WON


async def test_a_throttled_stop_holds_up_deletes_for_ten_seconds_at_most(world):
    world.stock([ZONE])
    body = {"error": {"code": 429, "message": "Slow down", "errors": [{"reason": "rateLimitExceeded"}]}}
    async with world.process() as service:
        first, second = (await service.hunt(f"l4 {ZONE} --count 2")).machines
        world.network.faults.append(Fault("stop", "refuse", reply=Reply(429, body, {"retry-after": "60"})))
        stopping, asked_at = asyncio.create_task(service.machines.stop(first.name, service.me)), world.now
        await asyncio.sleep(1)
        await service.delete(second.name)
        await stopping
    assert next(filter(None, (each.delete_asked_at for each in world.history()))) - asked_at < 12


async def test_a_clock_set_back_does_not_hold_up_the_wait_for_an_instance_that_is_gone(world):
    world.vast.add_host(1, gpu_name="L4")
    async with world.process(crash=True) as service:
        await begin(service, "l4 vast")
        await asyncio.sleep(5)
    world.vast.remove(world.alive()[0].name, world.now)
    world.disk.db.execute("UPDATE resources SET created_at = created_at + 7200, sent_at = sent_at + 7200")
    await world.cleanup()
    await world.holds_only([])


async def stopped_machine(world, service):
    world.stock([ZONE])
    [machine] = (await service.hunt(f"l4 {ZONE}")).machines
    return await service.machines.stop(machine.name, service.me)


@pytest.mark.parametrize("denied", ["compute.instances.start", "compute.instances.get"])
async def test_a_start_that_can_never_work_ends_at_once_and_leaves_the_machine_stopped(world, denied):
    async with world.process() as service:
        machine = await stopped_machine(world, service)
        world.gce.settings.denied = [denied]
        result = await ended(service, await service.machines.start(machine.name, service.me, timeout_s=600))
    assert (result.hunt.state, result.machines) == (HuntState.FAILED, ())
    assert denied in result.hunt.error


@pytest.mark.parametrize(
    "change", ["UPDATE resources SET parked = true", "UPDATE hunts SET state = 'cancelled'"]
)
async def test_no_start_is_sent_once_the_machine_is_to_stay_stopped(world, change):
    async with world.process(crash=True) as service:
        machine = await stopped_machine(world, service)
        world.stock([ZONE], 0)
        await service.machines.start(machine.name, service.me)
        await asyncio.sleep(20)
        world.disk.db.execute(change)
        world.stock([ZONE])
        await asyncio.sleep(300)
    assert [each.status for each in world.alive()] == [Status.STOPPED]


async def test_a_start_that_is_cancelled_while_sold_out_is_not_won(world):
    async with world.process(crash=True) as service:
        machine = await stopped_machine(world, service)
        world.stock([ZONE], 0)
        hunt = await service.machines.start(machine.name, service.me)
        await asyncio.sleep(20)
        world.disk.db.execute("UPDATE resources SET parked = true")
        await asyncio.sleep(100)
        assert (await snapshot(service, hunt)).hunt.won == 0


async def test_a_delete_whose_operation_fails_says_why(world):
    world.stock([ZONE])
    world.set("limits", settle_timeout="30s")
    async with world.process(crash=True) as service:
        [machine] = (await service.hunt(f"l4 {ZONE}")).machines
        world.gce.settings.internal_errors["delete"] = 99
        with pytest.raises(UnsettledError, match="The cloud said"):
            await service.delete(machine.name)


async def test_of_two_strays_with_one_name_neither_is_guessed_at(world):
    for zone in SINGAPORE[:2]:
        world.gce.plant(zone, "twin", {"managed-by": "gpu-hunter"}, world.now)
    async with world.process() as service:
        with pytest.raises(UsageError, match="Say which"):
            await service.delete("twin")
        await service.delete(f"{ZONE}/twin")
    assert [each.zone for each in world.alive()] == [SINGAPORE[1]]


async def test_a_create_that_was_dropped_is_sent_again_at_once(world):
    world.stock([ZONE])
    world.network.faults.append(Fault("create", "drop"))
    result = await world.hunt(f"l4 {ZONE}")
    assert result.tries == 1 and result.hunt.ended_at - result.hunt.created_at < 41


async def test_an_older_copy_of_a_hunt_does_not_reopen_it(world):
    world.stock([ZONE])
    async with world.process() as service:
        first = await begin(service, f"l4 {ZONE} --keep-alive")
        await asyncio.sleep(60)
        service._engine.hunt_changed(first)
        await asyncio.sleep(60)
        assert service._engine._hunts[first.id].row.state is HuntState.MAINTAINING


async def test_a_quota_limit_on_one_gpu_does_not_rule_out_another(world):
    world.gce.settings.quota_listed, world.gce.settings.gpu_quota = False, 1
    world.stock([ZONE])
    assert [m.offering.accelerator for m in (await world.hunt(f"l4:2,t4 {ZONE}")).machines] == ["t4"]


async def test_a_cancelled_fleet_replaces_nothing_after_its_pause(world):
    zone = "europe-west4-a"
    world.tpu.set_stock(zone, 9, world.now)
    world.set("limits", retry_after="5m")
    async with world.process() as service:
        result = await service.hunt(f"tpu-v3-8 {zone} --spot --keep-alive")
        for wait_s in (500, 100):
            world.tpu.preempt(world.alive()[0].name, world.now)
            await asyncio.sleep(wait_s)
        await service.hunts.cancel(result.hunt.id, service.me)
        await asyncio.sleep(400)
    assert [each.status for each in world.alive()] == [Status.PREEMPTED]


async def test_one_round_waits_for_its_own_create_though_another_hunt_missed_there(world):
    world.stock([ZONE], 1)
    async with world.process() as service:
        once = await begin(service, f"l4 {ZONE} --once")
        await asyncio.sleep(1)
        await begin(service, f"l4 {ZONE} --parallel all")
        assert (await ended(service, once)).hunt.state is HuntState.WON


async def test_a_machine_that_vanishes_while_it_is_made_is_given_up_at_once(world):
    async with world.process() as service:
        world.network.faults += [Fault("create", "lose_reply"), Fault("poll", "refuse", 99)]
        hunt, first = await in_flight(world, service)
        world.gce.remove(first.name, world.now)
        await asyncio.sleep(30)
        assert "went away before it was running" in (await service.hunts.attempts(hunt.id))[0].detail


async def test_an_error_that_is_no_stockout_leaves_the_odds_alone(world):
    world.stock([ZONE])
    world.gce.settings.internal_errors = {"insert": 2}
    await world.hunt(f"l4 {ZONE} --parallel 1")
    assert world.disk.db.execute("SELECT misses FROM records").fetchone()[0] == 0


async def test_a_marketplaces_offers_leave_no_odds_behind(world):
    world.vast = world.clouds["vast"] = world.networks["vast"].cloud = VastCloud.demo(0, world.now)
    assert (await world.hunt("any vast --query 'dph<9'")).machines
    assert not world.disk.db.execute("SELECT * FROM records").fetchall()


async def test_a_refusal_for_a_region_leaves_the_other_regions_open(world):
    world.gce.settings.quota_listed, world.gce.settings.region_quota = False, {"us-east4": 0}
    world.stock([ZONE])
    assert (await world.hunt(f"l4 us-east4 {ZONE} --parallel 1")).machines


async def test_a_stop_during_the_restart_after_a_late_mark_is_no_problem(world):
    world.gce.settings.guest_script = True
    world.gce.settings.denied = ["compute.instances.setMetadata"]
    world.set("gce", unclaimed_after="20s")
    world.stock([ZONE])
    async with world.process(crash=True) as service:
        [machine] = (await service.hunt(f"l4 {ZONE}")).machines
        await asyncio.sleep(100)
    world.gce.settings.denied = []
    world.stock([ZONE], 0)
    async with world.process() as service:
        await service.upkeep.recover()
        await asyncio.sleep(20)
        await service.machines.stop(machine.name, service.me)
        await service.upkeep.settle(timeout_s=900)
        assert (await service.machines.get(machine.name)).problem is None
