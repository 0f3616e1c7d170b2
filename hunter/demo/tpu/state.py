"""The simulated TPU nodes and operations, and what time does to them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from hunter.catalog import tpus
from hunter.demo.truth import Alive, Created, Span, Timeline
from hunter.demo.watcher import Watcher
from hunter.model import Status

Json = dict[str, Any]

_STATUSES = {
    "CREATING": Status.STARTING,
    "STARTING": Status.STARTING,
    "READY": Status.RUNNING,
    "STOPPING": Status.STOPPING,
    "DELETING": Status.STOPPING,
    "STOPPED": Status.STOPPED,
    "PREEMPTED": Status.PREEMPTED,
}
_NO_CAPACITY = (
    'There is no more capacity in the zone "{}"; you can try in another zone where Cloud TPU Nodes are '
    "offered (see https://cloud.google.com/tpu/docs/regions)"
)
_PREEMPTED = "Cloud TPU received a bad request. update is not supported while in state PREEMPTED"


def _workers(body: Mapping[str, Any]) -> list[dict[str, Any]]:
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


@dataclass(slots=True)
class Node:
    zone: str
    name: str
    serial: int
    body: Json  # replaced, never changed, so that a reply stays as it was
    listed_at: float
    record: int | None = None  # its place in `created`
    has_chips: bool = False
    operation: str | None = None  # the one in progress
    chips_percent: float | None = 0.0  # None: it reports nothing
    cpu_percent: float = 1.0
    worked_at: float | None = None  # when chips that are idle now last worked
    report: str = ""  # what its watcher has published
    watcher: Watcher = field(default_factory=Watcher)

    @property
    def state(self) -> str:
        return str(self.body["state"])

    def change(self, **fields: Any) -> None:
        self.body = self.body | fields


@dataclass(slots=True)
class Operation:
    serial: int
    body: Json
    listed_at: float


@dataclass(kw_only=True)
class TpuState(Timeline):
    """Serves one project, under whatever name it is asked for. Set any field to change how it behaves."""

    offered: dict[str, list[str]] = field(default_factory=_offered)
    stock: dict[str, int] = field(default_factory=dict)
    quota: dict[str, int] = field(default_factory=dict)  # nodes, by zone; no limit where left out
    unreachable: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)  # zones that are listed, yet refuse this project
    creates_per_minute: int = 91
    boot_s: Span = (60, 240)
    stockout_s: Span = (5, 30)
    change_s: Span = (30, 120)  # a delete or a stop
    spot_life_s: Span | None = None
    preempt_create_odds: float = 0.0
    list_lag_s: float = 0.0
    forget_operation_s: float = 3600.0  # after it has ended
    page_size: int = 100
    guest_script: bool = False  # whether nodes switch themselves off, as the watcher would

    nodes: dict[str, dict[str, Node]] = field(default_factory=dict)  # by zone and name
    operations: dict[str, dict[str, Operation]] = field(default_factory=dict)  # by zone and ID
    recent_creates: list[float] = field(default_factory=list)

    def alive(self, now: float) -> list[Alive]:
        self.advance(now)
        return [
            Alive(
                node.name, node.zone, _STATUSES.get(node.state, Status.UNKNOWN), node.body.get("labels", {})
            )
            for nodes in self.nodes.values()
            for node in nodes.values()
        ]

    def set_stock(self, zone: str, machines: int, now: float) -> None:
        self.advance(now)
        self.stock[zone] = machines

    def plant(self, zone: str, name: str, labels: Mapping[str, str], now: float) -> None:
        self.advance(now)
        body = {"acceleratorType": self.offered[zone][0], "labels": dict(labels)}
        node = self._add(f"projects/simulated/locations/{zone}", name, body, now)
        node.has_chips, node.listed_at = True, now
        node.change(state="READY", networkEndpoints=_workers(node.body))

    def preempt(self, name: str, now: float) -> None:
        if (node := self.node(name, now)) and node.has_chips and node.state != "DELETING":
            self._preempt(node, now)

    def remove(self, name: str, now: float) -> None:
        if node := self.node(name, now):
            self._finish(node, now, None if node.state == "DELETING" else (10, "The node was deleted."))
            self._drop(node, now)

    def set_use(self, name: str, chips_percent: float | None, cpu_percent: float, now: float) -> None:
        """The figures that Monitoring gives for the whole of the node's life."""
        if node := self.node(name, now):
            node.chips_percent, node.cpu_percent = chips_percent, cpu_percent

    def node(self, name: str, now: float) -> Node | None:
        self.advance(now)
        return next((nodes[name] for nodes in self.nodes.values() if name in nodes), None)

    def _add(self, parent: str, name: str, body: Json, now: float) -> Node:
        zone, serial = parent.rpartition("/")[2], self._next()
        made = {"name": f"{parent}/nodes/{name}", "id": str(serial), "createTime": stamp(now)}
        node = Node(zone, name, serial, body | made, now + self.list_lag_s)
        self.nodes.setdefault(zone, {})[name] = node
        return node

    def _create(self, parent: str, name: str, body: Json, now: float) -> Json:
        node = self._add(parent, name, body, now)
        node.record = len(self.created)
        self.created.append(Created(name, node.zone, now))
        operation = self._boot(node, "create", "CREATING", now)
        self.created[-1].got_capacity = node.has_chips
        return operation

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
        operation = Operation(serial, body, now + self.list_lag_s)
        self.operations.setdefault(node.zone, {})[node.operation] = operation
        self._schedule(verb, f"{node.zone}/{node.name}/{node.operation}", now, span)
        return body

    def _happen(self, what: str, subject: str, at: float) -> None:
        zone, name, mark = subject.split("/")
        if what == "forget":
            del self.operations[zone][mark]
        elif node := self.nodes[zone].get(name):
            if what == "preempt":
                if mark == str(node.serial) and node.state == "READY":
                    self._preempt(node, at)
            elif mark == node.operation:
                self._complete(node, what, at)
            self._watch(node, at)

    def _watch(self, node: Node, now: float) -> None:
        """Have a node switch itself off if that is due, or else look again when it will be."""
        items, labels = node.body.get("metadata", {}), node.body.get("labels", {})
        at, why = node.watcher.next_stop(items, labels, busy=bool(node.chips_percent))
        if not self.guest_script or node.state != "READY" or node.operation or at == math.inf:
            return
        if at > now:
            self._schedule("watch", f"{node.zone}/{node.name}/", at, (0, 0))
            return
        node.watcher.why_off = why
        verb, state = ("delete", "DELETING") if why == "unclaimed" else ("stop", "STOPPING")
        self._begin(node, verb, state, now, self.change_s)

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
        spot = node.body.get("schedulingConfig", {}).get("spot")
        if spot and self._random().random() < self.preempt_create_odds:
            self._preempt(node, at)
            return
        node.watcher = Watcher(at, node.watcher.claimed)
        node.change(state="READY", health="HEALTHY", networkEndpoints=_workers(node.body))
        if node.record is not None and self.created[node.record].up_at is None:
            self.created[node.record].up_at = at
        if spot and self.spot_life_s:
            self._schedule("preempt", f"{node.zone}/{node.name}/{node.serial}", at, self.spot_life_s)

    def _preempt(self, node: Node, at: float) -> None:
        node.has_chips = False  # they go to somebody else, not back into stock
        node.change(state="PREEMPTED")
        self._finish(node, at, (3, _PREEMPTED))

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
        if node.record is not None:
            self.created[node.record].gone_at = at
