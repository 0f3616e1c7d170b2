"""What may exist in a cloud, and the attempts to make it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Literal, NamedTuple, get_args

from hunter.errors import CloudError, Kind
from hunter.model.requests import Offering

MANAGED_BY = ("managed-by", "gpu-hunter")
JOURNAL_LABEL, HUNT_LABEL, OWNER_LABEL = "hunter-journal", "hunter-hunt", "hunter-owner"
MARK_LABEL, KEEP_LABEL, KEY_LABEL = "hunter-mark", "hunter-keep", "hunter-key"
ASK_LABEL = "hunter-ask"
Verb = Literal["run", "stop", "keep", "delete"]
Series = tuple[tuple[float, float], ...]  # of use: (end of the interval, its peak in percent), oldest first
WhyOff = Literal["unclaimed", "idle"]  # why a machine switched itself off
StaysOn = Literal["denied", "key", "client", "driver"]  # why it cannot
# What a resource takes over from each sighting of it.
SEEN_FIELDS = (
    "status",
    "cloud_id",
    "started_at",
    "stopped_at",
    "expires_at",
    "expiry_action",
    "ip",
    "disk_gb",
    "ssh",
    "hosts",
)
SUPERVISOR_NAME = "hunter-supervisor"  # the start of one's name
KEPT_TIMINGS = 32  # of each kind of result, for each shape


def label_value(text: str) -> str:
    """`text` in the alphabet that Google allows in a label."""
    return re.sub(r"[^a-z0-9_-]", "_", text.lower())[:63]


def labels_for(journal_uuid: str, owner: str, hunt_id: int | None = None) -> dict[str, str]:
    labels = {MANAGED_BY[0]: MANAGED_BY[1], JOURNAL_LABEL: journal_uuid, OWNER_LABEL: label_value(owner)}
    return labels | ({} if hunt_id is None else {HUNT_LABEL: str(hunt_id)})


class Status(StrEnum):
    """What the cloud says of a machine, in words common to all providers."""

    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"
    STOPPED = "stopped"
    PREEMPTED = "preempted"
    UNKNOWN = "unknown"

    @property
    def down(self) -> bool:
        """It exists, and holds no GPU."""
        return self in (Status.STOPPED, Status.PREEMPTED)


@dataclass(frozen=True, slots=True)
class Ask:
    """What somebody asked of a machine. As text it is the verb's first letter and the time: s1798715953."""

    verb: Verb
    at: int

    def __str__(self) -> str:
        return f"{self.verb[0]}{self.at}"

    @staticmethod
    def parse(text: str | None) -> "Ask | None":
        for verb in get_args(Verb):
            if found := re.fullmatch(verb[0] + "([0-9]{1,12})", text or ""):
                return Ask(verb, int(found[1]))
        return None


def latest_ask(ours: Ask | None, theirs: Ask | None) -> Ask | None:
    """A tie goes to a delete, and else to ours. A keep leaves a stop standing, and a stop a delete."""
    if ours is None or theirs is None:
        return ours or theirs
    if theirs.at > ours.at or theirs == Ask("delete", ours.at):
        return theirs
    if (theirs.verb, ours.verb) == ("delete", "stop"):
        return theirs
    if (theirs.verb, ours.verb) == ("stop", "keep"):
        return Ask("stop", ours.at)
    return ours


@dataclass(frozen=True, slots=True)
class Mark:
    """Written on a machine once it is handed over, so that this does not rest on one journal."""

    owner: str
    index: int = 0
    key: str | None = None
    idle_stop_s: int | None = None
    keep_until: float | None = None
    command: str | None = field(default=None, repr=False, compare=False)  # is written, and not read back
    cancel: bool = field(default=False, compare=False)  # that command; likewise
    ask: Ask | None = None  # the latest

    def over(self, old: "Mark | None") -> "Mark":
        """What to write where `old` stands. A write that comes late undoes nothing that was asked since."""
        if old is None or old.ask is None:
            return self
        keep_until = self.keep_until
        if keep_until and (self.ask is None or self.ask.at < old.ask.at):
            keep_until = max(keep_until, old.keep_until or 0)
        return replace(self, ask=latest_ask(self.ask, old.ask), keep_until=keep_until)


