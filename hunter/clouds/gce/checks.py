"""What `doctor` asks of a project. Reads only."""

import asyncio
from collections.abc import Awaitable, Callable

from hunter import catalog
from hunter.clouds.gce import firewall, images, quota
from hunter.clouds.gce.api import Api, relative
from hunter.clouds.gce.errors import ROLE_FIX, quota_fix
from hunter.clouds.gce.inventory import Inventory
from hunter.clouds.gce.quota import ALL_GPUS, QuotaReader, family_metric
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.gce.survey import ACCOUNT_FIX, NO_ACCOUNT
from hunter.clouds.gce.usage import CPU_METRIC, Meter
from hunter.clouds.google import GUEST_ATTRIBUTES
from hunter.clouds.google.auth import LOGIN_FIX
from hunter.clouds.provider import Check
from hunter.errors import CloudError, Kind, UsageError
from hunter.model import NO_SERVICE_ACCOUNT, Quota
from hunter.support.clock import Clock
from hunter.support.units import plural

_ESSENTIAL = ("delete", "get", "create", "setLabels", "setMetadata")
_HELPFUL = ("stop", "start", "setScheduling", "getGuestAttributes")
_Checks = list[Check]


class Checker:
    def __init__(
        self, api: Api, inventory: Inventory, quotas: QuotaReader, meter: Meter, gce: GceConfig, clock: Clock
    ) -> None:
        self._api = api
        self._inventory = inventory
        self._quotas = quotas
        self._meter = meter
        self._gce = gce
        self._clock = clock
        self._project = gce.project or ""
        self._zones: dict[str, str] = {}  # inside gce.places, each with its region

    async def check(self) -> _Checks:
        # The flag is true if a hunt makes the same read as the check, and so would be refused too.
        rest: list[tuple[str, Callable[[], Awaitable[_Checks]], bool]] = [
            ("right to list", self._listing, True),
            ("right to create and delete", self._permissions, False),
            ("right to move a disk", self._moving, False),
            ("quota", self._quota, False),
            ("image", self._images, True),
            ("network", self._network, True),
            ("SSH", self._way_in, False),
            ("internet access", self._way_out, False),
            ("Cloud Monitoring", self._monitoring, False),
        ]
        first = await self._access()
        if any(check.result != "ok" for check in first):
            return first + [Check(name, "unknown", "Not checked, because of the above.") for name, *_ in rest]
        groups = await asyncio.gather(*(_attempt(*row) for row in rest))
        return [*first, *(check for group in groups for check in group), *self._unknowable()]

    async def _access(self) -> _Checks:
        name, accepted = "Compute Engine API", Check("Google credentials", "ok", "Accepted.")
        try:
            zones = (await self._inventory.zones.get()).regions
        except CloudError as error:
            if error.kind is not Kind.REJECTED:
                return [Check(name, "unknown", error.message, error.fix)]
            if error.fix == LOGIN_FIX:
                return [Check(accepted.name, "failed", error.message, error.fix)]
            return [accepted, Check(name, "failed", error.message, error.fix)]
        checks = [accepted, Check(name, "ok", f"Enabled in {self._project}.")]
        for place in self._gce.places:
            if not any(catalog.place_matches(place, *pair) for pair in zones.items()):
                detail = str(catalog.unknown_place(place, zones))
                checks.append(Check("places", "failed", detail, "correct gce.places."))
        self._zones = {
            zone: region
            for zone, region in zones.items()
            if catalog.in_places(self._gce.places, zone, region)
        }
        return checks

    def _a_zone(self) -> str:
        return f"projects/{self._project}/zones/{min(self._zones)}"

    async def _listing(self) -> _Checks:
        first = {"maxResults": "1"}
        await self._api.fetch(f"projects/{self._project}/aggregated/instances", first)
        await self._api.fetch(f"{self._a_zone()}/operations", first)
        return [Check("right to list", "ok", "Machines and operations can be listed.")]

    async def _permissions(self) -> _Checks:
        name = "right to create and delete"
        # Rights granted on the project hold for any name in it.
        path = f"{self._a_zone()}/instances/gpu-hunter-doctor/testIamPermissions"
        asked = [f"compute.instances.{verb}" for verb in (*_ESSENTIAL, *_HELPFUL)]
        held = (await self._api.ask(path, {"permissions": asked})).get("permissions", ())
        if not held:
            return [Check(name, "unknown", "Google confirmed none of them, which proves nothing.")]
        if not (missing := [permission for permission in asked if permission not in held]):
            return [Check(name, "ok", "Machines can be created, stopped, started and deleted.")]
        essential = missing[0] in asked[: len(_ESSENTIAL)]
        return [Check(name, "failed" if essential else "warning", f"Missing {', '.join(missing)}.", ROLE_FIX)]

    async def _moving(self) -> _Checks:
        name, lacking = "right to move a disk", await images.lacking(self._api, self._project)
        if lacking is None:
            return [Check(name, "unknown", "Google confirmed none of compute.images.*.", ROLE_FIX)]
        if lacking:
            detail = f"Missing {', '.join(lacking)}, so a stopped machine may be tied to its zone."
            return [Check(name, "warning", detail, ROLE_FIX)]
        return [Check(name, "ok", "Images can be made, used and deleted.")]

    async def _quota(self) -> _Checks:
        readings, regions = (await self._quotas.all()).values(), set(self._zones.values())
        checks = [_global_quota(quota) for quota in readings if quota.metric == ALL_GPUS]
        unlisted = await asyncio.gather(
            *(self._quotas.unlisted(gpu, True, regions) for gpu in catalog.gpus())
        )
        for gpu, more in zip(catalog.gpus(), unlisted, strict=True):
            own = [quota for quota in readings if quota.accelerator == gpu.name and quota.place in regions]
            checks.append(_gpu_quota(gpu, [*own, *more.values()]))
        return checks

    async def _images(self) -> _Checks:
        checks = []
        for name in dict.fromkeys(self._gce.image or gpu.image for gpu in catalog.gpus()):
            image = await self._inventory.image(name).get()
            if image.deprecated:
                checks.append(Check("image", "warning", f"{image.path} is deprecated.", "change gce.image."))
            else:
                checks.append(Check("image", "ok", image.path))
        return checks

    async def _network(self) -> _Checks:
        subnets, network = await self._inventory.subnets.get(), self._inventory.network
        if subnets.unlisted:
            return [Check("network", "unknown", subnets.unlisted.message, subnets.unlisted.fix)]
        if regions := await self._regions():
            return [Check("network", "ok", f"{network} has a subnet in {plural(len(regions), 'region')}.")]
        detail = f"{network} has no subnet in gce.places."
        return [Check("network", "failed", detail, "add one, or set gce.subnets.")]

    async def _regions(self) -> list[str]:
        subnets = await self._inventory.subnets.get()
        return sorted({region for region in self._zones.values() if subnets.reach(region)})

    async def _way_in(self) -> _Checks:
        return [firewall.way_in(self._inventory.network, await self._inventory.firewall.get(), self._gce)]

    async def _way_out(self) -> _Checks:
        name, network = "internet access", self._inventory.network
        if self._gce.external_ip:
            return [Check(name, "ok", "Machines get an external IP.")]
        routers = (await self._api.aggregate(network.split("/")[1], "routers")).rows
        served = {
            region for region, row in routers if row.get("nats") and relative(row["network"]) == network
        }
        if not (cut_off := [region for region in await self._regions() if region not in served]):
            return [Check(name, "ok", "Cloud NAT serves every region.")]
        detail = (
            f"With no external IP and no Cloud NAT, machines can download nothing in {', '.join(cut_off)}."
        )
        return [Check(name, "warning", detail, "add Cloud NAT there, or narrow gce.places.")]

    async def _monitoring(self) -> _Checks:
        now = self._clock.now()
        if problem := (await self._meter.peaks(self._project, CPU_METRIC, ["0"], now - 300, now)).problem:
            detail, _, fix = problem.partition(" Fix: ")
            return [Check("Cloud Monitoring", "warning", detail, fix)]
        return [Check("Cloud Monitoring", "ok", "Utilisation can be read.")]

    def _unknowable(self) -> _Checks:
        if not self._gce.reporter:  # which turns guest attributes on
            return [self._service_account()]
        detail = f"Whoever logs in with gcloud needs {GUEST_ATTRIBUTES}, which no OS Login role holds."
        login = Check("others' logins", "unknown", detail, "grant them roles/compute.viewer too.")
        return [self._service_account(), login]

    def _service_account(self) -> Check:
        if self._gce.service_account in (None, NO_SERVICE_ACCOUNT):
            return Check("service account", "warning", NO_ACCOUNT, ACCOUNT_FIX)
        detail = (
            f"Machines run as {self._gce.service_account}; only a create can show that you may act as it."
        )
        return Check("service account", "unknown", detail, "hold roles/iam.serviceAccountUser on it.")


