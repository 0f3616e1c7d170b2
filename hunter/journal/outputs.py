"""Which job wrote each result on this computer. A writer is a job's ID, or `remote.Run.writer`."""

import os
from collections.abc import Iterable
from pathlib import Path

from hunter.journal.database import Tx


def others(tx: Tx, writer: int | str, paths: Iterable[Path]) -> list[Path]:
    """Those of the paths that this job has not written, by themselves or as part of a folder."""
    sql = "SELECT 1 FROM outputs WHERE path = ? AND writer = ?"
    return [
        path
        for path in paths
        if not any(tx.value(sql, _key(place), writer) for place in (path, *path.parents))
    ]


def claim(tx: Tx, writer: int | str, paths: Iterable[Path]) -> None:
    """No other job can then count on a folder around one of these paths, or on anything inside it."""
    for path in paths:
        if not others(tx, writer, [path]):  # or its own folder around the path would be given up
            continue
        key = _key(path)
        for parent in path.parents:
            tx.run("DELETE FROM outputs WHERE path = ?", _key(parent))
        tx.run("DELETE FROM outputs WHERE path > ? AND path < ?", f"{key}/", f"{key}0")  # 0 sorts after /
        tx.run("INSERT OR REPLACE INTO outputs VALUES (?, ?)", key, writer)


def claimed(tx: Tx, writer: int | str) -> list[Path]:
    return [Path(row["path"]) for row in tx.all("SELECT path FROM outputs WHERE writer = ?", writer)]


def _key(path: Path) -> str:
    """A file's name need not be valid Unicode, and SQLite's text must be."""
    return os.fsencode(path).decode(errors="backslashreplace")
