"""Reading quotas, and which of them one machine takes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache, partial

from hunter import catalog
from hunter.clouds.cache import Cached
from hunter.clouds.gce.api import Api, Json
from hunter.clouds.google import is_true
from hunter.clouds.transport import Call, Transport
from hunter.errors import CloudError, Kind
from hunter.model import Quota, Request, Tier
from hunter.support.clock import Clock

FIX = "enable cloudquotas.googleapis.com, and allow cloudquotas.quotas.get and serviceusage.services.use."
_LIMITS_TTL_S = 300.0
_TIMEOUT_S = 5.0  # a plan waits for it, and can do without
ALL_GPUS, GLOBAL = "GPUS_ALL_REGIONS", "global"

_TTL_S = 10.0
_DISK_METRICS = {"pd-balanced": "SSD_TOTAL_GB", "pd-ssd": "SSD_TOTAL_GB", "pd-standard": "DISKS_TOTAL_GB"}
_OTHER_METRICS = (ALL_GPUS, "CPUS", "PREEMPTIBLE_CPUS", "CPUS_ALL_REGIONS", "IN_USE_ADDRESSES")
_SHORT_LIFE_S = 7 * 86400  # a machine that deletes itself within this time counts as preemptible

Readings = dict[str, Quota]


class CloudQuotas:
    """A metric is written as in a region's list, or as GPUS_PER_GPU_FAMILY:FAMILY."""

    def __init__(self, transport: Transport | None, project: str, clock: Clock) -> None:
        self._transport = transport
        self._project = project
        self._clock = clock
        self._sources: dict[str, Cached[list[Json]]] = {}

    def source(self, metric: str) -> Cached[list[Json]]:
        quota_id = f"{metric.partition(':')[0].replace('_', '-')}-per-project-region"
        if quota_id not in self._sources:
            self._sources[quota_id] = Cached(partial(self._read, quota_id), _LIMITS_TTL_S, self._clock)
        return self._sources[quota_id]

    async def limits(self, metric: str, regions: Iterable[str]) -> dict[str, int]:
        """By region. A region is left out if it has no limit, or if its limit cannot be read."""
        try:
            rows = await self.source(metric).get()
        except CloudError:
            return {}
        found = {region: _limit(rows, region, metric.partition(":")[2]) for region in regions}
        return {region: limit for region, limit in found.items() if limit >= 0}

    async def _read(self, quota_id: str) -> list[Json]:
        if self._transport is None:
            return []
        service = f"/v1/projects/{self._project}/locations/global/services/compute.googleapis.com"
        call = Call("GET", f"{service}/quotaInfos/{quota_id}", timeout_s=_TIMEOUT_S)
        reply = await self._transport.send(call)
        if reply.status >= 500 or reply.status == 429:
            raise CloudError(Kind.UNKNOWN, f"Cloud Quotas answered HTTP {reply.status}.")
        return list(reply.body.get("dimensionsInfos", ()))  # a refusal is cached as an empty list


def _limit(rows: list[Json], region: str, family: str) -> int:
    """The most specific row decides, and a region counts for more than a family. -1 if there is none."""
    asked = {"region": region, "gpu_family": family}.items()
    fitting = []
    for row in rows:
        dimensions = row.get("dimensions") or {}
        if dimensions.items() <= asked and region in row.get("applicableLocations", [region]):
            fitting.append((("region" in dimensions, len(dimensions)), row))
    if not fitting:
        return -1
    _, row = max(fitting, key=lambda pair: pair[0])
    return int(row.get("details", {}).get("value") or 0)  # Google leaves a 0 out


@dataclass(frozen=True, slots=True)
class ProjectFacts:
    quotas: Readings
    os_login: bool


@dataclass(frozen=True, slots=True)
class Demand:
    """One machine, as quotas see it."""

    gpu: catalog.Gpu
    shape: catalog.Shape
    preemptible: bool
    reserved: bool  # a reservation already holds its GPUs and CPUs
    disk_type: str
    disk_gb: int
    external_ip: bool
    by_family: bool = False  # its older metric is not to be trusted


def counts_as_preemptible(request: Request, tier: Tier) -> bool:
    short_lived = request.then == "delete" and 0 < (request.run_for_s or 0) <= _SHORT_LIFE_S
    return tier is not Tier.ON_DEMAND or short_lived


@cache
def _metrics() -> dict[str, str | None]:
    """The metrics that matter here, each with the GPU that it limits."""
    metrics: dict[str, str | None] = dict.fromkeys((*_OTHER_METRICS, *_DISK_METRICS.values()))
    for gpu in catalog.gpus():
        metrics |= dict.fromkeys(filter(None, (gpu.quota_metric, gpu.spot_quota_metric)), gpu.name)
    return metrics


def family_metric(gpu: catalog.Gpu) -> str:
    return f"GPUS_PER_GPU_FAMILY:{gpu.quota_family or gpu.name}"


def _unlisted_metrics(gpu: catalog.Gpu, preemptible: bool) -> list[str]:
    """The metrics of a newer GPU, which a region's list leaves out."""
    spot = [gpu.spot_quota_metric] if preemptible and not gpu.quota_metric else []
    return [family_metric(gpu), *spot] if gpu.quota_family else spot


def _drawn_on(preemptible: Quota | None, standard: str, readings: Readings) -> str:
    """A project that was never granted preemptible quota draws on the standard one."""
    if preemptible and (preemptible.limit > 0 or (standard in readings and readings[standard].limit == 0)):
        return preemptible.key
    return standard


