"""A running stand-in: its addresses and secrets, and its HTTP face on loopback."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from aiohttp import web

from bot.demo.delivery import Kind, SocketMode, Undelivered
from bot.demo.methods import Methods, refusal
from bot.demo.surfaces import Json, Message

S = TypeVar("S", bound="Slack")
_ACK_S = 3.0


class Slack:
    def __init__(self, methods: Methods, url: str, socket_mode: SocketMode | None = None) -> None:
        self.methods = methods
        self.workspace = methods.workspace
        self.url = url
        self.api_url = f"{url}/api/"
        self.bot_token = f"xoxb-demo-{secrets.token_hex(12)}"
        self.app_token = f"xapp-demo-{secrets.token_hex(12)}"
        self.socket = socket_mode or SocketMode(self.workspace, url)
        methods.by_name["apps.connections.open"] = self.socket.new_ticket

    def response_url(self, user: str, channel: str, clicked: Message | None = None) -> str:
        return f"{self.url}/response_url/{self.methods.new_response_key(user, channel, clicked)}"

    async def deliver(self, kind: Kind, payload: Json) -> Json:
        """Hand the payload to the bot, and return what its ack carried."""
        try:
            async with asyncio.timeout(_ACK_S):
                return await self.socket.deliver(kind, payload)
        except TimeoutError:
            raise Undelivered("operation_timeout") from None

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(r"/api/{method:\w+\.[\w.]+}", self._api),
            web.post("/response_url/{key}", self._response_url),
            web.get("/socket", self.socket.handle),
        ]

    async def _api(self, request: web.Request) -> web.Response:
        method = request.match_info["method"]
        wanted = self.app_token if method == "apps.connections.open" else self.bot_token
        if request.headers.get("Authorization") != f"Bearer {wanted}":
            return web.json_response(refusal("invalid_auth"))
        args = await request.json() if request.content_type == "application/json" else {}
        return web.json_response(self.methods.call(method, args))

    async def _response_url(self, request: web.Request) -> web.Response:
        answer = self.methods.call("response_url", await request.json() | dict(request.match_info))
        return web.Response(text=answer.get("error", "ok"), status=200 if answer["ok"] else 404)


@asynccontextmanager
async def serve(make: Callable[[str], S], port: int = 0) -> AsyncIterator[S]:
    """Run the stand-in that `make` gives for the address."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        slack = make(f"http://127.0.0.1:{listener.getsockname()[1]}")
        app = web.Application()
        app.add_routes(slack.routes())
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=1024).start()
            yield slack
        finally:
            slack.socket.drop()
            await runner.cleanup()
