"""The kind of each call, by which a fault picks it, and the permission that it needs."""

_INSTANCE = "zones/*/instances/*"
_ROUTES = {
    "POST zones/*/instances": ("create", "compute.instances.create"),
    f"GET {_INSTANCE}": ("look", "compute.instances.get"),
    f"DELETE {_INSTANCE}": ("delete", "compute.instances.delete"),
    f"POST {_INSTANCE}/stop": ("stop", "compute.instances.stop"),
    f"POST {_INSTANCE}/start": ("start", "compute.instances.start"),
    f"POST {_INSTANCE}/setLabels": ("read", "compute.instances.setLabels"),
    f"POST {_INSTANCE}/setMetadata": ("mark", "compute.instances.setMetadata"),
    f"POST {_INSTANCE}/setScheduling": ("read", "compute.instances.setScheduling"),
    f"GET {_INSTANCE}/getGuestAttributes": ("read", "compute.instances.getGuestAttributes"),
    f"POST {_INSTANCE}/testIamPermissions": ("read", ""),
    "POST zones/*/operations/*/wait": ("poll", "compute.zoneOperations.get"),
    "GET zones/*/operations": ("poll", "compute.zoneOperations.list"),
    "POST regions/*/advice/capacityHistory": ("read", "compute.advice.capacityHistory"),
    "GET aggregated/instances": ("list", "compute.instances.list"),
    "GET aggregated/machineTypes": ("read", "compute.machineTypes.list"),
    "GET aggregated/acceleratorTypes": ("read", "compute.acceleratorTypes.list"),
    "GET aggregated/subnetworks/listUsable": ("read", "compute.subnetworks.list"),
    "GET aggregated/reservations": ("read", "compute.reservations.list"),
    "GET aggregated/routers": ("read", "compute.routers.list"),
    "GET global/firewalls": ("read", "compute.firewalls.list"),
    "GET global/images/*": ("read", "compute.images.get"),
    "GET global/images": ("read", "compute.images.list"),
    "POST global/images": ("create", "compute.images.create"),
    "DELETE global/images/*": ("delete", "compute.images.delete"),
    "POST global/images/*/testIamPermissions": ("read", ""),
    "POST global/operations/*/wait": ("poll", "compute.globalOperations.get"),
    "GET global/operations": ("poll", "compute.globalOperations.list"),
    "GET zones/*/disks/*": ("read", "compute.disks.get"),
    "GET zones": ("read", "compute.zones.list"),
    "GET regions": ("read", "compute.regions.list"),
    "GET ": ("read", "compute.projects.get"),
    "GET quotaInfos": ("read", "cloudquotas.quotas.get"),
    "GET timeSeries": ("read", "monitoring.timeSeries.list"),
}


def kind(asked):
    return _ROUTES.get(asked.route, ("read", ""))[0]


def permission(asked):
    return _ROUTES.get(asked.route, ("read", ""))[1]
