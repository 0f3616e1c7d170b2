"""What a simulated project has besides machines: zones, types, images and a network."""

from collections.abc import Mapping

from hunter import catalog
from hunter.demo.compute import quota, wire
from hunter.demo.compute.state import Json, State
from hunter.demo.compute.wire import ROOT

IMAGE_GB = 50
_VERSION = "-v20260101"
Rows = list[tuple[str, Json]]  # each with its scope, such as zones/us-east4-a


class Project:
    def __init__(self, state: State) -> None:
        self._state = state
        self.gpus = [gpu for gpu in catalog.gpus() if state.gpus is None or gpu.name in state.gpus]
        self.zones = {
            zone: region.name
            for region in catalog.regions().values()
            for zone in region.zones
            if state.zones is None or zone in state.zones
        }
        self.regions = list(dict.fromkeys(self.zones.values()))

    def offers(self, gpu: str, zone: str) -> bool:
        return zone in catalog.zones_offering(gpu) and (self._state.gpus is None or gpu in self._state.gpus)

    def network(self, project: str) -> str:
        name = self._state.settings.network
        return name if "/" in name else f"projects/{project}/global/networks/{name}"

    def subnet(self, project: str, region: str) -> str | None:
        regions = self._state.settings.subnet_regions
        if regions is not None and region not in regions:
            return None
        _, host, *_, name = self.network(project).split("/")
        return f"projects/{host}/regions/{region}/subnetworks/{name}"

    def image(self, path: str) -> Json:
        """Every image exists, unless it has been retired."""
        images, _, name = path.replace("/family/", "/").rpartition("/")
        family = name.removesuffix(_VERSION)
        if family in self._state.settings.retired_images:
            raise wire.missing(path)
        name = family + _VERSION if "/family/" in path else name
        return {
            "name": name,
            "status": "READY",
            "diskSizeGb": str(IMAGE_GB),
            "selfLink": f"{ROOT}{images}/{name}",
        }

    def describe(self, project: str) -> Json:
        items = [{"key": "enable-oslogin", "value": "TRUE"}] if self._state.settings.os_login else []
        quotas = quota.listed(self._state, "global", self.gpus)
        return {"name": project, "quotas": quotas, "commonInstanceMetadata": {"items": items}}

    def zone_rows(self, project: str) -> list[Json]:
        regions = f"{ROOT}projects/{project}/regions/"
        return [
            {"name": zone, "status": "UP", "region": regions + region} for zone, region in self.zones.items()
        ]

    def region_rows(self) -> list[Json]:
        return [{"name": name, "quotas": quota.listed(self._state, name, self.gpus)} for name in self.regions]

    def subnet_rows(self, host: str) -> list[Json]:
        subnets = filter(None, (self.subnet(host, region) for region in self.regions))
        network = ROOT + self.network(host)
        rows = [{"subnetwork": ROOT + subnet, "network": network, "purpose": "PRIVATE"} for subnet in subnets]
        return rows if f"/projects/{host}/" in network else []

    def firewall_rows(self, host: str) -> list[Json]:
        source = self._state.settings.ssh_from
        rule = {"name": "allow-ssh", "network": ROOT + self.network(host), "sourceRanges": [source]}
        return [rule | {"allowed": [{"IPProtocol": "tcp", "ports": ["22"]}]}] if source else []

    def router_rows(self, host: str) -> Rows:
        router = {"name": "nat", "network": ROOT + self.network(host), "nats": [{"name": "nat"}]}
        return [(f"regions/{region}", router) for region in self._state.settings.nat_regions]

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
