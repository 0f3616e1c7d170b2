"""Which errors end a hunt, and what it then says."""

import asyncio

import pytest

from hunter import catalog
from hunter.clouds.transport import Reply
from hunter.engine.refusals import Refusals
from hunter.errors import CloudError, Kind
from hunter.model import Cause, HuntState, Offering
from tests.clouds.gce.bench import refusal
from tests.simulated.compute import ComputeCloud, Delay, Settings
from tests.simulated.network import Fault
from tests.world import ANN, SINGAPORE, World, begin, ended, virtual_time

pytestmark = [virtual_time, pytest.mark.usefixtures("seldom_watching")]
ZONE, REGION = SINGAPORE[0], "asia-southeast1"
US = [zone for zone in catalog.zones_offering("l4") if zone.startswith("us-")]


@pytest.fixture
def world():
    settings = Settings(Delay(10), Delay(40), Delay(30))
    return World(gce=ComputeCloud(0, settings, zones=[*SINGAPORE, *US], gpus=["l4"]))


def refuse(world, *replies, times=999, cloud="gce"):
    """Returns the calls that are made from now on."""
    world.networks[cloud].faults += [Fault("create", "refuse", times, reply) for reply in replies]
    return world.networks[cloud].watch()


def creates(calls):
    return sum(seen.kind == "create" for seen in calls)


def unknown(words="Something new."):
    return refusal(400, "unsupportedOperation", words)


@pytest.mark.parametrize(("place", "most"), [(REGION, 3), ("us", 5)])
async def test_an_unknown_error_that_several_zones_give_ends_the_hunt_in_one_round(world, place, most):
    calls = refuse(world, *(unknown(f"Not for l4-1-{n}x in zones/us-east{n}-a.") for n in range(40)), times=1)
    hunt = (await world.hunt(f"l4 {place} --parallel 1")).hunt
    assert (hunt.state, hunt.cause, creates(calls)) == (HuntState.FAILED, Cause.SETUP, most)
    assert hunt.error.count("Not for") == 1 and "capacity" not in hunt.error


async def test_an_unknown_error_does_not_close_zones_while_another_only_lacks_capacity(world):
    refuse(world, refusal(403, "insufficientCapacity", "No room."), unknown(), unknown(), times=1)
    world.stock(SINGAPORE[1:])
    assert (await world.hunt(f"l4 {REGION} --parallel 1 --timeout 5m")).hunt.state is HuntState.WON


def test_an_unknown_error_does_not_close_zones_while_another_gives_machines():
    first, *others = (Offering("cloud", zone, REGION, "host", "l4", 1) for zone in SINGAPORE)
    refusals = Refusals()
    refusals.came_up(first)
    for offering in others:
        refusals.refused(offering, CloudError(Kind.FAILED, "Something new."), 0, 1)
    assert not refusals.lasting


async def test_different_unknown_errors_are_not_one_lasting_error(world):
    refuse(world, unknown("One."), unknown("Two."), unknown("Three."), times=1)
    world.stock(SINGAPORE)
    assert (await world.hunt(f"l4 {REGION} --parallel 1")).hunt.state is HuntState.WON


async def test_an_error_that_lasts_for_one_tier_leaves_the_next_open(world):
    refuse(world, unknown(), times=5)
    world.stock(US)
    [machine] = (await world.hunt("l4 us --tier spot,on-demand --parallel 1")).machines
    assert machine.offering.tier == "on-demand"


async def test_internal_errors_never_end_a_hunt(world):
    world.gce.settings.internal_errors["insert"] = 18
    world.stock(SINGAPORE, 99)
    assert (await world.hunt(f"l4 {REGION} --timeout 2h")).hunt.state is HuntState.WON


@pytest.mark.parametrize("then", ["stop", "delete"])
async def test_preemptions_during_the_create_never_end_a_hunt(world, then):
    world.gce.settings.preempt_during_create = 1
    world.stock([ZONE], 99)
    hunt = (await world.hunt(f"l4 {ZONE} --spot --for 1h --then {then} --timeout 15m")).hunt
    assert (hunt.state, hunt.cause) == (HuntState.TIMED_OUT, Cause.CAPACITY)
    assert "due to preemption" in hunt.error and len(world.history()) > 5
    await world.holds_only([])


