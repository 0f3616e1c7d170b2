import asyncio
import re

import pytest

from hunter.clouds.reading import config_class
from hunter.config.loading import from_text
from hunter.errors import NotAllowedError, UsageError
from hunter.service import caps
from tests.idle.kit import DAY, HOUR, ZONE, set_time, small_world, win
from tests.simulated.network import Fault
from tests.world import ANN, BOB, begin, ended, virtual_time

pytestmark = virtual_time
world_fixture = small_world  # an L4 costs $0.85 an hour there, and two cost $2.00


async def refusal(service, text, actor=ANN):
    with pytest.raises(NotAllowedError) as raised:
        await begin(service, text, actor)
    return str(raised.value)


def suggested(said):
    return re.search("This would fit: `(.+)`", said)[1]


def limit_s(world, machine):
    scheduling = world.gce.machine(machine.name, world.now).body["scheduling"]
    return int(scheduling.get("maxRunDuration", {}).get("seconds", 0))


async def test_a_spent_budget_refuses_hunts_and_starts_until_the_month_turns(world):
    world.set("idle", timezone="Asia/Tokyo")
    world.set("caps", usd_per_month_per_person=30, people={BOB.name: {"usd_per_month": 999}})
    set_time(world, "2027-01-31 10:00", "Asia/Tokyo")
    running, stopped, _ = await win(world), await win(world), await win(world, BOB.name, "l4:8")
    await asyncio.sleep(8 * HOUR)
    async with world.process() as service:
        await service.machines.stop(stopped, ANN)
        said = await refusal(service, "l4")
        assert re.search(rf"Your budget is \$30.00.*\$32\..* in January 2027.*{running}", said)
        assert stopped not in said
        with pytest.raises(NotAllowedError, match="budget"):
            await service.machines.start(stopped, ANN)
        await begin(service, "l4", BOB)
        [won] = (await ended(service, await begin(service, f"l4 --owner {ANN.name}"))).machines
        await service.machines.stop(won.name, ANN)
        await service.machines.stop(running, ANN)
        await asyncio.sleep(6 * HOUR)
        with pytest.raises(NotAllowedError, match=r"\$48.0. in 1d"):
            await service.machines.start(stopped, ANN)
        await begin(service, "l4 for=2h", ANN)


async def test_the_teams_budget_binds_someone_who_spent_nothing(world):
    world.set("caps", usd_per_month_team=10)
    set_time(world, "2027-01-10 10:00")
    await win(world, "carol")
    await asyncio.sleep(6 * HOUR)
    async with world.process() as service:
        assert "The team's budget is $10.00" in await refusal(service, "l4")


@pytest.mark.parametrize(
    ("text", "fit"),
    [("l4 --count 4", "l4 count=2"), ("l4:8", "l4:2 max-price="), ("l4:8 spot", "l4:4 spot")],
)
async def test_a_refusal_names_what_fills_the_tightest_cap_and_something_that_fits(world, text, fit):
    world.set("caps", usd_per_hour_per_person=3, usd_per_hour_team=4.505)
    name = await win(world, BOB.name)
    async with world.process() as service:
        said = await refusal(service, text)
        assert "the team's cap" in said and f"{name} ($2.00/h)" in said and fit in said
        await begin(service, suggested(said), ANN)


async def test_a_full_count_names_the_machines_and_hunts(world):
    world.set("caps", machines_per_person=4)
    name = await win(world)
    async with world.process() as service:
        hunt = await begin(service, "l4 us-central1-b --count 2", ANN)
        assert f"You have {name}; hunt {hunt.id}. This would fit: `l4`" in await refusal(
            service, "l4 count=2"
        )


async def test_a_machine_that_will_not_be_deleted_fills_the_cap_and_one_that_is_going_does_not(world):
    world.set("caps", usd_per_hour_per_person=2.5)
    first = await win(world)
    async with world.process(crash=True) as service:
        await service.deleting.delete(await service.deleting.named([first], ANN), ANN)
        [second] = (await ended(service, await begin(service, f"l4:2 {ZONE}", ANN))).machines
        world.network.chaos = lambda kind: Fault(kind, "refuse") if kind == "delete" else None
        await service.deleting.delete(await service.deleting.named([second.name], ANN), ANN)
        await asyncio.sleep(600)
        assert f"{second.name}, not deleted" in await refusal(service, "l4")


async def test_max_for_is_slacks_limit_and_its_default(world):
    world.set("caps", max_for="6h")
    async with world.process() as service:
        assert "for=6h" in await refusal(service, "l4 for=361m")
        assert "Cloud TPU cannot enforce" in await refusal(service, "tpu-v3-8")
        limits = [
            limit_s(world, (await ended(service, await begin(service, f"l4 {ZONE} {text}", who))).machines[0])
            for text, who in [("", ANN), ("for=1h", ANN), ("", None)]
        ]
    assert limits == [6 * HOUR, HOUR, 0]


