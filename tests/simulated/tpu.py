"""A Cloud TPU API with quotas, pages and preemption, and what a test can do to it behind its back."""

import math
import re
from dataclasses import dataclass, field

from hunter.catalog import tpus
from hunter.clouds.transport import Reply
from hunter.demo import tpu as demo
from hunter.demo.timeline import Span
from hunter.demo.tpu import refusal, workers
from hunter.model import Status
from tests.simulated.truth import Alive, Created
from tests.simulated.watcher import Watcher

_NODE_ID = re.compile(r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?")
_RATE = (
    "Quota exceeded for quota metric 'tpu.googleapis.com/qps/create' and limit 'Maximum number of "
    "CreateNode requests per minute' of service 'tpu.googleapis.com'."
)
_PREEMPTED = "Cloud TPU received a bad request. update is not supported while in state PREEMPTED"
_STATUSES = {
    "CREATING": Status.STARTING,
    "STARTING": Status.STARTING,
    "READY": Status.RUNNING,
    "STOPPING": Status.STOPPING,
    "DELETING": Status.STOPPING,
    "STOPPED": Status.STOPPED,
    "PREEMPTED": Status.PREEMPTED,
}


@dataclass
class Node(demo.Node):
    listed_at: float = 0.0
    record: int | None = None  # its place in `created`
    watcher: Watcher = field(default_factory=Watcher)
    report: str = ""  # what its watcher has published


@dataclass(kw_only=True)
class TpuCloud(demo.TpuCloud):
    """Set any field to change how it behaves."""

    node_class = Node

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
    page_size: int = 100
    guest_script: bool = False  # whether nodes switch themselves off, as the watcher would

    nodes: dict[str, dict[str, Node]] = field(default_factory=dict)  # by zone and name
    recent_creates: list[float] = field(default_factory=list)
    created: list[Created] = field(default_factory=list)

    @classmethod
    def demo(cls, seed, now):
        """One that behaves as the demo's does."""
        return cls.load(demo.TpuCloud.demo(seed).dump())

    def kind(self, call):
        match call.method, call.path.split("/")[6:]:
            case "POST", ["nodes"]:
                return "create"
            case "POST", ["nodes", name] if not name.endswith(":getGuestAttributes"):
                return name.rpartition(":")[2]
            case "DELETE", _:
                return "delete"
            case "GET", ["nodes", *name]:
                return "look" if name else "list"
            case "GET", ["operations", *_]:
                return "poll"
        return "read"

    def history(self, now):
        self.advance(now)
        return self.created

    def alive(self, now):
        self.advance(now)
        return [
            Alive(
                node.name, node.zone, _STATUSES.get(node.state, Status.UNKNOWN), node.body.get("labels", {})
            )
            for nodes in self.nodes.values()
            for node in nodes.values()
        ]

    def set_stock(self, zone, machines, now):
        self.advance(now)
        self.stock[zone] = machines

    def plant(self, zone, name, labels, now):
        self.advance(now)
        body = {"acceleratorType": self.offered[zone][0], "labels": dict(labels)}
        node = self._add(f"projects/simulated/locations/{zone}", name, body, now)
        node.has_chips, node.listed_at = True, now
        node.change(state="READY", networkEndpoints=workers(node.body))

    def preempt(self, name, now):
        if (node := self.node(name, now)) and node.has_chips and node.state != "DELETING":
            self._preempt(node, now)

    def remove(self, name, now):
        if node := self.node(name, now):
            self._finish(node, now, None if node.state == "DELETING" else (10, "The node was deleted."))
            self._drop(node, now)

    def set_use(self, name, chips_percent, cpu_percent, now):
        """The figures that Monitoring gives for the whole of the node's life."""
        if node := self.node(name, now):
            node.chips_percent, node.cpu_percent = chips_percent, cpu_percent

    def _in_zone(self, call, parent, rest, now):
        zone = parent.rpartition("/")[2]
        if zone in self.closed or zone not in self.offered:
            return refusal("PERMISSION_DENIED", f"Location {zone} is not found or access is unauthorized.")
        if zone in self.unreachable and (call.method != "GET" or rest not in (["nodes"], ["operations"])):
            return refusal("UNAVAILABLE", "The service is currently unavailable.")
        if (call.method, rest) == ("POST", ["nodes"]):
            refused = self._refuse_create(zone, call.query.get("nodeId", ""), call.body or {}, now)
            if refused:
                return refused
        return super()._in_zone(call, parent, rest, now)

    def _refuse_create(self, zone, name, body, now):
        self.recent_creates = [at for at in self.recent_creates if now - at < 60]
        if len(self.recent_creates) >= self.creates_per_minute:
            return refusal("RESOURCE_EXHAUSTED", _RATE)
        self.recent_creates.append(now)
        valid = {
            "node ID": _NODE_ID.fullmatch(name),
            "accelerator type": body.get("acceleratorType") in self.offered[zone],
            "runtime version": body.get("runtimeVersion") in {tpu.runtime for tpu in tpus()},
        }
        if wrong := next((what for what, good in valid.items() if not good), None):
            return refusal("INVALID_ARGUMENT", f"Cloud TPU received an invalid argument. Unknown {wrong}.")
        nodes = self.nodes.get(zone, {})
        if name in nodes:
            return refusal("ALREADY_EXISTS", f"Resource '{nodes[name].body['name']}' already exists")
        limit = self.quota.get(zone)
        if limit is not None and len(nodes) >= limit:
            quota = "Quota limit 'TPUPerProjectPerZoneForTPUAPI' has been exceeded."
            cores = limit * int(body["acceleratorType"].rpartition("-")[2])
            return refusal("RESOURCE_EXHAUSTED", f"{quota} Limit: {cores} in zone {zone}.")
        return None

    def _on_node(self, call, node, verb, now):
        if verb == "getGuestAttributes":
            values = {"off": f"why={node.watcher.why_off}", "report": node.report}
            items = [{"key": key, "value": value} for key, value in values.items()]
            return Reply(200, {"guestAttributes": [{"queryValue": {"items": items}}]})
        if verb == "stop" and not node.operation and int(node.body["acceleratorType"].rpartition("-")[2]) > 8:
            return refusal("INVALID_ARGUMENT", '"StopNode" is not supported on pod nodes')
        reply = super()._on_node(call, node, verb, now)
        if verb == "DELETE" and reply.status == 200 and node.record is not None:
            self.created[node.record].delete_asked_at = now
        return reply

    def _list(self, what, zones, query, now):
        table = self.nodes if what == "nodes" else self.operations
        after, size = int(query.get("pageToken", 0)), min(self.page_size, int(query.get("pageSize", 50)))
        rows = [
            row
            for zone in zones
            if zone not in self.unreachable
            for row in table.get(zone, {}).values()
            if row.serial > after
            and (row.listed_at if what == "nodes" else row.begun_at + self.list_lag_s) <= now
        ]
        rows.sort(key=lambda row: row.serial)
        body = {
            what: [row.body for row in rows[:size]],
            "nextPageToken": str(rows[size - 1].serial) if len(rows) > size else None,
            "unreachable": [zone for zone in zones if zone in self.unreachable],
        }
        # Google leaves out what is empty.
        return Reply(200, {key: value for key, value in body.items() if value})

    def _add(self, parent, name, body, now):
        node = super()._add(parent, name, body, now)
        node.listed_at = now + self.list_lag_s
        return node

    def _create(self, parent, name, body, now):
        node = self._add(parent, name, body, now)
        node.record = len(self.created)
        self.created.append(Created(name, node.zone, now))
        operation = self._boot(node, "create", "CREATING", now)
        self.created[-1].got_capacity = node.has_chips
        return operation

    def _happen(self, what, subject, at):
        zone, name, mark = subject.split("/")
        node = self.nodes.get(zone, {}).get(name)
        if what != "preempt":
            super()._happen(what, subject, at)
        elif node and mark == str(node.serial) and node.state == "READY":
            self._preempt(node, at)
        if node:
            self._watch(node, at)

    def _watch(self, node, now):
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

    def _come_up(self, node, at):
        spot = node.body.get("schedulingConfig", {}).get("spot")
        if spot and self._random().random() < self.preempt_create_odds:
            self._preempt(node, at)
            return
        node.watcher = Watcher(at, node.watcher.claimed)
        super()._come_up(node, at)
        if node.record is not None and self.created[node.record].up_at is None:
            self.created[node.record].up_at = at
        if spot and self.spot_life_s:
            self._schedule("preempt", f"{node.zone}/{node.name}/{node.serial}", at, self.spot_life_s)

    def _preempt(self, node, at):
        node.has_chips = False  # they go to somebody else, not back into stock
        node.change(state="PREEMPTED")
        self._finish(node, at, (3, _PREEMPTED))

    def _drop(self, node, at):
        super()._drop(node, at)
        if node.record is not None:
            self.created[node.record].gone_at = at
