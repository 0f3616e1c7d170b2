"""What the engine asks of a cloud.

A provider makes single, bounded calls and translates the answers. It never repeats a call that changes
something: the engine decides that, from the journal. Every failure is a `CloudError`. Calls about a
resource use `resource.project` and `resource.offering`, never today's config.

The engine takes a token from `creates`, `deletes` or `changes` before each such call. A provider paces
its own reads.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from hunter.errors import CloudError
from hunter.model import (
    CommandRun,
    Mark,
    Offer,
    Offering,
    Order,
    Quota,
    Request,
    Resource,
    Series,
    Sighting,
    Source,
    StaysOn,
    Survey,
    WhyOff,
)
from hunter.support.clock import Bucket


@dataclass(frozen=True, slots=True)
class Traits:
    """What a cloud can do, and how long it takes."""

    # For how long after the first send a create may be sent again under its request ID; 0 for never.
    resend_s: float
    # How long after its last send an unanswered create could still show up.
    late_s: float
    # The usual time for a successful create, until one has been seen.
    boot_s: float
    # Whether a preempted machine can be started again with its disk.
    restarts_preempted: bool
    # The least time between two looks at one resource that is changing.
    poll_s: float = 1.0


@dataclass(frozen=True, slots=True)
class Ended:
    """An operation is over. Even with an error it may have left a machine behind."""

    error: CloudError | None = None


@dataclass(frozen=True, slots=True)
class Listing:
    sightings: tuple[Sighting, ...]
    unreachable: frozenset[str] = frozenset()  # zones of which this listing says nothing


@dataclass(frozen=True, slots=True)
class Report:
    """What the reporter inside a machine last published."""

    at: float
    since: float  # it has watched without a gap from this time on
    driver: Literal["loading", "ok", "failed"]
    gpu_busy_at: float | None  # the last time that any GPU was busy
    cpu_busy_at: float | None
    logged_in: bool
    io_busy_at: float | None = None  # its disks or its network
    stays_on: StaysOn | None = None
    knows_chores: bool = False  # it tells work from the image's own updates, as the first release's did not


@dataclass(frozen=True, slots=True)
class Usage:
    """The evidence of one machine's use. What could not be read in full is left out."""

    gpus: tuple[Series, ...] = ()
    cpu: Series = ()
    step_s: float = 60.0  # between points
    report: Report | None = None
    momentary: bool = False  # the cloud keeps no history: each series is one point, taken now
    all_or_nothing: bool = False  # `gpus` says only whether each chip worked: 100 or 0
    problem: str | None = None  # why something is missing, with its fix
    failed: bool = False  # a read failed, so asking again may tell more
    report_unread: bool = False  # there may be a report, and it may show a login or newer work


@dataclass(frozen=True, slots=True)
class Check:
    """One line of `doctor`. `unknown` means that the check could not be made."""

    name: str
    result: Literal["ok", "warning", "failed", "unknown"]
    detail: str
    fix: str = ""


class Provider(ABC):
    """All that a race needs. The classes below are abilities, which a provider may subclass too."""

    name: str
    project: str  # where new resources go
    traits: Traits
    creates: Bucket
    deletes: Bucket
    changes: Bucket  # stop, start and adopt

    @abstractmethod
    async def survey(self, request: Request) -> Survey:
        """The offerings inside the request's places, and the quotas that they need.

        The engine applies `max_price` and the quota limits. Raises `UsageError`, naming what would work, if
        this cloud can never fill the request.
        """

    @abstractmethod
    async def create(self, resource: Resource, order: Order) -> str:
        """Send the create once, and return its operation.

        Any error but UNKNOWN and EXISTS means that this send made nothing.
        """

    @abstractmethod
    async def look(self, resource: Resource) -> Sighting | None:
        """The machine of that name, read after this call began. None only if the cloud says it is absent."""

    @abstractmethod
    async def delete(self, resource: Resource, request_id: str) -> str | None:
        """Send the delete once; return its operation, if it has one."""

    @abstractmethod
    async def listing(self, project: str, *, unmanaged: bool = False) -> Listing:
        """Every machine with our `managed-by` label; with `unmanaged`, all others with accelerators too."""

    async def check(self) -> Sequence[Check]:
        """Whether a hunt would work, creating nothing. Never raises `CloudError`."""
        return ()

    async def warm_up(self) -> None:
        """Load anything that the first create would have to wait for."""

    async def close(self) -> None:
        """Release its connections."""


