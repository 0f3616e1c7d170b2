"""`--prefer cheap`: a machine that is up waits, briefly, for a better one."""

import asyncio

import pytest

from tests.simulated.compute import Delay
from tests.world import ANN, begin, ended, snapshot, virtual_time

pytestmark = [virtual_time, pytest.mark.usefixtures("seldom_watching")]
DEAR, MIDDLE, CHEAP, NEARLY = "europe-west6-c", "europe-west1-b", "us-east4-a", "us-central1-a"
BOTH = f"l4 {DEAR} {CHEAP} --parallel all"


def script(world, results, gpu="l4"):
    world.gce.settings.scripted |= {f"{zone}/{gpu}": result for zone, result in results.items()}


@pytest.mark.parametrize(
    ("results", "options", "winner", "at_s"),
    [
        ({DEAR: (True, 30), CHEAP: (True, 50)}, "", CHEAP, 50),
        ({DEAR: (True, 30), CHEAP: (True, 50)}, "--prefer fast", DEAR, 30),
        ({DEAR: (True, 30), CHEAP: (False, 45)}, "", DEAR, 45),
        ({DEAR: (True, 30), CHEAP: (True, 90)}, "", DEAR, 60),
        ({DEAR: (True, 200), CHEAP: (True, 390)}, "", DEAR, 320),
        ({DEAR: (True, 30), CHEAP: (True, 50)}, "--timeout 40s", DEAR, 40),
        ({NEARLY: (True, 30), CHEAP: (True, 50)}, "", NEARLY, 30),
        ({DEAR: (True, 30), MIDDLE: (True, 45), CHEAP: (True, 90)}, "", MIDDLE, 60),
    ],
)
async def test_which_machine_is_kept_and_when(world, results, options, winner, at_s):
    script(world, results)
    result = await world.hunt(f"l4 {' '.join(results)} --parallel all {options}")
    assert (result.hunt.state, [machine.offering.zone for machine in result.machines]) == ("won", [winner])
    assert result.hunt.ended_at - result.hunt.created_at == pytest.approx(at_s, abs=1.5)
    await world.holds_only(result.machines)


async def test_the_wait_is_shown_and_nothing_more_is_launched(world):
    script(world, {DEAR: (True, 100), CHEAP: (True, 190), MIDDLE: (False, 90)})
    async with world.process() as service:
        hunt = await begin(service, f"{BOTH} {MIDDLE}")
        await asyncio.sleep(110)
        shown = await snapshot(service, hunt)
        assert shown.machines == ()
        assert f"l4 in {DEAR} at $1.17/h is up. Waiting up to 1m40s for l4 in {CHEAP}" in shown.hunt.waiting
        assert (await ended(service, hunt)).tries == 3


async def test_a_cheaper_fallback_waits_for_the_first_choice(world):
    script(world, {CHEAP: (False, 5)})
    script(world, {CHEAP: (True, 60)}, "t4")
    async with world.process() as service:
        hunt = await begin(service, f"l4,t4 {CHEAP} --parallel all")
        await asyncio.sleep(20)
        script(world, {CHEAP: (True, 40)})
        [machine] = (await ended(service, hunt)).machines
    assert machine.offering.accelerator == "l4"
    await world.holds_only([machine])


async def test_a_queue_is_never_waited_for(world):
    async with world.process() as service:
        hunt = await begin(service, f"h100 {NEARLY} --tier flex,spot --for 8h")
        await asyncio.sleep(100)
        script(world, {NEARLY: (True, 40)}, "h100")
        result = await ended(service, hunt)
    assert result.hunt.ended_at - world.history()[-1].up_at < 1


async def test_a_machine_that_is_preempted_while_it_waits_is_not_handed_over(world):
    script(world, {DEAR: (True, 30), CHEAP: (True, 90)})
    async with world.process() as service:
        hunt = await begin(service, f"{BOTH} --spot")
        await asyncio.sleep(45)
        world.gce.preempt(next(m.name for m in world.alive() if m.zone == DEAR), world.now)
        [machine] = (await ended(service, hunt)).machines
    assert machine.offering.zone == CHEAP
    await world.holds_only([machine])


