"""All that the simulated Compute Engine knows, as plain data."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from hunter import catalog

Json = dict[str, Any]

_SCARCE = ("h100", "h100-mega", "h200", "b200")
# By ZONE/GPU: whether there is capacity, and how long that takes to tell.
_SCRIPTED = {
    "asia-southeast1-a/l4": (False, 1.2),
    "asia-southeast1-b/l4": (True, 3.0),
    "asia-southeast1-c/l4": (True, 3.0),
}


def stamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True, slots=True)
class Delay:
    """A log-normal time."""

    median_s: float
    sigma: float = 0.0

    def at(self, deviations: float) -> float:
        return self.median_s * math.exp(self.sigma * deviations)


@dataclass(frozen=True, slots=True)
class Luck:
    """A zone misses `misses` times after each hit, and then hits with these odds."""

    odds: float
    misses: int = 0


def _luck() -> dict[str, Luck]:
    return {gpu.name: Luck(0.6, misses=2 if gpu.name in _SCARCE else 0) for gpu in catalog.gpus()}


@dataclass
class Settings:
    """A quick cloud where most requests succeed. L4s in Singapore always give a miss and two hits."""

    stockout: Delay = Delay(1.2, 0.3)
    success: Delay = Delay(3, 0.2)
    delete: Delay = Delay(1, 0.1)  # a stop too
    image: Delay = Delay(3)
    driver_s: float = 0  # from running until the reporter says that the driver works
    scripted: dict[str, tuple[bool, float]] = field(default_factory=_SCRIPTED.copy)
    luck: dict[str, Luck] = field(default_factory=_luck)  # by GPU, where nothing is scripted

    gpu_quota: float = 64  # of each GPU in each region
    region_quota: dict[str, float] = field(default_factory=lambda: {"asia-southeast1": 1024})  # in its place
    preemptible_quota: float = 1024  # while 0, Spot and Flex-start draw on the standard quota

    command_s: float = 30  # how long a command from Slack takes, and what comes of it
    command_code: int = 0
    command_output: str = "This machine is simulated, so nothing was executed.\n"
    operation_memory_s: float = 900  # then a finished operation and its request ID are forgotten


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


@dataclass
class State:
    seed: int
    settings: Settings
    counter: int = 0
    events: list[tuple[float, int, str, str, int]] = field(default_factory=list)  # a heap
    tries: dict[str, int] = field(default_factory=dict)  # by zone
    misses: dict[str, int] = field(default_factory=dict)  # in a row, by ZONE/GPU
    used: dict[str, float] = field(default_factory=dict)  # quota, by PLACE/METRIC
    machines: dict[str, Machine] = field(default_factory=dict)  # by ZONE/NAME
    images: dict[str, Image] = field(default_factory=dict)  # by name
    operations: dict[str, Operation] = field(default_factory=dict)
    operations_of: dict[str, list[str]] = field(default_factory=dict)  # by request ID and by target ID

    def booted_by(self, body: Json) -> Image | None:
        """The image that an insert names, if it is one of the project's own."""
        path = body["disks"][0]["initializeParams"].get("sourceImage", "")
        return self.images.get(path.rpartition("/")[2])
