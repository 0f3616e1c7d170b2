"""The calls that the simulated Cloud TPU answers, Monitoring's for its nodes included."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Self

from hunter.catalog import tpus
from hunter.clouds.transport import Call, Reply
from hunter.demo.tpu.state import Json, Node, Operation, TpuState, stamp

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


def refusal(status: str, message: str) -> Reply:
    return Reply(_HTTP[status], {"error": {"code": _HTTP[status], "status": status, "message": message}})


class TpuCloud(TpuState):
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
                if zone not in self.offered:
                    return refusal(
                        "PERMISSION_DENIED", f"Location {zone} is not found or access is unauthorized."
                    )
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
                return self._refuse_create(zone, name, body, now) or Reply(
                    200, self._create(parent, name, body, now)
                )
            case "GET", ["operations", name] if operation := self.operations.get(zone, {}).get(name):
                return Reply(200, operation.body)
            case _, ["nodes", name] if node := self.nodes.get(zone, {}).get(name.partition(":")[0]):
                return self._on_node(call, node, name.partition(":")[2] or call.method, now)
        return refusal("NOT_FOUND", f"Resource '{parent}/{'/'.join(rest)}' was not found")

    def _refuse_create(self, zone: str, name: str, body: Json, now: float) -> Reply | None:
        nodes = self.nodes.get(zone, {})
        if name in nodes:
            return refusal("ALREADY_EXISTS", f"Resource '{nodes[name].body['name']}' already exists")
        return None

    def _on_node(self, call: Call, node: Node, verb: str, now: float) -> Reply:
        match verb, node.state:
            case "GET", _:
                return Reply(200, node.body)
            case "getGuestAttributes", _:
                items = [{"key": "report", "value": node.report}]
                return Reply(200, {"guestAttributes": [{"queryValue": {"items": items}}]})
            case _ if node.operation:
                return refusal("ABORTED", "Unable to queue the operation")
            case "DELETE", _:
                return Reply(200, self._begin(node, "delete", "DELETING", now, self.change_s))
            case "PATCH", state:
                mask = call.query["updateMask"]
                node.change(**{mask: dict((call.body or {}).get(mask, {}))})
                return Reply(200, self._begin(node, "update", state, now, (0, 0)))
            case "stop", _ if int(node.body["acceleratorType"].rpartition("-")[2]) > 8:
                return refusal("INVALID_ARGUMENT", '"StopNode" is not supported on pod nodes')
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
