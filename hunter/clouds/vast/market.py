"""The offers on show: cached searches, less the hosts that are taken or do not boot."""

import json
from dataclasses import replace
from functools import partial

from hunter.clouds.cache import SharedRead
from hunter.clouds.transport import Call
from hunter.clouds.vast import offer
from hunter.clouds.vast.api import Api
from hunter.clouds.vast.offer import Row, is_offer, number, passes
from hunter.clouds.vast.search import Search, searches
from hunter.clouds.vast.settings import VastConfig
from hunter.errors import CloudError, Kind
from hunter.model import Offering, Request, Tier
from hunter.support.clock import Clock

_SURVEY_AGE_S = 60.0  # searches have a daily quota
_RENT_AGE_S = 30.0
_CACHED_SEARCHES = 256
_LOWEST_BID = 0.001
_PRICE_ROUNDING = 0.0005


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
        for rank, search in searches(request, self._config).items():
            for offering in await self._on_show(search, _SURVEY_AGE_S):
                if request.max_price is None or (offering.usd_per_hour or 0) <= request.max_price:
                    by_zone.setdefault(offering.zone, replace(offering, rank=rank))
        return list(by_zone.values())

    async def confirm(self, offering: Offering, request: Request) -> Offering:
        """The same offer from a fresh search, or STOCKOUT if it is gone or dearer."""
        search = searches(request, self._config)[offering.rank]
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
        body = await self._api.call("search", Call("POST", "/api/v0/bundles/", body=search.body()))
        if not isinstance(found := body.get("offers"), list):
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
