"""Evidence of use: Cloud Monitoring's figures and the reporter's."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from hunter.clouds.gce.api import Api, instance_path
from hunter.clouds.google import reporter
from hunter.clouds.google.monitoring import Monitoring, Readings, step_for
from hunter.clouds.provider import Report, Usage
from hunter.config.schema import IdleConfig
from hunter.errors import CloudError, Kind, Scope
from hunter.model import Resource
from hunter.support.clock import Clock

CPU_METRIC = "compute.googleapis.com/instance/cpu/utilization"  # from 0 to 1
GPU_METRIC = "agent.googleapis.com/gpu/utilization"  # from 0 to 100

_REPORTS_AT_ONCE = 8  # so that a look never queues behind a whole fleet's reports
_LATELY_S = 600
_NO_GPU_DATA = "Nothing reports its GPU use. Fix: install the Ops Agent on it."
_NO_REPORT = "Its reporter has published nothing since it started."

_Reports = dict[str, Report | CloudError | None]


class Meter:
    def __init__(self, api: Api, monitoring: Monitoring, clock: Clock, idle: IdleConfig) -> None:
        self._idle = idle
        self._api = api
        self._monitoring = monitoring
        self._clock = clock
        self._turns = asyncio.Semaphore(_REPORTS_AT_ONCE)

    async def usage(self, resources: Sequence[Resource], since: float) -> dict[str, Usage]:
        now = self._clock.now()
        usage: dict[str, Usage] = {}
        for project in dict.fromkeys(resource.project for resource in resources):
            group = [resource for resource in resources if resource.project == project]
            ids = [resource.cloud_id for resource in group if resource.cloud_id]
            gpu, cpu = await asyncio.gather(
                self.peaks(project, GPU_METRIC, ids, since, now),
                self.peaks(project, CPU_METRIC, ids, since, now),
            )
            # A report costs a call for each machine, and adds nothing if the machine is plainly at work.
            working = {each.name for each in group if each.team and self._is_working(each, gpu, cpu, now)}
            reports = await self._reports([each for each in group if each.name not in working])
            for each in group:
                found = _usage(each, gpu, cpu, reports, step_for(now - since))
                usage[each.name] = replace(found, report_unread=True) if each.name in working else found
        return usage

    def _is_working(self, resource: Resource, gpu: Readings, cpu: Readings, now: float) -> bool:
        return any(
            peak >= threshold and at >= now - _LATELY_S
            for readings, threshold in ((gpu, self._idle.gpu_percent), (cpu, self._idle.cpu_percent))
            for series in readings.series.get(resource.cloud_id or "", ())
            for at, peak in series
        )

    async def peaks(
        self, project: str, metric: str, ids: Sequence[str], since: float, now: float
    ) -> Readings:
        scale = 100 if metric == CPU_METRIC else 1
        return await self._monitoring.peaks(
            project, metric, label="instance_id", values=ids, since=since, until=now, scale=scale
        )

    async def reports(self, resources: Sequence[Resource]) -> dict[str, Report | None]:
        """Leaves out those that could not be read."""
        found = await self._reports(resources)
        return {name: report for name, report in found.items() if not isinstance(report, CloudError)}

    async def _reports(self, resources: Sequence[Resource]) -> _Reports:
        reporting = [each for each in resources if reporter.INSTALLED in dict(each.offering.details)]
        reports = await asyncio.gather(*map(self._report, reporting))
        return {resource.name: report for resource, report in zip(reporting, reports, strict=True)}

    async def attributes(self, resource: Resource) -> dict[str, str]:
        """What the reporter has published, by key."""
        path = f"{instance_path(resource)}/getGuestAttributes"
        try:
            async with self._turns:
                answer = await self._api.fetch(path, {"queryPath": f"{reporter.NAMESPACE}/"})
        except CloudError as error:
            # A 404 until the first report, or a policy under which none can be published.
            if (error.kind, error.scope) == (Kind.REJECTED, Scope.REQUEST):
                return {}
            raise
        items = answer.get("queryValue", {}).get("items", ())
        return {item.get("key"): item.get("value", "") for item in items}

    async def _report(self, resource: Resource) -> Report | CloudError | None:
        try:
            text = (await self.attributes(resource)).get(reporter.KEY, "")
        except CloudError as error:
            return error
        return reporter.parse(text, resource.started_at, self._clock.now())


def _usage(resource: Resource, gpu: Readings, cpu: Readings, reports: _Reports, step_s: float) -> Usage:
    cloud_id, report = resource.cloud_id or "", reports.get(resource.name)
    gpus = () if gpu.problem else gpu.series.get(cloud_id, ())
    cpus = () if cpu.problem else cpu.series.get(cloud_id, ())
    cpu_series = cpus[0] if cpus else ()
    problem = gpu.problem or cpu.problem
    if isinstance(report, CloudError):
        problem = f"Its reporter cannot be read: {report}"
        return Usage(gpus, cpu_series, step_s, problem=problem, failed=True, report_unread=True)
    if not (problem or gpus or report):
        lack = _NO_REPORT if resource.name in reports else _NO_GPU_DATA
        return Usage(gpus, cpu_series, step_s, problem=lack)
    return Usage(gpus, cpu_series, step_s, report, problem=problem, failed=bool(problem))
