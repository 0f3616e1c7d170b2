"""The HTTP face of a simulated cloud, on loopback."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from hunter.clouds.transport import Call, Transport
from hunter.errors import CloudError

TOKEN = "simulated-token"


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
