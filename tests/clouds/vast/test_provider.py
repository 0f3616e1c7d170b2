import asyncio
from dataclasses import replace

import pytest

from hunter.clouds.reading import config_class
from hunter.clouds.transport import Reply
from hunter.clouds.vast import body
from hunter.clouds.vast.cloud import CLOUD
from hunter.clouds.vast.instance import Instance, Label
from hunter.clouds.vast.provider import VastProvider
from hunter.errors import Kind, Scope, UsageError
from hunter.model import Choice, Request, Status, Tier
from tests.clock import LoopClock
from tests.clouds.bench import LABELS, Bench, refusal
from tests.simulated.network import Fault, Network
from tests.simulated.vast import VastCloud

pytestmark = pytest.mark.looptime
KEY = "the-account-key"


def bench_on(cloud, key=KEY):
    network = Network(cloud, LoopClock(), latency_s=0.05)
    provider = VastProvider(config_class()(), network, key, network.clock)
    return Bench(provider, network, Request((Choice("any"),), ("vast",), order="dph"))


@pytest.fixture
def bench():
    cloud = VastCloud(boot_s=(5, 10))
    cloud.add_host(1, dph_base=0.2)
    cloud.add_host(2, dph_base=0.3, gpu_name="L4", geolocation="Sweden, SE")
    cloud.add_host(3, dph_base=0.4, gpu_name="L4")
    cloud.add_host(4, dph_base=0.9, gpu_name="A100 SXM4", gpu_ram=40960)
    cloud.add_host(5, dph_base=1.2, gpu_name="A100 SXM4", gpu_ram=81920)
    cloud.add_host(6, dph_base=2.0, num_gpus=8)
    return bench_on(cloud)


async def hosts(bench, **changes):
    return [
        int(offering.zone.removeprefix("vast-")) for offering in (await bench.survey(**changes)).offerings
    ]


def answer(bench, kind, status, body, how="refuse"):
    bench.network.faults.append(Fault(kind, how, reply=Reply(status, body)))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [1, 2, 3, 4, 5]),
        ({"order": "dph-", "query": "num_gpus=any"}, [6, 5, 4, 3, 2, 1]),
        ({"choices": (Choice("any", 8),)}, [6]),
        ({"choices": (Choice("a100-80gb"), Choice("l4"))}, [5, 2, 3]),
        ({"choices": (Choice("a100"),)}, [4]),
        ({"choices": (Choice("l4"),), "places": ("europe", "vast")}, [2, 3]),
        ({"places": ("europe", "us", "vast"), "query": "geolocation in [SE,JP]"}, [2]),
        ({"max_price": 0.35, "query": "dph<=5"}, [1, 2]),
        ({"max_price": 5, "query": "dph<=0.25"}, [1]),
        ({"max_price": 0.16, "tiers": (Tier.SPOT,)}, [1]),
        ({"tiers": (Tier.ON_DEMAND, Tier.SPOT)}, [1, 2, 3, 4, 5]),
        ({"disk_gb": 500}, []),
    ],
)
async def test_the_request_and_its_query_narrow_each_other(bench, changes, expected):
    assert await hosts(bench, **changes) == expected


async def test_an_empty_market_is_waited_for_rather_than_ruled_out(bench):
    survey = await bench.survey(query="dph<0.01")
    assert (survey.offerings, survey.skipped) == ((), ())


async def test_an_offering_is_one_listed_host(bench):
    offering = (await bench.survey()).offerings[1]
    assert (offering.zone, offering.region, offering.accelerator) == ("vast-2", "SE", "l4")
    assert (offering.listed, offering.preference, offering.details) == (
        True,
        1,
        (("offer", "100002"), ("image", body.DEFAULT), ("account", "1")),
    )
    assert offering.usd_per_hour == pytest.approx(0.3 + 0.15 * 32 / 720, abs=1e-5)


