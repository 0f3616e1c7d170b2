"""The quotas that a region's list leaves out."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from hunter.clouds.gce.quota import CloudQuotas
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.google.auth import GoogleAuth
from hunter.clouds.reading import config_class, parse
from hunter.clouds.transport import HttpTransport
from hunter.errors import UsageError
from hunter.model import Cause, HuntState, Tier
from tests.clock import LoopClock
from tests.clouds.gce.bench import REGION, ZONE, Bench, ask
from tests.world import virtual_time

CLOSED = ["cloudquotas.quotas.get"]


@virtual_time
@pytest.mark.parametrize(("gpu", "metric"), [("h100", "PREEMPTIBLE_NVIDIA_H100"), ("h200:8", "NVIDIA_H200")])
async def test_flex_start_without_quota_is_refused_rather_than_queued(world, gpu, metric):
    world.gce.settings.gpu_quota = 0
    hunt = (await world.hunt(f"{gpu} us --flex --for 1h")).hunt
    assert hunt.cause is Cause.QUOTA and metric in hunt.error and not world.history()


@virtual_time
@pytest.mark.parametrize("denied", [CLOSED, []])
async def test_the_plan_says_when_a_queue_may_be_waiting_for_quota(denied):
    survey = await Bench(denied=denied).provider.survey(ask("h100", tiers=(Tier.FLEX,), run_for_s=600))
    assert any("may be for quota" in note for note in survey.notes) is bool(denied)


@virtual_time
@pytest.mark.parametrize("denied", [CLOSED, []])
@pytest.mark.parametrize(("listed", "options"), [(0, ""), (0, "--spot"), (1, "--count 2")])
async def test_an_l4_is_not_refused_on_the_old_metric_alone(world, denied, listed, options):
    world.gce.settings.denied, world.gce.settings.listed_quota = denied, listed
    world.stock([ZONE])
    assert (await world.hunt(f"l4 {ZONE} {options}")).hunt.state is HuntState.WON


@virtual_time
@pytest.mark.parametrize(("gpu", "denied", "creates"), [("l4", CLOSED, 1), ("l4", [], 0), ("t4", CLOSED, 0)])
async def test_one_create_decides_only_where_the_family_could_differ(world, gpu, denied, creates):
    world.gce.settings.denied, world.gce.settings.gpu_quota = denied, 0
    hunt = (await world.hunt(f"{gpu} {REGION} --parallel 1")).hunt
    assert (hunt.state, hunt.cause, len(world.history())) == (HuntState.FAILED, Cause.QUOTA, creates)


async def test_the_most_specific_limit_counts():
    rows = [
        {"details": {"value": "1"}, "applicableLocations": ["a", "b", "c", "d"]},
        {
            "dimensions": {"gpu_family": "F"},
            "details": {"value": "2"},
            "applicableLocations": ["a", "b", "c"],
        },
        {"dimensions": {"region": "b"}, "details": {}},
        {"dimensions": {"region": "c", "gpu_family": "F"}, "details": {"value": "-1"}},
        {"dimensions": {"region": "a", "gpu_family": "G"}, "details": {"value": "9"}},
    ]

    async def answer(request):
        assert request.path.endswith("/quotaInfos/GPUS-PER-GPU-FAMILY-per-project-region")
        return web.json_response({"dimensionsInfos": rows})

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    async with Server(app) as server:
        transport = HttpTransport(str(server.make_url("")), GoogleAuth("token"))
        limits = await CloudQuotas(transport, "p", LoopClock()).limits("GPUS_PER_GPU_FAMILY:F", "abcde")
        await transport.close()
    assert limits == {"a": 2, "b": 0, "d": 1}


@pytest.mark.parametrize(
    ("gce", "url"),
    [
        ({}, "https://cloudquotas.googleapis.com"),
        ({"endpoint": "http://127.0.0.1:1"}, None),
        ({"endpoint": "http://127.0.0.1:1", "quotas_endpoint": "http://127.0.0.1:2"}, "http://127.0.0.1:2"),
    ],
)
def test_a_stand_in_is_never_mixed_with_the_real_cloud_quotas(gce, url):
    assert GceConfig.of(config_class()(gce=gce)).cloud_quotas_url == url


def test_flex_start_runs_for_ten_minutes_at_least():
    assert parse("l4 --flex --for 10m", {}).run_for_s == 600
    with pytest.raises(UsageError, match="10m"):
        parse("l4 --flex --for 9m", {})


@virtual_time
async def test_a_fleets_last_flex_start_replacement_gets_its_ten_minutes():
    bench = Bench()
    resource = await bench.win(ask(tiers=(Tier.FLEX,), run_for_s=60))
    assert bench.body(resource)["scheduling"]["maxRunDuration"] == {"seconds": "600"}


@virtual_time
@pytest.mark.parametrize("denied", [CLOSED, []])
async def test_the_plan_says_when_a_create_is_left_to_decide(denied):
    survey = await Bench(denied=denied, gpu_quota=0).provider.survey(ask())
    assert any("A create will tell" in note for note in survey.notes) is bool(denied)
