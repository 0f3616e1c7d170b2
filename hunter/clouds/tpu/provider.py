"""The `Provider` for Cloud TPU. An operation is `VERB:ID`."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self

from hunter.catalog import find_tpu
from hunter.clouds import mark_labels
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.google import reporter
from hunter.clouds.google.auth import GoogleAuth
from hunter.clouds.google.monitoring import Monitoring, step_for
from hunter.clouds.provider import (
    Check,
    Ended,
    HasOperations,
    Listing,
    Marks,
    Meters,
    Preempts,
    Provider,
    Publishes,
    Report,
    Stops,
    SwitchesOff,
    Traits,
    Usage,
)
from hunter.clouds.tpu.api import Api, Zone, for_node, location
from hunter.clouds.tpu.node import LEASE, NAME, is_watched, node_body, sighting
from hunter.clouds.tpu.settings import TpuConfig
from hunter.clouds.tpu.survey import Surveyor
from hunter.clouds.transport import Call, HttpTransport, Transport
from hunter.config import Config
from hunter.errors import CloudError, Kind
from hunter.model import MANAGED_BY, Mark, Order, Request, Resource, Series, Sighting, Status, Survey, WhyOff
from hunter.support.clock import Bucket, Clock
from hunter.support.units import plural

# Both metrics belong to the resource `tpu_worker`, whose `node_id` names the node. No documented label of
# `accelerator/duty_cycle` names the node, and `tpu/mxu/utilization` is only for the old TPU Nodes.
_IDLE_FOR = "tpu.googleapis.com/tpu/tensorcore/idle_duration"  # for each chip, seconds since it last worked
_CPU = "tpu.googleapis.com/cpu/utilization"
_NO_DATA = "Cloud Monitoring has no figures for its chips."
_ADOPT_POLLS = 60
_CHECK = "Cloud TPU"


async def read_usage(
    monitoring: Monitoring, resources: Sequence[Resource], since: float, until: float
) -> dict[str, Usage]:
    usage, step_s = {}, step_for(until - since)
    for project in sorted({resource.project for resource in resources}):
        names = [resource.name for resource in resources if resource.project == project]
        peaks = partial(monitoring.peaks, project, label="node_id", values=names, since=since, until=until)
        chips = await peaks(_IDLE_FOR, lowest=True)
        cpus = await peaks(_CPU)
        for name in names:
            if problem := chips.problem or cpus.problem:
                usage[name] = Usage(step_s=step_s, problem=problem, failed=True)
                continue
            # There is a series for each worker and core: keep the busiest at each time.
            cpu = dict(sorted(point for series in cpus.series.get(name, ()) for point in series))
            worked = tuple(_worked(series, step_s) for series in chips.series.get(name, ()))
            problem = None if worked else _NO_DATA
            usage[name] = Usage(worked, tuple(cpu.items()), step_s, all_or_nothing=True, problem=problem)
    return usage


def _worked(idle_for: Series, step_s: float) -> Series:
    """100 for each step in which a chip's count began again, and 0 for the others."""
    before = (0.0, *(seconds for _, seconds in idle_for))
    return tuple(
        (at, 100.0 if seconds <= step_s or seconds < earlier else 0.0)
        for (at, seconds), earlier in zip(idle_for, before, strict=False)
    )


def _last_use(host: Report) -> tuple[bool, float]:
    return host.logged_in, max(host.gpu_busy_at or 0, host.cpu_busy_at or 0, host.io_busy_at or 0)


