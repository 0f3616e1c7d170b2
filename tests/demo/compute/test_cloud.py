import asyncio
import statistics

import pytest

from hunter.clouds.transport import Call
from hunter.errors import CloudError, Kind
from hunter.model import Order, Status, Tier
from tests.clouds.bench import new_id
from tests.clouds.gce.bench import PROJECT, REGION, ZONE, Bench, ask
from tests.simulated.compute import ComputeCloud, Delay

pytestmark = pytest.mark.looptime
SINGAPORE = [f"asia-southeast1-{letter}" for letter in "abc"]


def with_cloud(cloud):
    bench = Bench()
    bench.network.cloud = cloud
    return bench


async def send(bench, request=None):
    resource = await bench.resource(request)
    return resource, await bench.provider.create(resource, Order(request or ask()))


async def test_each_zone_has_the_same_draws_in_any_order():
    async def seconds(seed, zones):
        bench = with_cloud(ComputeCloud(seed, zones=SINGAPORE, gpus=["l4"]))
        for zone in zones:
            await send(bench, ask(places=[zone]))
        return {each.zone: round(each.gone_at - each.at, 3) for each in bench.cloud.history(bench.now + 999)}

    assert await seconds(1, SINGAPORE) == await seconds(1, SINGAPORE[::-1]) != await seconds(2, SINGAPORE)


async def test_delays_have_their_median():
    bench = Bench(gpu_quota=1000, stockout=Delay(20, 0.45))
    for _ in range(200):
        await send(bench)
    taken = [each.gone_at - each.at for each in bench.cloud.history(bench.now + 999)]
    assert statistics.median(taken) == pytest.approx(20, rel=0.15) and max(taken) > 35


async def test_stock_comes_and_goes_and_returns_with_a_delete():
    bench = Bench()
    bench.cloud.schedule_stock(ZONE, 1, bench.now + 100)
    bench.cloud.schedule_stock(ZONE, 0, bench.now + 1000)
    assert (await bench.outcome()).kind is Kind.STOCKOUT
    await asyncio.sleep(100)
    for _ in range(2):
        resource, operation = await send(bench)
        assert (await bench.outcome()).kind is Kind.STOCKOUT
        assert await bench.follow(resource, operation) is None
        await bench.follow(resource, await bench.provider.delete(resource, new_id()))
    await asyncio.sleep(1000)
    assert (await bench.outcome()).kind is Kind.STOCKOUT
    first = bench.cloud.history(bench.now)[1]
    assert first.got_capacity and first.at < first.up_at < first.delete_asked_at < first.gone_at


@pytest.mark.parametrize(
    "limit", [{"global_quota": 1}, {"region_quota": {REGION: 1}}, {"other_quota": {"CPUS": 8}}]
)
async def test_a_create_in_flight_holds_quota(limit):
    bench = Bench(**limit)
    to_delete = await send(bench, ask("t4"))
    assert (await bench.outcome(ask("t4"))).kind is Kind.QUOTA
    await bench.follow(*to_delete)
    assert (await bench.outcome(ask("t4"))).kind is Kind.STOCKOUT


async def test_writes_are_limited_by_the_minute():
    bench = Bench(writes_per_minute=1)
    await send(bench)
    with pytest.raises(CloudError) as caught:
        await send(bench)
    assert caught.value.kind is Kind.THROTTLED
    await asyncio.sleep(60)
    await send(bench)


async def test_a_request_id_is_remembered_for_a_time():
    bench = Bench(operation_memory_s=600)
    resource, operation = await send(bench)
    await bench.follow(resource, operation)
    assert await bench.provider.create(resource, Order(ask())) == operation
    await asyncio.sleep(601)
    assert await bench.provider.find(resource) is None
    assert await bench.provider.create(resource, Order(ask())) != operation


async def test_internal_errors_leave_the_machine():
    bench = Bench(internal_errors={"insert": 1, "delete": 1})
    bench.cloud.set_stock(ZONE, 1, bench.now)
    resource, operation = await send(bench)
    assert "INTERNAL_ERROR" in str(await bench.follow(resource, operation))
    assert "INTERNAL_ERROR" in str(
        await bench.follow(resource, await bench.provider.delete(resource, new_id()))
    )
    assert [machine.status for machine in bench.cloud.alive(bench.now)] == [Status.RUNNING]


