"""Resources after the handover."""

from collections.abc import Sequence
from dataclasses import replace

from hunter.journal import actions, asks, attempts, commands, duties, hunts, meta, resources, rows, sightings
from hunter.journal.database import Tx
from hunter.model import (
    HUNT_LABEL,
    HUNTER,
    JOURNAL_LABEL,
    KEY_LABEL,
    Actor,
    Hunt,
    HuntState,
    Mark,
    Outcome,
    Resource,
    ResourceState,
    Sighting,
    WhyOff,
)

_VANISHED_S = 3600
_CLOCKS_DIFFER_S = 60


def kept(tx: Tx, owner: str | None = None, *, team: bool = True) -> list[Resource]:
    where = "state = 'kept'" if team else "state = 'kept' AND NOT team"
    return resources.live(tx, where) if owner is None else resources.live(tx, f"{where} AND owner = ?", owner)


def of_hunt(tx: Tx, hunt_id: int) -> list[Resource]:
    return resources.live(tx, "state = 'kept' AND hunt_id = ?", hunt_id)


def to_keep_alive(tx: Tx, hunt_id: int) -> list[Resource]:
    """A hunt's machines, and those that vanished lately: a cloud may delete what it preempts."""
    sql = """SELECT * FROM resources
             WHERE hunt_id = ? AND kept_at IS NOT NULL AND surplus_at IS NULL AND gone_at > ?
             AND "index" >= 0"""
    return of_hunt(tx, hunt_id) + [rows.resource(row) for row in tx.all(sql, hunt_id, tx.now - _VANISHED_S)]


def recount(tx: Tx, hunt: Hunt) -> int:
    """Write off a hunt's lost machines, so that it replaces them, and return how many it has."""
    resources.free_indexes(tx, hunt.id)
    won = min(len(of_hunt(tx, hunt.id)), hunt.wanted)
    hunts.touch(tx, hunt.id, won=won)
    return won


def observe(tx: Tx, seen: Sequence[tuple[int, Sighting]]) -> list[Resource]:
    return [sightings.observe(tx, resources.get(tx, resource_id), sighting) for resource_id, sighting in seen]


def note_asks(tx: Tx, resource_id: int, sighting: Sighting) -> Resource:
    return asks.note(tx, resources.get(tx, resource_id), sighting)


def vanished(tx: Tx, resource_id: int) -> None:
    """A machine was deleted elsewhere. It does not become surplus, so if it turns up it is kept again."""
    machine = resources.get(tx, resource_id)
    if machine.state is ResourceState.KEPT:
        if machine.hunt_id and duties.withheld_by(tx, machine):
            hunts.take_back_win(
                tx, machine.hunt_id, f"{machine.name} went before it could be marked. {machine.problem or ''}"
            )
        tx.update("resources", resource_id, state=ResourceState.GONE, gone_at=tx.now, problem=None)
        duties.drop(tx, resource_id)
        # A laptop may not look at its team's machines for weeks.
        seen_at = tx.value("SELECT seen_at FROM resources WHERE id = ? AND team", resource_id)
        sightings.end_run(tx, resource_id, min(machine.expires_at or tx.now, seen_at or tx.now, tx.now))
        _note_removed(tx, machine)


def mark_for_deletion(tx: Tx, resource_id: int, actor: Actor, process: str, why: str = "") -> Resource:
    """The only way from `kept` to `surplus`: with a record of who asked.

    It gives way to any ask that is not yet known here, so call `asks.add` first for a person who asks now.
    """
    resource = resources.get(tx, resource_id)
    asked = tx.value("SELECT delete_action FROM resources WHERE id = ?", resource_id)
    if asked or resource.state is ResourceState.GONE:
        return resource
    duties.drop(tx, resource_id, "mark")
    asks.assume(tx, resource, "delete")
    action = actions.add(tx, actor, "delete", resource.name, why)
    tx.update(
        "resources",
        resource_id,
        state=ResourceState.SURPLUS,
        surplus_at=tx.now,
        delete_action=action,
        doubtful=False,
        process=process,
        problem=None,
    )
    _note_removed(tx, resource)
    return resources.get(tx, resource_id)


def replace_preempted(tx: Tx, resource_id: int, process: str) -> tuple[Resource, Hunt]:
    """Give up a preempted machine and have its hunt find another. Asking for keep-alive was the consent."""
    machine = resources.get(tx, resource_id)
    assert machine.hunt_id is not None
    hunt = hunts.get(tx, machine.hunt_id)
    ours = hunt.state.active and hunt.request.keep_alive and hunt.process == process
    given_up = tx.value("SELECT surplus_at FROM resources WHERE id = ?", resource_id)
    if not ours or given_up or machine.index < 0 or machine.stays_down or machine.team:
        return machine, hunt
    hunt = hunts.set_won(tx, hunt, max(0, hunt.won - 1))
    why = f"preempted; hunt {hunt.id} asked for --keep-alive"
    tx.update("resources", resource_id, state=ResourceState.KEPT, gone_at=None)  # to confirm the delete
    machine = mark_for_deletion(tx, resource_id, hunt.actor, process, why)
    resources.free_indexes(tx, hunt.id, resource_id)
    return machine, hunt


