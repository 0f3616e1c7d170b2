"""The HTTP face of the stand-in, on loopback."""

import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

import aiohttp
from aiohttp import web

from bot.demo.api import Reply, WebApi, decoded, refusal
from bot.demo.page import Page
from bot.demo.slack import Slack
from bot.demo.surfaces import Json
from bot.demo.workspace import Workspace

_GONE = ("used_url", "expired_url", "invalid_token", "no_service", "channel_not_found")


@asynccontextmanager
async def serve(
    workspace: Workspace | None = None,
    *,
    port: int = 0,
    rate_limits: bool = False,
    page: Sequence[str] | None = None,
) -> AsyncIterator[Slack]:
    """Run a stand-in Slack. With `page`, a list of example commands, `slack.url` serves the chat page."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        api = WebApi(workspace or Workspace(), rate_limits=rate_limits)
        slack = Slack(api, f"http://127.0.0.1:{listener.getsockname()[1]}")
        app = web.Application()
        app.router.add_route("*", r"/api/{method:\w+\.[\w.]+}", partial(_api, slack))
        app.router.add_post("/{method:response_url|webhook}/{key}", partial(_hook, slack))
        app.router.add_get("/socket", slack.socket.handle)
        if page is not None:
            app.add_routes(Page(slack, page).routes())
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=1024).start()
            yield slack
        finally:
            slack.socket.drop()
            await runner.cleanup()


async def _api(slack: Slack, request: web.Request) -> web.Response:
    method, args = request.match_info["method"], await _arguments(request)
    token = request.headers.get("Authorization", "").removeprefix("Bearer ") or args.get("token")
    wanted = slack.app_token if method == "apps.connections.open" else slack.bot_token
    if token == wanted or slack.api.down:
        return _response(await _send(slack, request, args))
    if token in (slack.app_token, slack.bot_token):
        return _response(refusal("not_allowed_token_type"))
    return _response(refusal("invalid_auth" if token else "not_authed"))


async def _hook(slack: Slack, request: web.Request) -> web.Response:
    """Response URLs and webhooks answer in plain text, with errors in the status."""
    reply = await _send(slack, request, await _arguments(request) | {"key": request.match_info["key"]})
    if reply.status != 200:
        return _response(reply)
    if error := reply.body.get("error"):
        return web.Response(text=error, status=404 if error in _GONE else 400)
    return web.Response(text="ok")


async def _arguments(request: web.Request) -> Json:
    try:
        is_json = request.content_type == "application/json" and request.can_read_body
        return decoded({**request.query, **(await request.json() if is_json else await request.post())})
    except (ValueError, TypeError):
        raise web.HTTPBadRequest(text="invalid_json") from None


async def _send(slack: Slack, request: web.Request, args: Json) -> Reply:
    try:
        return await slack.api.send(request.match_info["method"], args)
    except aiohttp.ServerDisconnectedError:
        if request.transport:
            request.transport.abort()
        raise web.HTTPServiceUnavailable from None


def _response(reply: Reply) -> web.Response:
    if reply.status >= 500:
        return web.Response(status=reply.status, text="<h1>Server error</h1>", content_type="text/html")
    return web.json_response(reply.body, status=reply.status, headers=reply.headers)
