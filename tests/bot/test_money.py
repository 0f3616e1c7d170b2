"""Budgets, and what an owner hears of other people's acts."""

import asyncio

import pytest

from hunter.errors import CloudError, Kind
from hunter.journal import machines
from tests.bot.office import ZONE
from tests.idle.kit import HOUR, set_time
from tests.world import ADMIN, ANN, ended, virtual_time

pytestmark = virtual_time


async def test_a_budget_warns_once_at_80_percent_and_once_when_spent_and_stops_nothing(office, world):
    world.stock([ZONE])
    world.set("caps", usd_per_month_per_person=10, usd_per_month_team=11)
    set_time(world, "2027-01-10 10:00")
    await world.hunt(f"l4:8 {ZONE} --owner U0ANN")  # $8 an hour
    for wait_s, to_ann, to_admin in [(0.9 * HOUR, 0, 0), (0.25 * HOUR, 1, 1), (0, 1, 1), (HOUR, 2, 2)]:
        await asyncio.sleep(wait_s)
        async with office.bot():
            await asyncio.sleep(40)
        assert len(office.public(r"your budget is \$10.00", channel=office.ann.dm)) == to_ann
        assert len(office.public(r"its budget is \$11.00", channel=office.admin.dm)) == to_admin
    async with office.bot():
        assert "Your budget is $10.00 a month" in (await office.ann.ask("/gpu l4")).text
        for period in ("month", "2027-01", "--month 2027-01"):
            assert "in January 2027" in (await office.bob.ask(f"/gpu cost {period}")).text
        assert "since 2027-01-02" in (await office.bob.ask("/gpu cost since 2027-01-02")).text
    assert len(world.alive()) == 1


async def test_an_owner_hears_at_once_of_each_act_but_their_own(office, world):
    world.stock([ZONE])
    async with office.bot() as service:
        _, name = await office.ann.win()
        await service.machines.stop(name, ANN)
        await service.machines.start(name, ADMIN)
        asked_at = world.now
        await office.ann.sees(f"@U0ADMIN started your machine {name}", channel=office.ann.dm)
        assert 40 <= world.now - asked_at < 50  # a start takes 40 s
        await asyncio.sleep(120)
        await service.machines.stop(name, ADMIN)
        await office.ann.sees(f"@U0ADMIN stopped your machine {name}", channel=office.ann.dm, button="Start")
    async with world.process() as cli:
        await cli.delete(name)
    for _ in range(2):
        async with office.bot():
            await office.ann.sees(f"deleted your machine {name}", channel=office.ann.dm)
            await asyncio.sleep(60)
    assert len(office.public("your machine", channel=office.ann.dm)) == 3


async def test_a_fleet_makes_one_message_and_an_owner_outside_slack_none(office, world):
    world.stock([ZONE])
    world.set("idle", channel="C0TEAM")
    office.workspace.add_channel("C0TEAM", "team")
    for owner in ("U0ANN", "carol"):
        await world.hunt(f"l4 {ZONE} --count 3 --owner {owner}")
    async with office.bot() as service:
        await service.delete(*office.names())
        await asyncio.sleep(60)
    [message] = office.public("deleted")
    assert "3 of your machines" in message.text


@pytest.mark.parametrize("tier", ["", "spot"])
async def test_an_owner_hears_what_another_journal_did_to_a_machine_won_in_slack(office, world, tier):
    world.stock([ZONE])
    async with office.bot(), world.elsewhere().process() as laptop:
        _, name = await office.ann.win(f"l4 {ZONE} for=9h {tier}")
        for act, done in [(laptop.machines.stop, "stopped"), (laptop.machines.start, "started")]:
            await asyncio.sleep(60)
            await act(name, laptop.me)
            await office.ann.sees(f"outside Slack {done} your machine {name}", channel=office.ann.dm)
        await laptop.delete(name)
        await office.ann.sees(f"outside Slack deleted your machine {name}", channel=office.ann.dm)
        await asyncio.sleep(600)
    assert len(office.public("outside Slack")) == 3


async def test_nobody_is_blamed_for_a_limit_a_preemption_or_an_owners_own_act(office, world):
    world.stock([ZONE])
    own = (await world.hunt(f"l4 {ZONE} --owner U0ANN")).machines[0].name
    async with office.bot() as service:
        texts = ("for=10m", "for=10m then=delete", "spot for=9h then=delete", "")
        *_, spot, restarted = [(await office.ann.win(f"l4 {ZONE} {text}"))[1] for text in texts]
        world.gce.preempt(spot, world.now)
        world.gce.shut_down(own, world.now)
        await service.machines.stop(restarted, ANN)
        await asyncio.sleep(60)
        await service.machines.start(restarted, ANN)
        await asyncio.sleep(1200)
    assert office.public("preempted") and not office.public("outside Slack")


