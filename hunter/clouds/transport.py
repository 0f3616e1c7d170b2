"""One JSON call over HTTP, sent at most once."""

import asyncio
import contextlib
import json
import threading
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeVar

import aiohttp

from hunter.errors import CloudError, Kind
from hunter.support import tls

_TEXT_LIMIT = 300
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Call:
    method: str
    path: str  # from the host on
    query: Mapping[str, str] = field(default_factory=dict)
    body: Mapping[str, Any] | None = field(default=None, repr=False)
    timeout_s: float = 30.0


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: dict[str, Any] = field(repr=False)  # what is not a JSON object arrives as {"text": ...}
    headers: Mapping[str, str] = field(default_factory=dict)  # names in lower case


class Transport(Protocol):
    async def send(self, call: Call) -> Reply:
        """The reply, whatever its status. No reply is a `CloudError`: UNKNOWN if the call may have left."""

    async def close(self) -> None: ...


class Tokens(Protocol):
    async def token(self, *, fresh: bool = False) -> str:
        """A bearer token; `fresh` after one was refused. Failing to get one is never UNKNOWN."""


async def with_token(tokens: Tokens, send: Callable[[str], Awaitable[Reply]]) -> Reply:
    """Send, and again with a new token after a 401, which had no effect."""
    token = await tokens.token()
    reply = await send(token)
    if reply.status == 401 and (fresh := await tokens.token(fresh=True)) != token:
        return await send(fresh)
    return reply


async def _once(
    token: str, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    # Set here, as aiohttp refuses this header from its caller if ~/.netrc has an entry that fits the host.
    request.headers["Authorization"] = f"Bearer {token}"
    try:
        return await handler(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        # aiohttp repeats a PUT or DELETE whose connection dropped, unless it sees another kind of error.
        if request.method == "GET" or isinstance(error, aiohttp.ClientConnectorError):
            raise
        raise aiohttp.ClientError(f"the connection dropped ({type(error).__name__})") from error


class HttpTransport:
    def __init__(self, endpoint: str, tokens: Tokens, headers: Mapping[str, str] | None = None) -> None:
        self._endpoint = endpoint.rstrip("/")
        self._tokens = tokens
        self._headers = dict(headers or {})
        self._session: aiohttp.ClientSession | None = None

    async def send(self, call: Call) -> Reply:
        return await with_token(self._tokens, partial(self._send, call))

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _send(self, call: Call, token: str) -> Reply:
        session = self._session or await self._open()
        try:
            async with session.request(
                call.method,
                self._endpoint + call.path,
                params=call.query,
                json=call.body,
                headers=self._headers,
                middlewares=(partial(_once, token),),
                timeout=aiohttp.ClientTimeout(total=call.timeout_s),
                allow_redirects=False,
            ) as response:
                headers = {name.lower(): value for name, value in response.headers.items()}
                return Reply(response.status, decode(await response.read()), headers)
        except aiohttp.ClientConnectorError as error:
            fix = tls.CERTIFICATE_FIX if isinstance(error, aiohttp.ClientConnectorCertificateError) else ""
            raise CloudError(Kind.BUSY, f"Cannot reach {self._endpoint}: {error}", fix=fix) from error
        except aiohttp.ClientHttpProxyError as error:
            message = f"Cannot reach {self._endpoint}: the proxy answered HTTP {error.status}."
            raise CloudError(Kind.BUSY, message, fix="check HTTPS_PROXY.") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "timed out"
            raise CloudError(Kind.UNKNOWN, f"No answer from {self._endpoint}: {cause}") from error

    async def _open(self) -> aiohttp.ClientSession:
        secure = self._endpoint.startswith("https:")
        trusted = await asyncio.to_thread(tls.trusted) if secure else None
        if self._session is None:
            # No pool limit: long polls hold a connection each, and a delete must not queue behind them.
            connector = aiohttp.TCPConnector(limit=0, ssl=trusted or True)
            self._session = aiohttp.ClientSession(connector=connector, trust_env=secure)
        return self._session


def decode(raw: bytes) -> dict[str, Any]:
    try:
        body = json.loads(raw)
    except ValueError:
        body = None
    return body if isinstance(body, dict) else {"text": raw[:_TEXT_LIMIT].decode(errors="replace")}


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, whose threads the interpreter would wait for. Cancelled, the work goes on."""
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

    threading.Thread(target=run, name="cloud-call", daemon=True).start()
    return await future
