"""What has gone wrong for users of other tools, each tried on the whole service.

Each docstring is the report's address under https://github.com/.
"""

import asyncio

import pytest

from hunter.model import Cause, Outcome, ResourceState, Tier
from hunter.watch.idle.judge import Use
from tests.clouds.gce.bench import KEY, refusal
from tests.simulated.compute import ComputeCloud, Delay, Settings
from tests.simulated.network import Fault
from tests.world import SINGAPORE, World, begin, ended, snapshot, virtual_time

pytestmark = virtual_time
ZONE, IOWA = SINGAPORE[0], "us-central1-a"


@pytest.fixture
def world():
    settings = Settings(Delay(10), Delay(40), Delay(30))
    return World(gce=ComputeCloud(0, settings, zones=[*SINGAPORE, IOWA], gpus=["l4", "a100-80gb"]))


async def win(world, text=f"l4 {ZONE}", zone=ZONE):
    world.stock([zone])
    [machine] = (await world.hunt(text)).machines
    return machine


async def attempts(world):
    async with world.process() as service:
        return await service.hunts.attempts()


def creates(calls):
    return [seen.call for seen in calls if seen.kind == "create"]


async def test_killed_just_after_a_create_that_no_listing_shows(world):
    """skypilot-org/skypilot/issues/4431"""
    world.stock([ZONE])
    world.gce.settings.list_delay_s = 3600
    world.network.faults.append(Fault("create", "arrive_late", delay_s=30))
    calls = world.network.watch()
    async with world.process(crash=True) as service:
        await begin(service, f"l4 {ZONE}")
        while not creates(calls):
            await asyncio.sleep(0.01)
    await world.cleanup()
    await world.holds_only([])
    assert len(world.history()) == 1


async def test_a_launch_reported_not_found_yet_the_machine_started(world):
    """skypilot-org/skypilot/issues/1797"""
    gone = refusal(404, "notFound", "The resource 'projects/acme-ml/operations/operation-2' was not found")
    world.network.faults.append(Fault("poll", "refuse", 1000, gone))
    machine = await win(world)
    assert [created.name for created in world.history()] == [machine.name]


async def test_a_503_while_polling_led_to_a_second_machine(world):
    """cloudpilot-ai/karpenter-provider-gcp/pull/268"""
    world.network.faults.append(Fault("poll", "refuse", 5))
    machine = await win(world)
    assert [created.name for created in world.history()] == [machine.name]


async def test_the_record_was_dropped_while_the_machine_was_being_deleted(world):
    """cloudpilot-ai/karpenter-provider-gcp/issues/242"""
    world.stock([ZONE])
    world.gce.settings.delete = Delay(300)
    async with world.process() as service:
        hunt = await begin(service, f"l4 {ZONE}")
        await asyncio.sleep(20)
        await service.hunts.cancel(hunt.id, service.me)
        await asyncio.sleep(250)
        assert world.history()[0].delete_asked_at and world.alive()
        assert [each.state for each in (await snapshot(service, hunt)).unsettled] == [ResourceState.SURPLUS]
    await world.holds_only([])


async def test_an_unknown_stockout_code_kept_other_zones_from_being_tried(world):
    """skypilot-org/skypilot/issues/831"""
    world.gce.settings.hints = True  # which come under the _WITH_DETAILS code
    world.network.faults.append(Fault("create", "refuse", 1, refusal(403, "brandNew", "Something new.")))
    await win(world, "l4 asia-southeast1 --parallel 1", SINGAPORE[2])
    first, *rest = await attempts(world)
    assert (first.outcome, first.detail) == (Outcome.ERROR, "brandNew: Something new.")
    assert {attempt.outcome for attempt in rest} == {Outcome.STOCKOUT, Outcome.WON}


async def test_a_name_collision_was_reported_as_no_capacity(world):
    """ZcashFoundation/zebra/issues/11226"""

    def take_the_name(seen):
        if seen.kind == "create" and not world.alive():
            world.gce.plant(ZONE, seen.call.body["name"], {}, world.now)

    world.network.watchers.append(take_the_name)
    machine = await win(world)
    collided, won = await attempts(world)
    assert (collided.outcome, won.outcome) == (Outcome.ERROR, Outcome.WON)
    assert {each.name for each in world.alive()} == {collided.name, machine.name}


async def test_a_read_limit_worded_as_quota_broke_launches(world):
    """dstackai/dstack/pull/2610"""
    limit = refusal(403, "rateLimitExceeded", "Quota exceeded for quota metric 'Read requests' per minute.")
    world.network.faults += [Fault("read", "refuse", 8, limit), Fault("look", "refuse", 3, limit)]
    await win(world)
    assert [attempt.outcome for attempt in await attempts(world)] == [Outcome.WON]


async def test_flex_start_was_refused_for_lack_of_on_demand_quota(world):
    """skypilot-org/skypilot/issues/6288"""
    world.gce.settings.gpu_quota, world.gce.settings.preemptible_quota = 0, 1
    assert (await world.hunt(f"l4 {ZONE}")).hunt.cause is Cause.QUOTA
    assert (await win(world, f"l4 {ZONE} --flex --for 1h")).offering.tier is Tier.FLEX


async def test_minutes_went_on_regions_with_no_quota(world):
    """skypilot-org/skypilot/issues/664"""
    world.gce.settings.region_quota = {"asia-southeast1": 0}
    await win(world, "l4", IOWA)
    assert [attempt.zone for attempt in await attempts(world)] == [IOWA]
    async with world.process() as service:
        [skipped] = (await service.hunts.plan(service.hunts.parse("l4", service.me), service.me)).skipped
    assert skipped.place == "asia-southeast1" and "NVIDIA_L4_GPUS quota is 0" in skipped.reason