async def test_what_the_server_should_have_filtered_out_is_dropped(bench):
    good = {"id": 1, "machine_id": 1, "dph_total": 0.3, "num_gpus": 1, "geolocation": ", US"}
    bad = [{"dph_total": 9}, {"dph_total": None}, {"geolocation": "Anhui, CN"}, {"geolocation": None}]
    rows = [good | {"machine_id": 9} | change for change in bad]
    answer(bench, "read", 200, {"offers": [*rows, None, good, good | {"id": 2}]})
    assert await hosts(bench, query="geolocation=US", max_price=1) == [1]


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"run_for_s": 3600, "then": "delete"}, "--then delete"),
        ({"tiers": (Tier.FLEX,)}, "Flex-start"),
        ({"same_zone": True, "count": 2}, "--same-zone"),
        ({"disk_gb": 4}, "8 GB"),
    ],
)
async def test_an_option_that_it_cannot_honour_rules_it_out(bench, changes, says):
    with pytest.raises(UsageError, match=says):
        await bench.survey(**changes)
    survey = await bench.survey(choices=(Choice("l4"),), places=("europe", "vast"), **changes)
    assert not survey.offerings and says in survey.skipped[0].reason


async def test_a_request_that_cannot_be_narrowed_is_refused_rather_than_widened(bench):
    with pytest.raises(UsageError, match="gpu_name"):
        await bench.survey(choices=(Choice("l4"),), query="gpu_name=RTX_4090")


async def test_a_plan_says_so_when_hosts_may_be_in_any_country(bench):
    assert "any country" in str((await bench.survey(places=("europe", "vast"))).notes)
    assert "any country" not in str((await bench.survey(query="geolocation=SE")).notes)


@pytest.mark.parametrize("key", [None, "two\nlines"])
async def test_without_a_usable_key_nothing_is_sent(key):
    bench = bench_on(VastCloud(), key)
    calls = bench.network.watch()
    with pytest.raises(UsageError, match="VAST_API_KEY"):
        await bench.survey()
    assert (await refusal(bench.provider.listing("vast.ai"))).kind is Kind.REJECTED
    assert not calls
    assert not CLOUD.serves(Request((Choice("l4"),), ("europe",)))


async def test_searches_are_cached_and_stop_at_the_daily_quota(bench):
    bench.cloud.searches_per_day, calls = 1, bench.network.watch()
    await asyncio.gather(bench.survey(), bench.survey())
    await asyncio.sleep(61)
    for _ in range(2):
        error = await refusal(bench.survey())
        assert error.kind is Kind.THROTTLED and (bench.now + error.retry_after_s) % 86400 < 1
    assert sum("bundles" in seen.call.path for seen in calls) == 2
    await asyncio.sleep(error.retry_after_s + 1)
    assert await hosts(bench)


async def test_offers_follow_the_query_and_order(bench):
    offers = await bench.provider.offers("dph<1", "dph-", 16, 2)
    assert [(offer.id, offer.accelerator, offer.gpu_ram_gb) for offer in offers] == [
        (100004, "a100", 40.0),
        (100003, "l4", 24.0),
    ]


async def test_a_taken_offer_is_a_stockout_and_leaves_the_cache(bench):
    bench.cloud.hosts["vast-1"].sniped = True
    assert (await bench.attempt(await bench.resource())).kind is Kind.STOCKOUT
    assert await hosts(bench) == [2, 3, 4, 5] and not bench.alive()


async def test_a_price_that_rose_since_the_search_is_not_paid(bench):
    resource = await bench.resource()
    bench.cloud.hosts["vast-1"].offer["dph_base"] = 0.25
    await asyncio.sleep(31)
    error = await bench.attempt(resource)
    assert error.kind is Kind.STOCKOUT and "gone up" in error.message and not bench.alive()


async def test_a_failed_price_check_vouches_that_nothing_was_rented(bench):
    resource = await bench.resource()
    await asyncio.sleep(31)
    bench.network.faults.append(Fault("read", "drop"))
    assert (await bench.attempt(resource)).kind is Kind.BUSY


async def test_the_create_carries_the_order(bench):
    bench.request = replace(
        bench.request, tiers=(Tier.SPOT,), image="a/b", disk_gb=16, metadata=(("K", "v"),)
    )
    resource, calls = await bench.resource(), bench.network.watch()
    await bench.create(resource, script="echo hi", ssh_keys=("ann:ssh-ed25519 AAAA $(reboot)",))
    body = calls[0].call.body
    assert (body["image"], body["disk"], body["price"], body["env"]["K"]) == ("a/b", 16, 0.11, "v")
    assert body["cancel_unavail"] is True and "> /root/.gpu-hunter-container" in body["onstart"]
    assert body["onstart"].endswith("'ssh-ed25519 AAAA $(reboot)' >> /root/.ssh/authorized_keys\necho hi")
    await bench.create(await bench.resource(), script="x" * 3990)
    assert (await refusal(bench.create(await bench.resource(), script="x" * 5000))).kind is Kind.REJECTED


