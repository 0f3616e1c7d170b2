"""One command on several nodes. On simulated machines, on virtual time."""

# ruff: noqa: F811

import asyncio

import pytest

from hunter.errors import UsageError
from hunter.jobs import options
from hunter.jobs.options import JobOptions
from tests.jobs.guests import attach, cancel, run
from tests.jobs.test_jobs import guests, process  # noqa: F401
from tests.jobs.test_preemption import OUT, statuses, trainer  # noqa: F401
from tests.world import SINGAPORE, virtual_time

pytestmark = virtual_time
SPOT = "l4 asia-southeast1 --spot --parallel 1"


async def at_work(guests, count=3):
    """The machines, by rank."""
    while len(found := [each for each in guests.running() if each.item]) < count:
        await asyncio.sleep(1)
    return [each.machine for each in sorted(found, key=lambda each: each.item)]


def begin(service, text=SPOT, **job):
    return asyncio.ensure_future(run(service, text, nodes=3, **job))


async def test_they_start_together_and_a_path_is_missing_only_if_none_has_it(world, guests):
    async with process(guests) as service:
        setups = iter([5, 500, 50])
        guests.behave = lambda item: (10 * item, 0) if item else (next(setups), 0)
        guests.forgets = lambda item: item != 2
        outcome = await begin(service, setup="pip install", **OUT)
        runs = [each for each in guests.runs if each.item]
        assert outcome.exit_code == 0 and len(outcome.items) == 1 and all(each.fetched for each in runs[1:2])
        assert max(each.began_at for each in runs) - min(each.began_at for each in runs) < 1
        assert sorted(each.env["PET_NODE_RANK"] for each in runs) == ["0", "1", "2"]
        assert len({each.env["HUNTER_NODE_IPS"] for each in runs}) == 1
        await world.holds_only([])


async def test_a_path_that_no_node_has_keeps_every_disk(world, guests):
    async with process(guests) as service:
        guests.forgets = lambda item: True
        outcome = await begin(service, **OUT)
        assert outcome.exit_code == 125 and "no out to fetch" in outcome.error
        await asyncio.sleep(300)
        assert list(statuses(world).values()) == ["stopped"] * 3
        assert (await attach(service, fetch=["other"])).exit_code == 0 and len(guests.runs) == 3
        await world.holds_only([])


@pytest.mark.parametrize("was_fetched", [True, False])
async def test_a_node_without_the_path_keeps_its_disk_when_its_peer_is_destroyed(world, guests, was_fetched):
    world.tpu.set_stock("us-central1-b", 9, world.now)
    guests.forgets = lambda item: True
    async with process(guests) as service:
        task = asyncio.create_task(run(service, "tpu-v3-8 us-central1-b --spot", nodes=2, **OUT))
        kept, lost = await at_work(guests, 2)
        guests.fetch_error = None if was_fetched else "The disk is full."
        assert (await task).exit_code == 125
        guests.fetch_error = None
        guests.take(lost, "preempted")
        guests.cut_until[kept] = world.now + 200  # so that its peer's loss is known first
        await asyncio.sleep(60)
        outcome = await attach(service)
        await service.upkeep.settle()
        assert outcome.exit_code != 0 and [each.name for each in outcome.unfetched] == [kept]
        assert list(statuses(world)) == [kept]
        await attach(service, fetch=["other"])
        await world.holds_only([])


async def test_new_paths_do_not_count_as_fetched_from_a_node_that_is_gone(world, guests):
    guests.forgets = lambda item: True
    async with process(guests) as service:
        task = begin(service, **OUT)
        gone, *_ = await at_work(guests)
        assert (await task).exit_code == 125
        await service.upkeep.settle()
        world.gce.remove(gone, world.now)
        await service.machines.list()
        assert (await attach(service, fetch=["other"])).exit_code == 125


