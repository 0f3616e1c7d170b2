"""What a person asked for through one journal is not undone by another."""

import asyncio
from contextlib import suppress

import pytest

from hunter.clouds import mark_labels
from hunter.clouds.vast.instance import Label
from hunter.engine import Engine, Intervals
from hunter.errors import CloudError, HunterError, Kind, UnsettledError
from hunter.journal import machines
from hunter.model import HUNT_LABEL, Ask, HuntState, Mark, Status, labels_for, latest_ask
from hunter.watch.notices.acts import AUTO_STOP
from tests.jobs import guests
from tests.service.test_team import EACH_CLOUD, HOUR, ZONE, listed, stock, won  # noqa: F401
from tests.simulated.network import Fault
from tests.world import ended, virtual_time

pytestmark = virtual_time
ONE = f"l4 {ZONE}"
FLEET = f"{ONE} --spot --keep-alive"


@pytest.fixture(autouse=True)
def unhurried(world):
    world.intervals = Intervals(watch_s=5)


def statuses(world):
    return [machine.status for machine in world.alive()]


async def act(host, verb, name):
    async with host.process() as service:
        if verb == "keep":
            await service.machines.keep(name, HOUR, service.me)
        elif verb == "adopt":
            await service.machines.adopt(name, "bob", service.me)
        elif verb == "start":
            return await ended(service, await service.machines.start(name, service.me))
        else:
            await service.machines.stop(name, service.me)
    await asyncio.sleep(5)
    return None


async def refused_delete(host, name):
    for network in host.networks.values():
        network.faults.append(Fault("delete", "refuse", 999))
    async with host.process(crash=True) as service:
        with pytest.raises(UnsettledError):
            await service.delete(name)
    for network in host.networks.values():
        network.faults.clear()


async def dies_on_recording(host, ask):
    """The process dies as soon as its journal has the ask, so the mark never hears of it."""
    async with host.process(crash=True) as service:
        with suppress(TimeoutError):
            await asyncio.wait_for(ask(service), 0.02)
    await asyncio.sleep(5)


@pytest.mark.parametrize("text", EACH_CLOUD)
@pytest.mark.parametrize(("verb", "where"), [("keep", "here"), ("keep", "elsewhere"), ("adopt", "elsewhere")])
async def test_keep_and_adopt_call_off_rm(world, text, verb, where):
    inside = guests.Guests(world)
    inside.behave = lambda item: (600, 0)
    async with world.process() as service:
        job = asyncio.create_task(guests.run(inside.install(service), text, rm=True))
        while not inside.runs:
            await asyncio.sleep(30)
        await act(world if where == "here" else world.elsewhere(), verb, inside.runs[0].machine)
        assert (await job).exit_code == 0
        assert "delete" not in [action.verb for action in await service.upkeep.audit()]
    await world.cleanup()
    assert statuses(world) == [Status.RUNNING]


async def test_a_stop_stands_even_if_the_jobs_first_look_had_failed(world, monkeypatch):
    inside, examine = guests.Guests(world, lambda item: (600, 0)), Engine.examine

    async def examine_once_begun(engine, machine):
        if not inside.runs:
            raise CloudError(Kind.UNKNOWN, "No answer.")
        return await examine(engine, machine)

    monkeypatch.setattr(Engine, "examine", examine_once_begun)
    async with world.process() as service:
        job = asyncio.create_task(guests.run(inside.install(service), ONE))
        await asyncio.sleep(200)
        await act(world.elsewhere(), "stop", inside.runs[0].machine)
        await job
    assert statuses(world) == [Status.STOPPED]


async def test_a_keep_calls_off_the_rm_that_a_dead_process_left(world):
    world.network.faults.append(Fault("delete", "refuse", 999))
    async with world.process(crash=True) as service:
        await guests.run(guests.Guests(world).install(service), ONE, rm=True)
        await asyncio.sleep(60)
    world.network.faults.clear()
    await act(world.elsewhere(), "keep", world.alive()[0].name)
    await world.cleanup()
    assert statuses(world) == [Status.RUNNING] and len(await listed(world)) == 1


