"""Calls to the Cloud TPU v2 API, and what its errors mean."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any

from hunter.clouds import refusals
from hunter.clouds.cache import SharedRead
from hunter.clouds.google import leaf
from hunter.clouds.google.auth import LOGIN_FIX
from hunter.clouds.provider import Ended
from hunter.clouds.transport import Call, Reply, Transport
from hunter.errors import CloudError, Kind, Scope
from hunter.model import Offering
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
_EVENT_ID = re.compile(r"\s*\[EID: 0x[0-9a-f]+\]")
_CORE_LIMIT = re.compile(r"'TPU\w+'.*Limit:? (\d+)", re.DOTALL)
_RATE_PAUSE_S = 15.0
_BY_STATUS = {
    "INVALID_ARGUMENT": (Kind.REJECTED, Scope.OFFERING, ""),
    "NOT_FOUND": (Kind.NOT_FOUND, Scope.OFFERING, ""),
    "ALREADY_EXISTS": (Kind.EXISTS, Scope.OFFERING, ""),
    "PERMISSION_DENIED": (Kind.REJECTED, Scope.PROVIDER, ""),
    "ABORTED": (Kind.BUSY, Scope.OFFERING, ""),
    "INTERNAL": (Kind.BUSY, Scope.OFFERING, ""),
    "UNAVAILABLE": (Kind.BUSY, Scope.OFFERING, ""),
    "UNAUTHENTICATED": (Kind.REJECTED, Scope.PROVIDER, LOGIN_FIX),
}
# An operation's other codes are plain failures. Spot creates can end in 13, an internal error, for as long as
# capacity is short, so it must not close the zone.
_GRPC = {
    3: "INVALID_ARGUMENT",
    4: "UNAVAILABLE",
    7: "PERMISSION_DENIED",
    10: "ABORTED",
    13: "INTERNAL",
    14: "UNAVAILABLE",
}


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

    async def pages(self, path: str) -> tuple[list[Row], frozenset[str]]:
        """The whole of a collection, and the zones that could not be reached."""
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
                return rows, frozenset(unreachable)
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
        self.creates = SharedRead(self._read_creates, Bucket(_LISTS_PER_SECOND))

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
        nodes, unreachable = await self._api.pages(f"{self.path}/nodes")
        if unreachable:
            raise CloudError(Kind.UNKNOWN, f"Cloud TPU cannot reach {self._name}.")
        return {leaf(node["name"]): node for node in nodes}

    async def _read_creates(self) -> Mapping[str, str]:
        """The ID of each node's create, by the node's name."""
        operations, _ = await self._api.pages(f"{self.path}/operations")
        return {
            leaf(about.get("target", "")): leaf(operation["name"])
            for operation in operations
            if (about := operation.get("metadata", {})).get("verb") == "create"
        }


def from_reply(reply: Reply) -> CloudError:
    """A call that was refused at once."""
    error = reply.body.get("error")
    error = error if isinstance(error, dict) else {}
    message = _message(error) or f"Cloud TPU answered HTTP {reply.status} with no reason."
    if not 400 <= reply.status < 500 or reply.status in (408, 499):
        return CloudError(Kind.UNKNOWN, message)
    if found := _classify(error, message, str(error.get("status"))):
        return found
    if reply.status == 429:
        return CloudError(Kind.THROTTLED, message, scope=Scope.PROVIDER, retry_after_s=_RATE_PAUSE_S)
    return CloudError(Kind.EXISTS if reply.status == 409 else Kind.FAILED, message)


def from_operation(error: Row) -> CloudError:
    """An operation that ended badly. Its code is gRPC's, not HTTP's."""
    message = _message(error) or f"The operation failed with code {error.get('code')}."
    found = _classify(error, message, _GRPC.get(error.get("code", 0), ""))
    passes = refusals.rule_for("try_again", message)
    return found or CloudError(Kind.PASSING if passes else Kind.FAILED, message)


def for_node(error: CloudError, offering: Offering) -> CloudError:
    """A limit below the node's size can never be met. Limits and sizes both count cores, as in v3-8."""
    limit = _CORE_LIMIT.search(error.message) if error.kind is Kind.QUOTA else None
    cores = offering.machine_type.rpartition("-")[2]
    if limit and cores.isdecimal() and int(limit[1]) < int(cores):
        return CloudError(Kind.QUOTA_LIMIT, error.message, scope=error.scope, fix=refusals.fix("tpu_quota"))
    return error


def _message(error: Row) -> str:
    violations = (one for detail in error.get("details", ()) for one in detail.get("violations", ()))
    parts = [error.get("message"), *(violation.get("description") for violation in violations)]
    return _EVENT_ID.sub("", " ".join(dict.fromkeys(filter(None, parts))))


def _classify(error: Row, message: str, status: str) -> CloudError | None:
    """Code 8 is capacity, quota or rate, so the words decide before the code."""
    words = " ".join([message, *(detail.get("reason", "") for detail in error.get("details", ()))])
    words = re.sub(r"/nodes/[-a-z0-9]+", "", words)  # a name that a user chose may hold any of these words
    rule = refusals.rule_for("tpu", words, re.IGNORECASE | re.DOTALL)
    # These two statuses say whether the node exists, and no wording overrides that.
    if rule and status not in ("NOT_FOUND", "ALREADY_EXISTS"):
        return rule.error(message)
    if status not in _BY_STATUS:
        return None
    kind, scope, fix = _BY_STATUS[status]
    return CloudError(kind, message, scope=scope, fix=fix)
