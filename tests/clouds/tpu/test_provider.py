import asyncio
from collections import Counter
from dataclasses import replace

import pytest

from hunter.clouds.reading import config_class, parse
from hunter.clouds.tpu.provider import TpuProvider
from hunter.clouds.transport import Reply
from hunter.errors import Kind, UsageError
from hunter.model import Choice, Request, Status, Tier
from hunter.watch.idle.judge import Use, judge
from tests.clock import LoopClock
from tests.clouds.bench import LABELS, Bench, refusal
from tests.simulated.network import Fault, Network
from tests.simulated.tpu import TpuCloud

pytestmark = pytest.mark.looptime
ZONE = "europe-west4-a"


def bench_with(cloud=None, tpu=None, **gce):
    network = Network(cloud or TpuCloud(stock={ZONE: 1000}), LoopClock(), latency_s=0.05)
    config = config_class()(gce={"project": "my-project", **gce}, tpu=tpu or {})
    request = Request((Choice("tpu-v3-8"),), (ZONE,), tiers=(Tier.SPOT,))
    return Bench(TpuProvider(config, network, network, network.clock), network, request)


@pytest.fixture
def bench():
    return bench_with()


async def zones(bench, **changes):
    return [offering.zone for offering in (await bench.survey(**changes)).offerings]


async def test_zones_are_found_live_and_cached(bench):
    bench.cloud.offered["us-central1-z"] = ["v3-8"]
    bench.cloud.closed, bench.cloud.unreachable = ["us-central1-a"], ["us-central1-b"]
    survey = await bench.survey(places=("us-central1",))
    assert [offering.zone for offering in survey.offerings] == ["us-central1-f", "us-central1-z"]
    assert [skipped.place for skipped in survey.skipped] == ["us-central1-a", "us-central1-b"]
    bench.cloud.unreachable, calls = [], bench.network.watch()
    await asyncio.sleep(6)
    assert "us-central1-b" in await zones(bench, places=("us-central1",))
    assert len(calls) == 1


async def test_alternatives_keep_their_order_and_have_prices(bench):
    survey = await bench.survey(
        choices=(Choice("tpu-v3-8"), Choice("tpu-v2-8")), tiers=(Tier.FLEX, Tier.ON_DEMAND)
    )
    assert [
        (o.accelerator, o.accelerator_count, o.machine_type, o.rank, o.usd_per_hour) for o in survey.offerings
    ] == [
        ("tpu-v3-8", 1, "v3-8", 1, 8.8),
        ("tpu-v2-8", 1, "v2-8", 3, 5.24),
    ]


async def test_the_configured_places_are_the_default_and_a_fence():
    bench = bench_with(places=["europe"])
    assert await zones(bench, places=()) == [ZONE]
    with pytest.raises(UsageError, match=r"gce\.places allows only europe"):
        await bench.survey(places=("us",))


async def test_a_place_without_that_tpu_names_those_with_it(bench):
    with pytest.raises(UsageError, match="It is in us-east1-d, us-east5-b"):
        await bench.survey(choices=(Choice("tpu-v6e-8"),))


async def test_an_unreachable_zone_is_no_usage_error(bench):
    bench.cloud.unreachable = [ZONE]
    assert (await refusal(bench.survey())).kind is Kind.UNKNOWN


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"run_for_s": 60}, "--for"),
        ({"tiers": (Tier.FLEX,)}, "Flex-start"),
        ({"disk_gb": 200}, "--disk"),
        ({"reservation": "ours"}, "--reservation any"),
        ({"service_account": "none"}, "service account"),
    ],
)
async def test_an_option_that_it_cannot_honour_rules_it_out(bench, changes, says):
    with pytest.raises(UsageError, match=says):
        await bench.survey(**changes)
    survey = await bench.survey(choices=(Choice("tpu-v3-8"), Choice("l4")), **changes)
    assert not survey.offerings and says in survey.skipped[0].reason


