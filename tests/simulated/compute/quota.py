"""Quotas besides each GPU's own, and lists that hide or misstate them."""

import math

from hunter import catalog
from hunter.demo.compute import project

_ALL_GPUS = "GPUS_ALL_REGIONS"
_OTHERS = ("CPUS", "SSD_TOTAL_GB", "IN_USE_ADDRESSES")
_AMPLE = 1e6


class Quota(project.Quota):
    def listed(self, place, gpus):
        settings = self._state.settings
        if place == "global":
            shown = settings.quota_listed and settings.global_quota is not None
            return [self._row(place, _ALL_GPUS)] if shown else []
        rows = super().listed(place, gpus) if settings.quota_listed else []
        for row in rows:
            if settings.listed_quota is not None and not row["metric"].startswith("PREEMPTIBLE_"):
                row["limit"] = settings.listed_quota
        return [self._row(place, metric) for metric in _OTHERS] + rows

    def info(self, quota_id, regions):
        return super().info(quota_id, regions if self._state.settings.quota_listed else [])

    def _limit(self, place, metric):
        settings = self._state.settings
        if metric == _ALL_GPUS:
            return math.inf if settings.global_quota is None else settings.global_quota
        if metric in _OTHERS:
            return settings.other_quota.get(metric, _AMPLE)
        return super()._limit(place, metric)

    def _demand(self, machine):
        body, demand = machine.body, {}
        if size := catalog.n1_size(body["machineType"].rpartition("/")[2]):
            demand["CPUS"] = size[0]
        disk = body["disks"][0]["initializeParams"]
        if disk.get("diskType", "").endswith(("pd-balanced", "pd-ssd")):
            demand["SSD_TOTAL_GB"] = int(disk["diskSizeGb"])
        if body["networkInterfaces"][0].get("accessConfigs"):
            demand["IN_USE_ADDRESSES"] = 1
        region = catalog.region_of(machine.zone)
        gpus = super()._demand(machine)
        everywhere = {f"global/{_ALL_GPUS}": float(machine.gpu_count)} if gpus else {}
        return everywhere | gpus | {f"{region}/{name}": units for name, units in demand.items()}
