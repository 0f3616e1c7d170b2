"""What someone asked for, and the ways to fill it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Literal, Self

NO_SERVICE_ACCOUNT = "none"
IMAGE = "image"  # the machine type of an offering that is an image of a disk
PRICE_MARGIN = 0.03  # prices that are closer than this count as the same


class Tier(StrEnum):
    ON_DEMAND = "on-demand"
    FLEX = "flex"
    SPOT = "spot"


@dataclass(frozen=True, slots=True)
class Choice:
    """One acceptable accelerator, by short name (`l4`, `tpu-v3-8`, `any`), and how many per machine."""

    accelerator: str
    count: int = 1


NO_GPU = Choice("none", 0)  # a plain machine, for the hunter's own use. The grammar has no word for it


@dataclass(frozen=True, slots=True)
class Move:
    """Of a request whose machines boot from copies of other machines' disks."""

    zone: str  # the originals', which is left out
    last: tuple[str, ...] = ()  # zones to try only once the others have missed
    job_id: int | None = None  # unless a person asked


@dataclass(frozen=True, slots=True)
class Request:
    """What someone asked for, with presets expanded. None means the configured default."""

    choices: tuple[Choice, ...]
    places: tuple[str, ...] = ()
    count: int = 1
    tiers: tuple[Tier, ...] = (Tier.ON_DEMAND,)
    machine_type: str | None = None
    max_price: float | None = None
    run_for_s: int | None = None
    then: Literal["stop", "delete"] = "stop"
    idle_stop_s: int | None = None  # 0 is never
    timeout_s: int | None = None
    once: bool = False
    parallel: Literal["auto", "all"] | int = "auto"
    prefer: Literal["cheap", "fast"] = "cheap"
    same_zone: bool = False
    keep_alive: bool = False
    name: str | None = None
    image: str | None = None
    disk_gb: int | None = None
    disk_type: str | None = None
    reservation: str | None = None
    query: str | None = None
    order: str | None = None
    service_account: str | None = None
    owner: str | None = None
    key: str | None = None
    local_key: bool = field(default=False, kw_only=True)  # a row's name, which other journals have too
    metadata: tuple[tuple[str, str], ...] = ()
    startup_script: str | None = None  # a path
    script_text: str | None = field(default=None, repr=False)  # of that file, if it is on another computer
    on_ready: str | None = None
    via: str | None = None  # the computer that is to run it, if a preset names one
    command: str | None = field(default=None, repr=False)  # shell text that each machine runs by itself, once
    slack_preset: str | None = None  # whose script and metadata apply; they are read from the config
    job_preset: str | None = None  # likewise, for a job's options
    move: Move | None = None

    @property
    def has_secrets(self) -> bool:
        """Whether it has what its machines need and the journal does not keep."""
        return bool(self.metadata or self.startup_script)

    def public(self) -> Self:
        """The part that is journalled and shown. Metadata and hooks may hold secrets."""
        return replace(
            self,
            owner=None,
            key=None,
            local_key=False,
            metadata=(),
            startup_script=None,
            script_text=None,
            on_ready=None,
            via=None,
            job_preset=None,
        )

    def goal(self) -> Self:
        """What is wanted, without how hard to try: equal goals make the same request."""
        return replace(self.public(), timeout_s=None, once=False, parallel="auto", prefer="cheap")

    def rank(self, choice: Choice, tier: Tier) -> int:
        """Where an alternative stands in the user's order, from 0: accelerators first, then tiers."""
        return self.choices.index(choice) * len(self.tiers) + self.tiers.index(tier)


@dataclass(frozen=True, slots=True)
class Order:
    """All that a create needs besides its resource. Lives in memory only, as parts may be secret."""

    request: Request
    script: str | None = field(default=None, repr=False)  # the startup script's text, with LF line ends
    ssh_keys: tuple[str, ...] = ()  # the owner's, each `user:public-key`
    own_key: str | None = None  # this computer's public key, if it works on behalf of another
    os_login: bool | None = None  # overrides the config
    until: float | None = None  # when --for runs out, for a machine that will be restarted if preempted

    def with_own_key(self, keys: Sequence[str]) -> tuple[str, ...]:
        """Of `user:public-key` lines. A plain login is made as the first one's user."""
        if not (keys and self.own_key):
            return tuple(keys)
        return (*keys, f"{keys[0].partition(':')[0]}:{self.own_key}")


