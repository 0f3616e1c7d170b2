"""A model of a machine's inside: its use, what its scripts publish, and when they switch it off."""

import base64
import json
import math
import re
from collections.abc import Iterator, Mapping
from datetime import datetime

from hunter.demo.compute.state import Json, Machine, State, Use, stamp

_GPU_METRIC = "agent.googleapis.com/gpu/utilization"
_CPU_METRIC = "compute.googleapis.com/instance/cpu/utilization"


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


def _command(state: State, machine: Machine, now: float) -> str | None:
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


def _spans(machine: Machine, start: float, end: float) -> Iterator[tuple[Use, float]]:
    """Each use between those times, and when it ended."""
    for use, until in zip(machine.uses, [*(use.since for use in machine.uses[1:]), math.inf], strict=True):
        if use.since <= end and until > max(start, use.since):
            yield use, min(until, end)


def time_series(state: State, query: Mapping[str, str]) -> list[Json]:
    metric, *ids = re.findall(r'"([^"]*)"', query["filter"])
    start, end = (
        datetime.fromisoformat(query[f"interval.{edge}Time"]).timestamp() for edge in ("start", "end")
    )
    step_s = float(query.get("aggregation.alignmentPeriod", "60s").removesuffix("s"))
    ends = [end - i * step_s for i in range(math.ceil((end - start) / step_s))]
    return [
        row
        for machine in state.machines.values()
        if machine.status == "RUNNING" and (not ids or machine.id in ids)
        for row in _series(machine, metric, ends, step_s)
        if metric in (_CPU_METRIC, _GPU_METRIC)
    ]


def _series(machine: Machine, metric: str, ends: list[float], step_s: float) -> Iterator[Json]:
    def value(use: Use, gpu: int) -> float:
        if metric == _CPU_METRIC:
            return use.cpu_percent / 100
        return use.gpu_percent[min(gpu, len(use.gpu_percent) - 1)]

    steps = []
    for end in ends:
        uses = [use for use, _ in _spans(machine, end - step_s, end)]
        if uses and end >= (machine.started_at or 0):
            steps.append((stamp(end), uses))
    if not steps:
        return
    for gpu in range(1 if metric == _CPU_METRIC else machine.gpu_count):
        yield {
            "metric": {"type": metric, "labels": {} if metric == _CPU_METRIC else {"gpu_number": str(gpu)}},
            "resource": {"type": "gce_instance", "labels": {"instance_id": machine.id, "zone": machine.zone}},
            "points": [
                {"interval": {"endTime": end}, "value": {"doubleValue": max(value(use, gpu) for use in uses)}}
                for end, uses in steps
            ],
        }


def attributes(state: State, machine: Machine, now: float) -> dict[str, str]:
    """What it has published, by key."""
    if machine.off_record:
        return {"off": machine.off_record}
    if "enable-guest-attributes" not in metadata(machine) or machine.started_at is None:
        return {}
    at = now if machine.status == "RUNNING" else machine.stopped_at or now
    report = machine.published or json.dumps(_report(state, machine, machine.started_at, at))
    command = _command(state, machine, now)
    return {"report": report, "command": command} if command else {"report": report}


def _report(state: State, machine: Machine, since: float, at: float) -> Json:
    at = max(at, since)
    spans = list(_spans(machine, since, at))
    driver = "ok" if machine.driver_works else "failed"
    return {
        "at": at,
        "since": since,
        "driver": "loading" if at - since < state.settings.driver_s else driver,
        "gpu_busy_at": max((end for use, end in spans if use.gpu_busy), default=None),
        "cpu_busy_at": max((end for use, end in spans if use.cpu_busy), default=None),
        "logged_in": machine.uses[-1].logged_in,
    }