@pytest.mark.parametrize("verb", ["keep", "adopt"])
async def test_a_keep_that_comes_too_late_says_so(world, verb):
    [name], laptop = await won(world), world.elsewhere()
    await listed(laptop, team=True)
    async with world.process() as service:
        deleting = asyncio.create_task(service.delete(name))
        await asyncio.sleep(10)
        with pytest.raises(HunterError, match="too late"):
            await act(laptop, verb, name)
        await deleting


@pytest.mark.parametrize("then", [None, "keep"])
async def test_keep_alive_leaves_what_another_journal_stopped_until_one_starts_it(world, then):
    async with world.process() as service:
        [machine] = (await service.hunt(FLEET)).machines
        laptop = world.elsewhere()
        await listed(laptop, team=True)
        world.gce.preempt(machine.name, world.now)
        world.stock([ZONE], 0)
        await asyncio.sleep(120)
        await act(world.elsewhere(), "stop", machine.name)
        if then:
            await act(laptop, then, machine.name)
        world.stock([ZONE])
        await asyncio.sleep(900)
        assert statuses(world) == [Status.STOPPED]
        await act(laptop, "start", machine.name)
        world.gce.preempt(machine.name, world.now)
        await asyncio.sleep(900)
        assert statuses(world) == [Status.RUNNING]


async def test_a_restart_that_crosses_a_stop_is_undone(world):
    async with world.process() as service:
        [machine] = (await service.hunt(FLEET)).machines
        world.network.faults.append(late := Fault("start", "arrive_late", delay_s=5))
        world.gce.preempt(machine.name, world.now)
        while late.times:
            await asyncio.sleep(0.5)
        await act(world.elsewhere(), "stop", machine.name)
        await asyncio.sleep(600)
        assert statuses(world) == [Status.STOPPED]


async def test_a_start_in_the_console_ends_a_stop(world):
    async with world.process() as service:
        [machine] = (await service.hunt(FLEET)).machines
        await act(world.elsewhere(), "stop", machine.name)
        async with world.elsewhere().process() as console:
            await console._context.providers["gce"].start(machine, console._context.request_id())
        await asyncio.sleep(120)
        world.gce.preempt(machine.name, world.now)
        await asyncio.sleep(300)
        assert statuses(world) == [Status.RUNNING]


async def test_a_refused_stop_does_not_stay_in_the_mark(world):
    async with world.process() as service:
        [machine] = (await service.hunt(FLEET)).machines
        world.gce.settings.denied = ["compute.instances.stop"]
        with pytest.raises(CloudError, match="was not stopped"):
            await act(world.elsewhere(), "stop", machine.name)
        world.gce.preempt(machine.name, world.now)
        await asyncio.sleep(300)
        assert statuses(world) == [Status.RUNNING]


async def test_a_stop_is_sent_but_not_confirmed_while_the_mark_cannot_be_written(world):
    [name] = await won(world)
    world.network.faults.append(Fault("mark", "refuse", 999))
    async with world.process(crash=True) as service:
        with pytest.raises(UnsettledError):
            await service.machines.stop(name, service.me)
    assert statuses(world) == [Status.STOPPED]


async def test_a_job_does_not_restart_what_another_journal_stopped(world):
    inside = guests.Guests(world)
    inside.behave = lambda item: (HOUR, 0)
    async with world.process() as service:
        job = asyncio.create_task(guests.run(inside.install(service), f"{ONE} --spot"))
        await asyncio.sleep(1800)
        inside.take(name := inside.runs[0].machine, "preempted")
        world.stock([ZONE], 0)
        await asyncio.sleep(120)
        await act(world.elsewhere(), "stop", name)
        world.stock([ZONE])
        assert [item.ending for item in (await job).items] == ["stopped"]
    assert statuses(world) == [Status.STOPPED]


async def test_a_stop_elsewhere_ends_a_start_that_waits(world):
    [name] = await won(world)
    await act(world, "stop", name)
    world.stock([ZONE], 0)
    starting = asyncio.create_task(act(world, "start", name))
    await asyncio.sleep(30)
    await act(world.elsewhere(), "stop", name)
    world.stock([ZONE])
    assert (await starting).hunt.state is HuntState.CANCELLED and statuses(world) == [Status.STOPPED]


@pytest.mark.parametrize("text", EACH_CLOUD)
async def test_an_inherited_stop_gives_way_to_a_later_start(world, text):
    [name] = await won(world, request=text)
    await dies_on_recording(world, lambda service: service.machines.stop(name, service.me))
    await act(laptop := world.elsewhere(), "stop", name)
    await act(laptop, "start", name)
    await world.cleanup()
    assert statuses(world) == [Status.RUNNING]


