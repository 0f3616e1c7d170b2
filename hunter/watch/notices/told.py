"""Which events an owner has been told of, in the latest run of each machine."""

from collections.abc import Sequence

from hunter.journal import Tx, use
from hunter.model import Resource

ALERTED, EXPIRING, DOWN = "alerted", "expiring", "down"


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
