"""Reading an instance back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from hunter import catalog
from hunter.clouds import watcher
from hunter.clouds.gce import mark
from hunter.clouds.gce.api import Json
from hunter.clouds.google import leaf, plain_ssh, reporter, seconds
from hunter.errors import UsageError
from hunter.model import NO_GPU, Choice, Host, Offering, Sighting, Status, Tier

PROVIDER = "gce"

_STATUSES = {
    **dict.fromkeys(("PENDING", "PROVISIONING", "STAGING", "REPAIRING"), Status.STARTING),
    "RUNNING": Status.RUNNING,
    **dict.fromkeys(("PENDING_STOP", "STOPPING", "SUSPENDING", "DEPROVISIONING"), Status.STOPPING),
    **dict.fromkeys(("STOPPED", "TERMINATED", "SUSPENDED"), Status.STOPPED),
}
_ACTIONS: dict[str, Literal["stop", "delete"]] = {"STOP": "stop", "DELETE": "delete"}


def metadata_of(row: Json) -> dict[str, str]:
    return {item["key"]: item.get("value", "") for item in row.get("metadata", {}).get("items", ())}


def sighting(row: Json, project: str, zone: str, prices: Mapping[str, float]) -> Sighting:
    metadata = metadata_of(row)
    interface = (row.get("networkInterfaces") or [{}])[0]
    access = (interface.get("accessConfigs") or [None])[0]
    external_ip = access.get("natIP") if access else None
    status = _STATUSES.get(row.get("status", ""), Status.UNKNOWN)
    started_at = seconds(row.get("lastStartTimestamp"))
    stopped_at = seconds(max(row.get("lastStopTimestamp", ""), row.get("lastSuspendedTimestamp", "")))
    disks = [disk for disk in row.get("disks", ()) if disk.get("type") != "SCRATCH"]
    ssh = plain_ssh(metadata, external_ip) or _gcloud_ssh(row["name"], zone, project, access is None)
    return Sighting(
        row["name"],
        project,
        _offering(row, zone, metadata, prices),
        status,
        str(row["id"]),
        labels=row.get("labels", {}),
        created_at=seconds(row.get("creationTimestamp")),
        started_at=started_at,
        stopped_at=stopped_at,  # the last stop, even if it has been started since
        expires_at=None if status is Status.STOPPED else _expiry(row, started_at),
        expiry_action=_ACTIONS.get(row.get("scheduling", {}).get("instanceTerminationAction", "")),
        ip=external_ip or interface.get("networkIP"),
        disk_gb=sum(int(disk.get("diskSizeGb", 0)) for disk in disks) or None,
        ssh=ssh,
        hosts=(Host(interface.get("networkIP"), ssh),),
        mark=mark.read(metadata, str(row["id"])),
    )


def _offering(row: Json, zone: str, metadata: dict[str, str], prices: Mapping[str, float]) -> Offering:
    machine_type, region = leaf(row.get("machineType", "")), catalog.region_of(zone)
    scheduling = row.get("scheduling", {})
    tier = Tier.FLEX if scheduling.get("provisioningModel") == "FLEX_START" else Tier.ON_DEMAND
    if scheduling.get("provisioningModel") == "SPOT" or scheduling.get("preemptible"):
        tier = Tier.SPOT
    choice = accelerators(row, machine_type)
    try:
        price = catalog.price(catalog.shape_for(choice, machine_type), region, tier, prices)
    except UsageError:  # made elsewhere, in a shape that the catalogue lacks
        price = None
    marked = mark.read(metadata, str(row["id"]))
    offering = Offering(
        PROVIDER,
        zone,
        region,
        machine_type,
        choice.accelerator,
        choice.count,
        tier,
        price,
        local_ssd=any(disk.get("type") == "SCRATCH" for disk in row.get("disks", ())),
        stops_when_idle=mark.UNCLAIMED_AFTER in metadata,
        details=((reporter.INSTALLED, "on"),) if reporter.INSTALLED in metadata else (),
    )
    return replace(
        watcher.with_limits(offering, metadata),
        unclaimed_s=mark.number(metadata.get(mark.UNCLAIMED_AFTER)),
        idle_stop_s=marked.idle_stop_s if marked and offering.stops_when_idle else None,
    )


def accelerators(row: Json, machine_type: str) -> Choice:
    if cards := row.get("guestAccelerators"):
        name = leaf(cards[0].get("acceleratorType", ""))
        gpu = catalog.find_gpu(name)
        return Choice(gpu.name if gpu else name, cards[0].get("acceleratorCount", 1))
    shape = catalog.find_shape(machine_type)
    return shape.choice if shape else NO_GPU


def _expiry(row: Json, started_at: float | None) -> float | None:
    scheduling = row.get("scheduling", {})
    stamp = row.get("resourceStatus", {}).get("scheduling", {}).get("terminationTimestamp")
    if stamp := stamp or scheduling.get("terminationTime"):
        return seconds(stamp)
    run_for_s = int(scheduling.get("maxRunDuration", {}).get("seconds", 0))
    return started_at + run_for_s if started_at and run_for_s else None


def _gcloud_ssh(name: str, zone: str, project: str, tunnel: bool) -> tuple[str, ...]:
    command = ("gcloud", "compute", "ssh", name, "--zone", zone, "--project", project)
    return (*command, "--tunnel-through-iap") if tunnel else command
