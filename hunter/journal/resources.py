"""A resource's way from `pending` to `kept` or `gone`. Every step is a compare-and-set."""

import itertools
import json
from dataclasses import replace

from hunter.journal import attempts, commands, duties, hunts, rows, sightings
from hunter.journal.database import Tx
from hunter.model import Hunt, HuntState, Outcome, Resource, ResourceState, Sighting

UNKEPT = (ResourceState.PENDING, ResourceState.HELD)
_LEAST_BILLED_S = 60


def get(tx: Tx, resource_id: int) -> Resource:
    return rows.resource(tx.all("SELECT * FROM resources WHERE id = ?", resource_id)[0])


def named(tx: Tx, name: str) -> list[Resource]:
    """Newest first. Only machines made elsewhere can share a name."""
    found = tx.all("SELECT * FROM resources WHERE name = ? ORDER BY id DESC", name)
    return [rows.resource(row) for row in found]


def live(tx: Tx, where: str = "true", *values: object) -> list[Resource]:
    """Resources that are not gone, oldest first. `where` is SQL."""
    # `+id` keeps the planner on the partial indexes instead of walking every resource in ID order.
    found = tx.all(f"SELECT * FROM resources WHERE gone_at IS NULL AND {where} ORDER BY +id", *values)
    return [rows.resource(row) for row in found]


def projects(tx: Tx) -> list[tuple[str, str]]:
    """Each (provider, project) that has ever had a resource."""
    return [(row["provider"], row["project"]) for row in tx.all("SELECT * FROM projects")]


def add(tx: Tx, resource: Resource, **columns: object) -> Resource:
    tx.run("INSERT OR IGNORE INTO projects VALUES (?, ?)", resource.offering.provider, resource.project)
    resource_id = tx.insert(
        "resources",
        name=resource.name,
        project=resource.project,
        offering=rows.dump(resource.offering),
        request_id=resource.request_id,
        labels=json.dumps(dict(resource.labels)),
        created_at=tx.now,
        sent_at=tx.now,
        hunt_id=resource.hunt_id,
        owner=resource.owner,
        source_id=resource.source_id,
        folder=resource.folder,
        state=ResourceState.PENDING,
        **columns,
    )
    return replace(resource, id=resource_id, created_at=tx.now, sent_at=tx.now)


def record(tx: Tx, resource: Resource, process: str, launch: str) -> Resource | None:
    """Rule 1: the row that must be on disk before a create is sent. None if it must not be sent."""
    assert resource.hunt_id is not None
    hunt = hunts.get(tx, resource.hunt_id)
    if hunt.state is not HuntState.HUNTING or hunt.process != process or named(tx, resource.name):
        return None
    resource = add(tx, resource, process=process, launch=launch)
    attempts.begin(tx, hunt.id, resource, "create")
    return resource


def answered(tx: Tx, resource_id: int, operation: str) -> None:
    tx.update("resources", resource_id, operation=operation)
    if get(tx, resource_id).offering.queues:
        attempts.conclude(tx, resource_id, Outcome.QUEUED, over=False)


def resending(tx: Tx, resource_id: int) -> None:
    tx.update("resources", resource_id, sent_at=tx.now)


def create_failed(tx: Tx, resource_id: int, outcome: Outcome, detail: str) -> None:
    tx.update("resources", resource_id, create_over=True)
    attempts.conclude(tx, resource_id, outcome, detail)


def came_up(tx: Tx, resource_id: int, sighting: Sighting) -> Resource:
    """It is `held` from now on, unless it was given up meanwhile."""
    tx.update("resources", resource_id, create_over=True, problem=None)
    tx.run("UPDATE resources SET state = 'held' WHERE id = ? AND state = 'pending'", resource_id)
    resource = sightings.observe(tx, get(tx, resource_id), sighting)
    if resource.state is ResourceState.SURPLUS:
        attempts.conclude(tx, resource_id, Outcome.DUPLICATE)
    return resource


def keep_launch(tx: Tx, resource_id: int) -> tuple[Hunt, list[Resource]]:
    """Rule 2: keep a held resource, with the rest of its set, if its hunt is open and needs them."""
    hunt_id = get(tx, resource_id).hunt_id
    assert hunt_id is not None
    hunt = hunts.get(tx, hunt_id)
    size = hunt.launch_size
    launch = "(SELECT launch FROM resources WHERE id = ?)"
    members = live(tx, f"hunt_id = ? AND state = 'held' AND launch = {launch}", hunt.id, resource_id)
    if hunt.state is not HuntState.HUNTING or hunt.won + size > hunt.wanted or len(members) != size:
        return hunt, []
    if hunt.tops_up not in (None, members[0].offering.key):
        return hunt, []
    for member in members:
        keep(tx, member)
        duties.add(tx, member.id, "mark", hunt.process or "")
    tx.update("hunts", hunt.id, waiting=None)
    return hunts.set_won(tx, hunt, hunt.won + size), members