def take_in(tx: Tx, resource: Resource, sighting: Sighting) -> Resource:
    """Give a row to a machine that this journal did not make, so that it can be kept or deleted."""
    resource = resources.add(tx, resource, create_over=True)
    return sightings.observe(tx, resources.get(tx, resource.id), sighting)


def hand_over(
    tx: Tx, resource_id: int, owner: str, detail: str = "Adopted.", index: int | None = None
) -> Resource:
    """Make a resource that no race kept somebody's machine. Only a marked one comes with an `index`."""
    tx.update("resources", resource_id, owner=owner, create_over=True, problem=None)
    resource = resources.get(tx, resource_id)
    resources.keep(tx, resource, detail, index)
    if index is None and resource.hunt_id is not None:  # a duplicate: no command runs on it, nor --rm
        commands.withdraw(tx, resource_id)
        if tx.run("DELETE FROM placements WHERE resource_id = ?", resource_id):
            tx.update("resources", resource_id, hunt_id=None)
            hunts.touch(tx, resource.hunt_id)
    resource = resources.get(tx, resource_id)
    if resource.hunt_id is not None:
        hunt = hunts.get(tx, resource.hunt_id)
        won = min(hunt.won + 1, hunt.wanted)
        if hunt.state.active or (won == hunt.wanted and not hunt.state.ended and not hunt.replaces):
            hunts.set_won(tx, hunt, won)
        else:
            hunts.touch(tx, hunt.id, won=won)
    return resource


def spare(tx: Tx, resource_id: int, why: str, index: int | None = None) -> Resource:
    """Make a resource a machine, even one that was surplus, as the cloud shows that somebody wants it."""
    resource = resources.get(tx, resource_id)
    if resource.state in (ResourceState.KEPT, ResourceState.GONE):
        return resource
    action = actions.add(tx, HUNTER, "spare", resource.name, why)
    if resource.is_asked_to("delete") and resource.kept_at is not None:
        asks.add(tx, resource, "keep")
    state = ResourceState.HELD if resource.kept_at is None else ResourceState.KEPT
    tx.update(
        "resources",
        resource_id,
        state=state,
        surplus_at=None,
        delete_action=None,
        deleted_by_job=None,
        spare_action=action,
        problem=None,
    )
    if resource.kept_at is None:
        return hand_over(tx, resource_id, resource.owner, why, index)
    hunts.touch(tx, resource.hunt_id)
    return resources.get(tx, resource_id)


def spare_if_marked(tx: Tx, resource_id: int, sighting: Sighting) -> Resource:
    """A marked machine was handed over, whatever this journal says. Only the latest ask may delete it."""
    resource = resources.get(tx, resource_id)
    was_asked = tx.value("SELECT delete_action FROM resources WHERE id = ?", resource_id)
    if sighting.mark is None or (was_asked and resource.is_asked_to("delete")):
        return resource
    why = "Somebody has asked for it since." if was_asked else "It is marked as handed over."
    return spare(tx, resource_id, why, sighting.mark.index)


def spare_if_started(tx: Tx, resource_id: int) -> None:
    """A job may have let its old disk go during an outage, without seeing that somebody had started it."""
    is_started = """SELECT 1 FROM placements JOIN resources ON resources.id = resource_id
                    WHERE resource_id = ? AND job_id = deleted_by_job
                    AND placements.state = 'replaced' AND spared"""
    if tx.value(is_started, resource_id):
        spare(tx, resource_id, "Somebody has started it.")


def take_delete_from_job(tx: Tx, resource_id: int) -> None:
    """A person's delete does not give way to an earlier start, as a job's does."""
    tx.update("resources", resource_id, deleted_by_job=None)


def recover_marked(tx: Tx, sighting: Sighting) -> Resource | None:
    """Take back a marked machine of this journal's that it does not hold as kept, as after a restore."""
    if sighting.mark is None or sighting.labels.get(JOURNAL_LABEL) != meta.get(tx, "uuid"):
        return None
    if (resource := resources.seen_in(tx, sighting)) is None:
        # A restored or copied journal gives out hunt IDs again, so the hunt must be one that could make it.
        sql = "SELECT id FROM hunts WHERE id = ? AND starts IS NULL AND created_at <= ?"
        made_by = (sighting.created_at or 0) + _CLOCKS_DIFFER_S
        hunt_id = tx.value(sql, sighting.labels.get(HUNT_LABEL), made_by)
        if hunt_id and not _could_make(hunts.get(tx, hunt_id), sighting):
            hunt_id = None
        owner = hunts.get(tx, hunt_id).owner if hunt_id else sighting.mark.owner
        resource = take_in(tx, replace(sighting.as_resource(), hunt_id=hunt_id, owner=owner), sighting)
    elif resource.state is not ResourceState.KEPT:
        sightings.observe(tx, resource, sighting)
    return spare_if_marked(tx, resource.id, sighting)