async def test_a_persons_stop_and_delete_overrule_what_was_asked_before(world):
    [name] = await won(world)
    await act(world.elsewhere(), "keep", name)
    await act(world, "stop", name)
    await act(world.elsewhere(), "start", name)
    await asyncio.sleep(5)
    async with world.process() as service:
        await service.delete(name)
    assert not world.alive()


async def test_auto_stop_gives_way_to_a_keep_that_it_had_not_heard_of(world):
    [name] = await won(world)
    await act(world.elsewhere(), "keep", name)
    async with world.process() as service:
        with pytest.raises(HunterError, match="kept"):
            await service.machines.stop(name, AUTO_STOP, automatic=True)
    assert statuses(world) == [Status.RUNNING]


async def test_a_stop_and_a_late_keep_do_not_shorten_a_newer_keep(world):
    [name] = await won(world)
    await dies_on_recording(world, lambda service: service.machines.keep(name, 60, service.me))
    await act(world.elsewhere(), "keep", name)
    await world.cleanup()
    await act(world, "stop", name)
    assert (await listed(world.elsewhere(), team=True))[0].quiet_until > world.now + HOUR / 2


@pytest.mark.parametrize("text", EACH_CLOUD)
@pytest.mark.parametrize("won_by", ["the deleter", "the asker"])
async def test_a_key_returns_no_machine_whose_delete_is_pending(world, text, won_by):
    other = world.elsewhere()
    [old] = await won(world if won_by == "the deleter" else other, "--key build", text)
    await asyncio.sleep(5)
    await refused_delete(world, old)
    [new] = await won(other, "--key build", text)
    await world.cleanup()
    assert new != old and [machine.name for machine in world.alive()] == [new]


async def test_a_stop_leaves_a_pending_delete_standing(world):
    [name], laptop = await won(world), world.elsewhere()
    await listed(laptop, team=True)
    await refused_delete(world, name)
    await act(laptop, "stop", name)
    await world.cleanup()
    assert not world.alive()


@pytest.mark.parametrize("stopped_by", ["the keeper", "the deleter"])
async def test_a_stop_does_not_revive_a_delete_that_a_keep_has_called_off(world, stopped_by):
    [name], laptop = await won(world), world.elsewhere()
    await refused_delete(world, name)
    await act(laptop, "keep", name)
    with suppress(HunterError):
        await act(laptop if stopped_by == "the keeper" else world, "stop", name)
    await world.cleanup()
    assert len(world.alive()) == 1


async def test_an_inherited_stop_gives_way_to_a_start_that_a_keep_has_followed(world):
    [name] = await won(world)
    await dies_on_recording(world, lambda service: service.machines.stop(name, service.me))
    for verb in ("stop", "start", "keep"):
        await act(world.elsewhere(), verb, name)
    await world.cleanup()
    assert statuses(world) == [Status.RUNNING]


async def test_an_automatic_delete_wins_its_tie_with_the_ask_that_it_knew_of():
    known, delete = Ask("run", 7), Ask("delete", 7)
    assert latest_ask(known, delete) == latest_ask(delete, known) == delete


async def test_only_a_keep_writes_a_keep_so_that_none_is_stale(world):
    [name] = await won(world)
    await act(world, "keep", name)
    async with world.process() as service:
        [machine] = await service.journal.read(machines.kept)
        assert machine.quiet_until
        assert (await service.journal.read(machines.mark_of, machine)).keep_until is None


async def test_a_late_start_is_not_undone_if_another_journal_has_asked_for_it_too(world):
    [name] = await won(world)
    await act(world, "stop", name)
    async with world.process() as service:
        await ended(service, await service.machines.start(name, service.me, timeout_s=15))
        assert statuses(world) == [Status.STARTING]
        await act(world.elsewhere(), "start", name)
        await asyncio.sleep(120)
    assert statuses(world) == [Status.RUNNING]


