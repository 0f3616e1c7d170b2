"""Compute Engine as a `Provider`."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Self

from hunter import catalog
from hunter.clouds.cache import SharedRead
from hunter.clouds.gce import body, images, inventory
from hunter.clouds.gce import mark as marks
from hunter.clouds.gce.api import API_VERSION, Api, Json, collection_path, instance_path, scope_path
from hunter.clouds.gce.checks import Checker
from hunter.clouds.gce.errors import Subject, failure, of_metadata_write
from hunter.clouds.gce.inventory import Inventory
from hunter.clouds.gce.quota import ALL_GPUS, CloudQuotas, QuotaReader
from hunter.clouds.gce.sdk import SdkTransport
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.gce.sighting import PROVIDER, metadata_of, sighting
from hunter.clouds.gce.survey import Surveyor
from hunter.clouds.gce.usage import Meter
from hunter.clouds.google import reporter, seconds
from hunter.clouds.google.auth import GoogleAuth
from hunter.clouds.google.monitoring import Monitoring
from hunter.clouds.provider import (
    Audits,
    Check,
    Copies,
    Ended,
    HasLivePrices,
    HasOperations,
    HasQuotas,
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
from hunter.clouds.transport import HttpTransport, Transport
from hunter.config import Config
from hunter.errors import CloudError, Kind, Scope, UsageError
from hunter.model import (
    MANAGED_BY,
    CommandRun,
    Mark,
    Offering,
    Order,
    Quota,
    Request,
    Resource,
    Sighting,
    Source,
    Survey,
    Tier,
    WhyOff,
)
from hunter.request.values import MIN_FLEX_RUN_S
from hunter.support.clock import Bucket, Clock

_TAKEN = tuple(f"compute.instances.{how}" for how in ("preempted", "terminateOnHostMaintenance", "hostError"))
_STOPPED = ("stop", "suspend", "delete", "compute.instances.guestTerminate")
_GOOGLE_ITSELF = "system"
_LABEL_POLLS = 5
_NO_PROJECT = "No Google Cloud project is set in gce.project."
_PROJECT_FIX = "set it, run `hunter init` if you have no config, or add --demo to try the simulated cloud."


class GceProvider(
    Provider,
    HasOperations,
    Stops,
    Marks,
    Preempts,
    Copies,
    Meters,
    SwitchesOff,
    Publishes,
    Audits,
    HasLivePrices,
    HasQuotas,
):
    """`calls` takes every call, unless `writes` and `monitoring` are given for theirs.

    Cloud Quotas is asked only over `quotas`.
    """

    name = PROVIDER
    # Google does not say how long it remembers a request ID; it keeps operations for an hour at least.
    traits = Traits(resend_s=900, late_s=120, boot_s=40, restarts_preempted=True)

    def __init__(
        self,
        config: Config,
        calls: Transport,
        clock: Clock,
        *,
        writes: Transport | None = None,
        monitoring: Transport | None = None,
        quotas: Transport | None = None,
    ) -> None:
        self.project = GceConfig.of(config).project or ""
        self.creates = self.deletes = self.changes = Bucket(config.limits.writes_per_second)
        self._config = config
        self._clock = clock
        self._writes = writes
        if isinstance(writes, SdkTransport):
            writes.pace = self.changes
        self._transports = [transport for transport in (calls, writes, monitoring, quotas) if transport]
        self._api = Api(writes or calls, calls, config.limits.reads_per_second, clock)
        metrics = Monitoring(monitoring or calls, Bucket(config.limits.reads_per_second))
        inventory = self._inventory = Inventory(self._api, self.project, GceConfig.of(config), clock)
        self._meter = Meter(self._api, metrics, clock, config.idle)
        self._listings: dict[tuple[str, bool], SharedRead[Listing]] = {}
        self._quotas = QuotaReader(self._api, CloudQuotas(quotas, self.project, clock), self.project, clock)
        self._surveyor = Surveyor(inventory, self._quotas, config)
        self._doctor = Checker(self._api, inventory, self._quotas, self._meter, GceConfig.of(config), clock)

    @classmethod
    def connect(cls, config: Config, auth: GoogleAuth, clock: Clock) -> Self:
        """Over the SDK and HTTP, to the configured endpoints. Opens nothing until the first call."""
        gce = GceConfig.of(config)
        # Cloud Quotas refuses a person's login without this.
        billed = {"x-goog-user-project": gce.project or ""}
        return cls(
            config,
            HttpTransport(gce.endpoint, auth, {"x-goog-api-version": API_VERSION}),
            clock,
            writes=SdkTransport(gce.endpoint, auth),
            monitoring=HttpTransport(gce.monitoring_endpoint, auth),
            quotas=HttpTransport(gce.cloud_quotas_url, auth, billed) if gce.cloud_quotas_url else None,
        )

    async def warm_up(self) -> None:
        if isinstance(self._writes, SdkTransport):
            await self._writes.load()

    async def survey(self, request: Request) -> Survey:
        self._require_project()
        return await self._surveyor.survey(request)

    async def spot_price(self, offering: Offering) -> float | None:
        return await inventory.spot_price(self._api, self.project, offering, self._clock.now())

    async def create(self, resource: Resource, order: Order) -> str:
        path, query = collection_path(resource), {"requestId": resource.request_id}
        instance = await self._body(resource, order)
        try:
            return await self._api.write("POST", path, Subject(offering=resource.offering), query, instance)
        except CloudError as error:
            if error.kind is Kind.REJECTED and error.scope is Scope.OFFERING:
                self._inventory.doubt_types()
            raise

    async def _body(self, resource: Resource, order: Order) -> Json:
        if resource.offering.is_image:
            return await images.body(self._api, resource)
        usual = body.instance(resource, order, self._config)
        if resource.source_id is None:
            return usual
        return images.like_original(usual, await images.read_original(self._api, resource), resource)

    async def request_like(self, machine: Resource) -> Request:
        if machine.project != self.project:
            raise UsageError(f"{machine.name} is in {machine.project}. Set gce.project to that, to move it.")
        return await images.request_like(self._api, machine)

    def image_of(self, machine: Resource, disk_gb: int) -> Offering:
        return images.offering(machine.offering.zone, disk_gb, machine)

    def booting_from(self, offering: Offering, source: Source) -> Offering:
        return images.booting_from(offering, source)

    async def images(self, project: str) -> Sequence[Sighting]:
        return await images.listing(self._api, project)

    async def find(self, resource: Resource) -> str | None:
        for operation in await self._operations(resource, f'clientOperationId = "{resource.request_id}"'):
            if operation.get("clientOperationId") == resource.request_id:
                return str(operation["name"])
        return None

    async def wait(self, resource: Resource, operation: str) -> Ended | None:
        state = await self._api.wait(f"{scope_path(resource)}/operations/{operation}")
        if state.get("status") != "DONE":
            return None
        name = None if state.get("operationType") == "insert" else resource.name
        return Ended(failure(state, Subject(name, resource.offering)))

    async def look(self, resource: Resource) -> Sighting | None:
        try:
            row = await self._api.read(instance_path(resource), name=resource.name)
        except CloudError as error:
            if error.kind is Kind.NOT_FOUND:
                return None
            raise
        if "id" not in row:
            raise CloudError(Kind.UNKNOWN, f"Compute Engine's answer does not describe {resource.name}.")
        if resource.offering.is_image:
            return images.image_sighting(row, resource.project)
        return sighting(row, resource.project, resource.offering.zone, self._config.prices)

    async def delete(self, resource: Resource, request_id: str) -> str:
        try:
            return await self._change("DELETE", resource, "", {"requestId": request_id})
        except CloudError as error:
            if "protected against deletion" in error.message:
                raise CloudError(Kind.PROTECTED, error.message) from error
            raise

    async def stop(self, resource: Resource, request_id: str) -> str:
        discard = {"discardLocalSsd": "true"} if resource.offering.local_ssd else {}
        return await self._change("POST", resource, "/stop", {"requestId": request_id} | discard)

    async def start(self, resource: Resource, request_id: str) -> str:
        return await self._change("POST", resource, "/start", {"requestId": request_id})

    async def limit_run(self, resource: Resource, seconds: int) -> None:
        row = await self._api.read(instance_path(resource), name=resource.name)
        scheduling = row.get("scheduling", {})
        if "maxRunDuration" not in scheduling:
            return
        if resource.offering.queues:
            seconds = max(seconds, MIN_FLEX_RUN_S)
        change = scheduling | {"maxRunDuration": {"seconds": str(seconds)}}
        await self._set(resource, "/setScheduling", change)

    async def adopt(self, resource: Resource) -> None:
        row = await self._api.fetch(instance_path(resource), name=resource.name)
        labels = row.get("labels", {}) | dict(resource.labels)
        change = {"labels": labels, "labelFingerprint": row.get("labelFingerprint", "")}
        await self._set(resource, "/setLabels", change)

    async def write_mark(self, resource: Resource, mark: Mark) -> None:
        await self._set_metadata(resource, lambda items, instance_id: marks.written(items, instance_id, mark))

    async def write_lease(self, resource: Resource, until: float) -> None:
        await self._set_metadata(resource, lambda items, instance_id: marks.leased(items, instance_id, until))

    async def why_off(self, resource: Resource) -> WhyOff | None:
        if not resource.offering.stops_when_idle:
            return None
        try:
            record = (await self._meter.attributes(resource)).get(marks.OFF, "")
        except CloudError as error:
            if error.kind is not Kind.REJECTED:
                raise
            return None  # it will never be readable
        return marks.why_off(record, resource.cloud_id or "", resource.started_at)

    async def command_run(self, resource: Resource) -> CommandRun | None:
        attributes = await self._meter.attributes(resource)
        return reporter.parse_command(attributes.get(reporter.COMMAND_KEY, ""), resource)

    async def listing(self, project: str, *, unmanaged: bool = False) -> Listing:
        """A team's listing is long, so callers who ask at the same time share a single read."""
        shared = SharedRead(partial(self._list, project, unmanaged))
        return await self._listings.setdefault((project, unmanaged), shared).get()

    async def _list(self, project: str, unmanaged: bool) -> Listing:
        key, value = MANAGED_BY
        only = None if unmanaged else f'labels.{key} = "{value}"'
        found = await self._api.aggregate(project, "instances", only)
        wanted = []
        for zone, row in found.rows:
            seen = sighting(row, project, zone, self._config.prices)
            if seen.labels.get(key) == value or (unmanaged and seen.offering.accelerator_count):
                wanted.append(seen)
        regions = catalog.regions()
        zones = (regions[place].zones if place in regions else (place,) for place in found.unreachable)
        return Listing(tuple(wanted), frozenset().union(*zones))

    async def preempted(self, resource: Resource) -> bool:
        stops = [
            (at, operation["operationType"] in _STOPPED)
            for at, operation in await self._history(resource)
            if operation.get("operationType") in (*_TAKEN, *_STOPPED) and at >= (resource.started_at or 0)
        ]
        if not stops:
            return False
        _, was_asked_for = max(stops)
        return not was_asked_for

    async def accounts(self, resource: Resource) -> Mapping[str, str]:
        # An older stop or start belongs to an earlier run.
        since = {"insert": 0, "delete": 0, "stop": resource.started_at, "start": resource.stopped_at}
        found = []
        for at, operation in await self._history(resource):
            kind, account = operation.get("operationType"), operation.get("user", _GOOGLE_ITSELF)
            if kind in since and at >= (since[kind] or 0) and account != _GOOGLE_ITSELF:
                found.append((at, "create" if kind == "insert" else kind, str(account)))
        return {verb: account for _, verb, account in sorted(found)}

    async def restarted_by_cloud(self, resource: Resource) -> bool:
        if resource.offering.tier is not Tier.ON_DEMAND:
            return False
        history, since = await self._history(resource), resource.started_at or 0
        kinds = {operation.get("operationType") for at, operation in history if at >= since}
        return "compute.instances.automaticRestart" in kinds and kinds.isdisjoint(["start", "resume"])

    async def usage(self, resources: Sequence[Resource], since: float) -> Mapping[str, Usage]:
        return await self._meter.usage(resources, since)

    async def reports(self, resources: Sequence[Resource]) -> Mapping[str, Report | None]:
        return await self._meter.reports(resources)

    async def quotas(self) -> Sequence[Quota]:
        self._require_project()
        self._quotas.regional.expire()  # a person who has just stopped a machine is asking
        self._quotas.project.expire()
        readings, problem = await self._quotas.known()
        if problem and not readings:
            raise problem
        return [quota for quota in readings.values() if quota.accelerator or quota.metric == ALL_GPUS]

    async def check(self) -> Sequence[Check]:
        if not self.project:
            return [Check("Google Cloud project", "failed", _NO_PROJECT, _PROJECT_FIX)]
        return await self._doctor.check()

    async def close(self) -> None:
        await asyncio.gather(*(transport.close() for transport in self._transports))

    def _require_project(self) -> None:
        if not self.project:
            raise UsageError(f"{_NO_PROJECT} Fix: {_PROJECT_FIX}")

    async def _change(
        self, method: str, resource: Resource, verb: str, query: dict[str, str], change: Json | None = None
    ) -> str:
        subject = Subject(resource.name, resource.offering)
        return await self._api.write(method, instance_path(resource) + verb, subject, query, change)

    async def _set_metadata(
        self, resource: Resource, change: Callable[[dict[str, str], str], dict[str, str]]
    ) -> None:
        """The call replaces every item, and fails if any has changed since the fingerprint was read."""
        row = await self._api.read(instance_path(resource), name=resource.name)
        if (instance_id := str(row.get("id"))) != resource.cloud_id:
            raise CloudError(Kind.NOT_FOUND, f"Another machine has the name {resource.name} now.")
        if (items := change(metadata_of(row), instance_id)) != metadata_of(row):
            listed = [{"key": key, "value": value} for key, value in items.items()]
            fingerprint = row.get("metadata", {}).get("fingerprint", "")
            try:
                await self._set(resource, "/setMetadata", {"items": listed, "fingerprint": fingerprint})
            except CloudError as error:
                raise of_metadata_write(error, row) from error

    async def _set(self, resource: Resource, verb: str, change: Json) -> None:
        try:
            operation = await self._change("POST", resource, verb, {}, change)
        except CloudError as error:
            if "fingerprint" in error.message.lower():
                raise CloudError(Kind.BUSY, error.message) from error
            raise
        for _ in range(_LABEL_POLLS):
            if ended := await self.wait(resource, operation):
                if ended.error:
                    raise ended.error
                return
        raise CloudError(Kind.UNKNOWN, f"Google has not finished changing {resource.name}.")

    async def _history(self, resource: Resource) -> list[tuple[float, Json]]:
        """The machine's operations that did not fail, each with the time when it began."""
        operations = await self._operations(resource, f'targetId = "{resource.cloud_id}"')
        return [(seconds(each.get("insertTime")) or 0, each) for each in operations if "error" not in each]

    async def _operations(self, resource: Resource, only: str) -> list[Json]:
        return await self._api.items(f"{scope_path(resource)}/operations", {"filter": only})