async def test_a_cancel_in_the_wait_deletes_both(world):
    script(world, {DEAR: (True, 30), CHEAP: (True, 50)})
    async with world.process() as service:
        hunt = await begin(service, BOTH)
        await asyncio.sleep(40)
        await service.hunts.cancel(hunt.id, service.me)
    await world.holds_only([])


@pytest.mark.parametrize(("cheap", "winner"), [((True, 55), CHEAP), ((False, 55), DEAR)])
async def test_the_wait_survives_a_crash(world, cheap, winner):
    script(world, {DEAR: (True, 30), CHEAP: cheap})
    async with world.process(crash=True) as service:
        hunt = await begin(service, BOTH, ANN)
        await asyncio.sleep(40)
    async with world.process() as service:
        await service.upkeep.serve_bot()
        result = await ended(service, hunt)
    assert ([machine.offering.zone for machine in result.machines], result.tries) == ([winner], 2)
    await world.holds_only(result.machines)


async def test_a_whole_set_waits_for_a_cheaper_set(world):
    script(world, {DEAR: (True, 30), CHEAP: (True, 50)})
    result = await world.hunt(f"{BOTH} --count 3 --same-zone")
    assert [machine.offering.zone for machine in result.machines] == [CHEAP] * 3
    await world.holds_only(result.machines)


@pytest.mark.parametrize(("count", "dearer"), [(2, 0), (4, 1), (8, 2)])
async def test_dearer_machines_are_kept_at_once_only_while_the_total_stays_within_three_percent(
    world, count, dearer
):
    script(world, {MIDDLE: (True, 30), CHEAP: (True, 50)})  # 10% apart
    result = await world.hunt(f"l4 {MIDDLE} {CHEAP} --parallel all --count {count}")
    assert sum(machine.offering.zone == MIDDLE for machine in result.machines) == dearer


async def test_the_journal_teaches_that_spares_buy_nothing_where_successes_are_steady(world):
    world.gce.settings.success = Delay(46, 0.03)
    world.stock(["us-central1-a", "us-central1-b", "us-central1-c"], 99)
    duplicates = [(await world.hunt("l4 us-central1")).duplicates for _ in range(10)]
    assert (duplicates[0], duplicates[-1]) == (2, 0)


async def test_the_last_stockout_in_a_zone_does_not_condemn_the_creates_sent_before_it(world):
    world.stock([CHEAP], 7)
    world.stock([MIDDLE, DEAR], 99)
    result = await world.hunt(f"l4 {CHEAP} {MIDDLE} {DEAR} --count 8")
    assert result.duplicates <= 5


async def test_a_restart_does_not_begin_the_wait_again(world):
    script(world, {DEAR: (True, 200), CHEAP: (True, 590)})
    async with world.process(crash=True) as service:
        hunt = await begin(service, BOTH, ANN)
        await asyncio.sleep(290)
    async with world.process() as service:
        await service.upkeep.serve_bot()
        hunt = (await ended(service, hunt)).hunt
    assert hunt.ended_at - hunt.created_at == pytest.approx(200 + 120, abs=3)


async def test_the_wait_names_the_attempt_that_it_is_for_and_no_queue(world):
    async with world.process() as service:
        hunt = await begin(service, "h100 us-central1-a us-east4-a --tier flex,spot --for 8h --parallel all")
        await asyncio.sleep(100)
        script(world, {"us-central1-a": (True, 60), "us-east4-a": (True, 100)}, "h100")
        said = set()
        for _ in range(20):
            await asyncio.sleep(10)
            said.add((await snapshot(service, hunt)).hunt.waiting or "")
    [wait] = [text for text in said if "is up" in text]
    assert wait.endswith("for h100 in us-east4-a at $4.54/h.")
