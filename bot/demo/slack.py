"""A running stand-in on loopback: its secrets, its Web API, and its side of Socket Mode."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Literal, TypeVar

import aiohttp
from aiohttp import web

from bot.demo.methods import Methods, refusal
from bot.demo.workspace import APP, Json, Message, Workspace

Kind = Literal["slash_commands", "interactive", "events_api"]
S = TypeVar("S", bound="Slack")
_ACK_S = 3.0


class Undelivered(Exception):
    """The user saw an error: `dispatch_failed`, `operation_timeout`, or `http_401` and its like."""


class SocketMode:
    def __init__(self, workspace: Workspace, url: str) -> None:
        self._workspace = workspace
        self._url = url.replace("http", "ws", 1) + "/socket"
        self._tickets: set[str] = set()
        self._links: dict[web.WebSocketResponse, web.Request] = {}
        self._acks: dict[str, asyncio.Future[Json]] = {}
        self._sent = 0

    def new_ticket(self, _: Json) -> Json:
        """Answers `apps.connections.open`."""
        self._tickets.add(ticket := secrets.token_hex(12))
        return {"url": f"{self._url}?ticket={ticket}"}

    def drop(self) -> None:
        """Cut every connection without a word."""
        for request in self._links.values():
            if request.transport:
                request.transport.abort()
        self._links.clear()

    async def deliver(self, kind: Kind, payload: Json) -> Json:
        if not self._links:
            raise Undelivered("dispatch_failed")
        self._sent += 1
        link, envelope_id = list(self._links)[self._sent % len(self._links)], f"envelope-{self._sent}"
        envelope: Json = {"type": kind, "envelope_id": envelope_id, "payload": payload}
        envelope["accepts_response_payload"] = kind != "events_api"
        self._acks[envelope_id] = asyncio.get_running_loop().create_future()
        try:
            await link.send_json(envelope)
            return await self._acks[envelope_id]
        except ConnectionError as error:
            raise Undelivered("dispatch_failed") from error
        finally:
            del self._acks[envelope_id]

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if (ticket := request.query.get("ticket", "")) not in self._tickets:
            raise web.HTTPUnauthorized
        self._tickets.remove(ticket)
        link = web.WebSocketResponse()
        await link.prepare(request)
        hello = {"type": "hello", "num_connections": len(self._links) + 1, "connection_info": {"app_id": APP}}
        await link.send_json(hello)
        self._links[link] = request
        self._workspace.touch()
        try:
            async for frame in link:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    self._take_ack(frame.json())
        finally:
            self._links.pop(link, None)
            self._workspace.touch()
        return link

    def _take_ack(self, frame: Json) -> None:
        if (ack := self._acks.get(frame.get("envelope_id", ""))) and not ack.done():
            ack.set_result(frame.get("payload") or {})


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
