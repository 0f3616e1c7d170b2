"""Jobs and their items. `tries` has each run of an item, and `placements` the machines."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from hunter.errors import UsageError
from hunter.journal import hunts, rows
from hunter.journal.database import Tx
from hunter.model import Cause, Ending, Hunt, HuntState, Item, ItemState, Job, Line

_ITEMS = """SELECT items.*, name, delete_action IS NOT NULL AS deleted, cause, owed, shortfall
            FROM items
            LEFT JOIN resources ON resources.id = items.resource_id
            LEFT JOIN tries ON (tries.job_id, tries.number, nth) = (items.job_id, items.number, items.tries)
            WHERE items.job_id = ?"""
_IN_STATE = "FROM items INDEXED BY items_by_state WHERE job_id = ? AND state"


# The job


def add(tx: Tx, hunt: Hunt, job: Job, lines: Mapping[int, Line], *, name_output: bool) -> Hunt:
    """With `name_output`, the job's `output` is where to make a folder named after the job."""
    if name_output:
        job = replace(job, output=str(unused(Path(job.output) / f"hunter-{hunt.id}")))
    tx.insert("jobs", id=hunt.id, options=_options(job))
    tx.db.executemany(
        "INSERT INTO items (job_id, number, arguments, line) VALUES (?, ?, ?, ?)",
        [(hunt.id, number, json.dumps(line.words), line.text) for number, line in lines.items()],
    )
    return hunt


def unused(folder: Path) -> Path:
    """Another journal's job may have had the same ID."""
    candidate, number = folder, 1
    while candidate.exists() or candidate.is_symlink():
        number += 1
        candidate = folder.with_name(f"{folder.name}-{number}")
    return candidate


def find(tx: Tx, job_id: int) -> Job | None:
    row = tx.one("SELECT * FROM jobs WHERE id = ?", job_id)
    return _job(row) if row else None


def get(tx: Tx, job_id: int) -> Job:
    job = find(tx, hunts.get(tx, job_id).id)
    if job is None:
        raise UsageError(f"Hunt {job_id} has no job. A job is `hunter run REQUEST -- COMMAND`.")
    return job


def every(tx: Tx) -> list[Job]:
    return [_job(row) for row in tx.all("SELECT * FROM jobs")]


def set_options(tx: Tx, job: Job) -> None:
    tx.update("jobs", job.id, options=_options(job))


def _job(row: sqlite3.Row) -> Job:
    fields = json.loads(row["options"])
    for name in ("command", "fetch", "env"):
        fields[name] = tuple(fields[name])
    return Job(id=row["id"], **fields)


def _options(job: Job) -> str:
    fields = asdict(job)
    del fields["id"]
    return json.dumps(fields)


def is_cancelled(tx: Tx, job_id: int) -> bool:
    return bool(tx.value("SELECT cancelled FROM jobs WHERE id = ?", job_id))


def run_again(tx: Tx, job: Job) -> None:
    """With these options from now on, queue every item that is not done."""
    tx.update("jobs", job.id, options=_options(job), cancelled=False)
    hunts.set_background(tx, job.id, False)
    tx.run(
        """UPDATE items SET state = 'queued', exit_code = NULL, losses = 0, free_losses = 0
           WHERE job_id = ? AND state IN ('failed', 'cancelled')""",
        job.id,
    )


def conclude(tx: Tx, job_id: int, error: str) -> Hunt:
    """No worker is left. The hunt ends, and counts every machine that it had."""
    count = hunts.get(tx, job_id).request.count
    had = min(count, tx.value("SELECT count(*) FROM placements WHERE job_id = ?", job_id))
    if is_unfinished(tx, job_id):
        hunts.end(tx, job_id, HuntState.FAILED, Cause.SETUP, error)
        return hunts.change(tx, job_id, wanted=count, won=had)
    hunts.end(tx, job_id, HuntState.WON)
    return hunts.change(tx, job_id, wanted=had or count, won=had)


