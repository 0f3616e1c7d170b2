"""Images of disks, and the copies that boot from them.

An image's `source_id` is the machine that it was made of, and a copy's is its image. A job's tries belong to
a disk, so they pass to the copy that is kept. `older_disks` guards the original until that copy is at work.
"""

from typing import Any

from hunter.journal import actions, asks, duties, hunts, jobs, resources
from hunter.journal.database import Tx
from hunter.model import Cause, Hunt, HuntState, Resource, ResourceState, Status

_LONGEST_START_S = 600  # an attempt that is open for longer was left by a process that died


def is_being_imaged(tx: Tx, machine_id: int) -> bool:
    return any(each.offering.is_image for each in _being_made_from(tx, machine_id))


def is_in_use(tx: Tx, image_id: int) -> bool:
    """Whether a create from it may still be going on."""
    return bool(_being_made_from(tx, image_id))


def _being_made_from(tx: Tx, source_id: int) -> list[Resource]:
    return resources.live(tx, "source_id = ? AND NOT create_over", source_id)


def is_being_started(tx: Tx, machine_id: int) -> bool:
    sql = """SELECT 1 FROM attempts
             WHERE resource_id = ? AND ended_at IS NULL AND outcome = 'pending' AND started_at > ?"""
    return bool(tx.value(sql, machine_id, tx.now - _LONGEST_START_S))


def record_loan(tx: Tx, resource: Resource, process: str) -> Resource | None:
    """Rule 1, for an image or a machine that reads one. None if it must not be sent now."""
    assert resource.source_id is not None
    if resource.offering.is_image and is_being_started(tx, resource.source_id):
        return None
    hunts.touch(tx, resource.hunt_id)
    return resources.add(tx, resource, process=process)


def record(tx: Tx, resource: Resource, process: str, launch: str) -> Resource | None:
    """As `resources.record`, but nothing is made from an image that is out of date or on its way out."""
    if resource.source_id and _end_if_stale(tx, resource):
        return None
    return resources.record(tx, resource, process, launch)


def keep_launch(tx: Tx, resource_id: int) -> tuple[Hunt, list[Resource]]:
    """As `resources.keep_launch`. A copy takes its original's place in the same transaction."""
    resource = resources.get(tx, resource_id)
    if resource.source_id is None:
        return resources.keep_launch(tx, resource_id)
    for member in resources.live(tx, "hunt_id = ? AND state = 'held'", resource.hunt_id):
        if not member.is_temporary:
            _end_if_stale(tx, member)
    hunt, kept = resources.keep_launch(tx, resource_id)
    for copy in kept:
        _take_place(tx, hunt, copy)
    return hunts.get(tx, hunt.id), [resources.get(tx, copy.id) for copy in kept]


def won_by(tx: Tx, hunt: Hunt) -> list[Resource]:
    """The copies that a move has kept. They belong to their originals' hunts."""
    won = "SELECT name FROM attempts WHERE hunt_id = ? AND verb = 'create' AND outcome = 'won'"
    return resources.live(tx, f"state = 'kept' AND name IN ({won})", hunt.id)


def copy_of(tx: Tx, machine: Resource) -> Resource | None:
    """The machine that its disk has moved to since it last ran."""
    its_images = (
        "SELECT id FROM resources AS image WHERE image.id = resources.source_id AND image.source_id = ?"
    )
    found = resources.live(tx, f"state = 'kept' AND source_id IN ({its_images})", machine.id)
    return next((copy for copy in found if copy.created_at > (machine.started_at or 0)), None)


def original_of(tx: Tx, copy: Resource) -> Resource:
    image = resources.get(tx, copy.source_id or 0)
    return resources.get(tx, image.source_id or 0)


