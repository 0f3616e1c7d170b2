"""What a project can use, read live and cached: zones, where a type is offered, images, subnets."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import structlog

from hunter import catalog, clouds
from hunter.clouds.cache import Cached
from hunter.clouds.gce import reservations
from hunter.clouds.gce.api import Api, Json, relative
from hunter.clouds.gce.errors import IMAGE_FIX, NETWORK_FIX
from hunter.clouds.gce.reservations import Reserved, Target
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.google import leaf, seconds
from hunter.errors import CloudError, Kind, Scope, UsageError
from hunter.model import Offering, Skipped
from hunter.support.clock import Clock

RECHECK_S = 30.0  # for a list that is incomplete, or may change at any time
_TTL_S = 1800.0
_WITHDRAWN = ("OBSOLETE", "DELETED")
_FOR_MACHINES = ("PRIVATE", "PRIVATE_RFC_1918")  # other subnets are for proxies and NAT
_IMAGE = re.compile(r"(?:(?:projects/)?([a-z0-9][-a-z0-9.:]*)/)??(?:global/images/)?(family/)?([-a-z0-9]+)")
log = structlog.get_logger()
Regions = Mapping[str, str]  # of each zone
_RECENT_S = 2 * 86400  # the history may end at the last midnight, Pacific time


@dataclass(frozen=True, slots=True)
class Zones:
    regions: dict[str, str]  # of each zone, sorted by zone
    down: frozenset[str]


@dataclass(frozen=True, slots=True)
class Offered:
    zones: frozenset[str]
    unreachable: frozenset[str]


@dataclass(frozen=True, slots=True)
class Image:
    path: str  # of one image, never a family
    size_gb: int
    deprecated: bool


@dataclass(frozen=True, slots=True)
class Subnets:
    by_region: dict[str, str]
    unlisted: CloudError | None = None  # why only the configured ones are known

    def reach(self, region: str) -> bool:
        """Where nothing at all is known, Google picks the subnet or refuses."""
        return region in self.by_region or not self.by_region


def network_path(project: str, network: str) -> str:
    return network if "/" in network else f"projects/{project}/global/networks/{network}"


class Inventory:
    def __init__(self, api: Api, project: str, config: GceConfig, clock: Clock) -> None:
        self._api = api
        self._project = project
        self._config = config
        self._clock = clock
        self._offered: dict[str, Cached[Offered]] = {}
        self._images: dict[str, Cached[Image]] = {}
        self._reservations: dict[tuple[str, str], Cached[list[Reserved]]] = {}
        self.network = network_path(project, config.network)
        self.zones = Cached(self._read_zones, _TTL_S, clock)
        self.subnets = Cached(self._read_subnets, _TTL_S, clock)
        self.firewall = Cached(self._read_firewall, _TTL_S, clock)

    def offered(self, kind: str, name: str) -> Cached[Offered]:
        """Where one of the `machineTypes` or `acceleratorTypes` can be had."""
        if name not in self._offered:
            load = partial(self._read_offered, kind, name)
            self._offered[name] = Cached(load, _TTL_S, self._clock)
        return self._offered[name]

    def doubt_types(self) -> None:
        """A zone refused what it was listed as offering, so the lists may be out of date."""
        for source in self._offered.values():
            source.expire(RECHECK_S)

    def image(self, name: str) -> Cached[Image]:
        if name not in self._images:
            load = partial(self._read_image, name, self._image_paths(name))
            self._images[name] = Cached(load, _TTL_S, self._clock)
        return self._images[name]

    async def reserved(self, wanted: Target) -> list[Reserved] | None:
        """None if reservations cannot be listed."""
        key = wanted.owner or self._project, wanted.name
        if key not in self._reservations:
            load = partial(reservations.read, self._api, *key)
            self._reservations[key] = Cached(load, RECHECK_S, self._clock)
        try:
            return await self._reservations[key].get()
        except CloudError:
            return None

    async def _read_zones(self) -> Zones:
        rows = await self._api.items(f"projects/{self._project}/zones")
        regions = dict(sorted((row["name"], leaf(row["region"])) for row in rows))
        return Zones(regions, frozenset(row["name"] for row in rows if row.get("status") == "DOWN"))

    async def _read_firewall(self) -> list[Json]:
        rules = await self._api.items(f"projects/{self.network.split('/')[1]}/global/firewalls")
        return [rule for rule in rules if relative(rule.get("network", "")) == self.network]

    async def _read_offered(self, kind: str, name: str) -> Offered:
        found = await self._api.aggregate(self._project, kind, f'name = "{name}"')
        rows = [(zone, row) for zone, row in found.rows if row.get("name") == name]
        zones = (zone for zone, row in rows if row.get("deprecated", {}).get("state") not in _WITHDRAWN)
        return Offered(frozenset(zones), frozenset(found.unreachable))

    def _image_paths(self, name: str) -> list[str]:
        """A bare name may be a family or an image of this project, or a family of the default images."""
        if not (match := _IMAGE.fullmatch(relative(name.lower()))):
            raise UsageError(f"{name[:100]!r} is not a Compute Engine image. Fix: {IMAGE_FIX}")
        project, family, short = match.groups()
        images = f"projects/{project or self._project}/global/images"
        if family or "global/images/" in name:
            return [f"{images}/{family or ''}{short}"]
        public = [] if project else [f"{catalog.gpus()[0].image.rpartition('/')[0]}/{short}"]
        return [f"{images}/family/{short}", f"{images}/{short}", *public]

    async def _read_image(self, name: str, paths: list[str]) -> Image:
        for path in paths:
            try:
                row = await self._api.fetch(path, name=leaf(path))
            except CloudError as error:
                if error.kind is Kind.NOT_FOUND or error.fix == IMAGE_FIX:
                    continue
                raise
            state = row.get("deprecated", {}).get("state")
            if state not in _WITHDRAWN:
                return Image(relative(row["selfLink"]), int(row.get("diskSizeGb", 0)), state == "DEPRECATED")
        message = f"The image {name} does not exist, or has been retired."
        raise CloudError(Kind.REJECTED, message, scope=Scope.REQUEST, fix=IMAGE_FIX)

    def _configured_subnets(self) -> dict[str, str]:
        host = self.network.split("/")[1]
        return {
            region: name if "/" in name else f"projects/{host}/regions/{region}/subnetworks/{name}"
            for region, name in self._config.subnets.items()
        }

    async def _read_subnets(self) -> Subnets:
        host = self.network.split("/")[1]
        query = {} if host == self._project else {"serviceProject": self._project}
        try:
            rows = await self._api.items(f"projects/{host}/aggregated/subnetworks/listUsable", query)
        except CloudError as error:
            if error.kind is not Kind.REJECTED:
                raise
            log.warning("gce.subnets_unreadable", error=str(error))
            return Subnets(self._configured_subnets(), error)
        usable = [row for row in rows if row.get("purpose", "PRIVATE") in _FOR_MACHINES]
        ours = sorted(
            relative(row["subnetwork"]) for row in usable if relative(row["network"]) == self.network
        )
        by_region = {path.split("/")[3]: path for path in reversed(ours)} | self._configured_subnets()
        if not by_region:
            others = ", ".join(sorted({leaf(row["network"]) for row in usable}))
            message = f"The network {self.network} does not exist, or has no subnet that you may use."
            message += f" These have: {others}." if others else ""
            raise CloudError(Kind.REJECTED, message, scope=Scope.REQUEST, fix=NETWORK_FIX)
        return Subnets(by_region)


def allowed_zones(
    asked: Iterable[str], fence: tuple[str, ...], zones: Regions
) -> tuple[dict[str, list[str]], list[Skipped]]:
    """The zones of each place that lie inside the fence, and the regions that it cuts off."""
    by_place: dict[str, list[str]] = {}
    fenced: dict[str, Skipped] = {}
    google_places = [place for place in asked if place not in clouds.places()]
    for place in google_places or fence:
        matching = [zone for zone, region in zones.items() if catalog.place_matches(place, zone, region)]
        if not matching:
            raise catalog.unknown_place(place, zones)
        inside = by_place[place] = [zone for zone in matching if catalog.in_places(fence, zone, zones[zone])]
        if not inside:
            raise UsageError(
                f"{place} is outside gce.places, which allows only {', '.join(fence)}.", field="places"
            )
        open_regions = {zones[zone] for zone in inside}
        for zone in matching:
            if zones[zone] not in open_regions:
                fenced[zones[zone]] = Skipped(zones[zone], "outside gce.places")
    return by_place or {"any zone": list(zones)}, list(fenced.values())


def not_offered(
    what: str,
    by_place: Mapping[str, list[str]],
    offering: Iterable[str],
    fence: tuple[str, ...],
    zones: Regions,
) -> UsageError:
    """The error for places that lack a GPU, given the zones that offer it."""
    asked_regions = {zones[zone] for inside in by_place.values() for zone in inside}
    areas = {region.partition("-")[0] for region in asked_regions}
    known = [zone for zone in offering if zone in zones]
    inside = [zone for zone in known if catalog.in_places(fence, zone, zones[zone])]
    places = {zone if zones[zone] in asked_regions else zones[zone] for zone in inside or known}
    nearest_first = sorted(places, key=lambda place: (place.partition("-")[0] not in areas, place))
    hint = f" It is offered in {', '.join(nearest_first)}" if places else " No zone offers it to this project"
    outside = ", outside gce.places" if known and not inside else ""
    return UsageError(
        f"Compute Engine does not offer {what} in {', '.join(by_place)}.{hint}{outside}.", field="places"
    )


async def spot_price(api: Api, project: str, offering: Offering, now: float) -> float | None:
    if not catalog.find_shape(offering.machine_type):  # Google leaves out N1 hosts and custom types
        return None
    properties = {"machineType": offering.machine_type, "scheduling": {"provisioningModel": "SPOT"}}
    answer = await api.ask(
        f"projects/{project}/regions/{offering.region}/advice/capacityHistory",
        {"types": ["PRICE"], "instanceProperties": properties},
    )
    try:
        return _latest(answer.get("priceHistory", []), now)
    except (AttributeError, KeyError, TypeError, ValueError):  # it is a preview, whose form may change
        return None


def _latest(history: list[Json], now: float) -> float | None:
    def time_of(record: Json, edge: str) -> float:
        return seconds(record["interval"].get(edge)) or now

    begun = [record for record in history if time_of(record, "startTime") <= now]
    record = max(begun, key=lambda each: time_of(each, "startTime"), default=None)
    if record is None or time_of(record, "endTime") < now - _RECENT_S:
        return None
    price = record["listPrice"]
    usd = int(price.get("units", 0)) + int(price.get("nanos", 0)) / 1e9
    return round(usd, 5) if usd > 0 and price.get("currencyCode") == "USD" else None
