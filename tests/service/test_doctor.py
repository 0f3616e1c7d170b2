import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from hunter import Hunter
from hunter.clouds.reading import config_class

ANSWERS = {
    "xoxb-good": {"ok": True},
    "xapp-good": {"ok": True, "url": "wss://example.invalid/?ticket=secret"},
    "xoxb-revoked": {"ok": False, "error": "token_revoked"},
    "xoxb-busy": {"ok": False, "error": "ratelimited"},
}


@pytest.fixture
async def slack():
    async def answer(request):
        token = request.headers["Authorization"].removeprefix("Bearer ")
        server.calls.append(request.path)
        return web.json_response(ANSWERS[token]) if token in ANSWERS else web.Response(status=502)

    app = web.Application()
    app.router.add_post("/api/{method}", answer)
    async with TestServer(app) as server:
        server.calls = []
        yield server


@pytest.fixture
def check(tmp_path):
    async def run(**config):
        async with Hunter.open(
            config_class().model_validate({"database": tmp_path / "h.db", **config})
        ) as hunter:
            return await hunter.doctor.check()

    return run


@pytest.mark.parametrize(
    ("variable", "token", "result", "calls"),
    [
        ("SLACK_BOT_TOKEN", "xoxb-good\n", "ok", ["/api/auth.test"]),
        ("SLACK_APP_TOKEN", "xapp-good", "ok", ["/api/apps.connections.open"]),
        ("SLACK_BOT_TOKEN", "xoxb-revoked", "failed", ["/api/auth.test"]),
        ("SLACK_BOT_TOKEN", "xoxb-busy", "unknown", ["/api/auth.test"]),
        ("SLACK_BOT_TOKEN", "xoxb-down", "unknown", ["/api/auth.test"]),
        ("SLACK_BOT_TOKEN", "xapp-good", "failed", []),
    ],
)
async def test_slacks_tokens(check, slack, monkeypatch, variable, token, result, calls):
    monkeypatch.setenv(variable, token)
    checks = await check(slack={"api_url": str(slack.make_url("/api/"))})
    assert ([each.result for each in checks if each.name == variable], slack.calls) == ([result], calls)
    assert token.strip() not in str(checks) and "secret" not in str(checks)


async def test_a_cloud_that_is_not_in_use_is_not_a_failure(check, monkeypatch):
    monkeypatch.setenv("VAST_API_KEY", "for-another-tool")
    results = {each.name: each.result for each in await check()}
    assert results == {"journal": "ok", "Google Cloud": "unknown", "Vast.ai key": "unknown"}


async def test_each_bad_row_is_named(check):
    rows = [{"request": "l4"}, {"request": "k80"}, {"request": "l4", "startup_script": "missing.sh"}]
    first, second = (each.detail for each in await check(hunt=rows) if each.result == "failed")
    assert "row 2" in first and "missing.sh" in second