async def _attempt(name: str, check: Callable[[], Awaitable[_Checks]], vital: bool) -> _Checks:
    try:
        return await check()
    except UsageError as error:
        return [Check(name, "failed", str(error))]
    except CloudError as error:
        fatal = vital and error.kind is Kind.REJECTED
        return [Check(name, "failed" if fatal else "unknown", error.message, error.fix)]


def _global_quota(quota: Quota) -> Check:
    if quota.limit < 1:
        detail = f"{ALL_GPUS} is 0, so no GPU can start anywhere."
        return Check("quota", "failed", detail, quota_fix(ALL_GPUS))
    return Check("quota", "ok", f"{ALL_GPUS}: {quota.usage:g} of {quota.limit:g} in use.")


def _gpu_quota(gpu: catalog.Gpu, quotas: list[Quota]) -> Check:
    name = f"quota for {gpu.name}"
    if regions := {quota.place for quota in quotas if quota.limit > 0}:
        most = max(quota.limit for quota in quotas)
        return Check(name, "ok", f"Up to {most:g} at once, in {plural(len(regions), 'region')}.")
    read = {quota.metric for quota in quotas}
    metric = family_metric(gpu) if gpu.quota_family else gpu.quota_metric or gpu.spot_quota_metric
    if metric in read:
        return Check(name, "warning", "None in any region.", quota_fix(metric))
    if gpu.quota_metric in read:
        detail = f"No {gpu.quota_metric} in any region, and {metric} cannot be read."
        return Check(name, "warning", detail, quota_fix(metric))
    return Check(name, "unknown", "It cannot be read; a hunt finds out by trying.", quota.FIX)
