"""Quota: its limits, and who holds it."""

from hunter import catalog
from hunter.demo.compute import wire
from hunter.demo.compute.state import Json, Machine, Settings, State

_ALL_GPUS = "GPUS_ALL_REGIONS"
_OTHERS = ("CPUS", "SSD_TOTAL_GB", "IN_USE_ADDRESSES")
_AMPLE = 1e6


def _limit(settings: Settings, place: str, metric: str) -> float | None:
    if metric == _ALL_GPUS:
        return settings.global_quota
    if metric in _OTHERS:
        return settings.other_quota.get(metric, _AMPLE)
    if metric.startswith("PREEMPTIBLE_"):
        return settings.preemptible_quota
    return settings.region_quota.get(place, settings.gpu_quota)


def _demand(settings: Settings, machine: Machine) -> dict[str, float]:
    body, demand = machine.body, {}
    if gpu := catalog.find_gpu(machine.gpu):
        metric = gpu.quota_metric or f"GPUS_PER_GPU_FAMILY:{gpu.quota_family or gpu.name}"
        deletes_itself = machine.run_for_s and machine.scheduling.get("instanceTerminationAction") == "DELETE"
        if settings.preemptible_quota and (machine.model != "STANDARD" or deletes_itself):
            metric = gpu.spot_quota_metric
        demand = {_ALL_GPUS: float(machine.gpu_count), metric: machine.gpu_count}
    if size := catalog.n1_size(body["machineType"].rpartition("/")[2]):
        demand["CPUS"] = size[0]
    disk = body["disks"][0]["initializeParams"]
    if disk.get("diskType", "").endswith(("pd-balanced", "pd-ssd")):
        demand["SSD_TOTAL_GB"] = int(disk["diskSizeGb"])
    if body["networkInterfaces"][0].get("accessConfigs"):
        demand["IN_USE_ADDRESSES"] = 1
    region = catalog.region_of(machine.zone)
    return {f"{'global' if name == _ALL_GPUS else region}/{name}": units for name, units in demand.items()}


def refusal(state: State, machine: Machine) -> wire.Failure | None:
    for key, units in _demand(state.settings, machine).items():
        place, _, metric = key.partition("/")
        limit = _limit(state.settings, place, metric)
        if limit is not None and state.used.get(key, 0) + units > limit:
            return wire.over_quota(place, metric, limit)
    return None


def hold(state: State, machine: Machine) -> None:
    machine.holds = _demand(state.settings, machine)
    for key, units in machine.holds.items():
        state.used[key] = state.used.get(key, 0) + units


def release(state: State, machine: Machine) -> None:
    for key, units in machine.holds.items():
        state.used[key] -= units
        if not state.used[key]:
            del state.used[key]
    machine.holds = {}


def listed(state: State, place: str, gpus: list[catalog.Gpu]) -> list[Json]:
    """As in Google's lists, the newest GPUs are left out."""
    metrics = [] if place == "global" else list(_OTHERS)
    if state.settings.quota_listed and place == "global":
        metrics.append(_ALL_GPUS)
    elif state.settings.quota_listed:
        metrics += [
            name for gpu in gpus if gpu.quota_metric for name in (gpu.quota_metric, gpu.spot_quota_metric)
        ]
    shown = {}
    if state.settings.listed_quota is not None:
        shown = {gpu.quota_metric: state.settings.listed_quota for gpu in gpus}
    return [
        {"metric": metric, "limit": shown.get(metric, limit), "usage": state.used.get(f"{place}/{metric}", 0)}
        for metric in metrics
        if (limit := _limit(state.settings, place, metric)) is not None
    ]


def info(state: State, quota_id: str, regions: list[str]) -> Json:
    """Cloud Quotas' account of a regional limit."""
    metric = quota_id.removesuffix("-per-project-region").replace("-", "_")
    limits = {region: int(_limit(state.settings, region, metric) or 0) for region in regions}
    rows = [
        {"dimensions": {"region": region}, "details": {"value": str(limit)} if limit else {}}
        for region, limit in limits.items()
    ]
    return {"quotaId": quota_id, "dimensionsInfos": rows if state.settings.quota_listed else []}
