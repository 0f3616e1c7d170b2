"""From a request to its offerings."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from hunter import catalog
from hunter.clouds import refusals
from hunter.clouds.cache import Cached
from hunter.clouds.gce import body, firewall, inventory, quota, reservations
from hunter.clouds.gce.inventory import RECHECK_S, Image, Inventory, Offered, Subnets, Zones
from hunter.clouds.gce.quota import Demand, QuotaReader, Readings, counts_as_preemptible
from hunter.clouds.gce.reservations import Reserved, Target
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.gce.sighting import PROVIDER
from hunter.clouds.google import reporter
from hunter.config import Config
from hunter.errors import CloudError, UsageError
from hunter.model import NO_GPU, Choice, Offering, Request, Skipped, Survey, Tier

NO_ACCOUNT = "Machines get no service account, so they cannot read buckets."
ACCOUNT_FIX = "set gce.service_account or, for hunts from Slack, slack.service_account."
_BLIND_QUEUE = (
    "Flex-start also queues when there is no quota, and this quota cannot be read, so the wait may be for "
    f"quota. Fix: {quota.FIX}"
)


@dataclass(frozen=True, slots=True)
class _Want:
    """One of a request's choices, and what has to be read for it."""

    choice: Choice
    gpu: catalog.Gpu
    shape: catalog.Shape
    tiers: tuple[Tier, ...]
    disk_type: str
    types: tuple[Cached[Offered], ...]
    image: Cached[Image] | None  # a copy has its own

    def __str__(self) -> str:
        host = self.shape.machine_type
        return host if self.choice == NO_GPU else f"{self.gpu.name}:{self.choice.count} ({host})"


@dataclass(slots=True)
class _Draft:
    """A survey in the making."""

    request: Request
    zones: Zones
    subnets: Subnets
    readings: Readings
    details: dict[str, str]
    skipped: list[Skipped]
    notes: list[str] = field(default_factory=list)
    offerings: list[Offering] = field(default_factory=list)