async def test_a_late_start_is_not_undone_if_somebody_has_kept_the_machine_since(world):
    [name] = await won(world)
    await act(world, "stop", name)
    async with world.process() as service:
        await ended(service, await service.machines.start(name, service.me, timeout_s=15))
        assert statuses(world) == [Status.STARTING]
        await service.machines.keep(name, HOUR, service.me)
        await asyncio.sleep(120)
        assert not [action for action in await service.upkeep.audit() if "came up after" in action.detail]
    assert statuses(world) == [Status.RUNNING]


@pytest.mark.parametrize("where", ["journal", "console", "console, during an outage"])
async def test_a_jobs_old_disk_that_is_started_elsewhere_is_not_deleted(world, where):
    inside = guests.Guests(world)
    inside.behave = lambda item: (1200, 0)
    async with world.process() as service:
        text = "l4 us-central1 --spot"
        job = asyncio.create_task(guests.run(inside.install(service), text, rm=True, fetch=("out",)))
        await asyncio.sleep(200)
        inside.take(name := inside.runs[0].machine, "preempted")
        world.stock([ZONE], 0)
        world.stock(["us-central1-b"])
        while len(inside.runs) < 2:
            await asyncio.sleep(60)
        await asyncio.sleep(120)
        world.stock([ZONE])
        if where == "journal":
            await act(world.elsewhere(), "start", name)
        else:
            context = service._context
            await context.providers["gce"].start(await service.machines.get(name), context.request_id())
        world.network.chaos = lambda kind: Fault(kind, "drop") if "outage" in where else None
        assert (await job).exit_code == 0
        world.network.chaos = lambda kind: None
    assert [(machine.name, machine.status) for machine in world.alive()] == [(name, Status.RUNNING)]


async def test_a_keep_that_a_late_write_has_erased_is_written_again(world):
    world.vast.add_host(1, gpu_name="L4")
    calls = world.networks["vast"].watch()
    [machine] = (await world.hunt("l4 vast")).machines
    [first_mark] = [seen.call for seen in calls if "hunter-mark" in (seen.call.body or {}).get("label", "")]
    await act(world, "keep", machine.name)
    world.vast.handle(first_mark, world.now)
    assert "hunter-keep" not in world.alive()[0].labels
    await world.cleanup()
    assert "hunter-keep" in world.alive()[0].labels


async def test_a_key_calls_off_a_delete_that_never_reached_the_mark(world):
    [name] = await won(world, "--key build")
    await dies_on_recording(world, lambda service: service.delete(name))
    assert await won(world.elsewhere(), "--key build") == [name]
    await world.cleanup()
    assert statuses(world) == [Status.RUNNING]


async def test_an_adopted_machine_leaves_its_first_journal_and_its_key(world):
    [name] = await won(world, "--key build")
    await act(world.elsewhere(), "adopt", name)
    assert await won(world, "--key build") != [name]
    assert (name, "bob", True) in [(m.name, m.owner, m.team) for m in await listed(world, team=True)]


async def test_keep_alive_lets_go_of_an_adopted_machine(world):
    async with world.process() as service:
        [machine] = (await service.hunt(FLEET)).machines
        await act(world.elsewhere(), "adopt", machine.name)
        world.gce.preempt(machine.name, world.now)
        await asyncio.sleep(300)
    assert statuses(world) == [Status.STOPPED]


async def test_a_keep_by_a_release_that_wrote_no_ask_calls_off_rm(world):
    inside = guests.Guests(world)
    inside.behave = lambda item: (600, 0)
    async with world.process() as service:
        job = asyncio.create_task(guests.run(inside.install(service), ONE, rm=True))
        await asyncio.sleep(300)
        [machine] = await service.journal.read(machines.kept)
        await service._context.providers["gce"].write_mark(machine, Mark("", keep_until=world.now + HOUR))
        await job
    assert statuses(world) == [Status.RUNNING]


async def test_on_vast_a_full_label_makes_room_for_the_ask_but_never_at_the_cost_of_a_keep():
    mark = Mark("ann", keep_until=1_800_000_000, ask=Ask("keep", 1_799_000_000))
    labels = mark_labels.written(labels_for("j" * 36, "o" * 63, 1234), "12345678", mark)
    tight, full = (Label.parse(Label("n" * length, labels).text()).labels for length in (30, 55))
    assert mark_labels.read(tight, "12345678").ask == mark.ask and HUNT_LABEL not in tight
    assert mark_labels.read(full, "12345678").keep_until == mark.keep_until