async def test_set_up_hung_as_the_global_gpu_quota_was_0(world):
    """gcloudrig/gcloudrig/issues/8"""
    world.gce.settings.global_quota = 0
    hunt = (await world.hunt("l4")).hunt
    assert hunt.cause is Cause.QUOTA and not world.history()
    assert "GPUS_ALL_REGIONS" in hunt.error and "iam-admin/quotas" in hunt.error


async def test_the_disk_type_was_one_that_l4_machines_reject(world):
    """skypilot-org/skypilot/issues/3933"""
    world.set("gce", disk_type="pd-standard")
    [disk] = world.gce.machine((await win(world)).name, world.now).body["disks"]
    assert disk["initializeParams"]["diskType"].endswith("/pd-balanced")


async def test_the_image_family_had_been_retired(world):
    """SkafteNicki/dtu_mlops/issues/531"""
    world.gce.settings.retired_images = ["pytorch-latest-gpu"]
    calls = world.network.watch()
    hunt = (await world.hunt("l4 --image deeplearning-platform-release/pytorch-latest-gpu")).hunt
    assert hunt.cause is Cause.SETUP and not creates(calls)
    assert "retired" in hunt.error and "gce.image" in hunt.error


async def test_shielded_vm_and_external_ip_policies_refused_every_create(world):
    """GoogleCloudPlatform/compute-image-tools/issues/1834"""
    policies = world.gce.settings.policies = ["compute.requireShieldedVm", "compute.vmExternalIpAccess"]
    error = (await world.hunt("l4")).hunt.error
    assert all(words in error for words in (*policies, "gce.secure_boot = true", "gce.external_ip = false"))
    world.set("gce", secure_boot=True, external_ip=False)
    assert (await win(world)).ssh[-1] == "--tunnel-through-iap"


async def test_the_tool_needed_rights_to_make_firewall_rules_and_service_accounts(world):
    """skypilot-org/skypilot/issues/9968"""
    world.gce.settings.ssh_from = None  # so that there is a firewall rule to be tempted by
    calls = world.network.watch()
    machine = await win(world)
    async with world.process() as service:
        await service.delete(machine.name)
    assert {seen.kind for seen in calls if seen.call.method != "GET"} == {"create", "poll", "mark", "delete"}
    assert "serviceAccounts" not in creates(calls)[0].body


async def test_a_network_owned_by_another_project_could_not_be_used(world):
    """skypilot-org/skypilot/issues/5141"""
    network = world.gce.settings.network = "projects/acme-host/global/networks/ml"
    world.gce.settings.subnet_regions = ["us-central1"]
    world.set("gce", network=network)
    calls = world.network.watch()
    await win(world, "l4", IOWA)
    [[interface]] = [call.body["networkInterfaces"] for call in creates(calls)]
    assert interface["subnetwork"] == "projects/acme-host/regions/us-central1/subnetworks/ml"


async def test_stopping_an_a100_80gb_failed_over_its_local_ssd(world):
    """skypilot-org/skypilot/issues/2586"""
    machine = await win(world, f"a100-80gb {IOWA}", IOWA)
    assert machine.offering.local_ssd  # from which the front ends warn
    async with world.process() as service:
        await service.machines.stop(machine.name, service.me)
    assert [each.status for each in world.alive()] == ["stopped"]


async def test_a_stopped_gpu_machine_could_not_start_again(world):
    """skypilot-org/skypilot/issues/2088"""
    machine = await win(world)
    async with world.process() as service:
        await service.machines.stop(machine.name, service.me)
        world.stock([ZONE], 0)
        world.gce.schedule_stock(ZONE, 1, world.now + 200)
        await ended(service, await service.machines.start(machine.name, service.me))
    assert [(each.name, each.status) for each in world.alive()] == [(machine.name, "running")]


async def test_idle_shutdown_stopped_a_machine_in_use_from_an_editor(world):
    """estuary/flow/pull/2554"""
    world.stock([ZONE])
    names = [machine.name for machine in (await world.hunt(f"l4 {ZONE} --count 2")).machines]
    for name, editing in zip(names, (True, False), strict=True):
        since = world.gce.machine(name, world.now).started_at
        world.gce.set_use(name, world.now, gpu_percent=0, cpu_percent=1, logged_in=editing, since=since)
        world.gce.backdate(name, 86400, world.now)
    async with world.process() as service:
        uses = {each.machine.name: each.use for each in (await service.idle.review()).assessments}
    assert [uses[name] is Use.IDLE for name in names] == [False, True]


@pytest.mark.parametrize(("os_login", "command"), [(True, "gcloud"), (False, "ssh")])
async def test_os_login_made_injected_keys_useless(world, os_login, command):
    """dstackai/dstack/issues/874"""
    world.set("gce", ssh_keys=[f"user1:{KEY}"])
    world.gce.settings.os_login = os_login
    assert (await win(world)).ssh[0] == command


async def test_one_closed_region_failed_the_whole_run(world):
    """turbot/steampipe-plugin-gcp/issues/706"""
    closed = refusal(403, "forbidden", "Permission denied on 'locations/us-central1' (or it may not exist).")
    world.network.faults.append(Fault("create", "refuse", 1, closed))
    await win(world, "l4 --parallel 1", SINGAPORE[2])
    assert [a.zone for a in await attempts(world) if a.outcome is Outcome.REJECTED] == [IOWA]
