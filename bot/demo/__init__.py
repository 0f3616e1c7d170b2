"""A stand-in Slack, for the bot's tests and for the chat page behind `python -m bot --demo`.

    async with serve() as slack:
        ...  # start the bot with slack.api_url, slack.bot_token and slack.app_token
        await slack.socket.connected()
        you = User(slack)
        await you.type("/gpu l4:2 asia-southeast1")
        card = await you.sees("hunting", button="Cancel")
        await you.click(card, "Cancel")
        await you.sees("cancelled")
        assert slack.workspace.complaints == []

`serve(page=["/gpu help", ...])` also serves the chat page at `slack.url`, with those example commands.
Its user is `YOU`, in the channel `GPUS`. The SDK sends even loopback calls through `HTTPS_PROXY`, so give
its clients no proxy.

A `User` acts, the `Workspace` holds what people see and each broken limit, and `api.faults` makes trouble.
"""

from bot.demo.api import Call, Fault, Reply, WebApi
from bot.demo.delivery import Undelivered
from bot.demo.server import serve
from bot.demo.slack import Ack, Slack
from bot.demo.surfaces import Button, Message, View
from bot.demo.user import User
from bot.demo.workspace import BOT, GPUS, TEAM, YOU, Refused, Workspace
