"""google-cloud-compute's blocking clients as a `Transport`, on threads that never hold up an exit."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from hunter.errors import CloudError, Kind
from hunter.providers.threads import in_thread
from hunter.providers.transport import Call, Reply, Tokens, with_token

if TYPE_CHECKING:
    from hunter.providers.gce.clients import Clients

# Each lane has threads of its own, so a create or a delete never queues behind reads.
_READ_THREADS, _WRITE_THREADS = 16, 48
_GRACE_S = 5.0


class SdkTransport:
    """Imports the SDK at its first call, which takes about two seconds. Sends each call at most once."""

    def __init__(self, endpoint: str, tokens: Tokens) -> None:
        self._endpoint = endpoint
        self._tokens = tokens
        self._clients: Clients | None = None
        self._loading = asyncio.Lock()
        self._readers = asyncio.Semaphore(_READ_THREADS)
        self._writers = asyncio.Semaphore(_WRITE_THREADS)

    async def send(self, call: Call) -> Reply:
        # The token comes first, so that missing credentials are told without the import.
        return await with_token(self._tokens, partial(self._send, call))

    async def close(self) -> None:
        if self._clients:
            self._clients.close()

    async def _send(self, call: Call, token: str) -> Reply:
        async with self._loading:
            clients = self._clients = self._clients or await in_thread(self._load)
        async with self._readers if call.method == "GET" else self._writers:
            try:
                # The SDK's timeout bounds each read of the socket, not the whole call.
                async with asyncio.timeout(call.timeout_s + _GRACE_S):
                    return await in_thread(lambda: clients.send(call, token))
            except TimeoutError as error:
                raise CloudError(Kind.UNKNOWN, f"No answer from {self._endpoint}: timed out.") from error

    def _load(self) -> "Clients":
        from hunter.providers.gce.clients import Clients

        return Clients(self._endpoint, connections=_READ_THREADS + _WRITE_THREADS)
