import traceback

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from hunter.errors import UsageError
from hunter.support import webhook

PATH = "/services/T0/B0/hush"


async def post(text, answer):
    received = []

    async def handle(request):
        received.append(await request.json())
        return answer(request)

    app = web.Application()
    app.router.add_post(PATH, handle)
    async with TestServer(app) as server:
        await webhook.post(str(server.make_url(PATH)), text)
    return received


async def test_text_stays_text():
    [message] = await post("<!channel> <@U1> & @here", lambda _: web.Response(text="ok"))
    assert message["text"] == "&lt;!channel&gt; &lt;@U1&gt; &amp; @here"
    assert message["mrkdwn"] is False


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda _: web.Response(status=404, text="no_service"), "HTTP 404 no_service"),
        (lambda request: web.Response(status=502, text=request.path), "HTTP 502"),
        (lambda _: web.Response(status=307, headers={"Location": PATH}), "HTTP 307"),
        (lambda request: request.transport.close() or web.Response(), "could not be reached"),
    ],
)
async def test_errors_keep_the_url_secret(answer, message):
    with pytest.raises(webhook.WebhookError, match=message) as caught:
        await post("hello", answer)
    assert "hush" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("url", ["", "hush", "http://hooks.example/hush", "https://[hush", "https:///hush"])
def test_a_bad_url_is_refused_without_being_shown(monkeypatch, url):
    monkeypatch.setenv("SLACK_WEBHOOK_URL", url)
    with pytest.raises(UsageError, match="SLACK_WEBHOOK_URL") as caught:
        webhook.url_from_environment()
    assert "hush" not in str(caught.value)


def test_the_url_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("SLACK_WEBHOOK_URL", f"https://hooks.example{PATH}\n")
    assert webhook.url_from_environment() == f"https://hooks.example{PATH}"
