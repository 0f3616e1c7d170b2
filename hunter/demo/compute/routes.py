"""Which call of the simulated API is which."""

from dataclasses import dataclass

from hunter.clouds.transport import Call

_INSTANCE = "zones/*/instances/*"
# By method and path, with * for names: the call's kind, the method of `Api` that answers, its permission.
_ROUTES = {
    "POST zones/*/instances": ("create", "insert", "compute.instances.create"),
    f"GET {_INSTANCE}": ("look", "get", "compute.instances.get"),
    f"DELETE {_INSTANCE}": ("delete", "delete", "compute.instances.delete"),
    f"POST {_INSTANCE}/stop": ("stop", "stop", "compute.instances.stop"),
    f"POST {_INSTANCE}/start": ("start", "start", "compute.instances.start"),
    f"POST {_INSTANCE}/setLabels": ("read", "set_labels", "compute.instances.setLabels"),
    f"POST {_INSTANCE}/setMetadata": ("mark", "set_metadata", "compute.instances.setMetadata"),
    f"POST {_INSTANCE}/setScheduling": ("read", "set_scheduling", "compute.instances.setScheduling"),
    f"GET {_INSTANCE}/getGuestAttributes": (
        "read",
        "guest_attributes",
        "compute.instances.getGuestAttributes",
    ),
    f"POST {_INSTANCE}/testIamPermissions": ("read", "test_permissions", ""),
    "POST zones/*/operations/*/wait": ("poll", "wait", "compute.zoneOperations.get"),
    "GET zones/*/operations": ("poll", "operations", "compute.zoneOperations.list"),
    "POST regions/*/advice/capacityHistory": ("read", "price_history", "compute.advice.capacityHistory"),
    "GET aggregated/instances": ("list", "instances", "compute.instances.list"),
    "GET aggregated/machineTypes": ("read", "types", "compute.machineTypes.list"),
    "GET aggregated/acceleratorTypes": ("read", "types", "compute.acceleratorTypes.list"),
    "GET aggregated/subnetworks/listUsable": ("read", "subnets", "compute.subnetworks.list"),
    "GET aggregated/reservations": ("read", "reservations", "compute.reservations.list"),
    "GET aggregated/routers": ("read", "routers", "compute.routers.list"),
    "GET global/firewalls": ("read", "firewalls", "compute.firewalls.list"),
    "GET global/images/*": ("read", "image", "compute.images.get"),
    "GET global/images": ("read", "images", "compute.images.list"),
    "POST global/images": ("create", "insert_image", "compute.images.create"),
    "DELETE global/images/*": ("delete", "delete_image", "compute.images.delete"),
    "POST global/images/*/testIamPermissions": ("read", "test_permissions", ""),
    "POST global/operations/*/wait": ("poll", "wait", "compute.globalOperations.get"),
    "GET global/operations": ("poll", "operations", "compute.globalOperations.list"),
    "GET zones/*/disks/*": ("read", "disk", "compute.disks.get"),
    "GET zones": ("read", "zones", "compute.zones.list"),
    "GET regions": ("read", "regions", "compute.regions.list"),
    "GET ": ("read", "project", "compute.projects.get"),
    "GET quotaInfos": ("read", "quota_info", "cloudquotas.quotas.get"),
    "GET timeSeries": ("read", "time_series", "monitoring.timeSeries.list"),
}
_UNKNOWN = ("read", "unknown", "")


@dataclass(slots=True)
class Asked:
    call: Call
    path: str  # from `projects/` on
    project: str
    zone: str
    name: str
    route: tuple[str, str, str]


def route(call: Call) -> Asked:
    path = call.path[call.path.find("projects/") :]
    _, project, *parts = path.split("/") if "/" in path else ("", "")
    zone = name = ""
    if len(parts) > 2 and parts[0] == "zones":
        zone, parts[1] = parts[1], "*"
        if len(parts) > 3:
            name, parts[3] = parts[3], "*"
    elif len(parts) > 2 and parts[0] == "regions":
        name, parts[1] = parts[1], "*"
    elif parts[-2:-1] == ["quotaInfos"]:
        name, parts = parts[-1], ["quotaInfos"]
    elif parts[:3] == ["global", "images", "family"]:
        parts[2:] = ["*"]
    elif len(parts) > 2 and parts[0] == "global":
        name, parts[2] = parts[2], "*"
    return Asked(call, path, project, zone, name, _ROUTES.get(f"{call.method} {'/'.join(parts)}", _UNKNOWN))
