import asyncio

import pytest
from aiohttp import web

from hunter.clouds.google import auth as google_auth
from hunter.clouds.google.auth import GoogleAuth
from hunter.errors import CloudError, Kind
from tests.credentials import write_key


@pytest.fixture
async def grants(tmp_path, monkeypatch):
    """The answers that a key file's token endpoint has yet to give."""
    answers = []

    async def grant(request):
        status, body = answers.pop(0)
        if isinstance(body, str):
            return web.Response(status=status, text=body, content_type="text/html")
        return web.json_response(body, status=status)

    app = web.Application()
    app.router.add_post("/token", grant)
    runner = web.AppRunner(app, shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    write_key(tmp_path / "key.json", f"http://127.0.0.1:{runner.addresses[0][1]}")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))
    yield answers
    await runner.cleanup()


async def test_callers_share_each_refresh(grants):
    grants += [(200, {"access_token": token, "expires_in": 3600}) for token in ("first", "second")]
    auth = GoogleAuth()
    assert await asyncio.gather(*(auth.token() for _ in range(5))) == ["first"] * 5
    assert await asyncio.gather(*(auth.token(fresh=True) for _ in range(5))) == ["second"] * 5


async def test_callers_share_a_refusal_that_names_the_fix(grants):
    grants.append((400, {"error": "invalid_grant"}))
    auth = GoogleAuth()
    errors = await asyncio.gather(*(auth.token() for _ in range(5)), return_exceptions=True)
    assert all(error.kind is Kind.REJECTED and "application-default" in error.fix for error in errors)


@pytest.mark.parametrize("status", [502, 200])
async def test_a_page_in_place_of_a_token_is_not_a_refusal(grants, status):
    grants.append((status, "<!DOCTYPE html><title>Error 502 (Server Error)!!1</title>"))
    with pytest.raises(CloudError, match=f"HTTP {status}") as caught:
        await GoogleAuth().token()
    assert (caught.value.kind, caught.value.fix) == (Kind.BUSY, "")


async def test_a_new_login_is_picked_up_after_a_refusal(grants, tmp_path, monkeypatch):
    monkeypatch.setattr(google_auth, "_FAILURE_S", 0)
    grants += [(200, {"access_token": "first", "expires_in": 3600}), (400, {"error": "invalid_grant"})]
    auth = GoogleAuth()
    await auth.token()
    with pytest.raises(CloudError, match="were refused"):
        await auth.token(fresh=True)
    (tmp_path / "key.json").write_text("{")
    with pytest.raises(CloudError, match="cannot be loaded"):  # so the file was read again
        await auth.token()


@pytest.mark.parametrize("text", ["{", '["secret"]', '{"type": "service_account"}', None])
async def test_a_broken_key_file_is_explained(tmp_path, monkeypatch, text):
    path = tmp_path / "key.json"
    path.write_text(text) if text else path.mkdir()
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
    with pytest.raises(CloudError, match="cannot be loaded"):
        await GoogleAuth().token()


@pytest.mark.parametrize("key", ['{"private_key": "secret"}', "secret" * 400], ids=["json", "base64"])
async def test_a_key_in_place_of_its_path_is_not_quoted(monkeypatch, key):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", key)
    with pytest.raises(CloudError, match="other than a file's path") as caught:
        await GoogleAuth().token()
    assert "secret" not in str(caught.value)
