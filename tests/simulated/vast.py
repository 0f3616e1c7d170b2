"""A Vast.ai that paces, pages, bills and snipes, and what a test can do to it behind its API's back."""

import math
import operator
from dataclasses import dataclass, field

from hunter.clouds.transport import Reply
from hunter.clouds.vast.instance import Label
from hunter.demo import vast as demo
from hunter.demo.timeline import Span
from hunter.demo.vast import refusal
from hunter.model import Status
from tests.simulated.truth import Alive, Created
from tests.simulated.watcher import Watcher

_COMPARE = {"eq": operator.eq, "neq": operator.ne, "gt": operator.gt, "gte": operator.ge}
_COMPARE |= {"lt": operator.lt, "lte": operator.le}
_PAGE_SIZE = 25
_DAY_S = 86400
_GAPS_S = {"search": 6.0, "create": 4.5, "delete": 3.0, "look": 2.0, "list": 1.0, "change": 1.0}


def _passes(value, op, wanted):
    if op in ("in", "notin"):
        return any(_passes(value, "eq", one) for one in wanted) is (op == "in")
    if wanted is None:
        return op == "neq"
    return bool(_COMPARE[op](value, wanted if isinstance(value, str) else float(wanted)))


@dataclass
class Host(demo.Host):
    sniped: bool = False  # on show, but another renter always gets there first
    boots: bool = True  # otherwise its instances load for ever


@dataclass
class Rental(demo.Rental):
    listed_at: float = 0.0
    record: int | None = None  # its place in `created`
    watcher: Watcher = field(default_factory=Watcher)
    keys: list[str] = field(default_factory=list)  # registered, and so lasting

    @property
    def name(self):
        return Label.parse(self.row["label"] or "").name or f"vast-i{self.row['id']}"

    @property
    def status(self):
        wanted = self.row["intended_status"] == "running"
        if self.row["actual_status"] == "running":
            return Status.RUNNING if wanted else Status.STOPPING
        if not wanted:
            return Status.STOPPED
        if self.has_gpus:
            return Status.STARTING
        return Status.PREEMPTED if self.row["is_bid"] else Status.STOPPED


