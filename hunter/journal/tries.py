"""Each run of an item. Like a create, a try is recorded before it is started.

A try is open for as long as it may be running. Once it has ended its results are `owed` until they are here,
and `safe` then says why its disk may be deleted. Only this module writes those two columns.
"""

import json
import shlex
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hunter.errors import UsageError
from hunter.journal import jobs, resources
from hunter.journal.database import Tx
from hunter.model import Ending, Item, ItemState, Job, Line, Resource, ResourceState

_DEFAULT_RETRIES = 3
_MOST_FREE_LOSSES = 30
_TRIES = "SELECT tries.*, arguments, line, losses FROM tries CROSS JOIN items USING (job_id, number)"
_UNSAFE = f"{_TRIES} WHERE tries.resource_id = ? AND job_id = ? AND safe IS NULL"


@dataclass(frozen=True, slots=True)
class Try:
    id: int
    number: int  # its item's
    name: str  # on the machine
    line: Line
    losses: int  # its item's so far, that count against --retries
    booted_at: float | None  # when the cloud had last started its machine
    cut_by: Ending | None  # what may have ended it, while it is open
    is_open: bool
    exit_code: int | None
    owed: bool


def unsafe(tx: Tx, job: Job, resource_id: int) -> list[Try]:
    """The tries whose work is on this disk and nowhere else, oldest first."""
    return [_try(job, row) for row in tx.all(f"{_UNSAFE} ORDER BY id", resource_id, job.id)]


def open_on(tx: Tx, job: Job, resource_id: int) -> Try | None:
    row = tx.one(f"{_UNSAFE} AND ended_at IS NULL", resource_id, job.id)
    return _try(job, row) if row else None


def _try(job: Job, row: sqlite3.Row) -> Try:
    words = tuple(json.loads(row["arguments"]))
    return Try(
        id=row["id"],
        number=row["number"],
        name=f"{job.try_prefix}{row['number']}.{row['nth']}",
        line=Line(words, row["line"] or shlex.join(words)),
        losses=row["losses"],
        booted_at=row["booted_at"],
        cut_by=row["cut_by"] and Ending(row["cut_by"]),
        is_open=row["ended_at"] is None,
        exit_code=row["exit_code"],
        owed=bool(row["owed"]),
    )


def add(tx: Tx, job: Job, number: int, machine: Resource) -> None:
    nth = jobs.item(tx, job, number).tries + 1
    jobs.set_item(tx, job.id, number, state="running", tries=nth, ending=None, resource_id=machine.id)
    tx.insert(
        "tries",
        job_id=job.id,
        number=number,
        nth=nth,
        resource_id=machine.id,
        started_at=tx.now,
        booted_at=machine.started_at,
    )


def note_cut(tx: Tx, attempt: Try, how: Ending, at: float | None) -> None:
    """Its machine is down, or it is about to be ended. It stays open, as it may have finished first."""
    tx.run(
        """UPDATE tries SET cut_by = ?1, cut_at = iif(?2 > started_at, min(?2, ?3), ?3)
           WHERE id = ?4 AND cut_by IS NULL""",
        *(how, at, tx.now, attempt.id),
    )


def has_retries_left(job: Job, attempt: Try) -> bool:
    return attempt.losses < (_DEFAULT_RETRIES if job.retries is None else job.retries)


def end(
    tx: Tx,
    job: Job,
    attempt: Try,
    ending: Ending,
    *,
    exit_code: int | None = None,
    cause: str | None = None,
    kept_disk: bool = False,
    progressed: bool = False,
) -> Item:
    """For a lost try, `kept_disk` says that it can go on from there, and `progressed` that it wrote to it."""
    tx.update(
        "tries",
        attempt.id,
        ended_at=tx.now,
        ending=ending,
        exit_code=exit_code,
        cause=cause,
        wrote=progressed,
    )
    rows = together(tx, job, attempt)
    if any(row["ended_at"] is None for row in rows):  # another node's part may yet decide
        jobs.set_item(tx, job.id, attempt.number, state=waiting_state(tx, job), ending=ending)
        return jobs.item(tx, job, attempt.number)
    decider, ending = _decide(rows)
    progressed = any(row["wrote"] for row in rows)
    for row in rows:
        runs_again = ending in (Ending.HALTED, Ending.UNSTARTED)
        if ending.is_loss:
            runs_again = _count_loss(tx, job, _try(job, row), kept_disk=kept_disk, progressed=progressed)
        exit_code = decider["exit_code"] if ending is Ending.EXITED else None
        state = ItemState.DONE if exit_code == 0 else ItemState.FAILED
        state = waiting_state(tx, job) if runs_again else state
        # The next try goes on in the same folder, so a lost try's results come back with that one's.
        _note_owed(tx, row, goes_on=ending.is_loss and state is ItemState.QUEUED)
        exit_code = exit_code if row is decider or exit_code == 0 else None
        jobs.set_item(tx, job.id, row["number"], state=state, exit_code=exit_code, ending=ending)
    return jobs.item(tx, job, attempt.number)


