"""The demo's stand-in Slack, made strict: it has Slack's limits, faults on request, and people who read.

    async with serve() as slack:
        ...  # start the bot with slack.api_url, slack.bot_token and slack.app_token
        await slack.socket.connected()
        you = User(slack)
        await you.type("/gpu l4:2 asia-southeast1")
        card = await you.sees("hunting", button="Cancel")
        await you.click(card, "Cancel")
        await you.sees("cancelled")
        assert slack.workspace.complaints == []

The SDK sends even loopback calls through `HTTPS_PROXY`, so give its clients no proxy.

A `User` acts, the `Workspace` holds what people see and each broken limit, and `api.faults` makes trouble.
"""

from bot.demo.slack import Undelivered
from bot.demo.workspace import GPUS, YOU
from tests.bot.strict.api import Fault, WebApi
from tests.bot.strict.slack import Slack, serve
from tests.bot.strict.user import User
from tests.bot.strict.workspace import Workspace
