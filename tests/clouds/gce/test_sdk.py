"""The provider through the real SDK, over loopback."""

import asyncio
import socket
import sys
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from hunter.clouds.gce.provider import GceProvider
from hunter.clouds.gce.sdk import SdkTransport
from hunter.clouds.google.auth import GoogleAuth
from hunter.clouds.reading import config_class
from hunter.clouds.transport import Call
from hunter.errors import CloudError, Kind
from hunter.model import Order, Status, Tier
from hunter.support.clock import Bucket
from tests.clouds.bench import new_id
from tests.clouds.gce.bench import KEY, PROJECT, ZONE, Bench, ask
from tests.simulated.compute import Delay
from tests.simulated.network import TOKEN, Fault, serve

QUICK = {"stockout": Delay(0.01), "success": Delay(0.01), "delete": Delay(0.01)}
DELETE = Call("DELETE", f"/compute/v1/projects/{PROJECT}/zones/{ZONE}/instances/vm")


@asynccontextmanager
async def closing(opened):
    try:
        yield opened
    finally:
        await opened.close()


@asynccontextmanager
async def connected(gce=None, **settings):
    bench = Bench(**QUICK, **settings)
    async with serve(bench.network) as url:
        endpoints = {"project": PROJECT, "endpoint": url, "monitoring_endpoint": url}
        config = config_class()(gce=endpoints | (gce or {}), limits={"reads_per_second": 1000})
        bench.provider = GceProvider.connect(config, GoogleAuth(token=TOKEN), bench.clock)
        async with closing(bench.provider):
            yield bench


async def test_a_machines_whole_life():
    async with connected({"ssh_keys": [f"user1:{KEY}"]}, page_size=30, hints=True) as bench:
        provider = bench.provider
        bench.cloud.set_stock("us-central1-c", 1, bench.now)
        assert (await bench.outcome()).zones_available == ("us-central1-c",)
        resource = await bench.win(ask("a100-80gb", tiers=(Tier.SPOT,), run_for_s=7200))
        assert resource.ssh[1].startswith("user1@203.0.113.") and await provider.find(resource)
        await provider.adopt(replace(resource, labels={"team": "ml"}))
        [sighting] = (await provider.listing(PROJECT)).sightings
        assert sighting.labels["team"] == "ml" and sighting.expires_at and sighting.offering.local_ssd
        bench.cloud.backdate(resource.name, 3600, bench.now)
        usage = (await provider.usage([resource], bench.now - 600))[resource.name]
        assert usage.gpus and usage.cpu and usage.report.driver == "ok"
        assert await bench.follow(resource, await provider.stop(resource, new_id())) is None
        assert await bench.follow(resource, await provider.start(resource, new_id())) is None
        bench.cloud.preempt(resource.name, bench.now)
        assert await provider.preempted(resource)
        assert (await provider.look(resource)).status is Status.STOPPED
        assert await bench.follow(resource, await provider.delete(resource, new_id())) is None
        assert await provider.look(resource) is None


async def test_the_sdk_sends_the_body_that_the_direct_path_does():
    gce = {"secure_boot": True, "tags": ["a"], "service_account": "default", "os_login": True}
    request = ask("t4", 2, tiers=(Tier.FLEX,), run_for_s=600, metadata=(("note", "żółć"),))
    direct = Bench(gce, **QUICK)
    async with connected(gce) as bench:
        resource = await bench.resource(request)
        for each in (bench, direct):
            await each.provider.create(resource, Order(request))
        assert bench.calls[-1].call == direct.calls[-1].call


async def test_every_check_can_be_made():
    async with connected({"external_ip": False, "places": [ZONE]}, nat_regions=["us-central1"]) as bench:
        others = {check.name for check in await bench.provider.check() if check.result != "ok"}
        assert {name for name in others if not name.startswith("quota for")} == {
            "service account",
            "others' logins",
        }


async def test_a_change_is_sent_once_whatever_happens():
    async with connected() as bench:
        resource = await bench.resource()
        calls = {
            "create": lambda: bench.provider.create(resource, Order(ask())),
            "delete": lambda: bench.provider.delete(resource, new_id()),
        }
        for kind, call in calls.items():
            for how in ("drop", "refuse"):
                bench.calls.clear()
                bench.network.faults.append(Fault(kind, how))
                with pytest.raises(CloudError) as caught:
                    await call()
                assert caught.value.kind is Kind.UNKNOWN and len(bench.calls) == 1


async def test_what_cannot_be_encoded_is_rejected_without_being_quoted():
    async with connected() as bench:
        with pytest.raises(CloudError) as caught:
            await bench.outcome(ask(metadata=(("token", "secret\ud800"),)))
        assert caught.value.kind is Kind.REJECTED and "secret" not in str(caught.value)


async def test_a_refused_token_is_renewed():
    class Expired:
        async def token(self, *, fresh=False):
            return TOKEN if fresh else "stale"

    async with serve(Bench().network) as url, closing(SdkTransport(url, Expired())) as sdk:
        assert (await sdk.send(DELETE)).status == 404


async def test_calls_that_waited_for_the_sdk_to_load_take_their_turns_again():
    async with serve(Bench().network) as url, closing(SdkTransport(url, GoogleAuth(TOKEN))) as sdk:
        sdk.pace = Bucket(per_second=0.001, burst=5)
        await asyncio.gather(sdk.send(DELETE), sdk.send(DELETE))
        assert sdk.pace.available() == 3
        await sdk.send(DELETE)
        assert sdk.pace.available() == 3


async def test_a_refused_connection_sent_nothing_and_silence_is_unknown():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        async with closing(
            SdkTransport(f"http://127.0.0.1:{ours.getsockname()[1]}", GoogleAuth(TOKEN))
        ) as sdk:
            for kind, timeout_s in ((Kind.BUSY, 30), (Kind.UNKNOWN, 0.2)):
                with pytest.raises(CloudError) as caught:
                    await sdk.send(replace(DELETE, timeout_s=timeout_s))
                assert caught.value.kind is kind
                ours.listen()


async def test_reads_do_not_import_the_sdk():
    code = """
import asyncio, sys
from hunter.clouds.gce.provider import GceProvider
from hunter.clouds.google.auth import GoogleAuth
from hunter.clouds.reading import config_class, parse
from hunter.support.clock import Clock

async def main():
    config = config_class()(gce={"project": "acme-ml", "endpoint": sys.argv[1]})
    provider = GceProvider.connect(config, GoogleAuth(sys.argv[2]), Clock())
    await provider.listing("acme-ml")
    assert (await provider.survey(parse("l4 us"))).offerings
    await provider.close()

asyncio.run(main())
sys.exit("google.cloud.compute_v1" in sys.modules)
"""
    async with serve(Bench().network) as url:
        child = await asyncio.create_subprocess_exec(sys.executable, "-c", code, url, TOKEN)
        assert await child.wait() == 0
