"""What a simulated project has besides machines: quota, zones, types, images and a network."""

from collections.abc import Mapping

from hunter import catalog
from hunter.demo.compute import wire
from hunter.demo.compute.state import Json, Machine, State
from hunter.demo.compute.wire import ROOT

IMAGE_GB = 50
_VERSION = "-v20260101"
Rows = list[tuple[str, Json]]  # each with its scope, such as zones/us-east4-a


class Quota:
    def __init__(self, state: State) -> None:
        self._state = state

    def refusal(self, machine: Machine) -> wire.Failure | None:
        for key, units in self._demand(machine).items():
            place, _, metric = key.partition("/")
            limit = self._limit(place, metric)
            if self._state.used.get(key, 0) + units > limit:
                return wire.over_quota(place, metric, limit)
        return None

    def hold(self, machine: Machine) -> None:
        used = self._state.used
        machine.holds = self._demand(machine)
        for key, units in machine.holds.items():
            used[key] = used.get(key, 0) + units

    def release(self, machine: Machine) -> None:
        used = self._state.used
        for key, units in machine.holds.items():
            used[key] -= units
            if not used[key]:
                del used[key]
        machine.holds = {}

    def listed(self, place: str, gpus: list[catalog.Gpu]) -> list[Json]:
        """As in Google's lists, the newest GPUs are left out."""
        if place == "global":
            return []
        metrics = []
        for gpu in gpus:
            if gpu.quota_metric:
                metrics += [gpu.quota_metric, gpu.spot_quota_metric]
        return [self._row(place, metric) for metric in metrics]

    def info(self, quota_id: str, regions: list[str]) -> Json:
        """Cloud Quotas' account of a regional limit."""
        metric = quota_id.removesuffix("-per-project-region").replace("-", "_")
        limits = {region: int(self._limit(region, metric)) for region in regions}
        rows = [
            {"dimensions": {"region": region}, "details": {"value": str(limit)} if limit else {}}
            for region, limit in limits.items()
        ]
        return {"quotaId": quota_id, "dimensionsInfos": rows}

    def _row(self, place: str, metric: str) -> Json:
        usage = self._state.used.get(f"{place}/{metric}", 0)
        return {"metric": metric, "limit": self._limit(place, metric), "usage": usage}

    def _limit(self, place: str, metric: str) -> float:
        settings = self._state.settings
        if metric.startswith("PREEMPTIBLE_"):
            return settings.preemptible_quota
        return settings.region_quota.get(place, settings.gpu_quota)

    def _demand(self, machine: Machine) -> dict[str, float]:
        """By PLACE/METRIC."""
        if not (gpu := catalog.find_gpu(machine.gpu)):
            return {}
        metric = gpu.quota_metric or f"GPUS_PER_GPU_FAMILY:{gpu.quota_family or gpu.name}"
        deletes_itself = machine.run_for_s and machine.scheduling.get("instanceTerminationAction") == "DELETE"
        if self._state.settings.preemptible_quota and (machine.model != "STANDARD" or deletes_itself):
            metric = gpu.spot_quota_metric
        return {f"{catalog.region_of(machine.zone)}/{metric}": machine.gpu_count}


class Project:
    def __init__(self, quota: Quota) -> None:
        self.quota = quota
        self.gpus = list(catalog.gpus())
        self.zones = {zone: region.name for region in catalog.regions().values() for zone in region.zones}
        self.regions = list(catalog.regions())

    def offers(self, gpu: str, zone: str) -> bool:
        return zone in catalog.zones_offering(gpu)

    def network(self, project: str) -> str:
        return f"projects/{project}/global/networks/default"

    def subnet(self, project: str, region: str) -> str | None:
        _, host, *_, name = self.network(project).split("/")
        return f"projects/{host}/regions/{region}/subnetworks/{name}"

    def image(self, path: str) -> Json:
        """Every image exists."""
        images, _, name = path.replace("/family/", "/").rpartition("/")
        name += _VERSION if "/family/" in path else ""
        return {
            "name": name,
            "status": "READY",
            "diskSizeGb": str(IMAGE_GB),
            "selfLink": f"{ROOT}{images}/{name}",
        }

    def describe(self, project: str) -> Json:
        return {"name": project, "quotas": self.quota.listed("global", self.gpus)}

    def zone_rows(self, project: str) -> list[Json]:
        regions = f"{ROOT}projects/{project}/regions/"
        return [
            {"name": zone, "status": "UP", "region": regions + region} for zone, region in self.zones.items()
        ]

    def region_rows(self) -> list[Json]:
        return [{"name": name, "quotas": self.quota.listed(name, self.gpus)} for name in self.regions]

    def subnet_rows(self, host: str) -> list[Json]:
        subnets = filter(None, (self.subnet(host, region) for region in self.regions))
        network = ROOT + self.network(host)
        rows = [{"subnetwork": ROOT + subnet, "network": network, "purpose": "PRIVATE"} for subnet in subnets]
        return rows if f"/projects/{host}/" in network else []

    def firewall_rows(self, host: str) -> list[Json]:
        rule = {"name": "allow-ssh", "network": ROOT + self.network(host), "sourceRanges": ["0.0.0.0/0"]}
        return [rule | {"allowed": [{"IPProtocol": "tcp", "ports": ["22"]}]}]

    def type_rows(self, kind: str, query: Mapping[str, str]) -> Rows:
        """`machineTypes` or `acceleratorTypes`."""
        types: dict[str, str | None] = {gpu.api_name: gpu.name for gpu in self.gpus}
        if kind == "machineTypes":
            built_in = {s.machine_type: s.accelerator for s in catalog.shapes() if not s.attached}
            types = {**dict.fromkeys(catalog.plain_types()), **built_in}
        wanted = wire.terms(query).get("name")
        return [
            (f"zones/{zone}", {"name": name, "zone": zone})
            for name, gpu in types.items()
            if wanted in (None, name)
            for zone in self.zones
            if gpu is None or self.offers(gpu, zone)
        ]
