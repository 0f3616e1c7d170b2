"""The journal's steps refuse what comes too late, or twice."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from hunter.errors import JournalError, UsageError
from hunter.journal import (
    FileLocks,
    Tx,
    actions,
    commands,
    hunts,
    jobs,
    keys,
    machines,
    placements,
    processes,
    pruning,
    resources,
)
from hunter.journal.database import connect, explained
from hunter.model import CommandRun, CommandState, HuntState, Job, ResourceState, Sighting, Status
from tests.world import ANN, SINGAPORE, virtual_time

pytestmark = virtual_time


async def won(world):
    """A transaction, and the one machine of a hunt that is over."""
    world.stock(SINGAPORE[:1])
    return Tx(world.disk.db, world.now), (await world.hunt(f"l4 {SINGAPORE[0]}")).machines[0]


def seen(machine):
    return Sighting(machine.name, machine.project, machine.offering, Status.RUNNING, "1", machine.labels)


async def test_an_ended_hunt_stays_as_it_ended(world):
    tx, machine = await won(world)
    assert hunts.end(tx, machine.hunt_id, HuntState.CANCELLED).state is HuntState.WON
    assert processes.pause(tx, machine.hunt_id).state is HuntState.WON
    with pytest.raises(UsageError, match="no hunt 9"):
        hunts.get(tx, 9)


async def test_a_hunt_is_not_resumed_past_its_deadline(world):
    tx, machine = await won(world)
    tx.run("UPDATE hunts SET state = 'paused', ended_at = NULL, won = 0, deadline = 1")
    assert processes.resume(tx, machine.hunt_id, "me", world.disk.locks()) is None


async def test_a_kept_machine_is_never_called_gone_by_the_code_that_deletes_losers(world):
    tx, machine = await won(world)
    assert resources.gone(tx, machine.id).state is ResourceState.KEPT


async def test_a_delete_that_is_asked_for_twice_is_recorded_once_and_a_stale_look_revives_nothing(world):
    tx, machine = await won(world)
    for _ in range(2):
        machines.mark_for_deletion(tx, machine.id, ANN, "me")
    assert [action.verb for action in actions.recent(tx, 9)].count("delete") == 1
    resources.gone(tx, machine.id)
    machines.observe(tx, [(machine.id, seen(machine))])
    assert tx.value("SELECT count(*) FROM runs WHERE ended_at IS NULL") == 0


async def test_only_a_pruned_name_is_restored(world):
    tx, machine = await won(world)
    assert pruning.restore(tx, seen(replace(machine, name="l4-1-abcdef"))) is None


async def test_a_lock_has_one_holder(tmp_path):
    first, second = FileLocks(tmp_path / "h.db"), FileLocks(tmp_path / "h.db")
    assert (first.acquire("bot"), second.acquire("bot")) == (True, False)
    first.release("bot")


async def test_a_journal_that_another_process_holds_is_explained(tmp_path):
    with (
        closing(connect(tmp_path / "h.db")) as holder,
        closing(sqlite3.connect(tmp_path / "h.db", timeout=0)) as db,
    ):
        holder.execute("BEGIN IMMEDIATE")
        with pytest.raises(JournalError, match="Another process is holding"), explained("h.db"):
            db.execute("BEGIN IMMEDIATE")


async def test_a_commands_own_exit_code_is_final(world):
    tx, machine = await won(world)
    tx.insert("commands", resource_id=machine.id, hunt_id=machine.hunt_id)
    commands.record(tx, machine, CommandRun(machine.name, CommandState.DONE, 0))
    commands.record(tx, machine, CommandRun(machine.name, CommandState.FAILED, cause="It was stopped."))
    assert commands.get(tx, machine.id).state is CommandState.DONE


async def test_no_item_begins_once_its_job_has_ended(world):
    tx, machine = await won(world)
    job = Job(("train",), "/results", 1, each=True, id=machine.hunt_id)
    tx.insert("jobs", id=job.id, options="{}")
    tx.insert("items", job_id=job.id, number=1, arguments="[]")
    tx.insert("placements", job_id=job.id, resource_id=machine.id, rank=0)
    assert placements.begin_try(tx, job, machine.id) is None and jobs.queued(tx, job.id, 9) == [1]


async def test_a_machine_that_is_gone_is_not_spared(world):
    tx, machine = await won(world)
    machines.vanished(tx, machine.id)
    assert machines.spare(tx, machine.id, "A stale look shows a mark.").state is ResourceState.GONE


async def test_an_ended_hunt_takes_over_no_machine_by_its_key(world):
    tx, machine = await won(world)
    tx.run("UPDATE resources SET hunt_id = NULL, team = true")
    tx.run("UPDATE hunts SET state = 'cancelled', won = 0")
    assert keys.take_over(tx, machine.hunt_id, [machine.id]).won == 0 and resources.get(tx, machine.id).team
