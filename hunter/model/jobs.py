"""Commands that run on a hunt's machines."""

import hashlib
import os
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Job:
    """A command to run on machines, once for each item. See docs/jobs.md."""

    command: tuple[str, ...]
    output: str  # a folder here
    items: int = 1
    each: bool = False  # its items are lines of a file, and not one for each machine
    nodes: int = 0  # as typed. Its one item then runs on all of them at once
    has_workdir: bool = False
    archive: str | None = None  # that folder, packed
    manifest_at: int | None = None  # in that archive
    digest: str | None = None  # of that folder's contents
    source: str | None = None  # stands for that folder's path and its owner, whatever is in it
    machine: str | None = None  # the one that `exec` named. Otherwise the job rents its own
    token: str = ""  # tells an `exec` job's files on a machine from those of other jobs
    setup: str | None = None
    fetch: tuple[str, ...] = ()
    env: tuple[str, ...] = ()  # names only
    env_prefix: str = ""  # before each name in the driver's environment, if another computer sent the values
    rm: bool = False  # as typed
    retries: int | None = None  # as typed
    has_secrets: bool = False  # its request has metadata or a startup script, which are not journalled
    id: int = 0  # the same as its hunt's

    @property
    def numbered(self) -> bool:
        return self.each or self.items > 1 or self.nodes > 0

    def numbers_with(self, number: int) -> range:
        """The rows of the item that has this row. Each node has one, numbered by its rank plus 1."""
        return range(1, self.nodes + 1) if self.nodes else range(number, number + 1)

    @property
    def deletes(self) -> bool:
        """Whether a machine goes once it has no more to do."""
        return self.rm or (self.each and not self.machine)

    @property
    def try_prefix(self) -> str:
        """For the names of its tries, where other jobs may use the same folder."""
        return f"exec-{self.token}-" if self.machine and not self.each else ""

    @property
    def fetches_changes(self) -> bool:
        """Whether all that an item writes comes back."""
        return self.each and not self.fetch and not self.rm

    @property
    def asks_back(self) -> bool:
        """Whether anything but the log is fetched."""
        return bool(self.fetch) or self.fetches_changes

    @property
    def setup_name(self) -> str:
        """On a machine. It goes by the text, so that a set-up which has been corrected runs."""
        if not self.setup:
            return ""
        return f"setup-{hashlib.sha256(os.fsencode(self.setup)).hexdigest()[:12]}"

    def folder(self, number: int) -> Path:
        return Path(self.output, str(number) if self.numbered else "")


@dataclass(frozen=True, slots=True)
class Line:
    """An item's line of a list."""

    words: tuple[str, ...] = ()
    text: str = ""


class Ending(StrEnum):
    """Of a try."""

    EXITED = "exited"
    HALTED = "halted"  # by a cancel or an interrupt
    UNSTARTED = "unstarted"  # the command itself never began
    KILLED = "killed"
    PREEMPTED = "preempted"
    REBOOTED = "rebooted"
    STOPPED = "stopped"
    DELETED = "deleted"

    @property
    def is_loss(self) -> bool:
        """Whether it was cut short by nobody's choice, and so may be repeated."""
        return self in (Ending.PREEMPTED, Ending.REBOOTED)


class ItemState(StrEnum):
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"
    RUNNING = "running"
    QUEUED = "queued"


@dataclass(frozen=True, slots=True)
class Item:
    """One run of a job's command."""

    number: int
    state: ItemState
    exit_code: int | None
    tries: int
    machine: str | None  # of its latest try
    ending: str | None  # how that ended
    log: Path  # its results are beside this
    cause: str | None = None  # of a failure, if the machine could tell
    unfetched: bool = False  # it has ended, and its results are not all here
    shortfall: str | None = None  # why not, if a fetch was tried


class CommandState(StrEnum):
    WAITING = "waiting"  # for the machine to boot
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self not in (CommandState.WAITING, CommandState.RUNNING)


@dataclass(frozen=True, slots=True)
class CommandRun:
    """How a request's `command` stands on one machine."""

    machine: str
    state: CommandState
    exit_code: int | None = None
    output: str = field(default="", repr=False)  # its last lines
    cause: str | None = None  # why it failed with no exit code
    number: int = field(default=1, compare=False)  # its HUNTER_ITEM

    @property
    def item_state(self) -> ItemState:
        return ItemState.QUEUED if self.state is CommandState.WAITING else ItemState(self.state)
