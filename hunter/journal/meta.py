"""Single values that belong to the journal as a whole."""

from typing import Literal

from hunter.journal.database import Tx

# notices: how many were issued. round: the latest day whose reminders are done. round_held: the day whose
# reminders wait for a failed read, and since when. actions_told: the last one that owners have heard of.
# own_key: this computer's public SSH key, once another has handed it a run.
Key = Literal["uuid", "notices", "round", "round_held", "demo_planted", "actions_told", "own_key"]


def get(tx: Tx, key: Key) -> str | None:
    value: str | None = tx.value("SELECT value FROM meta WHERE key = ?", key)
    return value


def put(tx: Tx, key: Key, value: str) -> None:
    tx.run("INSERT OR REPLACE INTO meta VALUES (?, ?)", key, value)


def put_if_absent(tx: Tx, key: Key, value: str) -> bool:
    return bool(tx.run("INSERT OR IGNORE INTO meta VALUES (?, ?)", key, value))


def drop(tx: Tx, key: Key) -> None:
    tx.run("DELETE FROM meta WHERE key = ?", key)