@pytest.mark.parametrize("limit", ["--once", "--timeout 8m"])
async def test_a_full_subnet_is_named_and_waited_for(world, limit):
    refuse(world, refusal(400, "IP_SPACE_EXHAUSTED", "IP space of 'default' is exhausted."))
    hunt = (await world.hunt(f"l4 {REGION} {limit}")).hunt
    assert (hunt.state, hunt.cause) == (HuntState.TIMED_OUT, Cause.SETUP)
    assert "IP space" in hunt.error and "widen the subnet" in hunt.error and "capacity" not in hunt.error


@pytest.mark.parametrize("limit", ["--once", "--timeout 50s", "--timeout 61s", "--timeout 122s"])
@pytest.mark.parametrize("listed", [True, False])
async def test_a_hunt_that_ends_with_its_quota_in_use_names_the_metric(world, listed, limit):
    world.gce.settings.quota_listed, world.gce.settings.gpu_quota = listed, 1
    world.gce.plant(ZONE, "colleague", {}, world.now)
    hunt = (await world.hunt(f"l4 {REGION} {limit}")).hunt
    assert (hunt.state, hunt.cause) == (HuntState.TIMED_OUT, Cause.QUOTA)
    assert "NVIDIA_L4" in hunt.error and "iam-admin/quotas" in hunt.error


@pytest.mark.parametrize("listed", [True, False])
async def test_quota_that_only_our_own_create_holds_is_not_the_cause(world, listed):
    world.gce.settings.quota_listed, world.gce.settings.gpu_quota = listed, 1
    hunt = (await world.hunt(f"l4 {REGION} --parallel all --timeout 5s")).hunt
    assert hunt.cause is Cause.CAPACITY and "uota" not in hunt.error


async def test_a_disk_quota_is_not_reported_as_the_gpu_quota(world):
    refuse(world, refusal(403, "quotaExceeded", "Quota 'SSD_TOTAL_GB' exceeded. Limit: 500.0 in region r."))
    hunt = (await world.hunt(f"l4 {REGION} --timeout 30s")).hunt
    assert hunt.cause is Cause.QUOTA and "SSD_TOTAL_GB" in hunt.error and "NVIDIA" not in hunt.error


async def test_a_cpu_limit_below_one_machine_is_not_in_use(world):
    refuse(world, refusal(403, "quotaExceeded", "Quota 'CPUS_ALL_REGIONS' exceeded. Limit: 12.0 globally."))
    hunt = (await world.hunt("l4:2 us")).hunt
    assert (hunt.state, hunt.cause) == (HuntState.FAILED, Cause.QUOTA) and "in use" not in hunt.error


async def test_each_place_is_given_its_own_cause(world):
    world.gce.settings.allowed_regions = [REGION]
    world.gce.settings.region_quota = {"us-west1": 0}
    hunt = (await world.hunt(f"l4 {REGION} us-east4 us-west1 --once")).hunt
    assert hunt.cause is Cause.CAPACITY and "any zone" not in hunt.error
    assert all(words in hunt.error for words in (f"capacity in {ZONE}", "In us-east4-a", "quota: us-west1"))


async def test_a_start_that_times_out_with_its_quota_in_use_names_the_metric(world):
    world.gce.settings.gpu_quota = 1
    world.set("defaults", timeout="2m")
    world.stock([ZONE])
    async with world.process() as service:
        [machine] = (await service.hunt(f"l4 {ZONE}")).machines
        await service.machines.stop(machine.name, service.me)
        world.gce.plant(ZONE, "colleague", {}, world.now)
        hunt = (await ended(service, await service.machines.start(machine.name, service.me))).hunt
    assert hunt.cause is Cause.QUOTA and "NVIDIA_L4" in hunt.error


@pytest.mark.parametrize(("places", "cause"), [(REGION, Cause.QUOTA), (f"{REGION} us-east4", Cause.CAPACITY)])
async def test_a_hunt_that_times_out_after_its_process_died_names_what_held_it_up(world, places, cause):
    world.gce.settings.quota_listed, world.gce.settings.region_quota = False, {REGION: 1}
    world.gce.plant(ZONE, "colleague", {}, world.now)
    async with world.process(crash=True) as service:
        await begin(service, f"l4 {places} --key k --timeout 5m")
        await asyncio.sleep(20)
    await asyncio.sleep(400)
    await world.cleanup()
    async with world.process() as service:
        [snapshot] = await service.hunts.get([1])
    assert (snapshot.hunt.state, snapshot.hunt.cause) == (HuntState.TIMED_OUT, cause)
    assert ("NVIDIA_L4" in snapshot.hunt.error) == (cause is Cause.QUOTA)
    assert "resume" not in snapshot.hunt.error


