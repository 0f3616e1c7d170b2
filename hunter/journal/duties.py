"""What must still be done to a machine, besides deleting it: write its mark, or stop it.

Like a delete, a duty is recorded first, repeated until confirmed, and inherited if its process dies.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from hunter.journal import hunts, rows
from hunter.journal.database import Tx
from hunter.model import Resource

Kind = Literal["mark", "stop"]


@dataclass(frozen=True, slots=True)
class Duty:
    id: int  # a new one each time that it is asked for
    resource_id: int
    kind: Kind
    process: str
    at: float


def add(tx: Tx, resource_id: int, kind: Kind, process: str, at: float | None = None) -> None:
    drop(tx, resource_id, kind)
    tx.insert("duties", resource_id=resource_id, kind=kind, process=process, at=at or tx.now)
    tx.update("resources", resource_id, problem=None)


def get(tx: Tx, resource_id: int, kind: Kind) -> Duty | None:
    row = tx.one("SELECT * FROM duties WHERE resource_id = ? AND kind = ?", resource_id, kind)
    return Duty(*row) if row else None


def of_process(tx: Tx, process: str) -> list[Duty]:
    return [Duty(*row) for row in tx.all("SELECT * FROM duties WHERE process = ?", process)]


def drop(tx: Tx, resource_id: int, kind: Kind | None = None) -> None:
    tx.run("DELETE FROM duties WHERE resource_id = ?1 AND (?2 IS NULL OR kind = ?2)", resource_id, kind)


def finish(tx: Tx, duty: Duty, problem: str | None = None) -> None:
    """Leaves it if it has been asked for again since. Give a `problem` if it can never be done."""
    if tx.run("DELETE FROM duties WHERE id = ?", duty.id):
        set_problem(tx, duty.resource_id, problem)
        hunts.touch(tx, tx.value("SELECT hunt_id FROM resources WHERE id = ?", duty.resource_id))


def withheld_by(tx: Tx, machine: Resource) -> str | None:
    """The process that has yet to confirm the first mark of a machine that would delete itself without."""
    is_at_risk = machine.offering.deletes_unclaimed and machine.offering.unclaimed_s
    duty = get(tx, machine.id, "mark") if is_at_risk else None
    return duty.process if duty and duty.at == machine.kept_at else None


def set_problem(tx: Tx, resource_id: int, problem: str | None) -> None:
    """What the cloud keeps answering about a resource, for every view to show."""
    if tx.run("UPDATE resources SET problem = ?1 WHERE id = ?2 AND problem IS NOT ?1", problem, resource_id):
        hunts.touch(tx, tx.value("SELECT hunt_id FROM resources WHERE id = ?", resource_id))


def outstanding(
    tx: Tx, process: str | None = None, hunt_ids: Collection[int] = ()
) -> list[tuple[Kind, Resource]]:
    """Those of a process and of these hunts, or with no process all."""
    found = tx.all(
        """SELECT kind, resources.* FROM duties CROSS JOIN resources ON resources.id = resource_id
           WHERE ?1 IS NULL OR duties.process = ?1 OR hunt_id IN (SELECT value FROM json_each(?2))""",
        *(process, json.dumps(list(hunt_ids))),
    )
    return [(row["kind"], rows.resource(row)) for row in found]


def is_urgent(kind: Kind, machine: Resource) -> bool:
    """A mark that has failed is only worth a warning, unless the machine would switch itself off for it."""
    return kind == "stop" or machine.problem is None or bool(machine.offering.unclaimed_s)
