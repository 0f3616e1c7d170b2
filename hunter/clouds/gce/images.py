"""Images of boot disks, and machines that boot from one in place of the original."""

from dataclasses import replace

from hunter import catalog
from hunter.clouds.gce import mark
from hunter.clouds.gce.api import Api, Json, instance_path, relative, zone_path
from hunter.clouds.gce.errors import ROLE_FIX
from hunter.clouds.gce.sighting import PROVIDER, metadata_of, sighting
from hunter.clouds.google import SSH_USER, leaf, reporter, seconds
from hunter.errors import CloudError, Kind, Scope, UsageError
from hunter.model import IMAGE, MANAGED_BY, Choice, Offering, Request, Resource, Sighting, Source, Status

# In the details of an image and of its copies: the original's path, and its ID and latest start.
ORIGINAL, _RUN = "original", "original_run"

_PERMISSIONS = [f"compute.images.{verb}" for verb in ("create", "get", "list", "delete", "useReadOnly")]
_STATUSES = {"PENDING": Status.STARTING, "READY": Status.RUNNING, "FAILED": Status.STOPPED}
_LOGIN_KEYS = ("ssh-keys", "enable-oslogin", "block-project-ssh-keys", SSH_USER)
_NOT_COPIED = (mark.MARK, mark.LEASE, mark.COMMAND)


def path(project: str, name: str = "") -> str:
    return f"projects/{project}/global/images/{name}".removesuffix("/")


def offering(zone: str, disk_gb: int, original: Resource | None = None) -> Offering:
    """The price is an upper bound, as Google bills an image at its compressed size."""
    details: tuple[tuple[str, str], ...] = ()
    if original:
        details = (ORIGINAL, instance_path(original)), (_RUN, f"{original.cloud_id} {original.started_at}")
    usd = catalog.disk_price(disk_gb, IMAGE)
    return Offering(
        PROVIDER, zone, catalog.region_of(zone), IMAGE, IMAGE, 0, usd_per_hour=usd, details=details
    )


def booting_from(plain: Offering, source: Source) -> Offering:
    image = source.image
    details = dict(plain.details) | dict(image.offering.details) | {"image": path(image.project, image.name)}
    if not plain.accelerator_count:
        return replace(plain, details=tuple(details.items()))
    # It gets the original's metadata, and so has the watcher only if the original had.
    old = source.machine.offering
    if reporter.INSTALLED not in dict(old.details):
        details.pop(reporter.INSTALLED, None)
    is_untyped = bool(old.idle_stop_s and not plain.idle_stop_s)  # an older release's spared nothing
    return replace(
        plain,
        details=tuple(details.items()),
        stops_when_idle=old.stops_when_idle,
        unclaimed_s=old.unclaimed_s,
        idle_stop_s=old.idle_stop_s,
        spares_ssd=old.spares_ssd or (is_untyped and plain.local_ssd),
    )


def image_sighting(row: Json, project: str) -> Sighting:
    zone = row.get("sourceDisk", "").partition("zones/")[2].partition("/")[0]
    created_at = seconds(row.get("creationTimestamp"))
    return Sighting(
        row["name"],
        project,
        offering(zone, int(row.get("diskSizeGb", 0))),
        _STATUSES.get(row.get("status", ""), Status.STOPPING),
        str(row["id"]),
        labels=row.get("labels", {}),
        created_at=created_at,
        started_at=created_at,
    )


async def listing(api: Api, project: str) -> list[Sighting]:
    key, value = MANAGED_BY
    rows = await api.items(path(project), {"filter": f'labels.{key} = "{value}"'})
    return [image_sighting(row, project) for row in rows if row.get("labels", {}).get(key) == value]


async def lacking(api: Api, project: str) -> list[str] | None:
    """The permissions that a move lacks. None if Google confirms none, which proves nothing."""
    asked = f"{path(project, 'gpu-hunter-doctor')}/testIamPermissions"
    held = (await api.ask(asked, {"permissions": _PERMISSIONS})).get("permissions")
    return [each for each in _PERMISSIONS if each not in held] if held else None


