"""The simulated API's answer to each call."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from hunter import catalog
from hunter.clouds.google import leaf
from hunter.clouds.transport import Reply
from hunter.demo.compute import guest, images, use, wire
from hunter.demo.compute.life import Life
from hunter.demo.compute.project import Project, Rows
from hunter.demo.compute.routes import Asked
from hunter.demo.compute.state import Image, Json, Machine, Operation
from hunter.demo.compute.wire import Refused
from hunter.demo.network import NotYet
from hunter.model import NO_GPU, Choice

T = TypeVar("T", Machine, Image)

_BOOTING = ("PROVISIONING", "STAGING")


class Api:
    def __init__(self, life: Life, world: Project) -> None:
        self._life = life
        self._world = world
        self._state = life.state

    def answer(self, asked: Asked) -> Reply | NotYet:
        try:
            self._admit(asked)
            answer: Json | NotYet = getattr(self, f"_{asked.answerer}")(asked)
        except Refused as refused:
            return refused.reply
        return answer if isinstance(answer, NotYet) else Reply(200, answer)

    def _admit(self, asked: Asked) -> None:
        if asked.zone and asked.zone not in self._world.zones:
            raise wire.invalid("zone", asked.zone, "Unknown zone.")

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
        images.check_boot(self._state, asked.project, body)
        if f"{asked.zone}/{body['name']}" in self._state.machines:
            raise Refused(409, "alreadyExists", f"The resource '{asked.path}/{body['name']}' already exists")
        gpus = (shape.accelerator, shape.accelerator_count, shape.local_ssd_gb > 0)
        return Machine(
            self._life.new_id(), body["name"], asked.zone, asked.project, *gpus, body, self._life.now
        )

    def _get(self, asked: Asked) -> Json:
        return wire.instance(self._machine(asked), asked.project)

    def _delete(self, asked: Asked) -> Json:
        return self._write(asked, "delete", self._deletable, self._life.delete)

    def _deletable(self, asked: Asked) -> Machine:
        machine = self._machine(asked)
        if machine.status in _BOOTING:  # so that a duplicate comes up before it goes
            raise wire.not_ready(asked.path)
        images.check_not_held(self._state, machine)
        return machine

    def _stop(self, asked: Asked) -> Json:
        return self._write(asked, "stop", self._stoppable, self._life.stop)

    def _stoppable(self, asked: Asked) -> Machine:
        machine = self._machine(asked)
        if machine.operation or machine.doomed:
            raise wire.not_ready(asked.path)
        if machine.local_ssd and "discardLocalSsd" not in asked.call.query:
            raise Refused(
                400, "badRequest", "VM has a Local SSD attached but no value for `discard-local-ssd`."
            )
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
        images.check_not_held(self._state, machine)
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
            raise Refused(400, "resourceNotReady", f"The resource '{machine.name}' is not ready")
        operation = self._quick_write(asked, "setScheduling")
        machine.body["scheduling"] = dict(asked.call.body or {})
        return operation

    def _guest_attributes(self, asked: Asked) -> Json:
        machine = self._machine(asked)
        if record := machine.off_record:
            return {"queryValue": {"items": [{"namespace": "gpu-hunter", "key": "off", "value": record}]}}
        return use.guest_attributes(self._state, machine, self._life.now)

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
            return images.row(self._own_image(asked))
        return self._world.image(asked.path)

    def _own_image(self, asked: Asked) -> Image:
        if asked.name not in self._state.images:
            raise wire.missing(asked.path)
        return self._state.images[asked.name]

    def _images(self, asked: Asked) -> Json:
        return self._list(asked, [images.row(image) for image in self._state.images.values()])

    def _disk(self, asked: Asked) -> Json:
        return images.disk_row(self._machine(asked))

    def _insert_image(self, asked: Asked) -> Json:
        return self._write(asked, "insert", self._new_image, self._life.make_image)

    def _new_image(self, asked: Asked) -> Image:
        body = dict(asked.call.body or {})
        *_, zone, _, name = body["sourceDisk"].split("/")
        machine = self._machine(replace(asked, zone=zone, name=name))
        if machine.status != "TERMINATED":
            raise images.in_use(machine, f"zones/{zone}/instances/{name}")
        if body["name"] in self._state.images:
            raise Refused(409, "alreadyExists", f"The resource '{asked.path}/{body['name']}' already exists")
        size = int(images.disk_row(machine)["sizeGb"])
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
        return {"timeSeries": use.time_series(self._state, asked.call.query)}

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
