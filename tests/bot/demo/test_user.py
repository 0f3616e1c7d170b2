"""A person using a real Bolt app over Socket Mode."""

import pytest

from tests.bot.demo.kit import actions, button, field, modal, options, section
from tests.bot.strict import GPUS, YOU, Undelivered, User


async def test_a_command_is_escaped_and_answered_in_private(slack, app, you):
    @app.command("/gpu")
    async def echo(ack, command):
        await ack(f"You said {command['text']}")

    answer = await you.ask("/gpu <!here> & more")
    assert (answer.text, answer.only_for, answer.pings) == ("You said <!here> & more", YOU, set())
    assert slack.workspace.complaints == []


async def test_what_a_click_may_do_to_its_message(slack, app, client, you):
    replies = {
        "refuse": {"text": "Not yours", "replace_original": False},
        "replace": {"text": "Replaced"},
    }
    clickers = []

    @app.action({"block_id": "row"})
    async def press(ack, respond, action, body):
        clickers.append(body["user"])
        await respond(**replies[action["value"]])
        await ack()

    row = actions(*(button(name.title(), value=name) for name in replies)) | {"block_id": "row"}
    await client.chat_postMessage(channel=GPUS, text="card", blocks=[section("Card"), row])
    card = await you.sees("card", button="Refuse")
    outsider = User(slack, "U0OUT", team="T0ELSE")
    await outsider.click(card, "Refuse")
    assert ((await outsider.sees("not yours")).only_for, card.edits) == ("U0OUT", 0)
    await you.click(card, "Replace")
    assert (card.text, card.only_for) == ("Replaced", None)
    assert clickers[0] == {"id": "U0OUT", "team_id": "T0ELSE"}


async def test_a_form(slack, app, you):
    form = modal(
        field("GPU", "static_select", options=options("L4", "H100")),
        field("Place", "plain_text_input"),
        field("Count", "number_input", is_decimal_allowed=False, initial_value="1", max_value="8"),
        callback_id="form",
    )
    received = {}

    @app.command("/gpu")
    async def open_form(ack, client, command):
        await client.views_open(trigger_id=command["trigger_id"], view=form)
        await ack()

    @app.view("form")
    async def submitted(ack, view):
        received.update({name: block["answer"] for name, block in view["state"]["values"].items()})
        if received["place"]["value"] == "mars":
            await ack(response_action="errors", errors={"place": "No such place"})
        else:
            await ack(response_action="update", view=modal(section("Working"), callback_id="done"))

    @app.view("done")
    async def done(ack):
        await ack()

    await you.type("/gpu")
    errors = await you.submit({"GPU": "H100", "Count": 9})
    assert errors == {"Place": "This field is required.", "Count": "Enter 8 or less."}
    assert not received
    assert await you.submit({"Place": "mars", "Count": 2}) == {"Place": "No such place"}
    assert await you.submit({"Place": "us"}) == {}
    assert received["gpu"]["selected_option"]["value"] == "h100"
    assert received["count"]["value"] == "2"
    assert (await you.modal()).text == "Working"
    await you.submit()
    assert (slack.workspace.modals, slack.workspace.complaints) == ({}, [])


async def test_home_and_its_menu(slack, app, you):
    picks = []
    menu = {"type": "overflow", "action_id": "more", "options": options("Stop")}

    @app.event("app_home_opened")
    async def home(client):
        await client.views_publish(
            user_id=YOU, view={"type": "home", "blocks": [section("Mine", accessory=menu)]}
        )

    @app.action("more")
    async def pick(ack, action, body):
        picks.append((action["selected_option"]["value"], "response_url" in body))
        await ack()

    await you.open_home()
    await you.click(await you.home("mine"), "Stop")
    assert picks == [("stop", False)]


async def test_a_missing_ack_is_an_error_and_a_complaint(slack, you):
    slack.workspace.deadline_s = 0.01
    with pytest.raises(Undelivered, match="operation_timeout"):
        await you.type("/unknown")
    assert "no ack" in slack.workspace.complaints[0]
