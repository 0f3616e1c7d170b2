"""The simulated TPU nodes and operations, and what time does to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar

from hunter.catalog import tpus
from hunter.demo.timeline import Span, Timeline

Json = dict[str, Any]

_NO_CAPACITY = (
    'There is no more capacity in the zone "{}"; you can try in another zone where Cloud TPU Nodes are '
    "offered (see https://cloud.google.com/tpu/docs/regions)"
)


def workers(body: Mapping[str, Any]) -> list[dict[str, Any]]:
    numbers = range(2, 2 + max(1, int(body["acceleratorType"].rpartition("-")[2]) // 8))
    return [{"ipAddress": f"192.0.2.{n}", "accessConfig": {"externalIp": f"203.0.113.{n}"}} for n in numbers]


def stamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _offered() -> dict[str, list[str]]:
    offered: dict[str, list[str]] = {}
    for tpu in tpus():
        for zone in tpu.zones:
            offered.setdefault(zone, []).append(tpu.api_name)
    return offered


@dataclass
class Node:
    zone: str
    name: str
    serial: int
    body: Json  # replaced, never changed, so that a reply stays as it was
    has_chips: bool = False
    operation: str | None = None  # the one in progress
    chips_percent: float | None = 0.0  # None: it reports nothing
    cpu_percent: float = 1.0
    worked_at: float | None = None  # when chips that are idle now last worked
    report: str = ""  # what its watcher has published

    @property
    def state(self) -> str:
        return str(self.body["state"])

    def change(self, **fields: Any) -> None:
        self.body = self.body | fields


@dataclass(slots=True)
class Operation:
    serial: int
    body: Json
    begun_at: float = 0.0


@dataclass(kw_only=True)
class TpuState(Timeline):
    """Serves one project, under whatever name it is asked for."""

    node_class: ClassVar = Node

    offered: dict[str, list[str]] = field(default_factory=_offered)
    stock: dict[str, int] = field(default_factory=dict)
    boot_s: Span = (1.0, 1.9)
    stockout_s: Span = (0.3, 0.9)
    change_s: Span = (0.3, 0.9)  # a delete or a stop
    forget_operation_s: float = 3600.0  # after it has ended

    nodes: dict[str, dict[str, Node]] = field(default_factory=dict)  # by zone and name
    operations: dict[str, dict[str, Operation]] = field(default_factory=dict)  # by zone and ID

    def node(self, name: str, now: float) -> Node | None:
        self.advance(now)
        return next((nodes[name] for nodes in self.nodes.values() if name in nodes), None)

    def _add(self, parent: str, name: str, body: Json, now: float) -> Node:
        zone, serial = parent.rpartition("/")[2], self._next()
        made = {"name": f"{parent}/nodes/{name}", "id": str(serial), "createTime": stamp(now)}
        node: Node = self.node_class(zone, name, serial, body | made)
        self.nodes.setdefault(zone, {})[name] = node
        return node

    def _create(self, parent: str, name: str, body: Json, now: float) -> Json:
        return self._boot(self._add(parent, name, body, now), "create", "CREATING", now)

    def _boot(self, node: Node, verb: str, state: str, now: float) -> Json:
        if self.stock.get(node.zone, 0) > 0:
            self.stock[node.zone] -= 1
            node.has_chips = True
        return self._begin(node, verb, state, now, self.boot_s if node.has_chips else self.stockout_s)

    def _begin(self, node: Node, verb: str, state: str, now: float, span: Span) -> Json:
        serial = self._next()
        node.operation = f"operation-{serial}"
        node.change(state=state)
        body = {
            "name": f"{node.body['name'].partition('/nodes/')[0]}/operations/{node.operation}",
            "metadata": {"createTime": stamp(now), "target": node.body["name"], "verb": verb},
        }
        operation = Operation(serial, body, now)
        self.operations.setdefault(node.zone, {})[node.operation] = operation
        self._schedule(verb, f"{node.zone}/{node.name}/{node.operation}", now, span)
        return body

    def _happen(self, what: str, subject: str, at: float) -> None:
        zone, name, mark = subject.split("/")
        if what == "forget":
            del self.operations[zone][mark]
        elif (node := self.nodes[zone].get(name)) and mark == node.operation:
            self._complete(node, what, at)

    def _complete(self, node: Node, verb: str, at: float) -> None:
        error = None
        if verb in ("create", "start") and node.has_chips:
            self._come_up(node, at)
        elif verb in ("create", "start"):
            error = (8, _NO_CAPACITY.format(node.zone))
        if verb == "delete" or (error and verb == "create"):
            self._drop(node, at)
        elif verb == "stop" or error:
            self._release(node)
            node.change(state="STOPPED")
        self._finish(node, at, error)

    def _come_up(self, node: Node, at: float) -> None:
        node.change(state="READY", health="HEALTHY", networkEndpoints=workers(node.body))

    def _finish(self, node: Node, at: float, error: tuple[int, str] | None) -> None:
        if node.operation is None:
            return
        operation = self.operations[node.zone][node.operation]
        outcome: Json = {"response": {}}
        if error:
            code, message = error
            outcome = {"error": {"code": code, "message": f"{message} [EID: {operation.serial:#x}]"}}
        operation.body = operation.body | {"done": True} | outcome
        self._schedule("forget", f"{node.zone}//{node.operation}", at, (self.forget_operation_s,) * 2)
        node.operation = None

    def _release(self, node: Node) -> None:
        if node.has_chips:
            self.stock[node.zone] = self.stock.get(node.zone, 0) + 1
        node.has_chips = False

    def _drop(self, node: Node, at: float) -> None:
        self._release(node)
        del self.nodes[node.zone][node.name]
