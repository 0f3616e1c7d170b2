"""The machines that a job runs on: which item each takes, and what becomes of it afterwards.

A placement is in one of four states:

    working      it takes items. While its machine is down, its item waits for it
    replaceable  that wait is over, so another machine may take the item, unless this one is back first
    replaced     another did
    left         it has no more to do until the job is taken up again
"""

import sqlite3
from dataclasses import dataclass

from hunter.journal import hunts, jobs, machines, named, resources, rows, tries
from hunter.journal.database import Tx
from hunter.journal.tries import Try
from hunter.model import Ending, Hunt, Item, ItemState, Job, Resource, ResourceState, Status

_PLACED = """SELECT resources.* FROM placements CROSS JOIN resources ON resources.id = resource_id
             WHERE job_id = ?"""
_KEPT = "resources.state = 'kept'"
_HAS_TRY = """EXISTS (SELECT 1 FROM tries WHERE tries.resource_id = resources.id
                      AND tries.job_id = placements.job_id AND safe IS NULL AND {})"""
_UNSETTLED = _HAS_TRY.format("(ended_at IS NULL OR owed)")
_IS_NEEDED = "EXISTS (SELECT 1 FROM needed_disks WHERE needed_disks.resource_id = resources.id)"
# A queued item that would go on from a disk is kept for the machine that has the disk.
_CLAIMS = """SELECT tries.resource_id, number FROM placements
             CROSS JOIN tries INDEXED BY tries_unsafe USING (job_id, resource_id)
             CROSS JOIN items USING (job_id, number)
             WHERE job_id = ? AND safe IS NULL AND nth = items.tries AND items.state = 'queued'"""


@dataclass(frozen=True, slots=True)
class Stake:
    """What a job has on one machine."""

    hunt: Hunt
    state: str  # the placement's
    rank: int
    unsafe: list[Try]
    claim: int | None  # the queued item that would go on from this disk
    has_next: bool  # it would take an item now
    spared: bool  # somebody has kept or adopted it since the job came to it

    @property
    def open_try(self) -> Try | None:
        return next((each for each in self.unsafe if each.is_open), None)

    @property
    def owed(self) -> list[Try]:
        return [each for each in self.unsafe if each.owed]


def stake(tx: Tx, job: Job, resource_id: int) -> Stake:
    row = _placement(tx, job, resource_id)
    return Stake(
        hunt=hunts.get(tx, job.id),
        state=row["state"],
        rank=row["rank"],
        unsafe=tries.unsafe(tx, job, resource_id),
        claim=_claim(tx, job, resource_id),
        has_next=_next_for(tx, job, resource_id) is not None,
        spared=bool(row["spared"]),
    )


def workers(tx: Tx, job_id: int) -> list[Resource]:
    """The machines that may have something to do, and those whose end has yet to be noted."""
    takes_items = f"{_KEPT} AND placements.state != 'replaced'"
    return _placed(tx, job_id, f"({takes_items} OR {_UNSETTLED})")


def every(tx: Tx, job_id: int) -> list[Resource]:
    """All the machines that it has had, gone ones too."""
    found = tx.all("SELECT resource_id FROM placements WHERE job_id = ?", job_id)
    return [resources.get(tx, row["resource_id"]) for row in found]


def holding(tx: Tx, job_id: int) -> list[Resource]:
    """The machines with a try that is open, or whose results are owed."""
    return _placed(tx, job_id, f"{_KEPT} AND {_UNSETTLED}")


def is_over(tx: Tx, job_id: int) -> bool:
    """Whether a job has no item left to run, and no results to fetch."""
    return not (jobs.is_unfinished(tx, job_id) or holding(tx, job_id))


def old_disks(tx: Tx, job_id: int) -> list[Resource]:
    """The machines that were preempted, and whose work has not gone on there since."""
    latest = "SELECT max(id) FROM tries AS latest WHERE latest.resource_id = resources.id"
    # A node that was halted for another's loss has that loss as its item's ending.
    of_item = "SELECT ending FROM items WHERE job_id = tries.job_id AND number = tries.number"
    was_lost = f"(ending IN ('preempted', 'rebooted') OR ({of_item}) IN ('preempted', 'rebooted'))"
    unfinished = _HAS_TRY.format(f"{was_lost} AND tries.id = ({latest})")
    return _placed(tx, job_id, f"{_KEPT} AND (placements.state = 'replaced' OR {unfinished})")


def replaced(tx: Tx, job_id: int, *, only_safe: bool = False) -> list[Resource]:
    """Without those that a person has started since, which are theirs."""
    unasked = "NOT EXISTS (SELECT 1 FROM hunts WHERE starts = resources.id)"
    safe = f"NOT {_IS_NEEDED}" if only_safe else "true"
    return _placed(tx, job_id, f"placements.state = 'replaced' AND {_KEPT} AND {unasked} AND {safe}")