class QuotaReader:
    def __init__(self, api: Api, cloud_quotas: CloudQuotas, project: str, clock: Clock) -> None:
        self._api = api
        self._cloud_quotas = cloud_quotas
        self._project = project
        self._clock = clock
        self.regional = Cached(self._read_regions, _TTL_S, clock, stale_ok=False)
        self.project = Cached(self._read_project, _TTL_S, clock, stale_ok=False)

    async def all(self) -> Readings:
        return await self.regional.get() | (await self.project.get()).quotas

    async def known(self) -> tuple[Readings, CloudError | None]:
        """What can be read, and why the rest cannot."""
        readings: Readings = {}
        problem = None
        try:
            readings |= await self.regional.get()
        except CloudError as error:
            problem = error
        try:
            readings |= (await self.project.get()).quotas
        except CloudError as error:
            problem = error
        return readings, problem

    def unlisted_sources(self, gpu: catalog.Gpu, preemptible: bool) -> list[Cached[list[Json]]]:
        return [self._cloud_quotas.source(metric) for metric in _unlisted_metrics(gpu, preemptible)]

    async def unlisted(self, gpu: catalog.Gpu, preemptible: bool, regions: Collection[str]) -> Readings:
        """Limits alone. Their usage is unknown, and given as 0."""
        now = self._clock.monotonic()
        quotas = [
            Quota(self._key(region, metric), metric, region, limit, 0, now, gpu.name)
            for metric in _unlisted_metrics(gpu, preemptible)
            for region, limit in (await self._cloud_quotas.limits(metric, regions)).items()
        ]
        return {quota.key: quota for quota in quotas}

    def gpu_quotas(self, demand: Demand, regions: Collection[str], readings: Readings) -> list[Quota | None]:
        """What each region's machine draws on; None where that is unknown."""
        return [readings.get(self._gpu_key(demand, region, readings)) for region in regions]

    def only_old_metric_refuses(
        self, demand: Demand, regions: Collection[str], readings: Readings, request: Request
    ) -> bool:
        """The L4 has both an older metric and a family quota. The family quota, if unread, may be higher."""
        gpu = demand.gpu
        if demand.reserved or not (gpu.quota_metric and gpu.quota_family):
            return False
        if any(self._key(region, family_metric(gpu)) in readings for region in regions):
            return False
        quotas = [quota for quota in self.gpu_quotas(demand, regions, readings) if quota]
        fit = [quota.limit // demand.shape.accelerator_count for quota in quotas]
        is_old = any(quota.metric == gpu.quota_metric or not quota.limit for quota in quotas)
        return is_old and (max(fit) if request.same_zone else sum(fit)) < request.count

    def needs(self, demand: Demand, region: str, readings: Readings) -> tuple[tuple[str, float], ...]:
        shape, needs = demand.shape, []
        if not demand.reserved:
            gpus = (self._gpu_key(demand, region, readings), self._key(GLOBAL, ALL_GPUS))
            needs += [(key, shape.accelerator_count) for key in gpus if shape.accelerator_count]
            if shape.needs_cpu_quota:
                own = readings.get(self._key(region, "PREEMPTIBLE_CPUS")) if demand.preemptible else None
                regional = _drawn_on(own, self._key(region, "CPUS"), readings)
                needs += [(key, shape.vcpus) for key in (regional, self._key(GLOBAL, "CPUS_ALL_REGIONS"))]
        if disk_metric := _DISK_METRICS.get(demand.disk_type):
            needs.append((self._key(region, disk_metric), demand.disk_gb))
        if demand.external_ip:
            needs.append((self._key(region, "IN_USE_ADDRESSES"), 1))
        return tuple(needs)

    def _gpu_key(self, demand: Demand, region: str, readings: Readings) -> str:
        gpu = demand.gpu
        standard, spot = self._key(region, family_metric(gpu)), self._key(region, gpu.spot_quota_metric)
        if gpu.quota_metric and not demand.by_family:
            old = self._key(region, gpu.quota_metric)
            both_known = old in readings and standard in readings
            if not both_known or readings[old].limit >= readings[standard].limit:
                standard = old
        if not demand.preemptible:
            return standard
        if spot not in readings or not (gpu.quota_metric or gpu.quota_family):
            return spot
        return _drawn_on(readings[spot], standard, readings)

    def _key(self, place: str, metric: str) -> str:
        return f"gce/{self._project}/{place}/{metric}"

    async def _read_regions(self) -> Readings:
        sent = self._clock.monotonic()
        regions = await self._api.items(f"projects/{self._project}/regions")
        return {quota.key: quota for row in regions for quota in self._parse(row, row["name"], sent)}

    async def _read_project(self) -> ProjectFacts:
        sent = self._clock.monotonic()
        row = await self._api.fetch(f"projects/{self._project}")
        items = row.get("commonInstanceMetadata", {}).get("items", ())
        os_login = any(item["key"] == "enable-oslogin" and is_true(item.get("value")) for item in items)
        return ProjectFacts({quota.key: quota for quota in self._parse(row, GLOBAL, sent)}, os_login)

    def _parse(self, row: Json, place: str, sent: float) -> list[Quota]:
        metrics = _metrics()
        quotas = []
        for each in row.get("quotas", ()):
            metric, limit, usage = each.get("metric"), each.get("limit", 0), each.get("usage", 0)
            if metric in metrics and limit >= 0:  # -1 is no limit
                key = self._key(place, metric)
                quotas.append(Quota(key, metric, place, limit, usage, sent, metrics[metric]))
        return quotas