@dataclass(frozen=True)
class Offering:
    """One way to fill a request."""

    provider: str
    zone: str
    region: str
    machine_type: str
    accelerator: str
    accelerator_count: int
    tier: Tier = Tier.ON_DEMAND
    usd_per_hour: float | None = None
    rank: int = 0  # Request.rank: a higher one waits until the lower ones have missed
    preference: int = 0  # the user's order within a rank, such as a marketplace's sort order
    needs: tuple[tuple[str, float], ...] = ()  # (Quota.key, units) that one machine takes
    listed: bool = False  # one particular machine that a marketplace shows as free now
    local_ssd: bool = False  # lost when the machine stops
    details: tuple[tuple[str, str], ...] = ()  # the provider's own notes, journalled with the resource
    price_source: Literal["table", "config", "live"] = "table"
    stops_when_idle: bool = False  # the machine can enforce --idle-stop
    deletes_unclaimed: bool = False  # a stop is not enough, or not possible, so it deletes itself
    unclaimed_s: int | None = None  # it switches itself off after this long with no mark and no use
    idle_stop_s: int | None = None  # and after this long with no use, once it is marked
    spares_ssd: bool = False  # but not for idleness while its local SSD holds files
    run_for_s: int | None = None  # it is stopped or deleted after running this long

    def limited(self, request: Request, idle_stop_s: int | None) -> Self:
        """With the limits of a hunt's machines. An idle stop that nobody typed must cost no data."""
        idle_stop_s = idle_stop_s if self.stops_when_idle else None
        spares_ssd = bool(idle_stop_s and self.local_ssd and not request.idle_stop_s)
        run_for_s = request.run_for_s or self.run_for_s
        return replace(self, idle_stop_s=idle_stop_s, spares_ssd=spares_ssd, run_for_s=run_for_s)

    @cached_property
    def shape(self) -> str:
        """The same in every zone that offers this kind of machine."""
        return f"{self.provider}/{self.machine_type}/{self.accelerator}:{self.accelerator_count}/{self.tier}"

    @cached_property
    def key(self) -> str:
        return f"{self.shape}/{self.zone}"

    @property
    def is_image(self) -> bool:
        return self.machine_type == IMAGE

    @property
    def queues(self) -> bool:
        """Whether a create waits for capacity instead of failing."""
        return self.tier is Tier.FLEX

    def beats(self, other: "Offering", margin: float = PRICE_MARGIN) -> bool:
        """Whether it is earlier in the user's order, or else clearly cheaper. No price counts as dear."""
        if self.rank != other.rank or self.usd_per_hour is None:
            return self.rank < other.rank
        theirs = math.inf if other.usd_per_hour is None else other.usd_per_hour
        return self.usd_per_hour * (1 + margin) < theirs


@dataclass(frozen=True, slots=True)
class Offer:
    """One machine that a marketplace has for rent."""

    id: int
    accelerator: str
    accelerator_count: int
    usd_per_hour: float  # disk included
    machine_id: int
    country: str
    gpu_ram_gb: float | None
    cpus: float | None
    ram_gb: float | None
    dlperf: float | None
    dlperf_per_usd: float | None
    reliability: float | None
    cuda: float | None
    down_mbps: float | None
    up_mbps: float | None


@dataclass(frozen=True, slots=True)
class Skipped:
    """A place left out of a hunt, and why."""

    place: str
    reason: str
    for_quota: bool = False


@dataclass(frozen=True, slots=True)
class Quota:
    """One reading of one limit."""

    key: str  # unique across providers
    metric: str  # as the cloud's console names it
    place: str  # a region, or "global"
    limit: float
    usage: float
    read_at: float  # Clock.monotonic() when the read was sent
    accelerator: str | None = None  # the short name, if it limits just one


@dataclass(frozen=True, slots=True)
class Survey:
    """How a request could be filled right now."""

    offerings: tuple[Offering, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    quotas: tuple[Quota, ...] = ()
    notes: tuple[str, ...] = ()  # worth knowing before spending money
    quota_fix: str = ""  # how to get more