def at_work(tx: Tx, job_id: int) -> list[Resource]:
    return _placed(tx, job_id, f"{_KEPT} AND placements.state = 'working'")


def count_at_work(tx: Tx, job_id: int) -> int:
    return int(tx.value("SELECT count(*) FROM placements WHERE job_id = ? AND state = 'working'", job_id))


def _placement(tx: Tx, job: Job, resource_id: int) -> sqlite3.Row:
    return tx.all("SELECT * FROM placements WHERE job_id = ? AND resource_id = ?", job.id, resource_id)[0]


def _placed(tx: Tx, job_id: int, condition: str) -> list[Resource]:
    return [rows.resource(row) for row in tx.all(f"{_PLACED} AND {condition} ORDER BY resource_id", job_id)]


def _set_state(tx: Tx, job: Job, resource_id: int, state: str) -> None:
    """A placement that was replaced stays replaced."""
    sql = "UPDATE placements SET state = ? WHERE job_id = ? AND resource_id = ? AND state != 'replaced'"
    tx.run(sql, state, job.id, resource_id)


# Handing out items


def take_up(tx: Tx, job_id: int) -> None:
    """Every machine gets another chance. An item whose machine went down may turn out to have finished."""
    still_open = "SELECT number FROM tries WHERE job_id = ?1 AND ended_at IS NULL"
    tx.run(f"UPDATE items SET state = 'running' WHERE job_id = ?1 AND number IN ({still_open})", job_id)
    kept = "resource_id IN (SELECT id FROM resources WHERE state = 'kept' AND gone_at IS NULL)"
    state = f"iif({kept}, 'working', 'left')"
    tx.run(f"UPDATE placements SET state = {state} WHERE job_id = ? AND state != 'replaced'", job_id)


def want_workers(tx: Tx, job: Job, most: int) -> Hunt:
    """Have the hunt want a machine for each item that none can take, up to `most` at work in all."""
    hunt = hunts.get(tx, job.id)
    if not hunt.state.active:
        return hunt
    if job.nodes:
        return _want_nodes(tx, job, hunt, may_rent=most >= job.nodes)
    working = at_work(tx, job.id)
    free = [each for each in working if not tries.open_on(tx, job, each.id) and _next_for(tx, job, each.id)]
    waiting = len(jobs.queued(tx, job.id, hunt.request.count))
    more = max(0, min(waiting - len(free), most - len(working)))
    if hunt.request.same_zone and _placed(tx, job.id, _KEPT):
        more = 0
    if (len(working) + more, len(working)) == (hunt.wanted, hunt.won):
        return hunt
    return hunts.set_won(tx, hunts.change(tx, hunt.id, wanted=len(working) + more, won=0), len(working))


def _want_nodes(tx: Tx, job: Job, hunt: Hunt, *, may_rent: bool) -> Hunt:
    """The nodes that are left are topped up with their like. With none left, a whole set is hunted."""
    have = fullest_set(tx, job, at_work(tx, job.id))
    wanted = job.nodes if may_rent and jobs.queued(tx, job.id, 1) else len(have)
    tops_up = next((machine.offering.key for machine in have.values()), None)
    ranks = {machine.id: rank for rank, machine in have.items()}
    for machine in _placed(tx, job.id, "true"):  # a new machine takes the first index that is free
        tx.update("resources", machine.id, index=ranks.get(machine.id, -1))
    if (wanted, len(have), tops_up) == (hunt.wanted, hunt.won, hunt.tops_up):
        return hunt
    return hunts.set_won(tx, hunts.change(tx, hunt.id, wanted=wanted, won=0, tops_up=tops_up), len(have))


def fullest_set(tx: Tx, job: Job, candidates: list[Resource]) -> dict[int, Resource]:
    """By rank, the most that could be nodes together. Of two with one rank, the first is taken."""
    kinds: dict[str, dict[int, Resource]] = {}
    for machine in candidates:
        rank = _placement(tx, job, machine.id)["rank"]
        kinds.setdefault(machine.offering.key, {}).setdefault(rank, machine)
    return max(kinds.values(), key=len, default={})


def _claim(tx: Tx, job: Job, resource_id: int) -> int | None:
    row = tx.one(f"{_CLAIMS} AND placements.resource_id = ? ORDER BY id DESC", job.id, resource_id)
    return row["number"] if row else None


