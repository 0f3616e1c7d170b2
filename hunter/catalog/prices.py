"""List prices in USD per machine-hour, without disks. They are estimates, and None means unknown."""

from collections.abc import Mapping
from datetime import date
from functools import cache
from types import MappingProxyType
from typing import Literal

from hunter.catalog.accelerators import Tpu, find_gpu, find_tpu, rows, table
from hunter.catalog.hosts import Shape, find_shape, n1_size, n1_types, shapes
from hunter.model import IMAGE, Tier

PRICES_DATE = date(2026, 7, 30)
ESTIMATES = f"Google's prices are estimates without disks: list prices of {PRICES_DATE}, unless live."
Overrides = Mapping[str, float]  # by `ITEM[:TIER][@REGION]`, as in the config's [prices]
_HOURS_A_MONTH = 730
_DISK_USD_PER_GB_MONTH = {"pd-standard": 0.04, "pd-balanced": 0.10, "pd-ssd": 0.17, IMAGE: 0.05}
_NONE: Overrides = MappingProxyType({})


@cache
def price_table() -> dict[tuple[str, str], dict[Tier, float]]:
    """The published figures, by (item, region). An item has a row only where it is offered."""
    columns = {Tier.ON_DEMAND: "usd_per_hour", Tier.SPOT: "spot_usd_per_hour"}
    return {
        (row["item"], row["region"]): {tier: float(row[name]) for tier, name in columns.items() if row[name]}
        for row in rows("prices.csv")
    }


def price_item(name: str) -> str | None:
    """The spelling under which an override is looked up; None if no price is ever made from that item."""
    if gpu := find_gpu(name):
        return gpu.api_name if shapes(gpu.name)[0].attached else None
    if tpu := find_tpu(name):
        return tpu.name
    return name if find_shape(name) or n1_size(name) else None


def _override(item: str, region: str, tier: Tier, overrides: Overrides) -> float | None:
    key = item if tier is Tier.ON_DEMAND else f"{item}:{tier}"
    usd = overrides.get(f"{key}@{region}", overrides.get(key))
    if usd is None and tier is Tier.FLEX:
        return _override(item, region, Tier.ON_DEMAND, overrides)
    return usd


def price_source(item: str, region: str, tier: Tier, overrides: Overrides) -> Literal["table", "config"]:
    return "table" if _override(item, region, tier, overrides) is None else "config"


def _published(item: str, region: str, tier: Tier) -> float | None:
    # Flex-start is discounted by an amount that the sources do not give, so on demand bounds it.
    return price_table().get((item, region), {}).get(Tier.ON_DEMAND if tier is Tier.FLEX else tier)


def _n1_by_rates(item: str, region: str, tier: Tier) -> float | None:
    """Predefined N1 types are billed per vCPU and per GB, and two listed types give both rates."""
    standard, highmem = (_published(name, region, tier) for name in ("n1-standard-8", "n1-highmem-8"))
    if item not in n1_types() or standard is None or highmem is None:
        return None
    (base_vcpus, base_gb), (_, more_gb) = n1_types()["n1-standard-8"], n1_types()["n1-highmem-8"]
    per_gb = (highmem - standard) / (more_gb - base_gb)
    per_vcpu = (standard - base_gb * per_gb) / base_vcpus
    vcpus, ram_gb = n1_types()[item]
    return vcpus * per_vcpu + ram_gb * per_gb


def _e2_by_rates(item: str, region: str, tier: Tier) -> float | None:
    """A region's E2 rates stand to us-central1's as its N1 prices do."""
    e2 = table("shapes.toml")["e2"]
    here, base = (_published("n1-standard-8", place, tier) for place in (region, "us-central1"))
    if item not in e2["sizes"] or tier is not Tier.ON_DEMAND or here is None or base is None:
        return None
    vcpus, ram_gb = e2["sizes"][item]
    usd: float = vcpus * e2["usd_per_vcpu"] + ram_gb * e2["usd_per_gb"]
    return round(usd * here / base, 5)


def _item_price(item: str, region: str, tier: Tier, overrides: Overrides) -> float | None:
    for usd in (_override(item, region, tier, overrides), _published(item, region, tier)):
        if usd is not None:
            return usd
    return _n1_by_rates(item, region, tier) or _e2_by_rates(item, region, tier)


def price(
    shape: Shape, region: str, tier: Tier = Tier.ON_DEMAND, overrides: Overrides = _NONE
) -> float | None:
    """Of a whole machine, GPUs included."""
    host = _item_price(shape.machine_type, region, tier, overrides)
    if host is None or not shape.attached:
        return host
    gpu = find_gpu(shape.accelerator)
    each = _item_price(gpu.api_name, region, tier, overrides) if gpu else None
    return None if each is None else round(host + each * shape.accelerator_count, 5)


def tpu_price(
    tpu: Tpu, region: str, tier: Tier = Tier.ON_DEMAND, overrides: Overrides = _NONE
) -> float | None:
    """Of a whole node. Only overrides vary by region."""
    if (usd := _override(tpu.name, region, tier, overrides)) is not None:
        return usd
    return tpu.spot_usd_per_hour if tier is Tier.SPOT else tpu.usd_per_hour


def disk_price(gb: int, disk_type: str | None) -> float:
    """Of Compute Engine's disks, at US rates. Any other type, or an unknown one, counts as pd-balanced."""
    rates = _DISK_USD_PER_GB_MONTH
    return gb * rates.get(disk_type or "", rates["pd-balanced"]) / _HOURS_A_MONTH
