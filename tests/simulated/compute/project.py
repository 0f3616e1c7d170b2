"""A project that can be narrowed, and whose network, firewall and images a test can set."""

from hunter.demo.compute import project, wire
from hunter.demo.compute.wire import ROOT


class Project(project.Project):
    def __init__(self, state, quota):
        super().__init__(quota)
        self._state = state
        self.gpus = [gpu for gpu in self.gpus if state.gpus is None or gpu.name in state.gpus]
        if state.zones is not None:
            self.zones = {zone: region for zone, region in self.zones.items() if zone in state.zones}
        self.regions = list(dict.fromkeys(self.zones.values()))

    def offers(self, gpu, zone):
        return super().offers(gpu, zone) and (self._state.gpus is None or gpu in self._state.gpus)

    def network(self, project):
        name = self._state.settings.network
        return name if "/" in name else f"projects/{project}/global/networks/{name}"

    def subnet(self, project, region):
        regions = self._state.settings.subnet_regions
        if regions is not None and region not in regions:
            return None
        return super().subnet(project, region)

    def image(self, path):
        if path.rpartition("/")[2].removesuffix("-v20260101") in self._state.settings.retired_images:
            raise wire.missing(path)
        return super().image(path)

    def describe(self, project):
        items = [{"key": "enable-oslogin", "value": "TRUE"}] if self._state.settings.os_login else []
        return super().describe(project) | {"commonInstanceMetadata": {"items": items}}

    def firewall_rows(self, host):
        source = self._state.settings.ssh_from
        return [rule | {"sourceRanges": [source]} for rule in super().firewall_rows(host) if source]

    def router_rows(self, host):
        router = {"name": "nat", "network": ROOT + self.network(host), "nats": [{"name": "nat"}]}
        return [(f"regions/{region}", router) for region in self._state.settings.nat_regions]
