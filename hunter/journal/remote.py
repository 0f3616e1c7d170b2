"""Runs that are handed from one computer to another: what the sender records, and what the host does."""

from dataclasses import asdict, dataclass

from hunter.journal.database import Tx
from hunter.model import HUNT_LABEL, JOURNAL_LABEL, Resource


@dataclass(frozen=True, slots=True)
class Run:
    """A row of `remote_runs`."""

    token: str
    host: str
    text: str = ""
    digest: str = ""
    clouds: str = ""
    output: str | None = None
    id: int | None = None
    journal: str | None = None
    closed: bool = False

    @property
    def name(self) -> str:
        return f"{self.host}:{self.id or '?'}"

    @property
    def writer(self) -> str:
        return f"{self.journal}:{self.id}"

    def has_made(self, machine: Resource) -> bool:
        labels = machine.labels
        return (labels.get(JOURNAL_LABEL), labels.get(HUNT_LABEL)) == (self.journal, str(self.id))


def put(tx: Tx, run: Run) -> None:
    """A repeat under a key has the same ID as the run before, and takes its place."""
    replaced = "token = ? OR (journal = ? AND id = ?)"
    tx.run(f"DELETE FROM remote_runs WHERE {replaced}", run.token, run.journal, run.id)
    tx.insert("remote_runs", **asdict(run))


def drop(tx: Tx, run: Run) -> None:
    tx.run("DELETE FROM remote_runs WHERE token = ?", run.token)


def every(tx: Tx) -> list[Run]:
    """The latest first."""
    return [Run(**row) for row in tx.all("SELECT * FROM remote_runs ORDER BY rowid DESC")]


def unclosed(tx: Tx) -> list[Run]:
    return [run for run in every(tx) if not run.closed]


def note_brought(tx: Tx, run: Run, number: int, nth: int | None) -> None:
    tx.run("INSERT OR REPLACE INTO brought_items VALUES (?, ?, ?)", run.writer, number, nth)


def brought(tx: Tx, run: Run) -> dict[int, int | None]:
    """By item, the try whose results have come home whole."""
    found = tx.all("SELECT number, nth FROM brought_items WHERE writer = ?", run.writer)
    return {row["number"]: row["nth"] for row in found}


@dataclass(frozen=True, slots=True)
class Hosted:
    """A row of `hosted_runs`."""

    token: str
    hunt_id: int | None
    host: str = ""
    needs_secrets: bool = False
    repeats: bool = False


def host(tx: Tx, hosted: Hosted) -> None:
    tx.insert("hosted_runs", **asdict(hosted))


def hosted(tx: Tx, token: str, hunt_id: int | None = None) -> Hosted | None:
    """By its token or, for a sender that has lost that, by its hunt."""
    row = tx.one("SELECT * FROM hosted_runs WHERE token = ? OR hunt_id = ?", token, hunt_id)
    return Hosted(**row) if row else None
