import asyncio

import pytest

from hunter import catalog
from hunter.clouds.gce.cloud import CLOUD
from hunter.errors import CloudError, Kind, Scope, UsageError
from hunter.model import Choice, Request, Skipped, Tier
from tests.clouds.gce.bench import REGION, ZONE, Bench, ask, refusal
from tests.simulated.network import Fault

pytestmark = pytest.mark.looptime


def metrics(offering):
    return {key.rpartition("/")[2]: units for key, units in offering.needs}


async def test_it_serves_gpus_outside_vast():
    serves = CLOUD.serves
    assert serves(ask(places=())) and serves(ask(places=("us", "vast")))
    assert not any(map(serves, [ask(places=("vast",)), ask("tpu-v3-8"), ask("any")]))


async def test_offerings_keep_the_users_order_and_have_prices():
    request = Request((Choice("h100"), Choice("l4", 2)), (REGION, "vast"), tiers=(Tier.ON_DEMAND, Tier.SPOT))
    survey = await Bench(config={"prices": {"g2-standard-24": 9}}).provider.survey(request)
    assert {(o.machine_type, o.tier, o.rank, o.local_ssd) for o in survey.offerings} == {
        ("a3-highgpu-1g", Tier.SPOT, 1, True),
        ("g2-standard-24", Tier.ON_DEMAND, 2, False),
        ("g2-standard-24", Tier.SPOT, 3, False),
    }
    assert {o.usd_per_hour for o in survey.offerings if o.rank == 2} == {9}
    assert "a3-highgpu-1g is not sold on demand" in " ".join(survey.notes)


async def test_every_page_is_read():
    survey = await Bench(page_size=7).provider.survey(ask(places=()))
    assert [o.zone for o in survey.offerings] == sorted(catalog.zones_offering("l4"))


async def test_reads_are_shared_and_cached():
    bench = Bench()
    await asyncio.gather(*(bench.provider.survey(ask()) for _ in range(20)))
    assert len(bench.calls) == len({seen.call.path for seen in bench.calls}) == 7
    await bench.provider.survey(ask(places=("europe",)))
    assert len(bench.calls) == 7
    await asyncio.sleep(11)
    await bench.provider.survey(ask())
    assert len(bench.calls) == 9


async def test_a_cancelled_reader_leaves_the_read_to_the_next():
    bench = Bench()
    first, second = (asyncio.create_task(bench.provider.survey(ask())) for _ in range(2))
    await asyncio.sleep(0.005)
    first.cancel()
    assert (await second).offerings


async def test_a_failed_refresh_keeps_the_catalogue_and_forgets_the_quota():
    bench = Bench()
    before = await bench.provider.survey(ask())
    await asyncio.sleep(7200)
    bench.network.faults.append(Fault("read", "refuse", 1000))
    after = await bench.provider.survey(ask())
    assert [o.key for o in after.offerings] == [before.offerings[0].key]
    assert before.quotas and not after.quotas


async def test_a_read_limit_worded_as_quota_is_waited_out():
    bench = Bench()
    limit = refusal(403, "rateLimitExceeded", "Quota exceeded for quota metric 'Read requests'")
    bench.network.faults += [Fault("read", "refuse", 6, limit), Fault("read", "drop", 3)]
    survey = await bench.provider.survey(ask())
    assert survey.offerings and survey.quotas


async def test_unreadable_quota_is_unknown():
    survey = await Bench(
        denied=["compute.regions.list", "compute.projects.get", "cloudquotas.quotas.get"]
    ).provider.survey(ask())
    assert survey.offerings and not survey.quotas
    assert "Quota cannot be read" in survey.notes[0]


async def test_empty_quotas_are_reported_with_their_metric():
    bench = Bench(global_quota=0, region_quota={REGION: 0})
    survey = await bench.provider.survey(ask("t4", 2))
    assert (
        metrics(survey.offerings[0]).items() >= {"NVIDIA_T4_GPUS": 2, "CPUS": 16, "SSD_TOTAL_GB": 100}.items()
    )
    assert {q.metric for q in survey.quotas if q.limit == 0} == {"NVIDIA_T4_GPUS", "GPUS_ALL_REGIONS"}
    assert {q.accelerator for q in await bench.provider.quotas()} >= {"l4", "t4", None}


@pytest.mark.parametrize(
    ("standard", "preemptible", "tier", "metric"),
    [
        (0, 8, Tier.FLEX, "PREEMPTIBLE_NVIDIA_L4_GPUS"),
        (8, 0, Tier.SPOT, "NVIDIA_L4_GPUS"),
        (0, 0, Tier.SPOT, "PREEMPTIBLE_NVIDIA_L4_GPUS"),
        (0, 8, Tier.ON_DEMAND, "NVIDIA_L4_GPUS"),
    ],
)
async def test_each_tier_needs_its_own_quota(standard, preemptible, tier, metric):
    bench = Bench({"external_ip": False}, gpu_quota=standard, preemptible_quota=preemptible)
    resource = await bench.resource(ask(tiers=(tier,), run_for_s=3600))
    assert set(metrics(resource.offering)) == {metric, "GPUS_ALL_REGIONS", "SSD_TOTAL_GB"}