async def request_like(api: Api, machine: Resource) -> Request:
    row = await api.fetch(instance_path(machine), name=machine.name)
    if further := [disk for disk in row["disks"] if not disk.get("boot") and disk.get("type") != "SCRATCH"]:
        raise UsageError(
            f"Only a boot disk can move, and {machine.name} has further persistent disks: "
            f"{', '.join(leaf(disk.get('source', '')) for disk in further)}. Detach them first."
        )
    await _require_permissions(api, machine.project)
    disk = await api.fetch(_boot_disk(row, machine))
    seen = sighting(row, machine.project, machine.offering.zone, {})
    scheduling = row.get("scheduling", {})
    run_for_s = int(scheduling.get("maxRunDuration", {}).get("seconds", 0))
    if ends_at := seconds(scheduling.get("terminationTime")):
        run_for_s = round(ends_at - (seen.created_at or machine.created_at))
    return Request(
        (Choice(seen.offering.accelerator, seen.offering.accelerator_count),),
        tiers=(seen.offering.tier,),
        machine_type=seen.offering.machine_type,
        run_for_s=run_for_s or None,
        then=seen.expiry_action or "stop",
        idle_stop_s=seen.mark.idle_stop_s if seen.mark and not machine.hunt_id else None,
        disk_gb=int(disk["sizeGb"]),
        disk_type=leaf(disk["type"]),
    )


async def _require_permissions(api: Api, project: str) -> None:
    """No image is made that could not be followed, used or deleted. In doubt, the create will tell."""
    try:
        missing = await lacking(api, project)
    except CloudError:
        return
    if needed := [each for each in missing or () if not each.endswith(".list")]:
        raise CloudError(Kind.REJECTED, f"Missing {', '.join(needed)}.", fix=ROLE_FIX)


async def body(api: Api, image: Resource) -> Json:
    """It is never forced, so Google refuses if the machine has come back."""
    disk_path = _boot_disk(await read_original(api, image), image)
    disk = await _read_before_sending(api, disk_path)
    return {
        "name": image.name,
        "sourceDisk": disk_path,
        "storageLocations": [image.offering.region],  # or the user's files would go to a multi-region
        "labels": dict(image.labels),
        "guestOsFeatures": disk.get("guestOsFeatures", []),  # gVNIC needs its flag
    }


async def read_original(api: Api, resource: Resource) -> Json:
    """The instance that an image or a copy is to be made of, unless its disk has changed since."""
    details = dict(resource.offering.details)
    row = await _read_before_sending(api, details[ORIGINAL])
    if f"{row.get('id')} {seconds(row.get('lastStartTimestamp'))}" != details[_RUN]:
        message = f"{row.get('name')} has run since its move began."
        raise CloudError(Kind.REJECTED, message, scope=Scope.REQUEST)
    return row


async def _read_before_sending(api: Api, what: str) -> Json:
    """However this fails, the create has made nothing."""
    try:
        return await api.fetch(what)
    except CloudError as error:
        if error.kind is Kind.REJECTED:
            raise
        raise CloudError(Kind.BUSY, error.message, fix=error.fix) from error


def _boot_disk(row: Json, resource: Resource) -> str:
    source = next(disk for disk in row["disks"] if disk.get("boot"))["source"]
    return f"{zone_path(resource)}/disks/{leaf(source)}"


def like_original(usual: Json, original: Json, resource: Resource) -> Json:
    """A create's body, with the settings of the machine whose disk it boots from."""
    body = {key: value for key, value in usual.items() if key != "serviceAccounts"}
    metadata = {key: value for key, value in metadata_of(original).items() if key not in _NOT_COPIED}
    if not resource.offering.accelerator_count:  # it is only read from, so none of the user's scripts run
        metadata = {key: metadata[key] for key in _LOGIN_KEYS if key in metadata}
    elif "serviceAccounts" in original:
        body["serviceAccounts"] = original["serviceAccounts"]
    # Its watcher is its own, which knows that activity on a copy claims nothing.
    theirs = (*_LOGIN_KEYS, reporter.USER_SCRIPT)
    if reporter.INSTALLED in metadata_of(usual):
        metadata |= {key: value for key, value in metadata_of(usual).items() if key not in theirs}
    if "shieldedInstanceConfig" in original:
        body["shieldedInstanceConfig"] = original["shieldedInstanceConfig"]
    body["metadata"] = {"items": [{"key": key, "value": value} for key, value in metadata.items()]}
    body["tags"] = {"items": original.get("tags", {}).get("items", [])}
    body["labels"] = original.get("labels", {}) | usual["labels"]
    body["networkInterfaces"] = [_interface(usual["networkInterfaces"][0], original, resource)]
    return body


def _interface(usual: Json, original: Json, resource: Resource) -> Json:
    """A copy stays in the original's network, and gets no external IP if the original had none."""
    old = (original.get("networkInterfaces") or [{}])[0]
    interface = {key: value for key, value in usual.items() if key != "accessConfigs"}
    if old.get("accessConfigs"):
        interface["accessConfigs"] = [{"type": "ONE_TO_ONE_NAT", "name": "External NAT"}]
    if "network" in old:  # Google refuses a subnet of any other
        interface["network"] = relative(old["network"])
    if f"/regions/{resource.offering.region}/" in old.get("subnetwork", ""):
        interface["subnetwork"] = relative(old["subnetwork"])
    return interface