@dataclass(kw_only=True)
class VastCloud(demo.VastCloud):
    """Set any field to change how it behaves."""

    host_class = Host
    rental_class = Rental

    credit_usd: float = 1000.0
    paced: bool = True  # whether calls that come too close together get a 429
    searches_per_day: int = 5000
    boot_s: Span = (30, 200)
    change_s: Span = (2, 10)
    list_lag_s: float = 0.0
    guest_script: bool = False  # whether instances switch themselves off, as the watcher would
    rsync_at: str = ""  # the address that serves stopped instances' disks, if any does

    hosts: dict[str, Host] = field(default_factory=dict)  # by zone
    rentals: dict[str, Rental] = field(default_factory=dict)  # by instance ID
    called_at: dict[str, float] = field(default_factory=dict)  # by endpoint
    searches: tuple[int, int] = (0, 0)  # the day, and how many on it
    billed_at: float = 0.0
    created: list[Created] = field(default_factory=list)

    @classmethod
    def demo(cls, seed, now):
        """One that behaves as the demo's does."""
        made = cls.load(demo.VastCloud.demo(seed).dump())
        made.paced, made.billed_at = False, now
        return made

    def kind(self, call):
        match call.method, call.path.strip("/").split("/")[2:]:
            case "PUT", ["asks", _]:
                return "create"
            case "PUT", _:
                return {"running": "start", "stopped": "stop"}.get((call.body or {}).get("state", ""), "read")
            case "DELETE", _:
                return "delete"
            case "POST", ["instances", _, "ssh"]:
                return "key"
            case "GET", ["instances", *one]:
                return "look" if one else "list"
        return "read"

    def handle(self, call, now):
        self.advance(now)
        match call.method, call.path.strip("/").split("/")[1:]:
            case "POST", ["v0", "bundles"]:
                answer = self._too_soon("search", now) or self._out_of_searches(now)
            case "PUT", ["v0", "asks", _]:
                answer = self._too_soon("create", now)
            case "GET", ["v1", "instances"]:
                answer = self._too_soon("list", now) or self._list(int(call.query.get("after_token", 0)), now)
            case method, ["v0", "instances", _]:
                answer = self._too_soon({"GET": "look", "PUT": "change", "DELETE": "delete"}[method], now)
            case "POST", ["v0", "instances", instance_id, "ssh"] if instance_id in self.rentals:
                self.rentals[instance_id].keys.append(call.body["ssh_key"])
                answer = None
            case "PUT", ["v0", "commands", "rsync"] if self.rsync_at:
                answer = Reply(200, {"success": True, "src_addr": self.rsync_at, "src_port": 22})
            case _:
                answer = None
        return answer or super().handle(call, now)

    def history(self, now):
        self.advance(now)
        return self.created

    def advance(self, now):
        self._bill(now)
        super().advance(now)

    def alive(self, now):
        self.advance(now)
        return [
            Alive(rental.name, rental.zone, rental.status, Label.parse(rental.row["label"] or "").labels)
            for rental in self.rentals.values()
        ]

    def set_stock(self, zone, machines, now):
        """A zone that is new gets a plain host. Instances that wait for its GPUs go first."""
        self.advance(now)
        self._host(zone).stock = machines
        self._hand_out(zone, now)

    def plant(self, zone, name, labels, now):
        """Without labels, `name` is just the text of its label."""
        self.advance(now)
        text = " ".join([name, *(f"{key}={value}" for key, value in labels.items())])
        rental = self._add(self._host(zone), {"label": text}, now)
        rental.listed_at = now
        rental.change(actual_status="running")

    def preempt(self, name, now):
        """Outbid it, if it is a bid. It resumes by itself when its host has stock again."""
        for rental in self.named(name, now):
            if rental.row["is_bid"] and rental.has_gpus:
                rental.has_gpus = False
                rental.change(actual_status="stopped", cur_state="stopped")

    def remove(self, name, now):
        for rental in self.named(name, now):
            self._destroy(rental, now, asked=False)

    def set_use(self, name, gpu_percent, cpu_percent, now):
        for rental in self.named(name, now):
            rental.change(gpu_util=gpu_percent, cpu_util=cpu_percent)

    def named(self, name, now):
        self.advance(now)
        return [rental for rental in self.rentals.values() if rental.name == name]

    def _host(self, zone):
        return self.hosts.get(zone) or self.add_host(int(zone.removeprefix("vast-")))

    def _too_soon(self, endpoint, now):
        gap_s = _GAPS_S[endpoint]
        if self.paced and 0 <= now - self.called_at.get(endpoint, now - gap_s - 1) < gap_s:
            return Reply(429, {"detail": f"API requests too frequent endpoint threshold={gap_s}"})
        self.called_at[endpoint] = now
        return None

    def _out_of_searches(self, now):
        day = int(now // _DAY_S)
        last_day, count = self.searches
        self.searches = (day, count + 1 if last_day == day else 1)
        if self.searches[1] > self.searches_per_day:
            reset = {"x-ratelimit-reset": str((day + 1) * _DAY_S)}
            return Reply(429, {"success": False, "error": "search_quota_exceeded"}, reset)
        return None

    def _list(self, after, now):
        rows = [one.row for one in self.rentals.values() if one.row["id"] > after and one.listed_at <= now]
        token = str(rows[_PAGE_SIZE - 1]["id"]) if len(rows) > _PAGE_SIZE else None
        return Reply(200, {"success": True, "instances": rows[:_PAGE_SIZE], "next_token": token})

    def _shows(self, row, body):
        """Written apart from the provider's own filter, so that it can show that one to be wrong."""
        columns = row | {
            "verified": row["verification"] == "verified",
            "external": bool(row["external"]),
            "datacenter": row["hosting_type"] == 1,
            "geolocation": row["geolocation"][-2:],
            "driver_version": int("".join(f"{part:0>3}" for part in row["driver_version"].split("."))),
        }
        fields = (field for field in body if field in columns)
        return all(
            _passes(columns[field], op, wanted) for field in fields for op, wanted in body[field].items()
        )

    def _ask(self, offer_id, body, now):
        if self.credit_usd <= 0:
            return refusal(400, "insufficient_credit", "Your account lacks credit; see the billing page.")
        host = next((host for host in self.hosts.values() if host.offer["id"] == offer_id), None)
        if host and host.stock > 0 and host.sniped and body.get("cancel_unavail"):
            host.stock = 0
            message = f"error 410/3907: no_such_ask Instance type {offer_id} is no longer available."
            return refusal(410, "no_such_ask", message)
        if not body.get("image") or len(body.get("label") or "") > 256 or body.get("disk", 10) < 8:
            return refusal(400, "invalid_args", "error 400/3467: Invalid args: image, label or disk")
        return super()._ask(offer_id, body, now)

    def _add(self, host, body, now):
        rental = super()._add(host, body, now)
        rental.listed_at = now + self.list_lag_s
        return rental

    def _rent(self, host, body, now):
        too_low = body.get("price") is not None and body["price"] < host.offer["min_bid"]
        runs = not (too_low or host.sniped)
        if host.sniped:
            host.stock = 0
        rental = self._add(host, body, now)
        if runs:
            self._take_gpus(rental, now)
        else:
            rental.has_gpus = False
            rental.change(**dict.fromkeys(demo.STATES, "stopped"))
        rental.record = len(self.created)
        self.created.append(Created(rental.name, host.zone, now, got_capacity=runs))
        made = {"new_contract": rental.row["id"], "instance_api_key": f"simulated-instance-key-{self.serial}"}
        return Reply(200, {"success": not too_low, **made})

    def _change(self, rental, body, now):
        reply = super()._change(rental, body, now)
        if "label" in body:
            self._watch(rental, now)
        return reply

    def _destroy(self, rental, now, *, asked=True):
        if rental.record is not None:
            self.created[rental.record].gone_at = now
            if asked:
                self.created[rental.record].delete_asked_at = now
        return super()._destroy(rental, now)

    def _schedule(self, what, subject, now, span):
        if what != "up" or self.hosts[self.rentals[subject].zone].boots:
            super()._schedule(what, subject, now, span)

    def _happen(self, what, subject, at):
        if (rental := self.rentals.get(subject)) is None:
            return
        super()._happen(what, subject, at)
        if what == "up" and rental.status is Status.RUNNING:
            rental.watcher = Watcher(at, rental.watcher.claimed)
            if rental.record is not None and self.created[rental.record].up_at is None:
                self.created[rental.record].up_at = at
        self._watch(rental, at)

    def _watch(self, rental, now):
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

    def _bill(self, now):
        """Roughly: whatever runs now has run since the last look. Without credit, it is stopped."""
        running = [rental for rental in self.rentals.values() if rental.status is Status.RUNNING]
        hours, self.billed_at = max(0.0, now - self.billed_at) / 3600, now
        self.credit_usd -= hours * sum(rental.row["dph_total"] for rental in running)
        if self.credit_usd <= 0:
            for rental in running:
                self._stop(rental, now)