def together(tx: Tx, job: Job, attempt: Try) -> list[sqlite3.Row]:
    """This try and those that began with it on other nodes, in the order in which they ended."""
    numbers = job.numbers_with(attempt.number)
    same_run = "job_id = ? AND number BETWEEN ? AND ? AND nth = (SELECT nth FROM tries WHERE id = ?)"
    sql = f"{_TRIES} WHERE {same_run} ORDER BY ended_at, number"
    return tx.all(sql, job.id, numbers[0], numbers[-1], attempt.id)


def may_have_succeeded(tx: Tx, job: Job, attempt: Try) -> bool:
    """Whether the command exited 0 here, and on every node whose end was seen, whatever its item's state."""
    others = [row for row in together(tx, job, attempt) if row["id"] != attempt.id]
    unseen = (Ending.DELETED, Ending.STOPPED, Ending.PREEMPTED)
    return attempt.exit_code == 0 and all(row["exit_code"] == 0 or row["ending"] in unseen for row in others)


def _decide(rows: list[sqlite3.Row]) -> tuple[sqlite3.Row, Ending]:
    """Which of these tries speaks for all, and how they ended. Success needs every one of them."""
    if len(rows) == 1 or all(row["exit_code"] == 0 and row["safe"] != "destroyed" for row in rows):
        return rows[0], Ending(rows[0]["ending"])
    # When a node is taken away its peers fail too, so a command's own failure counts last.
    for how in (Ending.DELETED, Ending.STOPPED, Ending.PREEMPTED, Ending.REBOOTED):
        for row in rows:
            was_preempted = row["cut_by"] == Ending.PREEMPTED or row["safe"] == "destroyed"
            if row["ending"] == how or (how is Ending.PREEMPTED and was_preempted):
                return row, how
    failed = [row for row in rows if row["exit_code"] or row["ending"] == Ending.KILLED]
    if failed and not any(row["cut_by"] == Ending.HALTED for row in rows):
        return failed[0], Ending(failed[0]["ending"])
    return rows[0], Ending.HALTED


def waiting_state(tx: Tx, job: Job) -> ItemState:
    return ItemState.CANCELLED if jobs.is_cancelled(tx, job.id) else ItemState.QUEUED


def _note_owed(tx: Tx, row: sqlite3.Row, *, goes_on: bool) -> None:
    if row["ending"] != Ending.UNSTARTED:
        tx.run("UPDATE tries SET owed = ? WHERE id = ? AND safe IS NULL", not goes_on, row["id"])
        return
    # It did no work, but it may have been about to go on from an earlier try's.
    earlier = """SELECT 1 FROM tries AS earlier WHERE earlier.resource_id = tries.resource_id
                 AND (earlier.job_id, earlier.number) = (tries.job_id, tries.number)
                 AND earlier.id < tries.id AND earlier.safe IS NULL"""
    tx.run(f"UPDATE tries SET safe = 'unwanted' WHERE id = ? AND NOT EXISTS ({earlier})", row["id"])


def _count_loss(tx: Tx, job: Job, attempt: Try, *, kept_disk: bool = False, progressed: bool = False) -> bool:
    """Returns whether the item may run again."""
    item = "job_id = ? AND number = ?"
    if kept_disk and job.retries is None:
        # Once an item has shown progress, a try too short for another checkpoint costs no retry.
        shows_progress = "true" if progressed else "free_losses > 0"
        is_free = f"free_losses < ? AND {shows_progress}"
        sql = f"UPDATE items SET free_losses = free_losses + 1 WHERE {item} AND {is_free}"
        if tx.run(sql, job.id, attempt.number, _MOST_FREE_LOSSES):
            return True
    tx.run(f"UPDATE items SET losses = losses + 1 WHERE {item}", job.id, attempt.number)
    return has_retries_left(job, attempt)


# What becomes of a try's work


def note_fetched(tx: Tx, job: Job, attempt: Try) -> None:
    """All that was asked of it is on this computer's disk. That may have been only the log."""
    tx.update("tries", attempt.id, owed=False, shortfall=None)
    item = "job_id = ?1 AND number = ?2 AND id <= ?3 AND safe IS NULL"
    same_disk = "resource_id = (SELECT resource_id FROM tries WHERE id = ?3)"
    values = job.id, attempt.number, attempt.id
    if job.asks_back:
        tx.run(f"UPDATE tries SET safe = 'fetched' WHERE {item} AND {same_disk} AND NOT owed", *values)
    if jobs.item(tx, job, attempt.number).state is ItemState.DONE and attempt.exit_code == 0:
        superseded = f"{item} AND id < ?3 AND (owed OR NOT {same_disk})"
        tx.run(f"UPDATE tries SET safe = 'succeeded_elsewhere', owed = false WHERE {superseded}", *values)


