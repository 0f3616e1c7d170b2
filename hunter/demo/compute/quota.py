"""Quota: its limits, and who holds it."""

from hunter import catalog
from hunter.demo.compute import wire
from hunter.demo.compute.state import Json, Machine, State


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
