"""When a run counts as home, and what is guarded until then. On virtual time."""

# ruff: noqa: F811

import asyncio
from dataclasses import replace

import pytest

from bot.views.machines import delete_warning
from hunter.errors import HunterError, UsageError
from hunter.journal import remote
from hunter.via import Via
from tests.via.lab import attach, hand_over
from tests.via.test_runs import ACCOUNT, L4, lab, via  # noqa: F401
from tests.world import SINGAPORE, virtual_time

pytestmark = virtual_time


async def test_a_run_that_is_taken_up_again_is_away_again(world, lab, via):
    world.stock(SINGAPORE, 0)
    await hand_over(via, f"{L4} --timeout 5m", 1)
    assert (await attach(via)).outcome.exit_code == 125 and await via.away() == []
    following = asyncio.create_task(attach(via))
    await asyncio.sleep(30)
    following.cancel()
    await asyncio.wait([following])
    assert [run.name for run in await via.away()] == ["lab:1"]


async def test_results_that_another_computer_took_are_never_a_success_here(world, lab, via, tmp_path):
    run = await hand_over(via, L4, 1)
    (tmp_path / "1").mkdir()
    (tmp_path / "1/log").write_text("of an earlier job")
    await via._journal.write(remote.put, replace(run, output=str(tmp_path)))
    async with world.elsewhere().process() as other:
        theirs = lab.via(other)
        await theirs._journal.write(remote.put, run)
        await attach(theirs)
    line = via.connect(run, None)
    line.writes_files, via.connect = True, lambda *_: line
    for _ in range(2):
        outcome = (await attach(via)).outcome
        assert outcome.exit_code == 125 and "neither here nor on lab" in outcome.error


async def test_cleanup_spares_the_machines_of_a_run_that_is_home(world, lab, via):
    await hand_over(via, L4)
    await attach(via)
    await asyncio.sleep(120)  # for listings to show it
    strays = (await via._service.upkeep.find_others()).strays
    assert await via._service.idle.signs_of_use(strays) == ["It belongs to lab:1."]


async def test_a_supervisor_is_neither_deleted_by_exec_nor_copied(world):
    world.set("supervisor", service_account=ACCOUNT)
    async with world.process() as laptop:
        await Via(laptop, laptop._context).supervisors.provide(laptop.hunts.parse(L4, laptop.me), print)
        [machine] = world.alive()
        with pytest.raises(UsageError, match="only `hunter delete hunter-supervisor"):
            await laptop.exec(machine.name, ["true"], rm=True)
        assert "not yet home" in delete_warning(await laptop.machines.get(machine.name))
        await laptop.machines.stop(machine.name, laptop.me)
        with pytest.raises(UsageError, match="is a supervisor"):
            await laptop.move(machine.name)


async def test_the_supervisor_cannot_have_the_account_that_a_tpu_gets_unasked(world):
    world.set("supervisor", service_account="123-compute@developer.gserviceaccount.com")
    async with world.process() as laptop:
        with pytest.raises(UsageError, match="Workers would get"):
            Via(laptop, laptop._context).host_for(laptop.hunts.parse(L4, laptop.me), "cloud")


async def test_a_fetch_that_was_cut_short_is_no_success_once_another_computer_has_the_rest(
    world, lab, via, tmp_path
):
    run = await hand_over(via, L4, 1)
    await via._journal.write(remote.put, replace(run, output=str(tmp_path)))
    line = via.connect(run, None)
    line.writes_files, via.connect = True, lambda *_: line
    lab.fetch_error = "The disk is full."
    with pytest.raises(HunterError, match="is full"):
        await attach(via)
    lab.fetch_error = None
    async with world.elsewhere().process() as other:
        await other.journal.write(remote.put, run)
        await attach(lab.via(other))
    assert (await attach(via)).outcome.exit_code == 125
