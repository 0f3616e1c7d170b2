import asyncio
from dataclasses import replace

import pytest

from hunter.errors import CloudError, Kind
from hunter.model import Resource, Status, Tier
from tests.clouds.bench import LABELS, new_id
from tests.clouds.gce.bench import PROJECT, ZONE, Bench, ask, refusal
from tests.simulated.network import Fault

pytestmark = pytest.mark.looptime


async def test_a_machine_being_deleted_is_still_there():
    bench = Bench()
    resource = await bench.win()
    operation = await bench.provider.delete(resource, new_id())
    assert (await bench.provider.look(resource)).status is Status.STOPPING
    assert await bench.follow(resource, operation) is None
    assert await bench.provider.look(resource) is None
    with pytest.raises(CloudError) as caught:
        await bench.provider.delete(resource, new_id())
    assert caught.value.kind is Kind.NOT_FOUND


@pytest.mark.parametrize(
    "reply",
    [
        refusal(503, "backendError", "Backend Error"),
        refusal(403, "forbidden", "Required 'compute.instances.get' permission for 'x'"),
        refusal(404, "notFound", f"The resource 'projects/{PROJECT}' was not found"),
        replace(refusal(200, "", ""), body={}),
    ],
)
async def test_a_failed_look_is_not_absence(reply):
    bench = Bench()
    resource = await bench.win()
    bench.network.faults.append(Fault("look", "refuse", reply=reply))
    with pytest.raises(CloudError):
        await bench.provider.look(resource)


async def test_a_machine_with_local_ssd_stops_and_a_failed_start_leaves_it_stopped():
    bench = Bench()
    resource = await bench.win(ask("a100-80gb"))
    assert await bench.follow(resource, await bench.provider.stop(resource, new_id())) is None
    bench.cloud.set_stock(ZONE, 0, bench.now)
    assert (
        await bench.follow(resource, await bench.provider.start(resource, new_id()))
    ).kind is Kind.STOCKOUT
    stopped = await bench.provider.look(resource)
    assert stopped.status is Status.STOPPED and stopped.stopped_at > stopped.started_at
    bench.cloud.set_stock(ZONE, 1, bench.now)
    assert await bench.follow(resource, await bench.provider.start(resource, new_id())) is None
    assert (await bench.provider.look(resource)).status is Status.RUNNING


async def test_only_googles_own_record_since_the_last_start_is_preemption():
    bench = Bench()
    resource, other = [await bench.win(ask(tiers=(Tier.SPOT,))) for _ in range(2)]
    bench.cloud.preempt(resource.name, bench.now)
    bench.cloud.shut_down(other.name, bench.now)
    assert (await bench.provider.look(resource)).status is Status.STOPPED
    assert await bench.provider.preempted(resource) and not await bench.provider.preempted(other)
    await bench.follow(resource, await bench.provider.start(resource, new_id()))
    assert not await bench.provider.preempted(await bench.seen(resource))


@pytest.mark.parametrize(("then", "left"), [("stop", [Status.STOPPED]), ("delete", [])])
async def test_the_cloud_ends_a_limited_run(then, left):
    bench = Bench()
    await bench.win(ask(run_for_s=3600, then=then))
    assert [machine.status for machine in bench.cloud.alive(bench.now + 3601)] == left


async def test_listing():
    bench = Bench(page_size=2)
    ours = await bench.win()
    bench.cloud.plant(ZONE, "theirs", {}, bench.now)
    bench.cloud.plant(ZONE, "database", {}, bench.now, "n2-standard-8")
    bench.cloud.plant("us-east4-a", "hidden", LABELS, bench.now)
    bench.cloud.settings.unreachable.append("us-east4-a")
    listing = await bench.provider.listing(PROJECT)
    assert ([s.name for s in listing.sightings], listing.unreachable) == ([ours.name], {"us-east4-a"})
    assert {s.name for s in (await bench.provider.listing(PROJECT, unmanaged=True)).sightings} == {
        ours.name,
        "theirs",
    }
    bench.network.faults.append(Fault("list", "refuse", 100))
    with pytest.raises(CloudError):
        await bench.provider.listing(PROJECT)


async def test_adopting_keeps_the_labels_it_had():
    bench = Bench()
    bench.cloud.plant(ZONE, "theirs", {"team": "ml"}, bench.now)
    [found] = (await bench.provider.listing(PROJECT, unmanaged=True)).sightings
    await bench.provider.adopt(Resource("theirs", PROJECT, found.offering, new_id(), LABELS))
    assert bench.cloud.alive(bench.now)[0].labels == LABELS | {"team": "ml"}


async def test_usage_is_batched_and_in_percent():
    bench = Bench(page_size=3)
    idle, busy = [await bench.win(ask("l4", 2)) for _ in range(2)]
    bench.cloud.set_use(idle.name, bench.now, gpu_percent=0, cpu_percent=1)
    bench.cloud.set_use(busy.name, bench.now, gpu_percent=[0, 95], cpu_percent=50, logged_in=True)
    await asyncio.sleep(7 * 3600)
    bench.calls.clear()
    usage = await bench.provider.usage([idle, busy], bench.now - 6 * 3600)
    assert [{peak for _, peak in gpu} for gpu in usage[busy.name].gpus] == [{0}, {95}]
    assert {peak for _, peak in usage[busy.name].cpu} == {50}
    times = [at for at, _ in usage[idle.name].cpu]
    assert times == sorted(times) and times[-1] - times[0] >= 6 * 3600 - usage[idle.name].step_s
    assert usage[idle.name].report.gpu_busy_at < bench.now - 6 * 3600 and usage[busy.name].report.logged_in
    assert len(bench.calls) == 2 + 2 + 1  # the reports, two pages of GPUs, one of CPUs


async def test_missing_evidence_says_why():
    bench = Bench({"reporter": False}, ops_agent=False)
    resource = await bench.win()
    await asyncio.sleep(3600)
    usage = (await bench.provider.usage([resource], bench.now - 600))[resource.name]
    assert usage.cpu and not usage.gpus and "Ops Agent" in usage.problem
    bench.cloud.settings.denied.append("monitoring.timeSeries.list")
    usage = (await bench.provider.usage([resource], bench.now - 600))[resource.name]
    assert not usage.cpu and "roles/monitoring.viewer" in usage.problem


async def test_reports_follow_the_driver():
    bench = Bench()
    resource = await bench.win()
    assert (await bench.provider.reports([resource]))[resource.name].driver == "loading"
    await asyncio.sleep(60)
    assert (await bench.provider.reports([resource]))[resource.name].driver == "ok"
    bench.cloud.machine(resource.name, bench.now).published = "junk"
    assert await bench.provider.reports([resource]) == {resource.name: None}
