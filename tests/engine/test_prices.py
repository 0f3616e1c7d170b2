"""Today's Spot prices, in place of the table's."""

import asyncio

import pytest

from hunter.clouds.gce import inventory
from hunter.clouds.transport import Reply
from tests.simulated.compute import wire
from tests.simulated.network import BACKEND_ERROR, Fault
from tests.world import ANN, begin, ended, snapshot, virtual_time

pytestmark = [virtual_time, pytest.mark.usefixtures("seldom_watching")]
REQUEST = "h100 us-central1-a us-east4-a --spot"
TABLE = {"us-central1": (6.32619, "table"), "us-east4": (4.5401, "table")}
LIVE = TABLE | {"us-central1": (2.25, "live")}


@pytest.fixture
def asked(world):
    world.gce.settings.spot_prices["us-central1"] = 2.25
    calls = world.network.watch()
    return lambda: sum("capacityHistory" in seen.call.path for seen in calls)


async def plan(world, text=REQUEST):
    async with world.process() as service:
        return await service.hunts.plan(service.hunts.parse(text, service.me), service.me)


def priced(plan):
    return {each.region: (each.usd_per_hour, each.price_source) for each in plan.offerings}


async def test_a_live_price_decides_the_cap_and_the_winner(world, asked):
    found = await plan(world)
    assert priced(found) == LIVE
    assert "Spot prices are live in us-central1, and estimates elsewhere." in found.notes
    assert list(priced(await plan(world, f"{REQUEST} --max-price 3"))) == ["us-central1"]
    world.stock(["us-central1-a", "us-east4-a"])
    assert [machine.offering.usd_per_hour for machine in (await world.hunt(REQUEST)).machines] == [2.25]


@pytest.mark.parametrize(("denied", "expected"), [([], LIVE), (["compute.advice.capacityHistory"], TABLE)])
async def test_the_cloud_is_asked_once_a_day_whatever_it_answers(world, asked, denied, expected):
    world.gce.settings.denied = denied
    assert [priced(await plan(world)) for _ in range(2)] == [expected] * 2
    assert asked() == 2
    await asyncio.sleep(86400)
    await plan(world)
    assert asked() == 4


async def test_the_config_wins_and_only_spot_machines_with_built_in_gpus_are_asked_about(world, asked):
    world.set("prices", **{"a3-highgpu-1g:spot": 1.5})
    assert priced(await plan(world))["us-central1"] == (1.5, "config")
    await plan(world, "t4 us-central1 --spot")
    await plan(world, "l4 us-central1")
    assert asked() == 0


async def test_a_slow_answer_holds_nothing_up_and_serves_the_next_plan(world, asked):
    send = world.network.send

    async def slow(call):
        await asyncio.sleep(20 * ("capacityHistory" in call.path))
        return await send(call)

    world.network.send = slow
    async with world.process() as service:
        request, began = service.hunts.parse(REQUEST, service.me), world.now
        assert priced(await service.hunts.plan(request, service.me)) == TABLE
        assert world.now - began < 2
        await asyncio.sleep(30)
        assert priced(await service.hunts.plan(request, service.me)) == LIVE


async def test_a_passing_failure_is_not_remembered_for_a_day(world, asked):
    world.network.watchers.append(
        lambda seen: (
            asked() == 1 and "advice" in seen.call.path and world.network.faults.append(Fault("read", "drop"))
        )
    )
    assert [priced(await plan(world)) for _ in range(2)] == [TABLE, LIVE]


async def test_gpus_says_which_prices_are_live(world, asked):
    async with world.process() as service:
        [entry] = (await service.catalog.lookup("h100 us-central1 us-east4")).entries
    assert [(a.prices.spot_usd_per_hour, a.prices.spot_is_live) for a in entry.regions] == [
        (2.25, True),
        (4.5401, False),
    ]
    assert (entry.prices.spot_usd_per_hour, entry.prices.spot_is_live) == (2.25, True)


NOW = 1_800_000_000


@pytest.mark.parametrize(
    ("history", "usd"),
    [
        ([wire.price(3, NOW, 9, 1), wire.price(5, NOW, 60, 9)], 3),
        ([wire.price(3, NOW, 9, -1), wire.price(5, NOW, -1, -9)], 3),
        ([wire.price(3, NOW, 60, 30)], None),
        ([wire.price(0, NOW, 9, 0)], None),
        ([wire.price(3, NOW, 9, 0) | {"listPrice": {"currencyCode": "EUR", "units": "3"}}], None),
    ],
)
def test_only_a_current_price_in_dollars_counts(history, usd):
    assert inventory._latest(history, NOW) == usd


def answer_for_prices(world, reply):
    send = world.network.send

    async def answer(call):
        return reply if "capacityHistory" in call.path else await send(call)

    world.network.send = answer


async def late_in_the_day(world, text=REQUEST):
    """Five minutes before the day's prices run out."""
    world.gce.settings.spot_prices |= {"us-central1": 2.25, "us-east4": 2.0}
    await plan(world, text)
    await asyncio.sleep(86400 - 300)


async def after_a_rise(world, text, usd, actor=None):
    """The hunt finds stock only after the new day's price."""
    await late_in_the_day(world, text)
    async with world.process() as service:
        hunt = await begin(service, f"{text} --timeout 30m", actor)
        world.gce.settings.spot_prices["us-central1"] = usd
        await asyncio.sleep(600)
        assert (await snapshot(service, hunt)).hunt.state == "hunting"
        world.stock(["us-central1-a"])
        return await ended(service, hunt)