@pytest.mark.parametrize(
    ("status", "body", "kind", "scope"),
    [
        (400, {"error": "insufficient_credit"}, Kind.REJECTED, Scope.PROVIDER),
        (429, {"error": "spend_rate_limit"}, Kind.REJECTED, Scope.PROVIDER),
        (404, {"error": "invalid_args", "msg": "error 404/3603: no_such_ask"}, Kind.STOCKOUT, Scope.OFFERING),
        (404, {"msg": f"Invalid user key {KEY}"}, Kind.REJECTED, Scope.PROVIDER),
        (429, {"text": "API requests too frequent"}, Kind.THROTTLED, Scope.PROVIDER),
        (504, {"msg": "no_such_ask"}, Kind.UNKNOWN, Scope.OFFERING),
        (502, {"text": '{"instance_api_key": "its-own-key", "new_con'}, Kind.UNKNOWN, Scope.OFFERING),
        (200, {"text": '{"success": true, "x": "its-own-key'}, Kind.UNKNOWN, Scope.OFFERING),
        (200, {"success": True, "instance_api_key": "its-own-key"}, Kind.UNKNOWN, Scope.OFFERING),
    ],
)
async def test_refusals_are_told_apart_and_hold_no_key(bench, status, body, kind, scope):
    answer(bench, "create", status, body)
    error = await bench.attempt(await bench.resource())
    assert (error.kind, error.scope) == (kind, scope)
    assert KEY not in str(error) and "its-own-key" not in str(error)


async def test_when_credit_runs_out_machines_stop_and_renting_ends(bench):
    machine = await bench.machine()
    bench.cloud.credit_usd = 0.1
    await asyncio.sleep(3600)
    error = await bench.attempt(await bench.resource())
    assert (error.kind, error.scope) == (Kind.REJECTED, Scope.PROVIDER) and "billing" in error.fix
    await asyncio.sleep(60)
    assert bench.alive() == {machine.name: Status.STOPPED}
    assert [check.result for check in await bench.provider.check()] == ["ok", "warning"]


async def test_a_failed_reply_that_names_an_instance_is_followed(bench):
    bench.request = replace(bench.request, tiers=(Tier.SPOT,))
    resource = await bench.resource()
    bench.cloud.hosts["vast-1"].offer["min_bid"] = 5
    assert (await bench.follow(resource, await bench.create(resource))).kind is Kind.FAILED
    assert bench.alive() == {resource.name: Status.STOPPED}
    await bench.remove(resource)
    assert not bench.alive()


async def test_a_host_that_misses_the_boot_timeout_is_avoided(bench):
    bench.cloud.hosts["vast-1"].boots = False
    resource = await bench.resource()
    error = await bench.attempt(resource)
    assert error.kind is Kind.FAILED and "15m" in error.message
    await bench.remove(resource)
    await asyncio.sleep(3600)
    assert await hosts(bench) == [2, 3, 4, 5]


@pytest.mark.parametrize(
    "fields",
    [
        {"actual_status": "offline "},
        {"actual_status": "created", "status_msg": "x: OCI runtime create failed:\x1b[2J"},
    ],
)
async def test_a_host_that_will_never_run_it_is_given_up_at_once(bench, fields):
    resource = await bench.resource()
    operation = await bench.create(resource)
    bench.cloud.rentals[operation].change(**fields)
    error = (await bench.provider.wait(resource, operation)).error
    assert error.kind is Kind.FAILED and error.message.isprintable()


async def test_several_instances_under_one_label_are_all_destroyed(bench):
    machine = await bench.machine()
    for zone in ("vast-2", "vast-3"):
        bench.cloud.plant(zone, machine.name, LABELS, bench.now)
    bench.cloud.plant("vast-4", "theirs", {}, bench.now)
    assert "3 instances" in (await bench.provider.wait(machine, machine.cloud_id)).error.message
    await bench.remove(machine)
    assert len(bench.alive()) == 1
    assert machine.name not in bench.alive()


