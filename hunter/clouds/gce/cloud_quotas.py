"""The Cloud Quotas API, which has the limits that a region's own list leaves out, and no usage."""

from collections.abc import Iterable
from functools import partial

from hunter.clouds.cache import Cached
from hunter.clouds.gce.api import Json
from hunter.clouds.transport import Call, Transport
from hunter.errors import CloudError, Kind
from hunter.support.clock import Clock

FIX = "enable cloudquotas.googleapis.com, and allow cloudquotas.quotas.get and serviceusage.services.use."
_TTL_S = 300.0
_TIMEOUT_S = 5.0  # a plan waits for it, and can do without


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
            self._sources[quota_id] = Cached(partial(self._read, quota_id), _TTL_S, self._clock)
        return self._sources[quota_id]

    async def limits(self, metric: str, regions: Iterable[str]) -> dict[str, int]:
        """By region. One that cannot be read, or has no limit, is left out."""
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
        reply = await self._transport.send(
            Call("GET", f"{service}/quotaInfos/{quota_id}", timeout_s=_TIMEOUT_S)
        )
        if reply.status >= 500 or reply.status == 429:
            raise CloudError(Kind.UNKNOWN, f"Cloud Quotas answered HTTP {reply.status}.")
        return list(reply.body.get("dimensionsInfos", ()))  # a refusal has none, and is remembered as long


def _limit(rows: list[Json], region: str, family: str) -> int:
    """The most specific row decides, and a region counts for more than a family. -1 if there is none."""
    asked = {"region": region, "gpu_family": family}.items()
    fitting = [
        (("region" in dimensions, len(dimensions)), row)
        for row in rows
        if (dimensions := row.get("dimensions") or {}).items() <= asked
        and region in row.get("applicableLocations", [region])
    ]
    if not fitting:
        return -1
    _, row = max(fitting, key=lambda pair: pair[0])
    return int(row.get("details", {}).get("value") or 0)  # Google leaves a 0 out
