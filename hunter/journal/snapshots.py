"""Hunts as front ends see them."""

from collections.abc import Iterable
from dataclasses import replace

from hunter.journal import commands, copies, duties, hunts, jobs, processes, resources
from hunter.journal.database import Tx
from hunter.journal.locks import Locks
from hunter.model import Hunt, HuntState, Outcome, ResourceState, Snapshot, ZoneState


def of(tx: Tx, hunt: Hunt, locks: Locks, *, with_items: bool = True) -> Snapshot:
    live = resources.live(tx, "hunt_id = ?", hunt.id)
    moved = copies.won_by(tx, hunt) if hunt.request.move else []
    live += [copy for copy in moved if copy.hunt_id != hunt.id]
    if hunt.starts is not None and hunt.won and not moved:
        live += resources.live(tx, "id = ?", hunt.starts)
    if hunt.open_ended:  # `exec` runs on another hunt's machine
        placed = "id IN (SELECT resource_id FROM placements WHERE job_id = ?1) AND hunt_id IS NOT ?1"
        live += resources.live(tx, placed, hunt.id)
    zones = []
    for row in tx.all("SELECT * FROM hunt_zones WHERE hunt_id = ?", hunt.id):
        outcome = row["outcome"] and Outcome(row["outcome"])
        zones.append(ZoneState(row["zone"], row["region"], outcome, row["tries"], row["at"]))
    duplicates, duplicates_usd, heartbeat_at = tx.all(
        """SELECT duplicates, duplicates_usd, heartbeat_at
           FROM hunts LEFT JOIN processes ON processes.id = process WHERE hunts.id = ?""",
        hunt.id,
    )[0]
    orphaned = hunt.state.active and not processes.is_alive(locks, hunt.process)
    quiet_s = tx.now - heartbeat_at if hunt.state.active and heartbeat_at and not orphaned else 0
    driven = hunt.state.active and not orphaned
    if not driven and (hunt.open_ended or hunt.background):
        driven = processes.is_driven(locks, hunt.id)
    runs = commands.of_hunt(tx, hunt.id) if hunt.request.command else []
    # A job's login claims its machine. Anybody else is told of one only when it can no longer delete itself.
    markers = {} if hunt.open_ended else {each.id: duties.withheld_by(tx, each) for each in live}
    ours = {each.id for each in live if each.state is ResourceState.KEPT and not markers.get(each.id)}
    is_being_marked = any(processes.is_alive(locks, each) for each in markers.values() if each)
    if is_being_marked and hunt.state in (HuntState.WON, HuntState.MAINTAINING):
        hunt, driven = replace(hunt, state=HuntState.HUNTING, waiting="Marking it as handed over."), True
    return Snapshot(
        hunt=hunt,
        machines=tuple(resource for resource in live if resource.id in ours),
        unsettled=tuple(resource for resource in live if resource.id not in ours),
        zones=tuple(zones),
        duplicates=duplicates,
        duplicates_usd=duplicates_usd,
        commands=tuple(replace(run, output="") for _, run in runs),
        orphaned=orphaned,
        driven=driven,
        items=jobs.items(tx, hunt.id) if with_items else (),
        silent_s=quiet_s if quiet_s > processes.SILENT_AFTER_S else None,
    )


def by_id(tx: Tx, hunt_ids: Iterable[int], locks: Locks) -> list[Snapshot]:
    return [of(tx, hunts.get(tx, hunt_id), locks) for hunt_id in hunt_ids]


def recent(tx: Tx, owner: str | None, limit: int, locks: Locks) -> list[Snapshot]:
    """Every hunt that is under way, and the latest `limit`, oldest first."""
    if owner is None:
        latest = tx.all("SELECT id FROM hunts ORDER BY id DESC LIMIT ?", limit)
    else:
        latest = tx.all("SELECT id FROM hunts WHERE owner = ? ORDER BY id DESC LIMIT ?", owner, limit)
    hunt_ids = {row["id"] for row in latest} | {hunt.id for hunt in hunts.unended(tx, owner)}
    return by_id(tx, sorted(hunt_ids | commands.unended_hunts(tx, owner)), locks)