class Surveyor:
    def __init__(self, inventory: Inventory, quotas: QuotaReader, config: Config) -> None:
        self._inventory = inventory
        self._quotas = quotas
        self._gce = GceConfig.of(config)
        self._config = config

    async def survey(self, request: Request) -> Survey:
        named = self._named_reservation(request)
        reserved = await self._inventory.reserved(named) if named else None
        wants = self._wants(request, reserved or ())
        await self._refresh(request, wants)
        zones = await self._inventory.zones.get()
        by_place, fenced = inventory.allowed_zones(request.places, self._gce.places, zones.regions)
        offered = [await self._offered(want) for want in wants]
        lacking = self._places_lacking(wants, offered, by_place, zones)
        draft = await self._draft(request, zones, fenced + lacking)
        allowed = sorted({zone for inside in by_place.values() for zone in inside})
        for want, where in zip(wants, offered, strict=True):
            image = await want.image.get() if want.image else Image("", 0, deprecated=False)
            await self._add(draft, want, image, self._usable(draft, allowed, where))
        if not draft.offerings and not any(where.unreachable for where in offered) and not zones.down:
            raise UsageError(
                f"{self._inventory.network} has no subnet where that GPU is offered in "
                f"{', '.join(by_place)}. It has subnets in {', '.join(sorted(draft.subnets.by_region))}; "
                "gce.subnets can name others."
            )
        if named and reserved is not None:  # if reservations cannot be listed, every zone is tried
            _keep_to_reservation(draft, named, reserved)
        keys = dict.fromkeys(key for offering in draft.offerings for key, _ in offering.needs)
        return Survey(
            tuple(draft.offerings),
            tuple(dict.fromkeys(draft.skipped)),
            tuple(draft.readings[key] for key in keys if key in draft.readings),
            tuple(dict.fromkeys(draft.notes)),
            quota_fix=f"Ask for more at {refusals.fix('quota_page')}.",
        )

    def _wants(self, request: Request, reserved: Sequence[Reserved]) -> list[_Want]:
        if Tier.FLEX in request.tiers and not request.run_for_s:
            raise UsageError("Flex-start needs --for, as in --for 8h.")
        gpus = [(choice, catalog.gpu_of(choice.accelerator)) for choice in request.choices]
        wants = [self._want(request, choice, gpu) for choice, gpu in gpus if gpu]
        if not any(want.tiers for want in wants):
            if wants and self._named_reservation(request):
                raise catalog.not_reservable(wants[0].shape)
            names = ", ".join(want.shape.machine_type for want in wants) or "That"
            raise UsageError(f"{names} is not sold on demand. Use --spot, --flex or --reservation NAME.")
        if request.machine_type:
            return wants
        for want in tuple(wants):
            hosts = {each.machine_type for each in reserved if each.choice == want.choice}
            for host in sorted(filter(None, hosts - {want.shape.machine_type})):
                with suppress(UsageError):  # not in the catalogue, so nothing will match the reservation
                    as_reserved = replace(request, machine_type=host, tiers=(Tier.ON_DEMAND,))
                    wants.append(self._want(as_reserved, want.choice, want.gpu))
        return wants

    def _want(self, request: Request, choice: Choice, gpu: catalog.Gpu) -> _Want:
        shape = catalog.shape_for(choice, request.machine_type)
        if request.disk_type and request.disk_type not in shape.disk_types:
            raise UsageError(
                f"{shape.machine_type} cannot boot from {request.disk_type}. "
                f"Use {' or '.join(shape.disk_types)}."
            )
        configured = self._gce.disk_type if self._gce.disk_type in shape.disk_types else None
        types = [self._inventory.offered("acceleratorTypes", gpu.api_name)] if shape.attached else []
        if "custom" not in shape.machine_type:  # which no list shows
            types.append(self._inventory.offered("machineTypes", shape.machine_type))
        reservable = shape.reservable and self._named_reservation(request)
        image = None if choice == NO_GPU else self._gce.image  # that one is for GPUs
        return _Want(
            choice,
            gpu,
            shape,
            tuple(tier for tier in request.tiers if tier in shape.tiers or reservable),
            request.disk_type or configured or shape.disk_type,
            tuple(types),
            None if request.move else self._inventory.image(request.image or image or gpu.image),
        )

    def _named_reservation(self, request: Request) -> Target | None:
        name = body.reservation(request, self._gce, Tier.ON_DEMAND)
        if name is None or name == reservations.ANY or Tier.ON_DEMAND not in request.tiers:
            return None
        return reservations.target(name)

    async def _refresh(self, request: Request, wants: list[_Want]) -> None:
        """Read at once all that has expired."""
        sources: list[Cached[Any]] = [self._inventory.zones, self._inventory.subnets]
        sources += [self._quotas.regional, self._quotas.project]
        for want in wants:
            sources += filter(None, [*want.types, want.image])
            sources += self._quotas.unlisted_sources(want.gpu, _any_preemptible(request, want))
        async with asyncio.TaskGroup() as group:
            for source in sources:
                if not source.fresh:
                    group.create_task(source.refresh(), name="gce-survey")

    async def _offered(self, want: _Want) -> Offered:
        lists = [await source.get() for source in want.types]
        for source, found in zip(want.types, lists, strict=True):
            if found.unreachable:
                source.expire(RECHECK_S)
        first, last = lists[0], lists[-1]
        return Offered(first.zones & last.zones, first.unreachable | last.unreachable)

    def _places_lacking(
        self, wants: list[_Want], offered: list[Offered], by_place: dict[str, list[str]], zones: Zones
    ) -> list[Skipped]:
        sold = [where for want, where in zip(wants, offered, strict=True) if want.tiers]
        maybe = {zone for where in sold for zone in where.zones | where.unreachable}
        lacking = [place for place, inside in by_place.items() if maybe.isdisjoint(inside)]
        what = " or ".join(str(want) for want in wants if want.tiers)
        if len(lacking) == len(by_place):
            raise inventory.not_offered(what, by_place, maybe, self._gce.places, zones.regions)
        return [Skipped(place, f"does not offer {what}") for place in lacking]

    async def _draft(self, request: Request, zones: Zones, skipped: list[Skipped]) -> _Draft:
        subnets = await self._inventory.subnets.get()
        readings, problem = await self._quotas.known()
        details = {reporter.INSTALLED: "on"} if self._gce.reporter else {}
        if await self._os_login_is_off():
            details["os_login"] = "off"
        draft = _Draft(request, zones, subnets, readings, details, skipped)
        if problem:
            draft.notes.append(f"Quota cannot be read, so every region is tried: {problem}")
        if not body.service_account(request, self._gce):
            draft.notes.append(f"{NO_ACCOUNT} Fix: {ACCOUNT_FIX}")
        if request.same_zone and request.count > 1:
            with suppress(CloudError):  # the least role cannot read the rules
                if not firewall.joins_nodes(await self._inventory.firewall.get(), self._gce):
                    draft.notes.append(firewall.NODES_APART)
        return draft

    async def _os_login_is_off(self) -> bool:
        try:
            return not (await self._quotas.project.get()).os_login
        except CloudError:
            return False

    def _usable(self, draft: _Draft, allowed: list[str], where: Offered) -> list[str]:
        usable = []
        for zone in allowed:
            region = draft.zones.regions[zone]
            if zone not in where.zones:
                if zone in where.unreachable:
                    draft.skipped.append(Skipped(zone, "cannot be reached just now"))
            elif zone in draft.zones.down:
                draft.skipped.append(Skipped(zone, "is down"))
            elif not draft.subnets.reach(region):
                draft.skipped.append(Skipped(region, f"has no subnet in the network {self._gce.network}"))
            else:
                usable.append(zone)
        return usable

    async def _add(self, draft: _Draft, want: _Want, image: Image, zones: list[str]) -> None:
        request, shape = draft.request, want.shape
        if request.disk_gb and request.disk_gb < image.size_gb:
            raise UsageError(f"The image needs a disk of at least {image.size_gb} GB. Raise --disk.")
        disk_gb = request.disk_gb or max(self._gce.disk_gb, image.size_gb)
        details = draft.details | {"image": image.path, "disk_type": want.disk_type, "disk_gb": str(disk_gb)}
        if want.gpu.driver_script and not (request.image or self._gce.image):
            details[body.DRIVER] = "proprietary"
        draft.notes += self._notes(request, want, image)
        regions = dict.fromkeys(draft.zones.regions[zone] for zone in zones)
        unlisted = await self._quotas.unlisted(want.gpu, _any_preemptible(request, want), regions)
        readings = draft.readings = unlisted | draft.readings
        for tier in want.tiers:
            reserved = body.reservation(request, self._gce, tier) is not None
            preemptible = counts_as_preemptible(request, tier)
            demand = Demand(
                want.gpu, shape, preemptible, reserved, want.disk_type, disk_gb, self._gce.external_ip
            )
            if tier is Tier.FLEX:  # without quota, a Flex-start create queues instead of being refused
                if None in self._quotas.gpu_quotas(demand, regions, readings):
                    draft.notes.append(_BLIND_QUEUE)
            elif self._quotas.only_old_metric_refuses(demand, regions, readings, request):
                demand = replace(demand, by_family=True)
                draft.notes.append(
                    f"{want.gpu.quota_metric} is too low for this, but the GPU family's quota may be higher "
                    "and cannot be read. A create will tell."
                )
            draft.offerings += [self._offering(draft, demand, tier, zone, details) for zone in zones]

    def _offering(
        self, draft: _Draft, demand: Demand, tier: Tier, zone: str, details: dict[str, str]
    ) -> Offering:
        region, shape = draft.zones.regions[zone], demand.shape
        subnet = draft.subnets.by_region.get(region)
        network = ("subnet", subnet) if subnet else ("network", self._inventory.network)
        unclaimed_s = None
        # With --then delete, a stop would clear the run limit by which Google is to delete the machine.
        if self._gce.reporter and draft.request.then == "stop":
            unclaimed_s = self._gce.unclaimed_after or None
        return Offering(
            PROVIDER,
            zone,
            region,
            shape.machine_type,
            shape.accelerator,
            shape.accelerator_count,
            tier,
            usd_per_hour=catalog.price(shape, region, tier, self._config.prices),
            price_source=catalog.price_source(shape.machine_type, region, tier, self._config.prices),
            rank=draft.request.rank(shape.choice, tier),
            needs=self._quotas.needs(demand, region, draft.readings),
            local_ssd=shape.local_ssd_gb > 0,
            stops_when_idle=self._gce.reporter,
            unclaimed_s=unclaimed_s,
            run_for_s=body.run_for_s(draft.request, self._config),
            details=(*details.items(), network),
        )

    def _notes(self, request: Request, want: _Want, image: Image) -> list[str]:
        gpu, host, notes = want.gpu, want.shape.machine_type, []
        if gpu.ends:
            notes.append(f"The {gpu.name} is deprecated, and Google shuts it down on {gpu.ends}.")
        if gpu.proprietary_driver:
            how = "check the image" if request.image or self._gce.image else "it is installed at first boot"
            notes.append(f"The {gpu.name} needs NVIDIA's proprietary driver, not the open one: {how}.")
        if image.deprecated:
            notes.append(f"The image {image.path} is deprecated.")
        if not request.disk_type and self._gce.disk_type not in (None, want.disk_type):
            notes.append(f"{host} cannot boot from {self._gce.disk_type}, so it gets {want.disk_type}.")
        if Tier.ON_DEMAND in request.tiers and Tier.ON_DEMAND not in want.tiers:
            notes.append(f"{host} is not sold on demand, so it is not tried that way.")
        return notes


def _any_preemptible(request: Request, want: _Want) -> bool:
    return any(counts_as_preemptible(request, tier) for tier in want.tiers)


def _keep_to_reservation(draft: _Draft, named: Target, reserved: Sequence[Reserved]) -> None:
    if reserved:
        where = f"The reservation {named.name} is in {' and '.join(map(str, reserved))}."
    else:
        where = (
            f"There is no reservation {named.name}. Write a shared one as projects/OWNER/reservations/NAME."
        )
    usable = [each for each in draft.offerings if each.tier is not Tier.ON_DEMAND]
    for each in draft.offerings:
        for held in reserved:
            if each.tier is Tier.ON_DEMAND and held.fits(each):
                local_ssd = each.local_ssd or reservations.LOCAL_SSDS in dict(held.details)
                usable.append(replace(each, details=each.details + held.details, local_ssd=local_ssd))
    if draft.offerings and not usable:
        raise UsageError(f"{where} Check the GPUs, the place, and --reservation or gce.reservation.")
    draft.offerings = usable
    draft.notes.append(where)
