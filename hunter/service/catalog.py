"""What there is to hunt: accelerators, their machines, where they are offered, and estimated prices."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from hunter import catalog, clouds
from hunter.clouds.provider import Marketplace
from hunter.errors import HunterError, UsageError
from hunter.model import Choice, Offer, Offering, Request, Tier
from hunter.request.draft import check_length
from hunter.request.targets import read_targets
from hunter.service.rules import Part

_Shape = catalog.Shape | catalog.Tpu
_LivePrices = Mapping[str, float | None]  # for Spot, by region


@dataclass(frozen=True, slots=True)
class Prices:
    """Estimates per machine-hour. None is unknown, or not sold that way."""

    usd_per_hour: float | None
    spot_usd_per_hour: float | None
    spot_is_live: bool = False
    flex_usd_per_hour: float | None = None  # at most


@dataclass(frozen=True, slots=True)
class Host:
    """One size of machine, at its cheapest among the entry's regions."""

    request: str  # what asks for it, such as l4:2
    machine_type: str
    vcpus: int | None
    ram_gb: float | None
    tiers: tuple[Tier, ...]
    prices: Prices


@dataclass(frozen=True, slots=True)
class Area:
    """A region that offers the entry's own `machine_type`."""

    region: str
    city: str
    zones: tuple[str, ...]
    prices: Prices


@dataclass(frozen=True, slots=True)
class Entry:
    accelerator: str
    memory_gb: int | None
    machine_type: str  # of the size asked for, or else the smallest
    prices: Prices  # of that machine, at its cheapest
    hosts: tuple[Host, ...]
    regions: tuple[Area, ...]
    live: bool  # the zones are those that this project can use now, not the built-in table's
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Lookup:
    entries: tuple[Entry, ...]
    detailed: bool  # accelerators were named, rather than all of them listed


class Catalog(Part):
    async def lookup(self, text: str = "") -> Lookup:
        """`text` is `[ACCELERATOR[:N],...] [PLACE ...]`. With no accelerator, all that the places offer."""
        check_length(len(text))
        choices, places = read_targets(text)
        if set(clouds.places()) & set(places) or any(choice.accelerator == catalog.ANY for choice in choices):
            raise UsageError("This lists Google's machines. For Vast.ai, see `hunter offers`.")
        shapes = [_shape(choice) for choice in choices or _one_of_each()]
        entries = await asyncio.gather(
            *(self._entry(each, places, detailed=bool(choices)) for each in shapes)
        )
        zones = {z: name for name, region in catalog.regions().items() for z in region.zones}
        zones |= {z: area.region for entry in entries for area in entry.regions for z in area.zones}
        for place in places:
            if not any(catalog.place_matches(place, *pair) for pair in zones.items()):
                raise catalog.unknown_place(place, zones)
        return Lookup(tuple(entry for entry in entries if choices or entry.regions), bool(choices))

    async def offers(
        self, query: str | None, order: str | None, disk_gb: int | None, limit: int
    ) -> list[Offer]:
        """What the marketplaces have for rent."""
        providers = [each for each in self._context.providers.values() if isinstance(each, Marketplace)]
        return [offer for each in providers for offer in await each.offers(query, order, disk_gb, limit)]

    async def _entry(self, shape: _Shape, places: tuple[str, ...], *, detailed: bool) -> Entry:
        choice = _choice(shape)
        gpu = catalog.find_gpu(choice.accelerator)
        notes = []
        try:
            # A TPU's zones and live prices each take a call per place, which is too many for the overview.
            live = await self._live_offerings(shape) if detailed or gpu else None
        except HunterError as error:
            live = None
            notes.append(f"No live zones, so these are the built-in table's. {error}")
        if gpu and gpu.ends:
            notes.append(f"The {gpu.name} is deprecated, and Google shuts it down on {gpu.ends}.")
        zones = catalog.zones_offering(choice.accelerator)
        if live is not None:
            zones = {each.zone: each.region for each in live}
        near = [each for each in live or () if detailed and catalog.in_places(places, each.zone, each.region)]
        priced = await self._engine.with_live_prices(near)
        spot = {each.region: each.usd_per_hour for each in priced if each.price_source == "live"}
        by_region: dict[str, list[str]] = {}
        for zone, region in sorted(zones.items()):
            if catalog.in_places(places, zone, region):
                by_region.setdefault(region, []).append(zone)
        areas = [
            Area(region, _city(region), tuple(inside), self._cheapest(shape, [region], spot))
            for region, inside in by_region.items()
        ]
        own = self._host(shape, by_region, spot)
        return Entry(
            choice.accelerator,
            gpu.memory_gb if gpu else None,
            own.machine_type,
            own.prices,
            tuple(own if each == shape else self._host(each, by_region, {}) for each in _sizes(shape)),
            tuple(areas),
            live is not None,
            tuple(notes),
        )

    async def _live_offerings(self, shape: _Shape) -> tuple[Offering, ...] | None:
        request = Request((_choice(shape),), tiers=tuple(t for t in shape.tiers if t is not Tier.FLEX))
        for name in self._context.searched:
            if clouds.named(name).serves(request):
                return (await self._context.providers[name].survey(request)).offerings
        return None

    def _host(self, shape: _Shape, regions: Iterable[str], spot: _LivePrices) -> Host:
        prices = self._cheapest(shape, regions, spot)
        if isinstance(shape, catalog.Tpu):
            return Host(shape.name, shape.api_name, None, None, shape.tiers, prices)
        request = f"{shape.accelerator}:{shape.accelerator_count}"
        return Host(request, shape.machine_type, shape.vcpus, shape.ram_gb, shape.tiers, prices)

    def _cheapest(self, shape: _Shape, regions: Iterable[str], spot: _LivePrices) -> Prices:
        def price(region: str, tier: Tier) -> float | None:
            if tier is Tier.SPOT and region in spot:
                return spot[region]
            if isinstance(shape, catalog.Tpu):
                return catalog.tpu_price(shape, region, tier, self._config.prices)
            return catalog.price(shape, region, tier, self._config.prices)

        def lowest(tier: Tier) -> float | None:
            known = [usd for region in regions if (usd := price(region, tier)) is not None]
            return min(known) if known and tier in shape.tiers else None

        spot_usd = lowest(Tier.SPOT)
        is_live = any(region in spot and spot[region] == spot_usd for region in regions)
        return Prices(lowest(Tier.ON_DEMAND), spot_usd, is_live, lowest(Tier.FLEX))


def _one_of_each() -> tuple[Choice, ...]:
    """Every GPU, and the smallest TPU of each generation."""
    tpus = {tpu.generation: tpu.name for tpu in reversed(catalog.tpus())}
    return tuple(map(Choice, [*(gpu.name for gpu in catalog.gpus()), *reversed(tpus.values())]))


def _shape(choice: Choice) -> _Shape:
    if tpu := catalog.find_tpu(choice.accelerator):
        return tpu
    if choice.count == 1:  # which is also what no count at all reads as
        return min(catalog.shapes(choice.accelerator), key=lambda shape: shape.accelerator_count)
    return catalog.shape_for(choice)


def _choice(shape: _Shape) -> Choice:
    return shape.choice if isinstance(shape, catalog.Shape) else Choice(shape.name)


def _sizes(shape: _Shape) -> Iterable[_Shape]:
    if isinstance(shape, catalog.Tpu):
        return [tpu for tpu in catalog.tpus() if tpu.generation == shape.generation]
    return sorted(catalog.shapes(shape.accelerator), key=lambda each: each.accelerator_count)


def _city(region: str) -> str:
    known = catalog.regions().get(region)
    return known.city if known else ""
