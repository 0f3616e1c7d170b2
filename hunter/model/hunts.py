"""A hunt, who asks for one, and what a front end sees of it."""

from dataclasses import dataclass, field
from enum import StrEnum

from hunter.model.jobs import CommandRun, Item, ItemState
from hunter.model.requests import Request
from hunter.model.resources import Outcome, Resource, problems_of


class HuntState(StrEnum):
    HUNTING = "hunting"
    MAINTAINING = "maintaining"
    PAUSED = "paused"
    WON = "won"
    TIMED_OUT = "timed_out"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def active(self) -> bool:
        return self in (HuntState.HUNTING, HuntState.MAINTAINING)

    @property
    def ended(self) -> bool:
        return not self.active and self is not HuntState.PAUSED


class Cause(StrEnum):
    """Why a hunt ended short."""

    CAPACITY = "capacity"
    QUOTA = "quota"
    SETUP = "setup"
    BUDGET = "budget"


class Origin(StrEnum):
    """Where somebody asked from. It is shown, and decides nothing."""

    CLI = "cli"  # and the Python API
    SLACK = "slack"


@dataclass(frozen=True, slots=True)
class Actor:
    """Who asks."""

    name: str
    origin: Origin
    restricted: bool  # held to the config's lists and caps, as they do not hold the cloud's credentials


HUNTER = Actor("hunter", Origin.CLI, restricted=False)  # in the audit, for what it does by its own rules


@dataclass(frozen=True, slots=True)
class Action:
    """Something that somebody asked for."""

    at: float
    who: str
    origin: Origin
    verb: str
    subject: str
    detail: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Hunt:
    """The durable effort to fill one request, or to start one stopped machine."""

    id: int = 0  # until it is journalled
    text: str
    request: Request
    owner: str
    origin: Origin
    state: HuntState = HuntState.HUNTING
    wanted: int = 1
    won: int = 0  # machines handed over, less those lost to preemption and to be replaced
    created_at: float
    deadline: float  # infinite for a keep-alive hunt that has a machine and no --for
    restricted: bool = False  # as whoever asked for it was
    idle_stop_s: int | None = None  # as typed, or by default
    open_ended: bool = False  # whatever uses its machines says how many it wants, and when it is over
    resumable: bool = False  # a long-running process takes it up again after a restart
    background: bool = False  # a background process was asked to see it to its end, and has not yet
    has_secrets: bool = False  # its request has metadata or a startup script, which are not journalled
    key: str | None = None
    starts: int | None = None  # the resource to start, if that is what this hunt is for
    tops_up: str | None = None  # the key of the one offering that would complete its set of nodes
    reply_to: str | None = None  # where its front end reports, such as a Slack channel
    machine_types: tuple[str, ...] = ()
    usd_low: float | None = None  # per machine-hour, over its offerings
    usd_high: float | None = None  # None if any price is unknown
    waiting: str | None = None  # why nothing is being tried right now
    next_try_at: float | None = None
    keeping_since: float | None = None  # when a keep-alive hunt or a job got its first machine
    ended_at: float | None = None
    cause: Cause | None = None
    error: str | None = None
    process: str | None = None
    revision: int = 0  # rises, across all hunts, with each change to this one
    labels: tuple[tuple[str, str], ...] = ()  # for its creates: its owner as typed, and its key

    @property
    def actor(self) -> Actor:
        """For what is done on its owner's behalf."""
        return Actor(self.owner, self.origin, self.restricted)

    @property
    def launch_size(self) -> int:
        """How many creates win or lose together."""
        return self.wanted if self.request.same_zone and not self.tops_up else 1

    @property
    def replaces(self) -> bool:
        """Whether it stays open once it has its machines, to replace those that are preempted."""
        return self.request.keep_alive or self.open_ended


@dataclass(frozen=True, slots=True)
class ZoneState:
    """Where a hunt stands in one zone. No outcome means not tried yet."""

    zone: str
    region: str
    outcome: Outcome | None
    tries: int
    at: float | None


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A hunt as the journal has it: all that a front end renders."""

    hunt: Hunt
    machines: tuple[Resource, ...]  # kept, and not known to be gone
    unsettled: tuple[Resource, ...]  # in flight, or to be deleted and not confirmed gone
    zones: tuple[ZoneState, ...]
    duplicates: int
    duplicates_usd: float  # an estimate
    commands: tuple[CommandRun, ...] = field(default=(), kw_only=True)  # without their output
    orphaned: bool = False  # its process died, and no other has noticed yet
    silent_s: float | None = None  # set if its process lives but has stopped reporting
    items: tuple[Item, ...] = ()  # of its job
    driven: bool = False  # a living process runs it, or its job

    @property
    def abandoned(self) -> bool:
        """Whether its background process has died with work left to do."""
        has_work = any(item.state is ItemState.RUNNING or item.unfetched for item in self.items)
        return self.hunt.background and not self.driven and (has_work or not self.hunt.state.ended)

    @property
    def tries(self) -> int:
        return sum(zone.tries for zone in self.zones)

    @property
    def is_under_way(self) -> bool:
        """Whether a cancel would end anything: the hunt, or a command that was sent with it."""
        return not self.hunt.state.ended or any(not run.state.ended for run in self.commands)

    @property
    def spares(self) -> list[Resource]:
        """The unsettled attempts, without any machine that is being deleted."""
        return [resource for resource in self.unsettled if resource.kept_at is None]

    @property
    def problems(self) -> list[str]:
        return problems_of([*self.machines, *self.unsettled])
