import asyncio
from dataclasses import replace

import pytest

from hunter import catalog
from hunter.clouds.gce.provider import GceProvider
from hunter.errors import CloudError, Kind, Scope
from hunter.model import Order, Status, Tier
from tests.clouds.bench import LABELS, new_id
from tests.clouds.gce.bench import KEY, PROJECT, REGION, ZONE, Bench, ask
from tests.simulated.network import Fault

pytestmark = pytest.mark.looptime


async def test_every_shape_and_tier_is_accepted_and_read_back():
    bench = Bench(gpu_quota=1000)
    for shape in catalog.shapes():
        zone = next(iter(catalog.zones_offering(shape.accelerator)))
        for tier in shape.tiers:
            options = {"machine_type": shape.machine_type, "tiers": (tier,), "run_for_s": 600}
            resource = await bench.win(ask(shape.accelerator, shape.accelerator_count, [zone], **options))
            sighting = await bench.provider.look(resource)
            assert replace(sighting.offering, details=()) == replace(resource.offering, needs=(), details=())
            assert sighting.expires_at == pytest.approx(sighting.started_at + 600, abs=0.01)


async def test_a_process_that_never_surveyed_sends_the_same_create():
    bench = Bench()
    resource = await bench.resource(ask("t4", disk_gb=200))
    first = await bench.provider.create(resource, Order(ask("t4", disk_gb=200)))
    moved = bench.config.model_copy(update={"gce": bench.config.gce.model_copy(update={"project": "other"})})
    again = await GceProvider(moved, bench.network, bench.clock).create(
        resource, Order(ask("t4", disk_gb=200))
    )
    assert first == again and bench.calls[-1].call == bench.calls[-2].call
    assert len(bench.cloud.history(bench.now)) == 1


async def test_the_config_and_the_order_reach_the_machine():
    gce = {"labels": {"team": "ml"}, "tags": ["ssh"], "service_account": "default", "secure_boot": True}
    bench = Bench(gce)
    metadata = (("a", "b"), ("enable-guest-attributes", "FALSE"), ("hunter-ssh-user", "root"))
    resource = await bench.win(
        ask(metadata=metadata, disk_gb=300, disk_type="pd-ssd"), script="\n#!/bin/sh\nid"
    )
    body, items = bench.body(resource), bench.metadata(resource)
    [disk] = body["disks"]
    assert body["labels"] == disk["initializeParams"]["labels"] == LABELS | {"team": "ml"}
    assert disk["autoDelete"] and disk["initializeParams"]["diskType"].endswith("/pd-ssd")
    assert (body["tags"], body["serviceAccounts"][0]["email"]) == ({"items": ["ssh"]}, "default")
    assert body["shieldedInstanceConfig"]["enableSecureBoot"]
    assert body["reservationAffinity"] == {"consumeReservationType": "NO_RESERVATION"}
    assert (items["a"], items["enable-guest-attributes"]) == ("b", "TRUE") and "hunter-ssh-user" not in items
    assert items["hunter-startup-script"] == "#!/bin/sh\nid"
    assert (await bench.provider.look(resource)).disk_gb == 300
    assert "serviceAccounts" not in bench.body(await bench.win(ask(service_account="none")))


async def test_without_the_reporter_the_users_script_stands_alone():
    bench = Bench({"reporter": False})
    resource = await bench.win(script="id")
    assert bench.metadata(resource) == {"startup-script": "id"}
    assert await bench.provider.reports([resource]) == {}


async def test_a_zone_that_lacks_a_listed_type_has_the_lists_read_again():
    bench = Bench()
    resource = await bench.resource()
    nowhere = replace(resource, offering=replace(resource.offering, zone="africa-south1-a"))
    assert "does not exist in zone" in str(await bench.attempt(nowhere))
    await asyncio.sleep(31)
    await bench.survey()
    assert sum(seen.call.path.endswith("/machineTypes") for seen in bench.calls) == 2


@pytest.mark.parametrize(
    ("gce", "project_os_login", "order", "starts", "ends"),
    [
        ({}, False, {}, "gcloud", PROJECT),
        ({"ssh_keys": [f"user1:{KEY}"]}, False, {}, "ssh", "user1@"),
        ({"ssh_keys": [f"user1:{KEY}"]}, False, {"ssh_keys": (f"user2:{KEY}",)}, "ssh", "user2@"),
        ({"ssh_keys": [f"user1:{KEY}"]}, True, {}, "gcloud", PROJECT),
        ({"ssh_keys": [f"user1:{KEY}"], "os_login": True}, True, {"os_login": False}, "ssh", "user1@"),
        ({"ssh_keys": [f"user1:{KEY}"], "external_ip": False}, False, {}, "gcloud", "--tunnel-through-iap"),
        ({}, False, {"ssh_keys": (f"-oBad=1:{KEY}",)}, "gcloud", PROJECT),
    ],
)
async def test_the_login_line_fits_the_project(gce, project_os_login, order, starts, ends):
    ssh = (await Bench(gce, os_login=project_os_login).win(**order)).ssh
    assert ssh[0] == starts and ssh[-1].startswith(ends)


