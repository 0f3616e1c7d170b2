"""Giving notices their keys and their readers, and remembering which events an owner has been told of."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from hunter.config.slack import is_user_id
from hunter.journal import Tx, meta, use
from hunter.model import Resource
from hunter.watch.idle.findings import Assessment

T = TypeVar("T", Resource, Assessment)
ALERTED, EXPIRING, DOWN = "alerted", "expiring", "down"


@dataclass(frozen=True, slots=True)
class Addresser:
    tx: Tx

    def to(self, owner: str) -> tuple[str, str, bool]:
        """The fields that every notice begins with."""
        number = int(meta.get(self.tx, "notices") or 0) + 1
        meta.put(self.tx, "notices", str(number))
        return f"notice-{number}", owner, not is_user_id(owner)


def per_owner(items: Iterable[T]) -> list[tuple[str, tuple[T, ...]]]:
    groups: dict[str, list[T]] = {}
    for item in items:
        groups.setdefault(item.owner if isinstance(item, Resource) else item.machine.owner, []).append(item)
    return [(owner, tuple(group)) for owner, group in groups.items()]


def was_told(tx: Tx, event: str, machine: Resource) -> bool:
    sql = "SELECT run FROM told_events WHERE resource_id = ? AND event = ?"
    return bool(tx.value(sql, machine.id, event) == use.latest_run(tx, machine.id))


def claim(tx: Tx, event: str, machine: Resource) -> bool:
    """True once for each run."""
    if was_told(tx, event, machine):
        return False
    run = use.latest_run(tx, machine.id)
    tx.run("INSERT OR REPLACE INTO told_events VALUES (?, ?, ?)", machine.id, event, run)
    return True


def forget_all_but(tx: Tx, machines: Sequence[Resource]) -> None:
    wanted = {machine.id for machine in machines}
    for resource_id in {row[0] for row in tx.all("SELECT resource_id FROM told_events")} - wanted:
        tx.run("DELETE FROM told_events WHERE resource_id = ?", resource_id)
