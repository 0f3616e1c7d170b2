"""The project's own images, each made from a stopped machine's boot disk."""

from hunter.demo.compute import wire
from hunter.demo.compute.state import Image, Json, Machine, State
from hunter.demo.compute.wire import ROOT, Refused


def booted_by(state: State, body: Json) -> Image | None:
    """The image that an insert names, if it is one of these."""
    return state.images.get(body["disks"][0]["initializeParams"].get("sourceImage", "").rpartition("/")[2])


def check_boot(state: State, project: str, body: Json) -> None:
    disk = body["disks"][0]["initializeParams"]
    path, image = disk.get("sourceImage", ""), booted_by(state, body)
    if not path.startswith(f"projects/{project}/global/images/image-"):
        return
    if image is None:
        raise wire.missing(path)
    if image.status != "READY":
        raise wire.not_ready(path)
    if int(disk["diskSizeGb"]) < image.disk_gb:
        raise wire.invalid("diskSizeGb", disk["diskSizeGb"], "It cannot be smaller than the image size.")


def in_use(machine: Machine, user: str) -> Refused:
    message = (
        f"The disk resource 'zones/{machine.zone}/disks/{machine.name}' is already being used by '{user}'"
    )
    return Refused(400, "resourceInUseByAnotherResource", message)


def check_not_held(state: State, machine: Machine) -> None:
    """An image holds its disk while it is made."""
    for image in state.images.values():
        if image.source == machine.key and image.status == "PENDING":
            raise in_use(machine, f"global/images/{image.name}")


def disk_row(machine: Machine) -> Json:
    disk = machine.body["disks"][0]["initializeParams"]
    return {"name": machine.name, "sizeGb": disk["diskSizeGb"], "type": disk.get("diskType", "pd-balanced")}


def row(image: Image) -> Json:
    return image.body | {
        "id": image.id,
        "status": image.status,
        "diskSizeGb": str(image.disk_gb),
        "creationTimestamp": wire.stamp(image.created_at),
        "selfLink": f"{ROOT}projects/{image.project}/global/images/{image.name}",
    }
