"""Which zones could fill a request, from the live lists of locations and accelerator types."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from hunter import clouds
from hunter.catalog import find_tpu, in_places, region_of
from hunter.clouds.cache import Cached
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.google import leaf
from hunter.clouds.tpu.api import Api, location
from hunter.clouds.tpu.node import NAME, offering, watched
from hunter.config import Config
from hunter.errors import CloudError, Kind, Scope, UsageError
from hunter.model import NO_SERVICE_ACCOUNT, Offering, Request, Skipped, Survey, Tier
from hunter.support.clock import Clock

_CACHE_S = 3600.0
_DEFAULT_ACCOUNT = "TPU nodes will run as the project's default Compute Engine service account."


class Surveyor:
    def __init__(self, api: Api, config: Config, clock: Clock) -> None:
        self._api = api
        self._clock = clock
        self._prices = config.prices
        self._gce = GceConfig.of(config)
        self._project = self._gce.project or ""
        self.zones = Cached(self._read_zones, _CACHE_S, clock)
        self._types: dict[str, Cached[frozenset[str] | str]] = {}

    async def survey(self, request: Request) -> Survey:
        try:
            if reason := self._obstacle(request):
                raise UsageError(reason)
            return await self._survey(request)
        except UsageError as error:
            if all(find_tpu(choice.accelerator) for choice in request.choices):
                raise
            return Survey(skipped=(Skipped(NAME, str(error)),))  # another cloud may fill it

    def _obstacle(self, request: Request) -> str | None:
        if not self._project:
            return "Hunting TPUs needs a Google Cloud project. Set gce.project, or run `hunter init`."
        if request.run_for_s is not None:
            return "Cloud TPU cannot stop a node after a set time. Leave out --for."
        if request.tiers == (Tier.FLEX,):
            return "Cloud TPU nodes have no Flex-start. Ask for on demand or --spot."
        if self._account(request) == NO_SERVICE_ACCOUNT:
            return (
                "A TPU node cannot run without a service account. "
                "Name one in gce.service_account or, for hunts from Slack, in slack.service_account."
            )
        if request.reservation not in (None, "any"):
            return "Cloud TPU picks the reservation itself, by type and zone. Write --reservation any."
        others = {
            "--machine-type": request.machine_type,
            "--disk": request.disk_gb,
            "--disk-type": request.disk_type,
        }
        for option, given in others.items():
            if given:
                return f"{option} does not apply to Cloud TPU nodes. Leave it out."
        return None

    def _account(self, request: Request) -> str | None:
        return request.service_account or self._gce.service_account

    async def _survey(self, request: Request) -> Survey:
        fenced = [zone for zone in await self.zones.get() if _inside(self._gce.places, zone)]
        types = await self._types_in(zone for zone in fenced if _inside(request.places, zone))
        offered = {zone: found for zone, found in types.items() if isinstance(found, frozenset)}
        offerings = tuple(
            replace(self._offering(tpu.api_name, zone, tier), rank=request.rank(choice, tier))
            for choice in request.choices
            if (tpu := find_tpu(choice.accelerator))
            for tier in request.tiers
            for zone in offered
            if tier in tpu.tiers and tpu.api_name in offered[zone]
        )
        if not offerings:
            failures = (found for found in types.values() if isinstance(found, CloudError))
            raise next(failures, None) or await self._nowhere(request)
        skipped = tuple(Skipped(zone, str(found)) for zone, found in types.items() if zone not in offered)
        return Survey(offerings, skipped, notes=() if self._account(request) else (_DEFAULT_ACCOUNT,))

    def _offering(self, api_name: str, zone: str, tier: Tier) -> Offering:
        plain, gce = offering(api_name, zone, tier, self._prices), self._gce
        return replace(watched(plain), unclaimed_s=gce.unclaimed_after or None) if gce.reporter else plain

    async def _nowhere(self, request: Request) -> UsageError:
        tpus = (find_tpu(choice.accelerator) for choice in request.choices)
        wanted = {tpu.api_name: tpu.name for tpu in tpus if tpu}
        types = await self._types_in(await self.zones.get())
        zones = [
            zone for zone, found in types.items() if isinstance(found, frozenset) and found & set(wanted)
        ]
        what, fence = " or ".join(wanted.values()), self._gce.places
        if not zones:
            return UsageError(f"No zone offers {what} to {self._project}. `hunter gpus` lists other TPUs.")
        places = ", ".join(place for place in request.places or fence if place not in clouds.places())
        widen = f" gce.places allows only {', '.join(fence)}." if fence else ""
        return UsageError(f"No allowed zone in {places} offers {what}. It is in {', '.join(zones)}.{widen}")

    async def _types_in(self, zones: Iterable[str]) -> dict[str, frozenset[str] | str | CloudError]:
        """For each zone its types, or why it is closed to the project, or a failure that may pass."""

        async def one(zone: str) -> tuple[str, frozenset[str] | str | CloudError]:
            if zone not in self._types:
                self._types[zone] = Cached(partial(self._read_types, zone), _CACHE_S, self._clock)
            try:
                return zone, await self._types[zone].get()
            except CloudError as error:
                return zone, error

        return dict(await asyncio.gather(*map(one, zones)))

    async def _read_zones(self) -> list[str]:
        rows, _ = await self._api.pages(f"/v2/projects/{self._project}/locations")
        return sorted(row.get("locationId") or leaf(row["name"]) for row in rows)

    async def _read_types(self, zone: str) -> frozenset[str] | str:
        try:
            rows, unreachable = await self._api.pages(f"{location(self._project, zone)}/acceleratorTypes")
        except CloudError as error:
            if error.kind is Kind.REJECTED and error.scope is not Scope.PROVIDER:
                return error.message
            raise
        if unreachable:
            raise CloudError(Kind.BUSY, f"Cloud TPU cannot reach {zone}.")
        return frozenset(row.get("type") or leaf(row["name"]) for row in rows)


def _inside(places: Iterable[str], zone: str) -> bool:
    return in_places(places, zone, region_of(zone))
