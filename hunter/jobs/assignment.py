"""What all of a job's workers share, and what they tell a front end."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hunter.model import Item, ItemState, Job, Resource, Snapshot

if TYPE_CHECKING:  # `--help` loads this module, and must stay quick
    from hunter.engine import Context, Engine
    from hunter.jobs.link import Link


class Follower:
    """Ignores everything. A front end overrides what it shows."""

    def began(self, job: Job) -> None:
        """It is in the journal, and has its ID."""

    async def output(self, machine: Resource, item: int | None, data: bytes) -> None:
        """From an item or, with None, from `--setup`. No more is read until this returns."""

    async def replay(self, data: bytes) -> None:
        """The output of a single item that came home from another computer earlier."""

    def stands(self, snapshot: Snapshot, tally: dict[ItemState, int]) -> None:
        """About once a second, if another computer drives it. The snapshot has no items."""

    def doing(self, machine: Resource, what: str | None, item: int | None = None) -> None:
        """None once the machine has no more to do."""

    def started(self) -> None:
        """An item's command has been started."""

    def moved(self, machine: Resource, done: int, total: int) -> None:
        """The bytes of an upload or a fetch."""

    def carried(self, what: str, done: int, total: int) -> None:
        """Likewise, to or from the computer that drives it."""

    def ended(self, item: Item) -> None:
        """One of its tries ended. It may be queued again."""

    def say(self, text: str) -> None:
        """Why nothing seems to happen."""

    def warn(self, text: str) -> None:
        """Something went wrong, and the job goes on."""


@dataclass(slots=True)
class Crew:
    """How a job's nodes stand between two runs of its command. The sets hold machines' IDs."""

    ready: set[int] = field(default_factory=set)  # up, and waiting for the others
    missed: set[int] = field(default_factory=set)  # down, and refused a start
    resting: set[int] = field(default_factory=set)  # stopped until the others are back
    must_stay_up: set[int] = field(default_factory=set)
    wakings: int = 0  # of those that rested, since the command last ran
    move_goes_first: Callable[[], bool] | None = None  # while the set is being moved


@dataclass(frozen=True, slots=True)
class Assignment:
    context: "Context"
    engine: "Engine"
    job: Job
    follower: Follower
    connect: Callable[[Job, Resource], "Link"]
    began_at: float = 0  # when this process took the job up
    timeout_s: float = 0  # for a machine to be had, while none is at work
    repeats: bool = False  # under its key, which reruns what had failed
    crew: Crew = field(default_factory=Crew)
    shown: dict[int, int] = field(default_factory=dict)  # how much of each try's output, in bytes
    refusals: list[str] = field(default_factory=list)  # why disks could not be moved
