"""What this computer needs of the one that drives a run. `ssh.SshHost` is the real one.

A run stays with the version that began it, so the two sides may differ: only add fields, with defaults.
"""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

from hunter.errors import HunterError
from hunter.jobs.link import Progress
from hunter.jobs.outcome import Outcome
from hunter.journal.rows import adapter
from hunter.model import Attempt, Item, ItemState, Job, Line, Request, Resource, Snapshot

T = TypeVar("T")
Verb = Literal["start", "find", "look", "attempts", "logs", "cancel", "resume", "watch", "tend"]


@dataclass(frozen=True, slots=True)
class Errand:
    """What a host is to do. It may hold secrets, so it goes through pipes only."""

    verb: Verb
    token: str = ""
    id: int | None = None  # only from a sender that has no record of the run
    who: str = ""
    host: str = ""  # as the sender calls it
    env: dict[str, str] = field(default_factory=dict, repr=False)  # for the driver
    needs_env: bool = False  # whether the driver cannot do without it
    request: Request | None = field(default=None, repr=False)
    job: Job | None = None
    lines: dict[int, Line] = field(default_factory=dict)
    own_key: str | None = None  # the host's public key
    fetch: Sequence[str] = ()  # in place of the job's paths
    number: int | None = None  # the item whose log is wanted, or how many attempts


@dataclass(frozen=True, slots=True)
class News:
    """Some of these come before the answer. Each has the arguments of one of `Follower`'s calls."""

    kind: Literal["stands", "doing", "ended", "output", "say"]
    snapshot: Snapshot | None = None
    tally: dict[ItemState, int] = field(default_factory=dict)
    machine: Resource | None = None
    item: Item | None = None
    number: int | None = None  # of the item; for output, of its try
    text: str | None = None  # output is in Latin-1, which keeps every byte
    results: Sequence[str] = ()  # of an item that has the output folder to itself: the paths in that


@dataclass(frozen=True, slots=True)
class Answer:
    """How the run stands once what was asked is done."""

    token: str
    journal: str
    snapshot: Snapshot
    outcome: Outcome | None = None  # of a job
    attempts: Sequence[Attempt] = ()
    is_over: bool = False  # the host has no more to do for it


@dataclass(frozen=True, slots=True)
class Refusal:
    """An error of the host's hunter, in place of an answer."""

    text: str
    exit_code: int
    is_over: bool = False  # the host does not have the run, and never will


Hear = Callable[[News], Awaitable[None]]


class Host:
    """Every call is safe to repeat, and raises `UnreachableError` if that may help.

    Unless a subclass says otherwise, it needs no connection and has no files.
    """

    writes_files = False  # on this computer

    async def open(self) -> None:
        """Log in, and install the hunter if need be. Later calls connect again by themselves."""

    async def send_folder(self, packed: Path, progress: Progress) -> str:
        """Returns its path there."""
        raise NotImplementedError

    async def ask(self, errand: Errand, hear: Hear) -> Answer | Refusal:
        raise NotImplementedError

    async def measure(self, item: Item) -> int | None:
        """The size of an item's log and results, or None if they are not there."""
        return None

    async def fetch(
        self, item: Item, folder: Path, wanted: Sequence[str], moved: Callable[[int], None]
    ) -> None:
        """Return once they are on disk here."""
        raise NotImplementedError

    async def release(self, item: Item) -> None:
        """Delete them there, but for what has changed since they were measured."""

    async def close(self) -> None:
        """A later call connects again."""


def has_item_folders(job: Job) -> bool:
    """Otherwise its one item has the whole output folder, as one that runs on several nodes does."""
    return job.numbered and not job.nodes


def encode(message: Errand | News | Answer | Refusal) -> str:
    return json.dumps({type(message).__name__: asdict(message)}, default=str)


def decode(kind: type[T], fields: object) -> T:
    try:
        message: T = adapter(kind).validate_python(fields)  # type: ignore[arg-type]
    except ValueError:  # which would quote the secrets
        raise HunterError("The two computers' hunters do not understand each other.") from None
    return message
