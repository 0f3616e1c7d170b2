"""One row of a search, and whether it really passes the search's filters."""

import operator
from typing import Any

from hunter.clouds.vast import rows
from hunter.clouds.vast.query import Filters, driver_number
from hunter.clouds.vast.rows import Row, number
from hunter.model import Offer

_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_VITAL = ("dph_total", "geolocation", "gpu_name", "num_gpus")


def offer_of(row: Row) -> Offer:
    def gb(field: str) -> float | None:
        return None if (mb := number(row, field)) is None else round(mb / 1024, 1)

    return Offer(
        id=int(row["id"]),
        accelerator=rows.accelerator(row),
        accelerator_count=int(number(row, "num_gpus") or 1),
        usd_per_hour=row["dph_total"],
        machine_id=int(row["machine_id"]),
        country=rows.country(row),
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
            return rows.country(row) or None
        case "driver_version":
            return driver_number(rows.text(row, field))
        case "verified" if "verification" in row:
            return rows.text(row, "verification") == "verified"
        case "datacenter" if "hosting_type" in row:
            return row["hosting_type"] == 1
    return rows.text(row, field) if isinstance(row.get(field), str) else row.get(field)


def _holds(value: Any, op: str, wanted: Any) -> bool:
    if op in ("in", "notin"):
        return any(_holds(value, "eq", one) for one in wanted) == (op == "in")
    try:
        value, wanted = float(value), float(wanted)
    except (TypeError, ValueError):
        value, wanted = str(value).lower(), str(wanted).lower()
    return bool(_ORDERINGS[op](value, wanted)) if op in _ORDERINGS else (value == wanted) == (op == "eq")