def usd(tx: Tx, job_id: int) -> float | None:
    """What its machines have cost so far, duplicates too. None if one has no price."""
    found = tx.all(
        """SELECT resources.*, max(coalesce(ended_at, ?2) - runs.started_at, 60) AS seconds
           FROM runs CROSS JOIN resources ON resources.id = resource_id WHERE hunt_id = ?1""",
        *(job_id, tx.now),
    )
    priced = [(rows.resource(row).offering.usd_per_hour, row["seconds"]) for row in found]
    known = [price * seconds / 3600 for price, seconds in priced if price is not None]
    return sum(known) if len(known) == len(priced) else None


# Items


def items(tx: Tx, job_id: int) -> tuple[Item, ...]:
    """Empty for a hunt that has no job."""
    job = find(tx, job_id)
    if job is None:
        return ()
    found = tuple(_item(job, row) for row in tx.all(f"{_ITEMS} ORDER BY items.number", job_id))
    return (_as_one(found),) if job.nodes else found


def _as_one(ranks: Sequence[Item]) -> Item:
    """Its log and its machine are node 0's, unless another node's command failed or is not fetched."""
    order = (ItemState.RUNNING, ItemState.QUEUED, ItemState.FAILED, ItemState.CANCELLED, ItemState.DONE)
    state = min((rank.state for rank in ranks), key=order.index)
    shown = next((rank for rank in ranks if rank.exit_code), ranks[0])
    owed = next((rank for rank in ranks if rank.unfetched and rank.shortfall), None)
    if owed and not shown.exit_code:
        shown = replace(shown, machine=owed.machine, shortfall=owed.shortfall)
    return replace(shown, number=1, state=state, unfetched=any(rank.unfetched for rank in ranks))


def item(tx: Tx, job: Job, number: int) -> Item:
    return _item(job, tx.all(f"{_ITEMS} AND items.number = ?", job.id, number)[0])


def _item(job: Job, row: sqlite3.Row) -> Item:
    state, ending = ItemState(row["state"]), row["ending"]
    if state is ItemState.RUNNING and row["deleted"]:  # while no process was following it
        state, ending = ItemState.FAILED, Ending.DELETED
    return Item(
        number=row["number"],
        state=state,
        exit_code=row["exit_code"],
        tries=row["tries"],
        machine=row["name"],
        ending=ending,
        log=job.folder(row["number"]) / "log",
        cause=row["cause"],
        unfetched=bool(row["owed"]),
        shortfall=row["shortfall"],
    )


def set_item(tx: Tx, job_id: int, number: int, **columns: object) -> None:
    changes = ", ".join(f"{name} = ?" for name in columns)
    tx.run(f"UPDATE items SET {changes} WHERE job_id = ? AND number = ?", *columns.values(), job_id, number)


def arguments(tx: Tx, job_id: int) -> dict[int, tuple[str, ...]]:
    found = tx.all("SELECT number, arguments FROM items WHERE job_id = ?", job_id)
    return {number: tuple(json.loads(words)) for number, words in found}


def tally(tx: Tx, job_id: int) -> dict[ItemState, int]:
    if (job := find(tx, job_id)) and job.nodes:
        return {each.state: 1 for each in items(tx, job_id)}
    found = tx.all("SELECT state, count(*) FROM items WHERE job_id = ? GROUP BY state", job_id)
    return {ItemState(state): count for state, count in found}


def queued(tx: Tx, job_id: int, most: int) -> list[int]:
    found = tx.all(f"SELECT number {_IN_STATE} = 'queued' ORDER BY number LIMIT ?", job_id, most)
    return [row["number"] for row in found]


def is_unfinished(tx: Tx, job_id: int) -> bool:
    return bool(tx.value(f"SELECT 1 {_IN_STATE} IN ('queued', 'running') LIMIT 1", job_id))
