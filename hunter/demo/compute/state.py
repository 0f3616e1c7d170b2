"""All that the simulated Compute Engine knows, as plain data."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from hunter.demo.truth import Created

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Delay:
    """A log-normal time."""

    median_s: float
    sigma: float = 0.0

    def at(self, deviations: float) -> float:
        return self.median_s * math.exp(self.sigma * deviations)


@dataclass(frozen=True, slots=True)
class Luck:
    """A zone with no set stock misses `misses` times after each hit, and then hits with these odds."""

    odds: float
    misses: int = 0


@dataclass(slots=True)
class Settings:
    """How the cloud behaves. Change any of it at any time."""

    stockout: Delay = Delay(10, 0.45)
    success: Delay = Delay(40, 0.25)
    delete: Delay = Delay(30, 0.3)  # a stop too
    image: Delay = Delay(420, 0.2)
    driver_s: float = 30  # from running until the reporter says that the driver works

    # Capacity, where `set_stock` was never called for the zone. With neither, it is stocked out.
    scripted: dict[str, tuple[bool, float]] = field(default_factory=dict)  # ZONE/GPU: whether, how long
    luck: dict[str, Luck] = field(default_factory=dict)  # by GPU
    hints: bool = False  # stockouts carry `zonesAvailable`
    spot_life: Delay | None = None  # None: until `preempt`
    spot_prices: dict[str, float] = field(default_factory=dict)  # by region; elsewhere the history is empty
    preempt_during_create: float = 0.0  # the odds, for Spot

    gpu_quota: float = 64  # of each GPU in each region
    region_quota: dict[str, float] = field(default_factory=dict)  # in place of `gpu_quota`
    preemptible_quota: float = 0  # while 0, Spot and Flex-start draw on the standard quota
    global_quota: float | None = None  # GPUS_ALL_REGIONS
    other_quota: dict[str, float] = field(default_factory=dict)  # CPUS, SSD_TOTAL_GB or IN_USE_ADDRESSES
    quota_listed: bool = True  # False: GPU quotas bind, but no read shows them
    listed_quota: float | None = None  # what a region's list shows for each GPU, whatever binds
    writes_per_minute: int | None = None  # in each region

    api_enabled: bool = True
    denied: list[str] = field(default_factory=list)  # permissions, such as compute.instances.delete
    policies: list[str] = field(default_factory=list)  # constraints, such as compute.vmExternalIpAccess
    distrusts_own_images: bool = False  # compute.trustedImageProjects
    allowed_regions: list[str] | None = None  # gcp.resourceLocations
    network: str = "default"  # or projects/HOST/global/networks/NAME
    subnet_regions: list[str] | None = None  # makes the network custom-mode
    nat_regions: list[str] = field(default_factory=list)
    ssh_from: str | None = "0.0.0.0/0"  # the firewall's rule
    os_login: bool = False
    account: str = ""  # whom calls are taken to come from
    guest_script: bool = False  # whether machines switch themselves off, as the reporter would
    command_s: float = 30  # how long a command from Slack takes, and what comes of it
    command_code: int = 0
    command_output: str = "This machine is simulated, so nothing was executed.\n"
    ops_agent: bool = True  # whether Monitoring has GPU figures
    retired_images: list[str] = field(default_factory=list)  # families or images
    reservations: dict[str, str] = field(default_factory=dict)  # the zone of each
    reserved: dict[str, Json] = field(default_factory=dict)  # more of a reservation's fields, by its name

    unreachable: list[str] = field(default_factory=list)  # zones
    list_delay_s: float = 0.0  # a new machine is missing from lists for this long
    page_size: int = 500
    operation_memory_s: float = 86400  # then a finished operation and its request ID are forgotten
    delete_while_creating: bool = True  # False: refused as not ready
    # How many operations of each type (insert, stop, delete, image) are yet to fail, leaving their target.
    internal_errors: dict[str, int] = field(default_factory=dict)
    keep_history: bool = True


@dataclass(slots=True)
class Use:
    since: float
    gpu_percent: list[float]  # the last figure serves for any further GPUs
    cpu_percent: float
    logged_in: bool = False

    @property
    def gpu_busy(self) -> bool:
        return max(self.gpu_percent) >= 5

    @property
    def cpu_busy(self) -> bool:
        return self.cpu_percent >= 10


@dataclass(slots=True)
class Machine:
    id: str
    name: str
    zone: str
    project: str | None  # None is in every project
    gpu: str
    gpu_count: int
    local_ssd: bool
    body: Json  # as it was sent
    created_at: float
    status: str = "PROVISIONING"
    turn: int = 0  # of its latest status; events of earlier turns are void
    operation: str | None = None  # the insert or start under way
    waiting: list[str] = field(default_factory=list)  # the deletes or stops under way
    doomed: bool = False
    has_stock: bool = False
    holds: dict[str, float] = field(default_factory=dict)  # quota, by PLACE/METRIC
    draws: list[float] = field(default_factory=lambda: [0.0] * 6)
    started_at: float | None = None
    stopped_at: float | None = None
    uses: list[Use] = field(default_factory=list)
    driver_works: bool = True
    claimed: bool = False  # it has been marked or used
    protected: bool = False  # against deletion
    off_record: str | None = None
    command_at: float | None = None  # when it was sent a command
    cancel_at: float | None = None  # and told to end it
    published: str | None = None  # in place of the reporter's own report

    @property
    def key(self) -> str:
        return f"{self.zone}/{self.name}"

    @property
    def scheduling(self) -> Json:
        scheduling: Json = self.body.get("scheduling", {})
        return scheduling

    @property
    def model(self) -> str:
        return str(self.scheduling.get("provisioningModel", "STANDARD"))

    @property
    def fixed_end(self) -> float | None:
        until = self.scheduling.get("terminationTime")
        return datetime.fromisoformat(until).timestamp() if until else None

    @property
    def run_for_s(self) -> float:
        """From its last start; 0 for no limit."""
        if self.fixed_end is not None:
            return max(0.001, self.fixed_end - (self.started_at or self.created_at))
        return int(self.scheduling.get("maxRunDuration", {}).get("seconds", 0))


@dataclass(slots=True)
class Image:
    """One of the project's own."""

    id: str
    name: str
    project: str
    body: Json  # as it was sent
    source: str  # its machine's ZONE/NAME
    disk_gb: int
    created_at: float
    status: str = "PENDING"
    operation: str = ""  # the insert or delete under way
    zone: str = ""  # its operations are global


