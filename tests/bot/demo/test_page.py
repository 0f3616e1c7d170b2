import json
import re
from importlib.resources import files

import aiohttp
import pytest
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp

from bot.demo.page import Page
from bot.demo.slack import serve
from bot.demo.workspace import GPUS, YOU
from tests.bot.demo.kit import actions, button, field, modal, options


@pytest.fixture
async def slack(monkeypatch):
    """The page's own stand-in, and not the strict one."""
    monkeypatch.setattr("bot.demo.slack._ACK_S", 30)  # the machine may be busy
    async with serve(lambda url: Page(url, ["/gpu help"])) as slack:
        yield slack


@pytest.fixture
def app(client):
    return AsyncApp(client=client, signing_secret="unused")


@pytest.fixture
async def handler(slack, app):
    handler = AsyncSocketModeHandler(app, slack.app_token)
    await handler.connect_async()
    yield handler
    await handler.close_async()


@pytest.fixture
async def browser(slack):
    async with aiohttp.ClientSession(slack.url, headers={"Origin": slack.url}) as session:
        yield session


async def test_every_file_is_served_and_none_builds_html_from_text(browser):
    for file in files("bot.demo").joinpath("static").iterdir():
        response = await browser.get(f"/{file.name}")
        assert response.status == 200
        assert not re.search(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write", await response.text())
    assert "simulated cloud" in await (await browser.get("/")).text()
    assert (await browser.get("/page.py")).status == 404


async def test_the_api_wants_its_token(slack, browser):
    answer = await browser.post("/api/chat.postMessage", json={"channel": GPUS, "text": "x"})
    assert ((await answer.json())["error"], slack.workspace.messages) == ("invalid_auth", {})


async def test_a_form_is_filled_in(slack, app, handler, browser):
    form = modal(field("GPU", "static_select", options=options("L4")), callback_id="form")
    received = []

    @app.command("/gpu")
    async def open_form(ack, client, command):
        await client.api_call("views.open", json={"trigger_id": command["trigger_id"], "view": form})
        await ack()

    @app.view("form")
    async def submitted(ack, view):
        received.append(view["state"]["values"]["gpu"]["answer"]["selected_option"]["value"])
        await ack()

    await browser.post("/page/type", json={"line": "/gpu", "channel": GPUS})
    view = slack.workspace.modals[YOU]
    await browser.post("/page/submit", json={"surface": view.id, "answers": {"gpu": ""}})
    assert view.errors == {"gpu": "This field is required."}
    await browser.post("/page/submit", json={"surface": view.id, "answers": {"gpu": "l4"}})
    assert (received, slack.workspace.modals) == (["l4"], {})


async def test_other_sites_are_kept_out(slack, browser):
    for headers in ({"Host": "other.example"}, {"Origin": "http://other.example"}, {"Origin": "null"}):
        assert (await browser.get("/page/stream", headers=headers)).status == 403
        assert (await browser.post("/page/home", headers=headers, json={})).status == 403
    async with aiohttp.request("POST", f"{slack.url}/page/home", json={}) as without_origin:
        assert without_origin.status == 403


async def test_typing_and_clicking_show_up_in_the_stream(slack, app, handler, browser):
    @app.command("/gpu")
    async def question(ack, respond):
        await respond("Sure?", blocks=[actions(button("Delete", action_id="delete"))])
        await ack()

    @app.action("delete")
    async def delete(ack, respond):
        await respond("Deleted", replace_original=True)
        await ack()

    async def shown(text):
        async for line in stream.content:
            if text in line.decode():
                return json.loads(line.removeprefix(b"data: "))["channel"]["messages"]
        raise EOFError

    slack.workspace.post(GPUS, {"text": "for someone else"}, only_for="U0OTHER")
    async with browser.get("/page/stream") as stream:
        await browser.post("/page/type", json={"line": "/gpu delete", "channel": GPUS})
        [echo, asked] = await shown("Sure?")
        assert (echo["text"], echo["author"], echo["private"]) == ("/gpu delete", YOU, True)
        click = {"surface": asked["ts"], "action_id": "delete"}
        assert (await browser.post("/page/click", json=click)).status == 204
        [_, answered] = await shown("Deleted")
    assert (answered["ts"], answered["private"]) == (asked["ts"], True)
    assert (await browser.post("/page/click", json=click)).status == 400
    assert slack.workspace.messages[asked["ts"]].only_for == YOU


async def test_the_page_is_told_when_no_bot_answers(browser):
    response = await browser.post("/page/type", json={"line": "/gpu", "channel": GPUS})
    assert (response.status, "dispatch_failed" in await response.text()) == (502, True)
