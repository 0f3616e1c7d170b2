"""The simulated hosts and instances, and what time does to them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hunter.clouds.vast.instance import Label
from hunter.clouds.watcher import LIMITS
from hunter.demo.truth import Alive, Created, Span, Timeline
from hunter.demo.watcher import Watcher
from hunter.model import Status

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


@dataclass(slots=True)
class Host:
    offer: Json
    stock: int = 1
    sniped: bool = False  # on show, but another renter always gets there first
    boots: bool = True  # otherwise its instances load for ever

    @property
    def zone(self) -> str:
        return f"vast-{self.offer['machine_id']}"


@dataclass(slots=True)
class Rental:
    zone: str
    row: Json  # replaced, never changed, so that a reply stays as it was
    listed_at: float
    record: int | None = None  # its place in `created`
    has_gpus: bool = True
    watcher: Watcher = field(default_factory=Watcher)
    keys: list[str] = field(default_factory=list)  # registered, and so lasting

    @property
    def name(self) -> str:
        return Label.parse(self.row["label"] or "").name or f"vast-i{self.row['id']}"

    @property
    def status(self) -> Status:
        wanted = self.row["intended_status"] == "running"
        if self.row["actual_status"] == "running":
            return Status.RUNNING if wanted else Status.STOPPING
        if not wanted:
            return Status.STOPPED
        if self.has_gpus:
            return Status.STARTING
        return Status.PREEMPTED if self.row["is_bid"] else Status.STOPPED

    def change(self, **fields: Any) -> None:
        self.row = self.row | fields


@dataclass(kw_only=True)
class VastState(Timeline):
    """Set any field to change how it behaves. A host's zone is `vast-MACHINE_ID`."""

    account: int = 1
    credit_usd: float = 1000.0
    paced: bool = True  # whether calls that come too close together get a 429
    searches_per_day: int = 5000
    boot_s: Span = (30, 200)
    change_s: Span = (2, 10)
    list_lag_s: float = 0.0
    guest_script: bool = False  # whether instances switch themselves off, as the watcher would

    hosts: dict[str, Host] = field(default_factory=dict)  # by zone
    rentals: dict[str, Rental] = field(default_factory=dict)  # by instance ID
    called_at: dict[str, float] = field(default_factory=dict)  # by endpoint
    searches: tuple[int, int] = (0, 0)  # the day, and how many on it
    billed_at: float = 0.0

    def add_host(self, machine_id: int, **fields: Any) -> Host:
        """A host with one offer, whose `fields` replace those of a plain RTX 4090's."""
        offer: Json = {**_OFFER, "id": machine_id + 100_000, "machine_id": machine_id, **fields}
        host = Host({"min_bid": round(offer["dph_base"] / 2, 4), **offer})
        self.hosts[host.zone] = host
        return host

    def advance(self, now: float) -> None:
        self._bill(now)
        super().advance(now)

    def alive(self, now: float) -> list[Alive]:
        self.advance(now)
        return [
            Alive(rental.name, rental.zone, rental.status, Label.parse(rental.row["label"] or "").labels)
            for rental in self.rentals.values()
        ]

    def set_stock(self, zone: str, machines: int, now: float) -> None:
        """A zone that is new gets a plain host. Instances that wait for its GPUs go first."""
        self.advance(now)
        self._host(zone).stock = machines
        self._hand_out(zone, now)

    def plant(self, zone: str, name: str, labels: Mapping[str, str], now: float) -> None:
        """Without labels, `name` is just the text of its label."""
        self.advance(now)
        text = " ".join([name, *(f"{key}={value}" for key, value in labels.items())])
        rental = self._add(self._host(zone), {"label": text}, now)
        rental.listed_at = now
        rental.change(actual_status="running")

    def preempt(self, name: str, now: float) -> None:
        """Outbid it, if it is a bid. It resumes by itself when its host has stock again."""
        for rental in self.named(name, now):
            if rental.row["is_bid"] and rental.has_gpus:
                rental.has_gpus = False
                rental.change(actual_status="stopped", cur_state="stopped")

    def remove(self, name: str, now: float) -> None:
        for rental in self.named(name, now):
            self._destroy(rental, now)

    def set_use(self, name: str, gpu_percent: float | None, cpu_percent: float | None, now: float) -> None:
        for rental in self.named(name, now):
            rental.change(gpu_util=gpu_percent, cpu_util=cpu_percent)

    def named(self, name: str, now: float) -> list[Rental]:
        self.advance(now)
        return [rental for rental in self.rentals.values() if rental.name == name]

    def _host(self, zone: str) -> Host:
        return self.hosts.get(zone) or self.add_host(int(zone.removeprefix("vast-")))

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
        rental = self.rentals[str(row["id"])] = Rental(host.zone, row, now + self.list_lag_s)
        return rental

    def _rent(self, host: Host, body: Mapping[str, Any], now: float, *, runs: bool) -> Rental:
        rental = self._add(host, body, now)
        rental.record, rental.has_gpus = len(self.created), False
        self.created.append(Created(rental.name, host.zone, now, got_capacity=runs))
        if runs:
            self._take_gpus(rental, now)
        else:
            rental.change(**dict.fromkeys(_STATES, "stopped"))
        return rental

    def _take_gpus(self, rental: Rental, now: float) -> None:
        host = self.hosts[rental.zone]
        host.stock -= 1
        rental.has_gpus = True
        rental.change(cur_state="running")
        if host.boots:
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
        if rental.record is not None:
            self.created[rental.record].gone_at = now

    def _happen(self, what: str, subject: str, at: float) -> None:
        if (rental := self.rentals.get(subject)) is None:
            return
        wanted = rental.row["intended_status"] == "running"
        if what == "up" and wanted and rental.has_gpus:
            rental.change(actual_status="running")
            rental.watcher = Watcher(at, rental.watcher.claimed)
            if rental.record is not None and self.created[rental.record].up_at is None:
                self.created[rental.record].up_at = at
        elif what == "down" and not wanted:
            rental.change(actual_status="exited", cur_state="stopped")
            self._release(rental, at)
        self._watch(rental, at)

    def _watch(self, rental: Rental, now: float) -> None:
        """Have an instance stop itself if that is due, or else look again when it will be."""
        items, labels = dict(rental.row["extra_env"]), Label.parse(rental.row["label"] or "").labels
        at, why = rental.watcher.next_stop(items, labels, busy=bool(rental.row["gpu_util"]))
        if not self.guest_script or rental.status is not Status.RUNNING or at == math.inf:
            return
        if at > now:
            self._schedule("watch", str(rental.row["id"]), at, (0, 0))
        else:
            rental.watcher.why_off = why
            self._stop(rental, now)

    def _bill(self, now: float) -> None:
        """Roughly: whatever runs now has run since the last look. Without credit, it is stopped."""
        running = [rental for rental in self.rentals.values() if rental.status is Status.RUNNING]
        hours, self.billed_at = max(0.0, now - self.billed_at) / 3600, now
        self.credit_usd -= hours * sum(rental.row["dph_total"] for rental in running)
        if self.credit_usd <= 0:
            for rental in running:
                self._stop(rental, now)
