"""The calls that the simulated Vast.ai answers."""

import operator
from collections.abc import Mapping
from typing import Any, Self

from hunter.clouds.transport import Call, Reply
from hunter.demo.vast.state import Json, Rental, VastState

_COMPARE = {"eq": operator.eq, "neq": operator.ne, "gt": operator.gt, "gte": operator.ge}
_COMPARE |= {"lt": operator.lt, "lte": operator.le}
# Name, MB of memory, USD per hour and DLPerf. The figures are made up.
_DEMO_GPUS = (
    ("RTX 4090", 24564, 0.36, 97),
    ("RTX 3090", 24576, 0.19, 44),
    ("L4", 23034, 0.33, 26),
    ("Tesla T4", 15360, 0.15, 9),
    ("A100 SXM4", 81920, 1.10, 120),
    ("H100 SXM", 81559, 2.20, 340),
)
_DEMO_PLACES = ("Oregon, US", "Sweden, SE", "Singapore, SG", "Quebec, CA", "Hesse, DE", "Tokyo, JP")


def refusal(status: int, error: str, message: str, **more: Any) -> Reply:
    return Reply(status, {"success": False, "error": error, "msg": message, **more})


def _shows(row: Json, body: Mapping[str, Any]) -> bool:
    columns = row | {
        "verified": row["verification"] == "verified",
        "external": bool(row["external"]),
        "datacenter": row["hosting_type"] == 1,
        "geolocation": row["geolocation"][-2:],
        "driver_version": int("".join(f"{part:0>3}" for part in row["driver_version"].split("."))),
    }
    fields = (field for field in body if field in columns)
    return all(_passes(columns[field], op, wanted) for field in fields for op, wanted in body[field].items())


def _passes(value: Any, op: str, wanted: Any) -> bool:
    if op in ("in", "notin"):
        return any(_passes(value, "eq", one) for one in wanted) is (op == "in")
    if wanted is None:
        return op == "neq"
    return bool(_COMPARE[op](value, wanted if isinstance(value, str) else float(wanted)))


class VastCloud(VastState):
    @classmethod
    def demo(cls, seed: int) -> Self:
        """Quick to boot, with every GPU in every place, in ones and twos."""
        cloud = cls(seed=seed)
        draw = cloud._random()
        for name, ram_mb, usd, dlperf in _DEMO_GPUS:
            for place, count in ((place, count) for place in _DEMO_PLACES for count in (1, 2)):
                cloud.add_host(
                    1001 + len(cloud.hosts),
                    gpu_name=name,
                    gpu_ram=ram_mb,
                    num_gpus=count,
                    geolocation=place,
                    dph_base=round(usd * count * draw.uniform(0.8, 1.3), 3),
                    dlperf=round(dlperf * count * draw.uniform(0.9, 1.1), 1),
                    reliability=round(draw.uniform(0.94, 1.0), 3),
                )
        return cloud

    def handle(self, call: Call, now: float) -> Reply:
        self.advance(now)
        body = call.body or {}
        match call.method, call.path.strip("/").split("/")[1:]:
            case "POST", ["v0", "bundles"]:
                return self._search(body, now)
            case "PUT", ["v0", "asks", offer_id]:
                return self._ask(int(offer_id), body, now)
            case "GET", ["v1", "instances"]:
                return Reply(200, {"success": True, "instances": [one.row for one in self.rentals.values()]})
            case "GET", ["v0", "instances", instance_id]:
                rental = self.rentals.get(instance_id)
                return Reply(200, {"instances": rental and rental.row})
            case (("PUT" | "DELETE") as method, ["v0", "instances", instance_id]):
                if (rental := self.rentals.get(instance_id)) is None:
                    return refusal(404, "no_such_instance", f"Instance {instance_id} not found.")
                return self._change(rental, body, now) if method == "PUT" else self._delete(rental, now)
            case "POST", ["v0", "instances", instance_id, "ssh"] if instance_id in self.rentals:
                self.rentals[instance_id].keys.append(body["ssh_key"])
                return Reply(200, {"success": True, "msg": "SSH key attached successfully"})
            case "GET", ["v0", "users", "current"]:
                return Reply(200, {"id": self.account, "balance": round(self.credit_usd, 2)})
        return Reply(404, {"text": "Not Found"})

    def _search(self, body: Mapping[str, Any], now: float) -> Reply:
        bids, disk_gb = body.get("type") == "bid", body.get("allocated_storage", 5.0)
        free = (host for host in self.hosts.values() if host.stock > 0)
        priced = (self._priced(host, disk_gb, host.offer["min_bid"] if bids else None) for host in free)
        rows = [row for row in priced if _shows(row, body)]
        for column, direction in reversed(body.get("order", ())):
            if all(column in row for row in rows):
                rows.sort(key=operator.itemgetter(column), reverse=direction == "desc")
        return Reply(200, {"offers": rows[: body.get("limit", 64)]})

    def _ask(self, offer_id: int, body: Mapping[str, Any], now: float) -> Reply:
        host = next((host for host in self.hosts.values() if host.offer["id"] == offer_id), None)
        if not body.get("image") or len(body.get("label") or "") > 256 or body.get("disk", 10) < 8:
            return refusal(400, "invalid_args", "error 400/3467: Invalid args: image, label or disk")
        if host is None or host.stock <= 0:
            message = f"error 404/3603: no_such_ask Instance type by id {offer_id} is not available."
            return refusal(404, "invalid_args", message)
        too_low = body.get("price") is not None and body["price"] < host.offer["min_bid"]
        rental = self._rent(host, body, now, runs=not too_low)
        made = {"new_contract": rental.row["id"], "instance_api_key": f"simulated-instance-key-{self.serial}"}
        return Reply(200, {"success": not too_low, **made})

    def _change(self, rental: Rental, body: Mapping[str, Any], now: float) -> Reply:
        if "label" in body:
            rental.change(label=body["label"])
        if body.get("state") == "stopped":
            self._stop(rental, now)
        elif body.get("state") == "running":
            rental.change(intended_status="running", next_state="running")
            self._hand_out(rental.zone, now)
            if not rental.has_gpus:
                message = "Required resources are currently unavailable, state change queued."
                return refusal(200, "resources_unavailable", message)
        return Reply(200, {"success": True})

    def _delete(self, rental: Rental, now: float) -> Reply:
        self._destroy(rental, now)
        return Reply(200, {"success": True})