def _could_make(hunt: Hunt, sighting: Sighting) -> bool:
    same_key = dict(hunt.labels).get(KEY_LABEL) == sighting.labels.get(KEY_LABEL)
    return same_key and dict(hunt.labels).items() <= sighting.labels.items()


def repeat_keep(tx: Tx, resource_id: int, process: str) -> None:
    """For a mark that lacks its `keep`. On Vast.ai an older write can arrive late, and replace a newer."""
    machine = resources.get(tx, resource_id)
    still_holds = machine.state is ResourceState.KEPT and (machine.quiet_until or 0) > tx.now
    if still_holds and not duties.get(tx, resource_id, "mark"):
        duties.add(tx, resource_id, "mark", process)


def mark_of(tx: Tx, machine: Resource) -> Mark:
    hunt = hunts.get(tx, machine.hunt_id) if machine.hunt_id else None
    key, idle_stop_s = (hunt.key, hunt.idle_stop_s) if hunt else (None, None)
    return Mark(
        machine.owner,
        max(machine.index, 0),
        key,
        idle_stop_s or None,
        machine.quiet_until if duties.get(tx, machine.id, "mark") else None,  # or it may be out of date
        commands.text_for(tx, machine.id),
        commands.is_to_cancel(tx, machine.id),
        machine.asked,
    )


def set_why_off(tx: Tx, resource_id: int, why: WhyOff | None) -> None:
    tx.update("resources", resource_id, why_off=why or "")
    hunts.touch(tx, resources.get(tx, resource_id).hunt_id)


def ask_to_stop(tx: Tx, resource_id: int, actor: Actor, process: str, why: str = "") -> None:
    machine = resources.get(tx, resource_id)
    actions.add(tx, actor, "stop", machine.name, why)
    set_parked(tx, resource_id, True)
    # With our clock behind the cloud's, its last stop would look like one made since.
    duties.add(tx, resource_id, "stop", process, at=max(tx.now, machine.stopped_at or 0))


def ask_to_run(tx: Tx, machine: Resource, actor: Actor, why: str = "") -> None:
    actions.add(tx, actor, "start", machine.name, why)
    asks.add(tx, machine, "run")
    set_parked(tx, machine.id, False)


def set_parked(tx: Tx, resource_id: int, parked: bool) -> None:
    tx.update("resources", resource_id, parked=parked)


def set_quiet(tx: Tx, resource_id: int, until: float) -> None:
    tx.update("resources", resource_id, quiet_until=until)


def last_start(tx: Tx, resource_id: int) -> Hunt | None:
    """The latest hunt for starting this machine."""
    hunt_id = tx.value("SELECT max(id) FROM hunts WHERE starts = ?", resource_id)
    return hunts.get(tx, hunt_id) if hunt_id else None


def starting(tx: Tx, resource_id: int) -> Hunt | None:
    """The hunt that is trying to start this machine."""
    hunt = last_start(tx, resource_id)
    return hunt if hunt and not hunt.state.ended else None


def begin_start(tx: Tx, resource_id: int, hunt_id: int, hunt_is_open: bool = True) -> bool:
    """Record a start before it is sent. False if it must not be."""
    machine = resources.get(tx, resource_id)
    hunt_has_ended = hunt_is_open and not hunts.get(tx, hunt_id).state.active
    if machine.state is not ResourceState.KEPT or machine.stays_down or hunt_has_ended:
        return False
    attempts.conclude(tx, resource_id, Outcome.UNKNOWN, "Its process died before the answer came.")
    attempts.begin(tx, hunt_id, machine, "start")
    return True


def _note_removed(tx: Tx, machine: Resource) -> None:
    if start := starting(tx, machine.id):
        hunts.end(tx, start.id, HuntState.CANCELLED, error=f"{machine.name} was deleted.")
    if machine.hunt_id is None:
        return
    hunts.touch(tx, machine.hunt_id)
    end_if_empty(tx, machine.hunt_id)


def end_if_empty(tx: Tx, hunt_id: int) -> None:
    """End a keep-alive hunt once people have deleted all its machines."""
    hunt = hunts.get(tx, hunt_id)
    is_full = hunt.request.keep_alive and hunt.won == hunt.wanted
    if is_full and not to_keep_alive(tx, hunt_id):
        hunts.end(tx, hunt_id, HuntState.WON)
