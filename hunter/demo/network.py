"""How a provider reaches a simulated cloud.

A simulated cloud is plain state that answers one call at a given time. It runs no task and works out
what has happened when it is next asked, so it can be saved between commands and run on virtual time.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Protocol

from aiohttp import web
from aiohttp.typedefs import Middleware

from hunter.clouds.transport import Call, Reply, Transport
from hunter.support.clock import Clock

_LONG_POLL_S = 120.0
TOKEN = "simulated-token"


@dataclass(frozen=True, slots=True)
class NotYet:
    """A long poll's answer so far, and the cloud's time at which to ask again."""

    reply: Reply
    until: float


class Cloud(Protocol):
    def handle(self, call: Call, now: float) -> Reply | NotYet: ...


class Network:
    """A `Transport` straight to a simulated cloud. `serve` puts it behind HTTP."""

    def __init__(self, cloud: Cloud, clock: Clock) -> None:
        self.cloud = cloud
        self.clock = clock

    async def send(self, call: Call) -> Reply:
        return await self._held(call, self._handle(call))

    async def close(self) -> None:
        """Nothing to release; the cloud outlives its clients."""

    def _handle(self, call: Call) -> Reply | NotYet:
        return self.cloud.handle(call, self.clock.now())

    async def _held(self, call: Call, answer: Reply | NotYet) -> Reply:
        give_up = self.clock.now() + _LONG_POLL_S
        while isinstance(answer, NotYet):
            if (now := self.clock.now()) >= give_up:
                return answer.reply
            await asyncio.sleep(max(0.001, min(answer.until, give_up) - now))
            answer = self._handle(call)
        return answer


@asynccontextmanager
async def serve(network: Transport, *middlewares: Middleware) -> AsyncIterator[str]:
    """Serve `network` to clients that hold `TOKEN`, and yield the endpoint."""

    async def handle(request: web.Request) -> web.StreamResponse:
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            error = {"code": 401, "status": "UNAUTHENTICATED", "message": "Invalid credentials."}
            return web.json_response({"error": error}, status=401)
        raw = await request.read()
        call = Call(request.method, request.path, dict(request.query), json.loads(raw) if raw else None)
        reply = await network.send(call)
        return web.json_response(reply.body, status=reply.status, headers=reply.headers)

    app = web.Application(middlewares=middlewares)
    app.router.add_route("*", "/{path:.*}", handle)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
