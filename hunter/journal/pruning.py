"""Keeping the journal small, however long hunts go on missing.

A resource that never ran is shrunk to the random end of its name once it has been gone for half an hour. That
is enough to recognise it should its machine turn up after all.
"""

from collections import defaultdict
from dataclasses import replace

from hunter.journal import meta, resources
from hunter.journal.database import Tx
from hunter.model import JOURNAL_LABEL, Resource, Sighting

_KEPT_WHOLE_S = 1800
_BATCH = 2000  # keeps the write lock short


def prune(tx: Tx, keep_attempts_s: float) -> int:
    """Prune one batch, and return how many rows went."""
    old = "SELECT id FROM attempts WHERE started_at < ? AND ended_at IS NOT NULL LIMIT ?"
    attempts = tx.run(f"DELETE FROM attempts WHERE id IN ({old})", tx.now - keep_attempts_s, _BATCH)
    never_ran = tx.all(
        """SELECT id, hunt_id, name FROM resources INDEXED BY resources_never_ran
           WHERE gone_at < ? AND kept_at IS NULL AND cloud_id IS NULL AND hunt_id IS NOT NULL LIMIT ?""",
        *(tx.now - _KEPT_WHOLE_S, _BATCH),
    )
    endings = defaultdict(list)
    for row in never_ran:
        endings[row["hunt_id"]].append(row["name"].rpartition("-")[2])
        tx.run("DELETE FROM resources WHERE id = ?", row["id"])
    for hunt_id, found in endings.items():
        tx.insert("pruned_names", hunt_id=hunt_id, endings=f" {' '.join(found)} ")
    return attempts + len(never_ran)


def hunt_of(tx: Tx, sighting: Sighting) -> int | None:
    """The hunt that made this machine, if it is one whose row was pruned."""
    *_, hunt_id, ending = ["", *sighting.name.split("-")]
    if sighting.labels.get(JOURNAL_LABEL) != meta.get(tx, "uuid"):
        return None
    sql = "SELECT hunt_id FROM pruned_names WHERE hunt_id = ? AND instr(endings, ?)"
    found: int | None = tx.value(sql, hunt_id, f" {ending} ")
    return found


def restore(tx: Tx, sighting: Sighting) -> Resource | None:
    """Give a pruned resource its row back, still gone, for `resources.turned_up` to follow."""
    if (hunt_id := hunt_of(tx, sighting)) is None:
        return None
    owner = tx.value("SELECT owner FROM hunts WHERE id = ?", hunt_id)
    resource = resources.add(tx, replace(sighting.as_resource(), hunt_id=hunt_id, owner=owner))
    return resources.gone(tx, resource.id)