async def test_a_delete_during_a_create_is_refused_or_ends_it():
    bench = Bench(delete_while_creating=False, delete=Delay(3))
    bench.cloud.set_stock(ZONE, 1, bench.now)
    resource, operation = await send(bench)
    with pytest.raises(CloudError) as caught:
        await bench.provider.delete(resource, new_id())
    assert caught.value.kind is Kind.BUSY
    bench.cloud.settings.delete_while_creating = True
    error, _ = await asyncio.gather(
        bench.follow(resource, operation), bench.provider.delete(resource, new_id())
    )
    [created] = bench.cloud.history(bench.now)
    assert "deleted" in error.message and created.up_at is None and bench.now - created.gone_at < 0.1


async def test_spot_machines_are_preempted_during_and_after_creation():
    bench, spot = Bench(preempt_during_create=1, spot_life=Delay(600)), ask(tiers=(Tier.SPOT,))
    bench.cloud.set_stock(ZONE, 1, bench.now)
    assert "due to preemption" in str(await bench.outcome(spot))
    bench.cloud.settings.preempt_during_create = 0
    resource = await bench.win(spot)
    await asyncio.sleep(601)
    assert await bench.provider.preempted(resource)
    assert [machine.status for machine in bench.cloud.alive(bench.now)] == [Status.STOPPED] * 2


@pytest.mark.parametrize(
    "change",
    [
        {"name": "Upper"},
        {"labels": {"owner": "a@b"}},
        {"machineType": f"zones/{ZONE}/machineTypes/a4-highgpu-8g"},
        {"guestAccelerators": [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 1}]},
        {"scheduling": {}},
        {"disks": [{"initializeParams": {"diskSizeGb": "100"}}]},
        {"networkInterfaces": [{"subnetwork": "elsewhere"}]},
        {"metadata": {"items": [{"key": "a"}, {"key": "a"}]}},
    ],
    ids=lambda change: next(iter(change)),
)
async def test_a_bad_body_is_refused(change):
    bench = Bench()
    await send(bench)
    good = bench.calls[-1].call
    assert (await bench.network.send(Call("POST", good.path, {}, good.body | change))).status == 400


async def test_a_machine_is_only_in_its_own_project():
    bench = Bench()
    await bench.win()
    assert (await bench.provider.listing(PROJECT)).sightings
    assert not (await bench.provider.listing("other")).sightings


async def test_a_loaded_cloud_carries_on_as_the_first_would():
    bench = Bench(hints=True)
    await bench.win(ask(run_for_s=900))
    await send(bench)
    await send(bench, ask(tiers=(Tier.FLEX,), run_for_s=600))
    bench.cloud.schedule_stock(ZONE, 1, bench.now + 300)
    loaded = ComputeCloud.load(bench.cloud.dump())
    for later_s in (0, 400, 5000):
        assert loaded.alive(bench.now + later_s) == bench.cloud.alive(bench.now + later_s)
    assert loaded.history(bench.now + 5000) == bench.cloud.history(bench.now + 5000)
    with pytest.raises(ValueError, match="seed"):
        ComputeCloud.load("{}")


async def test_the_demo_always_shows_a_stockout_and_two_machines_and_stays_small():
    bench, sizes = with_cloud(ComputeCloud.demo(7, 0)), []
    for _ in range(10):
        sent = [await send(bench, ask("l4", 2, [zone])) for zone in SINGAPORE]
        errors = [await bench.follow(*each) for each in sent]
        assert [error and error.kind for error in errors] == [Kind.STOCKOUT, None, None]
        for resource, _ in sent[1:]:
            report = (await bench.provider.reports([resource]))[resource.name]
            assert report.driver == "ok" and report.gpu_busy_at == report.at
            await bench.provider.delete(resource, new_id())
        await asyncio.sleep(3600)
        assert not bench.cloud.alive(bench.now)
        sizes.append(len(bench.cloud.dump()))
        bench.network.cloud = ComputeCloud.load(bench.cloud.dump())
    assert sizes[-1] < sizes[0] + 50


async def test_scarce_gpus_take_a_few_rounds_in_the_demo():
    bench = with_cloud(ComputeCloud.demo(7, 0))
    wins = [await bench.outcome(ask("h100", 8)) is None for _ in range(8)]
    assert not any(wins[:2]) and any(wins)
