"""Machines that switch themselves off on the simulated clouds, and what people are told of that."""

import asyncio
import json
from dataclasses import replace

import pytest

from hunter.clouds.transport import Reply
from hunter.errors import UnsettledError
from hunter.model import HuntState, Status
from hunter.watch.idle import stopping
from tests.jobs.guests import run
from tests.jobs.test_jobs import guests, process  # noqa: F401
from tests.world import ANN, PUBLIC_KEY, begin, ended, snapshot, virtual_time

pytestmark = virtual_time
TPU, VAST, A100 = "tpu-v3-8 us-central1-b", "l4 vast", "a100-80gb us-central1-a"
DENIED = Reply(403, {"error": {"code": 403, "status": "PERMISSION_DENIED", "message": "Permission denied"}})


@pytest.fixture(autouse=True)
async def _clouds(world):
    world.tpu.guest_script = world.vast.guest_script = True
    world.tpu.set_stock("us-central1-b", 9, world.now)
    world.vast.add_host(1, gpu_name="L4")
    world.stock(["us-central1-a"])


def statuses(world):
    return [machine.status for machine in world.alive()]


def refuse_marks(world, cloud):
    """Returns what ends that."""
    handle = world.clouds[cloud].handle

    def refusing(call, now):
        is_mark = call.method == "PATCH" or "hunter-mark" in str((call.body or {}).get("label"))
        return DENIED if is_mark else handle(call, now)

    world.clouds[cloud].handle = refusing
    return lambda: delattr(world.clouds[cloud], "handle")


def said(machine, now=0):
    return stopping.of_machine(machine, lambda at: "then", now)


@pytest.mark.parametrize(("text", "left"), [(TPU, []), (VAST, [Status.STOPPED])])
async def test_what_a_dead_hunter_left_switches_itself_off_after_the_limit(world, text, left):
    world.set("gce", unclaimed_after="30m")
    async with world.process(crash=True) as service:
        await begin(service, text)
        while not world.alive():
            await asyncio.sleep(1)
    await asyncio.sleep(1790)
    assert statuses(world) == [Status.RUNNING]
    await asyncio.sleep(500)
    assert statuses(world) == left
    await world.cleanup()


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (TPU, Status.STOPPED),
        (f"{TPU} --spot", Status.RUNNING),
        (VAST, Status.STOPPED),
        (f"{VAST} --idle-stop never", Status.RUNNING),
        (f"{VAST} --idle-stop never --for 50m", Status.STOPPED),
    ],
)
async def test_a_winner_keeps_to_its_limits_with_no_hunter(world, text, status):
    world.set("defaults", idle_stop="1h")
    await world.hunt(text)
    await asyncio.sleep(2400)
    assert statuses(world) == [Status.RUNNING]
    await asyncio.sleep(1800)
    assert statuses(world) == [status]


async def test_a_set_of_tpus_that_is_still_filling_stays_on(world):
    world.set("gce", unclaimed_after="20s")
    world.tpu.boot_s = (10, 900)
    assert len((await world.hunt(f"{TPU} --count 2 --same-zone")).machines) == len(world.history()) == 2


async def test_a_mark_that_fails_on_vast_is_no_success(world):
    refuse_marks(world, "vast")
    async with world.process(crash=True) as service:
        await ended(service, await begin(service, VAST))
        with pytest.raises(UnsettledError, match="switches itself off in"):
            await service.upkeep.settle()


async def test_a_tpu_is_handed_over_only_once_it_is_marked(world):
    allow = refuse_marks(world, "tpu")
    async with world.process() as service:
        hunt = await begin(service, TPU)
        last = await ended(service, hunt)
        assert (last.hunt.state, last.machines, len(last.problems)) == (HuntState.HUNTING, (), 1)
        with pytest.raises(UnsettledError, match=r"not handed over.*deletes itself in"):
            await service.upkeep.settle()
        allow()
        await service.upkeep.settle()
        last = await snapshot(service, hunt)
        assert (last.hunt.state, len(last.machines)) == (HuntState.WON, 1)


