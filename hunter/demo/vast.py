"""A simulated Vast.ai: the calls that it answers, and what time does to its hosts and instances."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from hunter.clouds.transport import Call, Reply
from hunter.clouds.vast.offer import passes
from hunter.clouds.watcher import LIMITS
from hunter.demo.timeline import Json, Span, Timeline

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
_OFFER = {
    "gpu_name": "RTX 4090",
    "num_gpus": 1,
    "gpu_ram": 24564,
    "cpu_cores_effective": 16,
    "cpu_ram": 64000,
    "disk_space": 400,
    "dph_base": 0.35,
    "storage_cost": 0.15,
    "dlperf": 95.0,
    "reliability": 0.99,
    "inet_down": 900,
    "inet_up": 600,
    "cuda_max_good": 12.6,
    "driver_version": "560.35.03",
    "has_avx": 1,
    "hosting_type": 0,
    "geolocation": "Oregon, US",
    "verification": "verified",
    "external": None,
    "rentable": True,
}
STATES = ("actual_status", "intended_status", "cur_state", "next_state")


def refusal(status: int, error: str, message: str) -> Reply:
    return Reply(status, {"success": False, "error": error, "msg": message})


@dataclass
class Host:
    offer: Json
    stock: int = 1

    @property
    def zone(self) -> str:
        return f"vast-{self.offer['machine_id']}"


@dataclass
class Rental:
    zone: str
    row: Json  # replaced, never changed, so that a reply stays as it was
    has_gpus: bool = True

    def change(self, **fields: Any) -> None:
        self.row = self.row | fields


@dataclass(kw_only=True)
class VastCloud(Timeline):
    """A host's zone is `vast-MACHINE_ID`."""

    host_class: ClassVar = Host
    rental_class: ClassVar = Rental

    account: int = 1
    credit_usd: float = 100_000.0
    boot_s: Span = (0.8, 1.8)
    change_s: Span = (0.2, 0.8)

    hosts: dict[str, Host] = field(default_factory=dict)  # by zone
    rentals: dict[str, Rental] = field(default_factory=dict)  # by instance ID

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
                    external=False,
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
                return self._change(rental, body, now) if method == "PUT" else self._destroy(rental, now)
            case "POST", ["v0", "instances", instance_id, "ssh"] if instance_id in self.rentals:
                return Reply(200, {"success": True, "msg": "SSH key attached successfully"})
            case "GET", ["v0", "users", "current"]:
                return Reply(200, {"id": self.account, "balance": round(self.credit_usd, 2)})
        return Reply(404, {"text": "Not Found"})

    def _search(self, body: Mapping[str, Any], now: float) -> Reply:
        bids, disk_gb = body.get("type") == "bid", body.get("allocated_storage", 5.0)
        free = (host for host in self.hosts.values() if host.stock > 0)
        priced = (self._priced(host, disk_gb, host.offer["min_bid"] if bids else None) for host in free)
        rows = [row for row in priced if self._shows(row, body)]
        for column, direction in reversed(body.get("order", ())):
            if all(column in row for row in rows):
                rows.sort(key=operator.itemgetter(column), reverse=direction == "desc")
        return Reply(200, {"offers": rows[: body.get("limit", 64)]})

    def _shows(self, row: Json, body: Mapping[str, Any]) -> bool:
        filters = {field: tests for field, tests in body.items() if isinstance(tests, dict)}
        return passes(row, filters)

    def _ask(self, offer_id: int, body: Mapping[str, Any], now: float) -> Reply:
        host = next((host for host in self.hosts.values() if host.offer["id"] == offer_id), None)
        if host is None or host.stock <= 0:
            message = f"error 404/3603: no_such_ask Instance type by id {offer_id} is not available."
            return refusal(404, "invalid_args", message)
        return self._rent(host, body, now)

    def _rent(self, host: Host, body: Mapping[str, Any], now: float) -> Reply:
        rental = self._add(host, body, now)
        self._take_gpus(rental, now)
        return Reply(200, {"success": True, "new_contract": rental.row["id"]})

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

    def add_host(self, machine_id: int, **fields: Any) -> Host:
        """A host with one offer, whose `fields` replace those of a plain RTX 4090's."""
        offer: Json = {**_OFFER, "id": machine_id + 100_000, "machine_id": machine_id, **fields}
        host: Host = self.host_class({"min_bid": round(offer["dph_base"] / 2, 4), **offer})
        self.hosts[host.zone] = host
        return host

    def _priced(self, host: Host, disk_gb: float, bid: float | None) -> Json:
        base = host.offer["dph_base"] if bid is None else bid
        total = round(base + host.offer["storage_cost"] * disk_gb / 720, 5)
        value = host.offer["dlperf"] / total
        prices = {"dph_base": base, "dph_total": total, "dlperf_per_dphtotal": value, "score": value}
        return host.offer | prices

    def _add(self, host: Host, body: Mapping[str, Any], now: float) -> Rental:
        serial, disk_gb = self._next(), body.get("disk", 10.0)
        row = self._priced(host, disk_gb, body.get("price")) | dict.fromkeys(STATES, "running")
        row |= {
            "id": 7_000_000 + serial,
            "label": body.get("label"),
            "image_uuid": body.get("image"),
            "extra_env": [[key, value] for key, value in body.get("env", {}).items() if key == LIMITS],
            "image_runtype": body.get("runtype", "ssh"),
            "disk_space": disk_gb,
            "is_bid": body.get("price") is not None,
            "actual_status": "loading",
            "start_date": now,
            "gpu_util": 0.0,
            "cpu_util": 0.5,
            "public_ipaddr": "203.0.113.3",
            "ssh_host": "ssh.vast.invalid",
            "ssh_port": 10_000 + serial % 50_000,
        }
        rental: Rental = self.rental_class(host.zone, row)
        self.rentals[str(row["id"])] = rental
        return rental

    def _take_gpus(self, rental: Rental, now: float) -> None:
        self.hosts[rental.zone].stock -= 1
        rental.has_gpus = True
        rental.change(cur_state="running")
        self._schedule("up", str(rental.row["id"]), now, self.boot_s)

    def _hand_out(self, zone: str, now: float) -> None:
        for rental in self.rentals.values():
            waits = rental.zone == zone and not rental.has_gpus and rental.row["intended_status"] == "running"
            if waits and self.hosts[zone].stock > 0:
                self._take_gpus(rental, now)

    def _release(self, rental: Rental, now: float) -> None:
        if rental.has_gpus:
            self.hosts[rental.zone].stock += 1
        rental.has_gpus = False
        self._hand_out(rental.zone, now)

    def _stop(self, rental: Rental, now: float) -> None:
        rental.change(intended_status="stopped", next_state="stopped")
        self._schedule("down", str(rental.row["id"]), now, self.change_s)

    def _destroy(self, rental: Rental, now: float) -> Reply:
        del self.rentals[str(rental.row["id"])]
        self._release(rental, now)
        return Reply(200, {"success": True})

    def _happen(self, what: str, subject: str, at: float) -> None:
        if (rental := self.rentals.get(subject)) is None:
            return
        wanted = rental.row["intended_status"] == "running"
        if what == "up" and wanted and rental.has_gpus:
            rental.change(actual_status="running")
        elif what == "down" and not wanted:
            rental.change(actual_status="exited", cur_state="stopped")
            self._release(rental, at)