def _end_if_stale(tx: Tx, copy: Resource) -> bool:
    assert copy.hunt_id is not None
    image, original = resources.get(tx, copy.source_id or 0), original_of(tx, copy)
    move = hunts.get(tx, copy.hunt_id).request.move
    replaced = "SELECT 1 FROM placements WHERE job_id = ? AND resource_id = ? AND state = 'replaced'"
    has_run = tx.value(
        "SELECT 1 FROM runs WHERE resource_id = ? AND id > ?", original.id, _last_run(tx, image)
    )
    if image.state is not ResourceState.HELD or original.state is not ResourceState.KEPT:
        why = f"{original.name} or the image of its disk was deleted."
    elif original.is_asked_to("stop") or original.is_asked_to("delete"):
        why = f"Somebody has since asked for {original.name} to be stopped or deleted."
    elif has_run or original.status is Status.RUNNING:
        why = f"{original.name} has run since its move began."
    elif move and (tx.value(replaced, move.job_id, original.id) or jobs.is_cancelled(tx, move.job_id or 0)):
        why = f"Job {move.job_id} no longer needs a copy of {original.name}."
    else:
        return False
    hunts.end(tx, copy.hunt_id, HuntState.FAILED, Cause.SETUP, why)
    return True


def _last_run(tx: Tx, image: Resource) -> int:
    """The original's latest run that had ended when the image was recorded."""
    sql = "SELECT coalesce(max(id), 0) FROM runs WHERE resource_id = ? AND ended_at <= ?"
    return int(tx.value(sql, image.source_id, image.created_at))


def _take_place(tx: Tx, hunt: Hunt, copy: Resource) -> None:
    original = original_of(tx, copy)
    actions.add(tx, hunt.actor, "move", original.name, f"to {copy.name} in {copy.offering.zone}")
    tx.update(
        "resources",
        copy.id,
        hunt_id=original.hunt_id or hunt.id,
        index=original.index,
        folder=original.first_name,
        quiet_until=original.quiet_until,
        hook_started=True,
    )
    tx.update("resources", original.id, index=-1)
    job_id = hunt.request.move and hunt.request.move.job_id
    if job_id is None or job_id != original.hunt_id:  # it stays, and no journal may start it by itself
        tx.update("resources", original.id, parked=True)
        asks.add(tx, original, "stop")
        duties.add(tx, original.id, "stop", hunt.process or "")
    hunts.touch(tx, original.hunt_id)
    sql = "SELECT * FROM placements WHERE resource_id = ? AND state != 'replaced'"
    for placement in tx.all(sql, original.id):
        _pass_work(tx, dict(placement), copy)


def _pass_work(tx: Tx, placement: dict[str, Any], copy: Resource) -> None:
    ids = placement["job_id"], placement["resource_id"], copy.id
    state = "left" if placement["state"] == "left" else "working"
    tx.insert("placements", **placement | {"resource_id": copy.id, "state": state})
    tx.update("resources", copy.id, index=placement["rank"])
    on_original = "job_id = ?1 AND resource_id = ?2"
    tx.run(f"UPDATE placements SET state = 'replaced' WHERE {on_original}", *ids[:2])
    unsafe = f"{on_original} AND safe IS NULL"
    tx.run(f"INSERT INTO older_disks (try_id, resource_id) SELECT id, ?2 FROM tries WHERE {unsafe}", *ids[:2])
    unexplained = "ended_at IS NULL AND cut_by IS NULL"  # the copy cannot say why its original went down
    tx.run(
        f"UPDATE tries SET cut_by = 'preempted', cut_at = ?3 WHERE {unsafe} AND {unexplained}",
        *ids[:2],
        tx.now,
    )
    tx.run(f"UPDATE tries SET resource_id = ?3 WHERE {unsafe}", *ids)
    tx.run(f"UPDATE items SET resource_id = ?3 WHERE {on_original}", *ids)
    still_open = "SELECT number FROM tries WHERE job_id = ?1 AND resource_id = ?2 AND ended_at IS NULL"
    back = "UPDATE items SET state = 'running', ending = NULL WHERE job_id = ?1 AND state = 'queued'"
    tx.run(f"{back} AND number IN ({still_open})", placement["job_id"], copy.id)
    hunts.touch(tx, placement["job_id"])


def note_at_work(tx: Tx, machine_id: int) -> None:
    """A command has begun on this machine, so the disks that it was copied from are no longer needed."""
    on_it = "SELECT id FROM tries WHERE resource_id = ?"
    tx.run(f"UPDATE older_disks SET safe = 'copied' WHERE try_id IN ({on_it})", machine_id)
