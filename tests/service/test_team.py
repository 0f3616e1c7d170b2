"""Several journals in one project."""

import asyncio
from dataclasses import replace

import pytest

from hunter.clouds.reading import config_class, row_request
from hunter.errors import NotAllowedError, UnsettledError, UsageError
from hunter.model import JOURNAL_LABEL, KEY_LABEL, OWNER_LABEL, Status, labels_for
from tests.jobs import guests
from tests.simulated.network import Fault
from tests.world import ANN, BOB, SINGAPORE, begin, ended, snapshot, virtual_time

pytestmark = virtual_time
ZONE, HOUR = "us-central1-a", 3600
EACH_CLOUD = [f"l4 {ZONE}", "tpu-v3-8 europe-west4-a", "l4 vast"]


@pytest.fixture(autouse=True)
def stock(world):
    world.gce.set_stock(ZONE, 9, world.clock.epoch)
    world.tpu.set_stock("europe-west4-a", 9, world.clock.epoch)
    for number in (1, 2):
        world.vast.add_host(number, gpu_name="L4", dph_base=0.3)


async def won(host, options="", request=f"l4 {ZONE}"):
    return [machine.name for machine in (await host.hunt(f"{request} {options}")).machines]


async def listed(host, **how):
    await asyncio.sleep(5)  # Vast.ai limits listings for each account
    async with host.process() as service:
        found = await service.machines.list(**how)
    await asyncio.sleep(5)
    assert not found.problems
    return found.machines


def make_idle(world, name, for_s, logged_in=False):
    world.gce.backdate(name, for_s, world.now)
    world.gce.set_use(name, world.now, gpu_percent=0, cpu_percent=1, logged_in=logged_in, since=0)


@pytest.mark.parametrize("text", EACH_CLOUD)
async def test_another_journal_acts_by_name_and_the_winner_agrees(world, text):
    [name], laptop = await won(world, "--owner U0ANN", text), world.elsewhere()
    assert await listed(laptop) == []
    async with laptop.process() as service:
        until = (await service.machines.keep(name, 48 * HOUR, service.me)).quiet_until
        await service.machines.stop(name, service.me)
    [own], [theirs] = await listed(world), await listed(laptop, team=True)
    assert (own.team, theirs.team, theirs.owner) == (False, True, "U0ANN")
    assert own.status is Status.STOPPED and own.quiet_until == pytest.approx(until, abs=1)
    assert await listed(laptop) == []
    async with world.elsewhere().process() as service:
        await ended(service, await service.machines.start(name, service.me))
    assert (await listed(world))[0].status is Status.RUNNING
    async with world.elsewhere().process() as service:
        with pytest.raises(NotAllowedError):
            await service.deleting.named([name], BOB)
        await service.deleting.confirm(
            await service.deleting.delete(await service.deleting.named([name], ANN), ANN)
        )
    assert await listed(world) == await listed(laptop, team=True) == world.alive() == []


async def test_the_latest_keep_holds_even_before_it_is_written(world):
    [name], laptop = await won(world), world.elsewhere()
    async with world.process() as service:
        await service.machines.keep(name, 48 * HOUR, service.me)
    async with laptop.process() as service:
        await service.machines.get(name)
        world.network.faults.append(Fault("look", "refuse"))  # the mark's first try
        keeping = asyncio.create_task(service.machines.keep(name, HOUR, service.me))
        await asyncio.sleep(0.1)
        await service.machines.list(team=True)
        await keeping
    assert (await listed(world))[0].quiet_until < world.now + HOUR + 1


async def test_a_keep_that_nobody_else_can_know_of_says_so(world):
    [name] = await won(world)
    async with world.elsewhere().process(crash=True) as service:
        await service.machines.get(name)
        world.network.faults.append(Fault("look", "refuse", times=99))
        with pytest.raises(UnsettledError, match="only this hunter"):
            await service.machines.keep(name, HOUR, service.me)


async def test_a_machine_with_no_mark_counts_after_an_hour(world):
    world.gce.plant(ZONE, "first-release", labels_for("another", "U0ANN"), world.now)
    world.gce.plant(ZONE, "not-the-hunters", {JOURNAL_LABEL: "another"}, world.now)
    assert await listed(world, team=True) == []
    await asyncio.sleep(HOUR)
    assert [(m.name, m.owner) for m in await listed(world, team=True)] == [("first-release", "U0ANN")]
    assert [stray.name for stray in (await world.cleanup()).strays] == ["first-release"]


