"""How machines are used, as Cloud Monitoring and the reporter tell it."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from datetime import datetime

from hunter.demo.compute import guest, wire
from hunter.demo.compute.state import Json, Machine, State, Use

_GPU_METRIC = "agent.googleapis.com/gpu/utilization"
_CPU_METRIC = "compute.googleapis.com/instance/cpu/utilization"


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
            steps.append((wire.stamp(end), uses))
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


def guest_attributes(state: State, machine: Machine, now: float) -> Json:
    if "enable-guest-attributes" not in guest.metadata(machine) or machine.started_at is None:
        raise wire.missing("guest attributes")
    at = now if machine.status == "RUNNING" else machine.stopped_at or now
    text = machine.published or json.dumps(_report(state, machine, machine.started_at, at))
    values = {"report": text, "command": guest.published(state, machine, now)}
    items = [
        {"namespace": "gpu-hunter", "key": key, "value": value} for key, value in values.items() if value
    ]
    return {"queryValue": {"items": items}}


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