async def test_a_tpu_that_deletes_itself_unmarked_was_not_won(world):
    world.set("gce", unclaimed_after="20s")
    refuse_marks(world, "tpu")
    last = await world.hunt(TPU)
    assert (last.hunt.state, last.hunt.won, world.alive()) == (HuntState.FAILED, 0, [])
    assert "before it could be marked" in last.hunt.error


async def test_the_accounts_key_never_reaches_a_host(world):
    calls = world.networks["vast"].watch()
    await world.hunt(VAST)
    assert any("hunter_boot_000" in str(each.call.body) for each in calls)
    assert not any("simulated-key" in str(each.call.body) for each in calls)


@pytest.mark.parametrize(
    ("text", "default", "words"),
    [
        (VAST, "never", "Nothing would stop"),
        (f"{TPU} --spot", "47m", "Nothing would stop"),
        (TPU, "47m", "off after 47m with no work or login. A stop keeps its disk"),
        (
            f"{VAST} --for 2h",
            "47m",
            "will be stopped after running for 2h, and switches itself off after 47m",
        ),
        (A100, "47m", "after 47m with no work or login, unless its local SSD holds files. A stop keeps"),
        (
            f"{A100} --idle-stop 5m",
            "47m",
            "after 5m with no work or login. A stop loses all that is on its local",
        ),
    ],
)
async def test_the_plan_the_machine_and_another_journal_say_the_same(world, text, default, words):
    world.set("defaults", idle_stop=default)
    async with world.process() as service:
        note = (await service.hunts.plan(service.hunts.parse(text, service.me), service.me)).notes[-1]
    [machine] = (await world.hunt(text)).machines
    world.set("defaults", idle_stop="9h")
    await asyncio.sleep(10)  # for Vast.ai's rate limit
    async with world.elsewhere().process() as service:
        [theirs] = (await service.machines.list(team=True)).machines
    assert words in note and note == said(machine) == said(theirs)


async def test_a_keep_is_part_of_what_is_said(world):
    [machine] = (await world.hunt(f"{TPU} --idle-stop 1h")).machines
    async with world.process() as service:
        machine = await service.machines.keep(machine.name, 7200, service.me)
    assert "not before its keep ends" in said(machine, world.now)
    assert "keep ends" not in said(machine, world.now + 7300)


async def test_a_tpus_report_shows_a_login_and_that_it_cannot_switch_itself_off(world):
    [machine] = (await world.hunt(f"{TPU} --idle-stop 1h")).machines
    report = {"at": world.now, "since": world.now, "driver": "ok", "gpu_busy_at": None, "cpu_busy_at": None}
    world.tpu.node(machine.name, world.now).report = json.dumps(
        report | {"logged_in": True, "unable": "denied"}
    )
    async with world.process() as service:
        await service.idle.readiness([machine])
        [machine] = (await service.machines.list()).machines
        usage = await service._context.providers["tpu"].usage([machine], world.now - 60)
    assert usage[machine.name].report.logged_in
    assert said(machine).startswith("It cannot switch itself off, as its service account may not")


@pytest.mark.parametrize(
    ("published", "words"), [("key", "no working key from Vast.ai"), ("<!channel>", "off after 1h")]
)
async def test_a_job_learns_that_its_machine_cannot_switch_itself_off(world, guests, published, words):  # noqa: F811
    guests.stays_on = published
    async with process(guests) as service:
        outcome = await run(service, VAST)
    assert outcome.exit_code == 0 and words in said(outcome.snapshot.machines[0])


async def test_a_cap_on_time_still_rules_out_vast(world):
    world.set("slack", allow_vast=True)
    world.set("caps", max_for="4h")
    async with world.process() as service:
        await service.ssh_keys.add(ANN, PUBLIC_KEY)
        request = service.hunts.parse("l4 us-central1-a vast", ANN)
        assert (await service.hunts.plan(request, ANN)).providers == ("gce",)


async def test_a_machine_with_no_gpu_is_not_said_to_lose_one(world):
    [machine] = (await world.hunt(f"{VAST} --idle-stop 15m")).machines
    plain = replace(machine, offering=replace(machine.offering, accelerator_count=0))
    assert stopping.of_machine(machine, str, 0).endswith("its GPU may not come back.")
    assert stopping.of_machine(plain, str, 0).endswith("A stop keeps its disk.")
