"""A job on a machine that somebody named, which other jobs may have used and may be using."""

import math
from collections.abc import Callable
from dataclasses import replace

from hunter.errors import UsageError
from hunter.journal import actions, asks, duties, hunts, jobs, resources, tries
from hunter.journal.database import Tx
from hunter.model import Actor, Choice, Hunt, HuntState, Job, Request, Resource, ResourceState


def request_for(tx: Tx, machine: Resource) -> Request:
    """Nothing is rented for it. It says where the disk may move, and what a restart may cost."""
    offering = machine.offering
    return replace(
        hunts.request_of(tx, machine),
        choices=(Choice(offering.accelerator, offering.accelerator_count),),
        count=1,
        same_zone=False,
        keep_alive=False,
        run_for_s=None,  # the machine has its own limit
        then=machine.expiry_action if machine.expiry_action and machine.expires_at else "stop",
        timeout_s=None,
        command=None,
    )


def open_job(
    tx: Tx, machine: Resource, request: Request, actor: Actor, owner: str, add_job: Callable[[Tx, Hunt], Hunt]
) -> Hunt:
    """Its hunt only gives it an ID, and waits for a process to take it up."""
    if resources.get(tx, machine.id).state is not ResourceState.KEPT:
        raise UsageError(f"{machine.name} is not a machine any more. `list` shows those that you have.")
    hunt = Hunt(
        text=f"exec {machine.name}",
        request=request,
        owner=owner,
        origin=actor.origin,
        state=HuntState.PAUSED,
        created_at=tx.now,
        deadline=math.inf,
        open_ended=True,
    )
    hunt = add_job(tx, hunts.add(tx, hunt))
    tx.insert("placements", job_id=hunt.id, resource_id=machine.id, rank=max(machine.index, 0))
    actions.add(tx, actor, "exec", machine.name, f"job {hunt.id}")
    return hunt


def claim(tx: Tx, resource_id: int, process: str) -> None:
    """Another journal cannot see a job of this one's, so the mark must call off its --rm."""
    machine = resources.get(tx, resource_id)
    if machine.is_in_service and not machine.stays_down:
        asks.add(tx, machine, "keep")
        duties.add(tx, machine.id, "mark", process)


def other_jobs(tx: Tx, job: Job, resource_id: int) -> list[Job]:
    sql = "SELECT job_id FROM placements WHERE resource_id = ? AND job_id != ?"
    return [jobs.get(tx, row["job_id"]) for row in tx.all(sql, resource_id, job.id)]


def other_user(tx: Tx, job: Job, resource_id: int) -> int | None:
    """Another job that is not through with the machine."""
    sql = "SELECT job_id FROM placements WHERE resource_id = ? AND job_id != ? AND state = 'working'"
    waiting = [row["job_id"] for row in tx.all(sql, resource_id, job.id)]
    running = "SELECT job_id FROM tries WHERE resource_id = ? AND job_id != ? AND ended_at IS NULL"
    found: int | None = tx.value(running, resource_id, job.id)
    return found or next((each for each in waiting if jobs.is_unfinished(tx, each)), None)


def is_asked_to_go(tx: Tx, job: Job) -> bool:
    """`exec --rm` deletes a machine after its command, and never in place of it."""
    sql = "SELECT 1 FROM tries WHERE job_id = ? AND ending IS NOT 'unstarted'"
    return job.rm and bool(tx.value(sql, job.id))


def write_off_earlier_jobs(tx: Tx, job: Job, resource_id: int) -> None:
    """Whoever typed --rm with the machine's name gives up what its other jobs did not ask back."""
    for other in other_jobs(tx, job, resource_id):
        if not other.asks_back:
            tries.write_off(tx, other, resource_id)
