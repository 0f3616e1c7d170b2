"""What the engine relies on, from every provider, over HTTP."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import replace

import pytest

from hunter import clouds
from hunter.clouds.gce.provider import GceProvider
from hunter.clouds.gce.sdk import SdkTransport
from hunter.clouds.google.auth import GoogleAuth
from hunter.clouds.reading import config_class
from hunter.clouds.tpu.provider import TpuProvider
from hunter.clouds.transport import Reply
from hunter.clouds.vast.provider import VastProvider
from hunter.errors import CloudError, Kind
from hunter.model import JOURNAL_LABEL, Choice, Mark, Request, Status, Tier
from tests.clock import LoopClock
from tests.clouds.bench import LABELS, Bench, new_id, refusal
from tests.simulated.compute import ComputeCloud
from tests.simulated.network import TOKEN, Fault, Network, serve
from tests.simulated.tpu import TpuCloud
from tests.simulated.vast import VastCloud

pytestmark = pytest.mark.looptime
QUICK = {"boot_s": (3, 6), "change_s": (1, 2)}


@pytest.fixture(autouse=True)
def real_time_for_the_sdk(monkeypatch):
    """Virtual time waits for executor jobs but cannot see the SDK's own threads, so give each call a job."""
    send = SdkTransport.send

    async def held(self, call):
        over = threading.Event()
        job = asyncio.get_running_loop().run_in_executor(None, over.wait)
        try:
            return await send(self, call)
        finally:
            over.set()
            await job

    monkeypatch.setattr(SdkTransport, "send", held)


def gce():
    zone = "us-central1-a"
    return GceProvider, GoogleAuth(TOKEN), ComputeCloud(zones=[zone], gpus=["l4"]), "l4", zone, zone


def tpu():
    zone = "europe-west4-a"
    return TpuProvider, GoogleAuth(TOKEN), TpuCloud(**QUICK), "tpu-v3-8", zone, zone


def vast():
    cloud = VastCloud(**QUICK)
    cloud.add_host(1, gpu_name="L4")
    return VastProvider, TOKEN, cloud, "l4", "vast", "vast-1"


@pytest.fixture(params=[gce, tpu, vast])
async def bench(request):
    kind, credentials, cloud, accelerator, place, zone = request.param()
    network = Network(cloud, LoopClock())
    cloud.set_stock(zone, 1, network.clock.now())
    async with serve(network) as endpoint:
        at = {"endpoint": endpoint}
        config = config_class()(
            gce={"project": "my-project", "monitoring_endpoint": endpoint, **at},
            tpu=at,
            vast=at,
            limits={"reads_per_second": 1000},
        )
        provider = kind.connect(config, credentials, network.clock)
        yield Bench(provider, network, Request((Choice(accelerator),), (place,), tiers=(Tier.SPOT,)))
        await provider.close()


def fail_reads(bench, how, **more):
    bench.network.chaos = lambda kind: Fault(kind, how, **more)


async def test_a_machine_is_made_found_and_deleted(bench):
    provider = bench.provider
    assert clouds.named(provider.name).serves(bench.request)
    resource = await bench.resource()
    assert await provider.look(resource) is None
    assert await provider.find(resource) is None

    assert await bench.attempt(resource) is None
    seen = await provider.look(resource)
    assert (seen.name, seen.status, seen.offering.key) == (
        resource.name,
        Status.RUNNING,
        resource.offering.key,
    )
    assert LABELS.items() <= seen.labels.items()
    assert resource.is_seen_in(seen) and seen.ip and seen.ssh and seen.started_at
    [listed] = (await provider.listing(provider.project)).sightings
    assert (listed.name, listed.cloud_id) == (seen.name, seen.cloud_id)
    assert set(await provider.usage([replace(resource, cloud_id=seen.cloud_id)], bench.now - 600)) == {
        seen.name
    }

    await bench.remove(resource)
    assert bench.alive() == {}
    assert (await refusal(provider.delete(resource, new_id()))).kind is Kind.NOT_FOUND


async def test_no_capacity_is_a_stockout_that_leaves_nothing(bench):
    resource = await bench.resource()
    bench.cloud.set_stock(resource.offering.zone, 0, bench.now)
    assert (await bench.attempt(resource)).kind is Kind.STOCKOUT
    await bench.remove(resource)
    assert bench.alive() == {}


@pytest.mark.parametrize("how", ["lose_reply", "fail_after", "arrive_late"])
async def test_an_unanswered_create_is_sent_once_and_found_again(bench, how):
    resource, calls = await bench.resource(), bench.network.watch()
    bench.network.faults.append(Fault("create", how))
    assert (await refusal(bench.create(resource))).kind is Kind.UNKNOWN
    await asyncio.sleep(5)
    operation = await bench.provider.find(resource)
    assert operation and await bench.follow(resource, operation) is None
    assert bench.alive() == {resource.name: Status.RUNNING}
    assert [call.kind for call in calls].count("create") == 1


async def test_a_create_that_is_withdrawn_midway_comes_to_an_end(bench):
    resource = await bench.resource()
    operation = await bench.create(resource)
    with suppress(CloudError):  # a cloud may refuse until the create is over
        await bench.change("delete", resource)
    async with asyncio.timeout(30):
        await bench.follow(resource, operation)
    await bench.remove(resource)
    assert bench.alive() == {}


