"""What the engine asks of a cloud.

A provider makes single, bounded calls and translates the answers. It never repeats a call that changes
something: the engine decides that, from the journal. Every failure is a `CloudError`. Calls about a
resource use `resource.project` and `resource.offering`, never today's config.

The engine takes a token from `creates`, `deletes` or `changes` before each such call. A provider paces
its own reads.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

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
    Sighting,
    Survey,
    WhyOff,
)
from hunter.rate import Bucket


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
    # Whether `spot_price` can tell more than the price table.
    live_prices: bool = False


@dataclass(frozen=True, slots=True)
class Ended:
    """An operation is over. Even with an error it may have left a machine behind."""

    error: CloudError | None = None


@dataclass(frozen=True, slots=True)
class Listing:
    sightings: tuple[Sighting, ...]
    unreachable: frozenset[str] = frozenset()  # zones of which this listing says nothing


Series = tuple[tuple[float, float], ...]  # (end of the interval, its peak in percent), oldest first


@dataclass(frozen=True, slots=True)
class Report:
    """What the reporter inside a machine last published."""

    at: float
    since: float  # it has watched without a gap from this time on
    driver: Literal["loading", "ok", "failed"]
    gpu_busy_at: float | None  # the last time that any GPU was busy
    cpu_busy_at: float | None
    logged_in: bool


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


class Provider(Protocol):
    """Subclass it, and leave out the methods with a default where the cloud has no such thing."""

    name: str
    project: str  # where new resources go
    traits: Traits
    creates: Bucket
    deletes: Bucket
    changes: Bucket  # stop, start and adopt

    async def survey(self, request: Request) -> Survey:
        """The offerings inside the request's places, and the quotas that they need.

        The engine applies `max_price` and the quota limits. Raises `UsageError`, naming what would work, if
        this cloud can never fill the request.
        """

    async def spot_price(self, offering: Offering) -> float | None:
        """Today's price per machine-hour, or None if the cloud does not give it."""
        return None

    async def create(self, resource: Resource, order: Order) -> str:
        """Send the create once, and return its operation.

        Any error but UNKNOWN and EXISTS means that this send made nothing.
        """

    async def find(self, resource: Resource) -> str | None:
        """The operation of a create whose answer was lost. None proves nothing."""

    async def wait(self, resource: Resource, operation: str) -> Ended | None:
        """Wait a bounded time for an operation; None if it is still going.

        Raising says only that the poll failed; NOT_FOUND, that the cloud has forgotten the operation.
        """

    async def look(self, resource: Resource) -> Sighting | None:
        """The machine of that name, read after this call began. None only if the cloud says it is absent."""

    async def delete(self, resource: Resource, request_id: str) -> str | None:
        """Send the delete once; return its operation, if it has one."""

    async def stop(self, resource: Resource, request_id: str) -> str | None: ...

    async def start(self, resource: Resource, request_id: str) -> str:
        """Send the start once. No capacity is a STOCKOUT, here or from `wait`, and leaves it stopped."""

    async def limit_run(self, resource: Resource, seconds: int) -> None:
        """Set how long a stopped machine may next run, if the cloud counts that from each start."""
        return

    async def adopt(self, resource: Resource) -> None:
        """Add `resource.labels` to a machine made elsewhere, keeping the labels it has."""

    async def write_mark(self, resource: Resource, mark: Mark) -> None:
        """Return once the mark is on the machine. Of one that is there already, change only `keep_until`."""

    async def write_lease(self, resource: Resource, until: float) -> None:
        """Keep an unmarked machine from switching itself off until then."""
        return

    async def why_off(self, resource: Resource) -> WhyOff | None:
        """Why the machine switched itself off, or is about to, if it has recorded that in its latest run."""
        return None

    async def command_run(self, resource: Resource) -> CommandRun | None:
        """What the machine has published of the command that came with its mark."""
        return None

    async def listing(self, project: str, *, unmanaged: bool = False) -> Listing:
        """Every machine with our `managed-by` label; with `unmanaged`, all others with accelerators too."""

    async def preempted(self, resource: Resource) -> bool:
        """Whether the cloud's own records say that its latest stop since `started_at` was the cloud's."""

    async def accounts(self, resource: Resource) -> Mapping[str, str]:
        """Who asked for its `create`, and for its latest `stop`, `start` or `delete`, if the cloud knows."""
        return {}

    async def usage(self, resources: Sequence[Resource], since: float) -> Mapping[str, Usage]:
        """Evidence of use from `since` until now, by name, in as few calls as the cloud allows."""

    async def reports(self, resources: Sequence[Resource]) -> Mapping[str, Report | None]:
        """By name, for the machines that have a reporter; None until it has published."""
        return {}

    async def quotas(self) -> Sequence[Quota]:
        """Every accelerator quota that can be read."""
        return ()

    async def offers(
        self, query: str | None, order: str | None, disk_gb: int | None, limit: int
    ) -> list[Offer]:
        """What a marketplace has for rent."""
        return []

    async def check(self) -> Sequence[Check]:
        """Whether a hunt would work, creating nothing. Never raises `CloudError`."""

    async def close(self) -> None: ...
