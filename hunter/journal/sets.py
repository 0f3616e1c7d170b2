"""A job's nodes. Each rank has a row among the items, so its disk is guarded as any item's is.

The ranks begin their tries in one transaction, and `tries.end` gives them all one result.
"""

from collections.abc import Collection

from hunter.journal import hunts, jobs, machines, placements, resources, tries
from hunter.journal.database import Tx
from hunter.journal.tries import Try
from hunter.model import Cause, Hunt, HuntState, Job, Resource, ResourceState


def complete(tx: Tx, job: Job, ready: Collection[int]) -> list[Resource]:
    """A ready machine for each rank, all in one zone, if there are such. The oldest have the checkpoints."""
    if len(ready) < job.nodes:
        return []
    waiting = [resources.get(tx, each) for each in sorted(ready) if placements.stake(tx, job, each).has_next]
    return _whole(tx, job, waiting)


def members(tx: Tx, job: Job) -> list[Resource]:
    """The nodes by rank, up or down. Empty if a rank has no machine, or they need not run again."""
    return _whole(tx, job, placements.at_work(tx, job.id)) if jobs.is_unfinished(tx, job.id) else []


def is_stalled(tx: Tx, job: Job, machine: Resource, missed: Collection[int]) -> bool:
    """Whether this machine's set lacks a node, which its zone has refused to start or to replace."""
    if not (missed or hunts.get(tx, job.id).waiting):
        return False
    alike = [each for each in placements.at_work(tx, job.id) if each.offering.key == machine.offering.key]
    return not _whole(tx, job, [each for each in alike if each.id not in missed])


def _whole(tx: Tx, job: Job, candidates: list[Resource]) -> list[Resource]:
    ranks = placements.fullest_set(tx, job, candidates)
    return [ranks[rank] for rank in range(job.nodes)] if ranks.keys() == set(range(job.nodes)) else []


def begin(tx: Tx, job: Job, ready: Collection[int]) -> None:
    """The only way to start nodes. Every other machine of the job is replaced from then on."""
    nodes = complete(tx, job, ready)
    for number, machine in enumerate(nodes, 1):
        placements.take_from_lost_machine(tx, job, number, machine.id)
    if not nodes or len(jobs.queued(tx, job.id, job.nodes)) < job.nodes:  # that loss was its last
        return
    for number, machine in enumerate(nodes, 1):
        tries.add(tx, job, number, machine)
    in_use = "SELECT resource_id FROM items WHERE job_id = ?1"
    state = f"iif(resource_id IN ({in_use}), 'working', 'replaced')"
    tx.run(f"UPDATE placements SET state = {state} WHERE job_id = ?1", job.id)


def addresses(tx: Tx, job: Job) -> list[str]:
    """Of the nodes that were last started, by rank."""
    found = tx.all("SELECT resource_id FROM items WHERE job_id = ? ORDER BY number", job.id)
    started = [resources.get(tx, row["resource_id"]) for row in found]
    return [machine.internal_ip or machine.name for machine in started]


def is_broken(tx: Tx, job: Job, attempt: Try) -> bool:
    """Whether one of the tries that began with this one cannot succeed, or may not have."""
    others = (row for row in tries.together(tx, job, attempt) if row["id"] != attempt.id)
    return any(row["exit_code"] != 0 and (row["ended_at"] or row["cut_by"]) for row in others)


def ask_to_rest(tx: Tx, job: Job, machine_id: int, process: str) -> bool:
    """False if the set has started meanwhile."""
    if tries.open_on(tx, job, machine_id):
        return False
    why = f"job {job.id} waits for another node"
    machines.ask_to_stop(tx, machine_id, hunts.get(tx, job.id).actor, process, why)
    return True


def note_through(tx: Tx, job: Job, machine_id: int, error: str) -> tuple[bool, Hunt]:
    """A machine will do no more. Returns whether it is one of the nodes, which ends a hunt that needs it."""
    stake, machine = placements.stake(tx, job, machine_id), resources.get(tx, machine_id)
    was_started = tx.value("SELECT 1 FROM items WHERE job_id = ? AND resource_id = ?", job.id, machine_id)
    is_member = stake.state == "working" and machine.state is ResourceState.KEPT
    is_member = is_member and bool(was_started or stake.has_next)
    if is_member and stake.hunt.state.active and (stake.has_next or stake.open_try):
        return True, hunts.end(tx, job.id, HuntState.FAILED, Cause.SETUP, error)
    return is_member, stake.hunt
