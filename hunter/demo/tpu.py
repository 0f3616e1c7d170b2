"""A simulated Cloud TPU API, with Monitoring for its nodes: its answers, and what time does to them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar, Self

from hunter.catalog import tpus
from hunter.clouds.transport import Call, Reply
from hunter.demo.timeline import Json, Span, Timeline

_HTTP = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "ABORTED": 409,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
}
_NO_CAPACITY = (
    'There is no more capacity in the zone "{}"; you can try in another zone where Cloud TPU Nodes are '
    "offered (see https://cloud.google.com/tpu/docs/regions)"
)


def refusal(status: str, message: str) -> Reply:
    return Reply(_HTTP[status], {"error": {"code": _HTTP[status], "status": status, "message": message}})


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
class TpuCloud(Timeline):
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

    @classmethod
    def demo(cls, seed: int) -> Self:
        """Quick, with every third zone out of stock but every type to be had somewhere."""
        cloud = cls(seed=seed)
        sole = {tpu.zones[-1] for tpu in tpus()}
        for index, zone in enumerate(sorted(cloud.offered)):
            cloud.stock[zone] = 300 if zone in sole or (index + seed) % 3 else 0
        return cloud

    def handle(self, call: Call, now: float) -> Reply:
        self.advance(now)
        match call.method, call.path.split("/")[1:]:
            case "GET", ["v3", "projects", _, "timeSeries"]:
                return self._time_series(call.query, now)
            case "GET", ["v2", "projects", project, "locations"]:
                parent = f"projects/{project}/locations"
                rows = [{"name": f"{parent}/{zone}", "locationId": zone} for zone in self.offered]
                return Reply(200, {"locations": rows})
            case "GET", ["v2", "projects", _, "locations", "-", "nodes"]:
                return self._list("nodes", list(self.offered), call.query, now)
            case _, ["v2", "projects", project, "locations", zone, *rest]:
                return self._in_zone(call, f"projects/{project}/locations/{zone}", rest, now)
        return Reply(404, {"text": "Not Found"})

    def _in_zone(self, call: Call, parent: str, rest: list[str], now: float) -> Reply:
        zone = parent.rpartition("/")[2]
        match call.method, rest:
            case "GET", [("nodes" | "operations") as what]:
                return self._list(what, [zone], call.query, now)
            case "GET", ["acceleratorTypes"]:
                types = [{"name": f"{parent}/acceleratorTypes/{t}", "type": t} for t in self.offered[zone]]
                return Reply(200, {"acceleratorTypes": types})
            case "POST", ["nodes"]:
                name, body = call.query.get("nodeId", ""), dict(call.body or {})
                return Reply(200, self._create(parent, name, body, now))
            case "GET", ["operations", name] if operation := self.operations.get(zone, {}).get(name):
                return Reply(200, operation.body)
            case _, ["nodes", name] if node := self.nodes.get(zone, {}).get(name.partition(":")[0]):
                return self._on_node(call, node, name.partition(":")[2] or call.method, now)
        return refusal("NOT_FOUND", f"Resource '{parent}/{'/'.join(rest)}' was not found")

    def _on_node(self, call: Call, node: Node, verb: str, now: float) -> Reply:
        match verb, node.state:
            case "GET", _:
                return Reply(200, node.body)
            case "getGuestAttributes", _:
                return Reply(200, {})  # no watcher runs on it
            case _ if node.operation:
                return refusal("ABORTED", "Unable to queue the operation")
            case "DELETE", _:
                return Reply(200, self._begin(node, "delete", "DELETING", now, self.change_s))
            case "PATCH", state:
                mask = call.query["updateMask"]
                node.change(**{mask: dict((call.body or {}).get(mask, {}))})
                return Reply(200, self._begin(node, "update", state, now, (0, 0)))
            case "stop", "READY" | "STOPPED":
                return Reply(200, self._begin(node, "stop", "STOPPING", now, self.change_s))
            case "start", "STOPPED":
                return Reply(200, self._boot(node, "start", "STARTING", now))
        message = f"Cloud TPU received a bad request. {verb} is not supported while the node is {node.state}."
        return refusal("FAILED_PRECONDITION", message)

    def _list(self, what: str, zones: list[str], query: Mapping[str, str], now: float) -> Reply:
        table: Mapping[str, Mapping[str, Node | Operation]] = (
            self.nodes if what == "nodes" else self.operations
        )
        return Reply(200, {what: [row.body for zone in zones for row in table.get(zone, {}).values()]})

    def _time_series(self, query: Mapping[str, str], now: float) -> Reply:
        metric, *names = re.findall('"([^"]*)"', query["filter"])
        since, until = (
            datetime.fromisoformat(query[f"interval.{end}Time"]).timestamp() for end in ("start", "end")
        )
        step_s = int(query["aggregation.alignmentPeriod"].removesuffix("s"))
        align = min if query["aggregation.perSeriesAligner"] == "ALIGN_MIN" else max
        series = []
        for name in names:
            if (node := self.node(name, now)) is None or node.state != "READY":
                continue
            made_at = datetime.fromisoformat(node.body["createTime"]).timestamp()
            points = []
            for at in range(int(until), int(max(since, made_at)), -step_s):
                # A step has a sample for each minute. A node reports no other metric under its name.
                idle_s = [
                    max(0, int(sampled - (node.worked_at or made_at)))
                    for sampled in range(at, at - step_s, -60)
                ]
                if metric.endswith("/cpu/utilization"):
                    value: Json = {"doubleValue": node.cpu_percent}
                elif metric.endswith("/tensorcore/idle_duration") and node.chips_percent is not None:
                    value = {"int64Value": "0" if node.chips_percent else str(align(idle_s))}
                else:
                    break
                points.append({"interval": {"endTime": stamp(at)}, "value": value})
            if points:
                labels = {"node_id": name, "zone": node.zone, "worker_id": "0"}
                series.append({"resource": {"type": "tpu_worker", "labels": labels}, "points": points})
        return Reply(200, {"timeSeries": series} if series else {})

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
