"""When machines ran, and when they were idle."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from hunter.journal import rows
from hunter.journal.database import Tx
from hunter.model import Resource, Series, StaysOn


@dataclass(frozen=True, slots=True)
class Billed:
    """One run, and how much of it fell in a period."""

    resource: Resource
    seconds: float
    idle_s: float


def latest_run(tx: Tx, resource_id: int) -> int:
    """Changes with each start, which not every cloud's `started_at` does."""
    return int(tx.value("SELECT coalesce(max(id), 0) FROM runs WHERE resource_id = ?", resource_id))


def previous_end(tx: Tx, resource_id: int) -> float | None:
    """When the run before the latest one ended."""
    sql = "SELECT ended_at FROM runs WHERE resource_id = ? ORDER BY id DESC LIMIT 1 OFFSET 1"
    ended_at: float | None = tx.value(sql, resource_id)
    return ended_at


def with_stop_time(tx: Tx, resource: Resource) -> Resource:
    """Where the cloud does not say when a machine stopped, the end of its last run does."""
    sql = "SELECT ended_at FROM runs WHERE resource_id = ? ORDER BY id DESC LIMIT 1"
    return resource if resource.stopped_at else replace(resource, stopped_at=tx.value(sql, resource.id))


def vanished_since(tx: Tx, since: float) -> list[Resource]:
    """Machines that were deleted elsewhere."""
    sql = """SELECT * FROM resources INDEXED BY resources_vanished
             WHERE state = 'gone' AND surplus_at IS NULL AND gone_at > ?"""
    return [rows.resource(row) for row in tx.all(sql, since)]


def spell_start(tx: Tx, resource_id: int, at: float) -> float | None:
    """The start of the idle spell that was under way at that time."""
    sql = "SELECT min(started_at) FROM idle_spells WHERE resource_id = ? AND ended_at >= ?"
    started_at: float | None = tx.value(sql, resource_id, at)
    return None if started_at is None else min(started_at, at)


def note_spell(tx: Tx, resource_id: int, started_at: float, ended_at: float) -> None:
    """Replaces what was known of that time, so that spells never overlap."""
    tx.run("DELETE FROM idle_spells WHERE resource_id = ? AND started_at >= ?", resource_id, started_at)
    cut_short = "UPDATE idle_spells SET ended_at = ?2 WHERE resource_id = ?1 AND ended_at > ?2"
    tx.run(cut_short, resource_id, started_at)
    tx.insert("idle_spells", resource_id=resource_id, started_at=started_at, ended_at=ended_at)


def billed(tx: Tx, since: float, until: float, least_s: float) -> list[Billed]:
    """The runs in a period, but for strays'. A run that has ended counts as `least_s` at least."""
    found = tx.all(
        """WITH period AS (
               SELECT resource_id, max(started_at, ?1) AS low, min(coalesce(ended_at, ?2), ?2) AS high,
                      iif(ended_at <= ?2 AND started_at >= ?1, ?3, 0) AS least_s
               FROM runs WHERE (ended_at IS NULL OR ended_at > ?1) AND started_at <= ?2)
           SELECT resources.*, max(high - low, least_s) AS seconds,
                  (SELECT total(min(spell.ended_at, high) - max(spell.started_at, low))
                   FROM idle_spells AS spell
                   WHERE spell.resource_id = resources.id AND spell.ended_at > low AND spell.started_at < high
                  ) AS idle_s
           FROM period CROSS JOIN resources ON resources.id = resource_id
           WHERE hunt_id IS NOT NULL OR kept_at IS NOT NULL""",
        *(since, until, least_s),
    )
    return [Billed(rows.resource(row), row["seconds"], row["idle_s"]) for row in found]


def existed(tx: Tx, since: float, until: float) -> list[tuple[Resource, float]]:
    """What had a disk in a period, and for how many seconds of it: from its first run until it was gone."""
    found = tx.all(
        """SELECT *, min(coalesce(gone_at, ?2), ?2)
                     - max((SELECT min(started_at) FROM runs WHERE resource_id = resources.id), ?1) AS seconds
           FROM resources INDEXED BY resources_with_disks
           WHERE disk_gb IS NOT NULL AND coalesce(gone_at, 9e99) > ?1
           AND (hunt_id IS NOT NULL OR kept_at IS NOT NULL) AND seconds > 0""",
        *(since, until),
    )
    return [(rows.resource(row), row["seconds"]) for row in found]


def add_samples(tx: Tx, resource_id: int, part: str, new: Series, oldest: float) -> Series:
    """Store these samples of a machine's `gpu` or `cpu`, and return all that are recent."""
    tx.db.executemany(
        "INSERT INTO use_samples VALUES (?, ?, ?, ?)", [(resource_id, part, *each) for each in new]
    )
    drop_old = "DELETE FROM use_samples WHERE resource_id = ? AND at NOT BETWEEN ? AND ?"
    tx.run(drop_old, resource_id, oldest, tx.now)
    sql = "SELECT at, percent FROM use_samples WHERE resource_id = ? AND part = ? ORDER BY 1, 2"
    return tuple((at, percent) for at, percent in tx.all(sql, resource_id, part))


def drop_samples_of_stopped(tx: Tx) -> None:
    running = "SELECT id FROM resources WHERE gone_at IS NULL AND status = 'running'"
    tx.run(f"DELETE FROM use_samples WHERE resource_id NOT IN ({running})")


def ready_times(tx: Tx) -> dict[int, float]:
    """When each machine's GPU driver was last seen working."""
    return dict(map(tuple, tx.all("SELECT id, ready_at FROM resources WHERE gone_at IS NULL AND ready_at")))


def note_ready(tx: Tx, resource_ids: Collection[int]) -> None:
    for resource_id in resource_ids:
        tx.update("resources", resource_id, ready_at=tx.now)


def note_stays_on(tx: Tx, reasons: Mapping[int, StaysOn | None]) -> None:
    for resource_id, reason in reasons.items():
        tx.update("resources", resource_id, stays_on=reason)
