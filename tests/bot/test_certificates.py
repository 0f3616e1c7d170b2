"""Behind a proxy that inspects TLS, every way to Slack names the setting, and then heeds it."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from slack_bolt.async_app import AsyncApp
from structlog.testing import capture_logs

from bot.delivery.api import SlackApi, UnavailableError, open_session, web_client
from bot.running.socket import Socket
from hunter.support import webhook
from hunter.support.tasks import Tasks
from hunter.support.tls import trusted
from tests.certificates import tls as tls


@pytest.fixture
async def urls(tls):
    """One server's address with TLS, and without."""

    async def answer(_):
        return web.json_response({"ok": True, "url": f"wss://127.0.0.1:{secure.port}/socket"})

    async def hold(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        async for _ in socket:
            pass
        return socket

    app = web.Application()
    app.add_routes([web.post("/{method}", answer), web.get("/socket", hold)])
    await (secure := TestServer(app)).start_server(ssl=tls)
    async with TestServer(app) as plain:
        yield str(secure.make_url("/")), str(plain.make_url("/"))
    await secure.close()


@pytest.fixture
def trust(tmp_path, monkeypatch):
    def trust():
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "own.pem"))
        trusted.cache_clear()

    return trust


async def test_calls_and_the_webhook(urls, trust):
    async def call():
        async with await open_session() as session:
            return await SlackApi(web_client(urls[0], "xoxb-1", session)).call("auth.test")

    with capture_logs() as logs, pytest.raises(UnavailableError):
        await call()
    assert "REQUESTS_CA_BUNDLE" in logs[0]["fix"]
    with pytest.raises(webhook.WebhookError, match="REQUESTS_CA_BUNDLE"):
        await webhook.post(f"{urls[0]}hook", "hello")
    trust()
    assert (await call())["ok"]
    await webhook.post(f"{urls[0]}hook", "hello")


async def test_the_socket(urls, trust):
    async with await open_session() as session, asyncio.timeout(30):
        app = AsyncApp(client=web_client(urls[1], "xoxb-1", session), request_verification_enabled=False)
        socket, tasks = Socket(app, "xapp-1", 0.05), Tasks()
        with capture_logs() as logs:
            tasks.spawn("socket", socket.run())
            while not any("REQUESTS_CA_BUNDLE" in line.get("fix", "") for line in logs):
                await asyncio.sleep(0.01)
            trust()
            while not socket.connected:
                await asyncio.sleep(0.01)
        await tasks.close()
    assert socket.rebuilds >= 1