async def test_each_policy_is_named_with_its_setting():
    policies = ["compute.vmExternalIpAccess", "compute.requireShieldedVm"]
    with pytest.raises(CloudError) as caught:
        await Bench(policies=policies).outcome()
    assert all(word in str(caught.value) for word in (*policies, "gce.external_ip", "gce.secure_boot"))
    assert caught.value.scope is Scope.REQUEST
    await Bench({"external_ip": False, "secure_boot": True}, policies=policies).win()


async def test_a_stockout_carries_its_hint_and_leaves_nothing():
    bench = Bench(hints=True)
    bench.cloud.set_stock("us-central1-c", 1, bench.now)
    error = await bench.outcome()
    assert (error.kind, error.zones_available) == (Kind.STOCKOUT, ("us-central1-c",))
    assert not bench.cloud.alive(bench.now)


async def test_unlisted_quota_is_learned_from_the_error():
    bench = Bench(gpu_quota=1, quota_listed=False)
    await bench.win()
    assert (await bench.outcome()).kind is Kind.QUOTA
    error = await bench.outcome(ask("h100", 8))
    assert error.kind is Kind.QUOTA_LIMIT and f"(NVIDIA_H100) in {REGION}" in error.fix


async def test_a_name_collision_is_no_stockout():
    bench = Bench()
    bench.cloud.plant(ZONE, "taken", {}, bench.now)
    resource = await bench.resource(name="taken")
    with pytest.raises(CloudError) as caught:
        await bench.provider.create(resource, Order(ask()))
    assert caught.value.kind is Kind.EXISTS
    assert not resource.is_seen_in(await bench.provider.look(resource))


@pytest.mark.parametrize(("how", "arrives"), [("lose_reply", True), ("fail_after", True), ("drop", False)])
async def test_an_unanswered_create_is_unknown_and_can_be_found(how, arrives):
    bench = Bench(list_delay_s=60)
    resource = await bench.resource()
    bench.network.faults.append(Fault("create", how))
    with pytest.raises(CloudError) as caught:
        await bench.provider.create(resource, Order(ask()))
    assert caught.value.kind is Kind.UNKNOWN
    assert not (await bench.provider.listing(PROJECT)).sightings
    assert bool(await bench.provider.find(resource)) == bool(await bench.provider.look(resource)) == arrives
    assert [seen.kind for seen in bench.calls].count("create") == 1


async def test_a_failed_or_forgotten_poll_says_nothing_of_the_machine():
    bench = Bench(operation_memory_s=60)
    bench.cloud.set_stock(ZONE, 1, bench.now)
    resource = await bench.resource()
    operation = await bench.provider.create(resource, Order(ask()))
    bench.network.faults.append(Fault("poll", "refuse"))
    for kind in (Kind.UNKNOWN, Kind.NOT_FOUND):
        with pytest.raises(CloudError) as caught:
            await bench.provider.wait(resource, operation)
        assert caught.value.kind is kind
        await asyncio.sleep(600)
    assert (await bench.provider.look(resource)).status is Status.RUNNING


async def test_flex_start_queues_and_can_be_withdrawn():
    bench, request = Bench(), ask(tiers=(Tier.FLEX,), run_for_s=3600)
    loser, winner = await bench.resource(request), await bench.resource(request)
    lost, won = [await bench.provider.create(each, Order(request)) for each in (loser, winner)]
    assert await bench.provider.wait(winner, won) is None
    await bench.provider.delete(loser, new_id())
    bench.cloud.set_stock(ZONE, 1, bench.now)
    assert await bench.follow(winner, won) is None
    assert (await bench.follow(loser, lost)).kind is Kind.PASSING
    assert (await bench.outcome(replace(request, timeout_s=300))).kind is Kind.STOCKOUT
    assert [machine.name for machine in bench.cloud.alive(bench.now)] == [winner.name]


async def test_long_polls_do_not_hold_up_a_look():
    bench = Bench(config={"limits": {"reads_per_second": 1}})
    resource = await bench.resource()
    operation = await bench.provider.create(resource, Order(ask()))
    await asyncio.sleep(1)
    began = len(bench.calls)
    await asyncio.gather(
        *(bench.provider.wait(resource, operation) for _ in range(9)), bench.provider.look(resource)
    )
    assert "look" in [seen.kind for seen in bench.calls[began : began + 2]]