async def test_cost_and_quota_count_it_once_and_only_while_it_was_seen(world):
    [name], laptop = await won(world), world.elsewhere()
    await asyncio.sleep(2 * HOUR)
    async with laptop.process() as service:
        assert (await service.reports.cost(service.reports.since(f"{30 * 24 * HOUR}s"))).total.hours == 0
        await service.machines.list(team=True)
        rows = (await service.reports.quota("l4")).rows
        assert any(row.owners for row in rows) and not any(row.unmanaged for row in rows)
        await asyncio.sleep(HOUR)
        await service.machines.list(team=True)
    world.gce.remove(name, world.now)
    await asyncio.sleep(100 * HOUR)
    async with laptop.process() as service:
        assert (
            await service.reports.cost(service.reports.since(f"{30 * 24 * HOUR}s"))
        ).total.hours == pytest.approx(3, abs=0.1)


async def test_the_command_line_selects_no_team_machine_by_prefix_or_idleness(world):
    [name] = await won(world, "--name ci")
    make_idle(world, name, 24 * HOUR)
    async with world.elsewhere().process() as service:
        assert (await service.machines.list(team=True)).machines
        assert not await service.deleting.with_prefix("ci")
        assert not (await service.idle.preview()).idle


async def test_adopting_one_makes_it_this_journals(world):
    [name], laptop = await won(world, "--owner Ann.Lee"), world.elsewhere()
    assert (await listed(laptop, team=True))[0].owner == "Ann.Lee"
    async with laptop.process() as service:
        await service.machines.adopt(name, "bob", service.me)
    assert [(m.name, m.owner, m.team) for m in await listed(laptop, team=True)] == [(name, "bob", False)]
    assert (await listed(world.elsewhere(), team=True))[0].owner == "bob"


async def test_people_joins_a_login_name_to_a_slack_user(world):
    before, theirs = await won(world, "--owner ann.lee"), await won(world.elsewhere(), "--owner Ann.Lee")
    world.set("people", **{"ann.lee": ANN.name})
    after = await won(world, "--owner ann.lee")
    assert {each.labels[OWNER_LABEL] for each in world.alive()} == {"ann_lee"}
    async with world.process() as service:
        await service.upkeep.serve_bot()
        for name in (ANN.name, "ann.lee"):
            found = (await service.machines.list(name, check=False)).machines
            assert sorted(m.name for m in found) == sorted(before + theirs + after)
        await service.machines.stop(theirs[0], ANN)


@pytest.mark.parametrize("people", [{"ann": "ann"}, {" ": "U0ANN"}, {"a.b": "U0ANN", "A_B": "U0BOB"}])
async def test_people_that_cannot_be_told_apart_are_refused(people):
    with pytest.raises(ValueError, match="people"):
        config_class().model_validate({"people": people})


@pytest.mark.parametrize("text", EACH_CLOUD)
async def test_a_key_returns_its_machine_to_a_new_journal_even_stopped(world, text):
    [name] = await won(world, "--key build", text)
    async with world.process() as service:
        await service.machines.stop(name, service.me)
    runner = world.elsewhere()
    assert (
        await won(runner, "--key build --timeout 5m", text)
        == [name]
        == await won(runner, "--key build", text)
    )
    assert len(world.history()) == 1 and [m.team for m in await listed(runner, team=True)] == [False]


@pytest.mark.parametrize("other", ["--key other", "--key build --owner bob", "--key build --disk 500"])
async def test_another_key_owner_or_request_gets_a_machine_of_its_own(world, other):
    assert await won(world, "--key build") != await won(world.elsewhere(), other)


async def test_a_key_is_found_under_either_name_of_a_person(world):
    first = await won(world, "--key build --owner ann")
    world.set("people", ann=ANN.name)
    assert await won(world.elsewhere(), f"--key build --owner {ANN.name}") == first


@pytest.mark.parametrize(("options", "reused"), [("", 1), ("--same-zone", 0)])
async def test_what_is_missing_is_hunted_though_a_listing_still_shows_it(world, options, reused):
    request = f"--key fleet --count 2 {options}"
    first, runner = await won(world, request), world.elsewhere()
    await listed(runner, team=True)
    world.gce.remove(first[0], world.now)
    machines = (await runner.hunt(f"l4 {ZONE} {request}")).machines
    assert sorted(m.index for m in machines) == [0, 1]
    assert len({m.name for m in machines} & set(first)) == reused and first[0] not in {
        m.name for m in machines
    }


async def test_a_key_returns_no_machine_that_is_being_deleted(world):
    [name] = await won(world, "--key build")
    async with world.process() as service:
        await service.deleting.delete(await service.deleting.named([name], service.me), service.me)
        await asyncio.sleep(2)
        [other] = await won(world.elsewhere(), "--key build")
    assert other != name