@pytest.mark.parametrize("actor", [None, ANN])
@pytest.mark.parametrize(
    ("text", "why"),
    [("h100 us-central1-a --spot", "costs $5.00 an hour"), (REQUEST, "may pay: us-central1-a")],
)
async def test_a_price_that_rises_past_the_limit_is_not_paid(world, text, why, actor):
    result = await after_a_rise(world, f"{text} --max-price 3", 5.0, actor)
    assert (result.hunt.state, result.machines) == ("timed_out", ()) and why in result.hunt.error


@pytest.mark.parametrize("text", ["h100 us-central1-a --spot", REQUEST])
@pytest.mark.parametrize("cap", ["usd_per_hour_per_person", "usd_per_hour_team"])
@pytest.mark.parametrize(("usd", "paid"), [(2.3, [2.3, 2.3]), (2.6, [])])
async def test_a_slack_hunt_follows_a_rise_as_far_as_its_caps_allow(world, text, cap, usd, paid):
    world.set("caps", **{cap: 5})
    result = await after_a_rise(world, f"{text} --count 2", usd, ANN)
    assert [machine.offering.usd_per_hour for machine in result.machines] == paid
    assert result.hunt.usd_high == max(paid, default=2.25)


async def test_a_throttled_question_about_prices_holds_up_no_other_call(world):
    world.stock(["us-central1-a", "us-east4-a"])
    answer_for_prices(world, Reply(429, {"error": {"message": "Rate Limit Exceeded"}}, {"retry-after": "60"}))
    hunt = (await world.hunt(REQUEST)).hunt
    assert hunt.ended_at - hunt.created_at < 45


async def test_a_rise_beside_a_zone_without_quota_is_waited_out_and_named(world):
    world.gce.settings.region_quota = {"us-east4": 0}
    result = await after_a_rise(world, "l4 us-central1-a us-east4-a --spot --max-price 3", 5.0)
    assert result.hunt.state == "timed_out" and "now costs $5.00" in result.hunt.error


async def test_a_full_fleet_does_not_replace_a_machine_at_an_old_price(world):
    await late_in_the_day(world)
    world.stock(["us-central1-a"])
    async with world.process() as service:
        text = "h100 us-central1-a --spot --max-price 3 --keep-alive --for 2d --then delete"
        [machine] = (await service.hunt(text)).machines
        world.gce.settings.spot_prices["us-central1"] = 5.0
        await asyncio.sleep(1000)
        world.gce.preempt(machine.name, world.now)
        await asyncio.sleep(300)
        assert len(world.history()) == 1


async def test_yesterdays_price_serves_while_the_cloud_fails_to_give_todays(world):
    await late_in_the_day(world)
    answer_for_prices(world, BACKEND_ERROR)
    await asyncio.sleep(600)
    assert priced(await plan(world))["us-central1"] == (2.25, "live")
    await asyncio.sleep(86400)
    assert priced(await plan(world)) == TABLE


async def test_a_resumed_hunt_waits_out_a_rise_as_a_running_one_does(world):
    await late_in_the_day(world)
    async with world.process(crash=True) as service:
        hunt = await begin(service, "h100 us-central1-a --spot --max-price 3 --timeout 1h", ANN)
    world.gce.settings.spot_prices["us-central1"] = 5.0
    await asyncio.sleep(600)
    async with world.process() as service:
        await service.upkeep.serve_bot()
        await asyncio.sleep(100)
        hunt = (await snapshot(service, hunt)).hunt
    assert hunt.state == "hunting" and "now costs $5.00" in hunt.waiting


async def test_a_slack_hunt_takes_no_more_of_the_cap_for_a_zone_that_it_cannot_use(world):
    world.gce.settings.spot_prices |= {"us-central1": 2.0, "us-east4": 6.0}
    world.gce.settings.region_quota = {"us-east4": 0}
    async with world.process() as service:
        hunt = await begin(service, "l4 us-central1-a us-east4-a --spot", ANN)
        await asyncio.sleep(200)
        assert (await snapshot(service, hunt)).hunt.usd_high == 2.0


@pytest.mark.parametrize(("more", "won"), [("", 2), ("--keep-alive --for 2d", 1)])
async def test_a_rise_counts_against_the_cap_for_each_machine_that_may_yet_be_rented(world, more, won):
    world.set("caps", usd_per_hour_per_person=5)
    await late_in_the_day(world)
    world.stock(["us-central1-a"], 1)
    async with world.process() as service:
        hunt = await begin(service, f"h100 us-central1-a --spot --count 2 --timeout 1h {more}", ANN)
        world.gce.settings.spot_prices["us-central1"] = 2.7
        await asyncio.sleep(600)
        world.stock(["us-central1-a"])
        await asyncio.sleep(600)
        assert (await snapshot(service, hunt)).hunt.won == won


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        ("h100 us-east4-a --spot", []),
        ("h100 us-central1-a --spot", ["Spot prices are live: the cloud is asked once a day."]),
    ],
)
async def test_a_plan_calls_its_prices_live_only_if_they_are(world, asked, text, notes):
    assert [note for note in (await plan(world, text)).notes if "live" in note] == notes
