"""Compute Engine machine types that carry GPUs, and plain ones."""

import re
from dataclasses import dataclass
from functools import cache

from hunter.catalog.accelerators import table
from hunter.errors import UsageError
from hunter.model import NO_GPU, Choice, Tier
from hunter.support.text import did_you_mean, either, quote


@dataclass(frozen=True, slots=True)
class Shape:
    """A host and its GPUs."""

    machine_type: str
    accelerator: str  # the short name
    accelerator_count: int
    vcpus: int
    ram_gb: float
    disk_types: tuple[str, ...]  # that it can boot from
    nic_type: str | None = None  # None leaves it to the cloud
    local_ssd_gb: int = 0
    tiers: tuple[Tier, ...] = tuple(Tier)  # that are sold without a reservation
    reservable: bool = True
    attached: bool = False  # an N1 host: the create must name the GPUs in `guestAccelerators`

    @property
    def disk_type(self) -> str:
        """The default boot disk."""
        return self.disk_types[0]

    @property
    def needs_cpu_quota(self) -> bool:
        return self.attached or self.choice == NO_GPU

    @property
    def choice(self) -> Choice:
        return Choice(self.accelerator, self.accelerator_count)


@cache
def _built_in() -> dict[str, Shape]:
    return {
        name: Shape(
            name,
            series["accelerator"],
            count,
            vcpus,
            ram_gb,
            disk_types=tuple(series["disk_types"]),
            nic_type=series.get("nic_type"),
            local_ssd_gb=0 if name.endswith("-nolssd") else count * series.get("local_ssd_gb_per_gpu", 0),
            tiers=tuple(map(Tier, series.get("tiers", Tier))),
            reservable=series.get("reservable", True),
        )
        for series in table("shapes.toml")["series"]
        for name, count, vcpus, ram_gb in series["machines"]
    }


@cache
def n1_types() -> dict[str, tuple[int, float]]:
    """(vCPUs, RAM in GB) of each predefined N1 type."""
    return {
        f"n1-{family}-{vcpus}": (vcpus, round(vcpus * row["gb_per_vcpu"], 2))
        for family, row in table("shapes.toml")["n1"]["families"].items()
        for vcpus in row["vcpus"]
    }


def n1_size(machine_type: str) -> tuple[int, float] | None:
    """(vCPUs, RAM in GB) of a predefined or custom (`custom-6-23040`) N1 type; None for any other."""
    match = re.fullmatch(r"(?:n1-)?custom-([1-9][0-9]?)-([1-9][0-9]{2,5})(-ext)?", machine_type)
    if not match:
        return n1_types().get(machine_type)
    vcpus, ram_mb = int(match[1]), int(match[2])
    gb_per_vcpu = ram_mb / 1024 / vcpus
    legal = (vcpus == 1 or vcpus % 2 == 0) and ram_mb % 256 == 0 and gb_per_vcpu >= 0.9
    return (vcpus, ram_mb / 1024) if legal and (match[3] or gb_per_vcpu <= 6.5) else None


@cache
def n1_limits() -> dict[Choice, tuple[int, int]]:
    """The most vCPUs and GB of RAM that a host may have, for each way to attach GPUs."""
    return {Choice(gpu, n): (vcpus, gb) for gpu, n, _, vcpus, gb in table("shapes.toml")["n1"]["attached"]}


def _on_n1(choice: Choice, machine_type: str) -> Shape:
    if (size := n1_size(machine_type)) is None:
        raise UsageError(
            f"The {choice.accelerator} attaches to N1 hosts only, and {quote(machine_type)} is not one."
            f"{did_you_mean(machine_type, n1_types())} Or leave out --machine-type.",
            typed=machine_type,
        )
    most_vcpus, most_gb = n1_limits()[choice]
    if size[0] > most_vcpus or size[1] > most_gb:
        raise UsageError(
            f"{choice.accelerator}:{choice.count} allows at most {most_vcpus} vCPUs and {most_gb} GB, and "
            f"{machine_type} has {size[0]} and {size[1]:g}. Choose a smaller host or more GPUs."
        )
    disk_types = tuple(table("shapes.toml")["n1"]["disk_types"])
    return Shape(machine_type, choice.accelerator, choice.count, *size, disk_types, attached=True)


@cache
def shapes(accelerator: str | None = None) -> tuple[Shape, ...]:
    """Every built-in shape and each default N1 one, of one GPU or all. A count's default comes first."""
    attached = (_on_n1(Choice(gpu, n), host) for gpu, n, host, *_ in table("shapes.toml")["n1"]["attached"])
    return tuple(s for s in (*_built_in().values(), *attached) if accelerator in (None, s.accelerator))


def find_shape(machine_type: str) -> Shape | None:
    """The shape of a machine type that has its GPUs built in."""
    return _built_in().get(machine_type)


def not_reservable(shape: Shape) -> UsageError:
    name = shape.accelerator
    least = min(each.accelerator_count for each in shapes(name) if each.reservable)
    return UsageError(
        f"{name}:{shape.accelerator_count} cannot be reserved. Ask for {name}:{least}, --spot or --flex."
    )


def plain_types() -> list[str]:
    """The types with no GPU whose prices are known."""
    return [*table("shapes.toml")["e2"]["sizes"], *n1_types()]


def _plain(machine_type: str) -> Shape:
    """Whether the type exists is for the cloud to say."""
    if find_shape(machine_type):
        raise UsageError(f"{machine_type} has GPUs. Choose a machine type with none, such as e2-small.")
    size = machine_type.rpartition("-")[2]
    vcpus = int(size) if size.isdecimal() and "custom" not in machine_type else 1
    disk_types = tuple(table("shapes.toml")["n1"]["disk_types"])
    return Shape(machine_type, NO_GPU.accelerator, 0, vcpus, 0, disk_types, tiers=(Tier.ON_DEMAND,))


def shape_for(choice: Choice, machine_type: str | None = None) -> Shape:
    """The host for a GPU and count. Raises `UsageError`, naming what would work."""
    if choice == NO_GPU:
        return _plain(machine_type or "e2-small")
    name = choice.accelerator
    if not shapes(name):
        raise UsageError(f"Compute Engine has no machine with {quote(name)}.")
    fitting = [shape for shape in shapes(name) if shape.accelerator_count == choice.count]
    if not fitting:
        counts = sorted({shape.accelerator_count for shape in shapes(name)})
        raise UsageError(
            f"No machine has {choice.count} {name} GPUs: the counts are {', '.join(map(str, counts))}. "
            "For several machines, use --count.",
            field="choices",
        )
    if machine_type is None:
        return fitting[0]
    if fitting[0].attached:
        return _on_n1(choice, machine_type)
    if (shape := find_shape(machine_type)) and shape in fitting:
        return shape
    series = fitting[0].machine_type.partition("-")[0].upper()
    has = f", which has {shape.accelerator}:{shape.accelerator_count}" if shape else ""
    raise UsageError(
        f"{name}:{choice.count} does not run on {quote(machine_type)}{has}. It comes built into {series} "
        f"machines: use {either(s.machine_type for s in fitting)}, or leave out --machine-type."
    )