async def test_a_new_path_that_the_remaining_nodes_lack_is_named(world, guests):
    guests.forgets = lambda item: True
    async with process(guests) as service:
        task = begin(service, fetch=("other",))
        gone, *_ = await at_work(guests)
        assert (await task).exit_code == 0
        world.gce.remove(gone, world.now)
        await service.machines.list()
        outcome = await attach(service, fetch=["out"])
        assert outcome.exit_code == 125 and "no out to fetch" in outcome.error


@pytest.mark.parametrize("how", ["deleted", "stopped"])
async def test_a_success_without_the_path_keeps_its_disk_if_a_peers_end_was_not_seen(world, guests, how):
    guests.forgets, guests.behave = lambda item: True, lambda item: (5 if item == 1 else 900, 0)
    async with process(guests) as service:
        task = asyncio.ensure_future(run(service, SPOT, nodes=2, **OUT))
        first, peer = await at_work(guests, 2)
        await asyncio.sleep(100)
        guests.take(peer, how)
        assert (await task).exit_code != 0
        await attach(service)
        await service.upkeep.settle()
        assert statuses(world) == {first: "stopped"}


async def test_a_failure_ends_the_others_and_is_the_jobs(world, guests):
    async with process(guests) as service:
        guests.behave = lambda item: {1: (5, 0), 2: (9999, 0), 3: (100, 9)}[item]
        outcome = await begin(service, **OUT)
        assert (outcome.exit_code, outcome.items[0].log.parent.name) == (9, "3")
        assert [guests.of(item)[0].cut_by for item in (1, 2, 3)] == [None, "halted", None]
        assert len(guests.runs) == 3 and all(each.fetched for each in guests.runs)
        await world.holds_only([])


@pytest.mark.parametrize("first_s", [9999, 100], ids=["its peers hang", "a peer fails first"])
async def test_when_one_is_lost_all_start_again(world, guests, first_s):
    async with process(guests) as service:
        guests.behave = lambda item: {1: (first_s, 1), 2: (9999, 0), 3: (5, 0)}[item]
        job = begin(service, **OUT)
        names = await at_work(guests)
        await asyncio.sleep(guests.of(1)[0].began_at + 103 - world.now)
        guests.take(names[1], "preempted")
        guests.behave = lambda item: (50, 0)
        assert (await job).exit_code == 0
        assert [[each.machine for each in guests.of(item)] for item in (1, 2, 3)] == [
            [name] * 2 for name in names
        ]
        await world.holds_only([])


async def test_a_node_whose_disk_is_gone_is_replaced_in_its_zone_under_its_rank(world, guests):
    async with process(guests) as service:
        for zone in ("us-central1-a", "us-central1-b"):
            world.tpu.set_stock(zone, 3, world.now)
        guests.behave = lambda item: (1000, 0)
        job = begin(service, "tpu-v3-8 us-central1 --spot --parallel 1", **OUT)
        names = await at_work(guests)
        guests.take(names[1], "preempted")
        await asyncio.sleep(200)
        world.tpu.set_stock(world.history()[0].zone, 1, world.now)
        assert (await job).exit_code == 0
        again = [guests.of(item)[1] for item in (1, 2, 3)]
        assert [each.machine == name for each, name in zip(again, names, strict=True)] == [True, False, True]
        assert len({each.zone for each in world.history() if each.up_at}) == 1
        assert "PET_NPROC_PER_NODE" not in again[1].env and again[1].env["HUNTER_INDEX"] == "1"
        await world.holds_only([])


@pytest.mark.parametrize("how", ["stopped", "deleted"])
async def test_a_node_that_a_person_takes_ends_the_job(world, trainer, how):
    async with process(trainer) as service:
        job = begin(service, "l4 asia-southeast1 --parallel 1")
        trainer.take((await at_work(trainer))[2], how)
        outcome = await job
        assert (outcome.exit_code, outcome.items[0].ending) == (125, how) and len(trainer.runs) == 3
        assert [each.cut_by for each in trainer.of(1) + trainer.of(2)] == ["halted"] * 2


