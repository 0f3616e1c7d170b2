"""Many hunts in one process: what they share, and who goes first."""

import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest

from hunter.engine import Intervals
from hunter.engine.scheduling.availability import Availability
from hunter.errors import CloudError, Kind
from hunter.journal import hunts
from hunter.model import Offering
from tests.benchmarks.fleet import keep_full
from tests.simulated.compute import ComputeCloud, Delay, Settings
from tests.world import SINGAPORE, World, begin, virtual_time

pytestmark = virtual_time
A, B, C = SINGAPORE
IOWA = ["us-central1-a", "us-central1-b", "us-central1-c"]


@pytest.fixture
def world():
    settings = Settings(Delay(10), Delay(40), Delay(30), gpu_quota=999)
    world = World(gce=ComputeCloud(0, settings, zones=SINGAPORE + IOWA, gpus=["l4", "h100"]))
    world.intervals = Intervals(watch_s=60)
    return world


async def queue_up(service, texts, gap_s=1):
    begun = []
    for text in texts:
        begun.append(await begin(service, text))
        await asyncio.sleep(gap_s)
    return begun


async def won(service, begun):
    return await service.journal.read(lambda tx: [hunts.get(tx, hunt.id).won for hunt in begun])


def zones_tried(world, since=0):
    return [created.zone for created in world.history() if created.at >= since]


async def test_hunts_for_one_offering_share_their_probes(world):
    async with world.process() as service:
        await queue_up(service, ["l4 asia-southeast1"] * 12, gap_s=0)
        await asyncio.sleep(100)
    assert Counter(zones_tried(world)) == dict.fromkeys(SINGAPORE, 3), "as many as one hunt alone makes"


async def test_one_hunts_find_is_taken_up_by_the_others_before_it_is_even_running(world):
    world.gce.schedule_stock(B, 6, world.now + 20)
    async with world.process() as service:
        begun = await queue_up(service, ["l4 asia-southeast1"] * 6, gap_s=0)
        await asyncio.sleep(120)
        assert await won(service, begun) == [1] * 6


async def test_the_longest_waiting_hunt_gets_scarce_stock(world):
    async with world.process() as service:
        begun = await queue_up(service, [f"l4 {B}", "l4 asia-southeast1", f"l4 {B} {C}", f"l4 {B}"])
        await asyncio.sleep(20)
        for winners in range(1, 4):
            world.stock([B], 1)
            await asyncio.sleep(130)
            assert await won(service, begun) == [1] * winners + [0] * (4 - winners)


async def test_the_longest_waiting_hunt_gets_scarce_quota(world):
    world.gce.settings.global_quota = 3
    world.stock(SINGAPORE + IOWA)
    for n in range(3):
        world.gce.plant(A, f"colleague-{n}", {}, world.now)
    async with world.process() as service:
        begun = await queue_up(service, ["l4 us-central1 --count 2", "l4 asia-southeast1", "l4 us-central1"])
        # A win ends a wait, so the first hunt's second machine goes behind the others.
        for n, expected in enumerate([[1, 0, 0], [1, 1, 0], [1, 1, 1]]):
            world.gce.remove(f"colleague-{n}", world.now)
            await asyncio.sleep(120)
            assert await won(service, begun) == expected


async def test_a_seniors_spares_do_not_take_the_quota_that_a_junior_needs(world):
    world.gce.settings.global_quota = 2
    world.stock(SINGAPORE)
    world.gce.plant(A, "colleague", {}, world.now, "g2-standard-24")
    async with world.process() as service:
        begun = await queue_up(service, ["l4 asia-southeast1"] * 2)
        world.gce.remove("colleague", world.now)
        await asyncio.sleep(80)
        assert len(world.history()) == 2
        assert await won(service, begun) == [1, 1]


@pytest.mark.parametrize(
    "huge",
    [
        ["l4 us-central1 --count 200"],
        ["h100 us-central1 --flex --for 8h --count 200"],
        ["h100 us-central1 --flex --for 8h --count 200"] * 5,
    ],
)
async def test_huge_hunts_cannot_starve_a_small_one(world, huge):
    world.set("limits", max_in_flight=24)
    world.stock([C, *(IOWA if huge[0].startswith("l4") else ())], 200)
    async with world.process() as service:
        await queue_up(service, huge, gap_s=10)
        small = await begin(service, f"l4 {C}")
        await asyncio.sleep(42)
        assert await won(service, [small]) == [1]
    assert len(world.history()) > 21, "the huge ones had the other slots"


