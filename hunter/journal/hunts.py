"""Hunts: opening, changing and ending them."""

import math
from collections.abc import Iterable
from dataclasses import replace

from hunter.errors import UsageError
from hunter.journal import rows
from hunter.journal.database import Tx
from hunter.model import Cause, Hunt, HuntState, Offering, Outcome, Request, Resource
from hunter.request import describe

_LARGEST_ID = 2**63 - 1


def add(tx: Tx, hunt: Hunt, offerings: Iterable[Offering] = ()) -> Hunt:
    """Store `hunt` under a new ID, with the zones in which it is to look."""
    hunt_id = tx.insert("hunts", **rows.new_hunt(hunt))
    tx.db.executemany(
        "INSERT OR IGNORE INTO hunt_zones (hunt_id, zone, region) VALUES (?, ?, ?)",
        [(hunt_id, offering.zone, offering.region) for offering in offerings],
    )
    if hunt.reply_to:
        tx.insert("cards", hunt_id=hunt_id, channel=hunt.reply_to)
    return change(tx, hunt_id)


def get(tx: Tx, hunt_id: int) -> Hunt:
    row = tx.one("SELECT * FROM hunts WHERE id = ?", hunt_id) if 0 < hunt_id <= _LARGEST_ID else None
    if row is None:
        raise UsageError(f"There is no hunt {hunt_id}. `status` lists them.")
    return rows.hunt(row)


def request_of(tx: Tx, machine: Resource) -> Request:
    """The one that won it. For a machine that no hunt here won, one that names only its region."""
    return get(tx, machine.hunt_id).request if machine.hunt_id else Request((), (machine.offering.region,))


def by_key(tx: Tx, key: str) -> Hunt | None:
    row = tx.one("SELECT * FROM hunts WHERE key = ? ORDER BY id DESC LIMIT 1", key)
    return rows.hunt(row) if row else None


def all_by_key(tx: Tx, key: str) -> list[Hunt]:
    return [rows.hunt(row) for row in tx.all("SELECT * FROM hunts WHERE key = ? ORDER BY id", key)]


def unended(tx: Tx, owner: str | None = None) -> list[Hunt]:
    """Active and paused hunts, oldest first."""
    sql = "SELECT * FROM hunts INDEXED BY hunts_open WHERE ended_at IS NULL"
    found = tx.all(sql) if owner is None else tx.all(f"{sql} AND owner = ?", owner)
    return sorted(map(rows.hunt, found), key=lambda hunt: hunt.id)


def revision(tx: Tx) -> int:
    return int(tx.value("SELECT coalesce(max(revision), 0) FROM hunts"))


def changed_since(tx: Tx, since: int) -> list[Hunt]:
    found = tx.all("SELECT * FROM hunts WHERE revision > ? ORDER BY revision", since)
    return [rows.hunt(row) for row in found]


def touch(tx: Tx, hunt_id: int | None, **columns: object) -> None:
    """Every change to a hunt, or to what its snapshot shows, goes through here so that watchers see it."""
    if hunt_id is not None:
        tx.update("hunts", hunt_id, revision=revision(tx) + 1, **columns)


def change(tx: Tx, hunt_id: int, **columns: object) -> Hunt:
    touch(tx, hunt_id, **columns)
    return get(tx, hunt_id)


def set_background(tx: Tx, hunt_id: int, background: bool) -> Hunt:
    return change(tx, hunt_id, background=background)


def set_waiting(tx: Tx, hunt_id: int, why: str | None, next_try_at: float | None) -> None:
    if get(tx, hunt_id).state.active:
        touch(tx, hunt_id, waiting=why, next_try_at=next_try_at)


def end(tx: Tx, hunt_id: int, state: HuntState, cause: Cause | None = None, error: str | None = None) -> Hunt:
    """End a hunt, unless it has ended already. Its process then gives up what is in flight."""
    hunt = get(tx, hunt_id)
    if state is HuntState.CANCELLED:  # a job can outlast its hunt
        _cancel_job(tx, hunt_id)
    if hunt.state.ended:
        return hunt
    return change(
        tx, hunt_id, state=state, cause=cause, error=error, ended_at=tx.now, waiting=None, next_try_at=None
    )


def take_back_win(tx: Tx, hunt_id: int, error: str) -> None:
    """A machine that was counted has gone before its owner was told of it."""
    hunt = get(tx, hunt_id)
    if hunt.state in (HuntState.WON, HuntState.FAILED) and not hunt.replaces:
        touch(tx, hunt_id, state=HuntState.FAILED, cause=Cause.SETUP, error=error.strip(), won=hunt.won - 1)