async def test_a_key_returns_no_duplicate_however_long_it_has_run(world):
    world.set("gce", unclaimed_after="never")
    async with world.process(crash=True) as service:
        await begin(service, f"l4 {ZONE} --key build")
        await asyncio.sleep(5)
    await asyncio.sleep(2 * HOUR)
    [duplicate] = await listed(runner := world.elsewhere(), team=True)
    assert await won(runner, "--key build") != [duplicate.name]


async def test_a_key_creates_nothing_until_the_project_can_be_listed(world):
    [name] = await won(world, "--key build")
    world.network.faults.append(Fault("list", "refuse", times=20))
    async with world.elsewhere().process() as service:
        hunt = await begin(service, f"l4 {ZONE} --key build")
        await asyncio.sleep(15)
        assert "Cannot check" in (await snapshot(service, hunt)).hunt.waiting
        assert [m.name for m in (await ended(service, hunt)).machines] == [name]


async def test_a_rows_name_stays_within_its_journal(world):
    world.config["hunt"] = [{"name": "train", "request": f"l4 {ZONE}"}]
    for host in (world, world.elsewhere()):
        async with host.process() as service:
            [hunt] = await service.hunts.begin(
                [row_request(service.config, service.config.hunt[0])], service.me
            )
            await ended(service, hunt)
    assert [KEY_LABEL in each.labels for each in world.alive()] == [False, False]


async def test_delete_by_key_takes_winners_and_duplicates_of_every_journal(world):
    spared = await won(world, "--key other") + await won(world.elsewhere(), "--key build --owner bob")
    await won(world.elsewhere(), "--key build", "l4 vast")
    world.stock(SINGAPORE)
    async with world.elsewhere().process(crash=True) as service:
        await begin(service, "l4 asia-southeast1 --parallel all --key build")
        await asyncio.sleep(5)
    await won(world, "--key build")
    assert len(world.alive()) == 7
    async with world.process() as service:
        selection, problems = await service.deleting.with_key("build", service.me.name)
        await service.deleting.confirm(await service.deleting.delete(selection, service.me))
        assert not problems and not (await service.deleting.with_key("build", service.me.name))[0]
        with pytest.raises(UsageError, match="empty"):
            await service.deleting.with_key(" ", service.me.name)
    assert sorted(each.name for each in world.alive()) == sorted(spared)


async def test_what_shows_that_a_stray_is_wanted(world):
    busy, login, kept, idle = await won(world, "--count 4")
    for name in (login, kept, idle):
        make_idle(world, name, HOUR, logged_in=name == login)
    async with world.process() as service:
        await service.machines.keep(kept, HOUR, service.me)
    async with world.elsewhere().process() as service:
        strays = (await service.upkeep.clean_up()).strays
        signs = dict(zip((s.name for s in strays), await service.idle.signs_of_use(strays), strict=True))
        assert (
            "GPU" in signs[busy] and "logged in" in signs[login] and "keep" in signs[kept] and not signs[idle]
        )
        world.network.faults.append(Fault("read", "refuse", times=999))
        assert all(await service.idle.signs_of_use([replace(s, mark=None) for s in strays]))


async def test_the_bot_counts_no_team_machine_among_the_strays_too(world):
    await won(world.elsewhere())
    async with world.process() as service:
        await service.upkeep.serve_bot()
        review = await service.idle.review(unmanaged=True)
    assert (len(review.assessments), len(review.others.strays)) == (1, 0)


async def test_a_job_deletes_no_machine_that_its_key_won_elsewhere(world):
    [name], runner = await won(world, "--key build"), world.elsewhere()
    async with runner.process() as service:
        await guests.run(guests.Guests(runner).install(service), f"l4 {ZONE} --key build", rm=True)
    assert [each.name for each in world.alive()] == [name] and len(world.history()) == 2


async def test_a_second_delete_by_key_finds_the_stray_that_the_first_left(world):
    async with world.elsewhere().process(crash=True) as service:
        await begin(service, f"l4 {ZONE} --key build")
        await asyncio.sleep(5)
    await asyncio.sleep(100)
    world.gce.settings.denied = ["compute.instances.delete"]
    for _ in range(2):
        async with world.process(crash=True) as service:
            selection, _ = await service.deleting.with_key("build", service.me.name)
            with pytest.raises(UnsettledError):
                await service.deleting.confirm(await service.deleting.delete(selection, service.me))