@dataclass(slots=True)
class Operation:
    name: str
    type: str
    project: str
    zone: str
    target: str
    target_id: str
    at: float
    request_id: str | None = None
    user: str = ""
    due: float | None = None
    ended_at: float | None = None
    error: tuple[int, Json] | None = None


@dataclass(slots=True)
class State:
    seed: int
    settings: Settings
    zones: list[str] | None = None  # None: all in the catalogue
    gpus: list[str] | None = None
    counter: int = 0
    events: list[tuple[float, int, str, str, int]] = field(default_factory=list)  # a heap
    stock: dict[str, int] = field(default_factory=dict)
    queues: dict[str, list[str]] = field(default_factory=dict)  # Flex-start machines, by zone
    tries: dict[str, int] = field(default_factory=dict)  # by zone
    misses: dict[str, int] = field(default_factory=dict)  # in a row, by ZONE/GPU
    used: dict[str, float] = field(default_factory=dict)  # quota, by PLACE/METRIC
    writes: dict[str, tuple[int, int]] = field(default_factory=dict)  # by region: the minute, how many
    machines: dict[str, Machine] = field(default_factory=dict)  # by ZONE/NAME
    images: dict[str, Image] = field(default_factory=dict)  # by name
    imaged_at: dict[str, list[float]] = field(default_factory=dict)  # in the last hour, by ZONE/NAME
    operations: dict[str, Operation] = field(default_factory=dict)
    operations_of: dict[str, list[str]] = field(default_factory=dict)  # by request ID and by target ID
    history: dict[str, Created] = field(default_factory=dict)  # by machine ID
