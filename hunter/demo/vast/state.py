"""The simulated hosts and instances, and what time does to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from hunter.clouds.watcher import LIMITS
from hunter.demo.timeline import Span, Timeline

Json = dict[str, Any]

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
_STATES = ("actual_status", "intended_status", "cur_state", "next_state")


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
    keys: list[str] = field(default_factory=list)  # registered, and so lasting

    def change(self, **fields: Any) -> None:
        self.row = self.row | fields


@dataclass(kw_only=True)
class VastState(Timeline):
    """A host's zone is `vast-MACHINE_ID`."""

    host_class: ClassVar = Host
    rental_class: ClassVar = Rental

    account: int = 1
    credit_usd: float = 100_000.0
    boot_s: Span = (0.8, 1.8)
    change_s: Span = (0.2, 0.8)

    hosts: dict[str, Host] = field(default_factory=dict)  # by zone
    rentals: dict[str, Rental] = field(default_factory=dict)  # by instance ID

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
        row = self._priced(host, disk_gb, body.get("price")) | dict.fromkeys(_STATES, "running")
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

    def _rent(self, host: Host, body: Mapping[str, Any], now: float, *, runs: bool) -> Rental:
        rental = self._add(host, body, now)
        if runs:
            self._take_gpus(rental, now)
        else:
            rental.has_gpus = False
            rental.change(**dict.fromkeys(_STATES, "stopped"))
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

    def _destroy(self, rental: Rental, now: float) -> None:
        del self.rentals[str(rental.row["id"])]
        self._release(rental, now)

    def _happen(self, what: str, subject: str, at: float) -> None:
        if (rental := self.rentals.get(subject)) is None:
            return
        wanted = rental.row["intended_status"] == "running"
        if what == "up" and wanted and rental.has_gpus:
            rental.change(actual_status="running")
        elif what == "down" and not wanted:
            rental.change(actual_status="exited", cur_state="stopped")
            self._release(rental, at)
