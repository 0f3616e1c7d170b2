"""The `Provider` for Vast.ai.

A create's operation is its instance's ID. That of a stop or a start is `VERB:ID:TIME`.
"""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from hunter import clouds
from hunter.clouds import mark_labels
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.provider import (
    Check,
    Ended,
    HasOperations,
    Listing,
    Marketplace,
    Marks,
    Meters,
    Preempts,
    Provider,
    ServesDisks,
    Stops,
    Traits,
    Usage,
)
from hunter.clouds.transport import Call, HttpTransport, Transport
from hunter.clouds.vast.account import Account
from hunter.clouds.vast.api import CREDIT_FIX, KEY_FIX, Api, pace
from hunter.clouds.vast.body import metadata_notes, public_keys, rent_body, with_watcher
from hunter.clouds.vast.instance import Instance, Label, boot_failure
from hunter.clouds.vast.market import Market, Search, names_other_clouds, obstacle
from hunter.clouds.vast.offer import NAME, number, offer_of
from hunter.clouds.vast.query import mentions, parse_order, parse_query
from hunter.clouds.vast.settings import PLACE, VastConfig
from hunter.config import Config
from hunter.errors import CloudError, Kind, UsageError
from hunter.model import Mark, Offer, Order, Request, Resource, Sighting, Skipped, Status, Survey
from hunter.support.clock import Clock
from hunter.support.units import format_duration, format_usd

_BEFORE_RENT_S = 40.0  # well inside `late_s`, which is counted from before the call
_START_S = 30.0  # a start that is still queued after this has lost its GPUs to another renter
_STOP_S = 300.0
_DAY_S = 86400
_NOTE = "Vast.ai's hosts are strangers: they can read the disk, the startup script and the metadata."
_ANYWHERE = "Vast.ai's hosts may be in any country. To choose, add --query 'geolocation in [DE,SE]'."


@dataclass(frozen=True, slots=True, repr=False)
class _Key:
    value: str

    async def token(self, *, fresh: bool = False) -> str:
        return self.value


