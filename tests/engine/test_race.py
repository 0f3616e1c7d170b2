import asyncio
from collections import Counter

import pytest

from hunter import catalog
from hunter.clouds.transport import Reply
from hunter.engine import Intervals
from hunter.errors import UsageError
from hunter.model import Cause, HuntState
from tests.simulated.compute import Delay
from tests.simulated.network import Fault
from tests.world import SINGAPORE, begin, ended, snapshot, virtual_time

pytestmark = virtual_time
L4_ZONES = list(catalog.zones_offering("l4"))


async def outcomes(world):
    async with world.process() as service:
        return Counter(str(attempt.outcome) for attempt in await service.hunts.attempts())


@pytest.mark.parametrize(
    ("script", "winner", "at_s", "expected"),
    [
        ([(False, 10), (False, 12), (True, 40)], 2, 40, {"stockout": 2, "won": 1}),
        ([(True, 50), (True, 30), (False, 5)], 1, 30, {"stockout": 1, "won": 1, "duplicate": 1}),
        ([(True, 20), (True, 20.1), (True, 20.1)], 0, 20, {"won": 1, "duplicate": 2}),
        ([(True, 5), (False, 15), (False, 20)], 0, 5, {"won": 1, "stockout": 2}),
    ],
)
async def test_the_first_to_come_up_is_kept(world, script, winner, at_s, expected):
    world.gce.settings.scripted = {f"{zone}/l4": row for zone, row in zip(SINGAPORE, script, strict=True)}
    world.set("limits", retry_after="1m")
    async with world.process() as service:
        result = await service.hunt("l4:2 asia-southeast1")
        assert world.now - world.history()[0].at == pytest.approx(at_s, abs=0.5), "told before the clean-up"
    assert [machine.offering.zone for machine in result.machines] == [SINGAPORE[winner]]
    assert await outcomes(world) == expected
    await world.holds_only(result.machines)


@pytest.mark.parametrize("delete_while_creating", [True, False])
async def test_every_duplicate_is_gone_when_a_hunt_has_settled(world, delete_while_creating):
    world.gce.settings.delete_while_creating = delete_while_creating
    world.stock(L4_ZONES, 1)
    result = await world.hunt("l4 --count 2 --parallel all")
    assert len(world.alive()) == len(result.machines) == 2
    assert result.duplicates == len(L4_ZONES) - 2
    assert [machine.index for machine in result.machines] == [0, 1]


async def test_duplicates_are_costed_by_the_time_they_ran(world):
    world.stock(SINGAPORE[:2])
    world.gce.settings.delete = Delay(90)
    result = await world.hunt("l4:2 asia-southeast1")
    assert result.duplicates_usd == pytest.approx(2.468 * 90 / 3600, rel=0.05)


async def test_goes_round_again_until_capacity_appears(world):
    world.gce.schedule_stock(SINGAPORE[1], 1, world.now + 600)
    async with world.process() as service:
        hunt = await begin(service, "l4 asia-southeast1")
        await asyncio.sleep(20)
        waiting = (await snapshot(service, hunt)).hunt
        assert waiting.waiting == "No capacity in any zone."
        assert waiting.next_try_at - waiting.created_at == pytest.approx(42, abs=3)
        result = await ended(service, hunt)
    assert result.hunt.ended_at - hunt.created_at < 600 + 120 + 40
    await world.holds_only(result.machines)


async def test_a_timeout_keeps_what_was_won_and_deletes_what_is_in_flight(world):
    world.gce.settings.scripted = {f"{SINGAPORE[0]}/l4": (True, 500)}
    world.stock([SINGAPORE[1]], 1)
    result = await world.hunt("l4 asia-southeast1 --count 3 --timeout 2m")
    assert (result.hunt.state, result.hunt.cause, len(result.machines)) == ("timed_out", Cause.CAPACITY, 1)
    await world.holds_only(result.machines)


async def test_once_tries_each_zone_once_within_the_rate_limit(world):
    result = await world.hunt("l4 --once --parallel all")
    times = [created.at for created in world.history()]
    assert result.hunt.state is HuntState.TIMED_OUT
    assert sorted(created.zone for created in world.history()) == sorted(L4_ZONES)
    assert max(sum(t <= u < t + 2 for u in times) for t in times) <= 5 * 3


