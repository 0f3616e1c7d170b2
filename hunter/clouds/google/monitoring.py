"""Reading utilisation from Cloud Monitoring's `timeSeries.list`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from hunter.clouds import refusals
from hunter.clouds.transport import Call, Reply, Transport
from hunter.errors import CloudError
from hunter.model import Series
from hunter.support.clock import Bucket

_VALUES_PER_QUERY = 100  # the most that a filter's one_of() takes
_POINTS_PER_SERIES = 72
_MAX_PAGES = 50

_Labels = tuple[tuple[str, str], ...]
_Points = dict[tuple[str, _Labels, _Labels], dict[float, float]]


@dataclass(frozen=True, slots=True)
class Readings:
    """With a `problem`, whole series or parts of them may be missing, so these cannot prove idleness."""

    series: Mapping[str, tuple[Series, ...]]  # by the resource label's value; one for each GPU, say
    problem: str | None = None


def step_for(window_s: float) -> float:
    """Whole minutes between points, so that a long window is no more to read than a short one."""
    return 60.0 * max(1, math.ceil(window_s / _POINTS_PER_SERIES / 60 - 0.01))


class Monitoring:
    def __init__(self, transport: Transport, reads: Bucket) -> None:
        self._transport = transport
        self._reads = reads

    async def peaks(
        self,
        project: str,
        metric: str,
        *,
        label: str,
        values: Sequence[str],
        since: float,
        until: float,
        scale: float = 1.0,
        lowest: bool = False,  # each step's least value instead
    ) -> Readings:
        """The peak of `metric` times `scale` in each `step_for(until - since)`. Never raises `CloudError`.

        It covers the resources whose resource label `label`, such as `instance_id`, is one of `values`.
        """
        window = {
            "interval.startTime": _stamp(since),
            "interval.endTime": _stamp(until),
            "aggregation.alignmentPeriod": f"{step_for(until - since):.0f}s",
            "aggregation.perSeriesAligner": "ALIGN_MIN" if lowest else "ALIGN_MAX",
            "view": "FULL",
        }
        points: _Points = {}
        problem = None
        for start in range(0, len(values), _VALUES_PER_QUERY):
            wanted = ", ".join(f'"{value}"' for value in values[start : start + _VALUES_PER_QUERY])
            only = f'metric.type = "{metric}" AND resource.labels.{label} = one_of({wanted})'
            problem = await self._read(project, window | {"filter": only}, label, points) or problem
        series: dict[str, tuple[Series, ...]] = {}
        for (value, _, _), found in sorted(points.items()):
            oldest_first = tuple((at, peak * scale) for at, peak in sorted(found.items()))
            series[value] = (*series.get(value, ()), oldest_first)
        return Readings(series, problem)

    async def _read(self, project: str, query: dict[str, str], label: str, points: _Points) -> str | None:
        """Add every page's points; return what went wrong, if anything."""
        problem = None
        for _ in range(_MAX_PAGES):
            await self._reads.take()
            try:
                reply = await self._transport.send(Call("GET", f"/v3/projects/{project}/timeSeries", query))
            except CloudError as error:
                return f"Cloud Monitoring cannot be read: {error}"
            if reply.status != 200 or "text" in reply.body:
                return _refusal(reply)
            for row in reply.body.get("timeSeries", ()):
                _collect(row, label, points)
            if reply.body.get("executionErrors") or reply.body.get("unreachable"):
                problem = "Cloud Monitoring returned incomplete data."
            if not (token := reply.body.get("nextPageToken")):
                return problem
            query = query | {"pageToken": token}
        return "Cloud Monitoring has more data than can be read at once."


def _collect(row: Mapping[str, Any], label: str, points: _Points) -> None:
    """Pages count points, so one series may be spread over several."""
    resource, metric = (row.get(part, {}).get("labels", {}) for part in ("resource", "metric"))
    key = (resource.get(label, ""), tuple(sorted(resource.items())), tuple(sorted(metric.items())))
    for point in row.get("points", ()):
        value = point.get("value", {})
        peak = float(value.get("doubleValue", value.get("int64Value", math.nan)))
        if math.isfinite(peak):
            at = datetime.fromisoformat(point["interval"]["endTime"]).timestamp()
            points.setdefault(key, {})[at] = peak


def _refusal(reply: Reply) -> str:
    error = reply.body.get("error")
    said = error.get("message") if isinstance(error, dict) else None
    rule = refusals.rule_for("monitoring", str(error))
    fix = f" Fix: {rule.fix}" if rule and reply.status == 403 else ""
    return f"Cloud Monitoring cannot be read: {said or f'HTTP {reply.status}.'}{fix}"


def _stamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
