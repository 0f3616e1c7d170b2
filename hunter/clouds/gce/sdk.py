"""google-cloud-compute's blocking clients as a `Transport`, on threads that never hold up an exit."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from hunter.clouds.transport import Call, Reply, Tokens, in_thread, with_token
from hunter.errors import CloudError, Kind
from hunter.support.clock import Bucket

if TYPE_CHECKING:
    from hunter.clouds.gce.clients import Clients

_THREADS = 48
_GRACE_S = 5.0


class SdkTransport:
    """For the calls that change something, each sent at most once. Loading it takes about two seconds."""

    def __init__(self, endpoint: str, tokens: Tokens) -> None:
        self.pace: Bucket | None = None  # the limit that its callers keep to
        self._endpoint = endpoint
        self._tokens = tokens
        self._clients: Clients | None = None
        self._loading = asyncio.Lock()
        self._threads = asyncio.Semaphore(_THREADS)

    async def send(self, call: Call) -> Reply:
        # The token comes first, so that missing credentials are told without the import.
        return await with_token(self._tokens, partial(self._send, call))

    async def close(self) -> None:
        if self._clients:
            self._clients.close()

    async def load(self) -> "Clients":
        async with self._loading:
            self._clients = self._clients or await in_thread(self._load)
            return self._clients

    async def _send(self, call: Call, token: str) -> Reply:
        waits_for_load = self._clients is None
        clients = await self.load()
        if waits_for_load and self.pace:
            await self.pace.take()  # or all the calls that waited would go out at once
        async with self._threads:
            try:
                # The SDK's timeout bounds each read of the socket, not the whole call.
                async with asyncio.timeout(call.timeout_s + _GRACE_S):
                    return await in_thread(lambda: clients.send(call, token))
            except TimeoutError as error:
                raise CloudError(Kind.UNKNOWN, f"No answer from {self._endpoint}: timed out.") from error

    def _load(self) -> "Clients":
        from hunter.clouds.gce.clients import Clients

        return Clients(self._endpoint, connections=_THREADS)