async def test_a_late_list_or_an_edited_label_does_not_lose_an_instance(bench):
    bench.cloud.list_lag_s = 100
    resource = await bench.resource()
    operation = await bench.create(resource)
    assert await bench.follow(resource, operation) is None
    resource = replace(resource, operation=operation)
    bench.cloud.rentals[operation].change(label="my experiment")
    for _ in range(2):
        assert resource.is_seen_in(await bench.provider.look(resource))
        await asyncio.sleep(100)


async def test_another_accounts_key_does_not_make_a_machine_look_gone(bench):
    machine = await bench.machine()
    assert "account 1 rented" in str(await refusal(bench_on(VastCloud(account=2)).provider.look(machine)))
    assert await bench_on(VastCloud(account=1), "a-new-key").provider.look(machine) is None


async def test_a_key_that_may_not_read_its_account_still_works(bench):
    answers = iter([None, Fault("read", "refuse", reply=Reply(403, {}))])  # the search, then the account
    bench.network.chaos = lambda kind: next(answers, None)
    machine = await bench.machine()
    assert "account" not in dict(machine.offering.details)
    await bench.remove(machine)
    assert bench.alive() == {}


async def test_a_create_that_is_not_found_moves_on_to_the_next_offer(bench):
    answer(bench, "create", 404, {"success": False, "error": "not_found"})
    assert (await bench.attempt(await bench.resource())).kind is Kind.FAILED
    assert 1 not in await hosts(bench)


@pytest.mark.parametrize("body", [{"success": False, "error": "deprecated_endpoint"}, {"success": True}])
async def test_a_reply_without_instances_is_not_an_empty_list(bench, body):
    answer(bench, "list", 200, body)
    assert (await refusal(bench.provider.listing("vast.ai"))).kind is not Kind.NOT_FOUND


async def test_thirty_rentals_at_once_stay_within_every_pace():
    bench = bench_on(VastCloud.demo(1, 0))
    bench.cloud.paced = True  # any call that came too soon would now fail
    resources = [
        await bench.resource(offering=offering) for offering in (await bench.survey()).offerings[:30]
    ]
    assert await asyncio.gather(*map(bench.attempt, resources)) == [None] * 30
    assert len((await bench.provider.listing("vast.ai")).sightings) == 30
    await asyncio.gather(*map(bench.remove, resources))
    assert not bench.alive()


async def test_use_is_one_point_and_unknown_when_the_host_is_silent(bench):
    machine = await bench.machine()
    bench.cloud.set_use(machine.name, 80, 20, bench.now)
    usage = (await bench.provider.usage([machine], 0))[machine.name]
    assert (usage.momentary, usage.gpus, usage.cpu) == (True, (((bench.now, 80),),), ((bench.now, 20),))
    bench.cloud.set_use(machine.name, -1, None, bench.now)
    usage = (await bench.provider.usage([machine], 0))[machine.name]
    assert not usage.gpus and usage.problem


@pytest.mark.parametrize(
    ("fields", "ssh"),
    [
        ({}, "ssh -p 2200 root@proxy.example"),
        ({"image_runtype": "jupyter_proxy"}, "ssh -p 2201 root@proxy.example"),
        (
            {"ports": {"22/tcp": [{"HostPort": "40"}]}, "public_ipaddr": "192.0.2.1\n"},
            "ssh -p 40 root@192.0.2.1",
        ),
        (
            {"ports": {"22/tcp": [{"HostPort": "40"}]}, "public_ipaddr": "fe80::1%$(id)"},
            "ssh -p 2200 root@proxy.example",
        ),
        ({"ssh_host": "-oProxyCommand=id"}, ""),
        ({"ssh_host": "a;id"}, ""),
        ({"ssh_port": "22 -v"}, ""),
        ({"ssh_port": 70000}, ""),
    ],
)
def test_only_a_plain_host_and_port_reach_the_ssh_command(fields, ssh):
    row = {"id": 1, "ssh_host": "proxy.example", "ssh_port": 2200} | fields
    assert " ".join(Instance.of(row).sighting("vast.ai").ssh) == ssh


def test_a_label_gives_back_the_longest_name_and_labels():
    label = Label("n" * 63, LABELS | {"hunter-owner": "o" * 63, "a b": "c=|"})
    assert Label.parse(label.text()) == label
    noted = Label.parse(Label("a", LABELS, "their | words " * 30).text())
    assert noted.labels == LABELS and noted.note.startswith("their | words")
    assert Label.parse("train lr=3") == Label(None, {}, "train lr=3")
