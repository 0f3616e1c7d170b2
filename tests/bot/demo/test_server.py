"""The stand-in as the real SDK meets it on the wire."""

import aiohttp
import pytest
from aiohttp.test_utils import TestServer as Server
from slack_sdk.errors import SlackApiError

from tests.bot.demo.kit import actions, button
from tests.bot.strict import GPUS, YOU, Fault, Undelivered, User


@pytest.fixture(autouse=True)
def pong(app):
    @app.command("/gpu")
    async def answer(ack):
        await ack("pong")


async def refused(call):
    with pytest.raises(SlackApiError) as caught:
        await call
    return caught.value.response


async def test_tokens(slack, client):
    assert (await refused(client.auth_test(token="xoxb-wrong")))["error"] == "invalid_auth"
    wrong_kind = await refused(client.apps_connections_open(app_token=slack.bot_token))
    assert wrong_kind["error"] == "not_allowed_token_type"


async def test_faults(slack, client):
    slack.api.faults += [Fault(retry_after_s=3), Fault(status=502), Fault(lose_reply=True)]
    assert (await refused(client.auth_test())).headers["Retry-After"] == "3"
    assert (await refused(client.auth_test())).status_code == 502
    with pytest.raises(aiohttp.ClientError):
        await client.chat_postMessage(channel=GPUS, text="reply lost")
    with slack.outage(), pytest.raises(aiohttp.ClientError):
        await client.chat_postMessage(channel=GPUS, text="never arrived")
    assert [message.text for message in slack.workspace.find()] == ["reply lost"]


async def test_the_sdk_comes_back_after_a_refresh_and_after_refused_handshakes(slack, handler, you):
    handler.client.ping_interval = 0.2  # its pause between tries
    await slack.socket.disconnect()
    await slack.socket.connected()
    slack.socket.refuse_handshakes, tried = True, slack.socket.handshakes
    slack.socket.drop()
    await slack.workspace.until(lambda: slack.socket.handshakes > tried)
    with pytest.raises(Undelivered, match="dispatch_failed"):
        await you.type("/gpu")
    slack.socket.refuse_handshakes = False
    await slack.socket.connected()
    handler.client.ping_interval = 10  # it drops a link whose pong is four intervals late
    assert (await you.ask("/gpu")).text == "pong"


async def test_a_socket_url_is_good_once_and_until_it_expires(slack, client):
    first, second = [(await client.apps_connections_open(app_token=slack.app_token))["url"] for _ in range(2)]
    async with aiohttp.ClientSession() as session:
        async with session.ws_connect(first) as link:
            hello = await link.receive_json()
        assert (hello["type"], hello["num_connections"]) == ("hello", 1)
        with pytest.raises(aiohttp.WSServerHandshakeError):
            await session.ws_connect(first)
        slack.socket.expire_tickets()
        with pytest.raises(aiohttp.WSServerHandshakeError):
            await session.ws_connect(second)


async def test_http_mode_takes_only_a_good_signature(slack, app):
    @app.event("app_home_opened")
    async def home(client):
        view = {"type": "home", "blocks": [actions(button("Stop", action_id="stop"))]}
        await client.views_publish(user_id=YOU, view=view)

    @app.action("stop")
    async def stop(ack):
        await ack("stopped")

    you = User(slack)
    async with Server(app.web_app(), host="127.0.0.1") as server:
        url = str(server.make_url("/slack/events"))
        slack.use_http(url)
        assert (await you.ask("/gpu")).text == "pong"
        await you.open_home()
        assert (await you.click(await you.home(), "Stop")) == {"text": "stopped"}
        for signature in ("forged", "stale"):
            slack.use_http(url, signature)
            with pytest.raises(Undelivered, match="http_401"):
                await you.type("/gpu")