class HasOperations(ABC):
    """Its calls take effect later. Without this, a call is over once it is answered."""

    @abstractmethod
    async def wait(self, resource: Resource, operation: str) -> Ended | None:
        """Wait a bounded time for an operation; None if it is still going.

        Raising says only that the poll failed; NOT_FOUND, that the cloud has forgotten the operation.
        """

    @abstractmethod
    async def find(self, resource: Resource) -> str | None:
        """The operation of a create whose answer was lost. None proves nothing."""


class Stops(ABC):
    @abstractmethod
    async def stop(self, resource: Resource, request_id: str) -> str | None: ...

    @abstractmethod
    async def start(self, resource: Resource, request_id: str) -> str:
        """Send the start once. No capacity is a STOCKOUT, here or from `wait`, and leaves it stopped."""

    async def limit_run(self, resource: Resource, seconds: int) -> None:
        """Set how long a stopped machine may next run, if the cloud counts that from each start."""


class Marks(ABC):
    """Without this, a journal that is restored from a backup takes a winner for a duplicate."""

    @abstractmethod
    async def write_mark(self, resource: Resource, mark: Mark) -> None:
        """Return once the mark is on the machine. An existing mark keeps its owner, index and key."""

    @abstractmethod
    async def adopt(self, resource: Resource) -> None:
        """Add `resource.labels` to a machine made elsewhere, keeping the labels it has."""


class Preempts(ABC):
    @abstractmethod
    async def preempted(self, resource: Resource) -> bool:
        """Whether the cloud's records blame the cloud for the machine's latest stop since `started_at`."""


class Copies(ABC):
    """It can make an image of a stopped machine's disk, and boot other machines from that.

    An image is a resource, so `create`, `look` and `delete` must take one too.
    """

    @abstractmethod
    async def request_like(self, machine: Resource) -> Request:
        """For its shape, tier, disk and time limit. Raises `HunterError` if its disk cannot be copied."""

    @abstractmethod
    def image_of(self, machine: Resource, disk_gb: int) -> Offering:
        """Neither it nor a copy can be created once the machine has run again."""

    @abstractmethod
    def booting_from(self, offering: Offering, source: Source) -> Offering:
        """For a copy, which takes the original's metadata and other settings."""

    @abstractmethod
    async def images(self, project: str) -> Sequence[Sighting]:
        """Every image with our `managed-by` label."""


class ServesDisks(ABC):
    @abstractmethod
    async def disk_access(self, machine: Resource) -> tuple[list[str], str]:
        """For rsync to read a stopped machine's disk: the ssh command to use, and its name for `/`."""


class SwitchesOff(ABC):
    """Its machines' watchers take a lease, and leave a record when they switch off."""

    @abstractmethod
    async def write_lease(self, resource: Resource, until: float) -> None:
        """Keep an unmarked machine from switching itself off until then."""

    @abstractmethod
    async def why_off(self, resource: Resource) -> WhyOff | None:
        """Why the machine switched itself off, or is about to, if it has recorded that in its latest run."""


class Publishes(ABC):
    """Its machines can tell the hunter things without a login."""

    @abstractmethod
    async def reports(self, resources: Sequence[Resource]) -> Mapping[str, Report | None]:
        """By name, for the machines that have a watcher; None until it has published."""

    async def command_run(self, resource: Resource) -> CommandRun | None:
        """What the machine has published of the command that came with its mark."""
        return None


class Meters(ABC):
    @abstractmethod
    async def usage(self, resources: Sequence[Resource], since: float) -> Mapping[str, Usage]:
        """Evidence of use from `since` until now, by name, in as few calls as the cloud allows."""


class Audits(ABC):
    @abstractmethod
    async def accounts(self, resource: Resource) -> Mapping[str, str]:
        """Who asked for its `create`, and for its latest `stop`, `start` or `delete`."""

    @abstractmethod
    async def restarted_by_cloud(self, resource: Resource) -> bool:
        """Whether the cloud, and nobody else, has started it again since `started_at`."""


class HasLivePrices(ABC):
    @abstractmethod
    async def spot_price(self, offering: Offering) -> float | None:
        """Today's price per machine-hour, or None if the cloud does not give it."""


class HasQuotas(ABC):
    @abstractmethod
    async def quotas(self) -> Sequence[Quota]:
        """Every accelerator quota that can be read."""


class Marketplace(ABC):
    @abstractmethod
    async def offers(
        self, query: str | None, order: str | None, disk_gb: int | None, limit: int
    ) -> list[Offer]:
        """What it has for rent."""
