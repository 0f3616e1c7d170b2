"""Compute Engine's calls in general: pacing, paging, and turning refusals into errors."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hunter.clouds.gce.errors import Subject, refusal
from hunter.clouds.google import leaf
from hunter.clouds.transport import Call, Transport
from hunter.errors import CloudError, Kind
from hunter.model import Resource
from hunter.support.clock import Bucket, Clock

API_VERSION = "2026-11-01"  # the SDK's; calls made without it ask for the same
Json = dict[str, Any]

_ROOT = "/compute/v1/"
_TRANSIENT = (Kind.UNKNOWN, Kind.BUSY, Kind.THROTTLED)
_RETRY_AFTER_S = (0.25, 1.0, 3.0)
_THROTTLED_S = 1.0
_WAIT_TIMEOUT_S = 140.0  # Google holds a long poll for up to 120 s
_WAIT_FLOOR_S = 1.0  # and may also return it at once, unfinished
_ANYTHING = Subject()


def relative(link: str) -> str:
    """A resource's URL from `projects/` on."""
    return link[max(0, link.find("projects/")) :]


def instance_path(resource: Resource) -> str:
    """Or an image's."""
    return f"{collection_path(resource)}/{resource.name}"


def collection_path(resource: Resource) -> str:
    return f"{scope_path(resource)}/{'images' if resource.offering.is_image else 'instances'}"


def scope_path(resource: Resource) -> str:
    """What it and its operations are under."""
    return f"projects/{resource.project}/global" if resource.offering.is_image else zone_path(resource)


def zone_path(resource: Resource) -> str:
    return f"projects/{resource.project}/zones/{resource.offering.zone}"


@dataclass(slots=True)
class Aggregate:
    rows: list[tuple[str, Json]] = field(default_factory=list)  # each with its zone or region
    unreachable: set[str] = field(default_factory=set)


class Api:
    """Paths start at `projects/`."""

    def __init__(self, writes: Transport, http: Transport, reads_per_second: float, clock: Clock) -> None:
        self._writes = writes
        self._http = http
        self._clock = clock
        # Google counts long polls apart from other reads, and neither should wait for the other.
        self._reads = Bucket(reads_per_second)
        self._waits = Bucket(reads_per_second)
        self._asks = Bucket(reads_per_second)  # a throttled question about prices must hold up no hunt

    async def write(
        self,
        method: str,
        path: str,
        subject: Subject,
        query: Mapping[str, str] | None = None,
        body: Json | None = None,
    ) -> str:
        """Send once, and return the operation's name."""
        answer = await _send(self._writes, Call(method, _ROOT + path, query or {}, body), subject)
        if not answer.get("name"):
            raise CloudError(Kind.UNKNOWN, "Compute Engine's answer names no operation.")
        return str(answer["name"])

    async def wait(self, path: str) -> Json:
        """The operation, once it is done or Google ends the wait."""
        await self._waits.take()
        sent = self._clock.monotonic()
        call = Call("POST", f"{_ROOT}{path}/wait", timeout_s=_WAIT_TIMEOUT_S)
        operation = await _send(self._http, call, Subject(leaf(path)), self._waits)
        if operation.get("status") != "DONE":
            await asyncio.sleep(sent + _WAIT_FLOOR_S - self._clock.monotonic())
        return operation

    async def read(
        self, path: str, query: Mapping[str, str] | None = None, *, name: str | None = None
    ) -> Json:
        """One try. NOT_FOUND means that Google reported `name` itself as missing."""
        await self._reads.take()
        return await _send(self._http, Call("GET", _ROOT + path, query or {}), Subject(name), self._reads)

    async def ask(self, path: str, body: Json) -> Json:
        """A POST that changes nothing."""
        await self._asks.take()
        return await _send(self._http, Call("POST", _ROOT + path, body=body), _ANYTHING, self._asks)

    async def fetch(
        self, path: str, query: Mapping[str, str] | None = None, *, name: str | None = None
    ) -> Json:
        """Read, trying again a few times after a passing failure."""
        for pause_s in _RETRY_AFTER_S:
            try:
                return await self.read(path, query, name=name)
            except CloudError as error:
                if error.kind not in _TRANSIENT:
                    raise
            await asyncio.sleep(pause_s)
        return await self.read(path, query, name=name)

    async def items(self, path: str, query: Mapping[str, str] | None = None) -> list[Json]:
        return [item for page in await self._pages(path, query) for item in page.get("items", ())]

    async def aggregate(self, project: str, kind: str, only: str | None = None) -> Aggregate:
        found = Aggregate()
        query = {"filter": only} if only else {}
        for page in await self._pages(f"projects/{project}/aggregated/{kind}", query):
            found.unreachable.update(map(leaf, page.get("unreachables", ())))
            for scope, part in page.get("items", {}).items():
                found.rows += [(leaf(scope), row) for row in part.get(kind, ())]
                if part.get("warning", {}).get("code") in ("UNREACHABLE", "PARTIAL_SUCCESS"):
                    found.unreachable.add(leaf(scope))
        return found

    async def _pages(self, path: str, query: Mapping[str, str] | None) -> list[Json]:
        pages = [await self.fetch(path, query)]
        while token := pages[-1].get("nextPageToken"):
            pages.append(await self.fetch(path, {**(query or {}), "pageToken": token}))
        return pages


async def _send(transport: Transport, call: Call, subject: Subject, pace: Bucket | None = None) -> Json:
    reply = await transport.send(call)
    if reply.status == 200 and "text" not in reply.body:
        return reply.body
    error = refusal(reply, subject)
    if pace and error.kind is Kind.THROTTLED:
        pace.pause(error.retry_after_s or _THROTTLED_S)
    raise error
