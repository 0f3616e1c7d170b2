"""One zone's nodes and operations, each listed once for all who wait."""

import asyncio
from collections.abc import Mapping

from hunter.clouds.provider import Ended
from hunter.clouds.shared_read import SharedRead
from hunter.clouds.tpu.api import Api, Row, last_part, location
from hunter.clouds.tpu.errors import from_operation
from hunter.errors import CloudError, Kind
from hunter.support.rate import Bucket

_LISTS_PER_SECOND = 1.0
_PAUSES_S = (1, 1, 1, 2, 2, 3, *[5] * 22)  # two minutes
# By verb: the node's state while the operation runs, and once it has worked.
_STATES = {
    "create": ("CREATING", "READY"),
    "start": ("STARTING", "READY"),
    "stop": ("STOPPING", "STOPPED"),
    "delete": ("DELETING", None),
}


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
        return {last_part(node["name"]): node for node in found.rows}

    async def _read_creates(self) -> Mapping[str, str]:
        """The ID of each node's create, by the node's name."""
        found = await self._api.pages(f"{self.path}/operations")
        return {
            last_part(about.get("target", "")): last_part(operation["name"])
            for operation in found.rows
            if (about := operation.get("metadata", {})).get("verb") == "create"
        }
