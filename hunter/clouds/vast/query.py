"""Vast.ai's query language and order strings.

What the makers' `vastai` parser accepts gives the same filters here. What it would misread or drop in
silence, which can lose a price cap, is understood or refused.
"""

import difflib
import re
from collections.abc import Collection, Iterator
from typing import Any

from hunter.errors import UsageError

Filters = dict[str, dict[str, Any]]  # field -> operator -> value, as sent

_LONGEST = 2000
_DEFAULTS = {"verified": True, "external": False, "rentable": True}
_ALIASES = {
    "dph": "dph_total",
    "cuda_vers": "cuda_max_good",
    "dlperf_usd": "dlperf_per_dphtotal",
    "flops_usd": "flops_per_dphtotal",
    "display_active": "gpu_display_active",
}
_FLAGS = {*_DEFAULTS, "datacenter", "gpu_display_active", "has_avx", "rented", "static_ip", "vms_enabled"}
_TEXTS = {"cpu_arch", "geolocation", "gpu_arch", "gpu_name", "mobo_name", "ubuntu_version", "verification"}
_NUMBERS = """
    bw_nvlink cluster_id compute_cap cpu_cores cpu_cores_effective cpu_ghz cpu_ram cuda_max_good
    direct_port_count disk_bw disk_space dlperf dlperf_per_dphtotal dph_base dph_total driver_version duration
    flops_per_dphtotal gpu_frac gpu_max_power gpu_max_temp gpu_mem_bw gpu_ram gpu_total_ram host_id id
    inet_down inet_down_cost inet_up inet_up_cost machine_id min_bid num_gpus pci_gen pcie_bw reliability
    reliability2 storage_cost total_flops
"""
_FIELDS = {*_FLAGS, *_TEXTS, *_NUMBERS.split()}
# Written in GB and days, sent in MB and seconds.
_FACTORS = {"gpu_ram": 1000, "gpu_total_ram": 1000, "cpu_ram": 1000, "duration": 86400}
_SYMBOLS = {"=": "eq", "==": "eq", "!=": "neq", ">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}
_SPELLINGS = _SYMBOLS | {"noteq": "neq", "nin": "notin"}
_CLAUSE = re.compile(
    r"""(?P<field>[a-z0-9_]+)
        (?:\s*(?P<symbol>==|!=|>=|<=|=|>|<)\s* | \s+(?P<word>(?:not\s*)?(?:eq|in)|neq|nin|[gl]te?)\s+)
        (?P<value>\[[^][]*\] | "[^"]+" | '[^']+' | [^][\s,"'=<>!]+)
        (?:[\s,]+|\Z)""",
    re.VERBOSE | re.IGNORECASE,
)
_ITEM = re.compile(r"""\s*("[^"]+"|'[^']+'|[^,"'=<>!]+)\s*(?:,|\Z)""")
_NUMBER = re.compile(r"-?(?:[0-9]{1,15}\.?[0-9]{0,15}|\.[0-9]{1,15})(?:e-?[0-9]{1,2})?")


def parse_query(text: str) -> Filters:
    """The filters for `text`, the default ones included."""
    filters: Filters = {field: {"eq": value} for field, value in _DEFAULTS.items()}
    written: set[tuple[str, str]] = set()
    for field, op, value in _clauses(text):
        if value.lower() in ("any", "*", "?"):
            if op != "eq":
                raise UsageError(f"To lift the filter on {field}, write {field}=any.")
            filters.pop(field, None)
            continue
        op, parsed = _test(field, op, value)
        if (field, op) in written:
            raise UsageError(f"The query tests {field} twice in the same way. Keep one of the two.")
        written.add((field, op))
        filters.setdefault(field, {})[op] = parsed
    return filters


def mentions(text: str, field: str) -> bool:
    return any(named == field for named, _, _ in _clauses(text))


def parse_order(text: str) -> list[list[str]]:
    """`num_gpus,dph-` as [field, direction] pairs. No order means Vast.ai's own score, best first."""
    order = []
    for part in filter(None, map(str.strip, _bounded(text, "order").split(","))):
        if not re.fullmatch(r"[+-]\w+|\w+[+-]?", part):
            raise UsageError(f"Cannot read the order {part[:40]!r}. Write it as in dlperf_usd-,dph+.")
        order.append([_field(part.strip("+-"), {*_FIELDS, "score"}), "desc" if "-" in part else "asc"])
    return order or [["score", "desc"]]


def driver_number(version: str) -> int | None:
    """535.86.05 as 535086005, which is how searches compare drivers."""
    parts = re.fullmatch(r"([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})", version)
    return int("".join(part.zfill(3) for part in parts.groups())) if parts else None


def _bounded(text: str, what: str) -> str:
    if len(text) > _LONGEST:
        raise UsageError(f"The {what} has {len(text)} characters. The most is {_LONGEST}.")
    return text


def _clauses(text: str) -> Iterator[tuple[str, str, str]]:
    rest = _bounded(text, "query").strip().lstrip(", ")
    while rest:
        if not (clause := _CLAUSE.match(rest)):
            raise UsageError(
                f"Cannot read the query from {rest[:40]!r} on. Write clauses such as dph<0.5, "
                "gpu_name=RTX_4090 or geolocation in [US,CA], with spaces between them and no `and`."
            )
        op = clause["symbol"] or "".join(clause["word"].lower().split())
        if not op.isascii():  # letters such as a dotless i match too when case is ignored
            raise UsageError(f"{op!r} is not an operator. Use =, !=, <, <=, >, >=, in or notin.")
        yield _field(clause["field"], _FIELDS), _SPELLINGS.get(op, op), clause["value"]
        rest = rest[clause.end() :]


def _field(name: str, known: Collection[str]) -> str:
    field = _ALIASES.get(name.lower(), name.lower())
    if field not in known:
        near = difflib.get_close_matches(field, sorted([*known, *_ALIASES]), n=1)
        hint = f"Did you mean {near[0]}?" if near else "Common ones are dph, gpu_name, gpu_ram and num_gpus."
        raise UsageError(f"Vast.ai offers have no field {name[:40]!r}. {hint}")
    return field


def _test(field: str, op: str, value: str) -> tuple[str, Any]:
    if not value.startswith("["):
        one = _value(field, value)
        if one is None and op not in ("eq", "neq"):
            raise UsageError(f"null goes only with = and !=, as in {field}=null.")
        return op, [one] if op in ("in", "notin") else one
    op = {"eq": "in", "neq": "notin"}.get(op, op)
    inner = value[1:-1].strip()
    if op not in ("in", "notin") or not inner or _ITEM.sub("", inner):
        raise UsageError(f"Cannot read the list {value[:40]!r}. Write it as in {field} in [a,b].")
    return op, [_value(field, item) for item in _ITEM.findall(inner)]


def _value(field: str, written: str) -> str | float | bool | None:
    text = written.strip().strip("\"'").replace("_", " ")
    if text.lower() in ("null", "none"):
        return None
    if field in _FLAGS:
        if text.lower() not in ("true", "false", "1", "0"):
            raise _needs(field, "true or false", written)
        return text.lower() in ("true", "1")
    if field == "geolocation":
        if not re.fullmatch("[A-Za-z]{2}", text):
            raise _needs(field, "a two-letter country code such as US", written)
        return text.upper()
    if field == "driver_version":
        if (number := driver_number(text)) is None:
            raise _needs(field, "three numbers, as in 535.86.05", written)
        return number
    if field not in _TEXTS and not _NUMBER.fullmatch(text):
        raise _needs(field, "a plain number, without a unit", written)
    return float(text) * _FACTORS[field] if field in _FACTORS else text


def _needs(field: str, what: str, written: str) -> UsageError:
    return UsageError(f"In the query, {field} takes {what}, not {written[:40]!r}.")
