"""Which call of the simulated API is which."""

from dataclasses import dataclass

from hunter.clouds.transport import Call

_INSTANCE = "zones/*/instances/*"
# By method and path, with * for names: the method of `Api` that answers.
_ROUTES = {
    "POST zones/*/instances": "insert",
    f"GET {_INSTANCE}": "get",
    f"DELETE {_INSTANCE}": "delete",
    f"POST {_INSTANCE}/stop": "stop",
    f"POST {_INSTANCE}/start": "start",
    f"POST {_INSTANCE}/setLabels": "set_labels",
    f"POST {_INSTANCE}/setMetadata": "set_metadata",
    f"POST {_INSTANCE}/setScheduling": "set_scheduling",
    f"GET {_INSTANCE}/getGuestAttributes": "guest_attributes",
    f"POST {_INSTANCE}/testIamPermissions": "test_permissions",
    "POST zones/*/operations/*/wait": "wait",
    "GET zones/*/operations": "operations",
    "POST regions/*/advice/capacityHistory": "nothing",
    "GET aggregated/instances": "instances",
    "GET aggregated/machineTypes": "types",
    "GET aggregated/acceleratorTypes": "types",
    "GET aggregated/subnetworks/listUsable": "subnets",
    "GET aggregated/reservations": "nothing",
    "GET aggregated/routers": "nothing",
    "GET global/firewalls": "firewalls",
    "GET global/images/*": "image",
    "GET global/images": "images",
    "POST global/images": "insert_image",
    "DELETE global/images/*": "delete_image",
    "POST global/images/*/testIamPermissions": "test_permissions",
    "POST global/operations/*/wait": "wait",
    "GET global/operations": "operations",
    "GET zones/*/disks/*": "disk",
    "GET zones": "zones",
    "GET regions": "regions",
    "GET ": "project",
    "GET quotaInfos": "quota_info",
    "GET timeSeries": "time_series",
}


@dataclass(slots=True)
class Asked:
    call: Call
    path: str  # from `projects/` on
    project: str
    zone: str
    name: str
    route: str  # its method and path, with * for names

    @property
    def answerer(self) -> str:
        return _ROUTES.get(self.route, "unknown")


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
    return Asked(call, path, project, zone, name, f"{call.method} {'/'.join(parts)}")
