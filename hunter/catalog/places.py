"""Zones, regions, areas, patterns, cities and countries."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from hunter.catalog.accelerators import find_gpu, find_tpu, rows, table
from hunter.catalog.hosts import shapes
from hunter.catalog.prices import price_table
from hunter.errors import UsageError
from hunter.support.text import did_you_mean, is_slip, quote

_ZONE_OR_REGION = re.compile(r"([a-z]{2,20}-[a-z]{2,20}[0-9]{1,3})(?:-(?:ai[0-9]{1,2})?[a-z])?")
_AWS_REGION = re.compile(r"([a-z]{2})-([a-z]+)(-?)[0-9]-?[a-z]?")
_PATTERN = re.compile(r"(?=.*[*?])(?!-)[a-z0-9*?-]{1,40}")


@dataclass(frozen=True, slots=True)
class Region:
    name: str
    city: str
    country: str
    zones: tuple[str, ...]


@cache
def regions() -> dict[str, Region]:
    """By name. The live API may have more."""
    return {
        r["region"]: Region(r["region"], r["city"], r["country"], tuple(r["zones"].split()))
        for r in rows("regions.csv")
    }


def region_of(zone: str) -> str:
    """From the name alone, AI zones included. Prefer the API's `Zone.region` where it is at hand."""
    match = _ZONE_OR_REGION.fullmatch(zone)
    return match[1] if match else zone


def _slug(text: str) -> str:
    letters = (c for c in unicodedata.normalize("NFKD", text).lower() if not unicodedata.combining(c))
    return re.sub(r"\.?[\s_]+|\.-", "-", "".join(letters).strip())


@cache
def _named() -> dict[str, frozenset[str]]:
    """The regions of each city and country."""
    named: dict[str, frozenset[str]] = {}
    for region in regions().values():
        for name in (_slug(region.city), _slug(region.country)):
            named[name] = named.get(name, frozenset()) | {region.name}
    return named


def find_place(text: str) -> str | None:
    """The canonical spelling of a place. Whatever is shaped like a zone, region or pattern passes."""
    data, slug = table("places.toml"), _slug(text)
    place: str = data["aliases"].get(slug, slug)
    known = place in data["areas"] or place in _named() or place in data["clouds"]
    return place if known or _ZONE_OR_REGION.fullmatch(place) or _PATTERN.fullmatch(place) else None


def canonical_place(text: str) -> str:
    """As `find_place`, but raises `UsageError` with a suggestion."""
    if place := find_place(text):
        return place
    raise unknown_place(text, {zone: r.name for r in regions().values() for zone in r.zones})


def unknown_place(place: str, zones: Mapping[str, str]) -> UsageError:
    """The error for a place that matches none of `zones`, which gives each zone's region."""
    data = table("places.toml")
    names = [*dict.fromkeys(zones.values()), *zones]
    names += [*data["areas"], *data["aliases"], *_named(), *data["clouds"]]
    slug = _slug(place)
    # A hyphen out of place is the likeliest slip, and by likeness europe-west-4a is as near europe-west9-a.
    same = [name for name in names if name.replace("-", "") == slug.replace("-", "")]
    specific = did_you_mean(slug, same) + _from_aws(slug)
    hint = specific or did_you_mean(slug, (name for name in names if is_slip(slug[:80], name)))
    return UsageError(
        f"No zone matches the place {quote(place)}.{hint} "
        "A place is a zone, a region, us, europe, asia, a pattern such as us-*, a city or a country.",
        field="places",
        typed=place,
    )


def _from_aws(place: str) -> str:
    """AWS's eu-west-1 is in Ireland and Google's europe-west1 in Belgium, so the person must choose."""
    match = _AWS_REGION.fullmatch(place)
    area = match and table("places.toml")["aws_areas"].get(match[1])
    if not match or not area or (area == match[1] and not match[3]):
        return ""
    in_area = [region for region in regions().values() if region.name.startswith(f"{area}-")]
    alike = [region for region in in_area if region.name.startswith(f"{area}-{match[2]}")] or in_area
    shortest = sorted(alike, key=lambda region: len(region.name))[:4]
    some = ", ".join(f"{region.name} ({region.city})" for region in shortest)
    return f" That is how AWS names a region. Write {area}, or one of Google's, such as {some}."


def place_matches(place: str, zone: str, region: str) -> bool:
    """Whether a canonical place covers a zone, which need not be in the table. A cloud's name covers none."""
    if place in (zone, region, region.partition("-")[0]) or region in _named().get(place, ()):
        return True
    return bool(_PATTERN.fullmatch(place)) and (fnmatchcase(zone, place) or fnmatchcase(region, place))


def in_places(places: Iterable[str], zone: str, region: str) -> bool:
    """Whether any place covers a zone. No place at all means every zone; a cloud's name alone, none."""
    places = tuple(places)
    return not places or any(place_matches(place, zone, region) for place in places)


@cache
def zones_offering(accelerator: str) -> dict[str, str]:
    """The region of each zone known to offer a GPU or TPU. Hunts use the live list instead.

    For a GPU whose zones no source gives, this is every zone of the regions that price it.
    """
    if tpu := find_tpu(accelerator):
        return {zone: region_of(zone) for zone in tpu.zones}
    if not (gpu := find_gpu(accelerator)):
        return {}
    listed = (row for row in rows("gpu-zones.csv") if row["accelerator"] == gpu.api_name)
    if zones := {zone: row["region"] for row in listed for zone in row["zones"].split()}:
        return zones
    host = shapes(gpu.name)[0].machine_type
    return {zone: r.name for r in regions().values() if (host, r.name) in price_table() for zone in r.zones}