class TpuProvider(Provider, HasOperations, Stops, Marks, Preempts, SwitchesOff, Publishes, Meters):
    name = NAME
    traits = Traits(resend_s=0, late_s=120, boot_s=180, restarts_preempted=False)

    def __init__(self, config: Config, transport: Transport, monitoring: Transport, clock: Clock) -> None:
        self.project = GceConfig.of(config).project or ""
        writes_per_second = config.limits.writes_per_second
        creates_per_second = min(TpuConfig.of(config).creates_per_minute / 60, writes_per_second / 2)
        self.creates = Bucket(creates_per_second, burst=1)
        self.deletes = self.changes = Bucket(writes_per_second - self.creates.per_second)
        reads = Bucket(config.limits.reads_per_second)
        self._config = config
        self._clock = clock
        self._api = Api(transport, reads)
        self._surveyor = Surveyor(self._api, config, clock)
        self._transports = (transport, monitoring)
        self._monitoring = Monitoring(monitoring, reads)
        self._zones: dict[tuple[str, str], Zone] = {}

    @classmethod
    def connect(cls, config: Config, auth: GoogleAuth, clock: Clock) -> Self:
        monitoring = HttpTransport(GceConfig.of(config).monitoring_endpoint, auth)
        return cls(config, HttpTransport(TpuConfig.of(config).endpoint, auth), monitoring, clock)

    async def survey(self, request: Request) -> Survey:
        return await self._surveyor.survey(request)

    async def create(self, resource: Resource, order: Order) -> str:
        if not (tpu := find_tpu(resource.offering.accelerator)):
            raise CloudError(Kind.REJECTED, f"{resource.offering.accelerator} is not a TPU.")
        body = node_body(resource, order, tpu, self._config)
        call = Call("POST", f"{self._zone(resource).path}/nodes", {"nodeId": resource.name}, body)
        try:
            return f"create:{await self._api.begin(call)}"
        except CloudError as error:
            if error.kind is Kind.NOT_FOUND:  # of the zone, type or network: there is no node yet
                raise CloudError(Kind.REJECTED, error.message) from error
            raise for_node(error, resource.offering) from None

    async def find(self, resource: Resource) -> str | None:
        creates = await self._zone(resource).creates.get()
        operation_id = creates.get(resource.name)
        return operation_id and f"create:{operation_id}"

    async def wait(self, resource: Resource, operation: str) -> Ended | None:
        verb, _, operation_id = operation.partition(":")
        ended = await self._zone(resource).follow(resource.name, verb, operation_id)
        return Ended(for_node(ended.error, resource.offering)) if ended and ended.error else ended

    async def look(self, resource: Resource) -> Sighting | None:
        node = await self._zone(resource).node(resource.name)
        return None if node is None else sighting(node, resource.project, self._config.prices)

    async def delete(self, resource: Resource, request_id: str) -> str:
        return f"delete:{await self._api.begin(Call('DELETE', self._path(resource)))}"

    async def stop(self, resource: Resource, request_id: str) -> str:
        return f"stop:{await self._api.begin(Call('POST', self._path(resource) + ':stop', body={}))}"

    async def start(self, resource: Resource, request_id: str) -> str:
        return f"start:{await self._api.begin(Call('POST', self._path(resource) + ':start', body={}))}"

    async def adopt(self, resource: Resource) -> None:
        node = await self._api.get(self._path(resource))
        await self._set(resource, "labels", {**node.get("labels", {}), **resource.labels})

    async def write_mark(self, resource: Resource, mark: Mark) -> None:
        seen = sighting(await self._api.get(self._path(resource)), resource.project, self._config.prices)
        if seen.cloud_id != resource.cloud_id:
            raise CloudError(Kind.NOT_FOUND, f"Another node has the name {resource.name} now.")
        if (labels := mark_labels.written(seen.labels, seen.cloud_id, mark)) != seen.labels:
            await self._set(resource, "labels", labels)

    async def write_lease(self, resource: Resource, until: float) -> None:
        node = await self._api.get(self._path(resource))
        await self._set(resource, "metadata", {**node.get("metadata", {}), LEASE: f"{until:.0f}"})

    async def why_off(self, resource: Resource) -> WhyOff | None:
        words = " ".join(await self._published(resource, "off")).split()
        reasons: tuple[WhyOff, ...] = ("unclaimed", "idle")
        return next((why for why in reasons if f"why={why}" in words), None)

    async def reports(self, resources: Sequence[Resource]) -> dict[str, Report]:
        """For each node, that of the host used last. Leaves out nodes that have none or cannot be read."""
        found, now = {}, self._clock.now()

        async def read(resource: Resource) -> None:
            with suppress(CloudError):
                texts = await self._published(resource, reporter.KEY)
                if hosts := [report for text in texts if (report := reporter.parse(text, None, now))]:
                    found[resource.name] = max(hosts, key=_last_use)

        await asyncio.gather(*map(read, resources))
        return found

    async def _published(self, resource: Resource, key: str) -> list[str]:
        """What the watchers on a node's hosts have published under that key."""
        if not is_watched(resource):
            return []
        path = f"{self._path(resource)}:getGuestAttributes"
        try:
            answer = await self._api.read(Call("POST", path, body={"queryPath": f"{reporter.NAMESPACE}/"}))
        except CloudError as error:
            if error.kind in (Kind.NOT_FOUND, Kind.REJECTED):  # nothing yet, or nothing ever
                return []
            raise
        hosts = answer.get("guestAttributes", ())
        items = [item for host in hosts for item in host.get("queryValue", {}).get("items", ())]
        return [item.get("value", "") for item in items if item.get("key") == key]

    async def _set(self, resource: Resource, field: str, items: dict[str, str]) -> None:
        call = Call("PATCH", self._path(resource), {"updateMask": field}, {field: items})
        operation_id = await self._api.begin(call)
        for _ in range(_ADOPT_POLLS):
            if ended := await self._zone(resource).outcome(operation_id):
                if ended.error:
                    raise ended.error
                return
            await asyncio.sleep(self.traits.poll_s)
        raise CloudError(Kind.UNKNOWN, f"Cloud TPU is still writing the {field} of {resource.name}.")

    async def listing(self, project: str, *, unmanaged: bool = False) -> Listing:
        rows, unreachable = await self._api.pages(f"{location(project, '-')}/nodes")
        nodes = (node for node in rows if unmanaged or MANAGED_BY in node.get("labels", {}).items())
        sightings = tuple(sighting(node, project, self._config.prices) for node in nodes)
        return Listing(sightings, unreachable)

    async def preempted(self, resource: Resource) -> bool:
        seen = await self.look(resource)
        return seen is not None and resource.is_seen_in(seen) and seen.status is Status.PREEMPTED

    async def usage(self, resources: Sequence[Resource], since: float) -> Mapping[str, Usage]:
        usage = await read_usage(self._monitoring, resources, since, self._clock.now())
        reports = await self.reports(resources)
        return {name: replace(each, report=reports.get(name)) for name, each in usage.items()}

    async def check(self) -> Sequence[Check]:
        if not self.project:
            return ()
        try:
            zones = await self._surveyor.zones.get()
            await self.listing(self.project)
        except CloudError as error:
            if error.kind is Kind.REJECTED:  # most projects have no use for TPUs
                return (Check(_CHECK, "warning", f"TPUs cannot be hunted: {error.message}", error.fix),)
            return (Check(_CHECK, "unknown", error.message, error.fix),)
        return (Check(_CHECK, "ok", f"Nodes can be listed, and {plural(len(zones), 'zone')} can be seen."),)

    async def close(self) -> None:
        await asyncio.gather(*(transport.close() for transport in self._transports))

    def _zone(self, resource: Resource) -> Zone:
        key = (resource.project, resource.offering.zone)
        if key not in self._zones:
            self._zones[key] = Zone(self._api, *key)
        return self._zones[key]

    def _path(self, resource: Resource) -> str:
        return f"{self._zone(resource).path}/nodes/{resource.name}"
