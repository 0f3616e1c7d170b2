"""The refusals that Google gives at once to an insert whose machine type, GPUs or disk will not do."""

from hunter import catalog
from hunter.demo.compute.project import IMAGE_GB, Project
from hunter.demo.compute.state import Json
from hunter.demo.compute.wire import Refused, invalid, missing
from hunter.errors import UsageError
from hunter.model import NO_GPU, Choice


def check_insert(world: Project, project: str, zone: str, body: Json) -> catalog.Shape:
    """The shape that `body` asks for. Raises `Refused`."""
    shape = _shape(world, project, zone, body)
    _check_disk(world, shape, (body.get("disks") or [{}])[0].get("initializeParams", {}))
    return shape


def _shape(world: Project, project: str, zone: str, body: Json) -> catalog.Shape:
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


def _check_disk(world: Project, shape: catalog.Shape, disk: Json) -> None:
    disk_type = disk.get("diskType", "pd-standard").rpartition("/")[2]
    if disk_type not in shape.disk_types:
        raise Refused(
            400, "badRequest", f"{disk_type} disk type cannot be used by {shape.machine_type} machine type."
        )
    world.image(disk.get("sourceImage", ""))
    if int(size := disk.get("diskSizeGb", 0)) < IMAGE_GB:
        why = f"Requested disk size cannot be smaller than the image size ({IMAGE_GB} GB)"
        raise invalid("resource.disks[0].initializeParams.diskSizeGb", size, why)
