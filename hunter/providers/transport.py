"""One JSON call over HTTP, sent at most once."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import aiohttp

from hunter.errors import CloudError, Kind

_TEXT_LIMIT = 300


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


_Handler = Callable[[aiohttp.ClientRequest], Awaitable[aiohttp.ClientResponse]]


async def _never_resend(request: aiohttp.ClientRequest, handler: _Handler) -> aiohttp.ClientResponse:
    """aiohttp repeats a PUT or DELETE whose connection dropped, unless it sees another kind of error."""
    try:
        return await handler(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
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
        token = await self._tokens.token()
        reply = await self._send(call, token)
        if reply.status == 401 and (fresh := await self._tokens.token(fresh=True)) != token:
            reply = await self._send(call, fresh)  # a 401 had no effect, so this is no second send
        return reply

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _send(self, call: Call, token: str) -> Reply:
        if self._session is None:
            # No pool limit: long polls hold a connection each, and a delete must not queue behind them.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                middlewares=(_never_resend,),
                trust_env=self._endpoint.startswith("https:"),
            )
        try:
            async with self._session.request(
                call.method,
                self._endpoint + call.path,
                params=call.query,
                json=call.body,
                headers=self._headers | {"Authorization": f"Bearer {token}"},
                timeout=aiohttp.ClientTimeout(total=call.timeout_s),
                allow_redirects=False,
            ) as response:
                headers = {name.lower(): value for name, value in response.headers.items()}
                return Reply(response.status, decode(await response.read()), headers)
        except aiohttp.ClientConnectorError as error:
            raise CloudError(Kind.BUSY, f"Cannot reach {self._endpoint}: {error}") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "timed out"
            raise CloudError(Kind.UNKNOWN, f"No answer from {self._endpoint}: {cause}") from error


def decode(raw: bytes) -> dict[str, Any]:
    try:
        body = json.loads(raw)
    except ValueError:
        body = None
    return body if isinstance(body, dict) else {"text": raw[:_TEXT_LIMIT].decode(errors="replace")}