async def test_max_in_flight_binds_all_hunts_together(world):
    world.set("limits", max_in_flight=5)
    async with world.process() as service:
        hunts = [await begin(service, f"l4 {area} --once --parallel all") for area in ("us", "europe")]
        for hunt in hunts:
            await ended(service, hunt)
    times = [created.at for created in world.history()]
    assert max(sum(t <= u < t + 10 for u in times) for t in times) == 5


@pytest.mark.parametrize(("usd", "creates"), [(0, 1), (7, 3)])
async def test_max_surplus_binds_even_parallel_all(world, usd, creates):
    world.set("limits", max_surplus_usd=usd)
    world.stock(catalog.zones_offering("h100"))
    await world.hunt("h100:8 us --parallel all")
    assert len(world.history()) == creates


async def test_attempts_do_not_fail_each_other_on_quota(world):
    world.gce.settings.global_quota = 1
    world.stock([SINGAPORE[2]])
    assert (await world.hunt("l4 asia-southeast1")).hunt.state is HuntState.WON
    assert await outcomes(world) == {"stockout": 2, "won": 1}


async def test_quota_that_cannot_be_read_is_learned_from_errors(world):
    world.gce.settings.quota_listed, world.gce.settings.gpu_quota = False, 1
    world.stock([SINGAPORE[2]])
    assert (await world.hunt("l4 asia-southeast1 --timeout 3m")).hunt.state is HuntState.WON


@pytest.mark.parametrize("listed", [True, False])
async def test_quota_in_use_is_waited_for(world, listed):
    world.gce.settings.quota_listed, world.gce.settings.gpu_quota = listed, 1
    world.stock(SINGAPORE)
    world.gce.plant(SINGAPORE[0], "colleague", {}, world.now)
    async with world.process() as service:
        hunt = await begin(service, "l4 asia-southeast1")
        await asyncio.sleep(590)
        assert "Quota is in use" in (await snapshot(service, hunt)).hunt.waiting
        assert len(await service.hunts.attempts()) <= (0 if listed else 33)
        world.gce.remove("colleague", world.now)
        assert (await ended(service, hunt)).hunt.state is HuntState.WON


@pytest.mark.parametrize(
    ("settings", "text", "named"),
    [
        ({"global_quota": 0}, "l4 us", "GPUS_ALL_REGIONS"),
        ({"gpu_quota": 0, "quota_listed": False}, "l4 us", "NVIDIA_L4"),
        ({"gpu_quota": 2}, "l4 asia-southeast1 --count 3", "allow 2 of 3"),
    ],
)
async def test_a_limit_that_is_too_low_ends_the_hunt(world, settings, text, named):
    for name, value in settings.items():
        setattr(world.gce.settings, name, value)
    hunt = (await world.hunt(text)).hunt
    assert (hunt.state, hunt.cause) == (HuntState.FAILED, Cause.QUOTA)
    assert named in hunt.error


async def test_a_policy_that_no_zone_can_meet_ends_the_hunt_at_once(world):
    world.gce.settings.policies = ["compute.vmExternalIpAccess"]
    calls = world.network.watch()
    hunt = (await world.hunt("l4 --parallel all")).hunt
    assert (hunt.state, hunt.cause) == (HuntState.FAILED, Cause.SETUP)
    assert "external_ip" in hunt.error
    assert sum(seen.kind == "create" for seen in calls) <= 6


async def test_a_location_policy_drops_only_those_places(world):
    world.gce.settings.allowed_regions = ["europe-west6"]
    world.stock(["europe-west6-c"])
    assert len((await world.hunt("l4 europe")).machines) == 1


async def test_a_price_cap_that_leaves_nothing_is_a_usage_error(world):
    with pytest.raises(UsageError, match=r"cheapest costs \$2\.47"):
        await world.hunt("l4:2 asia-southeast1 --max-price 1")


async def test_an_alternative_waits_until_the_first_has_missed_everywhere(world):
    world.gce.settings.scripted = {f"{zone}/t4": (True, 15) for zone in SINGAPORE}
    world.gce.settings.scripted[f"{SINGAPORE[0]}/l4"] = (False, 18)
    [machine] = (await world.hunt("l4,t4 asia-southeast1")).machines
    history = world.history()
    assert machine.offering.accelerator == "t4"
    assert [created.name[:2] for created in history[:4]] == ["l4", "l4", "l4", "t4"]
    assert history[3].at - history[0].at == pytest.approx(18, abs=0.5)


