"""Machines, images and operations as the API shows them; and filters."""

import base64
import re
import zlib
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from hunter import catalog
from hunter.clouds.transport import Reply
from hunter.demo.compute import guest
from hunter.demo.compute.state import Image, Json, Machine, Operation, stamp

Failure = tuple[int, Json]  # of an operation: its HTTP status and one element of `errors[]`

DELETED: Failure = (
    409,
    {"code": "RESOURCE_NOT_FOUND", "message": "The instance was deleted during its creation."},
)

ROOT = "https://www.googleapis.com/compute/v1/"
_TERM = re.compile(r'\s*\(?\s*([\w.-]+) ?= ?"([^"]*)"\s*\)?\s*(?:AND)?')


class Refused(Exception):
    """An answer other than 200, with one element of `errors[]` for each message."""

    def __init__(self, status: int, reason: str, *messages: str) -> None:
        errors = [{"message": message, "domain": "global", "reason": reason} for message in messages]
        self.reply = Reply(status, {"error": {"code": status, "message": messages[0], "errors": errors}})


def missing(path: str) -> Refused:
    return Refused(404, "notFound", f"The resource '{path}' was not found")


def invalid(field: str, value: object, why: str) -> Refused:
    return Refused(400, "invalid", f"Invalid value for field '{field}': '{value}'. {why}")


def not_ready(path: str) -> Refused:
    return Refused(400, "resourceNotReady", f"The resource '{path}' is not ready")


def in_use(machine: Machine, user: str) -> Refused:
    message = (
        f"The disk resource 'zones/{machine.zone}/disks/{machine.name}' is already being used by '{user}'"
    )
    return Refused(400, "resourceInUseByAnotherResource", message)


def stockout(project: str, zone: str) -> Failure:
    error: Json = {
        "code": "ZONE_RESOURCE_POOL_EXHAUSTED",
        "message": f"The zone 'projects/{project}/zones/{zone}' does not have enough resources available to "
        "fulfill the request. Try a different zone, or try again later.",
    }
    return 503, error


def over_quota(place: str, metric: str, limit: float) -> Failure:
    metric, _, family = metric.partition(":")
    if place == "global":
        scope, where, dimensions = "per-project", "globally", {"global": place}
    else:
        scope, where, dimensions = "per-project-region", f"in region {place}", {"region": place}
    if family:
        dimensions["gpu_family"] = family
    info: Json = {
        "metricName": f"compute.googleapis.com/{metric.lower()}",
        "limitName": f"{metric.replace('_', '-')}-{scope}",
        "dimensions": dimensions,
    }
    if limit:
        info["limit"] = limit
    message = f"Quota '{metric}' exceeded.  Limit: {limit:.1f} {where}."
    return 403, {"code": "QUOTA_EXCEEDED", "message": message, "errorDetails": [{"quotaInfo": info}]}


def fingerprint(labels: Mapping[str, str]) -> str:
    return base64.b64encode(zlib.crc32(repr(sorted(labels.items())).encode()).to_bytes(6)).decode()


def instance(machine: Machine, project: str) -> Json:
    zone, body = f"{ROOT}projects/{project}/zones/{machine.zone}", machine.body
    disk = {
        "boot": True,
        "type": "PERSISTENT",
        "source": f"{zone}/disks/{machine.name}",
        "diskSizeGb": body["disks"][0]["initializeParams"]["diskSizeGb"],
    }
    row: Json = {key: value for key, value in body.items() if key != "params"} | {
        "id": machine.id,
        "status": machine.status,
        "zone": zone,
        "selfLink": f"{zone}/instances/{machine.name}",
        "machineType": f"{zone}/machineTypes/{body['machineType'].rpartition('/')[2]}",
        "creationTimestamp": stamp(machine.created_at),
        "labelFingerprint": fingerprint(body.get("labels", {})),
        "metadata": body.get("metadata", {}) | {"fingerprint": fingerprint(guest.metadata(machine))},
        "disks": [disk, {"type": "SCRATCH", "diskSizeGb": "375"}] if machine.local_ssd else [disk],
        "networkInterfaces": [_interface(machine)],
    }
    row["disks"] += [disk for disk in body["disks"] if "source" in disk]  # attached since
    if gpu := catalog.find_gpu(machine.gpu):
        card = f"{zone}/acceleratorTypes/{gpu.api_name}"
        row["guestAccelerators"] = [{"acceleratorType": card, "acceleratorCount": machine.gpu_count}]
    if machine.started_at is not None:
        row["lastStartTimestamp"] = stamp(machine.started_at)
        if machine.run_for_s and machine.status == "RUNNING":
            ends = stamp(machine.started_at + machine.run_for_s)
            row["resourceStatus"] = {"scheduling": {"terminationTimestamp": ends}}
    if machine.stopped_at is not None:
        row["lastStopTimestamp"] = stamp(machine.stopped_at)
    return row


def _interface(machine: Machine) -> Json:
    """Its addresses come from the ranges that are kept for documentation."""
    host = int(machine.id) % 250 + 2
    interface: Json = machine.body["networkInterfaces"][0] | {"name": "nic0", "networkIP": f"192.0.2.{host}"}
    if interface.get("accessConfigs") and machine.status == "RUNNING":
        interface["accessConfigs"] = [interface["accessConfigs"][0] | {"natIP": f"203.0.113.{host}"}]
    return interface


def disk_row(machine: Machine) -> Json:
    disk = machine.body["disks"][0]["initializeParams"]
    return {"name": machine.name, "sizeGb": disk["diskSizeGb"], "type": disk.get("diskType", "pd-balanced")}


def image_row(image: Image) -> Json:
    return image.body | {
        "id": image.id,
        "status": image.status,
        "diskSizeGb": str(image.disk_gb),
        "creationTimestamp": stamp(image.created_at),
        "selfLink": f"{ROOT}projects/{image.project}/global/images/{image.name}",
    }


def operation(op: Operation) -> Json:
    zone = f"{ROOT}projects/{op.project}/zones/{op.zone}"
    row: Json = {
        "name": op.name,
        "zone": zone,
        "operationType": op.type,
        "status": "RUNNING" if op.ended_at is None else "DONE",
        "targetId": op.target_id,
        "targetLink": f"{zone}/instances/{op.target}",
        "insertTime": stamp(op.at),
    }
    if op.user:
        row["user"] = op.user
    if op.request_id:
        row["clientOperationId"] = op.request_id
    if op.ended_at is not None:
        row["endTime"] = stamp(op.ended_at)
        if op.error:
            status, error = op.error
            words = HTTPStatus(status).phrase.upper()
            row |= {"httpErrorStatusCode": status, "httpErrorMessage": words, "error": {"errors": [error]}}
    return row


def terms(query: Mapping[str, str]) -> dict[str, str]:
    """A filter's fields and values. Only `field = "value"` terms, all of which must hold, are simulated."""
    text = query.get("filter", "")
    if _TERM.sub("", text):
        raise invalid("filter", text, "Invalid list filter expression.")
    return dict(_TERM.findall(text))


def matches(row: Json, wanted: Mapping[str, str]) -> bool:
    for path, value in wanted.items():
        found: Any = row
        for key in path.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        if found != value:
            return False
    return True
