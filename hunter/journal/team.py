"""Team machines: those that another journal in the same project handed over.

Each gets a kept row with no hunt, so reminders, caps, cost and every action treat it like any other machine.
"""

from collections.abc import Sequence
from dataclasses import replace

from hunter.config.slack import People
from hunter.journal import machines, meta, resources
from hunter.journal.database import Tx
from hunter.model import JOURNAL_LABEL, MANAGED_BY, Sighting, Status, label_value

_UNMARKED_AFTER_S = 3600  # the first release wrote no mark, and its duplicates do not last this long
_SEEN_EVERY_S = 60


def is_from_another_journal(sighting: Sighting, journal_uuid: str) -> bool:
    made_by = sighting.labels.get(JOURNAL_LABEL)
    return MANAGED_BY in sighting.labels.items() and made_by not in (None, journal_uuid)


def record(tx: Tx, listed: Sequence[Sighting], people: People) -> None:
    """Take in the team machines in a listing, and note that the known ones are still there."""
    uuid = meta.get(tx, "uuid") or ""
    sql = "SELECT id, name, cloud_id, owner, seen_at FROM resources WHERE gone_at IS NULL AND team"
    known = {(row["name"], row["cloud_id"]): row for row in tx.all(sql)}
    for sighting in (each for each in listed if is_from_another_journal(each, uuid)):
        owner = _owner(sighting, people)
        if row := known.get((sighting.name, sighting.cloud_id)):
            if row["owner"] != owner or abs(tx.now - row["seen_at"]) >= _SEEN_EVERY_S:
                tx.update("resources", row["id"], owner=owner, seen_at=tx.now)
        elif _was_handed_over(sighting, tx.now) and resources.seen_in(tx, sighting) is None:
            _take_in(tx, sighting, owner)


def join_owners(tx: Tx, people: People) -> None:
    """Bring what was recorded before somebody was in `[people]` under their Slack ID."""
    for table in ("hunts", "resources"):
        for (name,) in tx.all(f"SELECT DISTINCT owner FROM {table}"):
            if (person := people.person(name)) != name:
                tx.run(f"UPDATE {table} SET owner = ? WHERE owner = ?", person, name)


def adopt(tx: Tx, resource_id: int, owner: str) -> None:
    """Its row takes the new labels once a look shows them."""
    tx.update("resources", resource_id, team=False, owner=owner)


def _take_in(tx: Tx, sighting: Sighting, owner: str) -> None:
    machine = machines.take_in(tx, replace(sighting.as_resource(), owner=owner), sighting)
    resources.keep(tx, machine, index=sighting.mark.index if sighting.mark else 0)
    tx.update("resources", machine.id, team=True, seen_at=tx.now, created_at=sighting.created_at or tx.now)


def _was_handed_over(sighting: Sighting, now: float) -> bool:
    ran_until = now if sighting.status is Status.RUNNING else sighting.stopped_at or 0
    return sighting.mark is not None or ran_until - (sighting.started_at or now) >= _UNMARKED_AFTER_S


def _owner(sighting: Sighting, people: People) -> str:
    """`adopt` changes the label and not the mark, but only the mark spells the name in full."""
    marked = sighting.mark.owner if sighting.mark else ""
    if marked != sighting.owner and label_value(marked) == sighting.owner:
        return people.person(marked)
    return people.from_label(sighting.owner)