def note_lacking(tx: Tx, job: Job, attempt: Try, paths: Sequence[str]) -> tuple[list[Try], list[str]]:
    """All else that was asked of it is here. A path is missing only if no node has it.

    Returns the missing paths and the tries that are owed for want of them, or nothing until that is known.
    A node whose disk went unread is not waited for.
    """
    tx.update("tries", attempt.id, lacks=json.dumps(paths))
    rows = together(tx, job, attempt)
    told = [row for row in rows if row["lacks"] is not None]
    missing = [path for path in paths if all(path in json.loads(row["lacks"]) for row in told)]
    if missing and any(row["lacks"] is None and _has_disk(tx, row) for row in rows):
        return [], []
    return [_try(job, row) for row in told if row["owed"]], missing


def _has_disk(tx: Tx, row: sqlite3.Row) -> bool:
    is_kept = resources.get(tx, row["resource_id"]).state is ResourceState.KEPT
    return is_kept and row["safe"] != "destroyed"


def note_shortfall(tx: Tx, attempt: Try, why: str) -> None:
    tx.update("tries", attempt.id, shortfall=why)


def unfetched_in_a_row(tx: Tx, job: Job, most: int) -> int:
    """How many of the latest successes, up to `most`, could not be fetched in full."""
    latest = tx.all(
        """SELECT shortfall FROM tries
           WHERE job_id = ? AND exit_code = 0 AND (NOT owed OR shortfall IS NOT NULL)
           ORDER BY ended_at DESC, id DESC LIMIT ?""",
        *(job.id, most),
    )
    return next((at for at, row in enumerate(latest) if row["shortfall"] is None), len(latest))


def write_off(tx: Tx, job: Job, resource_id: int) -> None:
    """`--rm` was typed and nothing was asked back. A success still waits for its log."""
    assert not job.asks_back
    tx.run(
        """UPDATE tries SET safe = 'unwanted', owed = false
           WHERE resource_id = ? AND job_id = ? AND safe IS NULL AND ended_at IS NOT NULL
           AND NOT (owed AND exit_code IS 0)""",
        *(resource_id, job.id),
    )


def note_destroyed(tx: Tx, job: Job, resource_id: int) -> list[Item]:
    """The cloud took the disk along with the machine. Returns the items that this ends or queues again."""
    changed = []
    for attempt in unsafe(tx, job, resource_id):
        if attempt.is_open:
            end(tx, job, attempt, Ending.PREEMPTED)
            changed.append(attempt.number)
        elif attempt.owed and jobs.item(tx, job, attempt.number).state is ItemState.DONE:
            # A success whose results are gone is none.
            runs_again = _count_loss(tx, job, attempt) and not job.nodes  # the other nodes are through
            state = ItemState.QUEUED if runs_again and not jobs.is_cancelled(tx, job.id) else ItemState.FAILED
            for number in job.numbers_with(attempt.number):
                jobs.set_item(tx, job.id, number, state=state, exit_code=None, ending=Ending.PREEMPTED)
            changed.append(attempt.number)
        tx.update("tries", attempt.id, safe="destroyed", owed=False)
    return [jobs.item(tx, job, number) for number in changed]


def change_paths(tx: Tx, job_id: int, paths: tuple[str, ...]) -> int:
    """Results are owed afresh. Returns how many items have ended and can no longer be fetched from."""
    old = jobs.get(tx, job_id)
    if old.fetch == paths:
        return 0
    job = replace(old, fetch=paths)
    jobs.set_options(tx, job)
    latest = """job_id = ?1 AND ended_at IS NOT NULL AND (number, nth) IN
                (SELECT number, tries FROM items WHERE job_id = ?1 AND state != 'queued')"""
    on_a_disk = "resource_id IN (SELECT id FROM resources WHERE state = 'kept' AND gone_at IS NULL)"
    # A list's folder is put back once an item's results are here.
    still_there = f"{on_a_disk} AND safe IS NOT 'destroyed' AND (owed OR NOT ?2)"
    tx.run(f"UPDATE tries SET lacks = NULL WHERE {latest}", job.id)  # which spoke of the old paths
    sql = f"UPDATE tries SET owed = true, safe = NULL, shortfall = NULL WHERE {latest} AND {still_there}"
    reached = tx.run(sql, job.id, job.each)
    out_of_reach = int(tx.value(f"SELECT count(*) FROM tries WHERE {latest}", job.id)) - reached
    if out_of_reach == (job.nodes or job.items):
        raise UsageError(
            f"No machine has the files of job {job_id} any more, so nothing else can be fetched."
        )
    return out_of_reach
