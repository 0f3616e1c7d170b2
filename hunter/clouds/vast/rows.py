"""Reading the fields that offers and instances share. Hosts write some of them, so none is trusted."""

import math
import re
from collections.abc import Mapping
from typing import Any

from hunter.catalog import Gpu, gpus
from hunter.model import Offering, Tier

NAME = "vast"
Row = Mapping[str, Any]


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
