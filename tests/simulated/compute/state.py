"""How the tests' Compute Engine can be made to behave, and what it keeps for them."""

from dataclasses import dataclass, field

from hunter.demo.compute import state
from hunter.demo.compute.state import Delay, Json, Luck
from tests.simulated.truth import Created


@dataclass
class Settings(state.Settings):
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


@dataclass
class State(state.State):
    settings: Settings
    zones: list[str] | None = None  # None: all in the catalogue
    gpus: list[str] | None = None
    stock: dict[str, int] = field(default_factory=dict)
    queues: dict[str, list[str]] = field(default_factory=dict)  # Flex-start machines, by zone
    writes: dict[str, tuple[int, int]] = field(default_factory=dict)  # by region: the minute, how many
    imaged_at: dict[str, list[float]] = field(default_factory=dict)  # in the last hour, by ZONE/NAME
    history: dict[str, Created] = field(default_factory=dict)  # by machine ID
    stocked: set[str] = field(default_factory=set)  # the IDs of the machines that hold some stock