async def test_same_zone_is_all_or_nothing(world):
    world.stock(["us-central1-a", "us-central1-b"], 2)
    assert (await world.hunt("l4 us-central1 --count 3 --same-zone --once")).hunt.state is HuntState.TIMED_OUT
    await world.holds_only([])
    world.stock(["us-central1-c"], 3)
    world.gce.settings.success = Delay(40, 0.3)
    async with world.process() as service:
        hunt = await begin(service, "l4 us-central1 --count 3 --same-zone")
        updates = [update async for (update,) in service.hunts.follow([hunt.id])]
    assert {len(update.machines) for update in updates} == {0, 3}
    assert {machine.offering.zone for machine in updates[-1].machines} == {"us-central1-c"}
    await world.holds_only(updates[-1].machines)


async def test_flex_start_queues_in_several_zones_again_and_again_then_withdraws_the_losers(world):
    world.gce.schedule_stock("us-central1-b", 1, world.now + 9000)
    world.intervals = Intervals(watch_s=60)
    result = await world.hunt("h100 us-central1 --flex --for 8h")
    assert [machine.offering.zone for machine in result.machines] == ["us-central1-b"]
    assert len(world.history()) == 6
    await world.holds_only(result.machines)


async def test_a_queue_lets_the_next_tier_start(world):
    async with world.process() as service:
        hunt = await begin(service, "h100 us-central1-a --tier flex,spot --for 8h")
        await asyncio.sleep(100)
        assert [r.offering.tier for r in (await snapshot(service, hunt)).unsettled] == ["flex"]
        await asyncio.sleep(25)
        assert [r.offering.tier for r in (await snapshot(service, hunt)).unsettled] == ["flex", "spot"]


async def test_a_rate_limit_is_not_a_stockout(world):
    world.gce.settings.writes_per_minute = 2
    world.stock([SINGAPORE[2]])
    assert (await world.hunt("l4 asia-southeast1 --once")).hunt.state is HuntState.WON


async def test_an_error_that_keeps_coming_ends_the_hunt_in_the_clouds_words(world):
    body = {"error": {"code": 418, "message": "Short and stout", "errors": [{"reason": "teapot"}]}}
    world.network.faults.append(Fault("create", "refuse", 99, Reply(418, body)))
    hunt = (await world.hunt("l4 asia-southeast1-a")).hunt
    assert hunt.state is HuntState.FAILED
    assert "Short and stout" in hunt.error


async def test_one_burst_of_errors_is_one_failure(world):
    world.gce.settings.internal_errors["insert"] = 6
    world.stock(SINGAPORE[:1], 99)
    assert (await world.hunt(f"l4 {SINGAPORE[0]} --count 6")).hunt.state is HuntState.WON


@pytest.mark.parametrize(("boots", "winner"), [(True, "vast"), (False, "gce")])
async def test_a_cheaper_marketplace_host_is_raced_against_the_other_cloud(world, boots, winner):
    world.stock(SINGAPORE)
    world.vast.boot_s = (60, 60)
    world.vast.add_host(1, gpu_name="L4", dph_base=0.3).boots = boots
    result = await world.hunt("l4 asia-southeast1 vast --timeout 100s")
    assert [machine.offering.provider for machine in result.machines] == [winner]
    await world.holds_only(result.machines)


async def test_an_empty_marketplace_is_waited_for_even_if_the_other_cloud_has_no_quota(world):
    world.gce.settings.gpu_quota = 0
    async with world.process() as service:
        hunt = await begin(service, "l4 us-east4 vast")
        await asyncio.sleep(60)
        world.vast.add_host(1, gpu_name="L4")
        assert [machine.offering.provider for machine in (await ended(service, hunt)).machines] == ["vast"]


async def test_a_protected_duplicate_that_never_comes_up_is_not_handed_over(world):
    script = [(True, 10), (False, 60), (False, 5)]
    world.gce.settings.scripted = {f"{zone}/l4": row for zone, row in zip(SINGAPORE, script, strict=True)}
    async with world.process() as service:
        hunt = await begin(service, "l4:2 asia-southeast1")
        await asyncio.sleep(3)
        [loser] = (each for each in world.history() if each.zone == SINGAPORE[1])
        world.gce.machine(loser.name, world.now).protected = True
        await asyncio.sleep(120)
        result = await ended(service, hunt)
    assert [machine.offering.zone for machine in result.machines] == [SINGAPORE[0]]
    await world.holds_only(result.machines)
