"""google-cloud-compute's blocking clients as a `Transport`, on threads that never hold up an exit."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from hunter.errors import CloudError, Kind
from hunter.providers.transport import Call, Reply, Tokens

if TYPE_CHECKING:
    from hunter.providers.gce.clients import Clients

T = TypeVar("T")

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
        token = await self._tokens.token()  # first, so that missing credentials are told without the import
        reply = await self._send(call, token)
        if reply.status == 401 and (fresh := await self._tokens.token(fresh=True)) != token:
            reply = await self._send(call, fresh)  # a 401 had no effect, so this is no second send
        return reply

    async def close(self) -> None:
        if self._clients:
            self._clients.close()

    async def _send(self, call: Call, token: str) -> Reply:
        async with self._loading:
            clients = self._clients = self._clients or await _in_thread(self._load)
        async with self._readers if call.method == "GET" else self._writers:
            try:
                # The SDK's timeout bounds each read of the socket, not the whole call.
                async with asyncio.timeout(call.timeout_s + _GRACE_S):
                    return await _in_thread(lambda: clients.send(call, token))
            except TimeoutError as error:
                raise CloudError(Kind.UNKNOWN, f"No answer from {self._endpoint}: timed out.") from error

    def _load(self) -> "Clients":
        from hunter.providers.gce.clients import Clients

        return Clients(self._endpoint, connections=_READ_THREADS + _WRITE_THREADS)


async def _in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, whose threads the interpreter would wait for at exit."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[T] = loop.create_future()

    def hand_back(settle: Callable[..., None], outcome: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lambda: None if future.done() else settle(outcome))

    def run() -> None:
        try:
            hand_back(future.set_result, work())
        except Exception as error:
            hand_back(future.set_exception, error)

    threading.Thread(target=run, name="compute-sdk", daemon=True).start()
    return await future