async def test_the_default_for_rules_out_no_cloud_and_changes_no_keys_request(world):
    first = await world.hunt(f"l4 {ZONE} --key k")
    world.set("defaults", **{"for": "12h"})
    world.set("caps", max_for="1d")
    world.tpu.set_stock(ZONE, 1, world.now)
    assert (await world.hunt(f"l4 {ZONE} --key k")).machines == first.machines
    assert (await world.hunt(f"tpu-v3-8 {ZONE}")).machines
    won = [(await world.hunt(f"l4 {ZONE} {text}")).machines[0] for text in ("", "--for 2d", "--keep-alive")]
    assert [limit_s(world, machine) for machine in won] == [12 * HOUR, 2 * DAY, 0]
    async with world.process() as service:
        assert service.hunts.parse("l4", ANN).run_for_s == 12 * HOUR
        plan = await service.hunts.plan(service.hunts.parse("l4", service.me), service.me)
    assert "will be stopped after running for 12h" in " ".join(plan.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[defaults]\nfor = '5s'", "defaults.for: write .*30s"),
        ("[defaults]\nrun_for = '1h'", r"Unknown key.*\bfor\b"),
        ("[caps]\nmax_for = '1y'", "caps.max_for"),
    ],
)
def test_a_bad_limit_in_the_config_names_its_key(text, message):
    with pytest.raises(UsageError, match=message):
        from_text(config_class(), text)


async def test_a_budget_bounds_what_a_request_could_cost(world):
    world.set("caps", usd_per_month_per_person=60)
    set_time(world, "2027-01-10 10:00")
    name = await win(world, request="l4:8")
    await asyncio.sleep(6.6 * HOUR)
    async with world.process() as service:
        assert re.search(rf"\$19.\... is set aside for {name}", await refusal(service, "l4 for=1h"))
        await service.delete(name)
        said = await refusal(service, "h100:8 us for=12h")
        assert re.search(r"could cost \$1,0..\... in 12h.*\$60.00 a month.*\$5[23]\.", said)
        assert "in 1d" in await refusal(service, "l4")
        await begin(service, "l4 us-central1-b for=5h", ANN)
        assert "set aside for hunt" in await refusal(service, "l4 for=5h")


@pytest.mark.parametrize("text", ["l4 us-central1-b for=4h", "l4 us-central1-b for=2h flex", "start"])
async def test_a_waiting_hunt_rents_nothing_once_its_budget_has_gone(world, text):
    world.set("caps", usd_per_month_per_person=50)
    world.set("defaults", timeout="1d")
    set_time(world, "2027-01-10 10:00")
    stopped = await win(world, request="l4 --for 4h")
    async with world.process() as service:
        await service.machines.stop(stopped, ANN)
        world.stock([ZONE], 0)
        hunt = await (service.machines.start(stopped, ANN) if text == "start" else begin(service, text, ANN))
        await asyncio.sleep(100)
        world.gce.plant(ZONE, "big", {}, world.now, "g2-standard-96")
        await service.machines.adopt("big", ANN.name, service.me)
        await asyncio.sleep(70)
        world.stock([ZONE, "us-central1-b"])
        hunt = (await ended(service, hunt)).hunt
    assert (hunt.cause, hunt.won) == ("budget", 0) and "set aside for big" in hunt.error
    assert world.gce.machine(stopped, world.now).status == "TERMINATED"
    assert {machine.name for machine in world.alive()} == {stopped, "big"}


async def test_a_machine_deleted_in_the_console_fills_no_cap(world):
    world.set("caps", machines_per_person=1)
    name = await win(world)
    async with world.process() as service, world.elsewhere().process() as console:
        await console.delete(name)
        assert (await ended(service, await begin(service, f"l4 {ZONE}", ANN))).machines


@pytest.mark.parametrize("ends_in_s", [None, 90 * DAY])
async def test_a_budget_sets_aside_the_for_of_a_machine_that_keeps_its_own_time(world, ends_in_s):
    world.set("caps", usd_per_month_per_person=50)
    world.vast.add_host(1, gpu_name="L4", dph_base=0.5)
    await world.hunt(f"l4 vast --for 4d --owner {ANN.name}")
    world.disk.db.execute("UPDATE resources SET expires_at = ?", [ends_in_s and world.now + ends_in_s])
    async with world.process() as service:
        room = await service.journal.read(caps.room, service.config, ANN.name)
        [machine] = (await service.machines.list(check=False)).machines
    assert room.usd == pytest.approx(50 - 96 * machine.offering.usd_per_hour, abs=1)


async def test_a_start_of_another_journals_machine_is_counted_for_its_whole_limit(world):
    world.set("caps", usd_per_month_per_person=50)
    [machine] = (await world.elsewhere().hunt(f"l4 {ZONE} --for 7d --owner {ANN.name}")).machines
    await asyncio.sleep(120)
    async with world.process() as service:
        await service.machines.stop(machine.name, service.me)
        with pytest.raises(NotAllowedError, match="in 7d"):
            await service.machines.start(machine.name, ANN)