def unused_index(tx: Tx, hunt_id: int | None, preferred: int = 0) -> int:
    """A deleted machine holds on to its index, or work that is shared out by index would be done twice."""
    sql = 'SELECT "index" FROM resources WHERE hunt_id = ? AND kept_at IS NOT NULL'
    taken = {row["index"] for row in tx.all(sql, hunt_id)}
    if preferred not in taken:
        return preferred
    return next(free for free in itertools.count() if free not in taken)


def keep(tx: Tx, resource: Resource, detail: str = "", index: int | None = None) -> None:
    if index is None:
        index = unused_index(tx, resource.hunt_id)
    tx.update("resources", resource.id, state=ResourceState.KEPT, kept_at=tx.now, index=index, doubtful=False)
    attempts.conclude(tx, resource.id, Outcome.WON, detail)
    commands.expect(tx, resource)
    sql = (
        "INSERT OR IGNORE INTO placements (job_id, resource_id, rank) SELECT id, ?, ? FROM jobs WHERE id = ?"
    )
    tx.run(sql, resource.id, index, resource.hunt_id)


def free_indexes(tx: Tx, hunt_id: int, resource_id: int | None = None) -> None:
    """Pass the index of one of a hunt's lost machines, or of them all, on to their replacements."""
    lost = "hunt_id = ?1 AND kept_at IS NOT NULL AND state != 'kept' AND (?2 IS NULL OR id = ?2)"
    tx.run(f'UPDATE resources SET "index" = -1 WHERE {lost}', hunt_id, resource_id)


def give_up(tx: Tx, resource_id: int) -> Resource:
    """Rule 3: make surplus what was never handed over. Delete it only if it comes back as surplus."""
    resource = get(tx, resource_id)
    if resource.state in UNKEPT:
        tx.update("resources", resource_id, state=ResourceState.SURPLUS, surplus_at=tx.now)
        hunts.touch(tx, resource.hunt_id)
    if resource.state is not ResourceState.KEPT and resource.create_over:
        attempts.conclude(tx, resource_id, Outcome.DUPLICATE)
    return get(tx, resource_id)


def doubt(tx: Tx, resource_id: int) -> Resource:
    """Rule 5: leave for a person to decide what was never handed over, but may be in use."""
    resource = get(tx, resource_id)
    if resource.state in UNKEPT:
        tx.update("resources", resource_id, doubtful=True, process=None)
        hunts.touch(tx, resource.hunt_id)
    return get(tx, resource_id)


def gone(tx: Tx, resource_id: int) -> Resource:
    """Rule 4: the create is known to be over, and a later look found nothing."""
    resource = get(tx, resource_id)
    if resource.state in (ResourceState.KEPT, ResourceState.GONE):
        return resource
    give_up(tx, resource_id)
    tx.update(
        "resources", resource_id, state=ResourceState.GONE, gone_at=tx.now, doubtful=False, problem=None
    )
    duties.drop(tx, resource_id)
    attempts.conclude(tx, resource_id, Outcome.ERROR, "The machine is gone.")
    sightings.end_run(tx, resource_id, sightings.likely_end(tx, resource))
    sql = "SELECT total(max(ended_at - started_at, ?)) FROM runs WHERE resource_id = ?"
    is_duplicate = resource.kept_at is None and not resource.is_temporary
    if is_duplicate and (ran_s := tx.value(sql, _LEAST_BILLED_S, resource_id)):
        usd = ran_s / 3600 * (resource.offering.usd_per_hour or 0)
        tx.run("UPDATE hunts SET duplicates_usd = duplicates_usd + ? WHERE id = ?", usd, resource.hunt_id)
    hunts.touch(tx, resource.hunt_id)
    return get(tx, resource_id)


def turned_up(tx: Tx, resource_id: int, sighting: Sighting, process: str) -> Resource:
    """What was thought gone exists after all: surplus is surplus again, and a machine is kept again."""
    row = tx.all("SELECT * FROM resources WHERE id = ?", resource_id)[0]
    if row["state"] == ResourceState.GONE:
        state = ResourceState.KEPT if row["surplus_at"] is None else ResourceState.SURPLUS
        tx.update("resources", resource_id, state=state, gone_at=None, process=process, create_over=True)
        hunts.touch(tx, row["hunt_id"])
    return sightings.observe(tx, get(tx, resource_id), sighting)


def seen_in(tx: Tx, sighting: Sighting) -> Resource | None:
    """The resource that a sighting shows, gone or not."""
    place = sighting.offering.provider, sighting.project, sighting.offering.zone
    for resource in named(tx, sighting.name):
        offering = resource.offering
        if (offering.provider, resource.project, offering.zone) == place and resource.is_seen_in(sighting):
            return resource
    return None
