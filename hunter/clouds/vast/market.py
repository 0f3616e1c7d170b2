"""The searches that serve a request, and the offers on show, less hosts that are taken or do not boot."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hunter.catalog import ANY, find_gpu, find_tpu
from hunter.clouds.cache import SharedRead
from hunter.clouds.transport import Call
from hunter.clouds.vast import body, offer
from hunter.clouds.vast.api import Api
from hunter.clouds.vast.offer import Row, is_offer, number, passes
from hunter.clouds.vast.query import Filters, mentions, parse_order, parse_query
from hunter.clouds.vast.settings import PLACE, SMALLEST_DISK_GB, VastConfig
from hunter.errors import CloudError, Kind, UsageError
from hunter.model import Choice, Offering, Request, Tier
from hunter.support.clock import Clock

_TYPES = {Tier.ON_DEMAND: "on-demand", Tier.SPOT: "bid"}
_HUNT_LIMIT = 200
_SURVEY_AGE_S = 60.0  # searches have a daily quota
_RENT_AGE_S = 30.0
_CACHED_SEARCHES = 256
_LOWEST_BID = 0.001
_PRICE_ROUNDING = 0.0005


@dataclass(frozen=True, slots=True)
class Search:
    filters: Filters
    order: list[list[str]]
    disk_gb: int
    tier: Tier = Tier.ON_DEMAND
    limit: int = _HUNT_LIMIT
    image: str | None = None  # None: the default for each host's GPU
    any_driver: bool = True  # whether to show hosts that cannot run the image

    def image_for(self, row: Row) -> str:
        return self.image or body.default_for(row)

    def suits(self, row: Row) -> bool:
        return self.any_driver or body.suits(self.image_for(row), row)

    def body(self) -> dict[str, Any]:
        rest = {"order": self.order, "type": _TYPES[self.tier], "allocated_storage": float(self.disk_gb)}
        return {**self.filters, **rest, "limit": self.limit}


def obstacle(request: Request) -> str | None:
    """Why Vast.ai cannot fill the request, and what would work."""
    if request.then == "delete":
        return "On Vast.ai --for can only stop a machine. Leave out --then delete, or use Compute Engine."
    if not any(tier in _TYPES for tier in request.tiers):
        return "Vast.ai has no Flex-start. Ask for on demand or --spot."
    if all(find_tpu(choice.accelerator) for choice in request.choices):
        return "Vast.ai has no TPUs. Name a Google zone or region instead."
    if (request.disk_gb or SMALLEST_DISK_GB) < SMALLEST_DISK_GB:
        return f"A disk on Vast.ai has at least {SMALLEST_DISK_GB} GB. Raise --disk."
    others = {
        "--machine-type": request.machine_type,
        "--disk-type": request.disk_type,
        "--reservation": request.reservation,
        "--same-zone": request.same_zone and request.count > 1,
    }
    for option, given in others.items():
        if given:
            return f"Vast.ai has nothing like {option}. Leave it out, or use Compute Engine."
    return None


def names_other_clouds(request: Request) -> bool:
    places = any(place != PLACE for place in request.places)
    return places and any(choice.accelerator != ANY for choice in request.choices)


def _searches(request: Request, config: VastConfig) -> dict[int, Search]:
    """By rank, best first."""
    return {
        request.rank(choice, tier): _search(request, choice, tier, config)
        for choice in request.choices
        for tier in request.tiers
        if tier in _TYPES and not find_tpu(choice.accelerator)
    }


def _search(request: Request, choice: Choice, tier: Tier, config: VastConfig) -> Search:
    disk_gb, named = request.disk_gb or config.disk_gb, request.image or config.image
    filters = _filters(request, choice, tier, disk_gb)
    any_driver = mentions(request.query or "", "cuda_max_good") and "cuda_max_good" not in filters
    if not any_driver:
        _narrow_to_image(filters, named)
    order = parse_order(request.order or "")
    return Search(filters, order, disk_gb, tier, image=named, any_driver=any_driver)


def _narrow_to_image(filters: Filters, named: str | None) -> None:
    """Refuses a search that no host could ever pass, which would otherwise look like an empty market."""
    if (cuda := body.cuda_of(named or body.DEFAULT)) is None:
        return
    tests = filters.get("gpu_name", {})
    gpus = [name for name in tests.get("in") or [tests.get("eq")] if name]
    if named and gpus and not any(body.suits(named, {"gpu_name": name}) for name in gpus):
        raise UsageError(
            f"The image {named} has CUDA {cuda}, and the {gpus[0]} needs {body.BLACKWELL_CUDA}. "
            "Name a newer image, or put cuda_vers=any in --query."
        )
    asked = filters.get("cuda_max_good", {})
    if any(float(asked[op]) < cuda for op in ("eq", "lte", "lt") if asked.get(op)):
        raise UsageError(
            f"The image needs CUDA {cuda}, which the query's cuda_vers rules out. Name an older --image."
        )
    _bound(filters, "cuda_max_good", "gte", max, cuda)


def _filters(request: Request, choice: Choice, tier: Tier, disk_gb: int) -> Filters:
    filters = parse_query(request.query or "")
    gpu = find_gpu(choice.accelerator)
    if gpu:
        _among(filters, "gpu_name", sorted(gpu.vast_names))
        _bound(filters, "gpu_ram", "gte", max, gpu.vast_min_ram_mb)
        _bound(filters, "gpu_ram", "lte", min, gpu.vast_max_ram_mb)
    if gpu or choice.count > 1 or not mentions(request.query or "", "num_gpus"):
        _among(filters, "num_gpus", [str(choice.count)])
    _bound(filters, "min_bid" if tier is Tier.SPOT else "dph_total", "lte", min, request.max_price)
    _bound(filters, "disk_space", "gte", max, disk_gb)
    return filters


def _among(filters: Filters, field: str, allowed: list[str]) -> None:
    """Narrow the query by the rest of the request; neither may widen the other."""
    tests = filters.setdefault(field, {})
    both = [one for one in allowed if one in tests.get("in", allowed) and tests.get("eq", one) == one]
    if not both:
        raise UsageError(
            f"The query's {field} rules out what the rest of the request asks for ({', '.join(allowed)}). "
            "Change one of them."
        )
    tests["in"] = both


def _bound(
    filters: Filters, field: str, op: str, tighter: Callable[[float, float], float], limit: float | None
) -> None:
    if limit is not None:
        tests = filters.setdefault(field, {})
        tests[op] = tighter(float(tests.get(op, limit)), limit)


class Market:
    def __init__(self, api: Api, config: VastConfig, clock: Clock) -> None:
        self._api = api
        self._config = config
        self._clock = clock
        self._cache: dict[str, SharedRead[tuple[float, list[Offering]]]] = {}
        self._taken_at: dict[str, float] = {}  # by zone
        self._avoided: set[str] = set()

    async def offerings(self, request: Request) -> list[Offering]:
        """One for each host: offers on one machine overlap, so renting one can void the others."""
        by_zone: dict[str, Offering] = {}
        for rank, search in _searches(request, self._config).items():
            for offering in await self._on_show(search, _SURVEY_AGE_S):
                if request.max_price is None or (offering.usd_per_hour or 0) <= request.max_price:
                    by_zone.setdefault(offering.zone, replace(offering, rank=rank))
        return list(by_zone.values())

    async def confirm(self, offering: Offering, request: Request) -> Offering:
        """The same offer from a fresh search, or STOCKOUT if it is gone or dearer."""
        search = _searches(request, self._config)[offering.rank]
        offer = dict(offering.details)["offer"]
        for current in await self._on_show(search, _RENT_AGE_S):
            if dict(current.details)["offer"] == offer:
                if (current.usd_per_hour or 0) <= (offering.usd_per_hour or 0) + _PRICE_ROUNDING:
                    return current
                raise CloudError(
                    Kind.STOCKOUT, f"Offer {offer} has gone up to ${current.usd_per_hour:.3f}/h."
                )
        raise CloudError(Kind.STOCKOUT, f"Offer {offer} is taken, or no longer passes the filters.")

    async def search(self, search: Search) -> list[Row]:
        reply = await self._api.call("search", Call("POST", "/api/v0/bundles/", body=search.body()))
        if not isinstance(found := reply.get("offers"), list):
            raise CloudError(Kind.UNKNOWN, "Vast.ai's reply to a search has no list of offers.")
        offers: list[Row] = list(filter(is_offer, found))
        if search.tier is Tier.SPOT:
            offers = [self._with_bid(row) for row in offers if number(row, "min_bid") is not None]
        return [row for row in offers if passes(row, search.filters) and search.suits(row)]

    def mark_taken(self, zone: str) -> None:
        """Hide a host until a later search shows it again."""
        now = self._clock.monotonic()
        self._taken_at = {z: at for z, at in self._taken_at.items() if now - at < 10 * _SURVEY_AGE_S}
        self._taken_at[zone] = now

    def avoid(self, zone: str) -> None:
        self._avoided.add(zone)

    async def _on_show(self, search: Search, max_age_s: float) -> list[Offering]:
        key = json.dumps([search.body(), search.image, search.any_driver], sort_keys=True)
        self._cache[key] = shared = self._cache.pop(key, None) or SharedRead(partial(self._read, search))
        if len(self._cache) > _CACHED_SEARCHES:
            del self._cache[next(iter(self._cache))]
        read_at, offerings = await shared.get(max_age_s)
        hidden = self._avoided | {zone for zone, at in self._taken_at.items() if at >= read_at}
        return [offering for offering in offerings if offering.zone not in hidden]

    async def _read(self, search: Search) -> tuple[float, list[Offering]]:
        read_at, offerings = self._clock.monotonic(), []
        for position, row in enumerate(await self.search(search)):
            bid = (("bid", str(row["bid"])),) if search.tier is Tier.SPOT else ()
            details = (("offer", f"{row['id']:.0f}"), ("image", search.image_for(row)), *bid)
            offerings.append(replace(offer.offering(row, search.tier), preference=position, details=details))
        return read_at, offerings

    def _with_bid(self, row: Row) -> Row:
        """With our bid, and with what that bid would cost as its price."""
        bid = round(max(_LOWEST_BID, row["min_bid"] * (1 + self._config.bid_margin_percent / 100)), 4)
        disk_usd = max(0.0, row["dph_total"] - (number(row, "dph_base") or row["dph_total"]))
        return {**row, "bid": bid, "dph_total": round(bid + disk_usd, 5)}
