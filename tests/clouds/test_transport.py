import asyncio
import socket
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web

from hunter.clouds.gce.sdk import SdkTransport
from hunter.clouds.transport import Call, HttpTransport
from hunter.errors import Kind
from hunter.support.tls import trusted
from tests.certificates import tls as tls
from tests.clouds.bench import refusal


class Tokens:
    async def token(self, *, fresh=False):
        return "fresh" if fresh else "stale"


@asynccontextmanager
async def server(tls=None):
    """Yields its endpoint and the (method, path, client's port) of each call. `/drop` never answers."""
    calls = []

    async def handle(request):
        await request.read()
        calls.append((request.method, request.path, request.transport.get_extra_info("peername")[1]))
        match request.path:
            case "/drop":
                request.transport.abort()
            case "/moved":
                raise web.HTTPTemporaryRedirect("/")
            case "/page":
                return web.Response(status=502, text="<html>" + "x" * 1000)
            case "/guarded" if request.headers["Authorization"] != "Bearer fresh":
                return web.json_response({}, status=401)
        return web.json_response({"ok": True})

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    yield f"http{'s' if tls else ''}://127.0.0.1:{runner.addresses[0][1]}", calls
    await runner.cleanup()


@pytest.fixture
async def served():
    async with server() as (endpoint, calls):
        transport = HttpTransport(endpoint, Tokens())
        yield transport, calls
        await transport.close()


async def test_aiohttp_alone_resends_a_put_whose_reply_was_dropped():
    """Shows that the next test meets the danger."""
    async with server() as (endpoint, calls), aiohttp.ClientSession(endpoint) as session:
        await (await session.get("/")).read()
        with pytest.raises(aiohttp.ClientError):
            await session.put("/drop", json={})
    assert [method for method, _, _ in calls] == ["GET", "PUT", "PUT"]


@pytest.mark.parametrize("method", ["PUT", "DELETE", "POST", "PATCH"])
async def test_a_change_whose_reply_was_dropped_on_a_reused_connection_is_not_resent(served, method):
    transport, calls = served
    await transport.send(Call("GET", "/"))
    assert (await refusal(transport.send(Call(method, "/drop", body={})))).kind is Kind.UNKNOWN
    port = calls[0][2]
    assert calls == [("GET", "/", port), (method, "/drop", port)]


async def test_a_redirect_is_not_followed(served):
    transport, calls = served
    assert (await transport.send(Call("PUT", "/moved", body={}))).status == 307
    assert len(calls) == 1


async def test_a_refused_token_is_renewed_once(served):
    transport, calls = served
    assert (await transport.send(Call("GET", "/guarded"))).body == {"ok": True}
    assert len(calls) == 2


async def test_a_page_that_is_not_json_arrives_as_short_text(served):
    reply = await served[0].send(Call("GET", "/page"))
    assert reply.status == 502 and reply.body["text"].startswith("<html>") and len(reply.body["text"]) == 300


async def test_a_call_that_never_left_is_not_unknown():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        transport = HttpTransport(f"http://127.0.0.1:{deaf.getsockname()[1]}", Tokens())
        assert (await refusal(transport.send(Call("PUT", "/", body={})))).kind is Kind.BUSY
        await transport.close()


async def send_once(kind, endpoint):
    transport = kind(endpoint, Tokens())
    try:
        return await transport.send(Call("DELETE", "/compute/v1/projects/p/zones/z/instances/vm"))
    finally:
        await transport.close()


@pytest.mark.parametrize("kind", [HttpTransport, SdkTransport])
async def test_an_untrusted_certificate_sent_nothing_and_its_fix_works(kind, tls, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login user1 password other\n")  # which must not get in the way
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    async with server(tls) as (endpoint, calls):
        error = await refusal(send_once(kind, endpoint))
        assert error.kind is Kind.BUSY and "REQUESTS_CA_BUNDLE" in error.fix and not calls
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "own.pem"))
        trusted.cache_clear()
        assert (await send_once(kind, endpoint)).status == 200


async def test_a_proxy_that_refuses_sent_nothing_and_its_password_is_not_shown(monkeypatch):
    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 407 Who are you\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        monkeypatch.setenv("https_proxy", f"http://user1:secret@{address}")
        monkeypatch.setenv("no_proxy", "")
        error = await refusal(send_once(HttpTransport, f"https://{address}"))
    assert error.kind is Kind.BUSY and "407" in str(error) and "secret" not in str(error)