async def test_a_cancel_fetches_from_every_node(world, guests):
    async with process(guests) as service:
        guests.behave = lambda item: (5 if item == 2 else 9999, 0)
        job = begin(service, **OUT)
        await at_work(guests)
        await asyncio.sleep(60)
        await cancel(service)
        assert (await job).cancelled and all(each.fetched for each in guests.runs) and not guests.running()
        await world.holds_only([])


@pytest.mark.parametrize(
    ("text", "given", "said"),
    [
        ("l4 us --count 2", {}, "--count"),
        ("l4 us", {"each": "runs"}, "--each"),
        ("l4 us vast", {}, "Vast.ai"),
        ("tpu-v3-32 europe-west4-a", {}, "hosts are its nodes"),
    ],
)
async def test_what_nodes_do_not_go_with(text, given, said, guests):
    async with process(guests) as service:
        with pytest.raises(UsageError, match=said):
            await service.jobs.check(
                service.hunts.parse(text, service.me), JobOptions(["x"], nodes=2, **given)
            )


@pytest.mark.parametrize(
    ("flags", "warns"), [("--standalone", True), ("--nnodes 1", True), ("--nnodes=16", False), ("", False)]
)
async def test_flags_that_keep_torchrun_to_one_node_are_warned_of(flags, warns, guests):
    async with process(guests) as service:
        given = JobOptions(["torchrun", *flags.split(), "train.py"], nodes=2)
        checked = await service.jobs.check(service.hunts.parse(SPOT, service.me), given)
        assert bool(options.torchrun_warning(checked.job, checked.request)) is warns


async def sell_out(world, trainer, name):
    """Preempt a node once there is a checkpoint. What the others give up when they stop is not to be had."""
    await asyncio.sleep(1300)
    trainer.take(name, "preempted")
    zone = world.gce.machine(name, world.now).zone
    for later_s in range(0, 900, 5):
        world.gce.schedule_stock(zone, 0, world.now + later_s)
    return zone


async def test_a_set_that_cannot_be_made_whole_is_stopped_and_moves_together(world, trainer):
    async with process(trainer) as service:
        job = begin(service, **OUT)
        names = await at_work(trainer)
        zone = await sell_out(world, trainer, names[1])
        await asyncio.sleep(240)
        assert set(statuses(world).values()) == {"stopped"}
        assert (await job).exit_code == 0
    again = [trainer.of(item)[-1] for item in (1, 2, 3)]
    made = {each.name: each for each in world.history()}
    assert [made[each.machine].copy_of for each in again] == names and len(trainer.runs) == 6
    assert len({made[each.machine].zone for each in again} - {zone}) == 1 and again[1].resumed_s == 1200
    await world.holds_only([])


async def test_a_set_that_may_not_move_waits_stopped_and_goes_on_when_its_zone_is_back(world, trainer):
    async with process(trainer) as service:
        job = begin(service, f"l4 {SINGAPORE[0]} --spot", **OUT)
        names = await at_work(trainer)
        zone = await sell_out(world, trainer, names[0])
        await asyncio.sleep(1000)
        assert set(statuses(world).values()) == {"stopped"}
        world.stock([zone], 3)
        assert (await job).exit_code == 0
    assert [[each.machine for each in trainer.of(item)] for item in (1, 2, 3)] == [
        [name] * 2 for name in names
    ]
    await world.holds_only([])


async def test_a_set_with_little_to_lose_starts_afresh_elsewhere(world, trainer):
    world.set("limits", move_after="2h")
    async with process(trainer) as service:
        job = begin(service, **OUT)
        names = await at_work(trainer)
        trainer.take(names[0], "preempted")
        for later_s in range(900):
            world.gce.schedule_stock(world.gce.machine(names[0], world.now).zone, 0, world.now + later_s)
        assert (await job).exit_code == 0
    assert not {trainer.of(item)[-1].machine for item in (1, 2, 3)} & set(names)
    await world.holds_only([])
