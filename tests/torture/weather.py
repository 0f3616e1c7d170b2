"""The clouds of one seed, and all that goes wrong with them."""

from hunter.clouds.transport import Reply
from hunter.engine import Intervals
from tests.simulated.compute import ComputeCloud, Delay, Settings
from tests.simulated.network import BACKEND_ERROR, Fault
from tests.simulated.tpu import TpuCloud
from tests.simulated.vast import VastCloud
from tests.world import SINGAPORE, World

ZONES = {
    "gce": [*SINGAPORE, "us-east4-a", "us-east4-c"],
    "tpu": ["us-central1-b", "us-central1-f", "europe-west4-a"],
    "vast": ["vast-1", "vast-2", "vast-3"],
}
LATE_S = 60  # within every provider's Traits.late_s
VERY_LATE_S = 500  # beyond them all, so that only a sweep can find what comes of it


def _error(status, reason, message):
    return Reply(status, {"error": {"code": status, "message": message, "errors": [{"reason": reason}]}})


_EXPIRED_TOKEN = _error(401, "authError", "Request had invalid authentication credentials.")
_EXPIRED_TOKEN.body["error"]["status"] = "UNAUTHENTICATED"
_THROTTLED = {
    "gce": _error(403, "rateLimitExceeded", "Quota exceeded for quota metric 'Queries'"),
    "tpu": _error(429, "rateLimitExceeded", "Maximum number of CreateNode requests per minute"),
    "vast": Reply(429, {"text": "API requests too frequent endpoint threshold=4.5"}),
}


def make_world(seed, draw):
    settings = Settings(
        stockout=Delay(8, 0.5),
        success=Delay(20, 0.4),
        delete=Delay(10, 0.4),
        hints=draw.random() < 0.5,
        preempt_during_create=0.15,
        gpu_quota=draw.choice([2, 4, 64]),
        quota_listed=draw.random() < 0.7,
        list_delay_s=draw.choice([0, 15]),
        page_size=draw.choice([3, 500]),
        operation_memory_s=draw.choice([900, 86400]),
        guest_script=True,
        delete_while_creating=draw.random() < 0.5,
    )
    tpu = TpuCloud(
        seed=seed,
        offered={zone: ["v3-8"] for zone in ZONES["tpu"]},
        boot_s=(10, 30),
        stockout_s=(2, 10),
        change_s=(4, 12),
        preempt_create_odds=0.15,
        list_lag_s=draw.choice([0, 5]),
        forget_operation_s=draw.choice([1, 3600]),
        page_size=draw.choice([3, 100]),
        guest_script=True,
    )
    vast = VastCloud(seed=seed, boot_s=(8, 30), list_lag_s=draw.choice([0, 5]), guest_script=True)
    for number in (1, 2, 3):
        host = vast.add_host(number, gpu_name="L4", dph_base=0.2 + number / 10)
        host.sniped, host.boots = draw.random() < 0.15, draw.random() < 0.85
    world = World(seed, ComputeCloud(seed, settings, zones=ZONES["gce"], gpus=["l4"]), tpu, vast)
    world.set("limits", settle_timeout=draw.choice(["30s", "3m"]), max_in_flight=draw.choice([3, 64]))
    world.set("limits", writes_per_second=draw.choice([1, 5]), retry_after="20s")
    world.set("limits", max_surplus_usd=draw.choice([0.03, 20, 20]))
    world.set("caps", hunts_per_person=draw.choice([1, 5]), machines_per_person=draw.choice([2, 9]))
    world.set("caps", usd_per_hour_per_person=draw.choice([2, 100]))
    world.set("gce", unclaimed_after=draw.choice(["40s", "15m"]))
    world.logged_in_at = 0.0
    world.set("vast", boot_timeout="50s")
    world.set("slack", allow_vast=True, service_account="bot@acme-ml.iam.gserviceaccount.com")
    world.intervals = Intervals(watch_s=4, heartbeat_s=60, keep_alive_s=30, recover_s=30, sweep_s=120)
    for name, zones in ZONES.items():
        for zone in zones:
            world.clouds[name].set_stock(zone, draw.choice([0, 1, 3]), world.now)
    return world


def start_faults(world, draw, latest_s, tally):
    rate = draw.choice([0.02, 0.1, 0.3])

    def chaos_for(cloud):
        def chaos(kind):
            if world.now < world.logged_in_at and cloud != "vast":
                return Fault(kind, "refuse", reply=_EXPIRED_TOKEN)
            if draw.random() > rate * (1 if kind in ("create", "delete", "poll", "start", "stop") else 0.4):
                return None
            tally["faults"] += 1
            how = draw.choice(["refuse", "refuse", "fail_after", "lose_reply", "drop", "arrive_late"])
            replies = [BACKEND_ERROR, BACKEND_ERROR, _THROTTLED[cloud], _EXPIRED_TOKEN]
            if kind == "poll" and cloud == "gce":
                replies.append(_error(404, "notFound", "The resource 'operation' was not found"))
            reply = draw.choice(replies) if how == "refuse" else BACKEND_ERROR
            return Fault(
                kind, how, reply=reply, delay_s=draw.uniform(0.5, latest_s if kind == "create" else 10)
            )

        return chaos

    for name, network in world.networks.items():
        network.chaos = chaos_for(name)


def change(world, draw):
    """Something about the clouds changes."""
    name = draw.choice(["gce", "gce", "tpu", "vast"])
    zone, settings = draw.choice(ZONES[name]), world.gce.settings
    match draw.choice(["stock", "stock", "stock", "quota", "unreachable", "broken operations"]):
        case "stock":
            world.clouds[name].set_stock(zone, draw.choice([0, 1, 3]), world.now)
        case "quota":
            settings.gpu_quota = draw.choice([0, 1, 4, 64])
        case "unreachable":
            settings.unreachable, world.tpu.unreachable = (
                [zone] if name == each else [] for each in ("gce", "tpu")
            )
        case "broken operations":
            settings.internal_errors[draw.choice(["insert", "delete"])] = 2


def stop_faults(world):
    for network in world.networks.values():
        network.chaos = lambda kind: None
    world.gce.settings.unreachable, world.tpu.unreachable = [], []
    world.gce.settings.internal_errors.clear()
    world.gce.settings.denied = []
    world.disk.set_writable(True)
