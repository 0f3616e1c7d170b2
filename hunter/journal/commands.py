"""How a hunt's command stands on each machine that it was sent to."""

import sqlite3

from hunter.journal import duties, hunts, rows
from hunter.journal.database import Tx
from hunter.model import CommandRun, CommandState, Resource, ResourceState


def expect(tx: Tx, machine: Resource) -> None:
    """As a machine is kept. Only one with such a row is sent the command."""
    if machine.hunt_id and hunts.get(tx, machine.hunt_id).request.command:
        sql = "INSERT OR IGNORE INTO commands (resource_id, hunt_id) VALUES (?, ?)"
        tx.run(sql, machine.id, machine.hunt_id)


def withdraw(tx: Tx, resource_id: int) -> None:
    tx.run("DELETE FROM commands WHERE resource_id = ?", resource_id)


def text_for(tx: Tx, resource_id: int) -> str | None:
    hunt_id = tx.value("SELECT hunt_id FROM commands WHERE resource_id = ?", resource_id)
    return hunts.get(tx, hunt_id).request.command if hunt_id else None


def cancel(tx: Tx, hunt_id: int, process: str) -> list[Resource]:
    """The machines that must be told, through their marks. Only a machine can say that it has obeyed."""
    unended = "commands.hunt_id = ? AND exit_code IS NULL AND progress != 'cancelled'"
    found = [machine for machine, _ in _where(tx, unended, hunt_id) if machine.state is ResourceState.KEPT]
    for machine in found:
        tx.run("UPDATE commands SET cancel = 1 WHERE resource_id = ?", machine.id)
        duties.add(tx, machine.id, "mark", process)
    return found


def is_to_cancel(tx: Tx, resource_id: int) -> bool:
    return bool(tx.value("SELECT cancel FROM commands WHERE resource_id = ?", resource_id))


def of_hunt(tx: Tx, hunt_id: int) -> list[tuple[Resource, CommandRun]]:
    return _where(tx, "commands.hunt_id = ?", hunt_id)


def untold(tx: Tx) -> list[tuple[Resource, CommandRun]]:
    """Those whose owner has yet to hear how they ended."""
    return _where(tx, "NOT told")


def unended_hunts(tx: Tx, owner: str | None) -> set[int]:
    """The hunts whose command is still to end on some machine."""
    found = (machine for machine, run in untold(tx) if not run.state.ended)
    return {machine.hunt_id for machine in found if machine.hunt_id and owner in (None, machine.owner)}


def get(tx: Tx, resource_id: int) -> CommandRun | None:
    return next((run for _, run in _where(tx, "resource_id = ?", resource_id)), None)


def record(tx: Tx, machine: Resource, run: CommandRun) -> None:
    """A machine's own exit code is final. A failure that was only inferred may still be put right."""
    before = get(tx, machine.id)
    if before is None or before.exit_code is not None:
        return
    sql = "UPDATE commands SET progress = ?, exit_code = ?, output = ?, cause = ? WHERE resource_id = ?"
    tx.run(sql, run.state, run.exit_code, run.output, run.cause, machine.id)
    if run.state is not before.state:
        hunts.touch(tx, machine.hunt_id)
    if before.state.ended and (run.exit_code is not None or not run.state.ended):
        tx.run("UPDATE commands SET told = 0 WHERE resource_id = ?", machine.id)


def set_told(tx: Tx, resource_id: int) -> None:
    tx.run("UPDATE commands SET told = 1 WHERE resource_id = ?", resource_id)


def _where(tx: Tx, condition: str, *values: object) -> list[tuple[Resource, CommandRun]]:
    sql = f"""SELECT resources.*, progress, exit_code, output, cause
              FROM commands CROSS JOIN resources ON resources.id = resource_id
              WHERE {condition} ORDER BY resource_id"""
    return [(rows.resource(row), _run(row)) for row in tx.all(sql, *values)]


def _run(row: sqlite3.Row) -> CommandRun:
    state, number = CommandState(row["progress"]), max(row["index"], 0) + 1
    return CommandRun(row["name"], state, row["exit_code"], row["output"], row["cause"], number)
