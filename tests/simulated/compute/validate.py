"""The refusals that Google gives an insert that is malformed, or that the project's set-up forbids."""

import re

from hunter import catalog
from hunter.demo.compute.project import IMAGE_GB
from hunter.demo.compute.wire import Refused, invalid, missing
from hunter.errors import UsageError
from hunter.model import NO_GPU, Choice, Tier

_NAME = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")
_LABEL = re.compile(r"[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}")
_METADATA_KEY = re.compile(r"[a-zA-Z0-9_-]{1,128}")
_LONGEST_VALUE = 256 * 1024


def check_insert(world, settings, project, zone, body):
    if not _NAME.fullmatch(body.get("name", "")):
        raise invalid("resource.name", body.get("name"), f"Must be a match of regex '{_NAME.pattern}'")
    check_labels(body.get("labels", {}))
    _check_metadata(body.get("metadata", {}).get("items", []))
    shape = _shape(world, project, zone, body)
    _check_scheduling(shape, body)
    _check_disk(world, shape, (body.get("disks") or [{}])[0].get("initializeParams", {}))
    _check_interface(world, settings, project, zone, shape, body.get("networkInterfaces") or [])
    _check_policies(settings, project, zone, body)
    for path in body.get("reservationAffinity", {}).get("values", ()):
        _check_reservation(settings, zone, shape, path, body["scheduling"].get("provisioningModel"))


def _check_reservation(settings, zone, shape, path, model):
    name, field = path.partition("/reservationBlocks/")[0].rpartition("/")[2], "resource.reservationAffinity"
    if settings.reservations.get(name) != zone:
        raise invalid(field, path, f"Specified reservations [{path}] do not exist.")
    row = settings.reserved.get(name, {})
    machine = row.get("specificReservation", {}).get("instanceProperties", {})
    if machine.get("machineType") not in (None, shape.machine_type):
        raise invalid(field, path, f"No available resources in specified reservations [{path}].")
    if row.get("deploymentType") == "DENSE" and model != "RESERVATION_BOUND":
        raise invalid("resource.scheduling.provisioningModel", model, "It must be RESERVATION_BOUND.")


def check_labels(labels):
    for key, value in labels.items():
        if not _LABEL.fullmatch(f"{key}={value}"):
            raise invalid("resource.labels", key, "Label violates format constraints.")


def _check_metadata(items):
    keys = [item["key"] for item in items]
    for item in items:
        if not _METADATA_KEY.fullmatch(item["key"]) or keys.count(item["key"]) > 1:
            raise invalid("resource.metadata", item["key"], "Metadata has an invalid or duplicate key.")
        if len(item.get("value", "")) > _LONGEST_VALUE:
            raise invalid("resource.metadata", item["key"], "The value is too large.")


def _shape(world, project, zone, body):
    path = body.get("machineType", "")
    name = path.rpartition("/")[2]
    shape = catalog.find_shape(name)
    exists = (
        world.offers(shape.accelerator, zone)
        if shape
        else name in catalog.plain_types() or catalog.n1_size(name)
    )
    if not exists or f"zones/{zone}/" not in path:
        raise invalid(
            "resource.machineType", path, f"Machine type with name '{name}' does not exist in zone '{zone}'."
        )
    for card in body.get("guestAccelerators", ()):
        card_name = card["acceleratorType"].rpartition("/")[2]
        if not (gpu := catalog.find_gpu(card_name)) or not world.offers(gpu.name, zone):
            raise missing(f"projects/{project}/zones/{zone}/acceleratorTypes/{card_name}")
        try:
            shape = catalog.shape_for(Choice(gpu.name, card["acceleratorCount"]), name)
        except UsageError as error:
            raise Refused(400, "badRequest", f"[{name}, {card_name}] features are not compatible.") from error
    return shape or catalog.shape_for(NO_GPU, name)


def _check_disk(world, shape, disk):
    disk_type = disk.get("diskType", "pd-standard").rpartition("/")[2]
    if disk_type not in shape.disk_types:
        raise Refused(
            400, "badRequest", f"{disk_type} disk type cannot be used by {shape.machine_type} machine type."
        )
    world.image(disk.get("sourceImage", ""))
    if int(size := disk.get("diskSizeGb", 0)) < IMAGE_GB:
        why = f"Requested disk size cannot be smaller than the image size ({IMAGE_GB} GB)"
        raise invalid("resource.disks[0].initializeParams.diskSizeGb", size, why)


def _check_scheduling(shape, body):
    scheduling = body.get("scheduling", {})
    model = scheduling.get("provisioningModel", "STANDARD")
    action = scheduling.get("instanceTerminationAction")
    limited = "maxRunDuration" in scheduling or "terminationTime" in scheduling
    discards = "onInstanceStopAction" in scheduling
    reserves = body.get("reservationAffinity", {}).get("consumeReservationType") != "NO_RESERVATION"
    migrates = scheduling.get("onHostMaintenance") != "TERMINATE"
    if migrates and shape.accelerator_count:
        why = "Instances with guest accelerators do not support live migration."
    elif not migrates and model == "STANDARD" and shape.machine_type.startswith("e2-"):
        why = "e2 instances do not support onHostMaintenance=TERMINATE unless they are preemptible."
    elif model == "STANDARD" and Tier.ON_DEMAND not in shape.tiers:
        why = f"{shape.machine_type} is not sold on demand."
    elif model == "SPOT" and scheduling.get("automaticRestart"):
        why = "A Spot VM cannot restart automatically."
    elif limited and not action:
        why = "A run duration needs a termination action."
    elif limited and action == "STOP" and shape.local_ssd_gb and not discards:
        why = "Stopping with Local SSD needs discardLocalSsd."
    elif model == "FLEX_START" and (reserves or not limited):
        why = "Flex-start needs a run duration and no reservation."
    else:
        return
    raise invalid("resource.scheduling", model, why)


def _check_interface(world, settings, project, zone, shape, interfaces):
    field = "resource.networkInterfaces[0]"
    if not interfaces or shape.nic_type not in (None, interfaces[0].get("nicType")):
        raise invalid(field, "", "A network interface of a type that suits the machine is required.")
    subnet, network = interfaces[0].get("subnetwork"), interfaces[0].get("network")
    if subnet:
        if subnet != world.subnet(project, world.zones[zone]):
            raise invalid(
                f"{field}.subnetwork", subnet, "The referenced subnetwork resource cannot be found."
            )
    elif network and network != world.network(project):
        raise missing(network)
    elif settings.subnet_regions is not None:
        raise invalid(field, "", "Subnetwork should be specified for custom subnetmode network")


def _check_policies(settings, project, zone, body):
    if settings.allowed_regions is not None and catalog.region_of(zone) not in settings.allowed_regions:
        message = (
            f"Location ZONE:{zone} violates constraint constraints/gcp.resourceLocations on the resource."
        )
        raise Refused(412, "conditionNotMet", message)
    metadata = {item["key"]: item.get("value") for item in body.get("metadata", {}).get("items", ())}
    violated = {
        "compute.vmExternalIpAccess": body["networkInterfaces"][0].get("accessConfigs"),
        "compute.requireShieldedVm": not body.get("shieldedInstanceConfig", {}).get("enableSecureBoot"),
        "compute.requireOsLogin": metadata.get("enable-oslogin") == "FALSE",
        "compute.disableGuestAttributesAccess": metadata.get("enable-guest-attributes") == "TRUE",
    }
    if broken := [policy for policy in settings.policies if violated.get(policy, True)]:
        messages = (f"Constraint constraints/{policy} violated for project {project}." for policy in broken)
        raise Refused(412, "conditionNotMet", *messages)