async def test_the_node_follows_the_config_and_the_order():
    bench = bench_with(
        tpu={"runtimes": {"V3": "v2-alpha-tpuv5"}},
        network="projects/host/global/networks/shared",
        subnets={"europe-west4": "tpus"},
        external_ip=False,
        secure_boot=True,
        labels={"team": "ml"},
        tags=["ssh"],
        ssh_keys=["ann:ssh-ed25519 AAAA"],
    )
    bench.request = replace(bench.request, service_account="row@example.com", metadata=(("bucket", "eu"),))
    resource, calls = await bench.resource(), bench.network.watch()
    await bench.create(resource, script="echo hi", ssh_keys=("bo:ssh-ed25519 BBBB",), os_login=False)
    script = calls[0].call.body["metadata"]["startup-script"]
    assert f"/locations/{resource.offering.zone}/nodes/{resource.name}\n" in script
    assert calls[0].call.body == {
        "acceleratorType": "v3-8",
        "runtimeVersion": "v2-alpha-tpuv5",
        "schedulingConfig": {"spot": True},
        "networkConfig": {
            "network": "projects/host/global/networks/shared",
            "subnetwork": "projects/host/regions/europe-west4/subnetworks/tpus",
            "enableExternalIps": False,
        },
        "serviceAccount": {
            "email": "row@example.com",
            "scope": ["https://www.googleapis.com/auth/cloud-platform"],
        },
        "shieldedInstanceConfig": {"enableSecureBoot": True},
        "labels": {"team": "ml", **LABELS},
        "tags": ["ssh"],
        "metadata": {
            "bucket": "eu",
            "startup-script": script,
            "hunter-startup-script": "echo hi",
            "hunter-reporter": "on",
            "hunter_limits": "unclaimed:900,idle:0,for:0,spares_ssd:0",
            "enable-guest-attributes": "TRUE",
            "ssh-keys": "bo:ssh-ed25519 BBBB\nann:ssh-ed25519 AAAA",
            "enable-oslogin": "FALSE",
            "hunter-ssh-user": "bo",
        },
    }
    assert "--tunnel-through-iap" in (await bench.provider.look(resource)).ssh


async def test_an_image_names_the_runtime(bench):
    bench.request = replace(bench.request, image="no-such-runtime")
    error = await bench.attempt(await bench.resource())
    assert error.kind is Kind.REJECTED and "--image" in error.fix


async def test_a_fleet_fills_at_the_create_rate_with_no_call_per_node():
    bench = bench_with(TpuCloud(stock={ZONE: 120}, creates_per_minute=61, page_size=1000))
    resources, calls = [await bench.resource() for _ in range(120)], bench.network.watch()
    started = bench.now
    assert await asyncio.gather(*map(bench.attempt, resources)) == [None] * 120
    seen = await asyncio.gather(*map(bench.provider.look, resources))
    assert {sighting.status for sighting in seen} == {Status.RUNNING}
    kinds = Counter(call.kind for call in calls)
    assert kinds["look"] == 0 and kinds["list"] <= bench.now - started + 1
    assert kinds["poll"] <= 120  # one for a node that takes over two minutes
    assert bench.cloud.history(bench.now)[-1].at - started == pytest.approx(119, abs=1)


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({"quota": {ZONE: 0}}, Kind.QUOTA_LIMIT),
        ({"quota": {ZONE: 1}}, Kind.QUOTA),
        ({"creates_per_minute": 0}, Kind.THROTTLED),
        ({"preempt_create_odds": 1}, Kind.STOCKOUT),
    ],
)
async def test_the_clouds_refusals_are_told_apart(settings, kind):
    bench = bench_with(TpuCloud(stock={ZONE: 9}, **settings))
    bench.cloud.plant(ZONE, "theirs", {}, bench.now)
    resource = await bench.resource()
    assert (await bench.attempt(resource)).kind is kind
    await bench.remove(resource)
    assert list(bench.alive()) == ["theirs"]


async def test_a_preempted_node_stays_until_it_is_deleted(bench):
    bench.cloud.spot_life_s = (600, 900)
    machine = await bench.machine()
    await asyncio.sleep(900)
    assert (await bench.provider.look(machine)).status is Status.PREEMPTED
    assert not bench.provider.traits.restarts_preempted


async def test_an_unhealthy_node_is_not_running(bench):
    machine = await bench.machine()
    bench.cloud.node(machine.name, bench.now).change(health="UNHEALTHY_MAINTENANCE")
    assert (await bench.provider.look(machine)).status is Status.UNKNOWN


async def test_a_late_list_does_not_hide_a_node(bench):
    bench.cloud.list_lag_s = 1000
    machine = await bench.machine()
    assert machine.status is Status.RUNNING


async def test_an_unreachable_zone_is_unknown(bench):
    machine = await bench.machine()
    bench.cloud.unreachable = [ZONE]
    assert (await refusal(bench.provider.look(machine))).kind is Kind.UNKNOWN
    assert (await bench.provider.listing("my-project")).unreachable == {ZONE}


