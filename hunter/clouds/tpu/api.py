"""Calls to the Cloud TPU v2 API."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hunter.clouds.tpu.errors import from_reply
from hunter.clouds.transport import Call, Transport
from hunter.errors import CloudError, Kind
from hunter.support.rate import Bucket

Row = Mapping[str, Any]

_PAGE = {"pageSize": "1000"}
_MAX_PAGES = 1000
_READ_PAUSE_S = 5.0


@dataclass(frozen=True, slots=True)
class Rows:
    rows: list[Row]
    unreachable: frozenset[str]


def location(project: str, zone: str) -> str:
    return f"/v2/projects/{project}/locations/{zone}"


def last_part(path: str) -> str:
    return path.rpartition("/")[2]


class Api:
    def __init__(self, transport: Transport, reads: Bucket) -> None:
        self._transport = transport
        self._reads = reads

    async def begin(self, call: Call) -> str:
        """Send a change once, and return the ID of its operation."""
        if not isinstance(name := (await self._send(call)).get("name"), str):
            raise CloudError(Kind.UNKNOWN, "Cloud TPU accepted the call without naming an operation.")
        return last_part(name)

    async def get(self, path: str, query: Mapping[str, str] = {}) -> Row:
        await self._reads.take()
        try:
            return await self._send(Call("GET", path, query))
        except CloudError as error:
            if error.kind is Kind.THROTTLED:
                self._reads.pause(_READ_PAUSE_S)
            raise

    async def pages(self, path: str) -> Rows:
        """The whole of a collection."""
        rows: list[Row] = []
        unreachable: set[str] = set()
        query = _PAGE
        for _ in range(_MAX_PAGES):
            try:
                page = await self.get(path, query)
            except CloudError as error:
                if error.kind is Kind.NOT_FOUND:  # of the collection: it says nothing of what was in it
                    raise CloudError(Kind.FAILED, error.message) from error
                raise
            rows += page.get(last_part(path), ())
            unreachable.update(map(last_part, page.get("unreachable", ())))
            if not page.get("nextPageToken"):
                return Rows(rows, frozenset(unreachable))
            query = _PAGE | {"pageToken": page["nextPageToken"]}
        raise CloudError(Kind.UNKNOWN, f"Cloud TPU's list of {last_part(path)} does not end.")

    async def close(self) -> None:
        await self._transport.close()

    async def _send(self, call: Call) -> Row:
        reply = await self._transport.send(call)
        if reply.status != 200 or "text" in reply.body:
            raise from_reply(reply)
        return reply.body
