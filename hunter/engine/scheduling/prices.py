"""Today's Spot prices: asked of the cloud once a day for each machine type and region, and journalled."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import structlog

from hunter.clouds.provider import HasLivePrices
from hunter.engine.context import Context
from hunter.errors import CloudError, JournalError, Kind
from hunter.journal import prices
from hunter.model import Offering, Tier

log = structlog.get_logger()

_VALID_S = 86400.0
_USABLE_S = 2 * _VALID_S  # until today's price comes, yesterday's is nearer to it than the table's
_RETRY_S = 900.0  # after a failure that may pass
_LONGEST_WAIT_S = 1.8  # a slower answer serves the next plan, as it must not hold up the first create
_PASSING = (Kind.UNKNOWN, Kind.BUSY, Kind.THROTTLED)


class SpotPrices:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._known: dict[prices.Item, prices.Price] = {}
        self._asked_at: dict[prices.Item, float] = {}  # monotonic
        self._asking: dict[prices.Item, asyncio.Task[None]] = {}

    async def apply(self, offerings: Sequence[Offering]) -> list[Offering]:
        """The same offerings, with live prices in place of the table's where the cloud gives them."""
        wanted = {_item(each): each for each in offerings if self._may_be_live(each)}
        if not all(map(self._is_current, wanted)):
            with suppress(JournalError):
                self._known = await self._context.journal.read(prices.since, _USABLE_S)
            await self._ask({item: each for item, each in wanted.items() if not self._is_current(item)})
        return [self._priced(each) for each in offerings]

    async def today(self, offering: Offering) -> float | None:
        """The price now of an offering that was rented some time ago."""
        if offering.price_source == "live":
            offering = replace(offering, price_source="table")
        [priced] = await self.apply([offering])
        return priced.usd_per_hour

    def _may_be_live(self, offering: Offering) -> bool:
        offered = isinstance(self._context.providers[offering.provider], HasLivePrices)
        return offered and offering.tier is Tier.SPOT and offering.price_source == "table"

    def _is_current(self, item: prices.Item, for_s: float = _VALID_S) -> bool:
        return item in self._known and abs(self._context.clock.now() - self._known[item].read_at) < for_s

    def _priced(self, offering: Offering) -> Offering:
        item = _item(offering)
        is_known = self._may_be_live(offering) and self._is_current(item, _USABLE_S)
        if is_known and (usd := self._known[item].usd_per_hour):
            return replace(offering, usd_per_hour=usd, price_source="live")
        return offering

    async def _ask(self, missing: dict[prices.Item, Offering]) -> None:
        now = self._context.clock.monotonic()
        for item, offering in missing.items():
            if item not in self._asked_at or now - self._asked_at[item] > _RETRY_S:
                self._asked_at[item] = now
                self._asking[item] = self._context.tasks.spawn("price", self._read(item, offering))
        recent = [self._asking[item] for item in missing if now - self._asked_at[item] < _LONGEST_WAIT_S]
        if recent:
            await asyncio.wait(recent, timeout=_LONGEST_WAIT_S)

    async def _read(self, item: prices.Item, offering: Offering) -> None:
        context, usd = self._context, None
        provider = context.providers[offering.provider]
        assert isinstance(provider, HasLivePrices)
        try:
            usd = await provider.spot_price(offering)
        except CloudError as error:
            log.debug("price.unread", region=offering.region, error=str(error))
            if error.kind in _PASSING:
                return
        self._known[item] = prices.Price(usd, context.clock.now())
        with suppress(JournalError):
            await context.journal.write(prices.save, item, usd)


def _item(offering: Offering) -> prices.Item:
    return prices.Item(offering.provider, offering.machine_type, offering.region)