def _cancel_job(tx: Tx, hunt_id: int) -> None:
    unfinished = "SELECT 1 FROM items WHERE job_id = ?1 AND state IN ('queued', 'running')"
    tx.run(f"UPDATE jobs SET cancelled = true WHERE id = ?1 AND EXISTS ({unfinished})", hunt_id)
    tx.run("UPDATE items SET state = 'cancelled' WHERE job_id = ? AND state = 'queued'", hunt_id)


def expire(tx: Tx, hunt_id: int, why: tuple[Cause, str] | None = None) -> Hunt:
    """End a hunt whose deadline has passed. For a full keep-alive hunt that is a job well done."""
    hunt = get(tx, hunt_id)
    if hunt.deadline > tx.now:
        return hunt
    if hunt.open_ended and hunt.keeping_since:
        return end(tx, hunt_id, HuntState.TIMED_OUT, Cause.CAPACITY, "Its --for ran out.")
    if hunt.won == hunt.wanted:
        return end(tx, hunt_id, HuntState.WON)
    cause, words = why or _last_obstacle(tx, hunt)
    error = f"Time ran out with {hunt.won} of {hunt.wanted} machines. {words}"
    return end(tx, hunt_id, HuntState.TIMED_OUT, cause, error.strip())


def _last_obstacle(tx: Tx, hunt: Hunt) -> tuple[Cause, str]:
    """As far as the journal knows: for a start, or for a hunt whose process is gone."""
    sql = "SELECT * FROM attempts WHERE hunt_id = ? AND ended_at IS NOT NULL ORDER BY id DESC LIMIT 1"
    last = tx.one(sql, hunt.id)
    sold_out = tx.one("SELECT 1 FROM hunt_zones WHERE hunt_id = ? AND outcome = 'stockout'", hunt.id)
    if last and not sold_out and last["outcome"] in (Outcome.QUOTA, Outcome.REJECTED, Outcome.ERROR):
        return Cause.QUOTA if last["outcome"] == Outcome.QUOTA else Cause.SETUP, last["detail"]
    if hunt.state is HuntState.PAUSED:
        return Cause.CAPACITY, "No process was running it by then."
    return Cause.CAPACITY, hunt.waiting or ""


def set_won(tx: Tx, hunt: Hunt, won: int) -> Hunt:
    """Change how many machines an active hunt has, and its state with that."""
    if not hunt.replaces:
        hunt = change(tx, hunt.id, won=won)
        return end(tx, hunt.id, HuntState.WON) if won == hunt.wanted else hunt
    deadline = hunt.deadline
    if won and hunt.keeping_since is None:
        # The timeout is for getting started. From the first machine on, only --for ends the hunt.
        deadline = tx.now + (hunt.request.run_for_s or math.inf)
        tx.update("hunts", hunt.id, keeping_since=tx.now)
    state = HuntState.MAINTAINING if won == hunt.wanted else HuntState.HUNTING
    return change(tx, hunt.id, won=won, state=state, deadline=deadline, waiting=None, next_try_at=None)


def grow(tx: Tx, hunt: Hunt, wanted: int, deadline: float) -> Hunt:
    """Have a hunt want more machines, whichever process runs it. One that has ended is left to `reopen`."""
    request = replace(hunt.request, count=wanted)
    deadline = hunt.deadline if hunt.keeping_since else max(hunt.deadline, deadline)
    hunt = change(
        tx, hunt.id, wanted=wanted, request=rows.dump(request), text=describe(request), deadline=deadline
    )
    return set_won(tx, hunt, hunt.won) if hunt.state.active else hunt


def reopen(tx: Tx, hunt: Hunt, request: Request, process: str, won: int, deadline: float) -> Hunt:
    """Send an ended hunt out again for the machines that it lacks."""
    cleared = dict.fromkeys(("ended_at", "cause", "error", "keeping_since"))
    set_request(tx, hunt.id, request)
    hunt = change(tx, hunt.id, state=HuntState.HUNTING, process=process, deadline=deadline, **cleared)
    return set_won(tx, hunt, won)


def set_request(tx: Tx, hunt_id: int, request: Request) -> None:
    """A hunt that is asked for again may try harder this time."""
    tx.update("hunts", hunt_id, request=rows.dump(request.public()))
