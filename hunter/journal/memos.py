"""Small JSON values that front ends must not lose, such as which message shows which hunt."""

import json
from typing import Any

from hunter.journal.database import Tx


def get(tx: Tx, kind: str, key: str) -> Any:
    return json.loads(tx.value("SELECT value FROM memos WHERE kind = ? AND key = ?", kind, key) or "null")


def of_kind(tx: Tx, kind: str) -> dict[str, Any]:
    """By key, oldest first."""
    rows = tx.all("SELECT key, value FROM memos WHERE kind = ? ORDER BY rowid", kind)
    return {row["key"]: json.loads(row["value"]) for row in rows}


def put(tx: Tx, kind: str, key: str, value: object) -> None:
    sql = "INSERT INTO memos VALUES (?, ?, ?) ON CONFLICT (kind, key) DO UPDATE SET value = excluded.value"
    tx.run(sql, kind, key, json.dumps(value))


def claim(tx: Tx, kind: str, key: str, value: object = True) -> bool:
    """Put only if absent: true for exactly one caller."""
    return bool(tx.run("INSERT OR IGNORE INTO memos VALUES (?, ?, ?)", kind, key, json.dumps(value)))


def drop(tx: Tx, kind: str, key: str) -> None:
    tx.run("DELETE FROM memos WHERE kind = ? AND key = ?", kind, key)