async def test_an_unanswered_delete_is_sent_once(bench):
    machine, calls = await bench.machine(), bench.network.watch()
    bench.network.faults.append(Fault("delete", "drop"))
    assert (await refusal(bench.provider.delete(machine, new_id()))).kind is Kind.UNKNOWN
    assert [call.kind for call in calls].count("delete") == 1


@pytest.mark.parametrize(
    "reply", [Reply(503, {}), Reply(404, {"text": "Not Found"})], ids=["5xx", "bare 404"]
)
async def test_a_failed_read_never_means_absent(bench, reply):
    machine = await bench.machine()
    fail_reads(bench, "refuse", reply=reply)
    for read in (bench.provider.look(machine), bench.provider.listing(machine.project)):
        assert (await refusal(read)).kind is not Kind.NOT_FOUND


async def test_a_look_is_never_served_from_an_earlier_one(bench):
    machine = await bench.machine()
    bench.cloud.remove(machine.name, bench.now)
    assert await bench.provider.look(machine) is None


async def test_a_start_without_capacity_leaves_it_stopped(bench):
    machine = await bench.machine()
    assert await bench.change("stop", machine) is None
    assert (await bench.provider.look(machine)).status is Status.STOPPED
    assert not await bench.provider.preempted(machine)

    bench.cloud.set_stock(machine.offering.zone, 0, bench.now)
    assert (await bench.change("start", machine)).kind is Kind.STOCKOUT
    bench.cloud.set_stock(machine.offering.zone, 1, bench.now)
    await asyncio.sleep(300)
    assert bench.alive() == {machine.name: Status.STOPPED}

    assert await bench.change("start", machine) is None
    assert bench.alive() == {machine.name: Status.RUNNING}


async def test_a_preemption_is_known_from_the_clouds_own_evidence(bench):
    machine = await bench.machine()
    assert not await bench.provider.preempted(machine)
    await asyncio.sleep(60)
    bench.cloud.preempt(machine.name, bench.now)
    await asyncio.sleep(300)
    assert await bench.provider.preempted(machine)
    await bench.remove(machine)
    assert bench.alive() == {}


async def test_a_namesake_is_not_taken_for_ours(bench):
    resource = await bench.resource()
    bench.cloud.plant(resource.offering.zone, resource.name, LABELS | {JOURNAL_LABEL: "other"}, bench.now)
    assert not resource.is_seen_in(await bench.provider.look(resource))
    assert await bench.provider.find(resource) is None


async def test_a_machine_made_elsewhere_is_listed_only_when_asked_for_or_adopted(bench):
    provider, resource = bench.provider, await bench.resource()
    bench.cloud.plant(resource.offering.zone, "theirs", {}, bench.now)
    assert (await provider.listing(provider.project)).sightings == ()
    [seen] = (await provider.listing(provider.project, unmanaged=True)).sightings
    await provider.adopt(replace(resource, name=seen.name, offering=seen.offering, cloud_id=seen.cloud_id))
    [adopted] = (await provider.listing(provider.project)).sightings
    assert (adopted.name, adopted.cloud_id, dict(adopted.labels)) == (seen.name, seen.cloud_id, LABELS)


async def test_a_mark_is_read_back_and_only_its_keep_changes(bench):
    provider, machine = bench.provider, await bench.machine()
    assert (await provider.look(machine)).mark is None
    await provider.write_mark(machine, Mark("ann", 3))
    for again in (Mark("bob", 0, keep_until=2e9), Mark("bob", 1)):
        await provider.write_mark(machine, again)
    [listed] = (await provider.listing(provider.project)).sightings
    for seen in (listed, await provider.look(machine)):
        assert seen.mark == Mark("ann", 3, keep_until=2e9) and LABELS.items() <= seen.labels.items()


async def test_a_namesake_neither_inherits_a_mark_nor_is_given_one(bench):
    provider, machine = bench.provider, await bench.machine()
    await provider.write_mark(machine, Mark("ann"))
    labels = dict((await provider.look(machine)).labels)
    await bench.remove(machine)
    assert (await refusal(provider.write_mark(machine, Mark("ann")))).kind is Kind.NOT_FOUND
    bench.cloud.plant(machine.offering.zone, machine.name, labels, bench.now)
    assert (await refusal(provider.write_mark(machine, Mark("ann")))).kind is Kind.NOT_FOUND
    [copy] = (await provider.listing(provider.project)).sightings
    assert copy.mark is None


async def test_check_creates_nothing_and_never_raises(bench):
    checks = await bench.provider.check()
    assert checks and "failed" not in {check.result for check in checks}
    fail_reads(bench, "refuse")
    assert "unknown" in {check.result for check in await bench.provider.check()}
    assert not bench.cloud.history(bench.now)


async def test_the_simulated_cloud_carries_on_from_a_dump(bench):
    resource = await bench.resource()
    operation = await bench.create(resource)
    bench.network.cloud = type(bench.cloud).load(bench.cloud.dump())
    assert await bench.follow(resource, operation) is None
    [created] = bench.cloud.history(bench.now)
    assert (created.name, created.got_capacity, bool(created.up_at)) == (resource.name, True, True)