def _next_for(tx: Tx, job: Job, resource_id: int) -> int | None:
    """The item that a machine would take now."""
    hunt = hunts.get(tx, job.id)
    placement = _placement(tx, job, resource_id)
    if not hunt.state.active or placement["state"] == "replaced":
        return None
    if job.nodes:
        number = int(placement["rank"]) + 1
        return number if number in jobs.queued(tx, job.id, job.nodes) else None
    if own := _claim(tx, job, resource_id):
        return own
    has_had_one = "SELECT 1 FROM items WHERE job_id = ? AND resource_id = ? AND state != 'queued'"
    if not job.each and tx.value(has_had_one, job.id, resource_id):
        return None
    claimed = {row["number"] for row in tx.all(f"{_CLAIMS} AND placements.state = 'working'", job.id)}
    most = len(claimed) + (1 if job.each else hunt.request.count)
    waiting = [number for number in jobs.queued(tx, job.id, most) if number not in claimed]
    if not job.each and placement["rank"] + 1 in waiting:
        return int(placement["rank"] + 1)
    return next(iter(waiting), None)


def begin_try(tx: Tx, job: Job, resource_id: int) -> Try | None:
    """The only way to start an item. One that was waiting for a lost machine stops waiting."""
    while (number := _next_for(tx, job, resource_id)) is not None:
        take_from_lost_machine(tx, job, number, resource_id)
        if jobs.item(tx, job, number).state is ItemState.QUEUED:  # or that loss was its last
            tries.add(tx, job, number, resources.get(tx, resource_id))
            return tries.open_on(tx, job, resource_id)
    return None


def take_from_lost_machine(tx: Tx, job: Job, number: int, taker_id: int) -> None:
    row = tx.one("SELECT * FROM items WHERE job_id = ? AND number = ?", job.id, number)
    if row is None or row["resource_id"] in (None, taker_id):
        return
    attempt = tries.open_on(tx, job, row["resource_id"])
    if attempt and attempt.number == number:
        tries.end(tx, job, attempt, Ending.PREEMPTED)
    elif row["ending"] not in (Ending.PREEMPTED, Ending.REBOOTED, Ending.UNSTARTED):
        return
    is_offered = _placement(tx, job, row["resource_id"])["state"] == "replaceable"
    if is_offered or resources.get(tx, row["resource_id"]).status is not Status.RUNNING:
        _set_state(tx, job, row["resource_id"], "replaced")


# A machine that is down


def work_at_stake_s(tx: Tx, job: Job, machine: Resource) -> float:
    """How long it would take to redo what is on its disk alone, with the set-up of its first original."""
    first_try_at, kept_at = tx.all(
        """SELECT min(tries.started_at), min(kept_at) FROM placements
           CROSS JOIN resources ON resources.id = placements.resource_id
           LEFT JOIN tries USING (job_id, resource_id)
           WHERE job_id = ? AND coalesce(folder, name) = ?""",
        *(job.id, machine.first_name),
    )[0]
    came_at = max(kept_at, hunts.get(tx, job.id).created_at)
    ready_at = first_try_at or min(machine.stopped_at or tx.now, tx.now)
    worked_s = tx.value(
        """SELECT total(coalesce(cut_at, ended_at, ?) - started_at) FROM tries
           WHERE resource_id = ? AND job_id = ? AND safe IS NULL""",
        *(tx.now, machine.id, job.id),
    )
    return float(max(0, ready_at - came_at) + worked_s)


def unsteady_zones(tx: Tx, job_id: int, within_s: float) -> tuple[str, ...]:
    """Where its machines have gone down at least twice lately, other than by being deleted."""
    found = tx.all(
        """SELECT json_extract(offering, '$.zone') AS zone FROM placements
           CROSS JOIN resources ON resources.id = placements.resource_id
           CROSS JOIN runs INDEXED BY runs_by_resource ON runs.resource_id = resources.id
           WHERE job_id = ? AND ended_at > ? AND ended_at < coalesce(surplus_at, 9e99)
           GROUP BY zone HAVING count(*) >= 2""",
        *(job_id, tx.now - within_s),
    )
    return tuple(row["zone"] for row in found)


def offer(tx: Tx, job: Job, resource_id: int) -> None:
    """Let another machine take this machine's place. An item that a person stopped is not queued again."""
    _set_state(tx, job, resource_id, "replaceable")
    _give_up_index(tx, job, resource_id)
    attempt = tries.open_on(tx, job, resource_id)
    if attempt is None or attempt.cut_by not in (Ending.PREEMPTED, Ending.HALTED):
        return
    if tries.has_retries_left(job, attempt):
        state = tries.waiting_state(tx, job)
        jobs.set_item(tx, job.id, attempt.number, state=state, ending=Ending.PREEMPTED)


