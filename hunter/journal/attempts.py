"""Attempts, and what they have shown about each offering."""

from dataclasses import astuple
from typing import NamedTuple

from hunter.journal import hunts, rows
from hunter.journal.database import Tx
from hunter.model import KEPT_TIMINGS, Attempt, CreateResult, Offering, Outcome, Resource, ZoneRecord

_DETAIL_LIMIT = 2000
_SLOT_S = 900  # every time zone's offset is a multiple of this
# Only these say whether there was capacity.
_COUNT = """SELECT accelerator, {key}, count(*), sum(outcome != 'stockout')
            FROM attempts INDEXED BY attempts_by_time
            WHERE started_at >= ? AND outcome IN ('won', 'duplicate', 'stockout') GROUP BY 1, 2"""


def begin(tx: Tx, hunt_id: int, resource: Resource, verb: str) -> None:
    offering = resource.offering
    tx.insert(
        "attempts",
        hunt_id=hunt_id,
        resource_id=resource.id,
        verb=verb,
        name=resource.name,
        zone=offering.zone,
        accelerator=offering.accelerator,
        started_at=tx.now,
    )
    tx.run(
        """INSERT INTO hunt_zones VALUES (?, ?, ?, 'pending', 1, ?) ON CONFLICT (hunt_id, zone) DO UPDATE
           SET outcome = iif(outcome = 'won', 'won', 'pending'), tries = tries + 1, at = excluded.at""",
        *(hunt_id, offering.zone, offering.region, tx.now),
    )
    hunts.touch(tx, hunt_id, waiting=None, next_try_at=None)


def conclude(tx: Tx, resource_id: int, outcome: Outcome, detail: str = "", *, over: bool = True) -> None:
    """Give a resource's open attempt its outcome. One that is not `over` stays open to a later word."""
    for row in tx.all("SELECT * FROM attempts WHERE resource_id = ? AND ended_at IS NULL", resource_id):
        ended_at = tx.now if over else None
        tx.update("attempts", row["id"], outcome=outcome, detail=detail[:_DETAIL_LIMIT], ended_at=ended_at)
        tx.run(
            "UPDATE hunt_zones SET outcome = ?, at = ? WHERE hunt_id = ? AND zone = ? AND outcome != 'won'",
            *(outcome, tx.now, row["hunt_id"], row["zone"]),
        )
        if outcome is Outcome.DUPLICATE:
            tx.run("UPDATE hunts SET duplicates = duplicates + 1 WHERE id = ?", row["hunt_id"])
        hunts.touch(tx, row["hunt_id"])


def is_open(tx: Tx, resource_id: int) -> bool:
    return bool(tx.value("SELECT 1 FROM attempts WHERE resource_id = ? AND ended_at IS NULL", resource_id))


def has_started(tx: Tx, resource_id: int, since: float) -> bool:
    """Whether a start that this journal sent since then may have taken effect."""
    sql = """SELECT 1 FROM attempts WHERE started_at >= ? AND resource_id = ? AND verb = 'start'
             AND outcome IN ('won', 'pending', 'unknown')"""
    return tx.one(sql, since, resource_id) is not None


def recent(tx: Tx, hunt_id: int | None, limit: int) -> list[Attempt]:
    """The latest attempts, oldest first."""
    if hunt_id is None:
        found = tx.all("SELECT * FROM attempts ORDER BY id DESC LIMIT ?", limit)
    else:
        hunts.get(tx, hunt_id)
        found = tx.all("SELECT * FROM attempts WHERE hunt_id = ? ORDER BY id DESC LIMIT ?", hunt_id, limit)
    return [rows.attempt(row) for row in reversed(found)]


def save_result(tx: Tx, offering: Offering, result: CreateResult | None) -> None:
    if result is None:
        return
    shape = offering.shape
    tx.run(
        "INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?)", shape, offering.zone, *astuple(result.record)
    )
    if result.took_s:
        tx.insert("timings", shape=shape, hit=result.hit, seconds=result.took_s)
        older = "SELECT id FROM timings WHERE shape = ? AND hit = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
        tx.run(f"DELETE FROM timings WHERE id IN ({older})", shape, result.hit, KEPT_TIMINGS)


def results(tx: Tx, shape: str) -> tuple[dict[str, ZoneRecord], list[tuple[bool, float]]]:
    """Each zone's record, and the latest results: whether each was a success, and its seconds."""
    records = tx.all("SELECT zone, hits, misses, at FROM records WHERE shape = ?", shape)
    timings = tx.all("SELECT hit, seconds FROM timings WHERE shape = ? ORDER BY hit, id", shape)
    zones = {zone: ZoneRecord(*rest) for zone, *rest in records}
    return zones, [(bool(hit), seconds) for hit, seconds in timings]


class Wait(NamedTuple):
    accelerator: str
    zone: str
    asked_at: float
    seconds: float


def by_zone(tx: Tx, since: float) -> list[tuple[str, str, int, int]]:
    """(accelerator, zone, tries, hits)"""
    return [tuple(row) for row in tx.all(_COUNT.format(key="zone"), since)]


def by_time(tx: Tx, since: float) -> list[tuple[str, float, int, int]]:
    """(accelerator, the start of a quarter of an hour, tries, hits)"""
    slot = f"cast(started_at / {_SLOT_S} AS INTEGER) * {_SLOT_S}"
    return [tuple(row) for row in tx.all(_COUNT.format(key=slot), since)]


def waits(tx: Tx, since: float) -> list[Wait]:
    """How long each hunt begun since then took to its first machine."""
    found = tx.all(
        """SELECT accelerator, zone, created_at, min(attempts.ended_at) - created_at
           FROM attempts INDEXED BY attempts_by_time CROSS JOIN hunts ON hunts.id = hunt_id
           WHERE started_at >= ?1 AND created_at >= ?1 AND outcome = 'won' GROUP BY hunt_id""",
        since,
    )
    return [Wait(*row) for row in found]
