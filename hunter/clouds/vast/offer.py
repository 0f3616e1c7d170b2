"""One row of a search, and whether it really passes the search's filters."""

import math
import re
from collections.abc import Mapping
from operator import eq, ge, gt, le, lt, ne
from typing import Any

from hunter.catalog import Gpu, gpus
from hunter.clouds.vast.query import Filters, driver_number
from hunter.model import Offer, Offering, Tier

NAME = "vast"
Row = Mapping[str, Any]
_COMPARE = {"eq": eq, "neq": ne, "gt": gt, "gte": ge, "lt": lt, "lte": le}
_VITAL = ("dph_total", "geolocation", "gpu_name", "num_gpus")


def number(row: Row, field: str) -> float | None:
    """None if the figure is missing, negative or no number."""
    value = row.get(field)
    return float(value) if isinstance(value, int | float) and 0 <= value < math.inf else None


def text(row: Row, field: str, limit: int = 300) -> str:
    """One line of printable characters."""
    value = row.get(field)
    printable = (c if c.isprintable() else " " for c in value[:limit]) if isinstance(value, str) else ""
    return " ".join("".join(printable).split())


def country(row: Row) -> str:
    """The code in `Washington, US`; empty if there is none."""
    code = text(row, "geolocation").rpartition(",")[2].strip().upper()
    return code if re.fullmatch("[A-Z]{2}", code) else ""


def accelerator(row: Row) -> str:
    """The catalogue's short name, or else one of the same style, such as rtx-4090."""
    name, ram_mb = text(row, "gpu_name", 40), number(row, "gpu_ram") or 0

    def fits(gpu: Gpu) -> bool:
        sized = (gpu.vast_min_ram_mb or 0) <= ram_mb <= (gpu.vast_max_ram_mb or math.inf)
        return sized and name in gpu.vast_names

    return next((gpu.name for gpu in gpus() if fits(gpu)), _slug(name))


def offering(row: Row, tier: Tier) -> Offering:
    count = int(number(row, "num_gpus") or 1)
    return Offering(
        provider=NAME,
        zone=f"{NAME}-{number(row, 'machine_id') or 0:.0f}",
        region=country(row) or "unknown",
        machine_type=f"{_slug(text(row, 'gpu_name', 40))}-x{count}",
        accelerator=accelerator(row),
        accelerator_count=count,
        tier=tier,
        usd_per_hour=number(row, "dph_total"),
        listed=True,
        price_source="live",
    )


def _slug(name: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", name.lower())) or "unknown"


def offer_of(row: Row) -> Offer:
    def gb(field: str) -> float | None:
        mb = number(row, field)
        return None if mb is None else round(mb / 1024, 1)

    return Offer(
        id=int(row["id"]),
        accelerator=accelerator(row),
        accelerator_count=int(number(row, "num_gpus") or 1),
        usd_per_hour=row["dph_total"],
        machine_id=int(row["machine_id"]),
        country=country(row),
        gpu_ram_gb=gb("gpu_ram"),
        cpus=number(row, "cpu_cores_effective"),
        ram_gb=gb("cpu_ram"),
        dlperf=number(row, "dlperf"),
        dlperf_per_usd=number(row, "dlperf_per_dphtotal"),
        reliability=number(row, "reliability"),
        cuda=number(row, "cuda_max_good"),
        down_mbps=number(row, "inet_down"),
        up_mbps=number(row, "inet_up"),
    )


def is_offer(row: object) -> bool:
    needed = ("id", "machine_id", "dph_total")
    return isinstance(row, dict) and all(number(row, field) is not None for field in needed)


def passes(row: Row, filters: Filters) -> bool:
    """A field that the row does not show is taken on trust, unless it is the price, the place or the GPUs."""
    for field, tests in filters.items():
        if (value := _as_searched(row, field)) is None:
            if field in _VITAL:
                return False
        elif not all(_holds(value, op, wanted) for op, wanted in tests.items()):
            return False
    return True


def _as_searched(row: Row, field: str) -> Any:
    """Replies do not spell every field as filters do."""
    match field:
        case "geolocation":
            return country(row) or None
        case "driver_version":
            return driver_number(text(row, field))
        case "verified" if "verification" in row:
            return text(row, "verification") == "verified"
        case "datacenter" if "hosting_type" in row:
            return row["hosting_type"] == 1
    return text(row, field) if isinstance(row.get(field), str) else row.get(field)


def _holds(value: Any, op: str, wanted: Any) -> bool:
    if op == "in":
        return any(_holds(value, "eq", one) for one in wanted)
    if op == "notin":
        return not _holds(value, "in", wanted)
    try:
        value, wanted = float(value), float(wanted)
    except (TypeError, ValueError):
        value, wanted = str(value).lower(), str(wanted).lower()
    return bool(_COMPARE[op](value, wanted))
