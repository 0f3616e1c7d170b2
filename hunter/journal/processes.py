"""Rule 6: one living process per hunt and per unsettled resource, and what happens when it dies."""

import json
import os
from collections.abc import Collection

from hunter.journal import duties, hunts, resources
from hunter.journal.database import Tx
from hunter.journal.locks import Locks
from hunter.model import Hunt, HuntState, Resource

SILENT_AFTER_S = 45.0  # three heartbeats
_UNSETTLED = "state IN ('pending', 'held', 'surplus')"


def heartbeat(tx: Tx, process: str) -> None:
    """The caller holds the lock named `process`, or others would take it for dead."""
    tx.run("INSERT OR REPLACE INTO processes VALUES (?, ?, ?)", process, os.getpid(), tx.now)


def is_alive(locks: Locks, process: str | None) -> bool:
    return process is not None and locks.is_held(process)


def job_lock(job_id: int) -> str:
    return f"job-{job_id}"


def background_lock(hunt_id: int) -> str:
    return f"background-{hunt_id}"


def is_driven(locks: Locks, hunt_id: int) -> bool:
    """Whether a process has its job, or has it in the background. Either can outlast the hunt."""
    return locks.is_held(job_lock(hunt_id)) or locks.is_held(background_lock(hunt_id))


def unsettled(tx: Tx, process: str) -> list[Resource]:
    """What a process has yet to see kept or gone."""
    return resources.live(tx, f"{_UNSETTLED} AND process = ?", process)


def unattended(tx: Tx, locks: Locks) -> list[Resource]:
    """The unsettled resources of processes that have died, or that live and have stopped reporting."""
    heard = tx.all("SELECT id FROM processes WHERE heartbeat_at > ?", tx.now - SILENT_AFTER_S)
    attending = json.dumps([row["id"] for row in heard if locks.is_held(row["id"])])
    return resources.live(
        tx, f"{_UNSETTLED} AND process NOT IN (SELECT value FROM json_each(?)) AND NOT doubtful", attending
    )


def may_be_billing(tx: Tx, locks: Locks, owner: str | None = None) -> list[Resource]:
    """All besides machines that may cost money, but for creates that a living process is following."""
    is_lent = "source_id IS NOT NULL AND launch IS NULL"  # an image takes minutes to show itself
    seen = resources.live(
        tx, f"{_UNSETTLED} AND (cloud_id IS NOT NULL OR problem IS NOT NULL OR doubtful OR {is_lent})"
    )
    found = {resource.id: resource for resource in [*seen, *unattended(tx, locks)]}
    return [found[each] for each in sorted(found) if owner in (None, found[each].owner)]


def outstanding(tx: Tx, process: str, hunt_ids: Collection[int]) -> list[Resource]:
    """What should be gone and is not confirmed gone, among a process's resources and these hunts'."""
    racing = (
        "state != 'surplus' AND hunt_id IN (SELECT id FROM hunts WHERE id = hunt_id AND state = 'hunting')"
    )
    whose = "(process = ? OR hunt_id IN (SELECT value FROM json_each(?)))"
    where = f"{_UNSETTLED} AND NOT doubtful AND {whose} AND NOT ({racing})"
    return resources.live(tx, where, process, json.dumps(list(hunt_ids)))


def resume(tx: Tx, hunt_id: int, process: str, locks: Locks) -> tuple[Hunt, list[Resource]] | None:
    """Take over a paused or orphaned hunt, with its attempts. None if it has ended, or is being run."""
    hunt = hunts.get(tx, hunt_id)
    if hunt.state.ended or (hunt.state.active and is_alive(locks, hunt.process)):
        return None
    if (hunt := hunts.expire(tx, hunt_id)).state.ended:
        return None
    taken = []
    sql = f"SELECT * FROM resources WHERE gone_at IS NULL AND hunt_id = ? AND {_UNSETTLED}"
    for row in tx.all(sql, hunt_id):
        if not is_alive(locks, row["process"]):
            tx.update("resources", row["id"], process=process, doubtful=False)
            taken.append(resources.get(tx, row["id"]))
    hunt = hunts.change(tx, hunt_id, state=HuntState.HUNTING, process=process, waiting=None)
    return hunts.set_won(tx, hunt, hunt.won), taken


def pause(tx: Tx, hunt_id: int) -> Hunt:
    hunt = hunts.get(tx, hunt_id)
    if not hunt.state.active:
        return hunt
    why = "Paused: run it again to resume."
    if hunt.open_ended or hunt.background:
        why = f"Paused: `hunter attach {hunt_id}` takes it up."
    elif hunt.resumable:
        why = "Paused until the bot is back."
    return hunts.change(tx, hunt_id, state=HuntState.PAUSED, process=None, waiting=why, next_try_at=None)


def dead(tx: Tx, locks: Locks) -> list[str]:
    return [row["id"] for row in tx.all("SELECT id FROM processes") if not locks.is_held(row["id"])]


def inherit(tx: Tx, process: str, locks: Locks) -> list[str]:
    """Take on the resources of dead processes, and end or pause their hunts. Returns those processes."""
    gone = dead(tx, locks)
    for hunt in hunts.unended(tx):
        if hunt.state.active and hunt.process not in gone:
            continue
        if hunt.key is not None or hunt.resumable or hunt.open_ended or hunt.background:
            pause(tx, hunt.id)
            hunts.expire(tx, hunt.id)
        else:
            hunts.end(tx, hunt.id, HuntState.CANCELLED, error="The process that ran this hunt died.")
    for other in gone:
        tx.run(
            f"UPDATE resources SET process = ? WHERE gone_at IS NULL AND {_UNSETTLED} AND process = ?",
            *(process, other),
        )
        tx.run("UPDATE duties SET process = ? WHERE process = ?", process, other)
        tx.run("DELETE FROM processes WHERE id = ?", other)
    return gone


def retire(tx: Tx, process: str) -> None:
    """Leave no trace, unless there is something for another process to inherit."""
    work = unsettled(tx, process) or duties.of_process(tx, process)
    if not work and all(hunt.process != process for hunt in hunts.unended(tx)):
        tx.run("DELETE FROM processes WHERE id = ?", process)
