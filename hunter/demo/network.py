"""What lies between a provider and a simulated cloud: latency, faults and long polls.

A simulated cloud is plain state that answers one call at a given time. It runs no task and works out
what has happened when it is next asked, so it can be saved between commands and run on virtual time.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal, Protocol

from aiohttp import web

from hunter.clouds.transport import Call, Reply, Transport
from hunter.errors import CloudError, Kind
from hunter.support.clock import Clock, LoopClock

_LONG_POLL_S = 120.0
BACKEND_ERROR = Reply(503, {"error": {"code": 503, "message": "Backend Error"}})
TOKEN = "simulated-token"


@dataclass(frozen=True, slots=True)
class NotYet:
    """A long poll's answer so far, and the cloud's time at which to ask again."""

    reply: Reply
    until: float


class Cloud(Protocol):
    def kind(self, call: Call) -> str:
        """create, delete, stop, start, poll (an operation), look (one machine), list (machines) or read."""

    def handle(self, call: Call, now: float) -> Reply | NotYet: ...


@dataclass(slots=True)
class Fault:
    """Spoils the next `times` calls of one kind.

    refuse: answer `reply` and do nothing. fail_after: act, then answer `reply`. lose_reply: act, then drop
    the connection. drop: drop it and do nothing. arrive_late: drop it, and act `delay_s` later.
    """

    kind: str
    how: Literal["refuse", "fail_after", "lose_reply", "drop", "arrive_late"]
    times: int = 1
    reply: Reply = field(default_factory=lambda: BACKEND_ERROR)
    delay_s: float = 3.0


@dataclass(frozen=True, slots=True)
class Seen:
    at: float
    kind: str
    call: Call


class Network:
    """A `Transport` straight to a simulated cloud. `serve` puts it behind HTTP."""

    def __init__(self, cloud: Cloud, clock: Clock | None = None, latency_s: float = 0.0) -> None:
        self.cloud = cloud
        self.clock = clock or LoopClock()
        self.latency_s = latency_s
        self.faults: list[Fault] = []
        self.chaos: Callable[[str], Fault | None] = lambda kind: None  # asked when no fault is queued
        self.watchers: list[Callable[[Seen], None]] = []

    def watch(self) -> list[Seen]:
        """A list that grows with every call from now on."""
        calls: list[Seen] = []
        self.watchers.append(calls.append)
        return calls

    async def send(self, call: Call) -> Reply:
        kind = self.cloud.kind(call)
        for watcher in self.watchers:
            watcher(Seen(self.clock.now(), kind, call))
        fault = self._fault(kind)
        answer: Reply | NotYet = BACKEND_ERROR
        if fault and fault.how == "arrive_late":
            asyncio.get_running_loop().call_later(fault.delay_s, self._handle, call)
        elif not fault or fault.how not in ("refuse", "drop"):
            answer = self._handle(call)  # before any await: a caller's death cannot recall a call
        await asyncio.sleep(self.latency_s)
        if fault is None:
            return await self._held(call, answer)
        if fault.how in ("refuse", "fail_after"):
            return fault.reply
        raise CloudError(Kind.UNKNOWN, "No answer: the connection dropped.")

    async def close(self) -> None:
        """Nothing to release; the cloud outlives its clients."""

    def _handle(self, call: Call) -> Reply | NotYet:
        return self.cloud.handle(call, self.clock.now())

    def _fault(self, kind: str) -> Fault | None:
        for fault in self.faults:
            if fault.kind == kind and fault.times > 0:
                fault.times -= 1
                return fault
        return self.chaos(kind)

    async def _held(self, call: Call, answer: Reply | NotYet) -> Reply:
        give_up = self.clock.now() + _LONG_POLL_S
        while isinstance(answer, NotYet):
            if (now := self.clock.now()) >= give_up:
                return answer.reply
            await asyncio.sleep(max(0.001, min(answer.until, give_up) - now))
            answer = self._handle(call)
        return answer


@asynccontextmanager
async def serve(network: Transport) -> AsyncIterator[str]:
    """Serve `network` to clients that hold `TOKEN`, and yield the endpoint.

    `/token` gives that token to any key file whose `token_uri` points there.
    """

    async def handle(request: web.Request) -> web.StreamResponse:
        if request.path == "/token":
            return web.json_response({"access_token": TOKEN, "expires_in": 3600})
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            error = {"code": 401, "status": "UNAUTHENTICATED", "message": "Invalid credentials."}
            return web.json_response({"error": error}, status=401)
        raw = await request.read()
        call = Call(request.method, request.path, dict(request.query), json.loads(raw) if raw else None)
        try:
            reply = await network.send(call)
        except CloudError:
            if request.transport:
                request.transport.abort()
            return web.Response()
        return web.json_response(reply.body, status=reply.status, headers=reply.headers)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
