"""Calls to the Cloud TPU v2 API."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hunter.clouds.cache import SharedRead
from hunter.clouds.google.cloud import leaf
from hunter.clouds.provider import Ended
from hunter.clouds.tpu.errors import from_operation, from_reply
from hunter.clouds.transport import Call, Transport
from hunter.errors import CloudError, Kind
from hunter.support.clock import Bucket

Row = Mapping[str, Any]

_PAGE = {"pageSize": "1000"}
_MAX_PAGES = 1000
_READ_PAUSE_S = 5.0
_LISTS_PER_SECOND = 1.0
_PAUSES_S = (1, 1, 1, 2, 2, 3, *[5] * 22)  # two minutes
# By verb: the node's state while the operation runs, and once it has worked.
_STATES = {
    "create": ("CREATING", "READY"),
    "start": ("STARTING", "READY"),
    "stop": ("STOPPING", "STOPPED"),
    "delete": ("DELETING", None),
}


@dataclass(frozen=True, slots=True)
class Rows:
    rows: list[Row]
    unreachable: frozenset[str]


def location(project: str, zone: str) -> str:
    return f"/v2/projects/{project}/locations/{zone}"


class Api:
    def __init__(self, transport: Transport, reads: Bucket) -> None:
        self._transport = transport
        self._reads = reads

    async def begin(self, call: Call) -> str:
        """Send a change once, and return the ID of its operation."""
        if not isinstance(name := (await self._send(call)).get("name"), str):
            raise CloudError(Kind.UNKNOWN, "Cloud TPU accepted the call without naming an operation.")
        return leaf(name)

    async def get(self, path: str, query: Mapping[str, str] = {}) -> Row:
        return await self.read(Call("GET", path, query))

    async def read(self, call: Call) -> Row:
        await self._reads.take()
        try:
            return await self._send(call)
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
            rows += page.get(leaf(path), ())
            unreachable.update(map(leaf, page.get("unreachable", ())))
            if not page.get("nextPageToken"):
                return Rows(rows, frozenset(unreachable))
            query = _PAGE | {"pageToken": page["nextPageToken"]}
        raise CloudError(Kind.UNKNOWN, f"Cloud TPU's list of {leaf(path)} does not end.")

    async def _send(self, call: Call) -> Row:
        reply = await self._transport.send(call)
        if reply.status != 200 or "text" in reply.body:
            raise from_reply(reply)
        return reply.body


class Zone:
    def __init__(self, api: Api, project: str, name: str) -> None:
        self.path = location(project, name)
        self._api = api
        self._name = name
        self._nodes = SharedRead(self._read_nodes, Bucket(_LISTS_PER_SECOND))
        self._creates = SharedRead(self._read_creates, Bucket(_LISTS_PER_SECOND))

    async def node(self, name: str) -> Row | None:
        if node := (await self._nodes.get()).get(name):
            return node
        # A list can lag, or shift between its pages. Only a 404 says that the node is absent.
        try:
            return await self._api.get(f"{self.path}/nodes/{name}")
        except CloudError as error:
            if error.kind is Kind.NOT_FOUND:
                return None
            raise

    async def create_of(self, name: str) -> str | None:
        return (await self._creates.get()).get(name)

    async def follow(self, name: str, verb: str, operation_id: str) -> Ended | None:
        """Watch the node in the shared list. Ask for the operation only if that does not show success."""
        running, worked = _STATES[verb]
        for pause_s in _PAUSES_S:
            await asyncio.sleep(pause_s)
            node = (await self._nodes.get(max_age_s=pause_s)).get(name)
            state = None if node is None else node.get("state", "STATE_UNSPECIFIED")
            if state == worked:
                return Ended()
            if state != running:
                break
        return await self.outcome(operation_id)

    async def outcome(self, operation_id: str) -> Ended | None:
        operation = await self._api.get(f"{self.path}/operations/{operation_id}")
        if not operation.get("done"):
            return None
        return Ended(from_operation(operation["error"]) if "error" in operation else None)

    async def _read_nodes(self) -> Mapping[str, Row]:
        found = await self._api.pages(f"{self.path}/nodes")
        if found.unreachable:
            raise CloudError(Kind.UNKNOWN, f"Cloud TPU cannot reach {self._name}.")
        return {leaf(node["name"]): node for node in found.rows}

    async def _read_creates(self) -> Mapping[str, str]:
        """The ID of each node's create, by the node's name."""
        found = await self._api.pages(f"{self.path}/operations")
        return {
            leaf(about.get("target", "")): leaf(operation["name"])
            for operation in found.rows
            if (about := operation.get("metadata", {})).get("verb") == "create"
        }