def _give_up_index(tx: Tx, job: Job, resource_id: int) -> None:
    """So that its replacement has the same HUNTER_INDEX."""
    if not job.machine:
        tx.update("resources", resource_id, index=-1)


def ask_to_start(tx: Tx, job: Job, machine: Resource) -> None:
    """For a machine that was stopped, and not preempted."""
    machine = resources.get(tx, machine.id)
    if not machine.is_asked_to("delete"):
        machines.ask_to_run(tx, machine, hunts.get(tx, job.id).actor, f"it has work of job {job.id} on it")


def reclaim(tx: Tx, job: Job, resource_id: int) -> None:
    """The machine is up again. It gets its item back, unless another machine has begun the item."""
    found = stake(tx, job, resource_id)
    if found.state == "replaced":
        return
    _set_state(tx, job, resource_id, "working")
    tx.update("resources", resource_id, index=found.rank)
    if found.open_try:
        jobs.set_item(tx, job.id, found.open_try.number, state=ItemState.RUNNING, ending=None)


def note_stopped(tx: Tx, job: Job, machine: Resource) -> Item | None:
    """Somebody stopped it. Its item has failed, unless `attach` finds that it had finished."""
    attempt = tries.open_on(tx, job, machine.id)
    if attempt is None:
        return None
    tries.note_cut(tx, attempt, Ending.STOPPED, machine.stopped_at)
    if job.nodes:  # the others are not kept waiting for that
        return tries.end(tx, job, attempt, Ending.STOPPED)
    jobs.set_item(tx, job.id, attempt.number, state=ItemState.FAILED, ending=Ending.STOPPED)
    return jobs.item(tx, job, attempt.number)


def note_deleted(tx: Tx, job: Job, resource_id: int) -> Item | None:
    """Somebody deleted it."""
    attempt = tries.open_on(tx, job, resource_id)
    item = tries.end(tx, job, attempt, Ending.DELETED) if attempt else None
    for each in tries.unsafe(tx, job, resource_id):
        tries.note_shortfall(tx, each, "Its machine was deleted.")
    return item


# After its work


def release(tx: Tx, job: Job, resource_id: int, process: str, *, is_lost: bool, may_stop: bool) -> Resource:
    """The one place where a job deletes a machine. One with work that is nowhere else is stopped instead.

    `is_lost` says that the cloud took it away. Safe to repeat.
    """
    found, machine = stake(tx, job, resource_id), resources.get(tx, resource_id)
    _set_state(tx, job, resource_id, "left")
    if is_lost:
        _give_up_index(tx, job, resource_id)
    why = _why_it_should_go(tx, job, found, machine, is_lost)
    if why is None or found.spared or machine.state is not ResourceState.KEPT:
        return machine
    if named.other_user(tx, job, resource_id):
        return machine
    is_named = any(each.machine for each in [job, *named.other_jobs(tx, job, resource_id)])
    may_delete = not is_named or named.is_asked_to_go(tx, job)
    if job.rm and not job.asks_back:
        tries.write_off(tx, job, resource_id)
    if job.machine and may_delete:
        named.write_off_earlier_jobs(tx, job, resource_id)
    if may_delete and not tx.value("SELECT 1 FROM needed_disks WHERE resource_id = ?", resource_id):
        tx.update("resources", resource_id, deleted_by_job=job.id)  # which the schema checks
        machines.mark_for_deletion(tx, resource_id, found.hunt.actor, process, why)
    elif may_stop and _needs_stop(machine, found):
        machines.ask_to_stop(tx, resource_id, found.hunt.actor, process, f"job {job.id} has work on it")
    return resources.get(tx, resource_id)


def _needs_stop(machine: Resource, found: Stake) -> bool:
    """An outbid machine is down too, and would come back by itself unless it is stopped."""
    may_be_working = found.open_try is not None and not machine.status.down
    return not (machine.parked or may_be_working or machine.status is Status.STOPPED)


def _why_it_should_go(tx: Tx, job: Job, found: Stake, machine: Resource, is_lost: bool) -> str | None:
    if is_lost:
        return f"preempted while it worked for job {job.id}"
    if job.machine:
        return f"job {job.id} asked for --rm" if named.is_asked_to_go(tx, job) else None
    if job.deletes:
        return f"job {job.id} asked for --rm"
    is_unused = not tx.value("SELECT 1 FROM tries WHERE resource_id = ?", machine.id)
    placed = _placed(tx, job.id, f"{_KEPT} AND placements.state != 'replaced'")
    is_extra = len(placed) > found.hunt.request.count
    if is_unused and is_extra and found.hunt.state.active:
        return f"job {job.id} rented it in place of a preempted machine, which came back"
    return None