async def _won_on_a_laptop(world, text=f"l4 {ZONE}"):
    world.stock([ZONE])
    world.set("people", ann="U0ANN", bob="U0BOB")
    world.gce.settings.account = "a.smith@example.com"
    return (await world.elsewhere().hunt(f"{text} --owner ann")).machines[0].name


async def _each_act(world, name, account):
    world.gce.settings.account = account
    async with world.elsewhere().process() as laptop:
        for act in (laptop.machines.stop, laptop.machines.start):
            await asyncio.sleep(700)
            await act(name, laptop.me)
        await asyncio.sleep(700)
        await laptop.delete(name)
    await asyncio.sleep(700)


@pytest.mark.parametrize(
    ("account", "shown"), [("bob@example.com", "@U0BOB"), ("<!here>@example.com", "<!here>@example.com")]
)
async def test_an_owner_hears_who_acted_on_a_laptops_machine_from_another_laptop(
    office, world, account, shown
):
    name = await _won_on_a_laptop(world)
    async with office.bot():
        await _each_act(world, name, account)
    told = [message.text for message in office.public("your machine", channel=office.ann.dm)]
    assert len(told) == 3
    for text, done in zip(told, ("stopped", "started", "deleted"), strict=True):
        assert shown in text and f"{done} your machine {name}" in text


@pytest.mark.parametrize("account", ["a.smith@example.com", "ann@example.com", "system"])
async def test_an_owner_hears_nothing_of_their_own_accounts_or_googles(office, world, account):
    name = await _won_on_a_laptop(world)
    async with office.bot():
        await _each_act(world, name, account)
    assert not office.public("your machine")


async def test_nobody_is_blamed_for_a_shutdown_because_they_stopped_an_earlier_run(office, world):
    name = await _won_on_a_laptop(world)
    async with world.elsewhere().process() as laptop:
        world.gce.settings.account = "bob@example.com"
        await laptop.machines.stop(name, laptop.me)
        world.gce.settings.account = "ann@example.com"
        await laptop.machines.start(name, laptop.me)
        await asyncio.sleep(100)
    async with office.bot():
        await asyncio.sleep(400)
        world.gce.shut_down(name, world.now)
        await asyncio.sleep(700)
    assert not office.public("your machine")


async def test_a_restart_by_keep_alive_is_nobodys_act_though_google_has_forgotten_the_create(office, world):
    world.stock([ZONE])
    world.set("people", bob="U0BOB")  # whose login the bot runs on
    world.gce.settings.account, world.gce.settings.operation_memory_s = "bob@example.com", 3600
    async with office.bot():
        _, name = await office.ann.win(f"l4 {ZONE} spot keep-alive for=1d")
        await asyncio.sleep(4000)
        world.gce.preempt(name, world.now)
        await asyncio.sleep(900)
        assert world.gce.machine(name, world.now).status == "RUNNING"
    assert not office.public("your machine")


async def test_an_owner_is_told_without_a_name_if_the_bot_may_not_ask_who(office, world):
    world.stock([ZONE])
    async with office.bot():
        _, spot = await office.bob.win(f"l4 {ZONE} spot")
        _, name = await office.ann.win()
        await asyncio.sleep(60)
        world.gce.settings.denied = ["compute.zoneOperations.list"]
        world.gce.preempt(spot, world.now)
        world.gce.shut_down(name, world.now)
        await office.ann.sees(f"outside Slack stopped your machine {name}", channel=office.ann.dm)
        assert not office.public("your machine", channel=office.bob.dm)
        calls = world.network.watch()
        await asyncio.sleep(1200)
        assert sum(each.call.path.endswith("/operations") for each in calls) == 10
        world.gce.settings.denied = []
        await office.bob.sees("preempted", channel=office.bob.dm)


@pytest.mark.parametrize(("account", "told"), [("a.smith@example.com", 0), ("bob@example.com", 3)])
async def test_once_google_forgets_the_create_only_known_people_are_named(office, world, account, told):
    world.gce.settings.operation_memory_s = 3600
    name = await _won_on_a_laptop(world)
    async with office.bot():
        await asyncio.sleep(3600)
        await _each_act(world, name, account)
    assert len(office.public("your machine")) == told


async def test_an_owners_stop_is_still_their_own_while_their_start_waits_for_capacity(office, world):
    world.stock([ZONE])
    async with office.bot() as service:
        _, name = await office.ann.win()
        await service.machines.stop(name, ANN)
        world.stock([ZONE], 0)
        await service.machines.start(name, ANN)
        await asyncio.sleep(700)
    assert not office.public("your machine")