class VastProvider(Provider, ServesDisks, HasOperations, Stops, Marks, Preempts, Meters, Marketplace):
    name = NAME
    project = "vast.ai"
    traits = Traits(resend_s=0, late_s=180, boot_s=120, restarts_preempted=True, poll_s=2.0)

    def __init__(self, config: Config, transport: Transport, api_key: str | None, clock: Clock) -> None:
        self.creates, self.deletes, self.changes = pace("create"), pace("destroy"), pace("change")
        self._config = VastConfig.of(config)
        self._idle = config.idle
        self._unclaimed_s = GceConfig.of(config).unclaimed_after or None
        self._clock = clock
        self._has_key = bool(api_key)
        self._transport = transport
        self._api = Api(transport, api_key, clock)
        self._market = Market(self._api, self._config, clock)
        self._account = Account(self._api, clock)
        self._first_polled: dict[str, float] = {}  # by operation
        self._refusals: dict[str, CloudError] = {}  # by instance ID: refused creates that still made one

    @classmethod
    def connect(cls, config: Config, api_key: str | None, clock: Clock) -> Self:
        key = (api_key or "").strip()
        return cls(config, HttpTransport(VastConfig.of(config).endpoint, _Key(key)), key, clock)

    async def survey(self, request: Request) -> Survey:
        self._need_key()
        if reason := obstacle(request):
            if not names_other_clouds(request):
                raise UsageError(reason)
            return Survey(skipped=(Skipped(PLACE, reason),))
        notes = (_NOTE,) if mentions(request.query or "", "geolocation") else (_NOTE, _ANYWHERE)
        found = await self._market.offerings(request)
        watched = [replace(each, stops_when_idle=True, unclaimed_s=self._unclaimed_s) for each in found]
        offerings = await self._account.signed(watched)
        return Survey(offerings, notes=(*notes, *metadata_notes(request)))

    async def offers(
        self, query: str | None, order: str | None, disk_gb: int | None, limit: int
    ) -> list[Offer]:
        """On-demand offers in the given order, priced with a disk of that size."""
        filters, by = parse_query(query or ""), parse_order(order or "")
        self._need_key()
        search = Search(filters, by, disk_gb or self._config.disk_gb, limit=limit)
        return [offer_of(row) for row in await self._market.search(search)][:limit]

    async def create(self, resource: Resource, order: Order) -> str:
        body = rent_body(resource, order, self._config)
        body = with_watcher(body, resource.offering, self._idle, self._config.endpoint)
        offer = await self._turn_to_rent(resource, order.request)
        body["price"] = float(offer["bid"]) if "bid" in offer else None
        try:
            instance_id = await self._rent(Call("PUT", f"/api/v0/asks/{offer['offer']}/", body=body))
        except CloudError as error:
            if error.kind in (Kind.STOCKOUT, Kind.FAILED, Kind.UNKNOWN):
                self._market.mark_taken(resource.offering.zone)
            raise
        self._market.mark_taken(resource.offering.zone)
        self._account.add_keys(instance_id, public_keys(order))
        return instance_id

    async def find(self, resource: Resource) -> str | None:
        return next((instance.id for instance in await self._account.own(resource)), None)

    async def wait(self, resource: Resource, operation: str) -> Ended | None:
        if operation.isdecimal():
            return await self._booted(resource, operation)
        verb, instance_id, sent_at = operation.split(":")
        found = [one for one in await self._account.named(resource, instance_id) if one.id == instance_id]
        if not found:
            return Ended(_absent(resource))
        waited_s = self._waited_s(operation, float(sent_at))
        if verb == "start":
            return await self._started(resource, found[0], waited_s)
        if found[0].status is Status.STOPPED:
            return Ended()
        return Ended(CloudError(Kind.FAILED, "Its host has not stopped it.")) if waited_s > _STOP_S else None

    async def look(self, resource: Resource) -> Sighting | None:
        for instance in await self._account.named(resource):
            own = instance.belongs_to(resource)
            return instance.sighting_of(resource) if own else instance.sighting(resource.project)
        return None

    async def delete(self, resource: Resource, request_id: str) -> None:
        instance = await self._instance(resource)
        await self._account.destroy(instance)
        self._refusals.pop(instance.id, None)

    async def stop(self, resource: Resource, request_id: str) -> str:
        instance = await self._instance(resource)
        await self._change(instance, state="stopped")
        return f"stop:{instance.id}:{self._clock.now():.0f}"

    async def start(self, resource: Resource, request_id: str) -> str:
        instance = await self._instance(resource)
        try:
            await self._change(instance, state="running")
        except CloudError as error:
            if "state change queued" not in error.message:  # that refusal leaves something to follow
                raise
        return f"start:{instance.id}:{self._clock.now():.0f}"

    async def disk_access(self, machine: Resource) -> tuple[list[str], str]:
        instance = await self._instance(machine)
        body = {"client_id": "me", "src_id": instance.id, "dst_id": None, "src_path": "/", "dst_path": "/"}
        answer = await self._api.call("change", Call("PUT", "/api/v0/commands/rsync/", body=body))
        address, port = str(answer.get("src_addr")), str(answer.get("src_port"))
        if not (re.fullmatch(r"\w[\w.-]*", address) and port.isdecimal()):
            raise CloudError(Kind.FAILED, "Vast.ai gave no address to copy from.")
        settings = {"BatchMode": "yes", "ConnectTimeout": "15", "StrictHostKeyChecking": "accept-new"}
        return ["ssh", "-p", port, *clouds.as_options(settings)], f"vastai_kaalia@{address}::{instance.id}"

    async def adopt(self, resource: Resource) -> None:
        instance = await self._instance(resource)
        label = Label(resource.name, {**instance.label.labels, **resource.labels}, instance.label.note)
        await self._change(instance, label=label.text())

    async def write_mark(self, resource: Resource, mark: Mark) -> None:
        own = await self._account.own(resource)
        if (instance := next((one for one in own if one.id == resource.cloud_id), None)) is None:
            raise _absent(resource)
        labels = mark_labels.written(instance.label.labels or resource.labels, instance.id, mark)
        if labels != instance.label.labels:
            await self._change(instance, label=Label(resource.name, labels, instance.label.note).text())

    async def listing(self, project: str, *, unmanaged: bool = False) -> Listing:
        instances = await self._account.instances()
        return Listing(tuple(one.sighting(project) for one in instances if unmanaged or one.label.name))

    async def preempted(self, resource: Resource) -> bool:
        return any(one.status is Status.PREEMPTED for one in await self._account.own(resource))

    async def usage(self, resources: Sequence[Resource], since: float) -> Mapping[str, Usage]:
        instances = await self._account.instances() if resources else ()
        now = self._clock.now()
        unseen = Usage(momentary=True, problem="Vast.ai does not show it running.")
        running = [one for one in instances if one.status is Status.RUNNING]
        return {
            resource.name: next((one.usage(now) for one in running if one.belongs_to(resource)), unseen)
            for resource in resources
        }

    async def check(self) -> Sequence[Check]:
        if not self._has_key:
            return ()
        try:
            await self._account.instances()
        except CloudError as error:
            result: Literal["failed", "unknown"] = "failed" if error.kind is Kind.REJECTED else "unknown"
            return (Check("Vast.ai key", result, error.message, error.fix),)
        return (Check("Vast.ai key", "ok", "It can list instances."), await self._check_credit())

    async def close(self) -> None:
        await self._transport.close()

    def _need_key(self) -> None:
        if problem := self._api.key_problem:
            raise UsageError(f"{problem} Fix: {KEY_FIX}")

    async def _turn_to_rent(self, resource: Resource, request: Request) -> dict[str, str]:
        """The offer's details as they stand, once a create may go. No failure here has rented anything."""
        try:
            async with asyncio.timeout(_BEFORE_RENT_S):
                offering = await self._market.confirm(resource.offering, request)
                await self._api.paces["create"].take()
        except TimeoutError:
            raise CloudError(Kind.BUSY, "Vast.ai's rate limits left no time to check the price.") from None
        except CloudError as error:
            if error.kind is Kind.UNKNOWN:
                raise CloudError(Kind.BUSY, f"The price could not be checked. {error.message}") from error
            raise
        return dict(offering.details)

    async def _rent(self, call: Call) -> str:
        reply = await self._api.send(call)
        instance_id = str(reply.body.get("new_contract") or "")
        if not instance_id.isdecimal():
            self._api.checked("create", reply)
            raise CloudError(Kind.UNKNOWN, "Vast.ai accepted the create without naming an instance.")
        if reply.status != 200 or not reply.body.get("success"):
            self._refusals[instance_id] = self._api.refusal("create", reply)
        return instance_id

    async def _booted(self, resource: Resource, instance_id: str) -> Ended | None:
        found = await self._account.named(resource, instance_id)
        own = [one for one in found if one.id == instance_id or one.belongs_to(resource)]
        sent_at = max(resource.sent_at, resource.created_at)
        if not own:
            was_seen = resource.cloud_id or instance_id in self._account.destroyed
            gone = CloudError(Kind.FAILED, f"Instance {instance_id} went away before it ran.")
            is_gone = was_seen or self._waited_s(instance_id, sent_at) > self.traits.late_s
            return Ended(gone) if is_gone else None
        if len(own) > 1:  # if the first were kept, the others would bill unseen
            return Ended(CloudError(Kind.FAILED, f"Vast.ai made {len(own)} instances for one create."))
        [instance] = own
        is_running = instance.status is Status.RUNNING
        has_keys = await self._account.register_keys(instance_id, is_running=is_running)
        if is_running:
            return Ended() if has_keys else None
        if (refusal := self._refusals.get(instance_id)) and refusal.kind is not Kind.UNKNOWN:
            return Ended(refusal)
        failure = boot_failure(instance)
        waited_s = self._waited_s(instance_id, number(instance.row, "start_date") or sent_at)
        limit_s = resource.offering.unclaimed_s
        if instance.status is Status.STOPPED and limit_s and waited_s >= limit_s:
            return Ended()  # it ran, and switched itself off, which is no fault of its host's
        if not failure and waited_s > self._config.boot_timeout:
            within = f"{format_duration(self._config.boot_timeout)} (vast.boot_timeout)"
            failure = CloudError(Kind.FAILED, f"Instance {instance_id} did not boot within {within}.")
        if not failure:
            return None
        if failure.kind is Kind.FAILED:
            self._market.avoid(resource.offering.zone)
        message = self._api.scrub(failure.message)
        return Ended(CloudError(failure.kind, message, scope=failure.scope, fix=failure.fix))

    async def _started(self, resource: Resource, instance: Instance, waited_s: float) -> Ended | None:
        if instance.status is Status.RUNNING:
            return Ended()
        if waited_s <= (self._config.boot_timeout if instance.has_gpus else _START_S):
            return None
        # A queued start would succeed one day and bill unseen. Only an outbid instance is meant to resume.
        if resource.status is not Status.PREEMPTED:
            await self._change(instance, state="stopped")
        return Ended(CloudError(Kind.STOCKOUT, "Its host has not given its GPUs back."))

    def _waited_s(self, operation: str, began_at: float) -> float:
        """Never less than this process has waited, so that a wall clock set back cannot hold up a wait."""
        now = self._clock.monotonic()
        if operation not in self._first_polled:
            self._first_polled = {key: at for key, at in self._first_polled.items() if now - at < _DAY_S}
        return max(self._clock.now() - began_at, now - self._first_polled.setdefault(operation, now))

    async def _instance(self, resource: Resource) -> Instance:
        if own := await self._account.own(resource):
            return own[0]
        raise _absent(resource)

    async def _change(self, instance: Instance, **body: str) -> None:
        await self._api.call("change", Call("PUT", f"/api/v0/instances/{instance.id}/", body=body))

    async def _check_credit(self) -> Check:
        try:
            user = await self._account.user()
        except CloudError as error:
            return Check("Vast.ai credit", "unknown", error.message, "give the key the permission user_read.")
        if usd := number(user, "credit") or number(user, "balance"):
            return Check("Vast.ai credit", "ok", f"{format_usd(usd)} is left.")
        return Check("Vast.ai credit", "warning", "The account shows no credit.", CREDIT_FIX)


def _absent(resource: Resource) -> CloudError:
    return CloudError(Kind.NOT_FOUND, f"Vast.ai has no instance for {resource.name}.")
