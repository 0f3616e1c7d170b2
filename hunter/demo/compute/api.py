"""Which call of the simulated API is which, and the answer to each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from hunter import catalog
from hunter.clouds.google import leaf
from hunter.clouds.transport import Call, Reply
from hunter.demo.compute import guest, wire
from hunter.demo.compute.life import Life
from hunter.demo.compute.project import Project, Rows
from hunter.demo.compute.state import Image, Json, Machine, Operation
from hunter.demo.compute.wire import Refused
from hunter.demo.network import NotYet
from hunter.model import NO_GPU, Choice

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
T = TypeVar("T", Machine, Image)

_BOOTING = ("PROVISIONING", "STAGING")


@dataclass(slots=True)
class Asked:
    call: Call
    path: str  # from `projects/` on
    project: str
    zone: str
    name: str
    route: str  # its method and path, with * for names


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


class Api:
    def __init__(self, life: Life, world: Project) -> None:
        self._life = life
        self._world = world
        self._state = life.state

    def answer(self, asked: Asked) -> Reply | NotYet:
        answerer = getattr(self, "_" + _ROUTES.get(asked.route, "unknown"))
        try:
            answer: Json | NotYet = answerer(asked)
        except Refused as refused:
            return refused.reply
        return answer if isinstance(answer, NotYet) else Reply(200, answer)

    def _unknown(self, asked: Asked) -> Json:
        raise Refused(400, "badRequest", f"{asked.call.method} {asked.call.path} is not simulated.")

    def _machine(self, asked: Asked) -> Machine:
        machine = self._state.machines.get(f"{asked.zone}/{asked.name}")
        if machine is None or machine.project not in (None, asked.project):
            raise wire.missing(f"projects/{asked.project}/zones/{asked.zone}/instances/{asked.name}")
        return machine

    def _write(
        self,
        asked: Asked,
        kind: str,
        target: Callable[[Asked], T],
        act: Callable[[T, Operation], object],
    ) -> Json:
        """Begin an operation on the machine that `target` admits, unless the request ID has one."""
        request_id = asked.call.query.get("requestId")
        if earlier := self._state.operations_of.get(request_id or ""):
            return wire.operation(self._state.operations[earlier[0]])
        machine = target(asked)
        operation = self._life.begin(kind, machine, asked.project, request_id)
        act(machine, operation)
        return wire.operation(operation)

    def _quick_write(self, asked: Asked, kind: str) -> Json:
        return self._write(asked, kind, self._machine, lambda _, operation: self._life.finish_soon(operation))

    def _insert(self, asked: Asked) -> Json:
        return self._write(asked, "insert", self._new_machine, self._life.insert)

    def _new_machine(self, asked: Asked) -> Machine:
        body = dict(asked.call.body or {})
        shape = _shape(body)
        self._check_boot(asked.project, body)
        if f"{asked.zone}/{body['name']}" in self._state.machines:
            raise Refused(409, "alreadyExists", f"The resource '{asked.path}/{body['name']}' already exists")
        gpus = (shape.accelerator, shape.accelerator_count, shape.local_ssd_gb > 0)
        return Machine(
            self._life.new_id(), body["name"], asked.zone, asked.project, *gpus, body, self._life.now
        )

    def _check_boot(self, project: str, body: Json) -> None:
        disk = body["disks"][0]["initializeParams"]
        path, image = disk.get("sourceImage", ""), self._state.booted_by(body)
        if not path.startswith(f"projects/{project}/global/images/image-"):
            return
        if image is None:
            raise wire.missing(path)
        if image.status != "READY":
            raise wire.not_ready(path)
        if int(disk["diskSizeGb"]) < image.disk_gb:
            raise wire.invalid("diskSizeGb", disk["diskSizeGb"], "It cannot be smaller than the image size.")

    def _check_not_held(self, machine: Machine) -> None:
        """An image holds its disk while it is made."""
        for image in self._state.images.values():
            if image.source == machine.key and image.status == "PENDING":
                raise wire.in_use(machine, f"global/images/{image.name}")

    def _get(self, asked: Asked) -> Json:
        return wire.instance(self._machine(asked), asked.project)

    def _delete(self, asked: Asked) -> Json:
        return self._write(asked, "delete", self._deletable, self._life.delete)

    def _deletable(self, asked: Asked) -> Machine:
        machine = self._machine(asked)
        if machine.status in _BOOTING:  # so that a duplicate comes up before it goes
            raise wire.not_ready(asked.path)
        self._check_not_held(machine)
        return machine

    def _stop(self, asked: Asked) -> Json:
        return self._write(asked, "stop", self._stoppable, self._life.stop)

    def _stoppable(self, asked: Asked) -> Machine:
        machine = self._machine(asked)
        if machine.operation or machine.doomed:
            raise wire.not_ready(asked.path)
        return machine

    def _start(self, asked: Asked) -> Json:
        def start(machine: Machine, operation: Operation) -> None:
            if machine.status == "RUNNING":
                self._life.finish_soon(operation)
            else:
                self._life.boot(machine, operation)

        return self._write(asked, "start", self._startable, start)

    def _startable(self, asked: Asked) -> Machine:
        if (machine := self._machine(asked)).status not in ("RUNNING", "TERMINATED"):
            raise wire.not_ready(asked.path)
        self._check_not_held(machine)
        if machine.fixed_end is not None and machine.fixed_end <= self._life.now:
            until = machine.scheduling["terminationTime"]
            raise wire.invalid("scheduling.terminationTime", until, "Must be in the future.")
        return machine

    def _set_labels(self, asked: Asked) -> Json:
        body, machine = asked.call.body or {}, self._machine(asked)
        if body.get("labelFingerprint") != wire.fingerprint(machine.body.get("labels", {})):
            raise Refused(412, "conditionNotMet", "Labels fingerprint either invalid or labels have changed")
        operation = self._quick_write(asked, "setLabels")
        machine.body["labels"] = dict(body.get("labels", {}))
        return operation

    def _set_metadata(self, asked: Asked) -> Json:
        body, machine = asked.call.body or {}, self._machine(asked)
        if body.get("fingerprint") != wire.fingerprint(guest.metadata(machine)):
            raise Refused(
                412, "conditionNotMet", "Supplied fingerprint does not match current metadata fingerprint."
            )
        operation = self._quick_write(asked, "setMetadata")
        machine.body["metadata"] = {"items": list(body.get("items", ()))}
        if "hunter-command" in guest.metadata(machine) and machine.command_at is None:
            machine.command_at = self._life.now
        if "cancel=1" in guest.metadata(machine).get("hunter-mark", "").split():
            machine.cancel_at = machine.cancel_at or self._life.now
        self._life.watch(machine)
        return operation

    def _set_scheduling(self, asked: Asked) -> Json:
        machine = self._machine(asked)
        if machine.status != "TERMINATED":
            raise wire.not_ready(machine.name)
        operation = self._quick_write(asked, "setScheduling")
        machine.body["scheduling"] = dict(asked.call.body or {})
        return operation

    def _guest_attributes(self, asked: Asked) -> Json:
        if not (values := guest.attributes(self._state, self._machine(asked), self._life.now)):
            raise wire.missing("guest attributes")
        items = [{"namespace": "gpu-hunter", "key": key, "value": value} for key, value in values.items()]
        return {"queryValue": {"items": items}}

    def _test_permissions(self, asked: Asked) -> Json:
        return {"permissions": (asked.call.body or {}).get("permissions", [])}

    def _wait(self, asked: Asked) -> Json | NotYet:
        operation = self._state.operations.get(asked.name)
        if operation is None or operation.zone != asked.zone:
            raise wire.missing(asked.path.removesuffix("/wait"))
        if operation.ended_at is not None:
            return wire.operation(operation)
        # A delete or new stock can bring the end forward, so look again before either could play out.
        settings = self._state.settings
        again = self._life.now + max(0.1, min(settings.delete.median_s, settings.success.median_s) / 3)
        return NotYet(Reply(200, wire.operation(operation)), min(again, operation.due or again))

    def _operations(self, asked: Asked) -> Json:
        wanted, state = wire.terms(asked.call.query), self._state
        key = wanted.get("clientOperationId") or wanted.get("targetId")
        names = state.operations_of.get(key, []) if key else list(state.operations)
        operations = (state.operations[name] for name in names)
        return self._list(asked, [wire.operation(op) for op in operations if op.zone == asked.zone])

    def _instances(self, asked: Asked) -> Json:
        rows = [
            (f"zones/{machine.zone}", wire.instance(machine, asked.project))
            for machine in self._state.machines.values()
            if machine.project in (None, asked.project)
        ]
        return self._aggregate(asked, rows)

    def _nothing(self, asked: Asked) -> Json:
        """An empty list."""
        return {}

    def _types(self, asked: Asked) -> Json:
        return self._aggregate(asked, self._world.type_rows(asked.path.rpartition("/")[2], asked.call.query))

    def _quota_info(self, asked: Asked) -> Json:
        return self._world.quota.info(asked.name, self._world.regions)

    def _subnets(self, asked: Asked) -> Json:
        return self._list(asked, self._world.subnet_rows(asked.project))

    def _firewalls(self, asked: Asked) -> Json:
        return self._list(asked, self._world.firewall_rows(asked.project))

    def _image(self, asked: Asked) -> Json:
        if asked.name.startswith("image-"):
            return wire.image_row(self._own_image(asked))
        return self._world.image(asked.path)

    def _own_image(self, asked: Asked) -> Image:
        if asked.name not in self._state.images:
            raise wire.missing(asked.path)
        return self._state.images[asked.name]

    def _images(self, asked: Asked) -> Json:
        return self._list(asked, [wire.image_row(image) for image in self._state.images.values()])

    def _disk(self, asked: Asked) -> Json:
        return wire.disk_row(self._machine(asked))

    def _insert_image(self, asked: Asked) -> Json:
        return self._write(asked, "insert", self._new_image, self._life.make_image)

    def _new_image(self, asked: Asked) -> Image:
        body = dict(asked.call.body or {})
        *_, zone, _, name = body["sourceDisk"].split("/")
        machine = self._machine(replace(asked, zone=zone, name=name))
        if machine.status != "TERMINATED":
            raise wire.in_use(machine, f"zones/{zone}/instances/{name}")
        if body["name"] in self._state.images:
            raise Refused(409, "alreadyExists", f"The resource '{asked.path}/{body['name']}' already exists")
        size = int(wire.disk_row(machine)["sizeGb"])
        return Image(
            self._life.new_id(), body["name"], asked.project, body, machine.key, size, self._life.now
        )

    def _delete_image(self, asked: Asked) -> Json:
        def settled(asked: Asked) -> Image:
            if (image := self._own_image(asked)).status in ("PENDING", "DELETING"):
                raise wire.not_ready(asked.path)
            return image

        return self._write(asked, "delete", settled, self._life.delete_image)

    def _zones(self, asked: Asked) -> Json:
        return self._list(asked, self._world.zone_rows(asked.project))

    def _regions(self, asked: Asked) -> Json:
        return self._list(asked, self._world.region_rows())

    def _project(self, asked: Asked) -> Json:
        return self._world.describe(asked.project)

    def _time_series(self, asked: Asked) -> Json:
        return {"timeSeries": guest.time_series(self._state, asked.call.query)}

    def _list(self, asked: Asked, rows: list[Json]) -> Json:
        wanted = wire.terms(asked.call.query)
        return {"items": [row for row in rows if wire.matches(row, wanted)]}

    def _aggregate(self, asked: Asked, rows: Rows) -> Json:
        wanted, kind = wire.terms(asked.call.query), asked.path.rpartition("/")[2]
        items: Json = {}
        for scope, row in rows:
            if wire.matches(row, wanted):
                items.setdefault(scope, {kind: []})[kind].append(row)
        return {"items": items}


def _shape(body: Json) -> catalog.Shape:
    """What an insert asks for."""
    machine_type = leaf(body["machineType"])
    for card in body.get("guestAccelerators", ()):
        gpu = catalog.accelerator_name(leaf(card["acceleratorType"]))
        return catalog.shape_for(Choice(gpu, card["acceleratorCount"]), machine_type)
    return catalog.find_shape(machine_type) or catalog.shape_for(NO_GPU, machine_type)