async def test_a_cloud_that_is_slow_to_say_who_delays_only_that_notice(office, world):
    world.stock([ZONE])
    send, asked, mended = world.network.send, asyncio.Event(), False

    async def slow(call):
        if call.query.get("filter", "").startswith("targetId") and not mended:
            asked.set()
            await asyncio.sleep(call.timeout_s)
            raise CloudError(Kind.UNKNOWN, "No answer.")
        return await send(call)

    async with office.bot() as service:
        _, spot = await office.bob.win(f"l4 {ZONE} spot")
        _, name = await office.ann.win()
        world.network.send = slow
        world.gce.shut_down(spot, world.now)
        await asked.wait()
        await service.machines.stop(name, ADMIN)
        began = world.now
        await office.ann.sees(f"stopped your machine {name}", channel=office.ann.dm)
        assert world.now - began < 5
        await asyncio.sleep(600)
        mended = True
        await office.bob.sees(f"outside Slack stopped your machine {spot}", channel=office.bob.dm)


async def test_a_failed_start_long_ago_does_not_hide_a_later_stop_elsewhere(office, world):
    world.stock([ZONE])
    async with office.bot() as service, world.elsewhere().process() as laptop:
        _, name = await office.ann.win()
        await service.machines.stop(name, ANN)
        world.stock([ZONE], 0)
        await ended(service, await service.machines.start(name, ANN, timeout_s=30))
        world.stock([ZONE])
        await ended(laptop, await laptop.machines.start(name, laptop.me))
        await office.ann.sees(f"outside Slack started your machine {name}", channel=office.ann.dm)
        await laptop.machines.stop(name, laptop.me)
        await office.ann.sees(f"outside Slack stopped your machine {name}", channel=office.ann.dm)


async def test_the_cloud_is_no_longer_asked_about_a_change_that_is_undone(office, world):
    world.stock([ZONE])
    async with office.bot() as service:
        _, name = await office.ann.win(f"l4 {ZONE} spot")
        world.gce.settings.denied = ["compute.zoneOperations.list"]
        world.gce.preempt(name, world.now)
        await asyncio.sleep(700)
        await ended(service, await service.machines.start(name, ANN))
        await asyncio.sleep(60)
        calls = world.network.watch()
        await asyncio.sleep(600)
    assert not [each for each in calls if each.call.path.endswith("/operations")]


async def test_last_month_is_the_calendar_month_before(office, world):
    set_time(world, "2027-01-01 00:30")
    async with office.bot():
        assert "in December 2026" in (await office.ann.ask("/gpu cost last month")).text


@pytest.mark.parametrize(
    ("verb", "ending"), [("stop", "did not happen"), ("delete", "has not done that so far")]
)
async def test_an_owner_hears_that_the_cloud_refused_an_admin(office, world, verb, ending):
    world.stock([ZONE])
    async with office.bot():
        _, name = await office.ann.win()
        world.gce.settings.denied = [f"compute.instances.{verb}"]
        await office.admin.click(await office.admin.ask(f"/gpu {verb} {name}"), f"{verb.title()} {name}")
        await asyncio.sleep(900)
    [told] = office.public("your machine", channel=office.ann.dm)
    assert all(
        words in told.text for words in (f"asked to {verb}", ending, "It is running", "compute.instances")
    )
    world.gce.settings.denied = []
    async with office.bot():
        await asyncio.sleep(300)
    assert len(office.public(f"deleted your machine {name}")) == (verb == "delete")
    assert not office.public("stopped your machine")


async def test_an_owner_hears_of_a_start_that_waits_and_then_fails(office, world):
    world.stock([ZONE])
    async with office.bot() as service:
        _, name = await office.ann.win()
        await service.machines.stop(name, ANN)
        world.stock([ZONE], 0)
        await service.machines.start(name, ADMIN, timeout_s=500)
        await asyncio.sleep(900)
    waits, failed = office.public("asked to start your machine")
    assert "so far" in waits.text and "did not happen" in failed.text


async def test_an_owner_hears_that_a_stop_wiped_the_local_ssd(office, world):
    world.stock([ZONE])
    async with office.bot():
        _, name = await office.ann.win(f"a100-80gb {ZONE}")
        await office.admin.press(await office.admin.ask(f"/gpu stop {name}"), f"Stop {name}", "SSD is lost")
        told = await office.ann.sees(f"stopped your machine {name}", channel=office.ann.dm)
    assert "everything on its local SSD is lost" in told.text and "Its disk is whole" not in told.text


async def test_a_start_with_no_hunt_of_its_own_is_told_once_the_machine_runs(office, world):
    world.stock([ZONE])
    async with office.bot() as service, world.elsewhere().process() as laptop:
        _, name = await office.ann.win()
        machine = await service.machines.stop(name, ANN)
        await service.journal.write(machines.ask_to_run, machine, ADMIN)  # as a job does
        await asyncio.sleep(60)
        assert not office.public("@U0ADMIN")
        await ended(laptop, await laptop.machines.start(name, laptop.me))
        await office.ann.sees(f"@U0ADMIN started your machine {name}", channel=office.ann.dm)