async def test_a_start_after_a_fixed_end_time_fails_at_once(world):
    world.stock([ZONE])
    async with world.process() as service:
        [machine] = (await service.hunt(f"l4 {ZONE} --spot --keep-alive --for 10m")).machines
        await asyncio.sleep(900)
        began = world.now
        hunt = (await ended(service, await service.machines.start(machine.name, service.me))).hunt
    assert hunt.state is HuntState.FAILED and "terminationTime" in hunt.error and world.now - began < 10


async def test_a_cloud_that_never_answers_is_not_short_of_capacity(world):
    world.network.faults.append(Fault("read", "refuse", 999, refusal(503, "backendError", "Backend Error")))
    hunt = (await world.hunt(f"l4 {ZONE} --timeout 1m")).hunt
    assert (hunt.state, hunt.cause) == (HuntState.TIMED_OUT, Cause.SETUP) and "Backend Error" in hunt.error


async def test_a_bad_first_minute_is_waited_out_unless_caps_need_prices(world):
    world.set("slack", service_account="default")
    world.tpu.set_stock("europe-west4-a", 1, world.now)
    world.networks["tpu"].faults.append(Fault("read", "refuse", 3))
    async with world.process() as service:
        assert (await begin(service, "tpu-v3-8 europe-west4-a", ANN)).state is HuntState.FAILED
        assert (await service.hunt("tpu-v3-8 europe-west4-a")).hunt.state is HuntState.WON


@pytest.mark.parametrize(("limit", "state"), [(8, HuntState.TIMED_OUT), (4, HuntState.FAILED)])
async def test_a_tpu_quota_is_named_and_told_from_a_limit_too_low(world, limit, state):
    words = f"Quota 'TPUV3sPerProjectPerZoneForTPUAPI' exhausted. Limit {limit} in zone europe-west4-a"
    refuse(world, Reply(429, {"error": {"message": words}}), cloud="tpu")
    hunt = (await world.hunt("tpu-v3-8 europe-west4-a --timeout 90s")).hunt
    assert (hunt.state, hunt.cause) == (state, Cause.QUOTA) and words in hunt.error


async def test_a_marketplace_that_fails_alike_on_host_after_host_is_given_up(world):
    for host in range(1, 13):
        world.vast.add_host(host, gpu_name=f"RTX {host}")
    calls = refuse(world, Reply(422, {"msg": "Something new."}), cloud="vast")
    hunt = (await world.hunt("any vast --parallel 1 --query num_gpus=1")).hunt
    assert (hunt.state, creates(calls)) == (HuntState.FAILED, 5) and "Something new." in hunt.error


async def test_a_cloud_that_could_not_be_asked_is_named_beside_the_others(world):
    world.networks["vast"].faults.append(Fault("read", "refuse", 99, Reply(401, {"msg": "Invalid user key"})))
    hunt = (await world.hunt(f"l4 {ZONE} vast --once")).hunt
    assert "No capacity" in hunt.error and "Invalid user key" in hunt.error


@pytest.mark.parametrize(("status", "state"), [(401, HuntState.FAILED), (503, HuntState.TIMED_OUT)])
async def test_a_search_that_starts_failing_is_not_an_empty_marketplace(world, status, state):
    async with world.process() as service:
        hunt = await begin(service, "l4 vast --timeout 10m")
        world.networks["vast"].faults.append(
            Fault("read", "refuse", 999, Reply(status, {"msg": "Its words."}))
        )
        hunt = (await ended(service, hunt)).hunt
    assert (hunt.state, hunt.cause) == (state, Cause.SETUP) and "Its words." in hunt.error


async def test_a_spot_machine_that_is_first_seen_stopped_never_ends_a_hunt(world):
    world.gce.settings.preempt_during_create, world.gce.settings.success = 1, Delay(1)
    world.network.faults.append(Fault("poll", "refuse", 9999))
    world.set("limits", retry_after="2s")
    world.stock([ZONE], 99)
    hunt = (await world.hunt(f"l4 {ZONE} --spot --timeout 90s")).hunt
    assert hunt.state is HuntState.TIMED_OUT and len(world.history()) > 5


async def test_quota_that_another_hunts_queue_holds_is_the_cause(world):
    world.gce.settings.gpu_quota = 1
    async with world.process() as service:
        queued = await begin(service, f"l4 {ZONE} --flex --for 1h --timeout 1m")
        hunt = (await service.hunt(f"l4 {SINGAPORE[1]} --timeout 30s")).hunt
        assert hunt.cause is Cause.QUOTA and "NVIDIA_L4_GPUS" in hunt.error
        assert "Still queued" in (await ended(service, queued)).hunt.error