class Host(NamedTuple):
    """One computer of a machine. Only a TPU pod has several."""

    internal_ip: str | None
    ssh: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Sighting:
    """A machine as the cloud showed it."""

    name: str
    project: str
    offering: Offering  # as far as it can be read back
    status: Status
    cloud_id: str
    labels: Mapping[str, str] = field(default_factory=dict)
    created_at: float | None = None
    started_at: float | None = None  # the last start
    stopped_at: float | None = None
    expires_at: float | None = None  # when the cloud will stop or delete it
    expiry_action: Literal["stop", "delete"] | None = None  # which of the two, if the cloud says
    ip: str | None = None
    disk_gb: int | None = None
    ssh: tuple[str, ...] = ()  # a command that logs in, without a trailing `--`
    hosts: tuple[Host, ...] = ()
    mark: Mark | None = None
    restarted_by_cloud: bool = False  # it was down, and the cloud's records show that nobody else started it

    @property
    def owner(self) -> str:
        return self.labels.get(OWNER_LABEL, "")

    def as_resource(self) -> "Resource":
        """For a machine that this journal has no row for."""
        return Resource(
            *(self.name, self.project, self.offering, "", dict(self.labels), self.created_at or 0),
            owner=self.owner,
            quiet_until=self.mark.keep_until if self.mark else None,
            **{name: getattr(self, name) for name in SEEN_FIELDS},
        )


class ResourceState(StrEnum):
    PENDING = "pending"
    HELD = "held"
    KEPT = "kept"
    SURPLUS = "surplus"
    GONE = "gone"


@dataclass(frozen=True, slots=True)
class Resource:
    """Something that may exist in a cloud because we asked. A kept one is a machine."""

    name: str
    project: str
    offering: Offering
    request_id: str  # of its create
    labels: Mapping[str, str] = field(default_factory=dict)
    created_at: float = 0.0
    id: int = 0
    hunt_id: int | None = None
    owner: str = ""
    state: ResourceState = ResourceState.PENDING
    operation: str | None = None  # of its create, once the cloud has answered
    sent_at: float = 0.0  # the latest send of its create
    create_over: bool = False
    doubtful: bool = False  # never handed over, but ran so long that someone may be using it
    index: int = 0  # among its hunt's machines, from 0; -1 once a replacement has it
    kept_at: float | None = None
    parked: bool = False  # it was stopped through this journal
    asked: Ask | None = None  # the latest, through any journal
    quiet_until: float | None = None  # no reminders before this
    gone_at: float | None = None
    # From the latest sighting:
    status: Status = Status.UNKNOWN
    cloud_id: str | None = None
    started_at: float | None = None
    stopped_at: float | None = None
    expires_at: float | None = None
    expiry_action: Literal["stop", "delete"] | None = None
    ip: str | None = None
    disk_gb: int | None = None
    ssh: tuple[str, ...] = ()
    hosts: tuple[Host, ...] = ()
    problem: str | None = None  # why the hunter cannot follow, mark, start, stop or delete it
    why_off: WhyOff | Literal[""] | None = None  # once it is down; empty if it left no record
    stays_on: StaysOn | None = None  # as its watcher last said
    team: bool = False  # another journal handed it over
    source_id: int | None = None  # the machine that an image is of, or the image that a copy boots from
    folder: str | None = None  # of a copy: its `first_name`, which paths on the disk still hold

    @property
    def condition(self) -> str | None:
        """In a word or two, why something that may be billing is not somebody's machine."""
        if self.state is ResourceState.KEPT:
            return None
        if self.state is ResourceState.SURPLUS:
            return "not deleted" if self.problem else "being deleted"
        if self.is_temporary:
            return "temporary"
        return "doubtful" if self.doubtful else "not handed over"

    @property
    def is_in_service(self) -> bool:
        """Whether it may be logged in to."""
        return self.state is (ResourceState.HELD if self.is_temporary else ResourceState.KEPT)

    @property
    def is_temporary(self) -> bool:
        """An image, or a machine with no GPU that reads one. It is never kept."""
        return self.offering.is_image or (self.source_id is not None and not self.offering.accelerator_count)

    @property
    def is_supervisor(self) -> bool:
        """It holds a journal and results, so only a delete by its name may take it."""
        return self.name.startswith(SUPERVISOR_NAME) and not self.offering.accelerator_count

    @property
    def stays_down(self) -> bool:
        """Whether only a person may start it."""
        return self.parked or self.is_asked_to("stop") or self.is_asked_to("delete")

    def is_asked_to(self, verb: Verb) -> bool:
        return self.asked is not None and self.asked.verb == verb

    @property
    def internal_ip(self) -> str | None:
        return self.hosts[0].internal_ip if self.hosts else None

    @property
    def is_pod(self) -> bool:
        return len(self.hosts) > 1

    @property
    def first_name(self) -> str:
        """Its name or, for a copy, that of the first machine to have had its disk."""
        return self.folder or self.name

    def host(self, number: int) -> "Resource":
        """For logging in to one host of a TPU pod. Each has a host key of its own, filed by `cloud_id`."""
        if not number:
            return self
        ssh = self.hosts[number].ssh if number < len(self.hosts) else ()
        return replace(self, ssh=ssh, cloud_id=f"{self.cloud_id}-{number}")

    def is_seen_in(self, sighting: Sighting) -> bool:
        """Whether a machine of this name is this one, rather than someone else's namesake."""
        if self.cloud_id is not None and (self.kept_at is not None or JOURNAL_LABEL not in self.labels):
            return sighting.cloud_id == self.cloud_id
        return sighting.labels.get(JOURNAL_LABEL) == self.labels.get(JOURNAL_LABEL)


