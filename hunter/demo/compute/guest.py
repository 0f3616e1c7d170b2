"""A model of the scripts inside a machine: what they publish, and when they switch it off."""

import base64
import math

from hunter.demo.compute.state import Machine, State


def metadata(machine: Machine) -> dict[str, str]:
    return {item["key"]: item.get("value", "") for item in machine.body.get("metadata", {}).get("items", ())}


def fields(machine: Machine, key: str) -> dict[str, str]:
    """Of the mark or the lease, if it names this machine."""
    words = (word.partition("=") for word in metadata(machine).get(key, "").split())
    found = {name: value for name, _, value in words}
    return found if found.get("id") == machine.id else {}


def switch_off(machine: Machine) -> tuple[float, str]:
    """When the machine will switch itself off if nothing changes, and why."""
    booted_at, limit_s = machine.started_at or 0, metadata(machine).get("hunter-unclaimed-after")
    if limit_s is None or machine.status != "RUNNING":
        return math.inf, ""
    if mark := fields(machine, "hunter-mark"):
        use = machine.uses[-1]
        if use.logged_in or use.gpu_busy or use.cpu_busy or "idle" not in mark or not machine.driver_works:
            return math.inf, ""
        return max(max(use.since, booted_at) + int(mark["idle"]), int(mark.get("keep", 0))), "idle"
    if machine.claimed or not int(limit_s):
        return math.inf, ""
    return max(booted_at + int(limit_s), int(fields(machine, "hunter-lease").get("until", 0))), "unclaimed"


def published(state: State, machine: Machine, now: float) -> str | None:
    if (sent_at := machine.command_at) is None:
        return None
    settings, stopped_at = state.settings, machine.stopped_at or 0
    up_s = (stopped_at if stopped_at > sent_at else now) - sent_at
    needs_s = settings.driver_s + settings.command_s
    if machine.cancel_at and machine.cancel_at - sent_at < min(needs_s, up_s):
        word = "cancelled"
    elif up_s >= needs_s:
        word = str(settings.command_code)
    elif up_s < settings.driver_s:
        return f"{machine.id} waiting "
    else:
        word = "interrupted" if (machine.started_at or 0) > sent_at else "running"
    return f"{machine.id} {word} {base64.b64encode(settings.command_output.encode()).decode()}"