async def test_a_huge_queue_leaves_room_for_a_small_one(world):
    world.set("limits", max_in_flight=24)
    world.stock([C])
    async with world.process() as service:
        texts = [f"h100 {place} --flex --for 8h --count {n}" for place, n in (("us-central1", 200), (C, 1))]
        assert await won(service, await queue_up(service, texts, gap_s=45)) == [0, 1]


async def test_small_hunts_cannot_starve_a_same_zone_set_of_slots(world):
    world.set("limits", max_in_flight=4)
    world.gce.settings.success = Delay(40, 0.3)
    world.stock([A, IOWA[0]], 99)
    async with world.process() as service:
        await queue_up(service, [f"l4 {A} --count 50"] * 2)
        whole = await begin(service, f"l4 {IOWA[0]} --count 4 --same-zone")
        await asyncio.sleep(180)
        assert await won(service, [whole]) == [4]


@pytest.mark.parametrize("slow", [f"l4 {A}", f"h100 {IOWA[1]} --flex --for 8h"])
async def test_a_set_does_not_hold_others_up_for_a_slot_that_stays_taken(world, slow):
    world.set("limits", max_in_flight=4)
    world.gce.settings.scripted = {f"{A}/l4": (True, 9000)}
    world.stock([C])
    async with world.process(crash=True) as service:
        begun = await queue_up(service, [slow, f"l4 {IOWA[0]} --count 4 --same-zone"], gap_s=150)
        begun += await queue_up(service, [f"l4 {C} --count 2 --parallel 1"], gap_s=90)
        assert await won(service, begun) == [0, 0, 2]


async def test_a_hint_is_tried_next(world):
    world.gce.settings.hints = True
    world.stock([C])
    await world.hunt("l4 asia-southeast1 --parallel 1")
    assert zones_tried(world) == [A, C]


async def test_a_hint_that_proves_wrong_excludes_nothing(world):
    world.gce.settings.hints = True
    world.gce.settings.scripted = {f"{B}/l4": (True, 40)}
    world.stock([C])
    world.network.watchers.append(
        lambda seen: seen.kind == "create" and C in seen.call.path and world.stock([C], 0)
    )
    assert (await world.hunt("l4 asia-southeast1 --parallel 1")).machines
    assert zones_tried(world) == [A, C, B]


@pytest.mark.parametrize(("later_s", "first"), [(3600, C), (14 * 86400, IOWA[0])])
async def test_odds_survive_a_restart_and_fade_until_the_cheapest_zone_is_first_again(world, later_s, first):
    world.stock([C])
    await world.hunt("l4 --parallel all")
    world.clock.epoch += later_s
    since = world.now
    await world.hunt("l4 --parallel 1")
    assert zones_tried(world, since)[0] == first


async def test_duplicates_that_were_withdrawn_still_narrow_the_next_race(world):
    world.gce.settings.success = Delay(40, 0.25)
    world.stock(SINGAPORE + IOWA)
    assert [(await world.hunt("l4")).duplicates for _ in range(2)] == [3, 2]


async def test_offers_that_are_long_gone_are_forgotten(world):
    limits = SimpleNamespace(retry_after=30)
    availability = Availability(
        SimpleNamespace(clock=world.clock, limits=limits, random=world.random, providers={})
    )
    offers = [Offering("vast", f"offer-{day}", "eu", "L4", "l4", 1, listed=True) for day in range(10)]
    booting = availability.reserve(Offering("vast", "slow", "eu", "L4", "l4", 1, listed=True), 1, 0)
    for offer in offers:
        await asyncio.sleep(13 * 3600)
        create = availability.reserve(offer, 1, world.clock.monotonic())
        availability.learn(create, CloudError(Kind.STOCKOUT, "Taken."), ())
    assert [availability.missed_since(offer, 0) for offer in offers] == [False] * 8 + [True] * 2
    assert availability.is_being_probed(booting.offering, 2, world.clock.monotonic())


async def test_a_fleet_fills_at_the_rate_limit_and_refills_after_preemptions(world):
    world.tpu.boot_s, world.tpu.change_s = (20, 40), (5, 10)
    rows = [("tpu-v3-8", "europe-west4-a", 20, "spot"), ("tpu-v2-8", "us-central1-f", 4, "on-demand")]
    fill, refill = await keep_full(world, rows)
    assert (fill.machines, refill.machines) == (24, 8)