@dataclass(frozen=True, slots=True)
class Source:
    """A stopped machine, and the image of its disk."""

    machine: Resource
    image: Resource


def names_and_zones(resources: Iterable[Resource]) -> str:
    """Enough for a person to find each in the cloud's console."""
    return ", ".join(f"{resource.name} ({resource.offering.zone})" for resource in resources)


def problems_of(resources: Iterable[Resource]) -> list[str]:
    """One sentence for each distinct problem, with the resources that have it."""
    groups: dict[str, list[Resource]] = {}
    for resource in resources:
        if resource.problem:
            groups.setdefault(resource.problem, []).append(resource)
    return [f"{names_and_zones(group)}: {problem}" for problem, group in groups.items()]


class Outcome(StrEnum):
    PENDING = "pending"
    QUEUED = "queued"  # the cloud has taken the create, and waits for capacity
    WITHDRAWN = "withdrawn"  # from that queue
    UNKNOWN = "unknown"
    WON = "won"
    DUPLICATE = "duplicate"
    STOCKOUT = "stockout"
    QUOTA = "quota"
    REJECTED = "rejected"
    ERROR = "error"

    @classmethod
    def of(cls, error: CloudError) -> "Outcome":
        quota = dict.fromkeys((Kind.QUOTA, Kind.QUOTA_LIMIT), cls.QUOTA)
        return {Kind.STOCKOUT: cls.STOCKOUT, Kind.REJECTED: cls.REJECTED, **quota}.get(error.kind, cls.ERROR)


@dataclass(frozen=True, slots=True)
class Attempt:
    """One create or start call on a resource."""

    id: int
    hunt_id: int
    zone: str
    name: str
    started_at: float
    ended_at: float | None
    outcome: Outcome
    detail: str


@dataclass(frozen=True, slots=True)
class ZoneRecord:
    """What an offering's attempts have shown. The weights fade with age, and are as of `at`."""

    hits: float = 0.0
    misses: float = 0.0
    at: float = 0.0


@dataclass(frozen=True, slots=True)
class CreateResult:
    """What one create's result adds to what is known of its offering."""

    record: ZoneRecord
    hit: bool
    took_s: float | None
