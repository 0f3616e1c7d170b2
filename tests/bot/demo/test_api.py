"""The workspace and its Web API, without sockets."""

import asyncio
import math

import aiohttp
import pytest
from slack_sdk.errors import SlackApiError

from tests.bot.demo.kit import actions, button, modal, plain, section
from tests.bot.strict import GPUS, YOU, Fault, WebApi, Workspace
from tests.clock import LoopClock

pytestmark = pytest.mark.looptime


@pytest.fixture
def workspace():
    return Workspace(LoopClock())


@pytest.fixture
def api(workspace):
    return WebApi(workspace)


def error(api, method, **args):
    return api.call(method, args).body.get("error")


def post(api, text="hello", **args):
    return api.workspace.messages[
        api.call("chat.postMessage", {"channel": GPUS, "text": text} | args).body["ts"]
    ]


async def test_text_reads_as_it_is_shown(api):
    markup = "*`a_b_c`* _for_ <@U0YOU>: <https://a.example|docs> &amp;lt; 2*3*4 <!date^1^{time}|noon> `*x*`"
    message = post(api, blocks=[section(markup, fields=[plain("*kept*")]), actions(button("Stop it"))])
    assert message.text == "a_b_c for @U0YOU: docs &lt; 2*3*4 noon *x*\n*kept*"
    assert message.buttons == ["Stop it"]
    with pytest.raises(LookupError, match="Stop it"):
        message.button("Delete")


async def test_pings(api):
    assert post(api, "<!channel> <@U1|x> <!subteam^S1> @here").pings == {"@channel", "U1", "S1"}
    assert post(api, blocks=[section("@here me@example.com", verbatim=False)]).pings == {"@here"}
    safe = [section("@here &lt;!here&gt;"), {"type": "header", "text": plain("<!here>")}]
    assert post(api, blocks=safe).pings == set()


async def test_an_edit_notifies_nobody_and_text_alone_wipes_the_blocks(api):
    message = post(api, blocks=[actions(button("Cancel"))])
    assert not error(api, "chat.update", channel=GPUS, ts=message.ts, text="<@U0YOU> done")
    assert (message.buttons, message.edits, message.pings, message.notified) == ([], 1, {YOU}, set())


async def test_where_the_bot_cannot_write(api, workspace):
    workspace.add_channel("C0OLD", "old", refusal="is_archived")
    workspace.unreachable["U0GONE"] = "user_disabled"
    direct = post(api, channel=YOU)
    private = api.call("chat.postEphemeral", {"channel": GPUS, "user": YOU, "text": "x"}).body["message_ts"]
    assert direct.channel == workspace.dm(YOU)
    assert error(api, "chat.postMessage", channel="C0OLD", text="x") == "is_archived"
    assert error(api, "chat.postMessage", channel="C0NONE", text="x") == "channel_not_found"
    assert error(api, "chat.postMessage", channel="U0GONE", text="x") == "user_disabled"
    assert error(api, "chat.update", channel=YOU, ts=direct.ts, text="x") == "channel_not_found"
    assert error(api, "chat.update", channel=GPUS, ts=private, text="x") == "message_not_found"
    assert workspace.find(seen_by="U0OTHER") == []
    assert workspace.complaints == []


async def test_a_broken_limit_is_refused_and_recorded(api, workspace):
    huge = {"type": "home", "blocks": [section("x" * 3000)] * 100}
    assert error(api, "chat.postMessage", channel=GPUS, text="x", blocks=[section("")]) == "invalid_blocks"
    assert error(api, "chat.postMessage", channel=GPUS, text="x" * 4001) == "msg_too_long"
    assert error(api, "views.publish", user_id=YOU, view=huge) == "view_too_large"
    assert len(workspace.complaints) == 3
    assert "blocks.0" in workspace.complaints[0]
    assert not workspace.messages and not workspace.homes


async def test_a_trigger_is_good_once_and_for_three_seconds(api):
    first, second = api.methods.new_trigger(YOU), api.methods.new_trigger(YOU)
    assert not error(api, "views.open", trigger_id=first, view=modal())
    assert error(api, "views.open", trigger_id=first, view=modal()) == "exchanged_trigger_id"
    await asyncio.sleep(3.1)
    assert error(api, "views.open", trigger_id=second, view=modal()) == "expired_trigger_id"


async def test_a_response_url_is_good_five_times_and_for_half_an_hour(api):
    first, second = (api.methods.new_response_key(YOU, GPUS) for _ in range(2))
    errors = [error(api, "response_url", key=first, text="x", replace_original=True) for _ in range(6)]
    assert errors == [None] * 5 + ["used_url"]
    assert len(api.workspace.find(private=True)) == 5
    await asyncio.sleep(1801)
    assert error(api, "response_url", key=second, text="x") == "expired_url"


async def test_rate_limits(workspace):
    api = WebApi(workspace, rate_limits=True)
    edit = {"channel": GPUS, "ts": post(api).ts, "text": "x"}
    assert {api.call("chat.update", edit).status for _ in range(50)} == {200}
    await asyncio.sleep(20)
    assert api.call("chat.update", edit).headers == {"Retry-After": "40"}
    await asyncio.sleep(40)
    assert api.call("chat.update", edit).status == 200
    assert [api.call("chat.postMessage", edit).status for _ in range(6)] == [200] * 5 + [429]
    assert post(api, channel=YOU)


async def test_faults_reach_the_sdk_client_in_order(api, workspace):
    api.faults += [
        Fault("chat.update", times=math.inf, error="other"),
        Fault(retry_after_s=7),
        Fault(status=503),
        Fault(lose_reply=True),
        Fault(delay_s=90),
    ]

    def send():
        return api.client().chat_postMessage(channel=GPUS, text="x")

    with pytest.raises(SlackApiError) as throttled:
        await send()
    with pytest.raises(SlackApiError) as broken:
        await send()
    with pytest.raises(aiohttp.ClientError):
        await send()
    await send()
    assert throttled.value.response.headers["Retry-After"] == "7"
    assert broken.value.response.status_code == 503
    assert len(workspace.messages) == 2
    assert api.calls[-1].at - api.calls[0].at == 90


async def test_waiting_sees_edits_and_says_what_it_saw(api, workspace):
    message = post(api, "hunting")
    edit = {"channel": GPUS, "ts": message.ts, "text": "won"}
    asyncio.get_running_loop().call_later(5, api.call, "chat.update", edit)
    assert await workspace.message("WON") is message
    with pytest.raises(TimeoutError, match=r"C0GPUS\] won"):
        await workspace.message("won", since=workspace.mark)
