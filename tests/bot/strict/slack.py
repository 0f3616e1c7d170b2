"""The stand-in on the wire, with faults, either way of delivery, and the time that each ack took."""

import asyncio
import secrets
from contextlib import contextmanager

import aiohttp
from aiohttp import web

from bot.demo import slack
from bot.demo.slack import Undelivered
from bot.demo.workspace import Json
from tests.bot.strict.api import Reply, WebApi, decoded, refusal
from tests.bot.strict.delivery import SignedHttp, SocketMode
from tests.bot.strict.workspace import Workspace

_GONE = ("used_url", "expired_url", "invalid_token", "channel_not_found")


class Ack(dict):
    """What the bot answered."""

    latency_s: float
    mark: int  # the workspace's mark before the bot heard anything: pass it as `since`


class Slack(slack.Slack):
    def __init__(self, api, url):
        super().__init__(api.methods, url, SocketMode(api, url))
        self.api = api
        self.signing_secret = secrets.token_hex(16)
        self._delivery = self.socket

    def use_http(self, request_url, signature="good"):
        """From now on deliver to the bot's request URL instead of its socket."""
        self.use(SignedHttp(request_url, self.signing_secret, signature))

    def use(self, delivery):
        """From now on deliver this way, such as straight to a Bolt app on virtual time."""
        self._delivery = delivery

    @contextmanager
    def outage(self):
        """Drop the sockets, and every call and handshake until the block ends."""
        self.api.down = True
        self.socket.drop()
        try:
            yield
        finally:
            self.api.down = False

    async def deliver(self, kind, payload):
        if self.api.down:
            raise Undelivered("dispatch_failed")
        workspace = self.workspace
        mark, started = workspace.mark, workspace.clock.monotonic()
        try:
            async with asyncio.timeout(workspace.deadline_s):
                ack = Ack(await self._delivery.deliver(kind, payload))
        except TimeoutError:
            late = workspace.complain("operation_timeout", [f"no ack in {workspace.deadline_s:g} s: {kind}"])
            raise Undelivered(late.code) from None
        ack.latency_s, ack.mark = workspace.clock.monotonic() - started, mark
        return ack

    async def _api(self, request):
        method, args = request.match_info["method"], await _arguments(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ") or args.get("token")
        wanted = self.app_token if method == "apps.connections.open" else self.bot_token
        if token == wanted or self.api.down:
            return _response(await self._send(request, method, args))
        if token in (self.app_token, self.bot_token):
            return _response(refusal("not_allowed_token_type"))
        return _response(refusal("invalid_auth" if token else "not_authed"))

    async def _response_url(self, request):
        """It answers in plain text, with errors in the status."""
        reply = await self._send(
            request, "response_url", await _arguments(request) | dict(request.match_info)
        )
        if reply.status != 200:
            return _response(reply)
        if error := reply.body.get("error"):
            return web.Response(text=error, status=404 if error in _GONE else 400)
        return web.Response(text="ok")

    async def _send(self, request, method, args):
        try:
            return await self.api.send(method, args)
        except aiohttp.ServerDisconnectedError:
            if request.transport:
                request.transport.abort()
            raise web.HTTPServiceUnavailable from None


def serve(workspace=None):
    """With no workspace, Block Kit goes unchecked, which keeps the stand-in out of a measurement."""
    api = WebApi(workspace or Workspace(check=lambda kind, surface: []))
    return slack.serve(lambda url: Slack(api, url))


async def _arguments(request: web.Request) -> Json:
    try:
        is_json = request.content_type == "application/json" and request.can_read_body
        return decoded({**request.query, **(await request.json() if is_json else await request.post())})
    except (ValueError, TypeError):
        raise web.HTTPBadRequest(text="invalid_json") from None


def _response(reply: Reply) -> web.Response:
    if reply.status >= 500:
        return web.Response(status=reply.status, text="<h1>Server error</h1>", content_type="text/html")
    return web.json_response(reply.body, status=reply.status, headers=reply.headers)
