"""The Web API as plain calls, with rate limits and faults on request."""

import asyncio
import json
import math
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bot.demo.workspace import Json
from tests.bot.strict.methods import Methods
from tests.bot.strict.workspace import Workspace

_PER_MINUTE = {"chat.update": 50, "chat.postMessage": 300}
_TIER_4 = 100
# One post a second in each channel, with short bursts.
_POSTS, _POSTS_WINDOW_S = 5, 5.0


class RateLimits:
    def __init__(self) -> None:
        self._calls: dict[tuple[str, str], deque[float]] = defaultdict(deque)

    def take(self, method: str, channel: str, now: float) -> int:
        """Count the call and return 0, or return the seconds to wait."""
        windows = [(self._calls[method, "*"], _PER_MINUTE.get(method, _TIER_4), 60.0)]
        if method == "chat.postMessage":
            windows.append((self._calls[method, channel], _POSTS, _POSTS_WINDOW_S))
        wait_s = 0.0
        for calls, limit, window_s in windows:
            while calls and calls[0] + window_s <= now:
                calls.popleft()
            if len(calls) >= limit:
                wait_s = max(wait_s, calls[0] + window_s - now)
        if not wait_s:
            for calls, _, _ in windows:
                calls.append(now)
        return math.ceil(wait_s)


@dataclass(frozen=True)
class Reply:
    body: Json
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Call:
    method: str
    channel: str
    at: float
    error: str | None


@dataclass
class Fault:
    """Trouble for the next `times` calls of a method, or of any method with "*"."""

    method: str = "*"
    times: float = 1  # math.inf: until it is removed
    retry_after_s: int | None = None  # HTTP 429
    status: int | None = None  # HTTP 5xx, with a body that is not JSON
    error: str | None = None  # HTTP 200 with this error code
    lose_reply: bool = False  # the call takes effect, and then the connection drops
    delay_s: float = 0.0


class WebApi:
    def __init__(self, workspace: Workspace, *, rate_limits: bool = False) -> None:
        self.workspace = workspace
        self.methods = Methods(workspace)
        self.faults: list[Fault] = []
        self.calls: list[Call] = []
        self.down = False
        self._limits = RateLimits() if rate_limits else None

    def call(self, method: str, args: Json) -> Reply:
        """Answer at once, without faults."""
        return self._logged(method, args, self._answer(method, args))

    async def send(self, method: str, args: Json) -> Reply:
        """Answer as the network would: late, wrongly, or by raising aiohttp's error for a lost connection."""
        if self.down:
            self._logged(method, args, refusal("down"))
            raise aiohttp.ServerDisconnectedError
        fault = self._next_fault(method)
        if fault.delay_s:
            await asyncio.sleep(fault.delay_s)
        if reply := _reply_of(fault):
            return self._logged(method, args, reply)
        reply = self.call(method, args)
        if fault.lose_reply:
            raise aiohttp.ServerDisconnectedError
        return reply

    def client(self) -> AsyncWebClient:
        """The SDK's client, wired to `send` instead of a socket. It never retries."""
        return _DirectClient(self)

    def _answer(self, method: str, args: Json) -> Reply:
        if self._limits and method != "response_url":
            place = str(args.get("channel"))
            if wait_s := self._limits.take(method, place, self.workspace.clock.now()):
                return _throttled(wait_s)
        return Reply(self.methods.call(method, args))

    def _next_fault(self, method: str) -> Fault:
        for fault in self.faults:
            if fault.method in ("*", method) and fault.times > 0:
                fault.times -= 1
                return fault
        return Fault()

    def _logged(self, method: str, args: Json, reply: Reply) -> Reply:
        now = self.workspace.clock.now()
        self.calls.append(Call(method, str(args.get("channel", "")), now, reply.body.get("error")))
        self.workspace.touch()
        return reply


def refusal(code: str, status: int = 200) -> Reply:
    return Reply({"ok": False, "error": code}, status)


def decoded(args: Json) -> Json:
    """Arguments as the methods take them: blocks and views may come as JSON text, and null means absent."""
    return {
        name: json.loads(value) if name in ("blocks", "view") and isinstance(value, str) else value
        for name, value in args.items()
        if value is not None
    }


def _throttled(wait_s: int) -> Reply:
    return Reply(refusal("ratelimited").body, 429, {"Retry-After": str(wait_s)})


def _reply_of(fault: Fault) -> Reply | None:
    if fault.retry_after_s is not None:
        return _throttled(fault.retry_after_s)
    if fault.status:
        return refusal(f"http_{fault.status}", fault.status)
    return refusal(fault.error) if fault.error else None


class _DirectClient(AsyncWebClient):
    def __init__(self, api: WebApi) -> None:
        super().__init__()
        self._api = api

    async def api_call(self, api_method: str, **request: Any) -> AsyncSlackResponse:
        args = request.get("json") or request.get("params") or request.get("data") or {}
        reply = await self._api.send(api_method, decoded(json.loads(json.dumps(args))))
        response = AsyncSlackResponse(
            client=self,
            http_verb="POST",
            api_url=api_method,
            req_args={},
            data={} if reply.status >= 500 else reply.body,
            headers=reply.headers,
            status_code=reply.status,
        )
        response.validate()  # type: ignore[no-untyped-call]
        return response
