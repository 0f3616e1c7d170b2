"""A model of what watcher.sh decides inside a machine: whether to switch it off, and when."""

import math

from hunter.demo.compute.state import Machine

_BUSY_GPU_PERCENT, _BUSY_CPU_PERCENT = 5, 10


def metadata(machine: Machine) -> dict[str, str]:
    return {item["key"]: item.get("value", "") for item in machine.body.get("metadata", {}).get("items", ())}


def fields(machine: Machine, key: str) -> dict[str, str]:
    """Of the mark or the lease, if it names this machine."""
    found = {
        name: value for name, _, value in (w.partition("=") for w in metadata(machine).get(key, "").split())
    }
    return found if found.get("id") == machine.id else {}


def switch_off(machine: Machine) -> tuple[float, str]:
    """When it will, if nothing changes, and why."""
    booted_at, limit_s = machine.started_at or 0, metadata(machine).get("hunter-unclaimed-after")
    if limit_s is None or not machine.driver_works or machine.status != "RUNNING":
        return math.inf, ""
    if mark := fields(machine, "hunter-mark"):
        use = machine.uses[-1]
        busy = (
            use.logged_in or max(use.gpu_percent) >= _BUSY_GPU_PERCENT or use.cpu_percent >= _BUSY_CPU_PERCENT
        )
        if busy or "idle" not in mark:
            return math.inf, ""
        return max(max(use.since, booted_at) + int(mark["idle"]), int(mark.get("keep", 0))), "idle"
    if machine.claimed or not int(limit_s):
        return math.inf, ""
    return max(booted_at + int(limit_s), int(fields(machine, "hunter-lease").get("until", 0))), "unclaimed"