async def test_a_proxys_page_is_not_an_empty_list(bench):
    bench.network.faults.append(Fault("list", "refuse", reply=Reply(200, {"text": "<html>Sign in</html>"})))
    assert (await refusal(bench.provider.listing("my-project"))).kind is Kind.UNKNOWN


async def test_every_page_is_read(bench):
    bench.cloud.page_size = 2
    for index in range(5):
        bench.cloud.plant(ZONE, f"node-{index}", LABELS, bench.now)
    assert len((await bench.provider.listing("my-project")).sightings) == 5


async def test_a_forgotten_operation_is_not_found(bench):
    bench.cloud.set_stock(ZONE, 0, bench.now)
    resource = await bench.resource()
    operation = await bench.create(resource)
    await asyncio.sleep(4000)
    assert (await refusal(bench.provider.wait(resource, operation))).kind is Kind.NOT_FOUND
    assert not bench.cloud.operations[ZONE] and not bench.cloud.events


async def test_use_comes_from_monitoring_and_silence_is_not_idleness(bench):
    busy, silent = await bench.machine(), await bench.machine()
    bench.cloud.set_use(busy.name, 70, 30, bench.now)
    bench.cloud.set_use(silent.name, None, 1, bench.now)
    await asyncio.sleep(600)
    usage = await bench.provider.usage([busy, silent], bench.now - 600)
    assert [peak for _, peak in usage[busy.name].gpus[0]] == [100] * 10
    assert [peak for _, peak in usage[busy.name].cpu] == [30] * 10
    assert not usage[silent.name].gpus and usage[silent.name].problem


async def test_a_project_without_the_api_is_only_warned(bench):
    off = {"status": "PERMISSION_DENIED", "message": "Off.", "details": [{"reason": "SERVICE_DISABLED"}]}
    bench.network.faults.append(Fault("read", "refuse", reply=Reply(403, {"error": off})))
    [check] = await bench.provider.check()
    assert check.result == "warning" and "tpu.googleapis.com" in check.fix


async def test_the_demo_is_quick_and_replays_from_its_seed():
    boots_s = []
    for _ in range(2):
        bench = bench_with(TpuCloud.demo(5, 0))
        started = bench.now
        await bench.machine()
        assert bench.now - started < 5  # virtual seconds
        boots_s.append(round(bench.cloud.history(bench.now)[0].up_at - started, 3))
    assert boots_s[0] == boots_s[1]


@pytest.mark.parametrize(
    ("worked_ago_s", "use", "evidence"),
    [
        (None, Use.IDLE, "No chip worked"),
        (9000, Use.IDLE, "No chip worked"),
        (3600, Use.BUSY, "A chip was working"),
        (70, Use.BUSY, "A chip was working just now"),
    ],
)
async def test_a_node_is_idle_once_its_chips_have_counted_long_enough(bench, worked_ago_s, use, evidence):
    machine, config = await bench.machine(), config_class()(idle={"after": "2h"}).idle
    await asyncio.sleep(4 * 3600)
    bench.cloud.node(machine.name, bench.now).worked_at = worked_ago_s and bench.now - worked_ago_s
    usage = await bench.provider.usage([machine], bench.now - 3 * 3600)
    verdict = judge(usage[machine.name], 1, machine.started_at, bench.now, config)
    assert verdict.use is use and evidence in verdict.evidence


async def test_a_count_that_began_again_is_work_however_high_it_is(bench):
    machine = await bench.machine()
    points = [
        {"interval": {"endTime": f"2026-01-01T00:0{minute}:00Z"}, "value": {"int64Value": str(count)}}
        for minute, count in enumerate([9000, 9060, 4000])
    ]
    body = {"timeSeries": [{"resource": {"labels": {"node_id": machine.name}}, "points": points}]}
    bench.network.faults.append(Fault("read", "refuse", reply=Reply(200, body)))
    calls = bench.network.watch()
    [chip] = (await bench.provider.usage([machine], bench.now - 600))[machine.name].gpus
    assert [worked for _, worked in chip] == [0, 0, 100]
    assert calls[0].call.query["aggregation.perSeriesAligner"] == "ALIGN_MIN"


@pytest.mark.parametrize(("tier", "scheduling"), [(0, {"reserved": True}), (1, {"spot": True})])
async def test_an_on_demand_node_may_come_from_a_reservation(bench, tier, scheduling):
    bench.request = parse(f"v3-8 {ZONE} --reservation any --tier on-demand,spot")
    resource = await bench.resource(offering=(await bench.survey()).offerings[tier])
    await bench.create(resource)
    assert bench.cloud.node(resource.name, bench.now).body["schedulingConfig"] == scheduling
