"""No disk with work on it is deleted, and exit code 0 is true. On simulated machines, on virtual time."""

import asyncio
import sqlite3

import pytest

from hunter.errors import UsageError
from tests.jobs.guests import attach, run
from tests.jobs.test_jobs import ONE, guests, process, running, states  # noqa: F401
from tests.jobs.test_preemption import OUT, Listener, statuses
from tests.world import virtual_time

pytestmark = virtual_time


@pytest.fixture
def forgetful(guests):  # noqa: F811
    guests.forgets = lambda item: True
    return guests


async def test_a_missing_result_stops_the_machine_until_attach_has_the_right_path(world, forgetful):
    async with process(forgetful) as service:
        outcome = await run(service, ONE, **OUT)
    name = forgetful.runs[0].machine
    assert (outcome.exit_code, states(outcome)) == (125, [("done", 0, 1)])
    assert (
        f"succeeded on {name}" in outcome.error
        and "no out to fetch. The command wrote other" in outcome.error
    )
    assert statuses(world) == {name: "stopped"}
    async with process(forgetful) as service:
        assert (await attach(service)).exit_code == 125
    assert statuses(world) == {name: "stopped"}
    async with process(forgetful) as service:
        assert (await attach(service, fetch=["other"])).exit_code == 0
        await service.upkeep.settle()
        with pytest.raises(UsageError, match="No machine has the files"):
            await attach(service, fetch=["more"])
    assert len(forgetful.runs) == 1
    await world.holds_only([])


async def test_after_a_failure_a_missing_result_is_only_a_warning(world, forgetful):
    forgetful.behave = lambda item: (10, 3)
    async with process(forgetful) as service:
        outcome = await run(service, ONE, follower=(heard := Listener()), **OUT)
    assert (outcome.exit_code, heard.warnings) == (3, ["There is no out to fetch."])
    await world.holds_only([])


@pytest.mark.parametrize(("forgotten", "ran"), [({1, 2, 4, 5}, 6), ({2, 3, 4}, 4)])
async def test_a_list_pauses_after_three_unfetched_items_in_a_row(world, forgetful, forgotten, ran):
    forgetful.forgets = forgotten.__contains__
    async with process(forgetful) as service:
        outcome = await run(service, ONE, 6, fetch=("out",))
    assert (outcome.exit_code, len(forgetful.runs), "paused" in outcome.error) == (125, ran, ran < 6)
    assert list(statuses(world).values()) == ["stopped"]
    async with process(forgetful) as service:
        assert states(await attach(service, fetch=["other"])) == [("done", 0, 1)] * 6
    await world.holds_only([])


@pytest.mark.parametrize(
    ("text", "ssd_files", "why"),
    [
        ("a100-80gb us-central1-a", True, "local SSD"),
        ("a100-80gb us-central1-a", False, None),
        (f"{ONE} --for 9h --then delete", False, "--then delete"),
        ("tpu-v3-8 us-central1 --spot", False, "stopped"),
    ],
)
async def test_a_stop_that_would_lose_something_is_not_made(world, forgetful, text, ssd_files, why):
    world.stock(["us-central1-a"])
    world.tpu.set_stock("us-central1-b", 9, world.now)
    forgetful.ssd_files = ssd_files
    async with process(forgetful) as service:
        await run(service, text, follower=(heard := Listener()), **OUT)
    assert list(statuses(world).values()) == ["running" if why else "stopped"]
    assert [why in text and "left running at" in text for text in heard.warnings] == [True] * bool(why)


async def test_the_schema_refuses_a_jobs_delete_of_work_and_a_success_without_proof(world, forgetful):
    forgetful.behave = lambda item: (10, item - 1)
    async with process(forgetful) as service:
        await run(service, ONE, 2, fetch=("out",))
    for sql, refusal in {
        "UPDATE resources SET deleted_by_job = 1": "a job deletes no work",
        "UPDATE items SET state = 'done' WHERE number = 2": "done needs exit code 0",
        "UPDATE tries SET safe = 'fetched' WHERE owed": "work_is_safe_only_once_it_is_over",
        "UPDATE tries SET ending = 'killed'": "only_a_command_has_an_exit_code",
    }.items():
        with pytest.raises(sqlite3.IntegrityError, match=refusal):
            world.disk.db.execute(sql)


async def test_attach_fetches_without_the_variables_and_starts_nothing(world, forgetful, monkeypatch):
    monkeypatch.setenv("TOKEN", "hush")
    async with process(forgetful) as service:
        task = asyncio.create_task(run(service, f"{ONE} --count 1", 2, env=("TOKEN",), halts=False))
        await running(forgetful)
        task.cancel()
        await asyncio.wait([task])
        monkeypatch.delenv("TOKEN")
        outcome = await attach(service)
    assert states(outcome) == [("done", 0, 1), ("queued", None, 0)] and "--env TOKEN" in outcome.error
    assert len(world.history()) == 1


@pytest.mark.parametrize("change", [{"digest": "new"}, {"setup": "new"}])
@pytest.mark.parametrize("detach", [False, True])
async def test_a_key_does_not_vouch_for_what_it_never_ran(forgetful, change, detach):
    async with process(forgetful) as service:
        await run(service, f"{ONE} --key k", detach=detach)
        with pytest.raises(UsageError, match="nothing was run"):
            await run(service, f"{ONE} --key k", **change)
        assert (await run(service, f"{ONE} --key k")).exit_code == 0
    assert len(forgetful.runs) == 1


async def test_a_success_that_a_preemption_hid_keeps_its_disk_if_a_path_is_missing(world, forgetful):
    async with process(forgetful) as service:
        task = asyncio.create_task(run(service, ONE, retries=0, **OUT))
        name = await running(forgetful)
        forgetful.cut_until[name] = world.now + 200
        await asyncio.sleep(150)
        forgetful.take(name, "preempted")
        await task
        outcome = await attach(service)
        await service.upkeep.settle()
        assert outcome.exit_code != 0 and statuses(world) == {name: "stopped"}
        await attach(service, fetch=["other"])
        assert forgetful.runs[0].fetched
        await world.holds_only([])