async def test_the_configs_places_are_default_and_fence():
    provider = Bench({"places": ["us-east4", "europe-west4"]}).provider
    assert {o.region for o in (await provider.survey(ask(places=()))).offerings} == {
        "us-east4",
        "europe-west4",
    }
    survey = await provider.survey(ask(places=("us",)))
    assert {o.region for o in survey.offerings} == {"us-east4"}
    assert Skipped(REGION, "outside gce.places") in survey.skipped


@pytest.mark.parametrize(
    ("gce", "request_", "hint"),
    [
        ({"project": None}, ask(), "hunter init.*--demo"),
        ({"places": ["europe"]}, ask(), "outside gce.places"),
        ({}, ask(places=("asia-southest1",)), "asia-southeast1"),
        ({}, ask(places=("europe-north1",)), "offered in europe-west"),
        ({}, ask(places=("us-central1-f",)), "us-central1-a"),
        ({}, ask("h100"), "--spot"),
        ({}, ask(tiers=(Tier.FLEX,)), "--for"),
        ({}, ask(disk_type="pd-standard"), "pd-balanced"),
        ({}, ask(disk_gb=20), "at least 50 GB"),
        ({}, ask(image="vastai/pytorch:latest"), "not a Compute Engine image"),
    ],
)
async def test_what_can_never_work_says_what_would(gce, request_, hint):
    with pytest.raises(UsageError, match=hint):
        await Bench(gce).provider.survey(request_)


async def test_a_place_without_the_gpu_is_skipped_beside_one_with_it():
    survey = await Bench().provider.survey(ask(places=("europe-north1", ZONE)))
    assert survey.skipped == (Skipped("europe-north1", "does not offer l4:1 (g2-standard-8)"),)


async def test_an_unreachable_zone_is_asked_about_again_soon():
    bench = Bench(unreachable=[ZONE])
    survey = await bench.provider.survey(ask())
    assert not survey.offerings and survey.skipped[0].place == ZONE
    bench.cloud.settings.unreachable.clear()
    await asyncio.sleep(31)
    assert (await bench.provider.survey(ask())).offerings


@pytest.mark.parametrize(
    ("image", "resolved"),
    [
        ("projects/os/global/images/family/lts", "projects/os/global/images/lts-v20260101"),
        ("https://www.googleapis.com/compute/v1/projects/os/global/images/a", "projects/os/global/images/a"),
        ("os/lts", "projects/os/global/images/lts-v20260101"),
        ("global/images/mine", "projects/test-project/global/images/mine"),
        ("mine", "projects/test-project/global/images/mine-v20260101"),
    ],
)
async def test_the_image_is_resolved_before_the_race(image, resolved):
    assert dict((await Bench({"image": image}).resource()).offering.details)["image"] == resolved


@pytest.mark.parametrize(
    ("gce", "key"), [({"image": "old"}, "gce.image"), ({"network": "nope"}, "gce.network")]
)
async def test_a_missing_image_or_network_ends_the_request(gce, key):
    with pytest.raises(CloudError, match=key) as caught:
        await Bench(gce, retired_images=["old"]).provider.survey(ask())
    assert (caught.value.kind, caught.value.scope) == (Kind.REJECTED, Scope.REQUEST)


async def test_a_shared_vpc_bounds_the_hunt():
    network = "projects/host/global/networks/ml"
    bench = Bench({"network": network}, network=network, subnet_regions=["us-east4"])
    survey = await bench.provider.survey(ask(places=("us",)))
    assert {o.region for o in survey.offerings} == {"us-east4"}
    assert "no subnet" in {s.place: s.reason for s in survey.skipped}[REGION]
    [interface] = bench.body(await bench.win(ask(places=("us",))))["networkInterfaces"]
    assert interface["subnetwork"] == "projects/host/regions/us-east4/subnetworks/ml"
    with pytest.raises(UsageError, match="subnets in us-east4"):
        await bench.provider.survey(ask())


@pytest.mark.parametrize(("subnets", "field"), [({}, "network"), ({REGION: "default"}, "subnetwork")])
async def test_subnets_need_not_be_listable(subnets, field):
    bench = Bench({"subnets": subnets}, denied=["compute.subnetworks.list"])
    assert field in bench.body(await bench.win())["networkInterfaces"][0]


async def test_notes():
    notes = " ".join((await Bench({"disk_type": "hyperdisk-balanced"}).provider.survey(ask("t4"))).notes)
    assert all(words in notes for words in ("cannot read buckets", "deprecated", "gets pd-balanced"))
    assert not (await Bench({"service_account": "default"}).provider.survey(ask())).notes
